"""Changes and reads the limits of the option `limits`. `lua/flow_control/` has what is stored."""

import json
from dataclasses import dataclass, field

from transit_redis.client.client import Client
from transit_redis.client.commands import always
from transit_redis.client.operations import Operation
from transit_redis.core import limits
from transit_redis.core.flow_control import CONTROL_PARTITION
from transit_redis.core.ids import Location
from transit_redis.store import script_calls

_HOME = Location(CONTROL_PARTITION, "")


@dataclass
class StoredLimit:
    """What Redis knows of one limit. The values are as `limits.kind_and_terms` gives them."""

    kind: str = ""
    declared: float = 0
    burst: float = 1
    replacement: float | None = None
    permits: int = 0
    holds: dict[str | None, int] = field(default_factory=dict)
    """When each hold ends, by its key. None stands for all keys."""


def change(
    client: Client, name: str, action: str, value: object, key: str | None, own: limits.Limit | None
) -> Operation[str]:
    """Sets or holds a limit, and returns the script's word. `own` is the caller's declaration."""
    yield from client.partitions()
    args = {
        "name": name,
        "action": action,
        "value": value,
        "key": "" if key is None else json.dumps(key),
        "declared": " ".join(map(str, limits.kind_and_terms(own))) if own else "",
    }
    word: bytes = yield from client.call("change_limit", _HOME, args, confirms=always)
    return word.decode()


def read_all(client: Client) -> Operation[dict[str, StoredLimit]]:
    """Returns the limits that jobs have lately had, and those that were changed, by name."""
    yield from client.partitions()
    fields, cursor = dict[bytes, bytes](), b"0"
    while True:
        now, cursor, page = yield from client.call("list_limits", _HOME, {"cursor": cursor})
        fields.update(script_calls.pairs(page))
        if cursor == b"0":
            break
    found: dict[str, StoredLimit] = {}
    for stored, value in fields.items():
        letter, (name, _, key) = stored[:1], stored[1:].decode().partition("\x1f")
        limit = found.setdefault(name, StoredLimit())
        if letter == b"=":
            limit.kind, declared, burst, replacement = value.decode().split(" ")
            limit.declared, limit.burst = float(declared), float(burst)
            limit.replacement = float(replacement) if replacement else None
        elif letter == b"h" and int(value) > now:
            limit.holds[json.loads(key) if key else None] = int(value)
        elif letter == limits.CONCURRENCY.encode():
            limit.permits += sum(int(part.split()[0]) for part in value.split(b"\x1f")[1:])
    return {name: limit for name, limit in found.items() if limit.kind}
