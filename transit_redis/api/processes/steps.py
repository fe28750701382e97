"""Middleware around the sending of messages, and around the turns that read them."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from transit_redis.api import hooks
from transit_redis.core import mail
from transit_redis.core.ids import PactId

if TYPE_CHECKING:
    from transit_redis.api.app import App
    from transit_redis.api.processes.turn import Turn


def _step_name(kind: str, method: str) -> str:
    return f"{kind}.{method}" if kind else method


@contextlib.contextmanager
def sending(app: "App", pid: str, kind: str, head: str, count: int = 1) -> Iterator[str]:
    """Gives the `mail.letter_head` again, with the headers that the middleware has set."""
    queue, method = PactId.parse(pid).location.queue, head.partition("\t")[0]
    step = hooks.Step("send", _step_name(kind, method), queue, count=count, pid=pid)
    with hooks.around(app.middlewares, step):
        yield mail.with_headers(head, step.checked_headers())


def drafted(app: "App", pid: str, kind: str, head: str) -> str:
    """As `sending`, for a message that is admitted later, if at all."""
    if not app.middlewares:
        return head
    with sending(app, pid, kind, head) as with_headers:
        return with_headers


def taking(turn: "Turn", message: mail.Input) -> contextlib.AbstractContextManager[None]:
    kind, queue = turn.scene.kind, turn.scene.pid.location.queue
    name, headers = _step_name(kind.name, message.method), mail.read_headers(message.headers)
    step = hooks.Step("turn", name, queue, headers, pid=turn.pid, turn=turn)
    return hooks.around(kind.app.middlewares, step)
