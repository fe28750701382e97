"""What a handler can know of its job, and the exceptions by which it steers it."""

from contextvars import ContextVar
from datetime import datetime
from typing import TYPE_CHECKING

from transit_redis.core import records, units
from transit_redis.core.errors import TransitError
from transit_redis.core.units import Duration

if TYPE_CHECKING:
    from transit_redis.api.executor import Run


class Retry(Exception):
    """Raise it to run the job again after `delay`, without spending a retry."""

    def __init__(self, message: str = "", *, delay: Duration = 1) -> None:
        if not isinstance(message, str):
            message, delay = "", message
        super().__init__(message)
        self.delay_millis = units.millis("delay", delay)


class Abort(Exception):
    """Raise it to fail the job with no retry."""


class Interrupted(BaseException):
    """Raised in a sync handler that must stop. `except Exception` does not swallow it."""


class TimedOut(Interrupted):
    """Raised in a sync handler that has run past its timeout."""


running: "ContextVar[Run]" = ContextVar("transit_run")


class CurrentJob:
    def __init__(self, run: "Run") -> None:
        self._run = run

    @property
    def id(self) -> str:
        return self._run.job_id

    @property
    def task(self) -> str:
        return self._run.plan.header.task

    @property
    def queue(self) -> str:
        return self._run.batch.location.queue

    @property
    def attempt(self) -> int:
        """1 for the first start, and one more for each start after it."""
        return self._run.batch.pact.attempts

    @property
    def scheduled_at(self) -> datetime:
        """When the job was first due. It is the same for every attempt."""
        start = self._run.plan.header.start
        return units.to_datetime(records.resolve(start, int(self._run.admitted_at)))


def current_job() -> CurrentJob:
    try:
        return CurrentJob(running.get())
    except LookupError:
        raise TransitError(
            "current_job() works only in a task that a worker is running, and not in a turn. "
            "In a test, enqueue the job and call transit_redis.testing.drain."
        ) from None
