"""What kind of server a connection has reached, and which run of it."""

import re
from typing import NamedTuple

from transit_redis.core.errors import Incompatible
from transit_redis.store.flow import Flow
from transit_redis.store.links import Link, RoundTrip, pack_command
from transit_redis.store.settings import Settings

_QUESTIONS = [
    pack_command(words) for words in [(b"HELLO",), (b"INFO", b"server"), (b"INFO", b"replication")]
]
_RUN = re.compile(rb"^(?:run_id|master_replid):(\w{16})", re.MULTILINE)
_VERSION = re.compile(rb"^redis_version:((\d+)\S*)", re.MULTILINE)


class Server(NamedTuple):
    is_fake: bool
    run: bytes
    """Changes with every restart and promotion. Empty if this user may not ask."""


def identify(link: Link, settings: Settings, timeout: float) -> Flow[Server]:
    hello, *sections = yield RoundTrip(link, _QUESTIONS, timeout)
    info = b"".join(section for section in sections if isinstance(section, bytes))
    version = _VERSION.search(info)
    if version and int(version[2]) < 7:
        raise Incompatible(
            f"Redis at {settings.address} is version {version[1].decode()}. "
            "Transit needs Redis 7.0 or Valkey 8, or later."
        )
    return Server(isinstance(hello, list) and b"fakeredis" in hello, b"".join(_RUN.findall(info)))
