"""An app with limits, reports of failures, a batch handler and providers."""

import os

from tests.apps import jobs
from tests.apps.stage import Stage
from transit_redis import App, Concurrency, Depends, Failure


def model():
    Stage.current().record("open", "model")
    yield "model"
    Stage.current().record("close", "model")


def session():
    with Stage.current().running("session"):
        yield


async def async_session():
    with Stage.current().running("session"):
        yield


def make():
    app = App()
    app.task(name="echo")(jobs.echo.__wrapped__)
    app.task(name="async")(jobs.async_job.__wrapped__)
    app.task(name="capped", key=lambda name: name[0], limits=Concurrency(2, name="cap"))(
        jobs.async_job.__wrapped__
    )

    @app.task(name="report")
    def report(failure: Failure):
        Stage.current().record(failure.status, failure.args[0])

    app.task(name="reported", on_failure=report, retries=0)(jobs.sync_job.__wrapped__)

    def handle(items: list[str]):
        """An item is a name, and then perhaps an action. Returns each item's batch."""
        stage = Stage.current()
        with stage.running(" ".join(sorted(item.split(":")[0] for item in items))):
            for name, *actions in (item.split(":") for item in items):
                for action in actions:
                    jobs.act(stage, name, action, lambda name: [name])
        return [len(items)] * len(items)

    app.batch(name="patient", size=3, wait=3600, backoff=0)(handle)
    app.batch(name="hasty", size=100, wait=0.2, backoff=0)(handle)
    app.batch(name="timed", size=100, wait=0.2, backoff=0, timeout=0.5, retries=2)(handle)

    @app.task(name="predict", queue="models")
    def predict(value: str = Depends(model, scope="runner")):
        return value, os.getpid()

    for kind, provider in (("sync", session), ("async", async_session)):

        @app.task(name=f"sync with {kind}", retries=0)
        def sleep(_: None = Depends(provider)):
            jobs.act(Stage.current(), "handler", "sleep")

        @app.task(name=f"async with {kind}", retries=0)
        async def hold(_: None = Depends(provider)):
            await Stage.current().ahold("handler")

    return app
