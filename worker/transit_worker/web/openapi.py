"""The HTTP API's description, in OpenAPI 3.1. Its request schemas also say which fields exist."""

import importlib.metadata
from typing import Any

from transit_redis import ProcessStatus, Status
from transit_worker.web.request import Limits

LONGEST_KEY = 255

Schema = dict[str, Any]


def _typed(kind: str | list[str], description: str = "", **more: Any) -> Schema:
    return {"type": kind, **({"description": description} if description else {}), **more}


def _object(required: str, description: str = "", /, **properties: Schema) -> Schema:
    return _typed("object", description, required=required.split(), properties=properties)


def _seconds(description: str) -> Schema:
    return _typed("number", f"Seconds {description}", minimum=0)


_TEXT, _COUNT, _MAYBE_TEXT = _typed("string"), _typed("integer"), _typed(["string", "null"])
_INSTANT = _typed("string", format="date-time")
_MAYBE_INSTANT = _typed(["string", "null"], format="date-time")
_KEY = ["string", "integer"]
_COMMON: dict[str, Schema] = {
    "args": _typed("array", "Positional arguments.", items={}),
    "kwargs": _typed("object", "Keyword arguments."),
    "delay": _seconds("before it may start."),
    "at": _INSTANT | {"description": "When it may start, in place of delay."},
}

NEW_JOB = _object(
    "task",
    task=_typed("string", "The task's name, such as tasks.add."),
    **_COMMON,
    queue=_typed("string", "By default the task's own if the server has its app, or 'default'."),
    priority=_typed("integer", "Higher goes first.", minimum=-100, maximum=100),
    expires=_typed(["number", "string"], "The latest start: seconds from now, or an instant."),
    retries=_typed("integer", minimum=0),
    backoff=_seconds("between attempts."),
    timeout=_seconds("that an attempt may take."),
    keep=_seconds("for which its result can be read."),
    at_most_once=_typed("boolean", "Never start it a second time."),
    key=_typed(_KEY, "Jobs of one key run one at a time, in order."),
    concurrency=_typed("integer", "How many of its key may run at once.", minimum=1),
    unique=_typed([*_KEY, "boolean"], "While a job with this key is unfinished, return that job."),
    debounce=_seconds("for which later arguments replace these."),
    debounce_max=_seconds("for which debounce may put it off in all."),
    rate=_typed("string", "Such as 100/s, across all workers."),
    rate_key=_typed(_KEY, "Which jobs share the rate."),
    after=_typed("array", "The ids of jobs that must succeed first.", items=_TEXT),
    allow_failed=_typed("boolean", "Those jobs need only finish."),
) | {"additionalProperties": False}

NEW_MESSAGE = _object(
    "process method",
    process=_typed("string", "A pid, or a process's name."),
    method=_typed("string", "The name of one of its methods."),
    **_COMMON,
) | {"additionalProperties": False}

NEW_SIGNAL = _object(
    "job name",
    job=_typed("string", "The job's id."),
    name=_typed("string", "The name that the job's handler waits for."),
    value={},
) | {"additionalProperties": False}

_STEP = _object(
    "id name kind status started_at",
    id=_TEXT,
    name=_TEXT,
    kind=_TEXT,
    status=_TEXT,
    tries=_COUNT,
    started_at=_INSTANT,
    finished_at=_MAYBE_INSTANT,
    due_at=_MAYBE_INSTANT,
    value={},
    error=_MAYBE_TEXT,
    traceback=_MAYBE_TEXT,
    job_id=_MAYBE_TEXT,
)

_ATTEMPT = _object(
    "run number worker started_at outcome",
    run=_COUNT,
    number=_COUNT,
    worker=_TEXT,
    started_at=_INSTANT,
    finished_at=_MAYBE_INSTANT,
    outcome=_TEXT,
    error=_MAYBE_TEXT,
    traceback=_MAYBE_TEXT,
)

