"""An application: its tasks and process classes, and the realm that their work lives in."""

import pkgutil
from collections.abc import (
    AsyncIterator,
    Callable,
    Coroutine,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from functools import cached_property
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, Self, TypeVar, Unpack, cast, overload

from transit_redis.api import frozen_requests
from transit_redis.api.admin.methods import AdminMethods
from transit_redis.api.definitions import naming
from transit_redis.api.definitions.definition import Definition
from transit_redis.api.hooks import Hook
from transit_redis.api.jobs import batch_tasks, completion
from transit_redis.api.jobs.batch_tasks import BatchDecorator, BatchTask
from transit_redis.api.jobs.job import Job
from transit_redis.api.jobs.task import AsyncTask, Task, wrap
from transit_redis.api.processes import spawning
from transit_redis.api.processes.call import Call
from transit_redis.api.processes.process_class import ProcessOptions
from transit_redis.api.processes.ref import Ref
from transit_redis.api.processes.spawning import SpawnOptions
from transit_redis.api.runtime import Runtime, Tuning
from transit_redis.api.workers_in_process import Worker, WorkerOptions
from transit_redis.client.operations import arun, run
from transit_redis.client.requests import Request
from transit_redis.core import options as job_options
from transit_redis.core.errors import Invalid, NotFound
from transit_redis.core.functions import depends
from transit_redis.core.functions.signatures import Signature
from transit_redis.core.ids import EntryId, checked_task_name, is_pid
from transit_redis.core.job_records import BY_NAME
from transit_redis.core.options import Options
from transit_redis.core.units import Duration
from transit_redis.core.values import custom_types
from transit_redis.core.values.sizes import short_repr
from transit_redis.store.jobs import notes

if TYPE_CHECKING:
    from transit_redis.api.processes.resources import Resource
    from transit_redis.api.registry import Registry
    from transit_redis.api.schedules.stored import Schedules

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")
F = TypeVar("F", bound=Callable[..., Any])


class TaskDecorator(Protocol):
    """What `app.task(...)` returns. The overloads keep the function's types for a type checker."""

    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> AsyncTask[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Task[P, R]: ...


class App(AdminMethods):
    """An application's tasks and process classes, and its connection to one realm in Redis.

    An app connects when it is first used. Threads, event loops and forks can share one. As a
    context manager, an app closes its connections at the end of the block.

    A duration is a number of seconds or a `timedelta`, here and in all of Transit. An instant is a
    `datetime` with a time zone.

    Each method that talks to Redis, here or on a task, a job or a reference, can raise these errors
    besides those that it lists: `Invalid` for an unusable argument, `Unavailable` if Redis cannot
    be reached, `Uncertain` if a write may or may not have happened, `Full` if Redis has no room for
    new work, `Denied` if the credentials do not allow the call, `HistoryLost` if Redis has lost
    data that the call needs, and `Incompatible` if the server is too old or its data too new.

    Args:
        url: The Redis server, Sentinel service or cluster. The default is the variable
            `TRANSIT_URL`, or else `redis://localhost:6379/0`.
        realm: The key prefix that keeps this application apart from others. The default is the
            variable `TRANSIT_REALM`, or else `"default"`.
        token: The access token for a secured realm. The default is the variable `TRANSIT_TOKEN`.

    Keyword Args:
        deadline: How long a call keeps trying while Redis is silent or failing. The default is 5 s.
        retry_horizon: How long a request can be sent again. The default is 1 hour.
        partitions: The number of shares, up to 256, into which a new realm splits each queue. The
            default is 1, or 16 on a cluster. The number is fixed when the realm is first used.
        create: Whether the app creates its realm if that is missing. The default is True.

    Raises:
        Invalid: A setting is unknown, or its value cannot be used.
    """

    def __init__(
        self,
        url: str | None = None,
        realm: str | None = None,
        token: str | None = None,
        **tuning: Unpack[Tuning],
    ) -> None:
        self._runtime = Runtime(Ref)
        self.configure(url, realm, token, **tuning)

    def __repr__(self) -> str:
        settings = self._runtime.settings
        return f"<App {settings.address} realm={settings.realm}>"

    def configure(
        self,
        url: str | None = None,
        realm: str | None = None,
        token: str | None = None,
        **tuning: Unpack[Tuning],
    ) -> None:
        """Changes the settings that are given, keeps the rest, and closes open connections.

        Args:
            url: The Redis server, Sentinel service or cluster.
            realm: The realm's name.
            token: The access token for a secured realm.
            **tuning: The other settings of `App`.

        Raises:
            Invalid: A setting is unknown, or its value cannot be used.
        """
        self._runtime.configure(url, realm, token, **tuning)

    def close(self) -> None:
        """Closes the app's connections. The app connects again if it is used again."""
        self._runtime.close()

    async def aclose(self) -> None:
        """The async form of `close`."""
        await self._runtime.aclose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @overload
    def task(
        self,
        function: Callable[P, Coroutine[Any, Any, R]],
        /,
        *,
        name: str = ...,
        **options: Unpack[Options],
    ) -> AsyncTask[P, R]: ...
    @overload
    def task(
        self, function: Callable[P, R], /, *, name: str = ..., **options: Unpack[Options]
    ) -> Task[P, R]: ...
    @overload
    def task(self, /, *, name: str = ..., **options: Unpack[Options]) -> TaskDecorator: ...
    def task(self, function: Any = None, /, **options: Any) -> Any:
        """Makes a task of a function, as `@app.task` or `@app.task(...)`.

        `Task.using` takes the same options, except `name`, and overrides those given here.

        Args:
            function: A `def`, an `async def` or any other callable, but not a generator function.

        Keyword Args:
            name: The name by which stored jobs find the task. The default is `module.function`.
            queue: The queue in which the jobs wait. The default is `"default"`.
            priority: From -100 to 100. Higher starts first. The default is 0.
            delay: The earliest start, as a duration from the enqueue.
            at: The earliest start, as an instant. Give `delay` or `at`, not both.
            expires: The latest start of any attempt, as an instant or a duration from the enqueue.
            retries: How many further attempts follow exceptions and timeouts. The default is 3.
            backoff: The wait before a retry, as a duration or as a function of the failure's
                number, from 1. The default doubles from 1 s to 1 hour, and adds up to 25% at
                random.
            retry_on: The exception classes that are worth a retry, or a function that says whether
                an exception is. Any other exception fails the job at once. The default is all.
            on_failure: A task that is enqueued with a `Failure` when a job ends as failed or lost.
            timeout: The longest that one attempt may take. The default is no limit.
            keep: How long a job can be read after it succeeds or is cancelled. The default is 1
                hour, and 0 stores no result.
            at_most_once: If True, a job is never started twice, and ends as `lost` if it is
                interrupted.
            idempotency_key: For 24 hours, another enqueue with this text returns the first job.
            key: A concurrency key. A queue's jobs with the same key run one at a time, in order. A
                key is a string, an integer, a UUID, or a function of the task's arguments that
                returns one.
            concurrency: How many jobs of a key run at once. Without `key`, the limit is for all the
                task's jobs in a queue.
            rate: How often the task's jobs may start, such as `"100/s"` or `"5/10s"`.
            rate_key: A key, given like `key`. Jobs with the same one share their `rate`.
            limits: `Concurrency` and `Rate` limits, all of which must allow a job to start.
            unique: A key, given like `key`, or True for a key of all the arguments. While a job
                with that key is unfinished, an enqueue returns that job.
            debounce: A duration. A burst of enqueues becomes one job, which starts this long after
                the latest enqueue and has its arguments.
            debounce_max: The longest that `debounce` puts a job off, from its first enqueue.
            after: The jobs, or ids of jobs, that must succeed first. Only `Task.using` takes this.
            allow_failed: If True, the jobs in `after` need only end, however they do.

        Returns:
            The `Task`, which is an `AsyncTask` for an `async def`. Without `function`, a decorator
            that makes the task.

        Raises:
            Invalid: An option is unknown, is unusable or contradicts another; the function cannot
                be a task; or a different task has the name.
        """
        decorator = self._decorator(options.pop("name", None), options, has_body=True)
        return decorator if function is None else decorator(function)

    def declare(self, *, name: str | None = None, **options: Unpack[Options]) -> TaskDecorator:
        """Makes a task of a function's signature alone, for callers that lack the task's code.

        The worker adds the code with `Task.implement`.

        Args:
            name: The task's name. The default is `module.function`.
            **options: The options of `App.task`.

        Returns:
            A decorator that makes the task, and ignores the function's body.

        Raises:
            Invalid: An option cannot be used, or a different task has the name.
        """
        decorator: TaskDecorator = self._decorator(name, options, has_body=False)
        return decorator

    def batch(
        self,
        *,
        size: int,
        wait: Duration = 0.05,
        name: str | None = None,
        **options: Unpack[Options],
    ) -> BatchDecorator:
        """Makes a task of a batch handler, which is a function that takes many jobs in one call.

        The function takes a list of items, and returns a list with a result for each, or None. An
        exception in that list fails only its own item. `enqueue` takes one item, and makes one job.

        Args:
            size: The most items in one call, up to 500.
            wait: How long a job may wait for others to fill its batch.
            name: The task's name. The default is `module.function`.
            **options: The options of `App.task`. They are for each job, except that `timeout` is
                for a whole batch.

        Returns:
            A decorator that makes the `BatchTask`.

        Raises:
            Invalid: An option cannot be used, the function does not take one list, or a different
                task has the name.
        """
        decorator: BatchDecorator = self._decorator(name, options, True, (size, wait))
        return decorator

    def _decorator(
        self,
        name: str | None,
        options: Mapping[str, Any],
        has_body: bool,
        size_and_wait: tuple[int, Duration] | None = None,
    ) -> Any:
        declared = job_options.merge({}, job_options.check(options))
        batch_terms = size_and_wait and batch_tasks.checked_terms(*size_and_wait, declared)
        if declared.get("after"):
            raise Invalid(
                "The option after is for one enqueue. Give it to using(), not to the decorator."
            )

        def decorate(function: Callable[..., Any]) -> Task[..., Any]:
            if not callable(function):
                raise Invalid(
                    f"A task is a function, not {short_repr(function)}. Give options by keyword."
                )
            task_name = checked_task_name(
                "name", naming.default_name(function) if name is None else name
            )
            catalog = self._runtime.catalog
            interface = depends.callers_interface(function)
            if batch_terms:
                interface = batch_tasks.interface_of_item(task_name, interface)
            signature = catalog.new_signature(task_name, function, interface)
            definition = Definition(task_name, signature, declared, batch_terms)
            if has_body:
                definition.implement(function)
            task = wrap(self._runtime, definition, function, BatchTask if batch_terms else None)
            catalog.add_task(definition, function, has_default_name=name is None)
            return task

        return decorate

    def lifespan(self, function: F) -> F:
        """Adds a lifespan, which is code that runs as each runner starts and stops.

        Use a lifespan for what each OS process of a worker opens once, such as a database pool. The
        first one added is the outermost, but async ones run inside all the sync ones.

        Args:
            function: A generator function, sync or async, that takes no arguments and yields once.
                A callable that returns a context manager also works.

        Returns:
            The function, so that this method can be a decorator.

        Raises:
            Invalid: The function needs arguments, or is an `async def` that does not yield.
        """
        self._runtime.lifespans.append(Hook.of("A lifespan", function, 0))
        return function

    def middleware(self, function: F) -> F:
        """Adds middleware, which surrounds each enqueue, send, attempt at a job, and turn.

        The first one added is the outermost. An exception from the step is raised at the `yield`.
        Middleware can replace that exception with another, but cannot swallow it. Async middleware
        surrounds only attempts and turns, and runs inside all the sync middleware.

        Args:
            function: A generator function, sync or async, that takes a `Step` and yields once. A
                callable that returns a context manager also works.

        Returns:
            The function, so that this method can be a decorator.

        Raises:
            Invalid: The function does not take one argument, or is an `async def` that does not
                yield.
        """
        hook = Hook.of("Middleware", function, 1)
        runtime = self._runtime
        (runtime.async_middlewares if hook.is_async else runtime.middlewares).append(hook)
        return function

    def codec(
        self, cls: type[S], *, encode: Callable[[S], Any], decode: Callable[[Any], S]
    ) -> None:
        """Teaches Transit to store a class that it does not know, wherever an annotation names it.

        Args:
            cls: The class.
            encode: Takes an instance, and returns a value that Transit can store.
            decode: Takes that value, and returns an instance.

        Raises:
            Invalid: `cls` is not a class, is stored without an annotation as `Path` is, or already
                has another codec. Or `encode` or `decode` is not a function of one argument.
        """
        custom_types.register(cls, encode, decode)

    def resolver(self, function: F) -> F:
        """Adds a resolver, which can define a task when a runner first meets an unknown name.

        Args:
            function: Takes the task's name, and may define that task with `App.task`. The name
                comes from Redis, so check it before you import anything by it.

        Returns:
            The function, so that this method can be a decorator.
        """
        self._runtime.catalog.resolvers.append(function)
        return function

    def enqueue(
        self,
        task: str,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        **options: Unpack[Options],
    ) -> Job[Any]:
        """Enqueues a job by its task's name. This app need not have the task's code.

        Args:
            task: The task's name.
            args: The positional arguments, as a list or a tuple.
            kwargs: The keyword arguments.
            **options: The options of `App.task`, except `name`.

        Returns:
            The job, once Redis has it.

        Raises:
            Invalid: The name, an option or an argument cannot be used.
            TooLarge: The arguments are past the size limit.
            Conflict: The idempotency key was used with other arguments.
        """
        return self.named(task, args, kwargs).using(**options).enqueue(*args, **kwargs or {})

    async def aenqueue(
        self,
        task: str,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        **options: Unpack[Options],
    ) -> Job[Any]:
        """The async form of `enqueue`."""
        return await self.named(task, args, kwargs).using(**options).aenqueue(*args, **kwargs or {})

    def named(self, task: str, args: object = (), kwargs: object = None) -> Task[..., Any]:
        """Returns the task with this name, without contacting Redis.

        Args:
            task: The task's name.
            args: If given, it is checked to be a list or a tuple. The task does not keep it.
            kwargs: If given, it is checked to be a dict with string keys. The task does not keep
                it.

        Returns:
            A task for enqueueing. It has the signature and options of this app's task of that name.
            If the app has none, it takes any arguments. A worker then checks them, and applies
            the options that its own task declares.

        Raises:
            Invalid: The name, `args` or `kwargs` cannot be used.
        """
        checked_task_name("A task's name", task)
        if not isinstance(args, list | tuple):
            raise Invalid(f"args must be a list or a tuple, not {short_repr(args)}.")
        if kwargs is not None and not (
            isinstance(kwargs, Mapping) and all(isinstance(name, str) for name in kwargs)
        ):
            raise Invalid(f"kwargs must be a dict with string keys, not {short_repr(kwargs)}.")
        own = self._runtime.catalog.definitions.get(task)
        return Task(self._runtime, own or Definition(task, Signature(task), {BY_NAME: True}))

    @cached_property
    def schedules(self) -> "Schedules":
        """The methods that make and change schedules at run time."""
        from transit_redis.api.schedules.stored import Schedules

        return Schedules(self._runtime, self.named)

    def job(self, job_id: str) -> Job[Any]:
        """Returns a handle on a job, without contacting Redis.

        Args:
            job_id: The job's `id`.

        Raises:
            NotFound: The text does not have the form of a job's id.
        """
        return Job(self._runtime, str(EntryId.parse(job_id)))

    def find_job(self, alias: str, *, queue: str | None = None) -> Job[Any]:
        """Returns the job to which `Job.set_alias` gave an alias.

        Args:
            alias: The alias.
            queue: The job's queue. Without it, every queue is searched.

        Raises:
            NotFound: No job that is still kept has the alias.
        """
        return Job(self._runtime, run(notes.find(self._runtime.client, alias, queue)))

    async def afind_job(self, alias: str, *, queue: str | None = None) -> Job[Any]:
        """The async form of `find_job`."""
        return Job(self._runtime, await arun(notes.find(self._runtime.client, alias, queue)))

    def submit(self, request: Request[R] | bytes) -> R:
        """Sends a frozen request. Sending it again changes nothing, and gives the same result.

        Args:
            request: A request from `Task.prepare`, `Ref.prepare`, `Ref.prepare_call` or
                `Uncertain.request`, or its bytes.

        Returns:
            The request's `Job`, `Receipt`, `Call` or `Ref`.

        Raises:
            PastHorizon: The request is older than the retry horizon.
            Conflict: The request's identity or idempotency key was used with other contents.
        """
        return cast(R, run(frozen_requests.submit(self._runtime, [request]))[0])

    async def asubmit(self, request: Request[R] | bytes) -> R:
        """The async form of `submit`."""
        return cast(R, (await arun(frozen_requests.submit(self._runtime, [request])))[0])

    def submit_many(self, requests: Iterable[Request[R] | bytes]) -> list[R]:
        """Sends frozen requests in batches.

        Args:
            requests: Requests or their bytes, such as `submit` takes.

        Returns:
            Everything that the requests admitted, in order. A request from `enqueue_many` or
            `send_many` gives all its jobs or receipts.

        Raises:
            PastHorizon: A request is older than the retry horizon.
            Conflict: A request's identity or idempotency key was used with other contents.
        """
        return run(frozen_requests.submit(self._runtime, requests))

    async def asubmit_many(self, requests: Iterable[Request[R] | bytes]) -> list[R]:
        """The async form of `submit_many`."""
        return await arun(frozen_requests.submit(self._runtime, requests))

    def reconcile(self, request: Request[R] | bytes) -> R | None:
        """Finds out whether a frozen request has been carried out, without sending it.

        Args:
            request: A request or its bytes, such as `submit` takes.

        Returns:
            What `submit` would return, or None if the request has not been carried out. A copy may
            still be on its way, so after None submit this same request, not a new one.

        Raises:
            PastHorizon: The request is older than the retry horizon.
        """
        return cast(R | None, run(frozen_requests.reconcile(self._runtime, request)))

    async def areconcile(self, request: Request[R] | bytes) -> R | None:
        """The async form of `reconcile`."""
        return cast(R | None, await arun(frozen_requests.reconcile(self._runtime, request)))

    @overload
    def process(self, cls: type[S], /, **options: Unpack[ProcessOptions]) -> type[S]: ...
    @overload
    def process(self, /, **options: Unpack[ProcessOptions]) -> Callable[[type[S]], type[S]]: ...
    def process(self, cls: Any = None, /, **options: Any) -> Any:
        """Makes a process class of a dataclass, as `@app.process` or `@app.process(...)`.

        The dataclass's fields are a process's state. A public method takes messages if its
        parameter after `self` is called `turn` or is annotated `Turn`.

        Args:
            cls: The dataclass.

        Keyword Args:
            name: The name by which stored processes find the class. The default is `module.Class`.
            queue: The queue in which the processes wait for a worker. The default is `"default"`.
            retries: How many further attempts each input gets before its process is blocked. The
                default is 3.
            backoff: The wait before a retry, as in `App.task`.
            timeout: The longest that one call of a method may take. The default is 60 s.
            mailbox_limit: The most unread inputs that a process holds. The default is 1,000,000.
            keep: How long a process can be read after it retires. The default is 24 hours.
            resources: The `Reads` and `Writes` that every process of the class has.
            revision: The version of the state's shape. The default is 1.
            upgrade: Converts an older state. This function takes the stored revision and a dict of
                the stored fields, and returns the new fields.

        Returns:
            The class itself. Without `cls`, a decorator that registers the class.

        Raises:
            Invalid: The class is not a dataclass, a method that takes messages is a generator, an
                option cannot be used, or a different class has the name.
        """

        def decorate(cls: type) -> type:
            self._runtime.catalog.add_process_class(cls, options)
            return cls

        return decorate if cls is None else decorate(cls)

    def spawn(self, state: S, **options: Unpack[SpawnOptions]) -> Ref[S]:
        """Creates a process.

        Args:
            state: The first state, which is an instance of a process class.

        Keyword Args:
            name: A name by which `lookup` finds the process. A name is free again once its process
                has retired.
            exist_ok: If True and the name is in use, that process is returned and `state` is
                ignored.
            lifetime: A duration after which the process retires.
            settle_within: How much longer a turn that is running at the end of the lifetime has to
                commit.
            resources: The process's `Reads` and `Writes`, besides those of its class.
            first: A `Message` that is admitted in the same step as the process. It is not sent to a
                process that `exist_ok` finds.

        Returns:
            A reference to the process.

        Raises:
            Invalid: The state is not of a process class of this app, or cannot be stored.
            Conflict: The name is in use (with `exist_ok`, by a process of another class), or a
                resource to be written has a writer already.
            NotFound: A required resource to be read does not exist.
        """
        return run(spawning.spawn(self._runtime, state, **options))

    async def aspawn(self, state: S, **options: Unpack[SpawnOptions]) -> Ref[S]:
        """The async form of `spawn`."""
        return await arun(spawning.spawn(self._runtime, state, **options))

    @overload
    def resource(self, name: str) -> "Resource[Any]": ...
    @overload
    def resource(self, name: str, of: type[R]) -> "Resource[R]": ...
    def resource(self, name: str, of: Any = None) -> "Resource[Any]":
        """Returns a handle for reading a resource, without contacting Redis.

        Args:
            name: The resource's name.
            of: The type of the values, which is needed to get dataclasses back.
        """
        from transit_redis.api.processes.resources import Resource

        return Resource(self._runtime, name, of)

    def ref(self, cls: type[S], pid: str) -> Ref[S]:
        """Returns a reference to a process, without contacting Redis.

        Args:
            cls: The process's class.
            pid: The process's id, as in `Ref.pid`.

        Raises:
            NotFound: The text does not have the form of a pid.
            Invalid: The class is not a process class of this app.
        """
        if not (isinstance(pid, str) and is_pid(pid)):
            raise NotFound(
                f"{short_repr(pid)} is not a pid. Pass all of ref.pid, or look a name up."
            )
        return Ref(self._runtime, pid, self._runtime.catalog.class_of(cls).name)

    def lookup(self, cls: type[S], name: str) -> Ref[S]:
        """Returns a reference to the process that has a name now.

        The reference stays with that process if the name is later bound to another.

        Args:
            cls: The process's class.
            name: The name that `spawn` or `bind` gave the process.

        Raises:
            NotFound: No process has the name.
            Retired: The process has retired.
            Conflict: The process is of another class.
        """
        return run(spawning.lookup(self._runtime, cls, name))

    async def alookup(self, cls: type[S], name: str) -> Ref[S]:
        """The async form of `lookup`."""
        return await arun(spawning.lookup(self._runtime, cls, name))

    def bind(self, name: str, process: Ref[Any] | None) -> None:
        """Gives a name to a process, and takes it from any process that had it.

        Args:
            name: The name.
            process: The process, or None to free the name.

        Raises:
            Retired: The process has retired.
        """
        run(spawning.bind(self._runtime, name, process))

    async def abind(self, name: str, process: Ref[Any] | None) -> None:
        """The async form of `bind`."""
        await arun(spawning.bind(self._runtime, name, process))

    def call(self, call_id: str) -> Call[Any]:
        """Returns a handle on a call to a process, without contacting Redis.

        Args:
            call_id: The call's `id`.

        Raises:
            NotFound: The text does not have the form of a call's id.
        """
        return Call(self._runtime, call_id)

    def as_completed(
        self, jobs: Iterable[Job[R]], timeout: Duration | None = None
    ) -> Iterator[Job[R]]:
        """Waits for many jobs, and yields each one as it finishes.

        Args:
            jobs: The jobs to wait for.
            timeout: How long the whole loop may take. The default is no limit.

        Yields:
            Each job once, whether it succeeded or not.

        Raises:
            TimeoutError: Some jobs were unfinished when the time ran out. They are not cancelled.
        """
        return completion.as_completed(self._runtime, jobs, timeout)

    def aas_completed(
        self, jobs: Iterable[Job[R]], timeout: Duration | None = None
    ) -> AsyncIterator[Job[R]]:
        """The async form of `as_completed`."""
        return completion.aas_completed(self._runtime, jobs, timeout)

    def worker(self, queues: Sequence[str] | str = (), **options: Unpack[WorkerOptions]) -> Worker:
        """Returns a worker that runs in threads of this program, for a `with` or `async with`
        block.

        Under `async with`, async handlers run on the caller's event loop. A handler shares the
        program's memory, and a handler that crashes the interpreter ends the program.

        Args:
            queues: The queues to serve. The default is all that the app's tasks are enqueued on.

        Keyword Args:
            threads: How many sync handlers run at a time. The default is 1.
            async_slots: How many async handlers run at a time. The default is 100.
            lease: How long it takes until other workers run this worker's jobs, if the program
                dies. The default is 10 s.
            grace: How long running jobs get to finish at the end of the block. The default is 25 s.
            burst: Whether the worker stops once nothing is due. The end of the block then waits for
                that.

        Raises:
            Invalid: An option cannot be used, or the app's URL is `memory://`.
        """
        # The worker's package is built on this one, so it cannot be imported before it is needed.
        worker: Worker = pkgutil.resolve_name("transit_worker.adapters:InProcessWorker")(
            self, queues, **options
        )
        return worker

    def registry(self, lease_millis: int = 10_000) -> "Registry":
        """Returns the low-level API that claims and settles jobs, for a worker loop of your own.

        Args:
            lease_millis: How long a claim or a heartbeat holds a job, in milliseconds.
        """
        from transit_redis.api.registry import Registry

        return Registry(self._runtime, lease_millis)


def runtime_of(app: App) -> Runtime:
    """Returns the parts of an app that are not public, for Transit's own code."""
    return app._runtime
