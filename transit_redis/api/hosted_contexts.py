"""Keeps an async context manager open for code that is not in one `async with` block.

Many such context managers must be entered and left in the same asyncio task, so each gets a task of
its own. That task runs on the handlers' event loop, since what it opens works only there.
"""

import asyncio
import contextlib
import contextvars
from collections.abc import Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager
from typing import Any, Generic, TypeAlias, TypeVar

T = TypeVar("T")
RunOnLoop: TypeAlias = Callable[[Coroutine[Any, Any, Any]], Any]

run_on_loop: contextvars.ContextVar[RunOnLoop] = contextvars.ContextVar("transit_loop")
"""Runs a coroutine on the handlers' event loop, and blocks until the coroutine has its result.

A runner sets it, and so does `testing.drain`.
"""

_UNSET = object()


class Hosted(Generic[T]):
    """An async context manager, and the task in which it is open."""

    def __init__(
        self, manager: AbstractAsyncContextManager[T], context: contextvars.Context
    ) -> None:
        self.context = context
        self._manager = manager
        self._task: asyncio.Task[BaseException | None] | None = None

    async def enter(self) -> T:
        """Returns the context manager's value. It is entered once, however often this is called."""
        if self._task is None:
            loop = asyncio.get_running_loop()
            self._entered: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()
            self._ending: asyncio.Future[BaseException | None] = loop.create_future()
            self._task = self.context.copy().run(
                loop.create_task, self._host(), context=self.context
            )
        value, error = await asyncio.shield(self._entered)
        if error is not None:
            raise error
        result: T = value
        return result

    @property
    def has_failed(self) -> bool:
        """Whether entering has raised."""
        return bool(self._task and self._entered.done() and self._entered.result()[1])

    async def leave(self, error: BaseException | None = None) -> None:
        """Leaves the context manager as if its block had raised `error`, or else had ended.

        Raises any other exception that this causes. One that is still being entered is cancelled.
        """
        if self._task is None or self._ending.done() or self.has_failed:
            return
        self._ending.set_result(error)
        if not self._entered.done():
            self._task.cancel()
            await asyncio.wait([self._task])
        elif (raised := await self._task) and raised is not error:
            raise raised

    async def _host(self) -> BaseException | None:
        # An exception is returned, since one such as `SystemExit` would stop the event loop.
        try:
            async with self._manager as value:
                self._entered.set_result((value, None))
                if (error := await self._ending) is not None:
                    raise error
        except BaseException as raised:
            if not self._entered.done():
                self._entered.set_result((None, raised))
            return raised
        return None


async def _outcome(coroutine: Coroutine[Any, Any, T]) -> tuple[Any, BaseException | None]:
    try:
        return await coroutine, None
    except BaseException as error:
        return None, error


def await_from_thread(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine on the handlers' event loop, for a sync handler's thread."""
    value, error = run_on_loop.get()(_outcome(coroutine))
    if error is not None:
        raise error
    result: T = value
    return result


@contextlib.contextmanager
def from_thread(manager: AbstractAsyncContextManager[T]) -> Iterator[T]:
    """Uses an async context manager around sync code, which sees the variables that it sets."""
    hosted, tokens = Hosted(manager, contextvars.copy_context()), []
    try:
        value = await_from_thread(hosted.enter())
        tokens = [
            variable.set(new)
            for variable, new in hosted.context.items()
            if variable.get(_UNSET) is not new
        ]
        yield value
    except BaseException as error:
        await_from_thread(hosted.leave(error))
        raise
    else:
        await_from_thread(hosted.leave())
    finally:
        for token in tokens:
            token.var.reset(token)
