"""Combines a task's declaration with the options of a job that was enqueued by name.

A caller that lacks the task marks the job's header with the options that it chose: see
`job_records.write_header`. A worker that has the task then works out the header, the keys and the
queue that a caller with the task would have given the job.
"""

import contextlib
import enum
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from transit_redis.core import flow_control, job_records, limits, options
from transit_redis.core.errors import Invalid
from transit_redis.core.functions.signatures import Signature
from transit_redis.core.job_records import BY_NAME, CALLER_OPTIONS, Header, Record
from transit_redis.core.options import DEFAULT_QUEUE, Checked


class Level(enum.IntEnum):
    """How much a task declares that a caller would apply. Redis stores these numbers."""

    UNMET = -1
    """The task declares nothing, and the worker has seen no job by name of it. Callers may spread
    such jobs, which are still listed in case a deploy is about to add a declaration."""
    NOTHING = 0
    QUEUE_ONLY = 1
    OPTIONS = 2
    ORDER = 3
    """The task's jobs take key slots, so the order of their admission matters."""

    @classmethod
    def of(cls, declared: Checked) -> "Level":
        if any(map(declared.get, ("key", "concurrency", "debounce"))):
            return cls.ORDER
        if any(declared.get(name) for name in CALLER_OPTIONS if name != "queue"):
            return cls.OPTIONS
        return cls.NOTHING if queue_of(declared) == DEFAULT_QUEUE else cls.QUEUE_ONLY

    def applies_in(self, queue: str) -> bool:
        """Whether a job by name in this queue may need anything from the declaration."""
        return self > Level.QUEUE_ONLY or (self is Level.QUEUE_ONLY and queue == DEFAULT_QUEUE)


def queue_of(checked: Checked) -> str:
    queue: str = checked.get("queue", DEFAULT_QUEUE)
    return queue


def needs_arguments(declared: Checked) -> bool:
    """Whether any key of a task's jobs is computed from their arguments."""
    return (
        declared.get("unique") is True
        or any(callable(declared.get(name)) for name in ("key", "unique", "rate_key"))
        or limits.needs_arguments(declared.get("limits") or ())
    )


class Admission(NamedTuple):
    """How a job by name is to be admitted again."""

    header: bytes
    keys: bytes
    """The line of flow control keys, or nothing if the header has no rules."""
    queue: str
    is_controlled: bool
    """Whether the job must be in the partition that decides flow control."""
    borrows_from: str = ""
    """The task's own queue, if an untrusted caller's job gets the task's rate or unique key."""


class JobByName:
    """A stored job by name, with its task's declaration."""

    def __init__(self, record: Record, declared: Checked, *, is_first_run: bool) -> None:
        self._record = record
        self._header = Header.read(record.header)
        self._mark: dict[str, Any] = self._header.options[BY_NAME]
        self._declared = declared
        self._stored_keys = job_records.keys_of(record.admission)
        self._chosen = self._chosen_options()
        self._inherited = _inherited(declared, self._chosen)
        self._is_first_run = is_first_run

    def _chosen_options(self) -> dict[str, Any]:
        """Returns the options that the caller gave, with each key as the value that it came to."""
        chosen = {**self._header.options, "after": range(self._header.rules.inputs)}
        del chosen[BY_NAME]
        chosen |= {name: self._mark[name] for name in CALLER_OPTIONS if name in self._mark}
        if chosen.get("on_failure"):
            chosen["on_failure"] = self._header.options["on_failure"]
        key, unique_key, last = self._stored_keys
        rate_key, stored_limits = limits.split_off(last)
        if chosen.get("limits"):
            chosen["limits"] = stored_limits
        for name, stored in (("key", key), ("unique", unique_key), ("rate_key", rate_key)):
            if chosen.get(name):
                chosen[name] = stored if name == "unique" else flow_control.read_key(stored)
        return chosen

    @property
    def inherits_nothing(self) -> bool:
        """Whether the caller has overridden all that the task declares."""
        return not self._inherited

    @property
    def needs_arguments(self) -> bool:
        return needs_arguments(self._inherited)

    def unchanged_header(self) -> bytes:
        """Returns the job's header, without the mark of a job by name."""
        return job_records.with_mark(self._record.header, None)

    def admission(
        self, signature: Signature, args: Sequence[Any], kwargs: Mapping[str, Any], margin: int
    ) -> Admission:
        """Applies the declaration. Raises `Invalid` if a key function fails.

        `margin` is the milliseconds by which the stored time of admission may be early.
        """
        merged = {**self._inherited, **self._chosen}
        queue, rules, keys = queue_of(merged), flow_control.Rules.of(merged), b""
        if rules:
            keys = flow_control.Keying(signature, queue, merged).line(args, kwargs)
            if self._chosen.get("unique"):
                key, _, rate_key = job_records.keys_in(keys.decode())
                keys = f"{key}\t{self._chosen['unique']}\t{rate_key}\n".encode()
        chosen = self._chosen | self._instants(merged, margin)
        header = job_records.write_header(self._header.task, self._inherited, chosen)
        is_shared = any(map(self._inherited.get, ("unique", "rate", "limits")))
        return Admission(
            header,
            keys,
            queue,
            flow_control.is_controlled(merged),
            queue_of(self._declared) if is_shared and self._mark.get("untrusted") else "",
        )

    def admission_unread(self, code: str, margin: int) -> Admission:
        """Applies the declared queue and `on_failure`, since `code` cannot read the arguments.

        A worker of that queue then fails the job, or leaves it for a worker with other code. The
        job stays marked, so that the other worker applies the rest.
        """
        queue = queue_of({**self._inherited, **self._chosen})
        instants = self._instants(self._chosen, margin)
        header = self.header_for_failing(instants)
        mark = self._mark | {name: at for name, at in instants.items() if name in self._mark}
        mark |= {"queue": queue, "tried": [*self._mark.get("tried", ()), code]}
        keys = "\t".join(self._stored_keys) + "\n" if job_records.has_rules(header) else ""
        return Admission(
            job_records.with_mark(header, mark), keys.encode(), queue, any(self._stored_keys)
        )

    def header_for_failing(self, instants: Checked | None = None) -> bytes:
        """Returns the job's header with the declared `on_failure`, and no other declared option."""
        declared = {"on_failure": self._inherited.get("on_failure")}
        chosen = {**self._chosen, **(instants or {})}
        return job_records.with_mark(
            job_records.write_header(self._header.task, declared, chosen), self._mark
        )

    def _instants(self, merged: Checked, margin: int) -> dict[str, str | None]:
        """Returns `start` and `expires` as instants that count from the first admission."""
        if not self._is_first_run:
            return {"start": None, "expires": None}
        admitted_at = job_records.admitted_at_of(self._record.admission)
        start, expires = merged.get("start"), merged.get("expires")
        return {
            "start": start and str(job_records.resolve(start, admitted_at + margin)),
            "expires": expires and str(job_records.resolve(expires, admitted_at)),
        }


def _inherited(declared: Checked, chosen: Checked) -> dict[str, Any]:
    """Returns the declared options that the caller has neither overridden nor contradicted."""
    inherited: dict[str, Any] = {}
    for name in CALLER_OPTIONS:
        is_default = not declared.get(name) or (name, declared[name]) == ("queue", DEFAULT_QUEUE)
        if name not in chosen and not is_default:
            with contextlib.suppress(Invalid):
                options.merge({**inherited, name: declared[name]}, chosen)
                inherited[name] = declared[name]
    return inherited
