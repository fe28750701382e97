"""Builds the smallest Redis ACL rule that allows everything in one realm, and nothing else."""

import contextlib
import re

from transit_redis.client import scripts
from transit_redis.client.client import Client
from transit_redis.client.operations import Operation
from transit_redis.core.errors import HistoryLost, NotFound

# Some commands for hashes and sorted sets are chosen through a variable.
_CALLED = re.compile(r"(?:redis\.p?call\('|'(?=[HZ]))([A-Z]{3,})'")
_SENT_BY_CLIENTS = {"evalsha", "eval", "script|load", "blpop", "ssubscribe", "info", "pttl", "wait"}
_SENT_BY_CLIENTS |= {"multi", "exec", "xread"}


def rule(client: Client) -> Operation[list[str]]:
    """Returns the words of the rule.

    Redis checks a script's commands against its caller's rule, so those are read from the Lua.
    """
    # Even where there is no realm, trying to open it tells whether the server is a cluster.
    with contextlib.suppress(NotFound, HistoryLost):
        yield from client.partitions()
    commands = set(_SENT_BY_CLIENTS)
    for name in scripts.names():
        commands.update(map(str.lower, _CALLED.findall(scripts.bundle(name, True).source.decode())))
    options = client.settings.target.options
    needs = {
        "cluster|slots": client.topology.mode == "cluster",
        "cluster|nodes": client.topology.mode == "cluster",
        "waitaof": any(opened.durability.fsync for opened in client.opened.values()),
        "lmpop": options.get("max_connections"),
        "select": options.get("db"),
        "client|setname": options.get("client_name"),
    }
    commands.update(command for command, is_needed in needs.items() if is_needed)
    pattern = f"transit:{client.settings.realm}:*"
    return [
        "resetchannels",
        f"~{pattern}",
        f"&{pattern}",
        *(f"+{each}" for each in sorted(commands)),
    ]
