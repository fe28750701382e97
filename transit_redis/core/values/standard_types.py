"""Stores paths, times of day, and the standard library's subclasses of `dict`.

They need no annotation. They are apart from `plain_types` because a Pydantic field stores them as
plain data, which earlier releases can read.
"""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from datetime import time, timedelta, timezone
from decimal import Decimal
from pathlib import Path, PosixPath, PurePath, PurePosixPath, PureWindowsPath, WindowsPath
from typing import Any
from zoneinfo import ZoneInfo

from transit_redis.core.values.plain_types import DICT_SUBCLASS_TAG, PATH_TAG, TIME_TAG
from transit_redis.core.values.sizes import short_repr
from transit_redis.core.values.stored_types import Unstorable

# A path is stored with the place of its class in this tuple.
_PATHS = (PurePosixPath, PureWindowsPath, PosixPath, WindowsPath)
# Python cannot make a concrete path of another operating system.
_PATHS_HERE = (
    (PurePosixPath, PureWindowsPath, PosixPath, PureWindowsPath)
    if isinstance(Path(), PosixPath)
    else (PurePosixPath, PureWindowsPath, PurePosixPath, WindowsPath)
)
PATH_CLASSES: frozenset[type] = frozenset({PurePath, Path, *_PATHS})
DICT_SUBCLASSES: frozenset[type] = frozenset({OrderedDict, Counter, defaultdict})
CLASSES = PATH_CLASSES | DICT_SUBCLASSES | {time}

FACTORIES: dict[str, Any] = {
    cls.__name__: cls
    for cls in [
        *(bool, int, float, str, bytes, Decimal),
        *(list, tuple, set, frozenset, dict, OrderedDict, Counter),
    ]
}
"""What a `defaultdict` may call. The list is fixed, since stored data must not choose code."""
_DICT_SUBCLASSES_BY_NAME = {cls.__name__: cls for cls in DICT_SUBCLASSES}


def _flatten_path(path: PurePath) -> list[Any]:
    return [PATH_TAG, str(path), _PATHS.index(type(path))]


def _flatten_time(value: time) -> list[Any]:
    zone = value.tzinfo
    if zone is None:
        return [TIME_TAG, value.isoformat(), value.fold, None]
    if isinstance(zone, ZoneInfo) and zone.key:
        stored_zone: str | float = zone.key
    elif (offset := value.utcoffset()) is not None:
        stored_zone = offset.total_seconds()
    else:
        raise Unstorable(value, "Its time zone has no fixed offset. Use a ZoneInfo.")
    return [TIME_TAG, value.replace(tzinfo=None).isoformat(), value.fold, stored_zone]


def _read_time(text: str, fold: int, zone: str | float | None) -> time:
    value = time.fromisoformat(text)
    if zone is None:
        return value.replace(fold=fold) if fold else value
    tzinfo = ZoneInfo(zone) if isinstance(zone, str) else timezone(timedelta(seconds=zone))
    return value.replace(fold=fold, tzinfo=tzinfo)


def start_of_dict(value: dict[Any, Any]) -> list[Any]:
    """Returns the flat form of one of `DICT_SUBCLASSES`, without the dict that ends it."""
    factory = getattr(value, "default_factory", None)
    name = getattr(factory, "__name__", "")
    if FACTORIES.get(name) is not factory:
        raise Unstorable(
            value,
            f"Its default_factory is {short_repr(factory)}, and a function is never stored. "
            f"Convert it with dict(), or use one of these factories: {', '.join(FACTORIES)}.",
        )
    return [DICT_SUBCLASS_TAG, type(value).__name__, name]


def new_dict(cls: Any, factory: Any, items: dict[Any, Any]) -> Any:
    """Returns the items in one of `DICT_SUBCLASSES`. Only a `defaultdict` uses the factory."""
    return defaultdict(factory, items) if cls is defaultdict else cls(items)


def read_dict(class_name: str, factory: str, items: dict[Any, Any]) -> Any:
    """Returns the value for the items that follow `DICT_SUBCLASS_TAG`."""
    cls = _DICT_SUBCLASSES_BY_NAME[class_name]
    return new_dict(cls, FACTORIES[factory] if factory else None, items)


# For each type, how to flatten it. Its text is the second item of the flat form.
LEAVES: dict[type, Callable[[Any], list[Any]]] = {
    **dict.fromkeys(_PATHS, _flatten_path),
    time: _flatten_time,
}
LEAF_READERS: dict[int, Callable[[list[Any]], Any]] = {
    PATH_TAG.code: lambda items: _PATHS_HERE[items[1]](items[0]),
    TIME_TAG.code: lambda items: _read_time(*items),
}
