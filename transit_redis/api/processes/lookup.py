"""Finds a process by its pid or its name, with no need for the process's class."""

from transit_redis.client.client import Client
from transit_redis.client.operations import Operation
from transit_redis.core import ids
from transit_redis.core.errors import Invalid, NotFound
from transit_redis.store.processes import manage_processes


def pid_and_class(client: Client, process: str) -> Operation[tuple[str, str]]:
    """Returns a process's pid, and its class's name unless the process has been forgotten."""
    if ids.is_pid(process):
        examined = yield from manage_processes.get_process(client, ids.EntryId.parse(process), "")
        if examined.absence != "unknown":
            return process, examined.process.kind if examined.process else ""
    try:
        named = yield from manage_processes.lookup(client, ids.checked_name("A name", process))
    except (NotFound, Invalid):
        raise NotFound(f"{process!r:.200} is neither a pid nor a process's name.") from None
    return named.pid, named.kind
