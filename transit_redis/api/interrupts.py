"""Stops a running handler from another thread: by a signal, a thread exception or cancellation."""

import asyncio
import contextlib
import ctypes
import signal
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

from transit_redis.api.context import Interrupted

if TYPE_CHECKING:
    from transit_redis.api.executor import Run

Target: TypeAlias = "int | asyncio.Task[Any]"
"""The thread or the task that is inside a run's handler."""

_lock = threading.Lock()
_for_main_thread: "list[Run]" = []
_signal_is_ours = False


def interrupt(run: "Run", kind: type[Interrupted]) -> bool:
    """Returns whether the run is in its handler, or has been interrupted already."""
    with _lock:
        if run.interruption:
            return True
        run.interruption = kind
        target = run.target
        if target is None:
            run.interruption = None
        elif isinstance(target, asyncio.Task):
            target.get_loop().call_soon_threadsafe(_cancel, run, target)
        elif _signal_is_ours and target == threading.main_thread().ident:
            # Unlike a thread exception, a signal also ends a sleep or a blocking read.
            _for_main_thread.append(run)
            signal.pthread_kill(target, signal.SIGUSR2)
        else:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(target), ctypes.py_object(kind)
            )
        return target is not None


def let_land() -> None:
    """Waits out an interrupt that is being sent, so that it cannot land in later code."""
    with _lock:
        pass


def _cancel(run: "Run", task: "asyncio.Task[Any]") -> None:
    if run.target is task:
        task.cancel()


def _on_signal(*_: object) -> None:
    while _for_main_thread:
        run = _for_main_thread.pop()
        if run.target is not None and run.interruption:
            raise run.interruption


@contextlib.contextmanager
def by_signal() -> Iterator[None]:
    """Lets handlers in the main thread be interrupted by SIGUSR2, where that is possible."""
    global _signal_is_ours
    if threading.current_thread() is not threading.main_thread() or not hasattr(signal, "SIGUSR2"):
        yield
        return
    previous, was_ours = signal.signal(signal.SIGUSR2, _on_signal), _signal_is_ours
    _signal_is_ours = True
    try:
        yield
    finally:
        _signal_is_ours = was_ours
        signal.signal(signal.SIGUSR2, previous)
