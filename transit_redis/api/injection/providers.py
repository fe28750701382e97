"""An app's providers: how each is called, which ones a test has replaced, and the shared values."""

import contextlib
import functools
import inspect
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from transit_redis.api.injection.shared_values import SharedValues
from transit_redis.core.errors import Invalid
from transit_redis.core.functions import callables
from transit_redis.core.functions.depends import Injected, Need, injected_parameters, name_of


class Provider(NamedTuple):
    """A provider of any form, as a function that returns a context manager."""

    open: Callable[..., Any]
    is_async: bool
    injected: tuple[Injected, ...]

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Provider":
        injected = injected_parameters(function)
        interface = callables.interface(function).without([each.name for each in injected])
        try:
            if interface.certainty is callables.Certainty.EXACT:
                interface.signature.bind()
        except TypeError as error:
            raise Invalid(
                f"The provider {name_of(function)} cannot be called: {error}. Each of a provider's "
                "parameters needs Depends or a default. To read the job, call current_job()."
            ) from None
        if callables.is_async_generator(function):
            return cls(contextlib.asynccontextmanager(function), True, injected)
        if callables.is_generator(function):
            return cls(contextlib.contextmanager(function), False, injected)
        # A generator function under `contextlib.contextmanager` returns a context manager.
        inner = inspect.unwrap(function)
        if inspect.isasyncgenfunction(inner) or inspect.isgeneratorfunction(inner):
            return cls(function, inspect.isasyncgenfunction(inner), injected)
        if callables.is_async(function):
            return cls(functools.partial(_awaited, function), True, injected)
        return cls(functools.partial(_returned, function), False, injected)


@contextlib.contextmanager
def _returned(function: Callable[..., Any], /, **values: Any) -> Iterator[Any]:
    yield function(**values)


@contextlib.asynccontextmanager
async def _awaited(function: Callable[..., Any], /, **values: Any) -> AsyncIterator[Any]:
    yield await function(**values)


class Providers:
    """Finds the provider for each need of an app's tasks."""

    def __init__(self) -> None:
        self.overrides: dict[Callable[..., Any], Callable[..., Any]] = {}
        self.shared = ContextVar[SharedValues | None]("transit_shared_values", default=None)
        """The values with the scope "runner", in the code that a runner or a drain runs."""
        self._known: dict[Callable[..., Any], Provider] = {}

    def function_for(self, need: Need) -> Callable[..., Any]:
        return self.overrides.get(need.provider, need.provider)

    def get(self, need: Need) -> Provider:
        function = self.function_for(need)
        return self._known.get(function) or self._known.setdefault(function, Provider.of(function))

    def in_order(self, injected: Iterable[Injected]) -> list[Need]:
        """Returns all that these parameters need, each after what it needs itself."""
        found: dict[Need, None] = {}

        def visit(need: Need, path: tuple[Need, ...]) -> None:
            if need in path:
                raise Invalid(f"The provider {name_of(need.provider)} depends on itself.")
            if path and path[-1].scope == "runner" and need.scope == "job":
                raise Invalid(
                    f"{name_of(path[-1].provider)} has the scope 'runner', so it cannot depend on "
                    f"{name_of(need.provider)}, which has the scope 'job'."
                )
            if need not in found:
                for each in self.get(need).injected:
                    visit(each.need, (*path, need))
                found[need] = None

        for parameter in injected:
            visit(parameter.need, ())
        return list(found)
