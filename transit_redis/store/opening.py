"""Opening a realm's partitions: creating them, starting epochs, and noticing lost history."""

import contextlib
import logging
import secrets
import time
from typing import TYPE_CHECKING, Any, NamedTuple

import redis

from transit_redis.core.errors import HistoryLost, Unavailable
from transit_redis.core.ids import Location
from transit_redis.store import refusals
from transit_redis.store.durability import Durability
from transit_redis.store.flow import Flow
from transit_redis.store.links import Link, RoundTrip
from transit_redis.store.server import Server, identify

if TYPE_CHECKING:
    from transit_redis.store.client import Client

log = logging.getLogger("transit")

_PATIENCE_FOR_EACH = 1.0
CLUSTER_PARTITIONS = 16
# Each lies in another quarter of a cluster's slots than partition 0.
_STAND_INS = (1, 3, 2)
# Longer than any epoch and later than any admission, so a partition asked about it records a loss.
_NO_SUCH_MOMENT = f"{'0' * 17} {2**53}"
_ANY_SERVER = Server(False, False, "", 0)


class Resized(HistoryLost):
    """The realm was lost and made anew with another number of partitions."""


class Opened(NamedTuple):
    """What a partition said when it was last opened."""

    installation: str
    clock: int
    at: float
    partitions: int
    is_complete: bool
    """Whether all of the realm's partitions have existed. Only partition 0 knows."""
    lost_at: int | None
    """When a loss was noticed that nobody has acknowledged."""
    durability: Durability
    durability_text: bytes
    can_ask: bool
    """Whether this user may run INFO."""


def open_realm(client: "Client") -> Flow[None]:
    """Opens every partition, so that the client would notice the loss of any."""
    size = client.opened[(yield from _open_first(client))].partitions
    first, others = client.opened.get(0), range(1, size)
    if (yield from _open_each(client, others)) and others and first and not first.is_complete:
        yield from client.call(
            "open", Location(0, ""), _args(client, 0, _ANY_SERVER, complete=True)
        )
    client.known_partitions = size


def _open_first(client: "Client") -> Flow[int]:
    """Partition 0 or, if its master is away, another that can tell the size of the realm."""
    deadline = time.monotonic() + client.settings.deadline
    if client.topology.mode == "cluster" and 0 not in client.opened:
        patience = min(_PATIENCE_FOR_EACH, client.settings.deadline / 4)
        for partition in (0, *_STAND_INS):
            with contextlib.suppress(Unavailable):
                yield from client.execute(partition, [], patience=patience)
                return partition
    yield from client.execute(0, [], patience=deadline - time.monotonic())
    return 0


def _open_each(client: "Client", partitions: range) -> Flow[bool]:
    """One that is away holds up no other. Returns whether all answered."""
    away = [] if 0 in client.opened else [0]
    for partition in partitions:
        if not any(client.topology.share_a_master(partition, other) for other in away):
            try:
                yield from client.execute(partition, [], patience=_PATIENCE_FOR_EACH)
            except Unavailable:
                away.append(partition)
    return not away


def _is_blind(client: "Client", partition: int) -> bool:
    """Only partition 0 can tell whether one that is not there was lost, or is yet to be made."""
    is_known = partition == 0 or 0 in client.opened or partition in client.opened
    return client.topology.mode == "cluster" and not is_known


def _args(client: "Client", partition: int, server: Server, *, complete: bool) -> dict[str, Any]:
    first, last = client.opened.get(0), client.opened.get(partition)
    size = client.settings.partitions or (CLUSTER_PARTITIONS if server.is_cluster else 1)
    # One is enough, because a failover promotes the replica that has the most.
    durability = last.durability if last else Durability(min(server.replicas, 1))
    return {
        "server": server.run,
        "nonce": secrets.token_hex(8),
        "partitions": first.partitions if first else last.partitions if last else size,
        "wanted": str(durability),
        "create": int(client.guise.create and not _is_blind(client, partition)),
        "known": last.installation if last else "some" if first and first.is_complete else "",
        "since": client.seen.get(partition, ""),
        "complete": int(complete),
        "durability": "",
    }


def open_partition(client: "Client", link: Link, partition: int, timeout: float) -> Flow[None]:
    server = link.server = link.server or (yield from identify(link, client.settings, timeout))
    client.shebang = not server.is_fake
    if server.is_cluster:
        client.topology.become_cluster()
    args, is_blind = _args(client, partition, server, complete=False), _is_blind(client, partition)
    for _ in range(2):
        (reply,) = yield RoundTrip(
            link, [client.pack("open", Location(partition, ""), args)], timeout
        )
        if not isinstance(reply, redis.ResponseError) or not refusals.is_missing_script(reply):
            break
        yield from client.load(link, "open", timeout)
    if is_blind and refusals.reason(reply) == "absent":
        with contextlib.suppress(Unavailable):
            yield from client.execute(0, [], patience=timeout / 2)
        raise redis.ConnectionError(f"partition {partition} cannot be made without partition 0")
    if isinstance(reply, redis.ResponseError):
        raise reply
    installation, partitions, clock, moment, is_lost, is_complete, lost_at, wanted = reply
    client.opened[partition] = Opened(
        installation.decode(),
        clock,
        time.monotonic(),
        partitions,
        bool(is_complete),
        lost_at and int(lost_at),
        Durability.read(wanted),
        wanted,
        bool(server.run),
    )
    # What the replicas have not confirmed may go in a failover, and is no loss.
    if not Durability.read(wanted):
        client.seen[partition] = moment.decode()
    elif is_lost:
        client.seen[partition] = ""
    link.opened.add(partition)
    if is_lost:
        yield from _after_loss(client)


def _after_loss(client: "Client") -> Flow[None]:
    """The other partitions may have lost their history too, and each keeps its own record."""
    if client.is_recovering:
        return
    log.error(
        "The realm %r at %s has lost data, by a flush or a rollback. New jobs work. To let named "
        "processes be made anew, acknowledge it with `transit realm init`.",
        client.settings.realm,
        client.settings.address,
    )
    before, client.is_recovering = client.known_partitions, True
    try:
        yield from open_realm(client)
        everywhere = range(client.known_partitions)
        client.seen |= dict.fromkeys(everywhere, _NO_SUCH_MOMENT)
        yield from _open_each(client, everywhere)
    finally:
        client.is_recovering = False
    if before not in (0, client.known_partitions):
        raise Resized(
            f"The realm {client.settings.realm!r} was lost, and has been made anew with "
            f"{client.known_partitions} partitions in place of {before}. Try again."
        )
