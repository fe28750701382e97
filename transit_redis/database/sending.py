"""Reads one batch of new rows, and has Redis admit their jobs in order."""

from collections.abc import Callable, Container, Sequence

from transit_redis.client.client import Client
from transit_redis.client.operations import Operation
from transit_redis.core.errors import (
    Conflict,
    Incompatible,
    Invalid,
    NotGranted,
    TooLarge,
    TransitError,
    Unavailable,
    Uncertain,
)
from transit_redis.core.ids import EntryId
from transit_redis.database import marking, rows
from transit_redis.database.rows import Row, State
from transit_redis.database.table import ROWS_PER_READ, Table
from transit_redis.store import batches
from transit_redis.store.jobs import outbox_rows
from transit_redis.store.jobs.outbox_rows import NewJob, Stale, Stamp

_MOST_READS = 3
# No server can be set to refuse less than this.
_MAY_BE_TOO_LARGE = 1024 * 1024

_Item = tuple[Row, NewJob]


class Batch:
    """One try at sending rows. What it has sent is in `sent`, even if it has then raised.

    Args:
        own: The ids of the rows that this sender has written. If one is denied, that is for good.
        denied: For a relay, the queues that it may not send to. It adds those that it finds.
        max_wait: How long to wait for Redis, in place of the app's deadline.
    """

    _stamp: Stamp
    _earlier: Sequence[str]

    def __init__(
        self,
        client: Client,
        table: Table,
        *,
        own: Container[str] = (),
        denied: set[str] | None = None,
        max_wait: float | None = None,
    ) -> None:
        self._client = client
        self._table = table
        self._own = own
        self._denied = denied
        self._max_wait = max_wait
        self.sent: dict[str, tuple[Row, str]] = {}
        """Each row that Redis has, with a watermark that covers it, by the id of its job."""
        self.is_full = False
        """Whether the read has left rows for a later one."""

    @property
    def sent_rows(self) -> list[Row]:
        return [row for row, _ in self.sent.values()]

    def send(self, read: Callable[[], Operation[list[Row]]]) -> Operation[None]:
        """Sends what `read` returns. Raises `Behind` if Redis has lost an earlier row of a key."""
        for _ in range(_MOST_READS):
            self._stamp = yield from outbox_rows.stamp(self._client, self._max_wait)
            found = yield from read()
            self.is_full = len(found) == ROWS_PER_READ
            kept = [row for row in found if row.order_key and row.flags & rows.KEEP_UNTIL_ENDED]
            earlier = (yield from self._table.last_before(found)) if kept else []
            self._earlier = [EntryId.parse(job_id).local for job_id in earlier]
            try:
                return (yield from self._send_in_order(found))
            except Stale:
                yield from outbox_rows.refresh(self._client, self._max_wait)
        raise Unavailable("The outbox table's rows took too long to read and send.")

    def _send_in_order(self, found: list[Row]) -> Operation[None]:
        """Sends each queue's rows together, since a key belongs to one queue."""
        queues: dict[str, list[_Item]] = {}
        for row in found:
            is_long = row.job is None
            if not (item := (yield from self._open(row))):
                continue
            _, job = item
            if is_long or job.after or job.key_name:
                yield from self._send_queues(queues)
                yield from self._send_call([item])
            else:
                queues.setdefault(row.queue, []).append(item)
        yield from self._send_queues(queues)

    def _open(self, row: Row) -> Operation[_Item | None]:
        whole = row if row.job is not None else (yield from self._table.with_job(row))
        try:
            return whole and (row._replace(job=None), rows.read_job(self._client, whole))
        except (Incompatible, Invalid) as error:
            yield from marking.refuse(self._table, row, State.NEW, error)
            return None

    def _send_queues(self, queues: dict[str, list[_Item]]) -> Operation[None]:
        for items in queues.values():
            payloads = [job.payload for _, job in items]
            for first, chunk in batches.chunks(payloads, batches.CONTROLLED_JOBS_PER_CALL):
                yield from self._send_call(items[first : first + len(chunk)])
        queues.clear()

    def _send_call(self, items: list[_Item]) -> Operation[None]:
        row, job = items[0]
        if (yield from self._is_left_to_others(row, job)):
            return
        try:
            watermark = yield from self._admit([job for _, job in items])
        except TransitError as error:
            if not _is_for_good(error):
                raise
            if isinstance(error, NotGranted) and row.job_id not in self._own:
                if self._denied is None:
                    raise
                # Any other grant is for one job's dependencies, or for its `on_failure`.
                if error.right != "read" and error.scope in (f"queue:{row.queue}", "*"):
                    self._denied.add(row.queue)
                    return (yield from marking.note_denial(self._table, row.queue, error))
            if len(items) > 1:
                for item in items:
                    yield from self._send_call([item])
                return
            yield from marking.refuse(self._table, row, State.NEW, error)
        else:
            self.sent.update((row.job_id, (row, watermark)) for row, _ in items)

    def _is_left_to_others(self, row: Row, job: NewJob) -> Operation[bool]:
        """Whether a relay is denied a row's queue, or that of a dependency which is unsent."""
        denied = self._denied or set()
        for dependency in job.after:
            if dependency.location.queue in denied:
                found = yield from self._table.find(str(dependency))
                if found and found[1] is State.NEW:
                    denied.add(row.queue)
        return row.queue in denied

    def _admit(self, jobs: list[NewJob]) -> Operation[str]:
        """Admits jobs. A server that finds one too large may say so only by hanging up."""
        size = len(jobs[0].payload)
        for _ in range(2):
            try:
                return (
                    yield from outbox_rows.admit(
                        self._client, jobs, self._stamp, self._earlier, self._max_wait
                    )
                )
            except (Unavailable, Uncertain):
                if size < _MAY_BE_TOO_LARGE or self._max_wait is not None:
                    raise
            yield from outbox_rows.release(self._client, [], None)  # This raises in an outage.
        raise TooLarge(
            f"Redis takes small writes, but not this job of {size:,} bytes. Raise its "
            "proto-max-bulk-len and client-query-buffer-limit."
        )


def _is_for_good(error: TransitError) -> bool:
    """Whether an error is about the rows that were sent, and so would only happen again."""
    return isinstance(error, NotGranted | Conflict | TooLarge) or type(error) is TransitError
