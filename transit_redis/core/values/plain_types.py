"""The types that are stored without the help of an annotation, and the tags that mark them."""

import functools
from collections.abc import Callable, Collection
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from msgspec.msgpack import Ext

# Each tag is the first item of an array that stands for a value of that type.
TUPLE_TAG = Ext(1, b"")
SET_TAG = Ext(2, b"")
FROZENSET_TAG = Ext(3, b"")
MAP_TAG = Ext(4, b"")
INT_TAG = Ext(5, b"")
DATETIME_TAG = Ext(6, b"")
DATE_TAG = Ext(7, b"")
DELTA_TAG = Ext(8, b"")
UUID_TAG = Ext(9, b"")
DECIMAL_TAG = Ext(10, b"")
INSTANCE_TAG = Ext(11, b"")
REFERENCE_TAG = Ext(12, b"")
PATH_TAG = Ext(13, b"")
TIME_TAG = Ext(14, b"")
DICT_SUBCLASS_TAG = Ext(15, b"")
ARRAY_TAG = Ext(16, b"")
NUMPY_SCALAR_TAG = Ext(17, b"")

SCALARS: frozenset[type] = frozenset({type(None), bool, int, float, str, bytes})
PLAIN_KEYS: frozenset[type] = frozenset({str, bytes})
"""The keys of a dict that is stored as a msgpack map. Any other dict has `MAP_TAG`."""


def standard_date_class(cls: type) -> Any:
    """Returns the class of the `datetime` module that `cls` is, or derives from."""
    return next(base for base in cls.__mro__ if base.__module__ == "datetime")


# While time is frozen, freezegun puts subclasses in place of `date` and `datetime`, in the
# variables of every module and in every import. It does not look inside a dict.
DATE_CLASSES = {"date": standard_date_class(date), "datetime": standard_date_class(datetime)}
# This changes a datetime's zone in a third of the time that `replace` takes.
_combine = DATE_CLASSES["datetime"].combine


def _datetime_fields(value: datetime) -> list[Any]:
    zone = value.tzinfo
    if zone is None:
        return [DATETIME_TAG, value.isoformat(), value.fold, None, None]
    offset = value.utcoffset()
    seconds = None if offset is None else offset.total_seconds()
    local, name = _combine(value, value.time()), zone.key if isinstance(zone, ZoneInfo) else None
    return [DATETIME_TAG, local.isoformat(), value.fold, seconds, name]


@functools.lru_cache(maxsize=64)
def _fixed_zone(seconds: float) -> timezone:
    return timezone(timedelta(seconds=seconds))


def _datetime(text: str, fold: int, seconds: float | None, zone: str | None) -> datetime:
    moment: datetime = DATE_CLASSES["datetime"].fromisoformat(text)
    if fold:
        moment = moment.replace(fold=fold)
    if seconds is not None:
        moment = _combine(moment, moment.time(), ZoneInfo(zone) if zone else _fixed_zone(seconds))
    return moment


# For each type, how to flatten it and the fewest bytes that it takes.
LEAVES: dict[type, tuple[Callable[[Any], list[Any]], int]] = {
    DATE_CLASSES["datetime"]: (_datetime_fields, 25),
    DATE_CLASSES["date"]: (lambda value: [DATE_TAG, value.toordinal()], 4),
    timedelta: (lambda value: [DELTA_TAG, value.days, value.seconds, value.microseconds], 6),
    UUID: (lambda value: [UUID_TAG, value.bytes], 21),
}
# For each tag's code, how to make the value from the items after the tag.
LEAF_READERS: dict[int, Callable[[list[Any]], Any]] = {
    INT_TAG.code: lambda items: int(items[0], 16),
    DATETIME_TAG.code: lambda items: _datetime(*items),
    DATE_TAG.code: lambda items: DATE_CLASSES["date"].fromordinal(*items),
    DELTA_TAG.code: lambda items: timedelta(*items),
    UUID_TAG.code: lambda items: UUID(bytes=items[0]),
    DECIMAL_TAG.code: lambda items: Decimal(*items),
}
COLLECTIONS: dict[type[Collection[Any]], list[Any]] = {
    list: [],
    tuple: [TUPLE_TAG],
    set: [SET_TAG],
    frozenset: [FROZENSET_TAG],
}
TAGGED_COLLECTIONS = {tags[0].code: cls for cls, tags in COLLECTIONS.items() if tags}


def is_plain_type(cls: type) -> bool:
    """Whether values of this type come back as they were, with no annotation."""
    return cls in SCALARS or cls in LEAVES or cls in COLLECTIONS or cls in (dict, Decimal)
