"""Runs middleware around the sending of messages."""

import contextlib
from collections.abc import Iterator

from transit_redis.api import hooks
from transit_redis.api.runtime import Runtime
from transit_redis.core import process_records
from transit_redis.core.ids import EntryId


def step_name(class_name: str, method: str) -> str:
    return f"{class_name}.{method}" if class_name else method


@contextlib.contextmanager
def sending(
    runtime: Runtime, pid: str, class_name: str, head: str, count: int = 1
) -> Iterator[str]:
    """Runs the middleware around a send, and yields the message's head with its headers."""
    queue, method = EntryId.parse(pid).location.queue, process_records.method_of(head)
    step = hooks.Step("send", step_name(class_name, method), queue, count=count, pid=pid)
    with hooks.around(runtime.middlewares, step):
        yield process_records.with_headers(head, step.checked_headers())


def drafted_first(runtime: Runtime, queue: str, class_name: str, head: str) -> str:
    """Like `drafted`, for the first message of a process that has no pid yet."""
    step = hooks.Step("send", step_name(class_name, process_records.method_of(head)), queue)
    with hooks.around(runtime.middlewares, step):
        return process_records.with_headers(head, step.checked_headers())


def drafted(runtime: Runtime, pid: str, class_name: str, head: str) -> str:
    """Runs the middleware for a message that is admitted later, if at all. Returns its head."""
    if not runtime.middlewares:
        return head
    with sending(runtime, pid, class_name, head) as with_headers:
        return with_headers
