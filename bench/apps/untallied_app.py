"""Transit with a handler that notes nothing, so that all of a runner's memory is its own."""

from bench.apps.settings import URL
from transit_redis import App

app = App(url=URL)


@app.task(keep=0)
def noop(number: int) -> None:
    pass
