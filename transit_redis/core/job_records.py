"""Writes and reads the stored records of jobs. docs/reference/storage.md has the formats.

Other Python code reads these records only through the named fields here.
"""

import json
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from transit_redis.core import backoff, retry_rules, tracebacks
from transit_redis.core.flow_control import Rules
from transit_redis.core.options import Checked, start_of
from transit_redis.core.values import codec

_FLAG = {None: "", False: "0", True: "1"}
UNCHECKED = "raw"
"""The stored name of the option that marks a job whose sender had no signature to check it with."""
_WORKER_OPTIONS = ("retries", "backoff", "retry_on", "timeout", "headers", "scheduled", UNCHECKED)
_SEQUENCE_NUMBER_LENGTH = 17

BY_NAME = "by_name"
"""The option of a task of which an app has only the name, and the mark in its jobs' headers.

The mark has the `CALLER_OPTIONS` that the caller chose. A worker removes the mark when it applies
the task's declaration.
"""
_STORED_APART = ("key", "unique", "rate_key", "limits", "on_failure")
CALLER_OPTIONS = (
    *("queue", "priority", "start", "expires", "allow_failed"),
    *("concurrency", "rate", *_STORED_APART, "debounce", "debounce_max"),
)
"""The options that take effect as a job is admitted, and not as it is run."""
_SPLIT_FAILURE = b"\xc1"


class Record(NamedTuple):
    """The three parts of a job's record, each still in its stored form."""

    header: bytes
    admission: bytes
    """When the job was admitted, and its flow control keys: see `admitted_at_of` and `key_of`."""
    payload: bytes

    @classmethod
    def read(cls, text: bytes) -> "Record":
        """Raises `ValueError` if the record is corrupt."""
        header, admission, payload = text.split(b"\n", 2)
        return cls(header, admission, payload)


def admitted_at_of(admission: bytes) -> int:
    """Returns the instant in a `Record.admission`."""
    return int(admission.partition(b"\t")[0])


def results_of(admission: bytes) -> bytes | None:
    """Returns the dependency results that a claim has added to a `Record.admission`, if it has.

    They are joined as by `process_records.join`. See `lua/workflows/claimed_results.lua`.
    """
    match admission.split(b"\t", 4):
        case [_admitted_at, _key, _unique_key, _rate_key, escaped]:
            return escaped.replace(b"%0A", b"\n").replace(b"%25", b"%")
    return None


def key_of(admission: bytes) -> str:
    """Returns the stored form of the concurrency key in a `Record.admission`, or "" for none."""
    return admission.partition(b"\t")[2].partition(b"\t")[0].decode(errors="replace")


def keys_before(payload: bytes) -> list[str]:
    """Returns the flow control keys in the line that a client puts before a payload."""
    return keys_in(payload.partition(b"\n")[0].decode())


def without_keys(payload: bytes) -> bytes:
    """Removes the line of flow control keys that a client puts before a payload."""
    return payload.partition(b"\n")[2]


def write_header(task: str, declared: Checked, chosen: Checked) -> bytes:
    """Returns the first line of a job's record, from the task's options and the caller's.

    Options that say how a job is run, such as `retries`, are stored only if the caller chose them.
    Otherwise they come from the worker's own task, so that a deploy can correct them.
    """
    options = {**declared, **chosen}
    extras = {name: chosen[name] for name in _WORKER_OPTIONS if name in chosen}
    if declared.get(BY_NAME):
        # The scripts expect the mark to come first.
        mark = {name: chosen[name] for name in (*CALLER_OPTIONS, "untrusted") if name in chosen}
        mark |= {name: bool(mark[name]) for name in _STORED_APART if name in mark}
        extras = {BY_NAME: mark, **extras}
    if callable(extras.get("backoff")):
        extras["backoff"] = backoff.tabulate(extras["backoff"], options.get("retries"))
    if extras.get("retry_on") is not None:
        extras["retry_on"] = retry_rules.class_names(extras["retry_on"])
    if options.get("on_failure"):
        extras["on_failure"] = options["on_failure"]
    keep = options.get("keep")
    if keep is None and "keep" in chosen:
        extras["keep"] = None  # An empty field would leave the choice to the worker's task.
    fields = (
        task,
        str(options.get("priority") or ""),
        start_of(options),
        options.get("expires") or "",
        "" if keep is None else str(keep),
        _FLAG[options.get("at_most_once")],
        str(Rules.of(options) or ""),
        _write_extras(extras),
    )
    return "\t".join(fields).encode()


