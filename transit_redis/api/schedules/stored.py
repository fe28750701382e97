"""`App.schedules`: the schedules that are stored in Redis, and can be changed at run time."""

import builtins
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from typing import Any, TypedDict, Unpack
from zoneinfo import ZoneInfoNotFoundError

from transit_redis.api.jobs import job
from transit_redis.api.jobs.job import Job
from transit_redis.api.jobs.task import Task
from transit_redis.api.runtime import Runtime
from transit_redis.client.operations import Operation, arun, run
from transit_redis.core import job_records, options, units
from transit_redis.core.errors import Conflict, Invalid, NotFound, TooLarge
from transit_redis.core.ids import checked_name
from transit_redis.core.schedule_timing import Timing
from transit_redis.core.units import Duration
from transit_redis.core.values.sizes import short_repr
from transit_redis.store import stored_schedules
from transit_redis.store.jobs import enqueueing
from transit_redis.store.stored_schedules import Stored

MAX_ARGUMENT_BYTES = 64 * 1024
_MOST_IN_A_PAGE = 1000


class When(TypedDict, total=False):
    """The timing of `Schedules.put`, which documents it."""

    cron: str | None
    tz: str | tzinfo | None
    every: Duration | None
    overlap: bool


@dataclass(frozen=True)
class StoredSchedule:
    """A schedule that `Schedules.put` has stored.

    Attributes:
        name: The schedule's name.
        task: The name of its jobs' task.
        queue: Its jobs' queue.
        args: Its jobs' positional arguments, or None if this app cannot decode them.
        kwargs: Its jobs' keyword arguments, or None if this app cannot decode them.
        cron: Its cron line, or None.
        tz: The time zone of `cron`, or None.
        every: Its interval, or None.
        overlap: Whether a tick enqueues a job while the last one is unfinished.
        paused: Whether it is paused.
        next_at: Its next tick, or None if it is paused, or has none, or this host lacks its time
            zone. A tick in the past is waiting for a worker.
        last_at: Its last tick, or None if it has had none.
        last_job_id: The id of the last job that a tick enqueued, or None.
        skipped: How many ticks have enqueued no job, because an earlier job was unfinished.
    """

    name: str
    task: str
    queue: str
    args: tuple[Any, ...] | None
    kwargs: dict[str, Any] | None
    cron: str | None
    tz: str | None
    every: timedelta | None
    overlap: bool
    paused: bool
    next_at: datetime | None
    last_at: datetime | None
    last_job_id: str | None
    skipped: int

    @property
    def timing(self) -> str:
        """When the schedule ticks, in words."""
        every = self.every // timedelta(milliseconds=1) if self.every else 0
        return str(Timing(self.cron or "", self.tz or "", every))


@dataclass(frozen=True)
class SchedulePage:
    """Some stored schedules, in the order of their names. Iterating over a page gives them.

    Attributes:
        schedules: The schedules.
        cursor: What to give `Schedules.list` for the next page, or None if this is the last.
    """

    schedules: builtins.list[StoredSchedule]
    cursor: str | None

    def __iter__(self) -> Iterator[StoredSchedule]:
        return iter(self.schedules)

    def __len__(self) -> int:
        return len(self.schedules)


