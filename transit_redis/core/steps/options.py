"""The options of `CurrentJob.using`."""

from collections.abc import Callable, Mapping
from typing import Any, TypedDict

from transit_redis.core import options
from transit_redis.core.ids import checked_name
from transit_redis.core.options import Checked
from transit_redis.core.retry_rules import RetryOn, check_retry_on
from transit_redis.core.units import Duration


class StepOptions(TypedDict, total=False):
    """The options of a step, which `CurrentJob.using` takes as keyword arguments."""

    name: str
    retries: int
    backoff: Duration | Callable[[int], Duration] | None
    timeout: Duration | None
    retry_on: RetryOn | None
    at_most_once: bool


def check(given: Mapping[str, Any]) -> Checked:
    options.refuse_unknown(given, list(StepOptions.__annotations__))
    others = {name: value for name, value in given.items() if name not in ("name", "retry_on")}
    checked = dict(options.check(others))
    if "name" in given:
        checked["name"] = checked_name("A step's name", given["name"])
    if "retry_on" in given:
        checked["retry_on"] = check_retry_on("retry_on", given["retry_on"])
    return checked
