"""What a runner or a drain enters before it runs jobs: lifespans, and shared providers."""

import contextlib
from collections.abc import AsyncIterator, Collection, Iterator

from transit_redis.api import hooks
from transit_redis.api.injection.injecting import Values
from transit_redis.api.injection.shared_values import SharedValues
from transit_redis.api.runtime import Runtime
from transit_redis.core.functions.depends import Need
from transit_redis.core.options import DEFAULT_QUEUE


def _shared_needs(runtime: Runtime, queues: Collection[str]) -> list[Need]:
    """Returns the needs with the scope "runner" of the tasks that declare one of these queues."""
    injected = [
        parameter
        for definition in runtime.catalog.definitions.values()
        if definition.options.get("queue", DEFAULT_QUEUE) in queues
        for parameter in definition.injected
    ]
    return [need for need in runtime.providers.in_order(injected) if need.scope == "runner"]


@contextlib.contextmanager
def sync_part(runtime: Runtime, queues: Collection[str] = ()) -> Iterator[SharedValues]:
    """Enters the sync lifespans, and opens the shared providers that need no event loop.

    Only the providers of the tasks of `queues` are opened now, and any other when a job needs it.
    """
    providers = runtime.providers
    with hooks.sync_lifespans(runtime.lifespans), contextlib.ExitStack() as stack:
        shared = stack.enter_context(contextlib.closing(SharedValues()))
        stack.callback(providers.shared.reset, providers.shared.set(shared))
        values = Values(providers, shared)
        for need in _shared_needs(runtime, queues):
            provider = providers.get(need)
            if not provider.is_async and all(each.need in values for each in provider.injected):
                values.open(need, stack, may_time_out=False)
        yield shared


@contextlib.asynccontextmanager
async def async_part(
    runtime: Runtime, shared: SharedValues, queues: Collection[str] = ()
) -> AsyncIterator[None]:
    """Does the rest of what `sync_part` began, on the handlers' event loop."""
    async with hooks.async_lifespans(runtime.lifespans), contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(shared.aclose)
        values = Values(runtime.providers, shared)
        for need in _shared_needs(runtime, queues):
            await values.aopen(need, stack)
        yield
