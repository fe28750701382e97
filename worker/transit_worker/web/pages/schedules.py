"""The page of schedules, and the form and the buttons that change the stored ones."""

import contextlib
import secrets
from collections.abc import Mapping

from starlette.responses import Response

from transit_redis import Conflict, Invalid, NotFound, NotGranted, StoredSchedule, TooLarge
from transit_redis.api.admin import schedule_list
from transit_redis.api.admin.listing import summaries
from transit_redis.api.app import runtime_of
from transit_redis.api.schedules.stored import When
from transit_redis.client.operations import run
from transit_redis.core.ids import EntryId
from transit_worker.web.errors import http_error_for
from transit_worker.web.option_grants import task_for
from transit_worker.web.pages.actions import chosen_action, form_key, go_back, json_field
from transit_worker.web.pages.rendering import redirect, render
from transit_worker.web.request import RequestContext

_MOST_DECLARED = 500


def listing(context: RequestContext) -> Response:
    runtime, query = runtime_of(context.app), context.query
    prefix, cursor = query.get("prefix", "").strip(), query.get("cursor")
    declared, has_more = run(schedule_list.listing(runtime, _MOST_DECLARED))
    stored = context.app.schedules.list(prefix, cursor=cursor)
    last_jobs = run(
        summaries(runtime, [EntryId.parse(s.last_job_id) for s in stored if s.last_job_id])
    )
    return render(
        context,
        "schedules.html",
        schedules=declared,
        has_more=has_more,
        stored=stored,
        stored_cursor=cursor,
        prefix=prefix,
        last_jobs={str(job): summary for job, summary in last_jobs.items()},
        once=secrets.token_hex(),
    )


def act(context: RequestContext) -> Response:
    schedules, name = context.app.schedules, context.form.get("name", "")
    action = chosen_action(context, ("pause", "resume", "trigger", "delete"))
    if action == "trigger":
        key = form_key(context)
        job = schedules.trigger(name, key and f"{key} {name}")
        return go_back(context, f"The job is enqueued: {job.id}")
    if action == "delete":
        was_there = schedules.delete(name)
        return go_back(
            context, f"The schedule {name!r} {'is deleted' if was_there else 'was gone already'}."
        )
    (schedules.pause if action == "pause" else schedules.resume)(name)
    return go_back(
        context, f"The schedule {name!r} {'is paused' if action == 'pause' else 'has resumed'}."
    )


def _form(
    context: RequestContext,
    given: Mapping[str, object],
    shown: StoredSchedule | None,
    problem: str = "",
    status: int = 200,
) -> Response:
    is_edit = bool(shown or given.get("edit"))
    return render(
        context, "schedule.html", status, given=given, shown=shown, is_edit=is_edit, problem=problem
    )


def form(context: RequestContext) -> Response:
    if not (name := context.query.get("name")):
        return _form(context, {}, None)
    shown = context.app.schedules.get(name)
    every = shown.every and f"{shown.every.total_seconds():.15g}"
    given = {
        "name": name,
        "cron": shown.cron,
        "tz": shown.tz,
        "every": every,
        "overlap": shown.overlap,
    }
    return _form(context, given, shown)


def _when(context: RequestContext) -> When:
    cron, tz = (context.form.get(name, "").strip() or None for name in ("cron", "tz"))
    try:
        every = float(text) if (text := context.form.get("every", "").strip()) else None
    except ValueError:
        raise Invalid(f"every must be a number of seconds, not {text!r:.40}.") from None
    return When(cron=cron, tz=tz if cron else None, every=every, overlap="overlap" in context.form)


async def put(context: RequestContext) -> Response:
    given, schedules = context.form, context.app.schedules
    name = given.get("name", "") if given.get("edit") else given.get("name", "").strip()
    try:
        if given.get("edit"):
            await schedules.aretime(name, **_when(context))
        else:
            with contextlib.suppress(NotFound):
                await schedules.aget(name)
                raise Conflict(
                    f"A schedule named {name!r} exists. Edit it, or use another name.",
                    reason="name",
                )
            queue = given.get("queue", "").strip()
            task = await task_for(
                context.app, given.get("task", "").strip(), {"queue": queue} if queue else {}
            )
            args = json_field(context, "args", list, "an array") or []
            kwargs = json_field(context, "kwargs", dict, "an object")
            await schedules.aput(name, task, args, kwargs, **_when(context))
    except (Conflict, Invalid, NotGranted, TooLarge) as error:
        http_error = http_error_for(context.app, error)
        return _form(context, given, None, http_error.message, http_error.status)
    return redirect(
        context, context.url("/schedules", prefix=name), f"The schedule {name!r} is saved."
    )
