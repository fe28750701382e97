"""The endpoints of the dashboard's buttons and forms. Redis checks the grants."""

import secrets
from collections.abc import Container
from typing import Any

from starlette.responses import Response

from transit_redis import Conflict, Invalid, NotGranted, TooLarge
from transit_redis.client.operations import run
from transit_worker.presentation.json_input import read_json
from transit_worker.presentation.process_lookup import find_process
from transit_worker.web.errors import http_error_for
from transit_worker.web.option_grants import task_for
from transit_worker.web.pages.rendering import redirect, render, return_path
from transit_worker.web.request import RequestContext


def chosen_action(context: RequestContext, known: Container[str]) -> str:
    if (action := context.form.get("action", "")) not in known:
        raise Invalid(f"There is no action {action!r:.40} here.")
    return action


def go_back(context: RequestContext, notice: str) -> Response:
    return redirect(context, context.url(return_path(context)), notice)


def form_key(context: RequestContext) -> str | None:
    """Returns the form's idempotency key, so that a double click or a reload adds nothing."""
    once = context.form.get("once")
    return once and f"form {context.principal or ''} {once}"


def on_queue(context: RequestContext) -> Response:
    name = context.form.get("name", "")
    action = chosen_action(context, ("pause", "resume", "delete"))
    if action == "delete":
        context.app.delete_queue(name)
        return redirect(context, context.url("/"), f"The queue {name!r} is deleted.")
    if action == "pause":
        context.app.pause(name)
        return go_back(context, f"The queue {name!r} is paused. Running jobs will finish.")
    context.app.resume(name)
    return go_back(context, f"The queue {name!r} has resumed.")


def on_job(context: RequestContext) -> Response:
    job, form = context.app.job(context.subject), context.form
    action = chosen_action(context, ("retry", "cancel", "delete", "signal", "resolve"))
    if action == "retry":
        job.retry(form.get("from_step"))
        return go_back(context, "The job will run again.")
    if action == "signal":
        value = json_field(context, "value", object, "a value")
        job.signal(form.get("name", "").strip(), value, form_key(context))
        return go_back(context, "The signal is sent.")
    if action == "resolve":
        error = form.get("error", "").strip()
        if bool(error) == bool(form.get("result", "").strip()):
            raise Invalid("Give either a result or an error. For no result, give null.")
        if error:
            job.resolve(error=error)
        else:
            job.resolve(result=json_field(context, "result", object, "a value"))
        return go_back(context, "The outcome is recorded.")
    if action == "cancel":
        return go_back(
            context, "The job is cancelled." if job.cancel() else "The job had already finished."
        )
    job.delete()
    return redirect(context, context.url("/jobs"), "The job is deleted.")


def on_process(context: RequestContext) -> Response:
    ref = run(find_process(context.app, context.subject))
    action = chosen_action(context, ("retry", "discard", "retire"))
    if action == "retry":
        ref.retry()
        return go_back(context, "The process will try its input again.")
    if action == "retire":
        return go_back(
            context,
            "The process has retired." if ref.retire() else "The process had already retired.",
        )
    # A discard always names a position, so a second click or a stale page drops no other input.
    if (position := json_field(context, "position", int, "a number")) is None:
        raise Invalid("Say which input to discard, by its position.")
    ref.discard(position)
    return go_back(context, f"Input {position:,} is discarded.")


def acknowledge_loss(context: RequestContext) -> Response:
    context.app.realm.init()
    return go_back(context, "The loss is acknowledged.")


def json_field(context: RequestContext, name: str, kind: Any, what: str) -> Any:
    if not (text := context.form.get(name, "").strip()):
        return None
    try:
        value = read_json(text)
    except ValueError as error:
        raise Invalid(f"{name} must be {what}, in JSON: {error}.") from None
    if not isinstance(value, kind):
        raise Invalid(f"{name} must be {what}, not {text:.80}.")
    return value


def enqueue_form(context: RequestContext) -> Response:
    return render(
        context, "enqueue.html", given=context.query, problem="", once=secrets.token_hex()
    )


async def enqueue(context: RequestContext) -> Response:
    form = context.form
    try:
        options = {
            "queue": form.get("queue", "").strip() or None,
            "key": form.get("key"),
            "delay": json_field(context, "delay", int | float, "seconds"),
            "priority": json_field(context, "priority", int, "a whole number"),
            "idempotency_key": form_key(context),
        }
        chosen = {name: value for name, value in options.items() if value is not None}
        task = await task_for(context.app, form.get("task", "").strip(), chosen)
        args = json_field(context, "args", list, "an array") or []
        kwargs = json_field(context, "kwargs", dict, "an object") or {}
        job = await task.aenqueue(*args, **kwargs)
    except (Conflict, Invalid, NotGranted, TooLarge) as error:
        http_error, once = http_error_for(context.app, error), secrets.token_hex()
        problem = http_error.message
        if isinstance(error, Conflict):
            problem = "This form has enqueued another job already. Send it again to add this one."
        return render(
            context, "enqueue.html", http_error.status, given=form, problem=problem, once=once
        )
    if await context.app.principals.amay("read", queue=task.spec.queue):
        return redirect(context, context.url("/jobs/", job.id), "The job is enqueued.")
    return redirect(context, context.url("/enqueue"), f"The job is enqueued: {job.id}")
