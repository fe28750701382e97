"""Runs the outbox table's statements through Django's connections."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from asgiref.sync import sync_to_async
from django import db
from django.apps import apps

from transit_redis.api.event_loops import is_on_a_loop
from transit_redis.database import table
from transit_redis.database.table import Statement


def execute(alias: str, statement: Statement) -> Any:
    """Runs a statement on this thread's connection, in its transaction if it has one."""
    with db.connections[alias].cursor() as cursor:
        cursor.execute(statement.sql, statement.values)
        return cursor.fetchall() if cursor.description else cursor.rowcount


def is_in_transaction(alias: str) -> bool:
    connection = db.connections[alias]
    return connection.in_atomic_block or (
        connection.connection is not None and not connection.get_autocommit()
    )


def may_have_table(alias: str) -> bool:
    """Whether the settings and the routers let the migration make the table in this database."""
    return (
        apps.is_installed("transit_redis.django")
        and not db.connections.settings[alias]["TEST"].get("MIRROR")
        and db.router.allow_migrate_model(alias, apps.get_model("transit_redis", "OutboxRow"))
    )


def has_table(alias: str) -> bool:
    """Whether the database has the table. An error in asking is raised."""
    return table.NAME in db.connections[alias].introspection.table_names()


def close(alias: str) -> None:
    """Closes this thread's connection, unless a transaction needs it."""
    if not db.connections[alias].in_atomic_block:
        db.connections[alias].close()


class OnThisThread:
    """The database, through the calling thread's connection.

    Under Django's `TestCase`, that is the only connection which sees the test's rows.
    """

    def __init__(self, alias: str) -> None:
        self._alias = alias

    def execute(self, statement: Statement) -> Any:
        connection = db.connections[self._alias]
        try:
            result = execute(self._alias, statement)
            if not connection.in_atomic_block and not connection.get_autocommit():
                connection.commit()
        except db.Error:
            close(self._alias)  # Django replaces a broken connection only between requests.
            raise
        return result

    async def aexecute(self, statement: Statement) -> Any:
        return await sync_to_async(self.execute)(statement)


class OutsideTransactions(OnThisThread):
    """The database, through another connection if the calling thread's is in a transaction."""

    def execute(self, statement: Statement) -> Any:
        if not (is_on_a_loop() or is_in_transaction(self._alias)):
            return super().execute(statement)
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(self._execute_and_close, statement).result()

    def _execute_and_close(self, statement: Statement) -> Any:
        try:
            return super().execute(statement)
        finally:
            close(self._alias)
