"""Sends a transaction's rows as soon as it has committed."""

import logging
import math
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from transit_redis.client import requests
from transit_redis.client.client import Client
from transit_redis.client.clock import monotonic
from transit_redis.client.operations import Operation
from transit_redis.core.errors import TransitError
from transit_redis.database import marking
from transit_redis.database.handles import RowJob
from transit_redis.database.rows import AT_MOST_ONCE, HAS_DEPENDENCIES, Row
from transit_redis.database.sending import Batch
from transit_redis.database.table import ROWS_PER_READ, Table
from transit_redis.store.jobs.outbox_rows import PARTITION, Behind

log = logging.getLogger("transit")

_LONGEST_WAIT = 0.5
# Marking and deleting take two more commits, so a busy OS process does them for many rows at once.
_MOST_UNMARKED = 200
_SECONDS_BETWEEN_MARKS = 1.0
# An unmarked row is read and sent again with each later row of its key.
_MOST_REPEATS = 8


class Written(NamedTuple):
    """A row that a transaction has written, without its job, and the handle for its caller."""

    row: Row
    handle: RowJob[Any]


def read_with_earlier(table: Table, rows: Sequence[Row]) -> Operation[list[Row]]:
    """Reads those of `rows` that are committed and new, and every row that must go before them.

    Only the database knows what has committed. A savepoint may have been rolled back, and
    PostgreSQL answers the commit of a failed transaction with a rollback and no error.
    """
    found = yield from table.new_among(rows)
    if any(row.flags & HAS_DEPENDENCIES for row in found):
        return (yield from table.oldest_new())
    return found


class Committer:
    """Sends the rows of one OS process's transactions. A relay does whatever this leaves undone."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._unmarked: dict[str, Row] = {}
        self._marked_at = -math.inf

    def send(self, client: Client, table: Table, written: Sequence[Written]) -> Operation[None]:
        """Never raises an `Exception`, since the caller would take the commit for failed."""
        if requests.is_avoided(client, PARTITION):
            return
        try:
            for first in range(0, len(written), ROWS_PER_READ):
                yield from self._send(client, table, written[first : first + ROWS_PER_READ])
        except Behind:
            pass
        except Exception as error:
            log.warning(
                "A committed job is left in the outbox table, for a worker to send. %s",
                error,
                exc_info=not isinstance(error, TransitError),
            )

    def _send(self, client: Client, table: Table, written: Sequence[Written]) -> Operation[None]:
        own = {row.job_id: handle for row, handle in written}
        batch = Batch(client, table, own=own, max_wait=_LONGEST_WAIT)
        yield from batch.send(lambda: read_with_earlier(table, [row for row, _ in written]))
        for job_id in own.keys() & batch.sent.keys():
            own[job_id].note_sent(*batch.sent[job_id])
        sent = batch.sent_rows
        # If Redis lost its data, an unmarked row would be sent again, and its job could run twice.
        is_urgent = any(row.flags & AT_MOST_ONCE for row in sent)
        due = self._take_due(sent, is_urgent or len(sent) - len(own) >= _MOST_REPEATS)
        yield from marking.mark_sent(client, table, due, _LONGEST_WAIT)

    def _take_due(self, sent: list[Row], is_urgent: bool) -> list[Row]:
        """Adds rows to those that are unmarked, and takes them all if it is time to mark them."""
        with self._lock:
            self._unmarked.update((row.job_id, row) for row in sent)
            is_late = monotonic() >= self._marked_at + _SECONDS_BETWEEN_MARKS
            if not (is_urgent or is_late or len(self._unmarked) >= _MOST_UNMARKED):
                return []
            due, self._unmarked, self._marked_at = self._unmarked, {}, monotonic()
        return list(due.values())
