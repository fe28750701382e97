"""An app with an outbox table. The tests, their workers and their senders each make one."""

import os
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine

from transit_redis import App
from transit_redis.sqlalchemy import Outbox


def async_engine(url, **options):
    return create_async_engine(url.replace("sqlite:", "sqlite+aiosqlite:"), **options)


class Shop:
    def __init__(self, app, engine, runs_file, **options):
        self.app, self.engine, self.metadata = app, engine, sa.MetaData()
        self.outbox = Outbox(app, engine, self.metadata, **options)
        self._runs_file = Path(runs_file)

        @app.task(name="note")
        def note(text: str, padding: bytes = b"") -> str:
            with self._runs_file.open("a") as file:
                file.write(text + "\n")
            return text.upper()

        self.note = note

    def runs(self):
        return self._runs_file.read_text().split() if self._runs_file.exists() else []

    def commit(self, *texts, task=None, **options):
        """Enqueues a job for each text in one transaction, and returns the jobs."""
        task = (task or self.note).using(**options)
        with self.engine.begin() as connection:
            return [self.outbox.enqueue(connection, task, text) for text in texts]

    def commit_unsent(self, *texts, task=None, **options):
        """Leaves rows as a program does that dies just after its commit."""
        task = (task or self.note).using(**options)
        with self.engine.connect() as connection:
            jobs = [self.outbox.enqueue(connection, task, text) for text in texts]
            connection.connection.commit()
        return jobs

    def states(self):
        table = self.outbox.table
        with self.engine.connect() as connection:
            return connection.scalars(sa.select(table.c.state).order_by(table.c.number)).all()


def from_environment():
    make_engine = async_engine if os.environ.get("SHOP_IS_ASYNC") else sa.create_engine
    return Shop(App(), make_engine(os.environ["SHOP_DATABASE"]), os.environ["SHOP_RUNS"])


def load():
    return from_environment().app
