"""`Outbox`, which enqueues jobs in SQLAlchemy's transactions."""

from collections.abc import Mapping, Sequence
from typing import Any, ParamSpec, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, AsyncSession, async_scoped_session
from sqlalchemy.orm import Session, scoped_session
from sqlalchemy.util import await_only

from transit_redis import App, Invalid, Job, Task
from transit_redis.api.app import runtime_of
from transit_redis.client.operations import arun, run
from transit_redis.core.values.sizes import short_repr
from transit_redis.database import table
from transit_redis.database.committing import Written
from transit_redis.database.outbox import BaseOutbox, check_task
from transit_redis.database.polling import Poller
from transit_redis.sqlalchemy import commits, databases, schema

P = ParamSpec("P")
R = TypeVar("R")


class Outbox(BaseOutbox):
    """A table through which jobs are enqueued in a database's transactions.

    Making one declares the table, and does no I/O. The app's workers relay the table, so make the
    outbox in a module that they import.

    Args:
        app: The app whose tasks are enqueued.
        engine: The engine of the primary database, sync or async.
        metadata: Gets the table, so that `create_all` or Alembic creates it.
        name: The table's name.
        keep_until_ended: Whether a row stays until its job has ended, so that the job is sent again
            if Redis loses it.

    Attributes:
        table: The table's declaration.

    Raises:
        Invalid: An argument has the wrong type.
    """

    def __init__(
        self,
        app: App,
        engine: sa.Engine | AsyncEngine,
        metadata: sa.MetaData,
        *,
        name: str = table.NAME,
        keep_until_ended: bool = False,
    ) -> None:
        _require(app, App, "app must be a transit_redis.App")
        _require(engine, sa.Engine | AsyncEngine, "engine must be an Engine or an AsyncEngine")
        _require(metadata, sa.MetaData, "metadata must be a MetaData, such as Base.metadata")
        self._engine = engine.sync_engine if isinstance(engine, AsyncEngine) else engine
        self._keeps = keep_until_ended
        self.table = schema.declare(metadata, name)
        self._binding = {"clause": self.table.insert()}
        quoted_name = schema.quoted_name(self._engine, self.table)
        super().__init__(runtime_of(app), databases.OnEngine(self._engine), quoted_name)
        Poller(self._runtime, self._table, is_async=self._engine.dialect.is_async)

    def enqueue(
        self,
        session: Session | scoped_session[Any] | sa.Connection,
        task: Task[P, R],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Job[R]:
        """Writes a job to the table, in the session's transaction. This does not contact Redis.

        The job is sent when the transaction commits, or else by a worker. After a rollback there is
        no job.

        Args:
            session: A `Session` or a `Connection` of the outbox's database.
            task: The task. To give options, pass `task.using(...)`.
            *args: The task's positional arguments.
            **kwargs: The task's keyword arguments.

        Returns:
            The job, whose `id` can be saved in the same transaction.

        Raises:
            Invalid: The arguments do not fit the task or cannot be stored, the task is another
                app's, or the session is another database's.
            TooLarge: The arguments are past the size limit.
        """
        _require(
            session,
            Session | scoped_session | sa.Connection,
            "enqueue takes a Session or a Connection first, and aenqueue takes their async forms",
        )
        return self._enqueue(session, task, args, kwargs)

    async def aenqueue(
        self,
        session: AsyncSession | async_scoped_session[Any] | AsyncConnection,
        task: Task[P, R],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Job[R]:
        """The async form of `enqueue`."""
        _require(
            session,
            AsyncSession | async_scoped_session | AsyncConnection,
            "aenqueue takes an AsyncSession or an AsyncConnection first",
        )
        own: Any = session() if isinstance(session, async_scoped_session) else session
        job: Job[R] = await own.run_sync(self._enqueue, task, args, kwargs)
        return job

    def _enqueue(
        self,
        session: Session | scoped_session[Any] | sa.Connection,
        task: Task[..., R],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
    ) -> Job[R]:
        check_task(task)
        if task.runtime is not self._runtime:
            raise Invalid(f"{task.name} is a task of another app than this outbox's.")
        connection = self._connection_of(session)
        with self._writing(task, args, kwargs, keep_until_ended=self._keeps) as (insert, written):
            databases.execute(connection, insert)
        if databases.has_committed_already(connection):
            self._send(connection, [written])
        else:
            commits.send_after_commit(connection, self._send, written)
        return written.handle

    def _connection_of(
        self, session: Session | scoped_session[Any] | sa.Connection
    ) -> sa.Connection:
        if isinstance(session, sa.Connection):
            connection = session
        else:
            # The session's changes take their locks first, and so decide the order of the rows.
            own = session() if isinstance(session, scoped_session) else session
            if own.autoflush and not own._flushing:
                own.flush()
            try:
                connection = own.connection(dict(self._binding))
            except sa.exc.UnboundExecutionError:
                connection = own.connection({"bind": self._engine})
        theirs, ours = connection.engine.url.database, self._engine.url.database
        if theirs != ours:
            raise Invalid(
                f"The session uses the database {theirs!r}, and this outbox relays {ours!r}. Make "
                "an Outbox for each database."
            )
        return connection

    def _send(self, connection: sa.Connection, written: list[Written]) -> None:
        sending = self._send_committed(databases.OnConnection(connection), written)
        if connection.dialect.is_async:
            await_only(arun(sending))
        else:
            run(sending)


def _require(value: object, kind: Any, rule: str) -> None:
    if not isinstance(value, kind):
        raise Invalid(f"{rule}, not {short_repr(value)}.")
