"""An app that traces with the SDK's batching exporter, into a file for each OS process."""

import os
from dataclasses import dataclass
from pathlib import Path

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

from transit_redis import App, Outcome, Turn, current_job, otel

VARIABLE = "TRANSIT_TEST_SPANS"


def define(app, provider):
    otel.instrument(app, tracer_provider=provider)
    tracer = trace.get_tracer("test", tracer_provider=provider)

    @app.task(name="charge")
    async def charge() -> None:
        with tracer.start_as_current_span("card"):
            current_job().enqueue(receipt)

    @app.task(name="receipt")
    def receipt() -> None:
        pass

    @app.process(name="Order")
    @dataclass
    class Order:
        def place(self, turn: Turn) -> None:
            turn.enqueue(charge).then(Order.paid)

        def paid(self, turn: Turn, outcome: Outcome[None]) -> None:
            pass

    return Order


def make():
    file = (Path(os.environ[VARIABLE]) / f"{os.getpid()}.spans").open("w")
    exporter = ConsoleSpanExporter(out=file, formatter=lambda span: span.to_json(None) + "\n")
    # Nothing leaves unless Transit flushes it.
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(exporter, schedule_delay_millis=3_600_000))
    define(app := App(), provider)
    return app