_SCHEMAS = {
    "NewJob": NEW_JOB,
    "NewMessage": NEW_MESSAGE,
    "NewSignal": NEW_SIGNAL,
    "Signalled": _object("id", id=_TEXT),
    "Steps": _object("steps", steps=_typed("array", items=_STEP)),
    "Pending": _object(
        "id status",
        id=_TEXT,
        status={"const": "pending"},
        note=_typed("string", "Why the wait ended early, if it did."),
    ),
    "Result": _object("id status result", id=_TEXT, status={"const": "succeeded"}, result={}),
    "Receipt": _object(
        "pid position",
        pid=_TEXT,
        position=_typed(["integer", "null"], "Its place in the mailbox. Null if it is delayed."),
    ),
    "Job": _object(
        "id task queue status enqueued_at attempts",
        id=_TEXT,
        task=_TEXT,
        queue=_TEXT,
        status={"enum": list(Status)},
        priority=_COUNT,
        enqueued_at=_INSTANT,
        scheduled_at=_INSTANT,
        started_at=_MAYBE_INSTANT,
        finished_at=_MAYBE_INSTANT,
        waiting_for=_MAYBE_TEXT,
        progress={},
        error=_MAYBE_TEXT,
        traceback=_MAYBE_TEXT,
        attempts=_typed("array", items=_ATTEMPT),
    ),
    "Process": _object(
        "pid kind queue status admitted consumed",
        pid=_TEXT,
        kind=_TEXT,
        name=_MAYBE_TEXT,
        queue=_TEXT,
        status={"enum": list(ProcessStatus)},
        admitted=_COUNT,
        consumed=_COUNT,
        error=_MAYBE_TEXT,
        traceback=_MAYBE_TEXT,
    ),
    "State": _object("pid state", pid=_TEXT, state=_typed("object")),
    "Error": _object(
        "error message",
        error=_typed("string", "The error's name, such as NotGranted."),
        message=_typed("string", "What went wrong and what to do, for people to read."),
        id=_typed("string", "The job or the call, if there is or may be one."),
        safe_to_repeat=_typed("boolean", "For Uncertain: whether a repeat admits nothing twice."),
        status=_typed("string", "For JobFailed.", enum=["failed", "cancelled", "lost"]),
        type=_typed(["string", "null"], "For JobFailed and Reject: the class that was raised."),
        traceback=_typed(["string", "null"], "For JobFailed."),
        args=_typed("array", "For Reject: its arguments.", items={}),
    ),
}

_ERRORS = {
    400: "Invalid: correct the request. Nothing was changed.",
    401: "BadToken: the token is missing or unknown, or the realm is not secured.",
    403: "NotGranted: the principal lacks a grant. Also ReadOnly and CrossSite.",
    404: "NotFound: there is no such thing, or it has been forgotten.",
    408: "TooSlow: the body did not arrive in time.",
    409: "Conflict: the Idempotency-Key was used with other contents, or the job has finished.",
    410: "Retired: the process has ended for good.",
    413: "TooLarge: the body or a value is past a limit.",
    415: "NotJson: the Content-Type is not application/json.",
    422: "Reject: the process turned the call down, and changed nothing.",
    424: "JobFailed: the job failed, was cancelled or was lost.",
    429: "Full: Redis, the mailbox or the job has no room. Try again later.",
    500: "HistoryLost: Redis has lost data that this needs.",
    502: "Redis refuses the server, or cannot be used by it.",
    503: "Unavailable: Redis cannot be reached. Nothing was changed. Try again later.",
    504: "Uncertain: it may have taken effect. Repeat it if it had an Idempotency-Key.",
}
_ALWAYS = (400, 401, 403, 404, 500, 502, 503, 504)
_WITH_A_BODY = (408, 409, 413, 415, 429)
_OUTCOMES = {200: ("Result", "It succeeded."), 202: ("Pending", "Stored, with no result yet.")}


def _content(schema: str) -> Schema:
    return {"content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{schema}"}}}}


