"""Operations without I/O, and the two drivers that run them.

An operation is a generator. It yields each effect that it needs, and is sent the effect's
result or has its error thrown in. `run` performs effects by blocking, and `arun` on asyncio.
"""

import asyncio
import contextlib
import math
import threading
import time
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import Executor
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from transit_redis.client import clock, signal_errors

T = TypeVar("T")

# A thread receives an interrupt, such as a handler's timeout, only when it runs Python code.
_LONGEST_BLOCK = 1.0
# An interrupt can also stop a thread just before it would have set another thread's signal.
_LONGEST_WAIT = 30.0


class Effect(Protocol):
    """One step of I/O, which can be done by blocking or on asyncio."""

    def perform(self) -> Any: ...

    def aperform(self) -> Awaitable[Any]: ...


Operation: TypeAlias = Generator[Effect, Any, T]


def run(operation: Operation[T]) -> T:
    """Runs an operation to its end by blocking, and returns its result."""
    try:
        effect = next(operation)
        while True:
            try:
                result = effect.perform()
            except Exception as error:
                signal_errors.reraise(error)
                effect = operation.throw(error)
            else:
                effect = operation.send(result)
    except StopIteration as finished:
        return finished.value  # type: ignore[no-any-return]
    finally:
        operation.close()


async def arun(
    operation: Operation[T], on_cancel: Callable[[asyncio.CancelledError], None] | None = None
) -> T:
    """The async form of `run`. `on_cancel` is called if the task is cancelled meanwhile."""
    try:
        effect = next(operation)
        while True:
            try:
                result = await effect.aperform()
            except Exception as error:
                effect = operation.throw(error)
            else:
                effect = operation.send(result)
    except StopIteration as finished:
        return finished.value  # type: ignore[no-any-return]
    except asyncio.CancelledError as error:
        if on_cancel:
            on_cancel(error)
        raise
    finally:
        operation.close()


class InThread(NamedTuple):
    """The effect that calls users' code, which may block. Only `arun` uses `thread` for it."""

    function: Callable[[], Any]
    thread: Executor

    def perform(self) -> Any:
        return self.function()

    async def aperform(self) -> Any:
        return await asyncio.get_running_loop().run_in_executor(self.thread, self.function)


class RunningLoop:
    """An effect whose result is the event loop that runs the operation, or None on a thread."""

    def perform(self) -> None:
        return None

    async def aperform(self) -> asyncio.AbstractEventLoop:
        return asyncio.get_running_loop()


class Signal:
    """Wakes one thread, or one coroutine. Only a coroutine's own loop may set its signal."""

    __slots__ = ("is_set", "wake")

    def __init__(self) -> None:
        self.is_set = False
        self.wake: Callable[[], None] | None = None

    def set(self) -> None:
        self.is_set = True
        if wake := self.wake:
            wake()


class Wait(NamedTuple):
    """The effect of waiting until `signal` is set, or for `seconds` at most. It may end early."""

    signal: Signal
    seconds: float = math.inf

    def perform(self) -> None:
        # A `threading.Event` has a lock inside. A signal handler that set the event, or raised,
        # while this thread held that lock would block the setter for ever.
        asleep = threading.Lock()
        asleep.acquire()

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # The thread has been woken already.
                asleep.release()

        self.signal.wake = wake
        deadline = clock.monotonic() + min(self.seconds, _LONGEST_WAIT)
        while not self.signal.is_set and (left := deadline - clock.monotonic()) > 0:
            asleep.acquire(timeout=min(left, _LONGEST_BLOCK))

    async def aperform(self) -> None:
        if self.signal.is_set:
            return
        loop = asyncio.get_running_loop()
        woken = loop.create_future()

        def wake() -> None:
            if not woken.done():
                woken.set_result(None)

        self.signal.wake = wake
        timer = clock.call_later(loop, self.seconds, wake) if self.seconds < math.inf else None
        try:
            await woken
        finally:
            if timer:
                timer.cancel()


class Pause(NamedTuple):
    """The effect of sleeping."""

    seconds: float

    def perform(self) -> None:
        time.sleep(self.seconds)

    def aperform(self) -> Awaitable[None]:
        return Wait(Signal(), self.seconds).aperform()
