"""`App.limits`, by which an application or an operator changes limits while jobs wait."""

import builtins
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal
from uuid import UUID

from transit_redis.api.runtime import Runtime
from transit_redis.client.operations import Operation, arun, run
from transit_redis.core import key_functions, limits, units
from transit_redis.core.errors import Invalid, NotFound
from transit_redis.core.ids import checked_name
from transit_redis.core.units import Duration
from transit_redis.core.values.sizes import short_repr
from transit_redis.store import limits as stored_limits
from transit_redis.store.limits import StoredLimit

_VALUE_OF = {
    limits.CONCURRENCY: "a Concurrency, so its value is a whole number",
    limits.RATE: "a Rate, so its value is like '20/s'",
}


@dataclass(frozen=True)
class LimitInfo:
    """A limit, as `App.limits.list` describes it.

    Attributes:
        name: The limit's name.
        kind: `"concurrency"` or `"rate"`.
        value: The number of jobs, or the rate, that is in force.
        declared: The value in the code, which `value` differs from after `Limits.set`.
        burst: A rate's burst.
        running: How many jobs count towards a concurrency limit now, for all of its keys.
        held_until: When a hold on the whole limit ends, or None if there is none.
        held_keys: When the hold on each held key ends.
    """

    name: str
    kind: Literal["concurrency", "rate"]
    value: int | str
    declared: int | str
    burst: float = 1
    running: int = 0
    held_until: datetime | None = None
    held_keys: dict[str, datetime] = field(default_factory=dict)


class Limits:
    """Changes and lists the limits of the option `limits`, by their names. `App.limits` is one.

    A change is stored in Redis, and holds for all workers and for the jobs that are already
    waiting.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def set(self, name: str, value: int | str | None) -> None:
        """Gives a limit another value, for each of its keys. The change outlasts deploys.

        Args:
            name: The limit's name.
            value: A number of jobs for a `Concurrency`, or a rate such as `"20/s"` for a `Rate`.
                None goes back to the value in the code.

        Raises:
            NotFound: Neither this app nor any recent job has such a limit.
            Invalid: The value does not fit the limit.
        """
        run(self._set(name, value))

    async def aset(self, name: str, value: int | str | None) -> None:
        """The async form of `set`."""
        await arun(self._set(name, value))

    def hold(self, name: str, duration: Duration, key: str | int | UUID | None = None) -> None:
        """Lets no job under a limit start for a while, as after a service has answered 429.

        Running jobs go on. A hold that would end later stays in force.

        Args:
            name: The limit's name.
            duration: How long the hold lasts. 0 ends the hold that has the same `key`.
            key: The one key to hold. The default is all of the limit's keys.

        Raises:
            NotFound: Neither this app nor any recent job has such a limit.
            Invalid: A key is given for a limit that has none.
        """
        run(self._hold(name, duration, key))

    async def ahold(
        self, name: str, duration: Duration, key: str | int | UUID | None = None
    ) -> None:
        """The async form of `hold`."""
        await arun(self._hold(name, duration, key))

    def list(self) -> builtins.list[LimitInfo]:
        """Returns this app's limits and those that jobs have had in the last 30 days, by name."""
        return run(self._list())

    async def alist(self) -> builtins.list[LimitInfo]:
        """The async form of `list`."""
        return await arun(self._list())

    def _declared(self) -> dict[str, limits.Limit]:
        return {
            name: limit
            for task, definition in self._runtime.catalog.definitions.items()
            for name, limit in limits.by_name(task, definition.options.get("limits") or ()).items()
        }

    def _set(self, name: str, value: int | str | None) -> Operation[None]:
        stored = ""
        if isinstance(value, str) and "/" not in value:
            raise Invalid(
                f"A limit's value is a whole number or a rate like '20/s', not {short_repr(value)}."
            )
        if isinstance(value, str):
            stored = f"{limits.RATE}{limits.interval_of('A rate', value)!r}"
        elif value is not None:
            stored = (
                f"{limits.CONCURRENCY}{units.whole_number('value', value, 1, limits.MOST_PERMITS)}"
            )
        return self._change(name, "set", stored, None)

    def _hold(self, name: str, duration: Duration, key: object) -> Operation[None]:
        text = None if key is None else key_functions.key_text("key", key)
        own = self._declared().get(checked_name("A limit's name", name))
        if text and own and own.key is None:
            raise Invalid(f"The limit {name!r} has no keys. Hold it without one.")
        return self._change(name, "hold", units.millis("duration", duration), text)

    def _change(self, name: str, action: str, value: object, key: str | None) -> Operation[None]:
        own = self._declared().get(checked_name("A limit's name", name))
        word = yield from stored_limits.change(self._runtime.client, name, action, value, key, own)
        if word == "unknown":
            raise NotFound(
                f"No job has had a limit named {name!r}. See the names with: transit limits list",
                name=name,
            )
        if word != "done":
            raise Invalid(f"The limit {name!r} is {_VALUE_OF[word]}.")

    def _list(self) -> Operation[builtins.list[LimitInfo]]:
        found = {
            name: StoredLimit(*limits.kind_and_terms(own)) for name, own in self._declared().items()
        }
        found |= yield from stored_limits.read_all(self._runtime.client)
        return [_describe(name, found[name]) for name in sorted(found)]


def _describe(name: str, limit: StoredLimit) -> LimitInfo:
    is_rate = limit.kind == limits.RATE
    value, declared = (
        limits.describe_rate(each) if is_rate else int(each)
        for each in (limit.replacement or limit.declared, limit.declared)
    )
    holds = {key: units.to_datetime(until) for key, until in limit.holds.items()}
    return LimitInfo(
        name,
        "rate" if is_rate else "concurrency",
        value,
        declared,
        limit.burst,
        limit.permits,
        holds.get(None),
        {key: until for key, until in holds.items() if key is not None},
    )
