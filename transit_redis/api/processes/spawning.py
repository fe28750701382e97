"""Spawns processes, and looks up and binds their names, for `App`."""

import contextlib
from typing import Any, TypedDict, overload

from transit_redis.api.processes import middleware
from transit_redis.api.processes.addressing import address
from transit_redis.api.processes.ref import Handler, P, Ref, read_process
from transit_redis.api.runtime import Runtime
from transit_redis.client.operations import Operation
from transit_redis.core import process_records
from transit_redis.core.errors import Conflict, HistoryLost, Invalid, NotFound, Retired
from transit_redis.core.ids import checked_name
from transit_redis.core.resources import Uses, checked_uses, write_declared
from transit_redis.core.units import Duration
from transit_redis.core.values.sizes import short_repr
from transit_redis.store.processes import manage_processes
from transit_redis.store.processes.resources import declare


class Message:
    """A message that has not been sent, for the option `first` of `App.spawn`.

    Args:
        method: The method that takes the message, or its name.
        *args: The method's positional arguments, after `turn`.
        **kwargs: The method's keyword arguments.
    """

    @overload
    def __init__(
        self, method: Handler[Any, P, Any], /, *args: P.args, **kwargs: P.kwargs
    ) -> None: ...
    @overload
    def __init__(self, method: str, /, *args: Any, **kwargs: Any) -> None: ...
    def __init__(self, method: object, /, *args: Any, **kwargs: Any) -> None:
        self.method, self.args, self.kwargs = method, args, kwargs


class SpawnOptions(TypedDict, total=False):
    """The options of `App.spawn`, which documents them."""

    name: str | None
    exist_ok: bool
    lifetime: Duration | None
    settle_within: Duration | None
    resources: Uses
    first: Message | None


def spawn(
    runtime: Runtime,
    state: object,
    *,
    name: str | None = None,
    exist_ok: bool = False,
    lifetime: Duration | None = None,
    settle_within: Duration | None = None,
    resources: Uses = (),
    first: Message | None = None,
) -> Operation[Ref[Any]]:
    process_class = runtime.catalog.class_of_state(state)
    spec, packed = (
        process_class.spawn_spec(name, lifetime, settle_within),
        process_class.dump(state, {}),
    )
    message = [] if first is None else [_encoded(runtime, process_class.name, spec.queue, first)]
    if uses := checked_uses(process_class.resources, resources):
        if name and exist_ok:
            # Look first: the existing process may have outlived a resource that a new one needs.
            with contextlib.suppress(NotFound, Retired, HistoryLost):
                return (yield from lookup(runtime, process_class.cls, name))
        spec = spec._replace(resources=write_declared((yield from declare(runtime.client, uses))))
    named = yield from manage_processes.spawn(
        runtime.client, spec, [packed, *message], exist_ok=exist_ok
    )
    return Ref(runtime, named.pid, named.kind)


def _encoded(runtime: Runtime, kind: str, queue: str, message: Message) -> bytes:
    if not isinstance(message, Message):
        raise Invalid(
            f"first takes a Message, as in Message(Cart.put, 30), not {short_repr(message)}."
        )
    addressed = address(runtime, kind, message.method)
    body = addressed.signature.encode(message.args, message.kwargs)
    head = process_records.message_head(addressed.method, addressed.revision)
    return middleware.drafted_first(runtime, queue, kind, head).encode() + body


def lookup(runtime: Runtime, cls: type, name: str) -> Operation[Ref[Any]]:
    process_class = runtime.catalog.class_of(cls)
    named = yield from manage_processes.lookup(
        runtime.client, checked_name("A process's name", name)
    )
    if named.kind != process_class.name:
        raise Conflict(
            f"The name {name!r} belongs to a {named.kind}, not to a {process_class.name}.",
            reason="name",
            name=name,
            pid=named.pid,
        )
    return Ref(runtime, named.pid, named.kind)


def bind(runtime: Runtime, name: str, ref: Ref[Any] | None) -> Operation[None]:
    checked_name("A process's name", name)
    named = manage_processes.Named("", "")
    if ref is not None:
        if not isinstance(ref, Ref):
            raise Invalid(f"A name is bound to a Ref, not to {short_repr(ref)}.")
        process, stored = yield from read_process(ref, "")
        if stored.is_over:
            raise Retired(
                f"Process {ref.pid} has retired, so it cannot be given a name.",
                pid=ref.pid,
                name=name,
            )
        named = manage_processes.Named(process.kind, ref.pid)
    yield from manage_processes.bind(runtime.client, name, named)
