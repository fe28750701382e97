"""The script calls by which workers find jobs by name and apply their tasks' declarations.

`lua/jobs/by_name.lua` describes what is stored.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from transit_redis.client.client import Client
from transit_redis.client.commands import Call
from transit_redis.client.operations import Operation
from transit_redis.core.ids import Location

CHANNEL = "by_name"
"""The listener to which scripts publish `<queue>\\t<task>` when they list jobs by name."""

_LEVELS_PER_CALL = 200


class WaitingJob(NamedTuple):
    """A job by name whose declaration has not been applied."""

    id: bytes
    version: bytes
    run: int
    record: bytes
    has_failed: int
    """1 if a dependency has failed the job before any worker saw it."""


class Page(NamedTuple):
    """Some jobs by name, oldest first, and the members of the index that list them."""

    members: list[bytes]
    jobs: list[WaitingJob]


class Action(NamedTuple):
    """What to do with one job: see `lua/scripts/worker/apply_declarations.lua`."""

    kind: str
    text: bytes
    location: Location | None = None
    further_queue: str = ""
    report: bytes = b""


def known_task_line(task: str, code: str) -> str:
    """Returns the line of a claim's known tasks that stops the claim at the task's jobs by name."""
    return f"\n\x01{task}\t{code}"


def read_route(route: bytes) -> tuple[str, str]:
    """Returns the queue and the task in a notice, or in a reply of `list_by_name`."""
    return route.decode(errors="replace").partition("\t")[::2]


def list_routes(
    client: Client, partition: int, levels: Mapping[str, int]
) -> Operation[list[tuple[str, str]]]:
    """Stores the levels of these tasks, and returns each queue and task that has jobs by name."""
    unsent = [word for task, level in levels.items() for word in (task.encode(), b"%d" % level)]
    routes: list[tuple[str, str]] = []
    after = b""
    while True:
        some, unsent = unsent[: 2 * _LEVELS_PER_CALL], unsent[2 * _LEVELS_PER_CALL :]
        call = Call("list_by_name", Location(partition, ""), {"after": after}, some)
        ((after, page),) = yield from client.execute(partition, [call])
        routes += map(read_route, page)
        if not (after or unsent):
            return list(dict.fromkeys(routes))


def trim(client: Client, location: Location, task: str, *, everything: bool) -> Operation[None]:
    """Stops listing a task's jobs: all of them, or the oldest while they need nothing."""
    while (
        yield from client.call("trim_by_name", location, {"task": task, "all": int(everything)})
    ):
        pass


def read(
    client: Client, location: Location, needs_payloads: Mapping[str, bool], code: str
) -> Operation[Page | None]:
    """Returns the oldest jobs by name of some tasks, or None if another runner has them."""
    rest = [word for task, flag in needs_payloads.items() for word in (task.encode(), b"%d" % flag)]
    call = Call("read_by_name", location, {"code": code}, rest)
    (reply,) = yield from client.execute(location.partition, [call])
    return None if reply is None else Page(reply[0], [WaitingJob(*job) for job in reply[1]])


def apply(
    client: Client, location: Location, page: Page, actions: Iterable[Action], code: str
) -> Operation[None]:
    """Carries out an action for each job of a page, and stops listing the page's jobs."""
    rest = list(page.members)
    for job, action in zip(page.jobs, actions, strict=True):
        detail = action.location.suffix.encode() if action.location else action.report
        fields: Sequence[bytes] = (action.text, detail, action.further_queue.encode())
        rest += [job.id, job.version, action.kind.encode(), *fields]
    call = Call("apply_declarations", location, {"code": code, "members": len(page.members)}, rest)
    yield from client.execute(location.partition, [call])
