"""Every error that Transit raises. A message names the cause and the way out, and no secret."""

from typing import Any


class TransitError(Exception):
    """The root of Transit's errors."""


class Invalid(TransitError, TypeError, ValueError):
    """An argument, option, value or URL cannot be used. Nothing was written."""


class TooLarge(TransitError, ValueError):
    """A value is past a stated limit. Nothing was written."""


class Unavailable(TransitError):
    """Redis could not be reached. The call had no effect."""


class Uncertain(TransitError):
    """The call may or may not have taken effect.

    Pass `request` to `App.submit` to complete it, or to `App.reconcile` to find out.
    """

    def __init__(self, message: str, request: Any = None) -> None:
        super().__init__(message)
        self.request = request


class Incomplete(Uncertain):
    """A change to the whole realm did not reach these `partitions`. It is safe to repeat."""

    def __init__(self, message: str, partitions: tuple[int, ...] = ()) -> None:
        super().__init__(message)
        self.partitions = partitions


class Conflict(TransitError):
    """A request or an idempotency key was used before with other contents, or a name is taken."""


class PastHorizon(TransitError):
    """A request is too old for Redis to tell whether it has already been carried out."""


class HistoryLost(TransitError):
    """Data that must exist is gone: Redis was flushed, evicted keys, or was rolled back."""


class Incompatible(TransitError):
    """The server, or the data that it holds, is of a version that this release cannot use."""


class Retired(TransitError):
    """The process has ended for good."""


class Denied(TransitError):
    """The credentials are wrong, or do not allow this."""


class BadToken(Denied):
    """The realm is secured and the token is missing or unknown, or it is open and there is one."""


class NotGranted(Denied):
    """The token's principal lacks a grant. That says nothing of an earlier, unanswered request."""


class NotFound(TransitError, LookupError):
    """Nothing has this id: it was forgotten, or never existed."""


class Expired(NotFound):
    """The resource's lifetime has ended."""


class Full(TransitError):
    """There is no room for more work."""


class NotCurrentHolder(TransitError):
    """The retainer does not hold the pact, or its lease has lapsed. Nothing was changed."""


class JobFailed(TransitError):
    """The job ended without a result. `status` says how: failed, cancelled or lost."""

    def __init__(
        self,
        message: str,
        job_id: str = "",
        status: str = "failed",
        error_type: str | None = None,
        traceback: str | None = None,
    ) -> None:
        super().__init__(message)
        self.job_id = job_id
        self.status = status
        self.error_type = error_type
        self.traceback = traceback


class Reject(TransitError):
    """Raise it in a turn: the input is consumed, nothing changes, and the caller is told."""
