"""Checks the flow-control options and `after`, and turns them into the text that scripts read.

Flow control is `key`, `concurrency`, `rate`, `rate_key`, `limits`, `unique` and `debounce`. Redis
enforces it: see `lua/flow_control/`.
"""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from transit_redis.core import limits
from transit_redis.core.errors import Invalid, NotFound, TooLarge
from transit_redis.core.functions.signatures import Signature
from transit_redis.core.ids import EntryId, Location, is_pid
from transit_redis.core.key_functions import key_of
from transit_redis.core.values.sizes import short_repr

CONTROL_PARTITION = 0
"""Keys, rates and unique jobs can be combined in any way, so one partition decides them all."""
MAX_AFTER = 20_000
_DEPENDENCIES_PER_LINE = 250


def check_rate(name: str, rate: object) -> int:
    """Parses the option `rate`, and returns the microseconds between two starts."""
    if (interval := limits.interval_of(name, rate)) < 1:
        raise Invalid(
            f"{name} must be from one a year to a million a second, not {short_repr(rate)}."
        )
    return math.ceil(round(interval, 6))


def check_after(name: str, jobs: Any) -> tuple[EntryId, ...]:
    """Returns the ids of the dependencies, given one job or job id, or an iterable of them."""
    is_one = isinstance(jobs, str) or hasattr(jobs, "id") or not isinstance(jobs, Iterable)
    found = []
    for job in [jobs] if is_one else jobs:
        text: Any = getattr(job, "id", job)
        try:
            if not isinstance(text, str) or is_pid(text):
                raise NotFound
            found.append(EntryId.parse(text))
        except (NotFound, Invalid):
            raise Invalid(f"{name} takes jobs or their ids, not {short_repr(job)}.") from None
        if len(found) > MAX_AFTER:
            raise TooLarge(
                f"A job may come after at most {MAX_AFTER:,} others. Gather them in stages, "
                "with a job for each group and a last job after those."
            )
    return tuple(found)


def check_together(options: Mapping[str, Any]) -> None:
    """Raises `Invalid` if checked options contradict each other."""
    if options.get("rate_key") and "rate" not in options:
        raise Invalid("rate_key says which jobs share a rate. Give the rate too.")
    if options.get("debounce_max") and "debounce" not in options:
        raise Invalid("debounce_max is the longest that debounce puts a job off. Give both.")
    if not options.get("debounce"):
        return
    if (options.get("debounce_max") or math.inf) < options["debounce"]:
        raise Invalid(
            "debounce_max is the longest that debounce puts a job off, so it cannot be less."
        )
    clashes = {
        "unique": "unique keeps the first arguments, and debounce the latest",
        "start": "debounce, delay and at each say when the job starts",
        "after": "a debounced job's arguments can change, and what it comes after cannot",
    }
    for option, why in clashes.items():
        if options.get(option):
            raise Invalid(f"These options cannot hold together: {why}.")
    if (options.get("concurrency") or 1) > 1:
        raise Invalid(
            "Debounced jobs with one key run one after another, so concurrency must be 1."
        )


class Rules(NamedTuple):
    """The flow-control part of a job's header, which the scripts read. The defaults mean none.

    Attributes:
        limit: How many jobs of the concurrency key may run at once.
        interval: The microseconds between two starts under the rate limit.
        inputs: How many dependencies the job has.
        debounced: 1 if the job is debounced.
        allow_failed: 1 if the job runs even when a dependency did not succeed.
        has_limits: 1 if the job has the option `limits`.
        latest_start: With `debounce_max`, by when the job is due, in the form of a header's
            `start`.
    """

    limit: int = 0
    interval: int = 0
    inputs: int = 0
    debounced: int = 0
    allow_failed: int = 0
    has_limits: int = 0
    latest_start: str = ""

    def __str__(self) -> str:
        return " ".join(map(str, self if self.has_limits or self.latest_start else self[:5]))

    @classmethod
    def read(cls, text: str) -> "Rules":
        fields = text.split()
        return cls(*map(int, fields[:6]), *fields[6:])  # type: ignore[arg-type]

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Rules | None":
        """Returns the rules for checked options, or None if the job is a plain one."""
        has_key = options.get("key") or options.get("debounce")
        rules = cls(
            options.get("concurrency") or int(bool(has_key)),
            options.get("rate") or 0,
            len(options.get("after") or ()),
            int(bool(options.get("debounce"))),
            int(options.get("allow_failed", False)),
            int(bool(options.get("limits"))),
            f"+{latest}"
            if options.get("debounce") and (latest := options.get("debounce_max"))
            else "",
        )
        return rules if rules.inputs or is_controlled(options) else None


def is_controlled(options: Mapping[str, Any]) -> bool:
    """Whether checked options have flow control, so that their jobs go to `CONTROL_PARTITION`."""
    return any(map(options.get, ("key", "concurrency", "debounce", "rate", "limits", "unique")))


def write_after(dependencies: Iterable[tuple[int, EntryId]]) -> str:
    """Encodes a job's dependencies, each given with its position in `after`.

    A line holds dependencies that are in the same queue and partition.
    """
    groups: dict[Location, list[str]] = {}
    for index, dependency in dependencies:
        groups.setdefault(dependency.location, []).append(f"{index}:{dependency.local}")
    return "\n".join(
        f"{location.suffix}\t{' '.join(entries[first : first + _DEPENDENCIES_PER_LINE])}"
        for location, entries in groups.items()
        for first in range(0, len(entries), _DEPENDENCIES_PER_LINE)
    )


def read_key(stored: str) -> str | None:
    """Returns the user's key from a stored concurrency key, or None if the user gave none."""
    return json.loads(stored[1:]) if stored.startswith("k") else None


class Keying:
    """Computes the concurrency key, unique key and rate key of each job of one task."""

    def __init__(self, signature: Signature, queue: str, options: Mapping[str, Any]) -> None:
        self._task = signature.name
        self._fingerprint = signature.fingerprint
        self._queue = queue
        self._options = options
        self._key, self._unique, self._rate_key = (
            key_of(name, options.get(name), signature) for name in ("key", "unique", "rate_key")
        )
        # A job by name has its caller's limits already written.
        chosen = options.get("limits") or ""
        self._limits = chosen if isinstance(chosen, str) else limits.writer(signature, chosen)

    def line(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bytes:
        """Returns the line that is stored before the job's payload, with its keys and its limits.

        A key's first letter gives its origin: "k" for the user's key, "t" for the task's name, "u"
        for `unique` and "d" for `debounce`.
        """
        options, task = self._options, self._task
        key = unique_key = rate_key = ""
        if self._key:
            key = "k" + self._key(args, kwargs)
        elif options.get("concurrency") or options.get("debounce"):
            key = "t" + task
        if options.get("debounce"):
            unique_key = f"d{task}\x1f{self._queue}\x1f{key}"
        elif options.get("unique"):
            own = (self._unique or self._fingerprint)(args, kwargs)
            unique_key = f"u{task}\x1f{own}"
        if options.get("rate"):
            rate_key = "k" + self._rate_key(args, kwargs) if self._rate_key else "t" + task
        rate_key += self._limits if isinstance(self._limits, str) else self._limits(args, kwargs)
        return f"{key}\t{unique_key}\t{rate_key}\n".encode()
