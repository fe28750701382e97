"""The endpoints of the HTTP API. `openapi.py` describes them."""

import json
import math
from collections.abc import Awaitable, Mapping, Sequence
from typing import Any, TypeVar

from starlette.responses import Response

from transit_redis import (
    Call,
    Invalid,
    Job,
    JobFailed,
    Reject,
    Retired,
    TransitError,
    Uncertain,
)
from transit_redis.client.operations import arun
from transit_redis.core import json_options, options
from transit_worker.presentation.formatting import plain
from transit_worker.presentation.json_input import read_json
from transit_worker.presentation.process_lookup import find_process
from transit_worker.web import openapi
from transit_worker.web.errors import HttpError, http_error_for
from transit_worker.web.option_grants import task_for
from transit_worker.web.request import RequestContext

T = TypeVar("T")


def reply(body: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(plain(body)) + "\n", status, headers, "application/json")


def error_response(http_error: HttpError) -> Response:
    body = {"error": http_error.name, "message": http_error.message, **http_error.details}
    return reply(body, http_error.status, http_error.headers)


def _fields(context: RequestContext, schema: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the fields of the JSON body that are not null. The library checks their values."""
    media_type = context.request.headers.get("content-type", "").partition(";")[0]
    if media_type.strip().lower() != "application/json":
        raise HttpError(415, "NotJson", "Send JSON, with 'Content-Type: application/json'.")
    try:
        body = read_json(context.body)
    except ValueError as error:
        raise Invalid(f"The body is not JSON: {error}.") from None
    if not isinstance(body, dict):
        raise Invalid(f"The body must be a JSON object, not {body!r:.80}.")
    if "idempotency_key" in body:
        raise Invalid("Give an idempotency key in the header Idempotency-Key.")
    for name in body.keys() - schema["properties"]:
        raise options.unknown_option(name[:80], list(schema["properties"]))
    fields = json_options.read(body)
    for name in schema["required"]:
        if name not in fields:
            raise Invalid(f"The body has no {name!r}.")
    return fields | {"idempotency_key": _key(context)}


def _arguments(fields: dict[str, Any]) -> tuple[Sequence[Any], dict[str, Any]]:
    args, kwargs = fields.pop("args", []), fields.pop("kwargs", {})
    if not isinstance(args, list):
        raise Invalid(f"args must be an array, not {args!r:.80}.")
    if not isinstance(kwargs, dict):
        raise Invalid(f"kwargs must be an object, not {kwargs!r:.80}.")
    return args, kwargs


def _key(context: RequestContext) -> str | None:
    """Returns the request's idempotency key, prefixed so that each principal has its own keys.

    The prefix is unambiguous, because no principal's name has a space.
    """
    key = context.request.headers.get("idempotency-key")
    if key is not None and not 0 < len(key) <= openapi.LONGEST_KEY:
        raise Invalid(f"An Idempotency-Key has 1 to {openapi.LONGEST_KEY} characters.")
    return key and f"http {context.principal or ''} {key}"


def _wait(context: RequestContext) -> float | None:
    """Returns the seconds in the `wait` parameter, or None if it is not given."""
    for name in context.query.keys() - {"wait"}:
        raise options.unknown_option(name[:80], ["wait"])
    if (text := context.query.get("wait")) is None:
        return None
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds <= context.limits.max_wait:
        raise Invalid(
            f"wait must be from 0 to {context.limits.max_wait:g} seconds, not {text!r:.40}. "
            "To wait for longer, ask again."
        )
    return seconds


async def _admit(
    context: RequestContext, admission: Awaitable[T], *, is_id_known: bool = False
) -> T:
    """Awaits a write. If its outcome is uncertain, says whether a repeat is safe."""
    try:
        return await admission
    except Uncertain as error:
        known = {"id": error.request.id} if is_id_known and error.request else {}
        if has_key := _key(context) is not None:
            advice = "Send the same request again: its Idempotency-Key prevents a duplicate."
        else:
            advice = "Sending it again may create a duplicate. An Idempotency-Key makes that safe."
        raise http_error_for(context.app, error, advice, safe_to_repeat=has_key, **known) from None


def _pending(context: RequestContext, path: str, identifier: str, **more: object) -> Response:
    body = {"id": identifier, "status": "pending", **more}
    return reply(body, 202, {"Location": context.url(path, identifier)})


async def _outcome(
    context: RequestContext,
    path: str,
    handle: Job[Any] | Call[Any],
    wait: float | None,
    *,
    is_new: bool,
) -> Response:
    """Waits for a job's or a call's result, and answers with it, its error, or 202 Pending."""
    if is_new and wait is None:
        return _pending(context, path, handle.id)
    try:
        async with context.waits.one():
            result = await handle.aresult(wait or 0)
    except TimeoutError:
        return _pending(context, path, handle.id)
    except TransitError as error:
        http_error = http_error_for(context.app, error, id=handle.id)
        # A caller would take an error here to mean that nothing was admitted, and would send again.
        if is_new and not isinstance(error, JobFailed | Reject | Retired):
            note = f"It was admitted, but its result could not be read ({http_error.name})."
            return _pending(context, path, handle.id, note=note)
        raise http_error from None
    return reply({"id": handle.id, "status": "succeeded", "result": result})


async def enqueue(context: RequestContext) -> Response:
    fields, wait = _fields(context, openapi.NEW_JOB), _wait(context)
    args, kwargs = _arguments(fields)
    task = await task_for(context.app, fields.pop("task"), fields)
    is_its_own = not task.may_get_earlier_job
    job = await _admit(context, task.aenqueue(*args, **kwargs), is_id_known=is_its_own)
    return await _outcome(context, "/api/results/", job, wait, is_new=True)


async def job_status(context: RequestContext) -> Response:
    return reply(await context.app.job(context.subject).ainfo())


async def job_result(context: RequestContext) -> Response:
    job = context.app.job(context.subject)
    return await _outcome(context, "/api/results/", job, _wait(context), is_new=False)


async def job_steps(context: RequestContext) -> Response:
    return reply({"steps": await context.app.job(context.subject).asteps()})


async def signal(context: RequestContext) -> Response:
    if context.query:
        raise Invalid("A signal takes no parameters.")
    fields = _fields(context, openapi.NEW_SIGNAL)
    if not isinstance(job_id := fields.pop("job"), str):
        raise Invalid(f"job must be a job's id, not {job_id!r:.80}.")
    await _admit(context, context.app.job(job_id).asignal(**fields))
    return reply({"id": job_id}, 202)


async def _send_or_call(context: RequestContext, *, wants_reply: bool) -> Any:
    fields = _fields(context, openapi.NEW_MESSAGE)
    (args, kwargs), method = _arguments(fields), fields.pop("method")
    if not isinstance(method, str):
        raise Invalid(f"method must be the name of a method, not {method!r:.80}.")
    ref = await arun(find_process(context.app, fields.pop("process")))
    ref = ref.using(**fields)
    return await _admit(context, (ref.acall if wants_reply else ref.asend)(method, *args, **kwargs))


async def send(context: RequestContext) -> Response:
    if context.query:
        raise Invalid("A message takes no parameters. To wait for a reply, post to /api/calls.")
    return reply(await _send_or_call(context, wants_reply=False), 202)


async def call(context: RequestContext) -> Response:
    wait = _wait(context)
    made = await _send_or_call(context, wants_reply=True)
    return await _outcome(context, "/api/calls/", made, wait, is_new=True)


async def call_result(context: RequestContext) -> Response:
    made = context.app.call(context.subject)
    return await _outcome(context, "/api/calls/", made, _wait(context), is_new=False)


async def process_status(context: RequestContext) -> Response:
    ref = await arun(find_process(context.app, context.subject))
    return reply(await ref.ainfo())


async def process_state(context: RequestContext) -> Response:
    ref = await arun(find_process(context.app, context.subject))
    return reply({"pid": ref.pid, "state": await ref.astate()})


async def description(context: RequestContext) -> Response:
    return reply(openapi.document(context.root, context.limits))
