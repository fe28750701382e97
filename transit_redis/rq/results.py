"""How a job's runs ended, as `job.results()` gives them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum
from typing import Any

from transit_redis import Attempt, JobInfo, Status

MAX_RETRIES_EXCEEDED = "The job returned a Retry more often than its max allows."


@dataclass(frozen=True)
class Result:
    class Type(Enum):
        SUCCESSFUL = 1
        FAILED = 2
        STOPPED = 3
        RETRIED = 4
        MAX_RETRIES_EXCEEDED = 5

    job_id: str
    type: Type
    created_at: datetime | None
    exc_string: str | None = None
    worker_name: str = ""
    _load: Callable[[], Any] | None = field(default=None, repr=False, compare=False)

    @functools.cached_property
    def return_value(self) -> Any:
        return self._load() if self._load else None


def results_of(job_id: str, info: JobInfo, load_value: Callable[[], Any]) -> list[Result]:
    """Latest first. As in RQ, an exception that was retried leaves none."""
    found = []

    def add(kind: Result.Type, attempt: Attempt | None, **fields: Any) -> None:
        ended = attempt.finished_at if attempt else info.finished_at
        worker = attempt.worker if attempt else ""
        found.append(Result(job_id, kind, ended, worker_name=worker, **fields))

    def add_failure(attempt: Attempt | None) -> None:
        text = (attempt and (attempt.traceback or attempt.error)) or info.error or ""
        if attempt and MAX_RETRIES_EXCEEDED in (attempt.error or ""):
            add(Result.Type.MAX_RETRIES_EXCEEDED, attempt)
        else:
            add(Result.Type.FAILED, attempt, exc_string=text)

    last_of_run = {attempt.run: attempt for attempt in info.attempts}
    for attempt in info.attempts:
        if attempt.outcome == "retry":
            add(Result.Type.RETRIED, attempt)
        elif attempt.outcome == "cancelled":
            add(Result.Type.STOPPED, attempt)
        elif attempt.run < info.run and attempt is last_of_run[attempt.run]:
            add_failure(attempt)
    if info.status is Status.SUCCEEDED:
        add(Result.Type.SUCCESSFUL, last_of_run.get(info.run), _load=load_value)
    elif info.status in (Status.FAILED, Status.LOST):
        add_failure(last_of_run.get(info.run))
    return found[::-1]
