"""What the outbox of every adapter offers, whichever library reaches its table."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from transit_redis.api.jobs.job import Job
from transit_redis.api.jobs.task import Task
from transit_redis.api.runtime import Runtime
from transit_redis.client.forks import PerProcess
from transit_redis.client.operations import Operation, arun, run
from transit_redis.core.errors import Invalid, NotFound
from transit_redis.core.ids import EntryId
from transit_redis.core.values.sizes import short_repr
from transit_redis.database import marking, refilling, relay, rows
from transit_redis.database.committing import Committer, Written, read_with_earlier
from transit_redis.database.handles import RowJob
from transit_redis.database.rows import State
from transit_redis.database.sending import Batch
from transit_redis.database.table import Database, Statement, Table, insertion
from transit_redis.store.jobs import outbox_rows
from transit_redis.store.jobs.outbox_rows import Behind

_MAY_HAVE_ERROR = (State.REFUSED, State.NEW)


@dataclass(frozen=True)
class RefusedRow:
    """A row of the outbox table that waits for a person, because it could not be sent.

    Attributes:
        job_id: The id that the enqueue gave.
        task: The name of the job's task.
        enqueued_at: When the row was written.
        error: The name of the error's class, and its message.
    """

    job_id: str
    task: str
    enqueued_at: datetime
    error: str


class BaseOutbox:
    """An app's outbox table in one database."""

    def __init__(self, runtime: Runtime, database: Database, quoted_name: str) -> None:
        self._runtime = runtime
        self._database = database
        self._quoted_name = quoted_name
        self._committer = PerProcess(Committer)

    def job(self, job_id: str) -> Job[Any]:
        """Returns a handle like that of `App.job`, which also finds a job that is still a row.

        Args:
            job_id: The `id` of the job.
        """
        return RowJob(self._runtime, str(EntryId.parse(job_id)), self._send_row)

    def relay(self) -> int:
        """Sends the table's committed rows now, as the app's workers do every second.

        Returns:
            How many rows were sent. That includes any whose jobs Redis had already.

        Raises:
            Unavailable: Redis or the database could not be reached. No row is lost.
        """
        return run(relay.catch_up(self._runtime, self._table()))

    async def arelay(self) -> int:
        """The async form of `relay`."""
        return await arun(relay.catch_up(self._runtime, self._table()))

    def refused(self) -> list[RefusedRow]:
        """Returns the rows that Redis has refused, oldest first."""
        return run(self._refused())

    async def arefused(self) -> list[RefusedRow]:
        """The async form of `refused`."""
        return await arun(self._refused())

    def retry(self, job_id: str) -> None:
        """Has a refused row sent again by the next relay. Its job keeps its id.

        Args:
            job_id: The `job_id` of a `RefusedRow`.

        Raises:
            NotFound: The table has no such refused row.
        """
        run(self._retry(job_id))

    async def aretry(self, job_id: str) -> None:
        """The async form of `retry`."""
        await arun(self._retry(job_id))

    def discard(self, job_id: str) -> None:
        """Gives up a refused row, which the next relay deletes.

        Args:
            job_id: The `job_id` of a `RefusedRow`.

        Raises:
            NotFound: The table has no such refused row.
        """
        run(self._discard(job_id))

    async def adiscard(self, job_id: str) -> None:
        """The async form of `discard`."""
        await arun(self._discard(job_id))

    def _table(self, database: Database | None = None) -> Table:
        return Table(database or self._database, self._quoted_name, self._runtime.settings.realm)

    @contextlib.contextmanager
    def _writing(
        self,
        task: Task[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        *,
        keep_until_ended: bool,
    ) -> Iterator[tuple[Statement, Written]]:
        """Runs the middleware around an enqueue, and yields the statement for the caller to run."""
        runtime, payload = self._runtime, task.encode(args, kwargs)
        with task.enqueuing() as (spec, job_ids):
            row = rows.make(runtime.client, spec, payload, keep_until_ended=keep_until_ended)
            yield (
                insertion(self._quoted_name, runtime.settings.realm, row),
                Written(row._replace(job=None), RowJob(runtime, row.job_id, self._send_row)),
            )
            job_ids.append(row.job_id)

    def _send_committed(self, database: Database, written: Sequence[Written]) -> Operation[None]:
        return self._committer.get().send(self._runtime.client, self._table(database), written)

    def _send_row(self, job_id: str) -> Operation[bool]:
        """Sends the row of a job that Redis lacks. Returns whether the table has such a row."""
        client, table, has_checked = self._runtime.client, self._table(), False
        while found := (yield from table.find(job_id)):
            row, state, error = found
            if state is State.REFUSED:
                raise marking.refusal(job_id, error)
            if state is State.DONE or (state is State.KEPT and has_checked):
                return True
            if state is State.NEW:
                yield from table.require_primary()
                batch = Batch(client, table)
                with contextlib.suppress(Behind):
                    yield from batch.send(lambda: read_with_earlier(table, [row]))  # noqa: B023
                    yield from marking.mark_sent(client, table, batch.sent_rows)
                    if job_id in batch.sent:
                        return True
                    continue
            yield from refilling.check_kept_rows(self._runtime, table)
            has_checked = True
        return False

    def _refused(self) -> Operation[list[RefusedRow]]:
        return [
            RefusedRow(
                row.job_id, row.task, datetime.fromtimestamp(row.enqueued_at / 1000, UTC), error
            )
            for row, error in (yield from self._table().with_errors())
        ]

    def _retry(self, job_id: str) -> Operation[None]:
        row = yield from self._refused_row(job_id)
        if row.flags & rows.KEEP_UNTIL_ENDED:
            yield from outbox_rows.reset(self._runtime.client, EntryId.parse(job_id))
        yield from self._table().move([job_id], _MAY_HAVE_ERROR, State.NEW)

    def _discard(self, job_id: str) -> Operation[None]:
        yield from self._refused_row(job_id)
        yield from self._table().move([job_id], _MAY_HAVE_ERROR, State.DONE)

    def _refused_row(self, job_id: str) -> Operation[rows.Row]:
        found = yield from self._table().find(str(EntryId.parse(job_id)))
        if not found or not found[2]:
            raise NotFound(f"The outbox table has no refused row for job {job_id}.", job_id=job_id)
        return found[0]


def check_task(task: object) -> None:
    """Raises `Invalid` unless `task` is a task of Transit's."""
    if not isinstance(task, Task):
        raise Invalid(f"Expected a task made with @app.task, not {short_repr(task)}.")
