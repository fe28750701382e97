"""Once a second, the supervisor checks that its runners answer, and writes its vitals."""

import asyncio
import os
from collections.abc import Callable, Collection

from transit_worker import vitals
from transit_worker.logs import log
from transit_worker.supervisor.child import Child
from transit_worker.supervisor.station import Station

_INTERVAL = 1.0
# All in checks, not in seconds, so that a pause of the whole worker is held against nobody.
_UNANSWERED_UNTIL_STUCK = 5
_UNANSWERED_UNTIL_KILLED = 30
_CHECKS_TO_RESTART = 5


def _check(child: Child) -> str | None:
    """A handler may hold the GIL for as long as it likes. A runner without one must answer."""
    child.unanswered = 0 if child.auditor and child.auditor.running else child.unanswered + 1
    # A runner that is not reading must not fill our memory.
    if child.unread_pings < _UNANSWERED_UNTIL_KILLED:
        child.unread_pings += 1
        child.channel.send("ping")
    if child.unanswered > _UNANSWERED_UNTIL_KILLED:
        child.kill("because it had stopped answering")
    if child.unanswered > _UNANSWERED_UNTIL_STUCK:
        return f"its runner {child.process.pid} runs no job and does not answer"
    return None


async def run(
    children: Collection[Child], station: Callable[[], Station | None], stopping: asyncio.Event
) -> None:
    checks_without_runner, can_write = _CHECKS_TO_RESTART, True
    try:
        while True:
            ready = [child for child in children if child.is_ready]
            problem = next(filter(None, [_check(child) for child in ready]), None)
            checks_without_runner = 0 if ready else checks_without_runner + 1
            if checks_without_runner > _CHECKS_TO_RESTART and not stopping.is_set():
                problem = "no runner has loaded the app"
            settings = (known := station()) and known.uplink.client.settings
            report = vitals.Vitals.now(
                realm=settings and settings.realm,
                address=settings and settings.address,
                problem=problem,
                redis_problem=known and known.problem,
                stopping=stopping.is_set(),
            )
            try:
                vitals.write(report)
            except OSError as error:
                if can_write:
                    log.warning(
                        "`transit health` will not see this worker: %s. Set %s to a folder that it "
                        "may write to.",
                        error,
                        vitals.FOLDER_VARIABLE,
                    )
                can_write = False
            # It is quick to say that it has started.
            await asyncio.sleep(_INTERVAL if known else _INTERVAL / 20)
    finally:
        vitals.remove(os.getpid())
