"""Checks the rows that are kept until their jobs end, and renews those that Redis has lost."""

import logging

from transit_redis.api.runtime import Runtime
from transit_redis.client.operations import Operation
from transit_redis.core.errors import HistoryLost
from transit_redis.core.ids import EntryId
from transit_redis.core.wording import count
from transit_redis.database import marking
from transit_redis.database.rows import AT_MOST_ONCE, Row, State
from transit_redis.database.table import Table
from transit_redis.store.jobs import outbox_rows
from transit_redis.store.jobs.outbox_rows import Fate

log = logging.getLogger("transit")

_MAY_HAVE_RUN = "so it may have run. Retry the row if the job is safe to repeat, or discard it."


def check_kept_rows(runtime: Runtime, table: Table) -> Operation[None]:
    """Deletes the rows whose jobs have ended, and makes those whose jobs are lost new again."""
    after = 0
    while True:
        page, after = yield from table.page(State.KEPT, after)
        yield from _check(runtime, table, page)
        if not after:
            return


def _check(runtime: Runtime, table: Table, rows: list[Row]) -> Operation[None]:
    by_id = {EntryId.parse(row.job_id): row for row in rows}
    ended, lost = [], []
    for job, fate in (yield from outbox_rows.check(runtime.client, by_id)).items():
        row = by_id[job]
        if fate is Fate.ENDED:
            ended.append(row.job_id)
        elif fate is Fate.UNKNOWN:
            error = HistoryLost(
                f"Redis has either evicted the job or forgotten it, {_MAY_HAVE_RUN}"
            )
            yield from marking.refuse(table, row, State.KEPT, error)
        elif fate is Fate.LOST and _is_at_most_once(runtime, row):
            error = HistoryLost(f"Redis has lost this at_most_once job, {_MAY_HAVE_RUN}")
            yield from marking.refuse(table, row, State.KEPT, error)
        elif fate is Fate.LOST:
            lost.append(row.job_id)
    # After a loss of data, another relay may have renewed or refused a row that has ended.
    yield from table.move(ended, [State.KEPT, State.NEW, State.REFUSED], State.DONE)
    if renewed := (yield from table.move(lost, [State.KEPT], State.NEW)):
        log.warning(
            "Redis has lost %s that the outbox table will send again.", count(renewed, "job")
        )
    yield from marking.clear(runtime.client, table, ended)


def _is_at_most_once(runtime: Runtime, row: Row) -> bool:
    """A caller that had only the task's name could not set the row's flag."""
    definition = runtime.catalog.definitions.get(row.task)
    return bool(row.flags & AT_MOST_ONCE or (definition and definition.options.get("at_most_once")))
