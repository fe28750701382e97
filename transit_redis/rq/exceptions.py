"""The errors of `rq.exceptions`, and two of Transit's own."""

from collections.abc import Sequence
from typing import Any

from transit_redis import TransitError


class NoSuchJobError(TransitError):
    """The job has expired, was deleted, or never existed."""


class InvalidJobOperation(TransitError):
    """The job's status does not allow this."""


class DeserializationError(TransitError):
    """The job's data cannot be read with this serializer."""


class TimeoutFormatError(TransitError):
    """A duration is neither seconds nor text such as "3m"."""


class AbandonedJobError(TransitError):
    """The job's worker died or was stopped while it ran, and it has no Retry."""


class PartlyEnqueued(TransitError):
    """An enqueue failed after it had admitted `jobs`, so repeating it would run those twice."""

    def __init__(self, message: str, jobs: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.jobs = jobs


class Unsupported(TransitError, NotImplementedError):
    """A part of RQ that is left out. The message names what to use in its place."""
