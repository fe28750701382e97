"""Parses the entries of a mailbox stream, and decides what each is to become."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import msgspec

from transit_redis.api.definitions.definition import Definition
from transit_redis.api.jobs.task import Task
from transit_redis.api.runtime import Runtime
from transit_redis.core import exception_reports, job_records, json_options, options
from transit_redis.core.errors import Invalid
from transit_redis.core.functions.signatures import Signature
from transit_redis.core.ids import Location, checked_task_name
from transit_redis.core.job_records import BY_NAME, Failure
from transit_redis.core.values import packing
from transit_redis.core.values.flattening import MAX_BYTES
from transit_redis.store import batches, mailbox_streams
from transit_redis.store.jobs.enqueueing import EnqueueSpec
from transit_redis.store.mailbox_streams import Entry, Group

MALFORMED_TASK = "transit.malformed_entry"
"""The task name of the failed job that stands for an entry which could not be admitted."""

_JOB_FIELDS = ("task", "args", "kwargs", "options")
_MESSAGE_FIELDS = ("process", "method", "args", "kwargs", "options")
_MESSAGE_OPTIONS = ["delay", "at", "idempotency_key"]
_JOB_OPTIONS = [
    *_MESSAGE_OPTIONS,
    *("priority", "expires", "retries", "backoff", "timeout", "keep", "at_most_once"),
    *("key", "concurrency", "debounce", "debounce_max", *json_options.REALM_WIDE),
]
_NO_ARGS, _NO_KWARGS = list[Any](), dict[str, Any]()
_FIELDS_SHOWN, _BYTES_SHOWN = 10, 4096
_TASKS_REMEMBERED = 1024

_encode_plain = Signature("the entry").encode
_read_array = msgspec.json.Decoder(list[Any]).decode
_read_object = msgspec.json.Decoder(dict[str, Any]).decode


class KeyedJob(NamedTuple):
    """A job with an idempotency key, which only the partition of that key can admit."""

    entry: Entry
    spec: EnqueueSpec
    payload: bytes


class Message(NamedTuple):
    """A message whose process has yet to be looked up."""

    entry: Entry
    process: str
    method: str
    args: list[Any]
    kwargs: dict[str, Any]
    options: dict[str, Any]


Item: TypeAlias = Group | KeyedJob | Message


class _Route(NamedTuple):
    """How the entries with one task name and one text of options become jobs."""

    task: Task[..., Any]
    by_name: Task[..., Any]
    """The same without the task's declaration, for a job whose keys cannot be computed."""
    location: bytes


def malformed(entry: Entry, error: BaseException) -> Group:
    """Returns the failed job for an entry. Its keyword arguments show the entry's fields."""
    entry_id, flat = entry
    shown = [
        each[:_BYTES_SHOWN].decode(errors="backslashreplace") for each in flat[: 2 * _FIELDS_SHOWN]
    ]
    reason = exception_reports.message_of(error)
    message = f"The entry {entry_id.decode()} of the mailbox stream was not admitted. {reason}"
    return Group(
        "malformed",
        job_records.write_failure(0, 0, Failure(type(error).__name__, message, "")),
        job_records.write_header(MALFORMED_TASK, {}, {}),
        [entry_id],
        [_encode_plain((), dict(zip(shown[::2], shown[1::2], strict=True)))],
    )