class Schedules:
    """Makes and changes schedules at run time. `App.schedules` is one.

    These schedules are stored in Redis, and any worker of the realm fires them. Those that
    `Task.schedule` declares belong to the code, and cannot be changed here.
    """

    def __init__(self, runtime: Runtime, named: Callable[..., Task[..., Any]]) -> None:
        self._runtime = runtime
        self._named = named

    def put(
        self,
        name: str,
        task: Task[..., Any] | str,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        **when: Unpack[When],
    ) -> None:
        """Stores a schedule, or replaces the one that has its name. A paused one stays paused.

        A tick that is due as the schedule is replaced fires once, with the old job or the new.

        Args:
            name: The schedule's name.
            task: The task, or its name. Give the jobs their options with `Task.using`.
            args: The jobs' positional arguments.
            kwargs: The jobs' keyword arguments.

        Keyword Args:
            cron: A cron line, as for `Task.schedule`.
            tz: The time zone of `cron`. The default is UTC.
            every: In place of `cron`, an interval of at least 0.1 s.
            overlap: If False, the default, a tick is skipped while the last job is unfinished.

        Raises:
            Invalid: The timing cannot be used, the arguments do not fit, or the task has an option
                that scheduled jobs cannot have.
            TooLarge: The arguments take more than 64 KiB.
            Conflict: A schedule that is declared in code has the name.
        """
        run(self._put(name, task, args, kwargs, when))

    async def aput(
        self,
        name: str,
        task: Task[..., Any] | str,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        **when: Unpack[When],
    ) -> None:
        """The async form of `put`."""
        await arun(self._put(name, task, args, kwargs, when))

    def retime(self, name: str, **when: Unpack[When]) -> None:
        """Gives a stored schedule another timing, and keeps its task and its arguments.

        Args:
            name: The schedule's name.
            **when: `cron`, `tz`, `every` and `overlap`, as for `put`. If `tz` or `overlap` is left
                out, the schedule keeps the one that it has.

        Raises:
            NotFound: No stored schedule that the caller may read has the name.
            Invalid: The timing cannot be used.
        """
        run(self._retime(name, when))

    async def aretime(self, name: str, **when: Unpack[When]) -> None:
        """The async form of `retime`."""
        await arun(self._retime(name, when))

    def get(self, name: str) -> StoredSchedule:
        """Returns a stored schedule.

        Args:
            name: The schedule's name.

        Raises:
            NotFound: No stored schedule that the caller may read has the name.
        """
        return self._describe(run(self._get(name)))

    async def aget(self, name: str) -> StoredSchedule:
        """The async form of `get`."""
        return self._describe(await arun(self._get(name)))

    def list(
        self, prefix: str = "", *, limit: int = 100, cursor: str | None = None
    ) -> SchedulePage:
        """Returns a page of the stored schedules.

        Args:
            prefix: Only the schedules whose names start with this.
            limit: The most schedules in the page, up to 1,000.
            cursor: The `cursor` of the previous page.
        """
        return run(self._list(prefix, limit, cursor))

    async def alist(
        self, prefix: str = "", *, limit: int = 100, cursor: str | None = None
    ) -> SchedulePage:
        """The async form of `list`."""
        return await arun(self._list(prefix, limit, cursor))

    def pause(self, name: str) -> bool:
        """Stops a schedule's ticks until `resume`. The ticks in between are never fired.

        Args:
            name: The schedule's name.

        Returns:
            False if the schedule was paused already, and otherwise True.

        Raises:
            NotFound: No stored schedule has the name.
        """
        return run(self._change(name, "pause"))

    async def apause(self, name: str) -> bool:
        """The async form of `pause`."""
        return await arun(self._change(name, "pause"))

    def resume(self, name: str) -> bool:
        """Has a paused schedule go on, with its first tick from now.

        Args:
            name: The schedule's name.

        Returns:
            False if the schedule was not paused, and otherwise True.

        Raises:
            NotFound: No stored schedule has the name.
        """
        return run(self._change(name, "resume"))

    async def aresume(self, name: str) -> bool:
        """The async form of `resume`."""
        return await arun(self._change(name, "resume"))

    def trigger(self, name: str, idempotency_key: str | None = None) -> Job[Any]:
        """Enqueues a schedule's job now, even if the schedule is paused. Its ticks do not change.

        Args:
            name: The schedule's name.
            idempotency_key: For 24 hours, another trigger with this text returns the first job.

        Returns:
            The job.

        Raises:
            NotFound: No stored schedule that the caller may read has the name.
        """
        return run(self._trigger(name, idempotency_key))

    async def atrigger(self, name: str, idempotency_key: str | None = None) -> Job[Any]:
        """The async form of `trigger`."""
        return await arun(self._trigger(name, idempotency_key))

    def delete(self, name: str) -> bool:
        """Deletes a schedule. The jobs that it has enqueued stay.

        Args:
            name: The schedule's name.

        Returns:
            False if there was no such schedule, and otherwise True.

        Raises:
            NotFound: The schedule is declared in code.
        """
        return run(self._change(name, "delete"))

    async def adelete(self, name: str) -> bool:
        """The async form of `delete`."""
        return await arun(self._change(name, "delete"))

    def _put(
        self,
        name: str,
        task: object,
        args: Sequence[Any],
        kwargs: Mapping[str, Any] | None,
        when: When,
    ) -> Operation[None]:
        checked_name("A schedule's name", name)
        timing, overlap = _checked(when)
        if not isinstance(task, Task | str):
            raise Invalid(f"A schedule takes a task or a task's name, not {short_repr(task)}.")
        named = self._named(task if isinstance(task, str) else task.name, args, kwargs)
        task = named if isinstance(task, str) else task
        header, payload = task.header_for_ticks(), task.encode(args, kwargs or {})
        if len(payload) > MAX_ARGUMENT_BYTES:
            raise TooLarge(
                f"A schedule's arguments may take {MAX_ARGUMENT_BYTES // 1024} KiB. Store the data "
                "elsewhere, and give the schedule its id."
            )
        client, queue = self._runtime.client, task.spec.queue
        if (
            any(each.name == name for each in self._runtime.schedules)
            or (
                yield from stored_schedules.put(
                    client, name, queue, timing, overlap, (header, payload)
                )
            )
            == "declared"
        ):
            raise Conflict(
                f"A schedule named {name!r} is declared in code. Use another name.",
                reason="name",
                name=name,
            )

    def _retime(self, name: str, when: When) -> Operation[None]:
        stored = yield from self._get(name)
        kept = When(overlap=stored.overlap)
        if when.get("cron") and stored.timing.cron:
            kept["tz"] = stored.timing.tz
        timing, overlap = _checked(kept | when)
        word = yield from stored_schedules.put(
            self._runtime.client, name, stored.queue, timing, overlap, ()
        )
        if word != "done":
            raise _not_found(name, is_declared=False)

    def _get(self, name: str) -> Operation[Stored]:
        found = yield from stored_schedules.get(
            self._runtime.client, checked_name("A schedule's name", name)
        )
        if not found.schedules:
            raise _not_found(
                name, is_declared=any(each.name == name for each in self._runtime.schedules)
            )
        return found.schedules[0]

    def _list(self, prefix: str, limit: int, cursor: str | None) -> Operation[SchedulePage]:
        for what, text in (("prefix", prefix), ("cursor", cursor)):
            if text not in ("", None):
                checked_name(what, text)
        units.whole_number("limit", limit, 1, _MOST_IN_A_PAGE)
        found: builtins.list[Stored] = []
        while True:
            page = yield from stored_schedules.page(
                self._runtime.client, prefix or "", cursor or "", limit - len(found)
            )
            found, cursor = found + page.schedules, page.last_name
            if cursor is None or len(found) == limit:
                return SchedulePage([*map(self._describe, found)], cursor)

    def _change(self, name: str, action: str) -> Operation[bool]:
        checked_name("A schedule's name", name)
        word = yield from stored_schedules.change(self._runtime.client, name, action)
        if word == "declared" or (word == "missing" and action != "delete"):
            raise _not_found(name, is_declared=word == "declared")
        return word == "done"

    def _trigger(self, name: str, key: str | None) -> Operation[Job[Any]]:
        stored = yield from self._get(name)
        has_rules = job_records.has_rules(stored.header)
        spec = enqueueing.EnqueueSpec(
            job_records.task_of(stored.header),
            stored.queue,
            job_records.without_start(stored.header),
            None if key is None else options.checked_key("idempotency_key", key),
            has_rules=has_rules,
            is_controlled=has_rules,
            has_failure_handler=job_records.has_failure_handler(stored.header),
        )
        receipts = yield from enqueueing.enqueue(self._runtime.client, spec, [stored.payload])
        return job.handles(self._runtime, receipts)[0]

    def _describe(self, stored: Stored) -> StoredSchedule:
        task, timing, payload = job_records.task_of(stored.header), stored.timing, stored.payload
        if stored.header and job_records.has_rules(stored.header):
            payload = job_records.without_keys(payload)
        args: builtins.list[Any] | None
        try:
            args, kwargs = self._runtime.catalog.signature_of(task).decode(payload)
        except Invalid:
            args = kwargs = None
        try:
            next_tick = None if stored.is_paused else timing.next_after(stored.counts_from)
        except ZoneInfoNotFoundError:
            next_tick = None
        return StoredSchedule(
            name=stored.name,
            task=task,
            queue=stored.queue,
            args=None if args is None else tuple(args),
            kwargs=kwargs,
            cron=timing.cron or None,
            tz=timing.tz if timing.cron else None,
            every=timedelta(milliseconds=timing.every) if timing.every else None,
            overlap=stored.overlap,
            paused=stored.is_paused,
            next_at=units.to_datetime(next_tick) if next_tick else None,
            last_at=units.to_datetime(stored.last_tick) if stored.last_tick else None,
            last_job_id=stored.last_job and str(stored.last_job),
            skipped=stored.skipped,
        )


def _checked(when: When) -> tuple[Timing, bool]:
    for name in when.keys() & options.Options.__annotations__.keys():
        raise Invalid(f"{name} is an option of the schedule's jobs. Give it to the task's using().")
    options.refuse_unknown(when, [*When.__annotations__])
    timing = Timing.of(when.get("cron"), when.get("tz"), when.get("every"))
    return timing, options.checked_flag("overlap", when.get("overlap", False))


def _not_found(name: str, *, is_declared: bool) -> NotFound:
    if is_declared:
        return NotFound(
            f"The schedule {name!r} is declared in code, and is not stored. Change it by a deploy.",
            name=name,
        )
    return NotFound(f"There is no stored schedule named {name!r}.", name=name)
