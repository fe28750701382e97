"""What kind of server a connection has reached, and which run of it."""

from typing import NamedTuple

from transit_redis.core.errors import Incompatible
from transit_redis.store.flow import Flow
from transit_redis.store.links import Link, RoundTrip, pack_command
from transit_redis.store.settings import Settings

_QUESTIONS = [
    pack_command(words)
    for words in [(b"HELLO",), (b"WAIT", 0, 1), (b"INFO", b"server"), (b"INFO", b"replication")]
]


class Server(NamedTuple):
    is_fake: bool
    is_cluster: bool
    run: str
    """Changes with every restart and promotion. Empty if this user may not ask."""
    replicas: int
    """Those that a write could wait for."""


def read_info(text: bytes) -> dict[str, str]:
    lines = text.decode(errors="replace").splitlines()
    return dict(line.partition(":")[::2] for line in lines if ":" in line)


def online_replicas(info: dict[str, str]) -> int:
    return sum("state=online" in value for value in info.values())


def identify(link: Link, settings: Settings, timeout: float) -> Flow[Server]:
    hello, waited, *sections = yield RoundTrip(link, _QUESTIONS, timeout)
    info = read_info(b"\n".join(section for section in sections if isinstance(section, bytes)))
    words = hello if isinstance(hello, list) else []
    version = info.get("redis_version", "7")
    if int(version.partition(".")[0]) < 7:
        raise Incompatible(
            f"Redis at {settings.address} is version {version}. "
            "Transit needs Redis 7.0 or Valkey 8, or later."
        )
    if b"sentinel" in words:
        raise Incompatible(
            f"What answers at {settings.address} is a sentinel. "
            "Use a URL of the form redis+sentinel://host:port,host:port/service."
        )
    # Some services have replicas, and no WAIT.
    return Server(
        b"fakeredis" in words,
        b"cluster" in words,
        info.get("run_id", "")[:16] + info.get("master_replid", "")[:16],
        online_replicas(info) if isinstance(waited, int) else 0,
    )