def task_of(header: bytes) -> str:
    return header.partition(b"\t")[0].decode(errors="replace")


def keys_in(line: str) -> list[str]:
    """Returns the concurrency key, the unique key and the rate key in a line of keys."""
    return line.removesuffix("\n").split("\t")


def keys_of(admission: bytes) -> list[str]:
    """Returns the three flow control keys in a `Record.admission`. An unused key is empty."""
    return keys_in(admission.decode().partition("\t")[2] or "\t\t")


def is_by_name(header: bytes) -> bool:
    """Returns whether a header is of a job by name whose declaration has not been applied."""
    return b'\t{"by_name":{' in header


def is_ready_at_once(header: bytes) -> bool:
    """Returns whether a job with no flow control needs nothing but a place in the ready list."""
    return header.partition(b"\t")[2].startswith(b"\t\t") and not is_by_name(header)


def with_mark(header: bytes, mark: Checked | None) -> bytes:
    """Returns a copy of a stored header with another mark of a job by name, or with none."""
    fields, _, stored = header.rpartition(b"\t")
    extras = {BY_NAME: None, **json.loads(stored or "{}")} | {BY_NAME: mark}
    if mark is None:
        del extras[BY_NAME]
    return fields + b"\t" + _write_extras(extras).encode()


def with_times(header: bytes, start: str, expires: str) -> bytes:
    """Returns a copy of a stored header with another start and another expiry."""
    task, priority, _, _, rest = header.split(b"\t", 4)
    return b"\t".join([task, priority, start.encode(), expires.encode(), rest])


def _write_extras(extras: Checked) -> str:
    return json.dumps(extras, separators=(",", ":")) if extras else ""


def has_failure_handler(header: bytes) -> bool:
    return b'"on_failure":[' in header


def has_rules(header: bytes) -> bool:
    """Returns whether the jobs with this header have a line of keys before their payloads."""
    return bool(header.split(b"\t")[6])


def with_start(header: bytes, instant: int) -> bytes:
    """Returns a copy of a stored header whose job is due at `instant`."""
    task, priority, _, rest = header.split(b"\t", 3)
    return b"\t".join([task, priority, b"%d" % instant, rest])


def without_start(header: bytes) -> bytes:
    """Returns a copy of a stored schedule's header whose job is due at once."""
    task, priority, _, rest = header.split(b"\t", 3)
    return b"\t".join([task, priority, b"", rest.replace(b'"start":"0"', b'"start":null', 1)])


class Header(NamedTuple):
    """The first line of a job's record: its task and its options."""

    task: str
    priority: int
    start: str
    """When the job is due, or "" for at once. See `resolve`."""
    expires: str
    """By when the job must have started, or "" for no deadline. See `resolve`."""
    options: Checked
    """The options that override those of the worker's task."""
    rules: Rules = Rules()

    @classmethod
    def read(cls, text: bytes) -> "Header":
        task, priority, start, expires, keep, once, rules, extras = text.decode().split("\t")
        options = json.loads(extras or "{}")
        if keep:
            options["keep"] = int(keep)
        if once:
            options["at_most_once"] = once == "1"
        return cls(task, int(priority or 0), start, expires, options, Rules.read(rules))

    @classmethod
    def read_leniently(cls, text: bytes) -> "Header":
        """Reads only the task of a corrupt header, so that its job can still say why it failed."""
        try:
            header = cls.read(text)
            for instant in (header.start, header.expires):
                resolve(instant, 0)
            return header
        except (ValueError, TypeError):
            return cls(text.partition(b"\t")[0].decode(errors="replace"), 0, "", "", {})


