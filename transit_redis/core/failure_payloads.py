"""`Failure`, and the payload from which it is read. `lua/jobs/on_failure.lua` writes that."""

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from transit_redis.core import endings, job_records, process_records
from transit_redis.core.errors import Invalid
from transit_redis.core.functions.signatures import Signature


@dataclass(frozen=True)
class Failure:
    """A job that has ended as failed or lost. It is the argument of an `on_failure` task.

    Attributes:
        job_id: The job's id.
        task: The name of the job's task.
        args: The job's positional arguments. They are empty if they cannot be decoded.
        kwargs: The job's keyword arguments.
        status: `"failed"` or `"lost"`.
        error_type: The class name of the exception that ended the job or its dependency, or None if
            there was none, as when the job's worker died.
        error: Why the job ended, in words.
    """

    job_id: str
    task: str
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    status: str = "failed"
    error_type: str | None = None
    error: str = ""


def read(payload: bytes, signatures_of: Callable[[str], Iterable[Signature]]) -> Failure:
    """Decodes a payload without its first byte.

    `signatures_of` gives the signatures to try on the failed job's arguments. The first may refuse
    the arguments, since that can be why the job failed.
    """
    try:
        *texts, report, arguments = process_records.split(payload)
        job_id, task, status, cause = (each.decode(errors="replace") for each in texts)
        state = job_records.EntryState(status=status, cause=cause, report=report)
        stored = job_records.read_failure(state)
    except ValueError as error:
        raise Invalid(f"The payload cannot be decoded: {error}.") from None
    args, kwargs = _arguments(arguments, signatures_of(task))
    error_text = endings.describe(state, stored) or f"The job {job_records.ending(status)}."
    if cause == "expired" and stored:
        error_text = f"{endings.describe(state, None)} Before that: {error_text}"
    return Failure(job_id, task, tuple(args), kwargs, status, stored and stored.type, error_text)


def _arguments(payload: bytes, signatures: Iterable[Signature]) -> tuple[list[Any], dict[str, Any]]:
    for signature in signatures:
        with contextlib.suppress(Exception):  # Validators and constructors can raise anything.
            return signature.decode(payload)
    return [], {}
