"""An application: its tasks, and the realm that their jobs live in."""

import threading
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from typing import Any, ParamSpec, Protocol, Self, TypedDict, TypeVar, Unpack, overload

from transit_redis.api import naming
from transit_redis.api.job import Job, handles
from transit_redis.api.registry import Registry
from transit_redis.api.task import AsyncTask, Definition, Task, wrap
from transit_redis.core import options as job_options
from transit_redis.core.errors import Invalid
from transit_redis.core.ids import PactId, checked_name
from transit_redis.core.options import Options
from transit_redis.core.signatures import Signature
from transit_redis.core.units import Duration
from transit_redis.store import admission, queues, requests
from transit_redis.store.client import Client
from transit_redis.store.flow import Flow, arun, run
from transit_redis.store.queues import QueueStats
from transit_redis.store.requests import Mutation, Request
from transit_redis.store.settings import Settings

P = ParamSpec("P")
R = TypeVar("R")


class Tuning(TypedDict, total=False):
    partitions: int | None
    deadline: Duration | None
    retry_horizon: Duration | None


class TaskDecorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> AsyncTask[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Task[P, R]: ...


class App:
    """Settings that are not given come from TRANSIT_URL, TRANSIT_REALM and TRANSIT_TOKEN.

    It does no I/O until it is used, and is safe to share among threads, event loops and forks.
    """

    def __init__(
        self,
        url: str | None = None,
        realm: str | None = None,
        token: str | None = None,
        **tuning: Unpack[Tuning],
    ) -> None:
        self.definitions: dict[str, Definition] = {}
        self._script_names: dict[str, Definition] = {}
        self._given: dict[str, Any] = {}
        self._client: Client | None = None
        self._lock = threading.Lock()
        self.configure(url, realm, token, **tuning)

    def __repr__(self) -> str:
        return f"<App {self.settings.address} realm={self.settings.realm}>"

    def configure(
        self,
        url: str | None = None,
        realm: str | None = None,
        token: str | None = None,
        **tuning: Unpack[Tuning],
    ) -> None:
        """Changes the settings that are given, and keeps the rest."""
        for name in tuning.keys() - Tuning.__annotations__:
            raise job_options.unknown_option(
                name, ["url", "realm", "token", *Tuning.__annotations__]
            )
        changes = {"url": url, "realm": realm, "token": token, **tuning}
        given = self._given | {name: value for name, value in changes.items() if value is not None}
        self.settings = Settings.of(**given)
        self.close()
        self._given, self._client = given, None

    @property
    def client(self) -> Client:
        if self._client is None:
            with self._lock:
                self._client = self._client or Client(self.settings)
        return self._client

    def close(self) -> None:
        """Closes its connections. It connects again if it is used again."""
        if self._client:
            self._client.close()

    async def aclose(self) -> None:
        if self._client:
            await self._client.aclose()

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
        """Makes a task of a `def` or an `async def`."""
        decorator = self._decorator(options.pop("name", None), options, has_body=True)
        return decorator if function is None else decorator(function)

    def declare(self, *, name: str | None = None, **options: Unpack[Options]) -> TaskDecorator:
        """Makes a task of a signature alone. The worker adds its code with `implement`."""
        decorator: TaskDecorator = self._decorator(name, options, has_body=False)
        return decorator

    def _decorator(self, name: str | None, options: Mapping[str, Any], has_body: bool) -> Any:
        declared = job_options.check(options)

        def decorate(function: Callable[..., Any]) -> Task[..., Any]:
            if not callable(function):
                raise Invalid(f"A task is a function, not {function!r}. Give options by keyword.")
            task_name = checked_name(
                "name", naming.default_name(function) if name is None else name
            )
            definition = Definition(task_name, Signature(task_name, function), declared)
            if has_body:
                definition.implement(function)
            self._register(definition, function, by_default_name=name is None)
            return wrap(self, definition, function)

        return decorate

    def _register(self, definition: Definition, source: Any, *, by_default_name: bool) -> None:
        earlier = self.definitions.get(definition.name)
        # A file that is both run and imported, or is reloaded, defines its tasks twice.
        if earlier and naming.origin(earlier.signature.function) != naming.origin(source):
            raise Invalid(f"Two tasks are named {definition.name}. Give one another name=.")
        self.definitions[definition.name] = definition
        if by_default_name and (script_name := naming.name_as_script(source)):
            clash = self._script_names.get(script_name, definition).name != definition.name
            self._script_names[script_name] = _AMBIGUOUS if clash else definition

    def find(self, task: str) -> Definition | None:
        """The task of that name, if this app has its code."""
        definition = self.definitions.get(task) or self._script_names.get(task)
        return definition if definition and definition.function else None

    def signature_of(self, task: str) -> Signature:
        definition = self.definitions.get(task) or self._script_names.get(task)
        return definition.signature if definition else Signature(task)

    def enqueue(
        self,
        task: str,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        **options: Unpack[Options],
    ) -> Job[Any]:
        """Enqueues a task by its name, without its code."""
        return self.named(task, args, kwargs).using(**options).enqueue(*args, **kwargs or {})

    async def aenqueue(
        self,
        task: str,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        **options: Unpack[Options],
    ) -> Job[Any]:
        return await self.named(task, args, kwargs).using(**options).aenqueue(*args, **kwargs or {})

    def named(self, task: str, args: object = (), kwargs: object = None) -> Task[..., Any]:
        """A task by its name: this app's own if it has one, or else one that takes anything."""
        checked_name("A task's name", task)
        if not isinstance(args, list | tuple):
            raise Invalid(f"args must be a list or a tuple, not {args!r:.80}.")
        if kwargs is not None and not (
            isinstance(kwargs, Mapping) and all(isinstance(name, str) for name in kwargs)
        ):
            raise Invalid(f"kwargs must be a dict with string keys, not {kwargs!r:.80}.")
        return Task(self, self.definitions.get(task) or Definition(task, Signature(task), {}))

    def job(self, job_id: str) -> Job[Any]:
        """A handle on the job with this id. It does no I/O."""
        return Job(self, str(PactId.parse(job_id)))

    def submit(self, request: Request | bytes) -> Job[Any]:
        """Sends a frozen request. A repeat does nothing, and returns the same job."""
        return run(self._submit([request]))[0]

    async def asubmit(self, request: Request | bytes) -> Job[Any]:
        return (await arun(self._submit([request])))[0]

    def submit_many(self, requests: Iterable[Request | bytes]) -> list[Job[Any]]:
        """Sends frozen requests in batches, and returns all of their jobs in order."""
        return run(self._submit(requests))

    async def asubmit_many(self, requests: Iterable[Request | bytes]) -> list[Job[Any]]:
        return await arun(self._submit(requests))

    def reconcile(self, request: Request | bytes) -> Job[Any] | None:
        """The request's job, or None if it has not been admitted yet."""
        return run(self._reconcile(request))

    async def areconcile(self, request: Request | bytes) -> Job[Any] | None:
        return await arun(self._reconcile(request))

    def _submit(self, frozen: Iterable[Request | bytes]) -> Flow[list[Job[Any]]]:
        parts: list[Mutation] = []
        for request in frozen:
            parts += yield from requests.parts_for(self.client, request)
        _refuse_registry_requests(parts)
        return self._jobs_of(parts, (yield from requests.send(self.client, parts)))

    def _reconcile(self, request: Request | bytes) -> Flow[Job[Any] | None]:
        parts = yield from requests.parts_for(self.client, request)
        _refuse_registry_requests(parts)
        replies = yield from requests.reconcile(self.client, parts)
        return None if None in replies else self._jobs_of(parts, replies)[0]

    def _jobs_of(self, parts: Sequence[Mutation], replies: list[Any]) -> list[Job[Any]]:
        jobs: list[Job[Any]] = []
        for part, reply in zip(parts, replies, strict=True):
            if part.script == "enqueue":
                jobs += handles(self, [admission.read_receipt(part, reply)])
            else:
                jobs.append(Job(self, str(PactId(part.args["id"], part.location))))
        return jobs

    def queues(self) -> list[QueueStats]:
        """How many jobs each queue has in each state."""
        return run(queues.stats(self.client))

    async def aqueues(self) -> list[QueueStats]:
        return await arun(queues.stats(self.client))

    def registry(self, lease_millis: int = 10_000) -> Registry:
        """The worker's own claim, heartbeat, release and settle, for a loop of your own."""
        return Registry(self, lease_millis)


_AMBIGUOUS = Definition("", Signature(""), {})


def _refuse_registry_requests(parts: Sequence[Mutation]) -> None:
    if any(part.script == "exchange" for part in parts):
        raise Invalid("This request was made by a registry. Pass it to registry.resend.")
