"""The option `limits`: its two kinds of limit, and the text by which a job carries them.

Redis enforces them: see `lua/flow_control/limits.lua`.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, TypeAlias

from transit_redis.core import key_functions, units
from transit_redis.core.errors import Invalid
from transit_redis.core.functions.signatures import Signature
from transit_redis.core.ids import MAX_NAME_LENGTH, checked_name
from transit_redis.core.key_functions import Key, KeyOf
from transit_redis.core.values.sizes import short_repr

CONCURRENCY, RATE = "c", "r"
"""The stored letters for the two kinds of limit."""
MOST_PERMITS = 1_000_000
_MOST_LIMITS = 10
_YEAR = 366 * 86400 * 1e6
_SHORTEST_INTERVAL = 1e-6
_MOST_COST = 1e15
_BEFORE_LIMITER, _BEFORE_KEY, _BEFORE_TERMS = "\x1d", "\x1f", "\x1c"
_RATE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*/\s*(\d+(?:\.\d+)?)?\s*([a-z]+)\s*")
_SECONDS = {
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}


def interval_of(name: str, rate: object) -> float:
    """Parses a rate such as "100/s", and returns the microseconds that one unit of it takes."""
    match = _RATE.fullmatch(rate) if isinstance(rate, str) else None
    if not match or match[3] not in _SECONDS or not float(match[1]) or not float(match[2] or 1):
        raise Invalid(
            f"{name} must be like '100/s', '30/m', '5/10s', '1000/h' or '1/d', "
            f"not {short_repr(rate)}."
        )
    interval = float(match[2] or 1) * _SECONDS[match[3]] * 1e6 / float(match[1])
    if not _SHORTEST_INTERVAL <= interval <= _YEAR:
        bound = "at least one a year" if interval > _YEAR else "at most 10^12 a second"
        raise Invalid(f"{name} must be {bound}, not {short_repr(rate)}.")
    return interval


def describe_rate(interval: float) -> str:
    """Returns a rate that `interval_of` would turn into this interval."""
    for unit in "smhd":
        count = _SECONDS[unit] * 1e6 / interval
        if count > 0.5 and math.isclose(count, round(count), rel_tol=1e-12):
            return f"{round(count)}/{unit}"
    return f"1/{interval / 1e6:.12f}".rstrip("0").rstrip(".") + "s"


def _checked_amount(name: str, amount: object) -> float:
    if (
        isinstance(amount, bool)
        or not isinstance(amount, Real)
        or not 0 <= float(amount) <= _MOST_COST
    ):
        raise Invalid(f"{name} must be a number from 0 to 10^15, not {short_repr(amount)}.")
    return float(amount)


def _check_key_and_name(limit: "Limit") -> None:
    if limit.key is not None:
        key_functions.check_key("key", limit.key)
    if limit.name is not None:
        checked_name("A limit's name", limit.name)


@dataclass(frozen=True)
class Concurrency:
    """A limit on how many jobs run at once, for the option `limits`.

    A job counts only while an attempt at it runs, and not while it waits for a retry or a signal.

    Args:
        n: How many jobs may run at once, in all queues and on all workers.
        key: Gives each key a limit of its own. It is given like the option `key`.
        name: Tasks whose limits have the same name share that limit. `App.limits` changes a limit
            by its name. The default is the task's name followed by `:concurrency`.

    Raises:
        Invalid: An argument cannot be used.
    """

    n: int
    _: KW_ONLY
    key: Key | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        units.whole_number("A Concurrency", self.n, 1, MOST_PERMITS)
        _check_key_and_name(self)


@dataclass(frozen=True)
class Rate:
    """A limit on how often jobs start, for the option `limits`.

    Args:
        rate: A count and a period, such as `"20/s"` or `"90000/m"`, for all queues and workers.
        key: Gives each key a rate of its own. It is given like the option `key`.
        cost: How much of the count each start uses: a number, or a function that takes the task's
            arguments as a key function does. The default is 1.
        burst: How much of the count an unused rate saves up, to be used at once. The default is 1,
            which spaces the starts evenly.
        name: Tasks whose limits have the same name share that limit. `App.limits` changes a limit
            by its name. The default is the task's name followed by `:rate`.

    Raises:
        Invalid: An argument cannot be used.
    """

    rate: str
    _: KW_ONLY
    key: Key | None = None
    cost: float | Callable[..., float] = 1
    burst: float = 1
    name: str | None = None

    def __post_init__(self) -> None:
        interval_of("A Rate", self.rate)
        if _checked_amount("burst", self.burst) < 1:
            raise Invalid(f"burst must be at least 1, not {self.burst!r}.")
        if callable(self.cost):
            key_functions.check_key("cost", self.cost)
        else:
            _cost_text(self, "cost", self.cost)
        _check_key_and_name(self)


Limit: TypeAlias = Concurrency | Rate


def check(name: str, given: object) -> tuple[Limit, ...]:
    """Returns the limits of the option `limits`, given one or a list of them."""
    listed: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    for each in listed:
        if not isinstance(each, Concurrency | Rate):
            raise Invalid(f"{name} takes Concurrency and Rate objects, not {short_repr(each)}.")
    if len(listed) > _MOST_LIMITS:
        raise Invalid(f"A job may have at most {_MOST_LIMITS} limits, not {len(listed):,}.")
    for shared, count in Counter(each.name for each in listed if each.name).items():
        if count > 1:
            raise Invalid(f"Two of the job's limits are named {shared!r}. Give each its own name.")
    return tuple(listed)


def by_name(task: str, limits: Iterable[Limit]) -> dict[str, Limit]:
    """Returns a task's limits by their names. A second unnamed one of a kind gets a number."""
    named, unnamed = {}, Counter[str]()
    for limit in limits:
        name = limit.name
        if name is None:
            kind = "concurrency" if isinstance(limit, Concurrency) else "rate"
            unnamed[kind] += 1
            ending = f":{kind}{unnamed[kind] if unnamed[kind] > 1 else ''}"
            name = task[len(ending) - MAX_NAME_LENGTH :] + ending
        named[name] = limit
    return named


