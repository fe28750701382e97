"""The pages about processes, and the search box."""

import contextlib

from starlette.responses import Response

from transit_redis import App, HistoryLost, Invalid, NotFound, ProcessInfo, ProcessStatus, Retired
from transit_redis.core import ids
from transit_redis.core.units import to_datetime
from transit_redis.store import processes
from transit_redis.store.flow import run
from transit_redis.store.listing import locations_of
from transit_worker.finding import find_process
from transit_worker.web.pages.jobs import readable
from transit_worker.web.pages.rendering import redirect, render
from transit_worker.web.visit import Visit

_LISTED = 200
_EXPLAINED = 25
_UNDELIVERED_SHOWN = 25
_MOVING = (ProcessStatus.IDLE, ProcessStatus.QUEUED, ProcessStatus.RUNNING, ProcessStatus.RETIRED)


def _undelivered(app: App, pid: str | None = None) -> list[dict[str, object]]:
    found = run(processes.undelivered(app.client))
    own = [each for each in found if pid in (None, each.source, each.destination)]
    return [each._asdict() | {"at": to_datetime(each.at)} for each in own[:_UNDELIVERED_SHOWN]]


def _with_cause(app: App, summary: ProcessInfo) -> ProcessInfo:
    try:
        return app.reference(summary.pid, "").info()
    except (HistoryLost, Retired):
        return summary


def listing(visit: Visit) -> Response:
    app, only_blocked = visit.app, bool(visit.query.get("blocked"))
    found = app.processes(blocked=only_blocked, limit=_LISTED + 1)
    stuck = [each for each in found[:_LISTED] if each.status not in _MOVING]
    moving = [each for each in found[:_LISTED] if each.status in _MOVING]
    moving.sort(key=lambda each: (each.consumed + each.cancelled - each.admitted, each.name or ""))
    stuck[:_EXPLAINED] = [_with_cause(app, each) for each in stuck[:_EXPLAINED]]
    return render(
        visit,
        "processes.html",
        processes=stuck + moving,
        only_blocked=only_blocked,
        is_sample=len(found) > _LISTED,
        undelivered=_undelivered(app),
    )


def process(visit: Visit) -> Response:
    app = visit.app
    info = run(find_process(app, visit.subject)).info()
    # Not through its class, which may be of another revision; and also if it is damaged.
    packed = run(processes.examine(app.client, ids.PactId.parse(info.pid), "", "state")).wanted
    return render(
        visit,
        "process.html",
        process=info,
        state=readable(lambda: app.signature_of("").decode_result(packed)) if packed else None,
        undelivered=_undelivered(app, info.pid),
    )


def find(visit: Visit) -> Response:
    """A queue, a job by its id or alias, a process by its pid or name, or else a task's jobs."""
    app, text = visit.app, visit.query.get("text", "").strip()
    if any(each.name == text for each in app.queues()):
        return redirect(visit, visit.url("/queue", name=text))
    for find_job in () if ids.is_pid(text) else (app.job, app.find_job):
        with contextlib.suppress(Invalid, NotFound):
            return redirect(visit, visit.url("/jobs/", find_job(text).info().id))
    with contextlib.suppress(NotFound):
        return redirect(visit, visit.url("/processes/", run(find_process(app, text)).pid))
    if not run(locations_of(app.client, None, text)):
        raise NotFound(f"No job, process, queue or task that you may read is {text!r:.200}.")
    return redirect(visit, visit.url("/jobs", task=text))
