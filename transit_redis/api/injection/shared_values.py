"""The values of the providers that have the scope "runner", which all of a runner's jobs share."""

import asyncio
import contextlib
import contextvars
import functools
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, TypeAlias

from transit_redis.api.hosted_contexts import Hosted

OpenSync: TypeAlias = Callable[[], AbstractContextManager[Any]]
OpenAsync: TypeAlias = Callable[[], AbstractAsyncContextManager[Any]]

# A thread that waits without a timeout would not notice an interrupt.
_WAKE_EVERY = 0.05


class SharedValues:
    """Opens each provider once, however many jobs ask at the same time. One that raised is tried
    again for the next job.

    A provider is opened outside any job. So a job's timeout does not interrupt it, and does not end
    the threads that it starts.
    """

    def __init__(self) -> None:
        self._context = contextvars.copy_context()
        self._lock = threading.Lock()
        self._sync: dict[Hashable, Future[Any]] = {}
        self._async: dict[Hashable, Hosted[Any]] = {}
        self._opened: list[AbstractContextManager[Any] | Hosted[Any]] = []

    def _opening(self, key: Hashable, open_: OpenSync, *, in_a_thread: bool) -> Future[Any]:
        with self._lock:
            future = self._sync.get(key)
            if future and not (future.done() and future.exception()):
                return future
            future = self._sync[key] = Future()
            future.set_running_or_notify_cancel()  # A job that stops waiting must not cancel it.
        work = functools.partial(self._context.copy().run, self._open, open_, future)
        if in_a_thread:
            threading.Thread(target=work, name="transit-provider", daemon=True).start()
        else:
            work()
        return future

    def _open(self, open_: OpenSync, future: Future[Any]) -> None:
        try:
            manager = open_()
            value = manager.__enter__()
        except BaseException as error:
            future.set_exception(error)
        else:
            self._opened.append(manager)
            future.set_result(value)

    def get(self, key: Hashable, open_: OpenSync, *, may_time_out: bool) -> Any:
        """Returns a sync provider's value. Unless the caller `may_time_out`, the provider is opened
        in the caller's thread, which some values must be used in.
        """
        future = self._opening(key, open_, in_a_thread=may_time_out)
        while not future.done():
            with contextlib.suppress(TimeoutError):
                future.exception(_WAKE_EVERY)
        return future.result()

    async def aget(self, key: Hashable, open_: OpenSync) -> Any:
        """Returns a sync provider's value, and does not block the event loop meanwhile."""
        future = self._opening(key, open_, in_a_thread=True)
        return future.result() if future.done() else await asyncio.wrap_future(future)

    async def aget_async(self, key: Hashable, open_: OpenAsync) -> Any:
        """Returns an async provider's value."""
        hosted = self._async.get(key)
        if hosted is None or hosted.has_failed:
            if hosted:
                self._opened.remove(hosted)
            hosted = self._async[key] = Hosted(open_(), self._context.copy())
            self._opened.append(hosted)
        return await hosted.enter()

    @property
    def needs_a_loop(self) -> bool:
        return any(isinstance(each, Hosted) for each in self._opened)

    async def aclose(self) -> None:
        """Closes the async providers, and the sync ones that were opened after any of them."""
        count = next((n for n, each in enumerate(self._opened) if isinstance(each, Hosted)), None)
        async with contextlib.AsyncExitStack() as stack:
            while count is not None and len(self._opened) > count:
                each = self._opened.pop(count)
                if isinstance(each, Hosted):
                    stack.push_async_callback(each.leave)
                else:
                    stack.callback(each.__exit__, None, None, None)

    def close(self) -> None:
        """Closes the remaining sync providers, last first. Call `aclose` before this."""
        opened, self._opened = self._opened, []
        with contextlib.ExitStack() as stack:
            for each in opened:
                if not isinstance(each, Hosted):
                    stack.callback(each.__exit__, None, None, None)