def needs_arguments(limits: Iterable[Limit]) -> bool:
    """Whether any of these limits computes its key or its cost from a job's arguments."""
    return any(callable(each.key) or callable(getattr(each, "cost", 1)) for each in limits)


def kind_and_terms(limit: Limit) -> tuple[str, float, float]:
    """Returns a limit's stored kind, its stored value and its burst."""
    if isinstance(limit, Concurrency):
        return CONCURRENCY, limit.n, 1
    return RATE, interval_of("A Rate", limit.rate), float(limit.burst)


def _cost_text(limit: Rate, what: str, cost: object) -> str:
    amount = _checked_amount(what, cost)
    if amount > 1 and amount * interval_of("A Rate", limit.rate) > _YEAR:
        raise Invalid(f"{what} is {amount:g}, which at {limit.rate} would take over a year.")
    return f"{amount:.12g}"


def writer(signature: Signature, limits: Iterable[Limit]) -> KeyOf:
    """Returns a function from a job's arguments to its limits, as the line of keys has them."""
    limiters: list[str | KeyOf] = []
    terms: list[str | KeyOf] = [_BEFORE_TERMS]
    for name, limit in by_name(signature.name, limits).items():
        kind, value, burst = kind_and_terms(limit)
        key = key_functions.key_of("key", limit.key, signature)
        limiters += f"{_BEFORE_LIMITER}{kind}{name}{_BEFORE_KEY}", key or ""
        if isinstance(limit, Concurrency):
            terms.append(f"{value};")
        else:
            terms += f"{value!r} {burst:.12g} ", _cost_of(limit, signature), ";"
    parts = limiters + terms

    def write(args: Sequence[Any], kwargs: Mapping[str, Any]) -> str:
        return "".join([each if isinstance(each, str) else each(args, kwargs) for each in parts])

    return write


def _cost_of(limit: Rate, signature: Signature) -> str | KeyOf:
    if not callable(limit.cost):
        return _cost_text(limit, "cost", limit.cost)
    return key_functions.computed(
        "cost", limit.cost, signature, lambda what, cost: _cost_text(limit, what, cost)
    )


def split_off(stored: str) -> tuple[str, str]:
    """Splits the last field of a line of keys into the rate key and what `writer` wrote."""
    rate_key, separator, rest = stored.partition(_BEFORE_LIMITER)
    return rate_key, separator + rest


def names_in(wait_list: str) -> list[str]:
    """Returns the names of the limits that a wait list is for."""
    limiters = wait_list.split(_BEFORE_LIMITER)[1:]
    return [each[1:].partition(_BEFORE_KEY)[0] for each in limiters if each]
