"""The exceptions by which a handler steers its job, and those by which a worker stops a handler."""

from transit_redis.core import exception_reports, units
from transit_redis.core.units import Duration


class Retry(Exception):
    """Raise it in a handler to run the job again after a delay, without using up a retry.

    Only the job's `expires` option limits how often this can happen. An `at_most_once` job fails
    instead.

    Args:
        message: The reason, which is recorded with the attempt.
        delay: How long to wait, in seconds or as a `timedelta`. The default is 1 second.

    Raises:
        Invalid: If `delay` is not a duration.
    """

    delay_millis = 1000  # For a subclass whose `__init__` does not call this one.

    def __init__(self, message: str = "", *, delay: Duration = 1) -> None:
        if not isinstance(message, str):
            message, delay = "", message
        super().__init__(message)
        self.delay_millis = units.millis("delay", delay)


class Abort(Exception):
    """Raise it in a handler to fail the job at once, whatever retries it has left."""


class Interrupted(BaseException):
    """Raised by a worker inside a sync handler that must stop.

    The job was cancelled, another worker has taken it over, or the worker is shutting down and its
    grace period has ended. This is a `BaseException`, so `except Exception` does not swallow it. An
    async handler is cancelled instead.
    """


class TimedOut(Interrupted):
    """Raised by a worker inside a sync handler that has run past the job's `timeout`."""


class Suspended(BaseException):
    """Raised by a durable call, to leave a handler that is to go on later or must not go on.

    The job is about to wait without a worker, has replayed enough to run its undo steps, or has
    stopped for an operator. This is a `BaseException`, so `except Exception` does not swallow it.
    An async handler that has created tasks may be cancelled instead.
    """


def instruction_in(error: BaseException) -> Abort | Retry | None:
    """The `Abort` or the `Retry` that an exception amounts to, also if it is an exception group.

    One `Abort` decides for a whole group. `Retry` decides only if the group has nothing else, so
    that a real error beside it still spends a retry. Of several, the longest delay is taken.
    """
    if aborts := exception_reports.among(error, Abort):
        return aborts[0]
    if exception_reports.consists_of(error, Retry):
        return max(exception_reports.among(error, Retry), key=delay_of)
    return None


def delay_of(retry: Retry) -> int:
    """The delay that a `Retry` asks for, in milliseconds, or the default if that is unusable."""
    try:
        return units.millis("delay", retry.delay_millis / 1000)
    except BaseException:
        return Retry.delay_millis
