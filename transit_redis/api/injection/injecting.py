"""Calls a task's function with its `Depends` parameters filled, and cleans up afterwards."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import Any

from transit_redis.api import hosted_contexts
from transit_redis.api.definitions.definition import Definition
from transit_redis.api.event_loops import is_on_a_loop
from transit_redis.api.injection.providers import Providers
from transit_redis.api.injection.shared_values import SharedValues
from transit_redis.core.errors import Invalid
from transit_redis.core.functions import callables
from transit_redis.core.functions.depends import Injected, Need


class Values(dict[Need, Any]):
    """The values that some parameters need, as far as they have been opened."""

    def __init__(self, providers: Providers, shared: SharedValues | None) -> None:
        """With no `shared`, each provider is opened for this use alone, whatever its scope."""
        self._providers = providers
        self._shared = shared

    def _opener(self, need: Need) -> tuple[Callable[[], Any], bool, object]:
        """Returns what opens a provider, whether that is async, and its key if it is shared."""
        provider = self._providers.get(need)
        arguments = {each.name: self[each.need] for each in provider.injected}
        is_shared = self._shared and need.scope == "runner"
        key = is_shared and (self._providers.function_for(need), *map(id, arguments.values()))
        return functools.partial(provider.open, **arguments), provider.is_async, key

    def open(self, need: Need, stack: contextlib.ExitStack[Any], *, may_time_out: bool) -> None:
        """Gets a need's value in a sync handler's thread."""
        open_, is_async, key = self._opener(need)
        if not (key and self._shared):
            self[need] = stack.enter_context(
                _unswallowed(hosted_contexts.from_thread(open_()) if is_async else open_())
            )
        elif is_async:
            self[need] = hosted_contexts.await_from_thread(self._shared.aget_async(key, open_))
        else:
            self[need] = self._shared.get(key, open_, may_time_out=may_time_out)

    async def aopen(self, need: Need, stack: contextlib.AsyncExitStack[Any]) -> None:
        """Gets a need's value on the event loop."""
        open_, is_async, key = self._opener(need)
        if key and self._shared:
            self[need] = await (self._shared.aget_async if is_async else self._shared.aget)(
                key, open_
            )
        elif is_async:
            self[need] = await stack.enter_async_context(unswallowed_async(open_()))
        else:
            self[need] = stack.enter_context(_unswallowed(open_()))

    def fill(
        self, injected: Sequence[Injected], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """Returns the arguments of a job with the values for these parameters among them."""
        filled, keywords = list(args), dict(kwargs)
        for name, position, need in injected:
            if position is not None and position < len(filled):
                filled.insert(position, self[need])
            else:
                keywords[name] = self[need]
        return filled, keywords


@contextlib.contextmanager
def _unswallowed(manager: contextlib.AbstractContextManager[Any]) -> Iterator[Any]:
    """A provider that swallowed the handler's exception would make the job succeed."""
    raised = None
    with manager as value:
        try:
            yield value
        except BaseException as error:
            raised = error
            raise
    if raised is not None:
        raise raised


@contextlib.asynccontextmanager
async def unswallowed_async(
    manager: contextlib.AbstractAsyncContextManager[Any],
) -> AsyncIterator[Any]:
    """The async form of `_unswallowed`."""
    raised = None
    async with manager as value:
        try:
            yield value
        except BaseException as error:
            raised = error
            raise
    if raised is not None:
        raise raised


def wrapped(
    providers: Providers,
    function: Callable[..., Any],
    injected: Sequence[Injected],
    finish: Callable[[Any], Any],
    *,
    may_time_out: bool,
) -> Callable[..., Any]:
    """Wraps a sync handler. `finish` gets its value, and can await that before the clean-up."""

    def handler(*args: Any, **kwargs: Any) -> Any:
        values = Values(providers, providers.shared.get())
        with contextlib.ExitStack() as stack:
            for need in providers.in_order(injected):
                values.open(need, stack, may_time_out=may_time_out)
            filled, keywords = values.fill(injected, args, kwargs)
            return finish(function(*filled, **keywords))

    return handler


def awrapped(
    providers: Providers, function: Callable[..., Any], injected: Sequence[Injected]
) -> Callable[..., Any]:
    """The async form of `wrapped`."""

    async def handler(*args: Any, **kwargs: Any) -> Any:
        values = Values(providers, providers.shared.get())
        async with contextlib.AsyncExitStack() as stack:
            for need in providers.in_order(injected):
                await values.aopen(need, stack)
            filled, keywords = values.fill(injected, args, kwargs)
            return await function(*filled, **keywords)

    return handler


def call_directly(
    providers: Providers, definition: Definition, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Calls a task as a function. Providers fill the `Depends` parameters that are not given."""
    function = definition.function
    assert function is not None
    given = callables.interface(function).signature.bind_partial(*args, **kwargs).arguments
    injected = [
        each._replace(position=None) for each in definition.injected if each.name not in given
    ]
    if definition.is_async:
        return awrapped(providers, function, injected)(*args, **kwargs)
    handler = wrapped(providers, function, injected, lambda value: value, may_time_out=False)
    has_async = any(providers.get(need).is_async for need in providers.in_order(injected))
    if not has_async or hosted_contexts.run_on_loop.get(None) is not None:
        return handler(*args, **kwargs)
    if is_on_a_loop():
        raise Invalid(
            f"{definition.name} is sync and has an async provider, so a coroutine cannot call it. "
            "Use asyncio.to_thread, or give it the value as an argument."
        )
    with contextlib.closing(asyncio.Runner(loop_factory=asyncio.new_event_loop)) as loop:
        token = hosted_contexts.run_on_loop.set(loop.run)
        try:
            return handler(*args, **kwargs)
        finally:
            hosted_contexts.run_on_loop.reset(token)
