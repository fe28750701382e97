"""The options of `App.task` and `Task.using`: what users write, and its checked form."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, Protocol, TypeAlias, TypedDict

from transit_redis.core import limits, units
from transit_redis.core.errors import Invalid
from transit_redis.core.flow_control import check_after, check_rate, check_together
from transit_redis.core.ids import checked_name
from transit_redis.core.key_functions import Key, check_key
from transit_redis.core.limits import Limit
from transit_redis.core.retry_rules import RetryOn, check_retry_on
from transit_redis.core.units import Duration
from transit_redis.core.values.sizes import short_repr

DEFAULT_QUEUE = "default"
DEFAULT_RETRIES = 3
MAX_RETRIES = 1_000_000
MAX_KEY_LENGTH = 1024
NOT_GIVEN: Any = ...
"""The default of a parameter for which None is a value."""


class FailureHandler(Protocol):
    """The part of a `Task` that the option `on_failure` needs."""

    def as_failure_handler(self) -> list[str]: ...


class Options(TypedDict, total=False):
    """The options of a job, which `App.task` and `Task.using` take as keyword arguments.

    A duration is a number of seconds or a `timedelta`, and a `datetime` must have a time zone. A
    key is a string, an integer, a UUID, or a function that returns one of these. The function is
    called at each enqueue, and takes some of the task's parameters by name or all of them in order.

    Attributes:
        queue: The queue in which the job waits. The default is `"default"`.
        retries: How many more attempts the job gets after exceptions and timeouts. The default is
            3.
        backoff: The wait before a retry, as a duration or as a function of the failure's number,
            counted from 1. By default the wait doubles from 1 second to 1 hour, with up to 25%
            added at random.
        retry_on: The exception classes that are worth a retry, or a function that says whether an
            exception is. Any other exception fails the job at once. By default all are retried.
        on_failure: A task that is enqueued with a `Failure` when the job ends as failed or lost.
        timeout: The longest that one attempt may run. By default there is no limit.
        keep: How long the job can be read after it succeeds or is cancelled. The default is 1 hour,
            and 0 stores no result.
        at_most_once: Whether the job must never be started a second time. If such a job is
            interrupted, it ends as `lost`. The default is False.
        priority: A number from -100 to 100, by default 0. Jobs with a higher priority start first.
        delay: How long after the enqueue the job may first start.
        at: The time at which the job may first start. Give `delay` or `at`, not both.
        expires: The latest start of any attempt, as a `datetime` or as a duration from the enqueue.
        idempotency_key: A string that makes a repeated enqueue return the first job, even if that
            job has finished.
        unique: A key that only one unfinished job of the task may have. An enqueue with the same
            key returns that job. True makes a key of all the arguments.
        debounce: A duration that merges a burst of enqueues with the same `key` into one job. The
            job starts this long after the latest enqueue, with the latest arguments.
        debounce_max: The longest that `debounce` puts a job off, from its first enqueue.
        key: The concurrency key. Jobs of a queue that share a key run one at a time and in order,
            unless `concurrency` allows more.
        concurrency: How many jobs with the same `key` may run at once. Without a `key`, how many of
            the task's jobs in a queue may.
        rate: How often the task's jobs may start, across all workers, such as `"100/s"` or
            `"5/10s"`. The starts are evenly spaced.
        rate_key: A key that says which jobs share one `rate`, whatever their task.
        limits: `Concurrency` and `Rate` limits, all of which must allow the job to start.
        after: The jobs, or job ids, that must succeed before this job starts. Their results are in
            `CurrentJob.inputs`. Only `Task.using` takes this option.
        allow_failed: Whether the job starts once the jobs in `after` have ended, even if some did
            not succeed. The default is False.
    """

    queue: str
    retries: int
    backoff: Duration | Callable[[int], Duration] | None
    retry_on: RetryOn | None
    on_failure: FailureHandler | None
    timeout: Duration | None
    keep: Duration | None
    at_most_once: bool
    priority: int
    delay: Duration | None
    at: datetime | None
    expires: Duration | datetime | None
    idempotency_key: str | None
    unique: Key | bool | None
    debounce: Duration | None
    debounce_max: Duration | None
    key: Key | None
    concurrency: int | None
    rate: str | None
    rate_key: Key | None
    limits: Limit | Sequence[Limit] | None
    after: Any
    allow_failed: bool


Checked: TypeAlias = Mapping[str, Any]
"""The options that were given, in checked form.

