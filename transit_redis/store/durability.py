"""Waiting until the replicas, or the disks, have what the primary has."""

from typing import TYPE_CHECKING, NamedTuple

import redis

from transit_redis.core.ids import Location
from transit_redis.store.flow import Flow
from transit_redis.store.links import Link, RoundTrip, pack_command

if TYPE_CHECKING:
    from transit_redis.store.client import Client

_WAIT_MILLIS = 1000
# Under `appendfsync everysec` an fsync is up to a second away.
_FSYNC_MILLIS = 2500


class Durability(NamedTuple):
    replicas: int = 0
    fsync: bool = False

    def __bool__(self) -> bool:
        return bool(self.replicas or self.fsync)

    def __str__(self) -> str:
        """As it is stored."""
        return f"{self.replicas} {self.fsync:d}"

    @property
    def patience(self) -> int:
        return _FSYNC_MILLIS if self.fsync else _WAIT_MILLIS

    def command(self, millis: int) -> tuple[bytes | int, ...]:
        wait = (b"WAITAOF", 1) if self.fsync else (b"WAIT",)
        return (*wait, self.replicas, millis)

    @classmethod
    def read(cls, text: bytes) -> "Durability":
        replicas, fsync = map(int, text.split())
        return cls(replicas, bool(fsync))


class Unconfirmed(redis.ConnectionError):
    """The primary has the write, and too few others do."""


def confirm(client: "Client", link: Link, partition: int, timeout: float) -> Flow[None]:
    """Covers everything that this server has done so far.

    WAIT covers only a connection's own writes, and a read or a repeat has made none, so it first
    writes a mark. It must be the link that brought the reply: another may reach another primary.
    """
    wanted = client.opened[partition].durability
    millis = max(min(wanted.patience, int(timeout * 1000)), 50)
    mark = client.pack("mark", Location(partition, ""), {"durability": ""}, with_source=True)
    commands = [mark, pack_command(wanted.command(millis))]
    marked, reply = yield RoundTrip(link, commands, millis / 1000 + timeout)
    if isinstance(marked, redis.exceptions.NoPermissionError):
        raise marked
    if isinstance(marked, redis.ResponseError):
        raise redis.ConnectionError(str(marked))
    if isinstance(reply, redis.ResponseError):
        raise Unconfirmed(f"it cannot wait for that ({reply})")
    synced, replicas = reply if wanted.fsync else (1, reply)
    if replicas < wanted.replicas:
        raise Unconfirmed(f"{replicas} of the {wanted.replicas} replicas required have it")
    if not synced:
        raise Unconfirmed("it has not reached the disk")