def resolve(instant: str, admitted_at: int) -> int:
    """Turns a header's `start` or `expires`, which may count from admission, into an instant."""
    return admitted_at + int(instant) if instant.startswith("+") else int(instant or admitted_at)


STARTED, UNSTARTED = 1, 2
"""Whether Redis has recorded the start of an `at_most_once` job: see `lua/lease/starts.lua`."""


class EntryState(NamedTuple):
    """The stored state of a queue entry. The defaults describe a new job in the ready list."""

    kind: str = "available"
    """`available`, `held`, `deferred` or `settled`."""
    instant: int = 0
    """When the lease expires if the entry is held, or when the entry is due if it is deferred."""
    token: str = ""
    """The holder's lease token."""
    generation: int = 0
    """A count that each claim raises."""
    run: int = 1
    attempts: int = 0
    failures: int = 0
    crashes: int = 0
    """How many attempts in a row have crashed."""
    once: int = 0
    """`STARTED` or `UNSTARTED` if the job was claimed as `at_most_once`, and otherwise 0."""
    claimed_at: int = 0
    worker: str = ""
    place: str = "ready"
    """The index that has the entry, such as `ready`, `delayed` or a `WaitList`."""
    ticket: str = ""
    """The entry's sequence number in its wait list. See also `process_records.DiscardedInputs`."""
    status: str = ""
    """How a settled job ended."""
    cause: str = ""
    """Why the attempt ended: see `Cause`."""
    ended_at: int = 0
    forget_at: int = 0
    phase: str = ""
    """How far a job has come with its journal: see `steps.rules.Phase`."""
    began_at: int = 0
    """When the attempt began, if it has been suspended since."""
    report: bytes = b""
    """The attempt's `TIMING`, then its result or its `Failure`."""

    @classmethod
    def read(cls, text: bytes, *, is_past: bool = False) -> "EntryState":
        """Parses a stored state. `is_past` says that the state is from an attempt history."""
        if not text:
            return cls()
        line, _, report = text.partition(b"\n")
        fields: list[Any] = line.decode(errors="replace").split("\t")
        if len(fields) == _PHASE:  # Only a job with steps has the last two.
            fields += "", 0
        for index in _NUMBER_FIELDS:
            fields[index] = int(fields[index])
        # What follows the state of a job that is still leased is an early outcome.
        is_leased = fields[_PLACE] == "leases" and not is_past
        return cls._make([*fields, b"" if is_leased else report])


_PLACE = EntryState._fields.index("place")
_PHASE = EntryState._fields.index("phase")
_NUMBER_FIELDS = [index for index, default in enumerate(EntryState()) if isinstance(default, int)]


def is_settled(state: bytes) -> bool:
    """Returns whether a stored state is that of a finished job, without reading all of it."""
    return state.startswith(b"settled")


def read_history(text: bytes) -> Iterator[EntryState]:
    """Yields the states in an attempt history, oldest first."""
    position = 0
    while position < len(text):
        body = text.index(b" ", position) + 1
        position = body + int(text[position:body])
        yield EntryState.read(text[body:position], is_past=True)


def current_progress(text: bytes, state: EntryState) -> bytes:
    """Returns the value in a stored progress record, or nothing if an earlier attempt set it."""
    attempt, _, value = text.partition(b"\n")
    return value if attempt.startswith(b"%d %d " % (state.run, state.attempts)) else b""


