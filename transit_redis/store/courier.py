"""Fires a partition's due timers, and carries its outbox. Any number of couriers may, at once."""

import math
import time
from collections import defaultdict
from typing import Any, NamedTuple

from transit_redis.core.errors import Unavailable, Uncertain
from transit_redis.core.ids import Location
from transit_redis.store.client import Client
from transit_redis.store.commands import Call, Plain, always
from transit_redis.store.flow import Flow

# Then what a full mailbox or an unreachable partition held back is tried again.
_HOLD_MILLIS = 500
_PATIENCE = 1.0


class Round(NamedTuple):
    progressed: bool
    wait: float | None
    """Seconds until more is due, if anything is waiting."""


def make_round(
    client: Client, partition: int, *, everything: bool = False, seconds: float = math.inf
) -> Flow[Round]:
    """Goes on until nothing is due, or for `seconds`. `everything` also tries what is held back."""
    home, progressed = Location(partition, ""), False
    confirmations: list[Any] = []
    take = "all" if everything else "due"
    deadline = time.monotonic() + seconds
    while True:
        call = Call("errands", home, {"take": take}, confirmations, _has_outputs)
        ((wait, agendas, channels),) = yield from client.execute(partition, [call])
        if take == "none" or not (agendas or channels):
            return Round(progressed, None if wait < 0 else wait / 1000)
        # A cancellation that is on its way goes before the timer that it is for.
        confirmations = yield from _carry(client, partition, channels)
        fires = [Call("fire", Location(partition, queue.decode()), {}) for queue in agendas]
        for fire in fires:
            yield from client.execute(partition, [fire])
        progressed = progressed or bool(fires) or any(confirmations[1::3])
        take = "due" if time.monotonic() < deadline else "none"


def carry_now(client: Client, partition: int) -> Flow[Round]:
    """A short round by a client that cannot wait for a worker's."""
    return make_round(client, partition, everything=True, seconds=1)


def _has_outputs(reply: list[Any]) -> bool:
    return bool(reply[2])


def _carry(client: Client, origin: int, channels: list[list[bytes]]) -> Flow[list[Any]]:
    """Returns a channel, the last number delivered and how long its rest waits, for each."""
    by_location: dict[Location, list[list[bytes]]] = defaultdict(list)
    for channel in channels:
        _, partition, queue = channel[0].decode().split(".", 2)
        by_location[Location(int(partition), queue)].append(channel)
    partitions = yield from client.partitions()
    confirmations: list[Any] = []
    unreachable: set[int] = set()
    for location, group in by_location.items():
        outputs = [
            n + text for _, *load in group for n, text in zip(load[::2], load[1::2], strict=True)
        ]
        # A pid from a realm with more partitions has no home here. Any partition will refuse it.
        location = location._replace(partition=location.partition % partitions)
        done = [0] * len(outputs)
        if location.partition not in unreachable:
            try:
                call = Call("deliver", location, {"origin": origin}, outputs, always)
                (done,) = yield from client.execute(location.partition, [call], patience=_PATIENCE)
            except (Unavailable, Uncertain):
                unreachable.add(location.partition)
        flags = iter(done)
        for name, *load in group:
            delivered = [number for number in load[::2] if next(flags)]
            held = len(delivered) < len(load) // 2
            confirmations += [name, delivered[-1] if delivered else b"", _HOLD_MILLIS * held]
    return confirmations


def await_errand(client: Client, partition: int, seconds: float) -> Flow[None]:
    command = Plain(b"BLPOP", client.key("errand", Location(partition, "")), seconds)
    yield from client.execute(partition, [command], blocks_for=seconds)