def _operation(
    name: str,
    summary: str,
    parameters: list[Schema],
    successes: dict[int, tuple[str, str]],
    errors: tuple[int, ...] = (),
    body: str = "",
) -> Schema:
    replies = {
        status: {"description": text, **_content(schema)}
        for status, (schema, text) in successes.items()
    }
    for status in sorted({*_ALWAYS, *errors, *(_WITH_A_BODY if body else ())}):
        replies[status] = {"description": _ERRORS[status], **_content("Error")}
    operation = {"operationId": name, "summary": summary, "parameters": parameters}
    if body:
        return {
            "post": operation
            | {"requestBody": {"required": True, **_content(body)}, "responses": replies}
        }
    return {"get": operation | {"responses": replies}}


def _parameter(name: str, place: str, description: str, schema: Schema) -> Schema:
    about = {"description": description, "required": place == "path"}
    return {"name": name, "in": place, **about, "schema": schema}


def _output_stream(its_id: Schema) -> Schema:
    about = "The id of the last event that the caller has had."
    resume = [
        _parameter("Last-Event-ID", "header", about, _TEXT),
        _parameter("after", "query", about, _TEXT),
    ]
    operation = _operation("jobOutput", "Follow what a job emits", [its_id, *resume], {})
    operation["get"]["responses"] |= {
        200: {
            "description": "An event for each chunk, and then the event `end` or `failure`.",
            "content": {"text/event-stream": {"schema": _TEXT}},
        },
        204: {"description": "The caller has had the event `end` already."},
    }
    return operation


def _paths(limits: Limits) -> Schema:
    longest = _typed("number", minimum=0, maximum=limits.max_wait)
    wait = _parameter("wait", "query", "Seconds to wait for the result.", longest)
    key = _parameter(
        "Idempotency-Key",
        "header",
        "For 24 hours, a repeat by the same principal admits nothing, and gives the first id.",
        _typed("string", minLength=1, maxLength=LONGEST_KEY),
    )
    its_id = _parameter("id", "path", "The whole id.", _TEXT)
    process = _parameter("process", "path", "A pid, or a process's name.", _TEXT)
    receipt = {202: ("Receipt", "The message is stored, and may not have been handled yet.")}
    return {
        "/api/jobs": _operation(
            "enqueue", "Enqueue a job", [key, wait], _OUTCOMES, (424,), "NewJob"
        ),
        "/api/jobs/{id}": _operation(
            "jobStatus", "Read a job's status", [its_id], {200: ("Job", "The job.")}
        ),
        "/api/results/{id}": _operation(
            "jobResult", "Read or await a job's result", [its_id, wait], _OUTCOMES, (424,)
        ),
        "/api/steps/{id}": _operation(
            "jobSteps", "Read a job's steps", [its_id], {200: ("Steps", "Oldest first.")}
        ),
        "/api/streams/{id}": _output_stream(its_id),
        "/api/signals": _operation(
            "signal",
            "Send a job a signal",
            [key],
            {202: ("Signalled", "The signal is stored, and may not have been taken yet.")},
            body="NewSignal",
        ),
        "/api/messages": _operation(
            "send", "Send a process a message", [key], receipt, (410,), "NewMessage"
        ),
        "/api/calls": _operation(
            "call", "Call a process", [key, wait], _OUTCOMES, (410, 422), "NewMessage"
        ),
        "/api/calls/{id}": _operation(
            "callResult", "Read or await a call's reply", [its_id, wait], _OUTCOMES, (410, 422)
        ),
        "/api/processes/{process}": _operation(
            "processStatus",
            "Read a process's status",
            [process],
            {200: ("Process", "The process.")},
            (410,),
        ),
        "/api/states/{process}": _operation(
            "processState",
            "Read a process's committed state",
            [process],
            {200: ("State", "Its state.")},
            (410,),
        ),
    }


def document(root: str, limits: Limits) -> Schema:
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Transit",
            "version": importlib.metadata.version("transit-redis"),
            "description": f"A request's body is JSON of up to {limits.max_body:,} bytes.",
        },
        "servers": [{"url": root}],
        "security": [{"token": []}, {}],
        "paths": _paths(limits),
        "components": {
            "schemas": _SCHEMAS,
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer", "description": "A principal's token."}
            },
        },
    }
