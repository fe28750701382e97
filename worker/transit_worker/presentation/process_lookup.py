"""Finds a process by its pid or its name."""

from typing import Any

from transit_redis import App, Invalid, Ref
from transit_redis.api.app import runtime_of
from transit_redis.api.processes import lookup
from transit_redis.client.operations import Operation


def find_process(app: App, process: object) -> Operation[Ref[Any]]:
    if not isinstance(process, str):
        raise Invalid(f"process must be a pid or a process's name, not {process!r:.80}.")
    pid, kind = yield from lookup.pid_and_class(runtime_of(app).client, process)
    return Ref(runtime_of(app), pid, kind)
