"""The relay, which finishes whatever the senders of an outbox table's rows have left undone."""

from typing import NamedTuple

from transit_redis.api.runtime import Runtime
from transit_redis.client.operations import Operation
from transit_redis.core.errors import TransitError
from transit_redis.database import marking, refilling
from transit_redis.database.rows import State
from transit_redis.database.sending import Batch
from transit_redis.database.table import DatabaseFailed, Table
from transit_redis.store.jobs.outbox_rows import Behind


class Round(NamedTuple):
    """What one round of a relay has done."""

    sent: int = 0
    has_more: bool = False
    """Whether another round is due at once."""
    has_company: bool = False
    """Whether another relay had marked most of the same rows first."""


def make_round(runtime: Runtime, table: Table, denied: set[str]) -> Operation[Round]:
    """Clears one page of rows that are done with, and sends one batch of new rows.

    `denied` has the queues that earlier rounds were not allowed to send to, and may gain some.
    """
    client, states, has_more = runtime.client, (yield from table.states()), False
    if State.DONE in states:
        page, after = yield from table.page(State.DONE, 0)
        yield from marking.clear(client, table, [row.job_id for row in page])
        has_more = bool(after)
    if State.NEW not in states:
        return Round(0, has_more)
    yield from table.require_primary()
    batch = Batch(client, table, denied=denied)
    try:
        yield from batch.send(lambda: table.oldest_new(denied))
    except Behind:
        yield from refilling.check_kept_rows(runtime, table)
        has_more = True
    except TransitError as error:
        if not isinstance(error, DatabaseFailed):
            yield from marking.mark_sent(client, table, batch.sent_rows)
        raise
    marked = yield from marking.mark_sent(client, table, batch.sent_rows)
    return Round(len(batch.sent), has_more or batch.is_full, 2 * marked < len(batch.sent))


def catch_up(runtime: Runtime, table: Table) -> Operation[int]:
    """Makes rounds until no new row is left. Returns how many rows it has sent."""
    yield from refilling.check_kept_rows(runtime, table)
    sent, denied = 0, set[str]()
    while True:
        made = yield from make_round(runtime, table, denied)
        sent += made.sent
        if not made.has_more:
            return sent
