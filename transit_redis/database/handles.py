"""A handle on a job that may still be only a row of the outbox table."""

import functools
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, TypeVar

from transit_redis.api.jobs.job import Job
from transit_redis.api.runtime import Runtime
from transit_redis.client.operations import Operation, arun, run
from transit_redis.core.errors import HistoryLost, NotFound
from transit_redis.database.rows import KEEP_UNTIL_ENDED, Row
from transit_redis.store.jobs.receipts import Receipt

R_co = TypeVar("R_co", covariant=True)

_NO_ROW = (
    "The outbox table has no row to send for it either. If its transaction is still open, commit "
    "that first. After a rollback there is no job."
)


class RowJob(Job[R_co]):
    """A `Job` whose methods, if Redis lacks the job, send its row and then try again."""

    __slots__ = ("_send_row",)

    def __init__(
        self, runtime: Runtime, job_id: str, send_row: Callable[[str], Operation[bool]]
    ) -> None:
        super().__init__(runtime, job_id)
        self._send_row = send_row

    def note_sent(self, row: Row, watermark: str) -> None:
        """Lets the handle tell a lost job from a forgotten one, unless the table keeps the job."""
        if not row.flags & KEEP_UNTIL_ENDED:
            self._receipt = Receipt("", watermark, self._entry_id.location, 1)

    def _recover(self, error: NotFound | HistoryLost) -> Operation[bool]:
        """Returns whether the table has a row for the job. A job that has ended is not sent."""
        if self._outcome_seen:
            raise error
        return (yield from self._send_row(self.id))


def _with_recovery(method: Any) -> Any:
    def call(job: RowJob[Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            return method(job, *args, **kwargs)
        except (NotFound, HistoryLost) as error:
            has_row = run(job._recover(error))
        try:  # Even with no row, since a relay may have just sent it and deleted it.
            return method(job, *args, **kwargs)
        except NotFound as error:
            _explain(error, has_row)
            raise

    async def acall(job: RowJob[Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            return await method(job, *args, **kwargs)
        except (NotFound, HistoryLost) as error:
            has_row = await arun(job._recover(error))
        try:
            return await method(job, *args, **kwargs)
        except NotFound as error:
            _explain(error, has_row)
            raise

    def iterate(job: RowJob[Any], /, *args: Any, **kwargs: Any) -> Iterator[Any]:
        job.status()
        yield from method(job, *args, **kwargs)

    async def aiterate(job: RowJob[Any], /, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        await job.astatus()
        async for item in method(job, *args, **kwargs):
            yield item

    wrapper: Any = call
    if inspect.iscoroutinefunction(method):
        wrapper = acall
    elif inspect.isgeneratorfunction(method):
        wrapper = iterate
    elif inspect.isasyncgenfunction(method):
        wrapper = aiterate
    return functools.wraps(method)(wrapper)


def _explain(error: NotFound, has_row: bool) -> None:
    if not has_row:
        error.add_note(_NO_ROW)


for _name, _method in vars(Job).items():
    if inspect.isfunction(_method) and not _name.startswith("_"):
        setattr(RowJob, _name, _with_recovery(_method))
