"""Lists the unfinished jobs, and makes assertions about them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from transit_redis.api.app import App, runtime_of
from transit_redis.api.jobs.info import JobInfo
from transit_redis.api.jobs.job import Job
from transit_redis.api.jobs.task import Task
from transit_redis.api.runtime import Runtime
from transit_redis.client.operations import run
from transit_redis.core.ids import EntryId
from transit_redis.core.job_records import Header, Record
from transit_redis.core.values.instances import is_equal
from transit_redis.store import queues


@dataclass(frozen=True)
class Enqueued:
    """An unfinished job, with its arguments.

    Attributes:
        job: The job's handle.
        task: The name of the job's task.
        queue: The name of the job's queue.
        args: The positional arguments.
        kwargs: The keyword arguments.
        info: The job's status and details at the time of the listing.
    """

    job: Job[Any]
    task: str
    queue: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    info: JobInfo

    def __str__(self) -> str:
        return _call_text(self.task, self.args, self.kwargs)


def _call_text(task: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    words = [*map(repr, args), *(f"{name}={value!r}" for name, value in kwargs.items())]
    return f"{task}({', '.join(words)})"


def _unfinished(runtime: Runtime) -> Iterator[Enqueued]:
    for location in run(queues.locations(runtime.client)):
        for local, record in run(queues.unfinished(runtime.client, location)):
            header, _, payload = Record.read(record)
            if task := Header.read(header).task:
                args, kwargs = runtime.catalog.signature_of(task).decode(payload)
                job: Job[Any] = Job(runtime, str(EntryId(local.decode(), location)))
                yield Enqueued(job, task, location.queue, tuple(args), kwargs, job.info())


def enqueued(app: App, task: "Task[..., Any] | str | None" = None) -> list[Enqueued]:
    """Lists the unfinished jobs. It reads the whole realm, so use it only in tests.

    Args:
        app: The app whose realm is read.
        task: A task or a task's name, to list only that task's jobs.

    Returns:
        The jobs, oldest first.
    """
    return _enqueued(runtime_of(app), task)


def _enqueued(runtime: Runtime, task: Task[..., Any] | str | None = None) -> list[Enqueued]:
    name = task.name if isinstance(task, Task) else task
    found = [each for each in _unfinished(runtime) if name in (None, each.task)]
    unfinished = [each for each in found if not each.info.status.is_final]
    return sorted(unfinished, key=lambda each: (each.info.enqueued_at, each.job.id))


def _matching(task: Task[..., Any], args: Any, kwargs: dict[str, Any]) -> list[Enqueued]:
    signature = task.definition.signature
    wanted = signature.by_name(args, kwargs, complete=False)

    def matches(job: Enqueued) -> bool:
        given = signature.by_name(job.args, job.kwargs, complete=True)
        return all(name in given and is_equal(wanted[name], given[name]) for name in wanted)

    return list(filter(matches, _enqueued(task.runtime, task)))


def assert_enqueued(task: Task[..., Any], /, *args: Any, **kwargs: Any) -> Enqueued:
    """Asserts that exactly one unfinished job of the task has the given arguments.

    An argument that you leave out matches any value. An argument may be given by position or by
    name, however the job was enqueued.

    Args:
        task: The job's task.
        *args: Positional arguments that the job must have.
        **kwargs: Keyword arguments that the job must have.

    Returns:
        The job that matches.

    Raises:
        AssertionError: If no job matches, or several do. The message lists the unfinished jobs.
    """
    __tracebackhide__ = True
    found = _matching(task, args, kwargs)
    if len(found) != 1:
        listing = "".join(f"\n  {each}" for each in _enqueued(task.runtime)) or " none"
        raise AssertionError(
            f"Expected one job like {_call_text(task.name, args, kwargs)}, and found {len(found)}. "
            f"Enqueued:{listing}"
        )
    return found[0]


def assert_not_enqueued(task: Task[..., Any], /, *args: Any, **kwargs: Any) -> None:
    """Asserts that no unfinished job of the task has the given arguments.

    Args:
        task: The task whose jobs are checked.
        *args: Positional arguments to match, as in `assert_enqueued`.
        **kwargs: Keyword arguments to match.

    Raises:
        AssertionError: If a job matches.
    """
    __tracebackhide__ = True
    if found := _matching(task, args, kwargs):
        raise AssertionError(
            f"Expected no job like {_call_text(task.name, args, kwargs)}, and found {found[0]}."
        )
