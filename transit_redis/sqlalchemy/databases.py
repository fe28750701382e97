"""Runs the outbox table's statements through SQLAlchemy's engines and connections."""

import asyncio
import contextlib
import functools
import itertools
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import sqlalchemy as sa
from sqlalchemy.util import greenlet_spawn

from transit_redis.database.table import Statement

_PLACEHOLDERS = {"qmark": "?", "numeric": ":{}", "named": ":{}", "numeric_dollar": "${}"}


@functools.lru_cache(maxsize=256)
def _in_style(sql: str, paramstyle: str) -> str:
    placeholder, numbers = _PLACEHOLDERS.get(paramstyle, "%s"), itertools.count(1)
    return re.sub("%s", lambda _: placeholder.format(next(numbers)), sql)


def execute(connection: sa.Connection, statement: Statement) -> Any:
    """Runs a statement in the connection's transaction."""
    sql = _in_style(statement.sql, connection.dialect.paramstyle)
    result = connection.exec_driver_sql(sql, tuple(statement.values))
    return result.all() if result.returns_rows else result.rowcount


def has_committed_already(connection: sa.Connection) -> bool:
    """Whether the statement that a connection has just run was committed by itself."""
    proxy = connection.connection
    driver: Any = proxy.driver_connection
    if connection.dialect.name == "sqlite":
        return not driver.in_transaction
    # A program can begin a transaction in SQL, even on a connection that commits by itself.
    is_open = (
        driver.is_in_transaction()
        if connection.dialect.driver == "asyncpg"
        else getattr(getattr(driver, "info", None), "transaction_status", 0)
    )
    return getattr(proxy.dbapi_connection, "autocommit", None) is True and not is_open


@contextlib.contextmanager
def _autocommit(connection: sa.Connection) -> Iterator[None]:
    """Has PostgreSQL commit each statement by itself.

    That saves two round trips, and an OS process that is stopped before its commit holds no lock.
    """
    dbapi: Any = connection.connection.dbapi_connection
    if connection.dialect.name != "postgresql" or dbapi.autocommit:
        yield
        return
    dbapi.autocommit = True
    try:
        yield
    finally:
        if not connection.invalidated:
            dbapi.autocommit = False


def _execute_alone(connection: sa.Connection, statement: Statement) -> Any:
    """Runs a statement in a transaction of its own, on a connection whose driver has none open."""
    with _autocommit(connection):
        try:
            result = execute(connection, statement)
            connection.connection.commit()
        except Exception:
            if not connection.invalidated:
                connection.connection.rollback()
            raise
    return result


class OnConnection:
    """The database, through a connection that has just committed.

    Taking a second connection could wait for ever, if each one in the pool had a caller doing so.
    """

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def execute(self, statement: Statement) -> Any:
        return _execute_alone(self._connection, statement)

    async def aexecute(self, statement: Statement) -> Any:
        return await greenlet_spawn(self.execute, statement)


class OnEngine:
    """The database, through an engine's pool. For an async engine, give its `sync_engine`."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def execute(self, statement: Statement) -> Any:
        if not self._engine.dialect.is_async:
            return _execute_on(self._engine, statement)
        with ThreadPoolExecutor(1) as thread:  # The caller's thread may have a running loop.
            work = greenlet_spawn(self._execute_in_new_loop, statement)
            return thread.submit(asyncio.run, work).result()

    async def aexecute(self, statement: Statement) -> Any:
        if self._engine.dialect.is_async:
            return await greenlet_spawn(_execute_on, self._engine, statement)
        return await asyncio.to_thread(_execute_on, self._engine, statement)

    def _execute_in_new_loop(self, statement: Statement) -> Any:
        """Uses a pool of its own, since an async connection belongs to the loop that made it."""
        engine = self._engine
        if isinstance(engine.pool, sa.StaticPool):  # A new connection might be a new database.
            return _execute_on(engine, statement)
        own = sa.Engine(engine.pool.recreate(), engine.dialect, engine.url)
        try:
            return _execute_on(own, statement)
        finally:
            own.pool.dispose()


def _execute_on(engine: sa.Engine, statement: Statement) -> Any:
    if _shares_a_transaction(engine.pool):
        raise RuntimeError("the engine's only connection is in a transaction")
    with engine.connect() as connection:
        return _execute_alone(connection, statement)


def _shares_a_transaction(pool: sa.Pool) -> bool:
    """Whether the pool would hand out a connection that is in use, as for SQLite in memory."""
    if isinstance(pool, sa.StaticPool):
        return bool(getattr(pool.connection.driver_connection, "in_transaction", False))
    if isinstance(pool, sa.SingletonThreadPool):
        with contextlib.closing(pool.connect()) as proxy:
            return bool(getattr(proxy.driver_connection, "in_transaction", False))
    return False
