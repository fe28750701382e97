"""The table of routes, and the function that matches a request to one."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from starlette.responses import PlainTextResponse, Response

from transit_redis.store.monitoring.prometheus_text import CONTENT_TYPE
from transit_worker.web import api, assets, event_streams
from transit_worker.web.errors import HttpError
from transit_worker.web.pages import actions, bulk, jobs, processes, realm, schedules, session
from transit_worker.web.request import RequestContext


class Route(NamedTuple):
    method: str
    path: str
    """The path. A final `*` stands for an id or a name, which may have slashes of its own."""
    endpoint: Callable[[RequestContext], Response | Awaitable[Response]]
    """The function that answers. One that is not async is called in a thread."""
    is_public: bool = False
    """Whether the route needs no access token. Such a route changes nothing in the realm."""


def _metrics(context: RequestContext) -> Response:
    return Response(context.app.metrics(), headers={"Content-Type": CONTENT_TYPE})


async def _health(context: RequestContext) -> Response:
    """Answers without asking Redis, so that an outage of Redis gets no web server restarted."""
    return PlainTextResponse("ok\n")


ROUTES = [
    Route("POST", "/api/jobs", api.enqueue),
    Route("GET", "/api/jobs/*", api.job_status),
    Route("GET", "/api/results/*", api.job_result),
    Route("GET", "/api/steps/*", api.job_steps),
    Route("GET", "/api/streams/*", event_streams.job_output),
    Route("POST", "/api/signals", api.signal),
    Route("POST", "/api/messages", api.send),
    Route("POST", "/api/calls", api.call),
    Route("GET", "/api/calls/*", api.call_result),
    Route("GET", "/api/processes/*", api.process_status),
    Route("GET", "/api/states/*", api.process_state),
    Route("GET", "/api/openapi.json", api.description, is_public=True),
    Route("GET", "/metrics", _metrics),
    Route("GET", "/health", _health, is_public=True),
    Route("GET", "/static/*", assets.serve, is_public=True),
    Route("POST", "/sign-in", session.sign_in, is_public=True),
    Route("POST", "/sign-out", session.sign_out, is_public=True),
    Route("GET", "/", realm.overview),
    Route("GET", "/queue", realm.queue),
    Route("POST", "/queue", actions.on_queue),
    Route("GET", "/workers", realm.workers),
    Route("GET", "/schedules", schedules.listing),
    Route("POST", "/schedules", schedules.act),
    Route("GET", "/schedule", schedules.form),
    Route("POST", "/schedule", schedules.put),
    Route("GET", "/doctor", realm.doctor),
    Route("POST", "/doctor", actions.acknowledge_loss),
    Route("GET", "/jobs", jobs.listing),
    Route("GET", "/jobs/*", jobs.job),
    Route("POST", "/jobs/*", actions.on_job),
    Route("GET", "/failures", jobs.failures),
    Route("GET", "/bulk", bulk.confirm),
    Route("POST", "/bulk", bulk.step),
    Route("GET", "/enqueue", actions.enqueue_form),
    Route("POST", "/enqueue", actions.enqueue),
    Route("GET", "/processes", processes.listing),
    Route("GET", "/processes/*", processes.process),
    Route("POST", "/processes/*", actions.on_process),
    Route("GET", "/find", processes.find),
]


def is_api_path(path: str) -> bool:
    """Returns whether a path is for programs, and not for browsers.

    These paths give errors as JSON, and ignore cookies, which a browser would send for any site.
    """
    return f"{path}/".startswith(("/api/", "/metrics/"))


def match(method: str, path: str) -> tuple[Route, str]:
    """Returns the route for a request, and the text that stood for its `*`."""
    allowed = []
    for route in ROUTES:
        start = route.path.removesuffix("*")
        if path.startswith(start) if start != route.path else path == start:
            if route.method == ("GET" if method == "HEAD" else method):
                return route, path.removeprefix(start)
            allowed.append(route.method)
    if not allowed:
        raise HttpError(404, "NoSuchPath", f"Nothing is served at {path!r:.200}.")
    http_error = HttpError(405, "BadMethod", f"{path!r:.200} takes only {' and '.join(allowed)}.")
    http_error.headers["Allow"] = ", ".join(allowed)
    raise http_error
