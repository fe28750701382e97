"""When a schedule ticks. Instants are milliseconds."""

from collections.abc import Iterator
from dataclasses import dataclass
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from transit_redis.core import units
from transit_redis.core.errors import Invalid

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_SHORTEST_INTERVAL = 100
# The latest tick is sought in ever longer stretches, so that a long gap costs little.
_STRETCHES = [seconds * 1000 for seconds in (60, 3600, 86400, 40 * 86400)]


@dataclass(frozen=True)
class Timing:
    cron: str = ""
    tz: str = "UTC"
    every: int = 0

    @classmethod
    def of(cls, cron: object, tz: object, every: object) -> "Timing":
        if (cron is None) == (every is None):
            raise Invalid("A schedule has either cron or every.")
        if every is not None:
            if tz is not None:
                raise Invalid("An interval has no time zone. Use cron for a time of day.")
            if (interval := units.millis("every", every)) < _SHORTEST_INTERVAL:
                raise Invalid(f"every must be at least {_SHORTEST_INTERVAL / 1000:g} seconds.")
            return cls(every=interval)
        if not isinstance(cron, str):
            raise Invalid(f"cron must be a line such as '30 2 * * *', not {cron!r:.80}.")
        timing = cls(_NICKNAMES.get(cron.strip(), " ".join(cron.split())), _zone_name(tz))
        try:
            problem = "" if timing.next_after(0) else "it never matches"
        except CronSimError as error:
            problem = str(error).lower()
        if problem:
            raise Invalid(
                f"The cron line {cron!r:.80} cannot be used: {problem}. Its fields are the minute, "
                "hour, day of the month, month and day of the week."
            )
        return timing

    def __str__(self) -> str:
        return f"every {self.every / 1000:g} s" if self.every else f"{self.cron} ({self.tz})"

    def _after(self, instant: int) -> Iterator[int]:
        start = units.to_datetime(instant).astimezone(ZoneInfo(self.tz))
        ticks = (int(tick.timestamp()) * 1000 for tick in CronSim(self.cron, start))
        # In an hour that is repeated, a time of day that is yet to come has been once already.
        return (tick for tick in ticks if tick > instant)

    def next_after(self, instant: int) -> int | None:
        """An interval ticks at its multiples, counted from 1970."""
        if self.every:
            return (instant // self.every + 1) * self.every
        return next(self._after(instant), None)

    def latest(self, after: int, through: int) -> int | None:
        if self.every:
            tick = through // self.every * self.every
            return tick if tick > after else None
        for start in [*(through - s for s in _STRETCHES if through - s > after), after]:
            found = None
            for tick in self._after(start):
                if tick > through:
                    break
                found = tick
            if found:
                return found
        return None


def _zone_name(tz: object) -> str:
    name = "UTC" if tz is None or str(tz) == "UTC" else getattr(tz, "key", tz)
    try:
        return ZoneInfo(name).key  # type: ignore[arg-type]
    except (LookupError, ValueError, TypeError, OSError):
        raise Invalid(
            f"tz must name a time zone, such as 'Europe/Berlin', and {tz!r:.80} does not."
        ) from None
