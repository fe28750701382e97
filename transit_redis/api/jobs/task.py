"""Tasks: functions that can also be enqueued as jobs."""

import contextlib
import functools
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from datetime import tzinfo
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, Unpack, cast

from transit_redis.api import hooks
from transit_redis.api.definitions.definition import Definition
from transit_redis.api.definitions.redefinition import Origin
from transit_redis.api.injection import injecting
from transit_redis.api.jobs.job import Job, handle, handles
from transit_redis.api.runtime import Runtime
from transit_redis.api.schedules.declarations import check_job_options
from transit_redis.client.operations import Operation, arun, run
from transit_redis.client.requests import Request
from transit_redis.core import declarations, flow_control, job_records, options
from transit_redis.core.errors import Invalid, TooLarge
from transit_redis.core.ids import checked_name
from transit_redis.core.options import Checked, Options
from transit_redis.core.units import Duration
from transit_redis.core.values.sizes import short_repr
from transit_redis.store.jobs import enqueueing
from transit_redis.store.jobs.coalesced_enqueue import CoalescedEnqueue

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

Encode = Callable[[Sequence[Any], Mapping[str, Any]], bytes]


class Task(Generic[P, R]):
    """A function that workers can run. `App.task` makes one.

    Calling a task runs its function at once, as if it were not decorated. `enqueue` stores the call
    in Redis as a job.

    Attributes:
        name: The name by which stored jobs find the task.
    """

    def __init__(self, runtime: Runtime, definition: Definition) -> None:
        self.runtime = runtime
        self.name = definition.name
        self.definition = definition
        self._choose({} if definition.signature.function else {job_records.UNCHECKED: 1})

    def _choose(self, chosen: Checked) -> None:
        """Combines the options given to `using` with the decorator's, once for all enqueues."""
        declared = self.definition.options
        merged = options.merge(declared, chosen)
        queue, rules = merged.get("queue", options.DEFAULT_QUEUE), flow_control.Rules.of(merged)
        self._chosen = chosen
        self._keying = rules and flow_control.Keying(self.definition.signature, queue, merged)
        self.spec = enqueueing.EnqueueSpec(
            self.name,
            queue,
            job_records.write_header(self.name, declared, chosen),
            merged.get("idempotency_key"),
            has_rules=rules is not None,
            is_controlled=rules is not None and flow_control.is_controlled(merged),
            after=merged.get("after") or (),
            allows_failed=bool(merged.get("allow_failed")),
            has_failure_handler=bool(merged.get("on_failure")),
        )

    def __repr__(self) -> str:
        return f"<Task {self.name}>"

    def _equivalence_key(self) -> object:
        """What `equivalence.py` compares, when another task's function refers to this task."""
        return self.spec, id(self.runtime)

    @property
    def may_get_earlier_job(self) -> bool:
        """Whether an enqueue can return a job that already exists, in place of a new one.

        :meta private:
        """
        merged = {**self.definition.options, **self._chosen}
        return any(map(merged.get, ("idempotency_key", "unique", "debounce")))

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if self.definition.function is None:
            raise Invalid(f"{self.name} is only declared here. Enqueue it, or import its code.")
        if self.definition.injected:
            return cast(
                R, injecting.call_directly(self.runtime.providers, self.definition, args, kwargs)
            )
        return cast(R, self.definition.function(*args, **kwargs))

    def using(self, **overrides: Unpack[Options]) -> Self:
        """Returns a copy of the task whose jobs have other options.

        The options are stored with each job, so a later deploy does not change them.

        Args:
            **overrides: The options of `App.task`, except `name`.

        Raises:
            Invalid: An option is unknown, is unusable or contradicts another.
        """
        return self._with({**self._chosen, **options.check(overrides)})

    def _with(self, chosen: Checked) -> Self:
        """Returns a copy of the task with these options in place of those given to `using`."""
        variant = object.__new__(type(self))  # `copy.copy` takes several times as long.
        variant.__dict__ = self.__dict__.copy()
        variant._choose(chosen)
        return variant

    def marked(self, *, is_checked: bool) -> Self:
        """Returns a copy of the task, for an adapter that checks the arguments in its own way.

        :meta private:
        """
        chosen = {**self._chosen, job_records.UNCHECKED: 1}
        if is_checked:
            del chosen[job_records.UNCHECKED]
        return self._with(chosen)

    def for_untrusted_caller(self) -> Self:
        """Returns a copy of the task for a caller who may not share rates or unique keys at will.

        A job by name then gets those from its task only if its sender may use the task's own queue.

        :meta private:
        """
        return self._with({**self._chosen, "untrusted": True})

    def as_failure_handler(self) -> list[str]:
        """Returns the queue and the header of the job that `on_failure` enqueues.

        :meta private:
        """
        spec, chosen = self.spec, self._chosen
        try:
            self.definition.signature.check([None], {})
        except Invalid:
            raise Invalid(
                f"{self.name} is given as on_failure, so it must take one argument, a Failure."
            ) from None
        if spec.idempotency_key or flow_control.Rules.of(chosen):
            raise Invalid(
                f"{self.name} is given as on_failure, so it cannot have after or idempotency_key, "
                "and its flow control must be in its decorator."
            )
        header = spec.header
        if spec.has_rules:  # Redis makes the job, and only a worker can compute the job's keys.
            by_name = {job_records.BY_NAME: True}
            header = job_records.write_header(self.name, by_name, {**chosen, "queue": spec.queue})
        return [spec.queue, header.decode()]

    def implement(self, function: F) -> F:
        """Gives a task from `App.declare` its code. Use it in a module that the worker imports.

        Args:
            function: The code that runs the task's jobs.

        Returns:
            The function, so that this method can be a decorator.

        Raises:
            Invalid: The task already has other code, or the function cannot be a task.
        """
        if not callable(function):
            raise Invalid(f"A task's code is a function, not {short_repr(function)}.")
        definition, origin = self.definition, Origin(function)
        if definition.function is not None and (
            definition.implemented_by is None or origin.clash_with(definition.implemented_by)
        ):
            raise Invalid(f"{self.name} already has its code.")
        definition.implement(function)
        definition.implemented_by = origin
        return function

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[R]:
        """Stores a call of the task in Redis, for a worker to run.

        Args:
            *args: The function's positional arguments.
            **kwargs: The function's keyword arguments. To give options, call `using` first.

        Returns:
            The job, once Redis has it. With `idempotency_key`, `unique` or `debounce`, that may be
            a job from an earlier enqueue.

        Raises:
            Invalid: The arguments do not fit the function, or cannot be stored.
            TooLarge: The arguments are past the size limit.
            Conflict: The idempotency key was used with other arguments.
            Uncertain: The job may or may not exist. Pass the error's `request` to `App.submit`.
        """
        runtime, spec, payload = self.runtime, self.spec, self.encode(args, kwargs)
        if runtime.middlewares or not spec.is_plain:
            return run(self._enqueue([payload]))[0]
        return handle(
            runtime, CoalescedEnqueue(runtime.client, spec.queue, spec.header, payload).perform()
        )

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[R]:
        """The async form of `enqueue`."""
        runtime, spec, payload = self.runtime, self.spec, self.encode(args, kwargs)
        if runtime.middlewares or not spec.is_plain:
            return (await arun(self._enqueue([payload])))[0]
        return handle(
            runtime,
            await CoalescedEnqueue(runtime.client, spec.queue, spec.header, payload).aperform(),
        )

    def enqueue_many(self, calls: Iterable[Sequence[Any]]) -> list[Job[R]]:
        """Enqueues many jobs in batches. All the arguments are checked before any job is sent.

        Args:
            calls: A tuple of positional arguments for each job.

        Returns:
            The jobs, in the order of `calls`.

        Raises:
            Invalid: An item does not fit the function, or cannot be stored. Nothing was sent.
            TooLarge: An item is past the size limit. Nothing was sent.
            Uncertain: Some of the jobs may exist. Pass the error's `request` to `App.submit_many`.
        """
        return run(self._enqueue(encode_many(self.encode, calls)))

    async def aenqueue_many(self, calls: Iterable[Sequence[Any]]) -> list[Job[R]]:
        """The async form of `enqueue_many`."""
        return await arun(self._enqueue(encode_many(self.encode, calls)))

    def enqueue_encoded(self, payloads: list[bytes], aliases: Sequence[str] = ()) -> list[Job[R]]:
        """Enqueues a job for each payload from `encode`, with its alias unless that is empty.

        :meta private:
        """
        return run(self._enqueue(payloads, [a and checked_name("An alias", a) for a in aliases]))

    def prepare(self, /, *args: P.args, **kwargs: P.kwargs) -> Request[Job[R]]:
        """Makes a frozen request for one job, without sending it.

        Preparing may ask Redis for the time.

        Args:
            *args: The function's positional arguments.
            **kwargs: The function's keyword arguments.

        Returns:
            A request for `App.submit`, which admits one job however often the request is sent.

        Raises:
            Invalid: The arguments do not fit the function, or cannot be stored.
            TooLarge: The arguments are past the size limit.
        """
        return run(self._prepare(self.encode(args, kwargs)))

    async def aprepare(self, /, *args: P.args, **kwargs: P.kwargs) -> Request[Job[R]]:
        """The async form of `prepare`."""
        return await arun(self._prepare(self.encode(args, kwargs)))

    def schedule(
        self,
        *,
        cron: str | None = None,
        tz: str | tzinfo | None = None,
        every: Duration | None = None,
        overlap: bool = False,
        name: str | None = None,
    ) -> Callable[P, None]:
        """Declares a schedule that enqueues the task, as in `task.schedule(every=60)(*args)`.

        Nothing is sent to Redis. A worker fires only the schedules that are declared while it loads
        the app, so do not declare one in a web request or a job. Use `App.schedules` there.

        Args:
            cron: A cron line of five fields, or of six with the seconds first, or a word such as
                `"@daily"`.
            tz: The time zone of `cron`, as a name or a `ZoneInfo`. The default is UTC.
            every: In place of `cron`, an interval of at least 0.1 s. The ticks are its multiples
                since 1970.
            overlap: If False, a tick is skipped while the schedule's last job is unfinished.
            name: Identifies the schedule across deploys. The default is made of the task and the
                arguments, so that changing either makes a new schedule.

        Returns:
            A function that takes the jobs' arguments. The schedule is declared once you call it.

        Raises:
            Invalid: The timing cannot be used, or the task has an option that scheduled jobs cannot
                have. The returned function raises it if the arguments do not fit, another schedule
                has the name, or no worker could see the declaration.
        """
        from transit_redis.core.schedule_timing import Timing

        timing = Timing.of(cron, tz, every)
        return self.runtime.schedules.begin(
            self.definition, self._chosen, self.encode, timing, overlap, name
        )

    def encode(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bytes:
        """Returns a job's payload, which starts with a line of its keys if it has flow control.

        :meta private:
        """
        payload = self.definition.signature.encode(args, kwargs)
        return self._keying.line(args, kwargs) + payload if self._keying else payload

    def with_keys(self, payload: bytes) -> bytes:
        """Like `encode`, for the payload of arguments that nobody has checked.

        :meta private:
        """
        if not self._keying:
            return payload
        args, kwargs = list[Any](), dict[str, Any]()
        if declarations.needs_arguments({**self.definition.options, **self._chosen}):
            args, kwargs = self.definition.signature.decode(payload, whole=True)
        return self._keying.line(args, kwargs) + payload

    def header_for_ticks(self) -> bytes:
        """Returns the header of a stored schedule's jobs. Redis makes each tick its start.

        :meta private:
        """
        check_job_options({**self.definition.options, **self._chosen})
        chosen = {**self._chosen, "scheduled": True, "start": "0"}
        return job_records.write_header(self.name, self.definition.options, chosen)

    @contextlib.contextmanager
    def enqueuing(self, count: int = 1) -> Iterator[tuple[enqueueing.EnqueueSpec, list[str]]]:
        """Runs the middleware around an enqueue of `count` jobs.

        Yields the task's spec with the middleware's headers, and a list in which the caller puts
        the jobs' ids.

        :meta private:
        """
        step = hooks.Step("enqueue", self.name, self.spec.queue, count=count)
        with hooks.around(self.runtime.middlewares, step):
            spec = self.spec
            if step.headers:
                chosen = {**self._chosen, "headers": step.checked_headers()}
                header = job_records.write_header(self.name, self.definition.options, chosen)
                spec = spec._replace(header=header)
            yield spec, step.job_ids

    def _prepare(self, payload: bytes) -> Operation[Request[Job[R]]]:
        with self.enqueuing() as (spec, job_ids):
            request = yield from enqueueing.prepare(self.runtime.client, spec, payload)
            job_ids.append(request.id)
        return request

    def _enqueue(
        self, payloads: list[bytes], aliases: Sequence[str] = ()
    ) -> Operation[list[Job[R]]]:
        runtime = self.runtime
        if not payloads:
            return []
        if not runtime.middlewares:
            receipts = yield from enqueueing.enqueue(runtime.client, self.spec, payloads, aliases)
            return handles(runtime, receipts)
        with self.enqueuing(len(payloads)) as (spec, job_ids):
            jobs = handles(
                runtime, (yield from enqueueing.enqueue(runtime.client, spec, payloads, aliases))
            )
            job_ids += [job.id for job in jobs]
        return jobs


class AsyncTask(Task[P, R]):
    """The task of an `async def`.

    Calling it returns a coroutine. Its jobs run on a runner's event loop, and their result is the
    value that the coroutine returns.
    """

    if TYPE_CHECKING:

        def __call__(  # type: ignore[override]
            self, /, *args: P.args, **kwargs: P.kwargs
        ) -> Coroutine[Any, Any, R]: ...


def wrap(
    runtime: Runtime,
    definition: Definition,
    function: Callable[..., Any],
    cls: type[Task[..., Any]] | None = None,
) -> Task[..., Any]:
    """Makes the task that replaces a decorated function, with its name and docstring."""
    task: Task[..., Any] = (cls or (AsyncTask if definition.is_async else Task))(
        runtime, definition
    )
    functools.update_wrapper(task, function, updated=())
    return task


def encode_many(encode: Encode, calls: Iterable[Sequence[Any]], first: int = 0) -> list[bytes]:
    """Encodes each tuple of arguments. An error names the item, counting from `first`."""
    payloads: list[bytes] = []
    no_keywords: dict[str, Any] = {}
    for args in calls:
        try:
            if not isinstance(args, tuple | list):
                raise Invalid(f"Expected a tuple of arguments, as in ({short_repr(args, 40)},).")
            payloads.append(encode(args, no_keywords))
        except (Invalid, TooLarge) as error:
            message = f"Item {first + len(payloads)}: {error} Nothing was sent."
            raise type(error)(message) from None
    return payloads
