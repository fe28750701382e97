"""An app with no task until its resolver is asked."""

import asyncio

from transit_redis import App

app = App()


async def shout(text):
    return text.upper()


@app.resolver
def broken(name):
    if name == "broken":
        raise SystemExit("It would not import.")


@app.resolver
def find(name):
    asyncio.run(asyncio.sleep(0))  # Some modules do this as they are imported.
    if function := {"sync": lambda text: text * 2, "async": shout}.get(name):
        app.task(function, name=name)
