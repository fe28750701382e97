"""Measures enqueueing through an outbox table: `python -m bench.outbox_table`.

It starts its own PostgreSQL, which syncs its commits to disk, and its own Redis.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.orm import Session

from tests.support.postgres import Postgres
from tests.support.servers import Server
from transit_redis import App
from transit_redis.sqlalchemy import Outbox

ROUNDS, COMMITS, BACKLOG = 5, 400, 20_000


def measure(name: str, engine: sa.Engine, redis_url: str) -> None:
    app, metadata = App(redis_url, name.lower()), sa.MetaData()
    outbox = Outbox(app, engine, metadata)
    orders = sa.Table("orders", metadata, sa.Column("id", sa.Integer, primary_key=True))
    metadata.create_all(engine)
    task = app.task(name="ship")(lambda order: None)
    keyed = task.using(key=lambda order: order % 100)

    def microseconds(more: Callable[[Session, int], object]) -> float:
        began = time.perf_counter()
        for number in range(COMMITS):
            with Session(engine) as session, session.begin():
                session.execute(orders.insert())
                more(session, number)
        return (time.perf_counter() - began) / COMMITS * 1e6

    cases = {
        "INSERT and commit": lambda session, number: None,
        "with a second INSERT": lambda session, number: session.execute(orders.insert()),
        "with task.enqueue": lambda session, number: task.enqueue(number),
        "with outbox.enqueue": lambda session, number: outbox.enqueue(session, task, number),
        "with outbox.enqueue and a key": lambda session, n: outbox.enqueue(session, keyed, n),
    }
    rounds = [[microseconds(more) for more in cases.values()] for _ in range(ROUNDS)]
    for label, times in zip(cases, zip(*rounds, strict=True), strict=True):
        print(f"{name}: {label}: {statistics.median(times):,.0f} µs")

    for label, each in {"relay": task, "relay with keys": keyed}.items():
        outbox.relay()
        with engine.connect() as connection:
            for number in range(BACKLOG):
                outbox.enqueue(connection, each, number)
            connection.connection.commit()  # The driver's own commit sends nothing.
        began = time.perf_counter()
        sent = outbox.relay()
        print(f"{name}: {label}: {sent / (time.perf_counter() - began):,.0f} rows/s")
    app.close()
    engine.dispose()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        redis, postgres = Server(Path(folder)), Postgres("fsync=on", "shared_buffers=128MB")
        try:
            url = postgres.url(postgres.new_database())
            measure("PostgreSQL", sa.create_engine(url), redis.url)
            measure("SQLite", sa.create_engine(f"sqlite:///{folder}/shop.db"), redis.url)
        finally:
            redis.kill()
            postgres.remove()


if __name__ == "__main__":
    main()