class Cause(NamedTuple):
    """Why an attempt ended. Only the kinds `after` and `denied` have further fields."""

    kind: str
    dependency_status: str = ""
    """For `after`: how the dependency that did not succeed ended."""
    dependency_id: str = ""
    right: str = ""
    """For `denied`: the right that the worker's principal lacks in `scope`."""
    scope: str = ""

    @classmethod
    def read(cls, text: str) -> "Cause":
        kind, _, details = text.partition(" ")
        first, _, second = details.partition(" ")
        if kind == "denied":
            return cls(kind, right=first, scope=second)
        return cls(kind, dependency_status=first, dependency_id=second)


class WaitList(NamedTuple):
    """The name of a wait list, such as `task:resize`, `key:k7` or `high`."""

    kind: str
    subject: str
    """The task or the key that the entries wait for, or "" if the kind has none."""

    @classmethod
    def read(cls, name: str) -> "WaitList":
        kind, _, subject = name.partition(":")
        return cls(kind, subject)

    @property
    def channel(self) -> str:
        """The outbox channel that the entries are held back for, or "" if they are not."""
        return self.subject.partition(" ")[2] if self.kind == "outbox" else ""


def read_index_member(index: str, member: bytes) -> tuple[bytes, list[bytes]]:
    """Returns the part of a sorted set's member that gives its order, and the local ids in it."""
    if index in ("lines", "gated"):
        wait_list, _, rest = member.rpartition(b"\1")
        return member, [rest if wait_list == b"inputs" else rest[_SEQUENCE_NUMBER_LENGTH:]]
    if member.startswith(b"*"):  # The name of a shared lease, and then its ids.
        name, *held = member.split()
        return name, held
    # Jobs that finished together share one member, in which "a[01]b" stands for "a0b a1b".
    words, ids = member.split(b" "), []
    for word in words:
        before, _, rest = word.partition(b"[")
        digits, _, after = rest.partition(b"]")
        ids += [b"%b%c%b" % (before, digit, after) for digit in digits] or [word]
    return words[0], ids


class Failure(NamedTuple):
    """The error that ended an attempt."""

    type: str
    message: str
    traceback: str
    class_path: str = ""
    """The module and qualified name of the exception's class, if a handler raised one."""


TIMING = struct.Struct("<ff")
"""The start of a report: the seconds from claim to start, and from start to end. The result or the
failure follows."""


def ending(status: str) -> str:
    """Returns the words that say how a job ended, to follow the job's name in a sentence."""
    words = {
        "failed": "failed",
        "expired": "had not started by its deadline",
        "unknown": "had been forgotten, or never existed",
    }
    return words.get(status, f"was {status}")


def write_failure(waited: float, ran: float, failure: Failure) -> bytes:
    """Returns the report of a failed attempt. `waited` and `ran` are the seconds of `TIMING`.

    The traceback's frames come last, apart from the rest, so that Redis can store them once.
    """
    frames, texts = tracebacks.split(failure.traceback, failure.message)
    summary = codec.encode([failure.type, failure.message, texts, failure.class_path])
    start = b"%b%b%d:" % (TIMING.pack(waited, ran), _SPLIT_FAILURE, len(summary))
    return start + summary + (codec.encode(frames) if frames else b"")


def read_failure(state: EntryState) -> Failure | None:
    """Returns the failure in a state's report, if the report has one.

    A listing reads no frames, so the traceback of a listed job has only its messages.
    """
    body = state.report[TIMING.size :]
    if not body or state.status == "succeeded":
        return None
    if body.startswith(_SPLIT_FAILURE):
        digits, _, rest = body[1:].partition(b":")
        summary, frames = rest[: int(digits)], rest[int(digits) :]
        kind, message, texts, class_path = codec.decode(summary)
        traceback = tracebacks.join(codec.decode(frames) if frames else [], texts, message)
        return Failure(kind, message, traceback, class_path)
    failure = Failure(*codec.decode(body))
    # Format 1 has `Abort` and the like under a module that no longer exists. Django imports them.
    class_path = failure.class_path.replace("transit_redis.api.context.", "transit_redis.")
    return failure._replace(class_path=class_path)
