"""The pages about the realm as a whole."""

from starlette.responses import Response

from transit_redis import Invalid, NotFound, NotGranted
from transit_redis.api.admin import workers as live
from transit_redis.api.app import runtime_of
from transit_redis.client.operations import run
from transit_redis.store import queues, worker_list
from transit_redis.store.monitoring import doctor_servers, throughput
from transit_worker.presentation import queries
from transit_worker.presentation.empty_queues import without_most_empty
from transit_worker.web.pages import charts
from transit_worker.web.pages.rendering import render
from transit_worker.web.request import RequestContext

_MINUTES = ("5", "15", "60")


def _throughput(
    context: RequestContext, queue: str | None = None
) -> tuple[list[throughput.Rates], dict[str, object]]:
    if (minutes := context.query.get("minutes", "15")) not in _MINUTES:
        raise Invalid(f"minutes must be one of {', '.join(_MINUTES)}, not {minutes!r:.40}.")
    history = run(throughput.history(runtime_of(context.app).client, queue, int(minutes) * 60))
    return history, {"chart": charts.throughput(history), "minutes": minutes, "spans": _MINUTES}


def overview(context: RequestContext) -> Response:
    history, drawn = _throughput(context)
    whole = context.app.overview()
    shown, hidden = (
        (whole.queues, 0) if context.query.get("all") else without_most_empty(whole.queues)
    )
    names = {each.name for each in shown}
    trends = {each.queue: charts.throughput([each]) for each in history if each.queue in names}
    return render(
        context, "overview.html", overview=whole, shown=shown, hidden=hidden, trends=trends, **drawn
    )


def queue(context: RequestContext) -> Response:
    name, whole = context.query.get("name", ""), context.app.overview()
    stats = next((each for each in whole.queues if each.name == name), None)
    if stats is None:
        raise NotFound(f"There is no queue {name!r:.200} that you may read.")
    return render(
        context,
        "queue.html",
        queue=stats,
        problems=[each for each in whole.problems if each.queue == name],
        running=[each for each in whole.running if each.queue == name],
        workers=whole.workers and [each for each in whole.workers if name in each.queues],
        **_throughput(context, name)[1],
    )


def workers(context: RequestContext) -> Response:
    client = runtime_of(context.app).client
    described = run(worker_list.workers(client))
    running = run(live.running(runtime_of(context.app), run(queues.active_locations(client))))
    listed = live.with_work(described, running)
    known = {runner for worker in listed for runner in worker.runner_names}
    return render(
        context,
        "workers.html",
        workers=listed,
        unlisted=[each for each in running if each.runner not in known],
        sampled=len(running) if len(running) >= live.MOST_RUNNING else 0,
    )


def doctor(context: RequestContext) -> Response:
    # The doctor asks Redis about itself with plain commands, for which no script checks a grant.
    if not context.app.principals.may("read", everything=True):
        raise NotGranted(f"The principal {context.principal!r} lacks read on everything.")
    findings = queries.findings(context.app)
    has_lost = doctor_servers.loss_noticed_at(runtime_of(context.app).client) is not None
    return render(context, "doctor.html", findings=findings, has_lost=has_lost)
