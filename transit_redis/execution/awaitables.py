"""Awaits whatever a handler returns that is awaitable, as an `async def` under a decorator does.

The value is awaited on the event loop of the async handlers, even if a sync handler returned it.
Clients and pools that an async lifespan has opened work only on that loop.
"""

import asyncio
import threading
from inspect import CO_ITERABLE_COROUTINE
from types import GeneratorType
from typing import Any

from transit_redis.api.hosted_contexts import run_on_loop
from transit_redis.execution import interrupts
from transit_redis.execution.state import Execution

_PLAIN = frozenset([type(None), bool, int, float, str, bytes, list, dict, tuple])


def is_awaitable(value: Any) -> bool:
    """Like `inspect.isawaitable`, but quicker, since every job's result is tested."""
    kind = type(value)
    if kind in _PLAIN:
        return False
    if kind is GeneratorType:
        return bool(value.gi_code.co_flags & CO_ITERABLE_COROUTINE)
    return hasattr(kind, "__await__")


async def awaited(value: Any) -> Any:
    """Awaits the value until it is no longer awaitable, and returns the result."""
    while is_awaitable(value):
        value = await value
    return value


def awaited_from_thread(execution: Execution, value: Any) -> Any:
    """Does what `awaited` does for a sync handler, whose thread blocks until the result comes.

    While the thread waits, an interrupt cancels the asyncio task.
    """
    if not is_awaitable(value):
        return value
    interrupts.redirect(execution, interrupts.IN_BETWEEN)
    try:
        result, error = run_on_loop.get()(_outcome(execution, value))
    finally:
        interrupts.redirect(execution, threading.get_ident())
    if error is not None:
        raise error
    return result


async def _outcome(execution: Execution, awaitable: Any) -> tuple[Any, BaseException | None]:
    """Awaits the value, and returns its result and its exception, one of which is None.

    The exception is returned because a task that raised it would lose a cancellation's frames.
    """
    task = asyncio.current_task()
    assert task is not None
    try:
        try:
            interrupts.redirect(execution, task)
            if execution.interruption:
                task.cancel()
            return await awaited(awaitable), None
        finally:
            interrupts.redirect(execution, interrupts.IN_BETWEEN)
    except BaseException as error:
        return None, error