Durations are milliseconds, and `delay` and `at` have become `start`. `start` and `expires` are
"+<duration>" or "<instant>", as they are stored.
"""


def checked_flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise Invalid(f"{name} must be True or False, not {short_repr(value)}.")
    return value


def checked_key(name: str, value: object) -> str:
    if not isinstance(value, str) or not 0 < len(value) <= MAX_KEY_LENGTH:
        raise Invalid(
            f"{name} must be a string of 1 to {MAX_KEY_LENGTH} characters, not {short_repr(value)}."
        )
    return value


def _on_failure(name: str, handler: Any) -> list[str]:
    if not hasattr(type(handler), "as_failure_handler"):
        raise Invalid(
            f"{name} must be a task that takes a Failure, not {short_repr(handler)}. Decorate the "
            "function with @app.task, or give app.named(<the task's name>)."
        )
    stored: list[str] = handler.as_failure_handler()
    return stored


def _delay(name: str, value: object) -> str:
    delay = units.millis(name, value)
    return f"+{delay}" if delay else ""


def _expires(name: str, value: object) -> str:
    if isinstance(value, datetime):
        return str(units.instant(name, value))
    return f"+{units.positive_millis(name, value)}"


def _not_a_limit(check: Callable[[str, Any], Any]) -> Callable[[str, Any], Any]:
    def checked(name: str, value: Any) -> Any:
        if isinstance(value, limits.Concurrency | limits.Rate):
            raise Invalid(f"Give a {type(value).__name__} to the option limits, and not to {name}.")
        return check(name, value)

    return checked


def _optional(check: Callable[[str, Any], Any]) -> Callable[[str, Any], Any]:
    return lambda name, value: None if value is None else check(name, value)


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "queue": checked_name,
    "retries": lambda name, value: units.whole_number(name, value, 0, MAX_RETRIES),
    "backoff": _optional(lambda name, wait: wait if callable(wait) else units.millis(name, wait)),
    "retry_on": check_retry_on,
    "on_failure": _optional(_on_failure),
    "timeout": _optional(units.positive_millis),
    "keep": _optional(units.millis),
    "at_most_once": checked_flag,
    "priority": lambda name, value: units.whole_number(name, value, -100, 100),
    "delay": _optional(_delay),
    "at": _optional(lambda name, value: str(units.instant(name, value))),
    "expires": _optional(_expires),
    "idempotency_key": _optional(checked_key),
    "unique": lambda name, key: (
        key if key is None or isinstance(key, bool) else check_key(name, key)
    ),
    "debounce": _optional(units.positive_millis),
    "debounce_max": _optional(units.positive_millis),
    "key": _optional(check_key),
    "concurrency": _optional(
        _not_a_limit(lambda name, value: units.whole_number(name, value, 1, limits.MOST_PERMITS))
    ),
    "rate": _optional(_not_a_limit(check_rate)),
    "rate_key": _optional(check_key),
    "limits": _optional(limits.check),
    "after": _optional(check_after),
    "allow_failed": checked_flag,
}

# Options of other job queues, and Transit's names for them.
_FROM_OTHER_QUEUES = {
    "countdown": "delay",
    "eta": "at",
    "max_retries": "retries",
    "time_limit": "timeout",
    "rate_limit": "rate",
    "depends_on": "after",
    "autoretry_for": "retry_on",
    "link_error": "on_failure",
}


def unknown_option(name: str, known: list[str]) -> Invalid:
    """Returns the error for an option that does not exist, which suggests the nearest one."""
    import difflib

    nearest = _FROM_OTHER_QUEUES.get(name) or next(
        iter(difflib.get_close_matches(name, known, 1)), None
    )
    advice = f"Did you mean {nearest!r}?" if nearest else f"The options are {', '.join(known)}."
    return Invalid(f"There is no option {name!r}. {advice}")


def refuse_unknown(given: Mapping[str, object], known: list[str]) -> None:
    for name in given:
        if name not in known:
            raise unknown_option(name, known)


def check(options: Mapping[str, Any], also: Sequence[str] = ()) -> Checked:
    """Validates the options that a user gave, and returns their checked form.

    `also` names options that the caller handles itself, so that one can be suggested for a misspelt
    option.
    """
    checked = {}
    for name, value in options.items():
        if name == "name":
            raise Invalid("A task's name is given in its decorator, and cannot be changed later.")
        if name not in _CHECKS:
            raise unknown_option(name, [*_CHECKS, *also])
        checked[name] = _CHECKS[name](name, value)
    if options.get("delay") is not None and options.get("at") is not None:
        raise Invalid("delay and at both say when the job starts. Give one of them.")
    if "delay" in checked or "at" in checked:
        delay, at = checked.pop("delay", None), checked.pop("at", None)
        checked["start"] = delay or at
    if checked.get("at_most_once") and checked.get("retries"):
        raise Invalid("An at_most_once job is never retried. Drop retries or at_most_once.")
    _check_expiry(checked)
    return checked


def merge(base: Checked, overrides: Checked) -> Checked:
    """Returns `base` with `overrides` applied. Raises `Invalid` if the options then conflict."""
    merged = {**base, **overrides}
    _check_expiry(merged)
    check_together(merged)
    return merged


def start_of(options: Checked) -> str:
    """Returns the job's earliest start as it is stored, or "" if the job may start at once."""
    return f"+{options['debounce']}" if options.get("debounce") else options.get("start") or ""


def _check_expiry(options: Checked) -> None:
    start, expires = start_of(options), options.get("expires") or ""
    comparable = start and expires and start.startswith("+") == expires.startswith("+")
    if comparable and int(expires) < int(start):
        raise Invalid("expires comes before the job's start, so it could never run. Make it later.")
