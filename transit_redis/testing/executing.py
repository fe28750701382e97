"""Runs one execution in the calling process, for `drain` and `replay`."""

import asyncio
import contextlib
import contextvars
from collections.abc import Callable, Coroutine, Iterator, Sequence
from typing import Any, NamedTuple

from transit_redis.api import hosted_contexts
from transit_redis.api.app import App, runtime_of
from transit_redis.api.event_loops import is_on_a_loop
from transit_redis.api.injection import serving
from transit_redis.core.errors import TransitError
from transit_redis.execution.state import Execution
from transit_redis.execution.steps import branches


class Execute(NamedTuple):
    """The effect that runs one execution: `perform` serves `drain`, and `aperform` `adrain`."""

    execution: Execution
    loop: asyncio.Runner | None

    def perform(self) -> BaseException | None:
        if self.execution.plan.is_async and self.loop:
            return self.loop.run(self._in_task(), context=contextvars.copy_context())
        return contextvars.copy_context().run(self._in_thread, self._run_on_own_loop)

    def _run_on_own_loop(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        if self.loop is None or is_on_a_loop():
            coroutine.close()
            raise TransitError(
                f"drain cannot await anything for {self.execution.plan.name} from a coroutine. "
                "Use `await adrain(app)`."
            )
        with branches.watching(self.loop.get_loop()):
            return self.loop.run(coroutine, context=contextvars.copy_context())

    def _in_thread(
        self, run_on_loop: Callable[[Coroutine[Any, Any, Any]], Any]
    ) -> BaseException | None:
        hosted_contexts.run_on_loop.set(run_on_loop)
        return self.execution.plan.execute(self.execution)

    async def _in_task(self) -> BaseException | None:
        with branches.watching(asyncio.get_running_loop()):
            return await self.execution.plan.aexecute(self.execution, asyncio.current_task())

    async def aperform(self) -> BaseException | None:
        if self.execution.plan.is_async:
            return await asyncio.create_task(self._in_task())
        loop = asyncio.get_running_loop()
        with branches.watching(loop):
            return await asyncio.to_thread(
                self._in_thread, lambda each: asyncio.run_coroutine_threadsafe(each, loop).result()
            )


@contextlib.contextmanager
def lifespans_entered(app: App) -> Iterator[asyncio.Runner]:
    """Enters the app's lifespans, and yields the event loop for its async handlers."""
    loop, runtime = asyncio.Runner(loop_factory=asyncio.new_event_loop), runtime_of(app)
    with (
        contextlib.closing(loop),
        serving.sync_part(runtime) as shared,
        contextlib.ExitStack() as stack,
    ):
        if any(hook.is_async for hook in runtime.lifespans) and not is_on_a_loop():
            entered = contextlib.AsyncExitStack()
            loop.run(entered.enter_async_context(serving.async_part(runtime, shared)))
            stack.callback(lambda: loop.run(entered.aclose()))
        try:
            yield loop
        finally:
            if shared.needs_a_loop:
                loop.run(shared.aclose())


def names_of(queues: Sequence[str] | None) -> Sequence[str] | None:
    return [queues] if isinstance(queues, str) else queues