def _text(name: str, value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        raise Invalid(f"Its field {name} is not UTF-8.") from None


def _json(name: str, text: bytes | None) -> Any:
    if text is None:
        return _NO_ARGS if name == "args" else _NO_KWARGS
    try:
        return _read_array(text) if name == "args" else _read_object(text)
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
        what = "an array" if name == "args" else "an object"
        raise Invalid(f"Its field {name} must be {what} in JSON: {error}.") from None


def _payload(args: list[Any], kwargs: dict[str, Any]) -> bytes:
    """Encodes arguments that came from JSON. Most are flat already, and need no inspection."""
    try:
        payload = packing.pack((args, kwargs))
    except (OverflowError, RecursionError):
        return _encode_plain(args, kwargs)
    return payload if len(payload) <= MAX_BYTES else _encode_plain(args, kwargs)


def _fields(flat: Sequence[bytes]) -> dict[str, bytes]:
    fields = {
        name.decode(errors="replace"): value
        for name, value in zip(flat[::2], flat[1::2], strict=True)
    }
    known = _MESSAGE_FIELDS if "process" in fields else _JOB_FIELDS
    if 2 * len(fields) < len(flat):
        raise Invalid("It has a field twice.")
    if ("task" in fields) == ("process" in fields) or ("process" in fields) != ("method" in fields):
        raise Invalid("It must have either the field task, or the fields process and method.")
    for name in fields.keys() - known:
        raise Invalid(f"It has the field {name!r:.80}. The fields are {', '.join(known)}.")
    return fields


class Parser:
    """Parses the entries of one queue's stream. It calls users' key functions, which may block."""

    def __init__(self, runtime: Runtime, queue: str) -> None:
        self._runtime = runtime
        self._queue = queue
        self._route = functools.lru_cache(_TASKS_REMEMBERED)(self._make_route)

    def parse(self, entries: Sequence[Entry]) -> list[Item]:
        """Returns what the entries are to become, in order. Similar neighbours share a group."""
        items: list[Item] = []
        last_name, group = None, None
        for entry in entries:
            entry_id, flat = entry
            try:
                # Most entries have only these two fields, and the task of the entry before.
                is_simple = len(flat) == 4 and flat[0] == b"task" and flat[2] == b"args"
                if is_simple and group and flat[1] == last_name:
                    group.bodies.append(_payload(_json("args", flat[3]), _NO_KWARGS))
                    group.ids.append(entry_id)
                    continue
                item = self._parse_one(entry)
            except BaseException as error:  # Key functions and validators can raise anything.
                if isinstance(error, KeyboardInterrupt):
                    raise
                item, is_simple = malformed(entry, error), False
            previous = items[-1] if items else None
            if isinstance(item, Group) and isinstance(previous, Group) and item[:3] == previous[:3]:
                previous.ids.extend(item.ids)
                previous.bodies.extend(item.bodies)
            else:
                items.append(item)
            is_plain = (
                is_simple
                and isinstance(item, Group)
                and not self._route(flat[1], None).task.spec.has_rules
            )
            last_name, group = (
                (flat[1], items[-1]) if is_plain and isinstance(items[-1], Group) else (None, None)
            )
        return items

    def _parse_one(self, entry: Entry) -> Item:
        fields = _fields(entry[1])
        args, kwargs = _json("args", fields.get("args")), _json("kwargs", fields.get("kwargs"))
        if "process" in fields:
            chosen = self._options(fields.get("options"), _MESSAGE_OPTIONS)
            process, method = (_text(name, fields[name]) for name in ("process", "method"))
            return Message(entry, process, method, args, kwargs, chosen)
        task, by_name, location = self._route(fields["task"], fields.get("options"))
        payload = _payload(args, kwargs)
        try:
            payload = task.with_keys(payload)
        except Invalid:  # A worker then fails the job, as it would any such job by name.
            task, payload = by_name, by_name.with_keys(payload)
            location = Location(mailbox_streams.PARTITION, self._queue).suffix.encode()
        if task.spec.idempotency_key is not None:
            return KeyedJob(entry, task.spec, payload)
        return Group("job", location, task.spec.header, [entry[0]], [payload])

    def _options(self, text: bytes | None, allowed: list[str]) -> dict[str, Any]:
        chosen = json_options.read(_json("options", text))
        if chosen.pop("queue", self._queue) != self._queue:
            raise Invalid(
                f"The stream is for the queue {self._queue!r}, so no other can be chosen."
            )
        options.refuse_unknown(chosen, allowed)
        if self._runtime.settings.token:
            for name in chosen.keys() & json_options.REALM_WIDE:
                raise Invalid(
                    f"{name} can hold up the jobs of other queues, so in a secured realm only the "
                    "task can declare it."
                )
        if "idempotency_key" in chosen:
            key = options.checked_key("idempotency_key", chosen["idempotency_key"])
            chosen["idempotency_key"] = scoped_key(self._queue, key)
        return chosen

    def _make_route(self, name: bytes, options_text: bytes | None) -> _Route:
        task_name = checked_task_name("Its field task", _text("task", name))
        chosen: Mapping[str, Any] = self._options(options_text, _JOB_OPTIONS)
        # As for any job by name, only the default queue leaves the choice of queue to the task.
        if self._queue != options.DEFAULT_QUEUE:
            chosen = {**chosen, "queue": self._queue}
        unknown = Definition(task_name, Signature(task_name), {BY_NAME: True})
        by_name: Task[..., Any] = Task(self._runtime, unknown).using(**chosen)
        task = by_name
        if definition := self._runtime.catalog.find(task_name):
            task = Task(self._runtime, definition).using(**chosen).marked(is_checked=False)
        return _Route(
            task, by_name, Location(mailbox_streams.PARTITION, task.spec.queue).suffix.encode()
        )


def scoped_key(queue: str, key: str) -> str:
    """Returns an idempotency key that no caller outside a queue's stream has."""
    return f"mailbox {batches.key_name(queue, key)}"
