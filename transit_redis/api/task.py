"""A task: a function that can also be enqueued."""

import copy
import functools
import inspect
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, Unpack

from transit_redis.api.job import Job, handles
from transit_redis.core import options, records
from transit_redis.core.errors import Invalid, TooLarge
from transit_redis.core.options import Checked, Options
from transit_redis.core.signatures import Signature
from transit_redis.store import admission
from transit_redis.store.flow import Flow, arun, run
from transit_redis.store.requests import Request

if TYPE_CHECKING:
    from transit_redis.api.app import App
    from transit_redis.api.processes.kind import Kind

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])


class Definition:
    """What all the `using` variants of a task share. A declared task has no function yet."""

    def __init__(self, name: str, signature: Signature, declared: Checked) -> None:
        self.name = name
        self.signature = signature
        self.options = declared
        self.function: Callable[..., Any] | None = None
        self.is_async = False
        self.kind: Kind | None = None
        """Set if it stands for a process class."""
        self.inputs_wanted = 4
        """How many inputs a claim of such a process is to bring."""

    def implement(self, function: Callable[..., Any]) -> None:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise Invalid(f"{self.name} is a generator, whose body would never run. Return a list.")
        self.function = function
        self.is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


class Task(Generic[P, R]):
    def __init__(self, app: "App", definition: Definition) -> None:
        self.app = app
        self.name = definition.name
        self.definition = definition
        self._choose({})

    def _choose(self, chosen: Checked) -> None:
        declared = self.definition.options
        merged = options.merge(declared, chosen)
        self._chosen = chosen
        self.kind = admission.Kind(
            self.name,
            merged.get("queue", options.DEFAULT_QUEUE),
            records.write_header(self.name, declared, chosen),
            merged.get("idempotency_key"),
        )

    def followed_header(self) -> bytes:
        """For a job whose outcome something awaits."""
        return records.write_header(self.name, self.definition.options, self._chosen, followed=True)

    def __repr__(self) -> str:
        return f"<Task {self.name}>"

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if self.definition.function is None:
            raise Invalid(f"{self.name} is only declared here. Enqueue it, or import its code.")
        result: R = self.definition.function(*args, **kwargs)
        return result

    def using(self, **overrides: Unpack[Options]) -> Self:
        """The same task with other options, which travel with each job."""
        variant = copy.copy(self)
        variant._choose({**self._chosen, **options.check(overrides)})
        return variant

    def implement(self, function: F) -> F:
        """Gives a declared task its code, in the worker."""
        if self.definition.function is not None:
            raise Invalid(f"{self.name} already has its code.")
        self.definition.implement(function)
        return function

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[R]:
        """Returns once the job is admitted."""
        return run(self._enqueue([self.definition.signature.encode(args, kwargs)]))[0]

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[R]:
        return (await arun(self._enqueue([self.definition.signature.encode(args, kwargs)])))[0]

    def enqueue_many(self, calls: Iterable[Sequence[Any]]) -> list[Job[R]]:
        """One job for each tuple of arguments. All are checked before any is sent."""
        return run(self._enqueue(encode_many(self.definition.signature, calls)))

    async def aenqueue_many(self, calls: Iterable[Sequence[Any]]) -> list[Job[R]]:
        return await arun(self._enqueue(encode_many(self.definition.signature, calls)))

    def enqueue_encoded(self, payloads: list[bytes]) -> list[Job[R]]:
        """One job for each payload that this task's signature has encoded."""
        return run(self._enqueue(payloads))

    def prepare(self, /, *args: P.args, **kwargs: P.kwargs) -> Request[Job[R]]:
        """A frozen request for `App.submit`, which admits one job however often it is sent."""
        return run(self._prepare(args, kwargs))

    async def aprepare(self, /, *args: P.args, **kwargs: P.kwargs) -> Request[Job[R]]:
        return await arun(self._prepare(args, kwargs))

    def _prepare(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Flow[Request[Job[R]]]:
        payload = self.definition.signature.encode(args, kwargs)
        return admission.prepare(self.app.client, self.kind, payload)

    def _enqueue(self, payloads: list[bytes]) -> Flow[list[Job[R]]]:
        if not payloads:
            return []
        return handles(
            self.app, (yield from admission.enqueue(self.app.client, self.kind, payloads))
        )


class AsyncTask(Task[P, R]):
    """The task of an `async def`: calling it gives a coroutine, and its job gives the result."""

    if TYPE_CHECKING:

        def __call__(  # type: ignore[override]
            self, /, *args: P.args, **kwargs: P.kwargs
        ) -> Coroutine[Any, Any, R]: ...


def wrap(app: "App", definition: Definition, function: Callable[..., Any]) -> Task[..., Any]:
    task: Task[..., Any] = (AsyncTask if definition.is_async else Task)(app, definition)
    functools.update_wrapper(task, function, updated=())
    return task


def encode_many(signature: Signature, calls: Iterable[Sequence[Any]]) -> list[bytes]:
    payloads: list[bytes] = []
    no_keywords: dict[str, Any] = {}
    for args in calls:
        try:
            if not isinstance(args, tuple | list):
                raise Invalid(f"It must be a tuple of arguments, as in ({args!r:.40},).")
            payloads.append(signature.encode(args, no_keywords))
        except (Invalid, TooLarge) as error:
            raise type(error)(f"Item {len(payloads)}: {error} Nothing was sent.") from None
    return payloads
