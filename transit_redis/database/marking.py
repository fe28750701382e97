"""Records in the outbox table what Redis has said of rows, and deletes those that are done with."""

import logging
from collections.abc import Sequence

from transit_redis.client.client import Client
from transit_redis.client.operations import Operation
from transit_redis.core import errors
from transit_redis.core.errors import TransitError
from transit_redis.core.ids import EntryId
from transit_redis.database.rows import KEEP_UNTIL_ENDED, Row, State
from transit_redis.database.table import ROWS_PER_READ, Table
from transit_redis.store.jobs import outbox_rows

log = logging.getLogger("transit")

# One sender may have been denied a row that another was allowed to send.
_UNSENT = (State.NEW, State.REFUSED)


def mark_sent(
    client: Client, table: Table, rows: Sequence[Row], max_wait: float | None = None
) -> Operation[int]:
    """Marks rows whose jobs Redis has admitted. Returns how many nobody else had marked."""
    marked = 0
    for first in range(0, len(rows), ROWS_PER_READ):
        some = rows[first : first + ROWS_PER_READ]
        kept = [row.job_id for row in some if row.flags & KEEP_UNTIL_ENDED]
        others = [row.job_id for row in some if not row.flags & KEEP_UNTIL_ENDED]
        marked += yield from table.move(kept, _UNSENT, State.KEPT)
        marked += yield from table.move(others, _UNSENT, State.DONE)
        yield from clear(client, table, others, max_wait)
    return marked


def clear(
    client: Client, table: Table, job_ids: Sequence[str], max_wait: float | None = None
) -> Operation[None]:
    """Deletes rows that are marked as done, once Redis knows that their records may expire."""
    if job_ids:
        yield from outbox_rows.release(client, map(EntryId.parse, job_ids), max_wait)
        yield from table.delete(job_ids)


def refuse(table: Table, row: Row, state: State, error: TransitError) -> Operation[None]:
    """Sets a row aside for a person, unless it has left `state`."""
    text = _text_of(error)
    if (yield from table.move([row.job_id], [state], State.REFUSED, text)):
        log.error("Job %s of %s stays in the outbox table, refused. %s", row.job_id, row.task, text)


def note_denial(table: Table, queue: str, error: TransitError) -> Operation[None]:
    """Shows that a relay may not send a queue's rows. They stay new, since another relay may."""
    if (yield from table.note_denial(queue, _text_of(error))):
        log.warning("The outbox table's rows for %r wait for another worker. %s", queue, error)


def _text_of(error: TransitError) -> str:
    return f"{type(error).__name__}: {error}"


def refusal(job_id: str, text: str) -> TransitError:
    """Returns the error that `refuse` has stored as `text`."""
    name, _, message = text.partition(": ")
    kind = getattr(errors, name, None)
    if not (isinstance(kind, type) and issubclass(kind, TransitError)):
        kind = TransitError
    error: TransitError = kind(
        f"Job {job_id} is in the outbox table, refused. {message}", job_id=job_id
    )
    return error
