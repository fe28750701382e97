"""The Redis calls for mailbox streams. `lua/jobs/mailbox_streams.lua` describes what is stored."""

import re
import secrets
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, TypeAlias

from transit_redis.client.client import Client
from transit_redis.client.commands import Call, Plain, always
from transit_redis.client.operations import Operation, Pause
from transit_redis.core.flow_control import CONTROL_PARTITION
from transit_redis.core.ids import Location
from transit_redis.store.script_calls import ScriptCall, execute_all

PARTITION = CONTROL_PARTITION
"""Any entry may have flow control, and is admitted without a relay in that partition."""
_HOME = Location(PARTITION, "")
_POLL_INTERVAL = 0.05

Entry: TypeAlias = tuple[bytes, list[bytes]]
"""An entry's id, and its fields as a name and a value in turn."""


class Group(NamedTuple):
    """Neighbouring entries that are admitted alike: see the script `admit_mailbox_entries`."""

    kind: str
    destination: bytes
    head: bytes
    ids: list[bytes]
    bodies: list[bytes]


class Backlog(NamedTuple):
    entries: int
    oldest_seconds: float


def key(client: Client, queue: str) -> bytes:
    return client.key("mailbox", Location(PARTITION, queue))


def acl_rule(client: Client, queue: str) -> Operation[list[str]]:
    """Returns the words of an ACL rule that allows adding to one stream, and reading nothing."""
    yield from client.partitions()
    # A rule cannot have a space, so any one character is allowed in its place.
    pattern = re.sub(r"([\\*?\[\]])", r"\\\1", key(client, queue).decode()).replace(" ", "?")
    commands = ["xadd", "multi", "exec", "discard", "ping"]
    if client.topology.mode == "cluster":
        commands += "asking", "cluster|slots", "cluster|shards", "command"
    elif client.settings.target.options.get("db"):
        commands.append("select")
    return ["resetchannels", f"%W~{pattern}", *(f"+{each}" for each in commands)]


def set_open(client: Client, queue: str, is_open: bool) -> Operation[str]:
    """Opens or closes a queue's stream, and returns the script's word."""
    yield from client.partitions()
    args = {"open": int(is_open)}
    word = yield from client.call("open_mailbox", Location(PARTITION, queue), args, confirms=always)
    return str(word, "ascii")


def backlogs(client: Client) -> Operation[dict[str, Backlog]]:
    """Returns the backlog of each open stream that the caller may read, by queue."""

    def read(reply: list[Any]) -> Backlog:
        now, entries, oldest = reply
        added_at = int(oldest.partition(b"-")[0] or now)
        return Backlog(entries, max(now - added_at, 0) / 1000)

    yield from client.partitions()
    queues = sorted(each.decode() for each in (yield from client.call("list_mailboxes", _HOME, {})))
    calls = [ScriptCall("mailbox_backlog", Location(PARTITION, each), {}, read) for each in queues]
    found = (yield from execute_all(client, PARTITION, calls)) if calls else []
    return dict(zip(queues, found, strict=True))


def reserve(
    client: Client, runner: str, served: Collection[str], takes_others: bool, millis: int
) -> Operation[list[str]]:
    """Reserves the streams that no other runner is reading, and returns their queues."""
    args = {"runner": runner, "others": int(takes_others), "millis": millis}
    call = Call("reserve_mailboxes", _HOME, args, [queue.encode() for queue in served])
    (queues,) = yield from client.execute(PARTITION, [call])
    return [queue.decode() for queue in queues]


def await_entries(client: Client, queues: Sequence[str], seconds: float) -> Operation[list[str]]:
    """Returns the queues whose streams have entries, after waiting up to `seconds` for any."""
    by_key = {key(client, queue): queue for queue in queues}
    # With a cap on connections, the waits for jobs need all that may block.
    may_block = seconds and "max_connections" not in client.settings.target.options
    words = (b"BLOCK", int(seconds * 1000)) if may_block else ()
    command = Plain(b"XREAD", b"COUNT", 1, *words, b"STREAMS", *by_key, *[b"0"] * len(by_key))
    (reply,) = yield from client.execute(PARTITION, [command], blocks_for=seconds, unhurried=True)
    if seconds and not (reply or may_block):
        yield Pause(_POLL_INTERVAL)
    return [by_key[stream] for stream in dict(reply or ())]


def read(client: Client, queue: str, count: int) -> Operation[list[Entry]]:
    """Returns a stream's oldest entries."""
    command = Plain(b"XRANGE", key(client, queue), b"-", b"+", b"COUNT", count)
    entries: list[Entry] = (yield from client.execute(PARTITION, [command], unhurried=True))[0]
    return entries


def admit(
    client: Client, queue: str, first: bytes, last: bytes, groups: Sequence[Group]
) -> Operation[bool]:
    """Admits the groups, and removes the entries from `first` to `last`.

    Returns False if they had gone already.
    """
    rest: list[bytes] = []
    for group in groups:
        rest += group.kind.encode(), group.destination, group.head, b" ".join(group.ids)
        rest += group.bodies
    args = {"first": first, "last": last, "stem": secrets.token_hex(10)}
    call = Call("admit_mailbox_entries", Location(PARTITION, queue), args, rest)
    return bool((yield from client.execute(PARTITION, [call], unhurried=True))[0])
