"""How large a value would be if it were written out, found without writing it out.

A value that holds one object many times is small in memory, but `repr` and `json.dumps` write that
object again for each place that holds it. Forty levels of `d = [d, d]` would take them for ever.
"""

import dataclasses
from collections.abc import Collection, Mapping, Sequence, Set
from decimal import Decimal
from types import SimpleNamespace
from typing import Any

from transit_redis.core.values.stored_types import record_fields

_SCALARS = frozenset({type(None), bool, float})
_MAX_DEPTH = 200
# A `repr` of this many items takes a few milliseconds.
_MOST_ITEMS_SHOWN = 100_000


def _parts(value: Any) -> Collection[Any]:
    """The objects that are written out as part of this one."""
    if isinstance(value, Mapping):
        return [*value.keys(), *value.values()]
    if isinstance(value, Sequence | Set):
        return value
    if isinstance(value, BaseException):
        return value.args
    if dataclasses.is_dataclass(type(value)):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    if isinstance(value, SimpleNamespace) or hasattr(type(value), "__pydantic_fields__"):
        return [vars(value), getattr(value, "__pydantic_extra__", None)]
    return [getattr(value, name, None) for name in record_fields(type(value)) or ()]


def exceeds(value: object, limit: int) -> bool:
    """Whether the value has more than `limit` items and characters, counting each repeat.

    Each distinct object is visited once. A value that is nested very deeply exceeds any limit.
    """
    # Each object is kept beside its size, so that no other object can get the same id.
    measured: dict[int, tuple[object, int]] = {}

    def size_of(item: object, depth: int) -> int:
        if type(item) in _SCALARS:
            return 0
        if isinstance(item, str | bytes | bytearray):
            return len(item)
        if isinstance(item, int):
            return item.bit_length() // 8
        if isinstance(item, Decimal):
            return len(str(item))
        if id(item) in measured:
            return measured[id(item)][1]
        if depth > _MAX_DEPTH:
            return limit + 1
        measured[id(item)] = item, 0  # What it counts for if it contains itself.
        parts = _parts(item)
        size = len(parts)
        for part in parts:
            if size > limit:
                break
            size += size_of(part, depth + 1)
        measured[id(item)] = item, size
        return size

    return size_of(value, 0) > limit


def short_repr(value: object, length: int = 80) -> str:
    """The start of the value's `repr`, for a message. A huge value is shown by its type alone."""
    if isinstance(value, str | bytes) and len(value) > _MOST_ITEMS_SHOWN:
        value = value[:length]
    try:
        if not exceeds(value, _MOST_ITEMS_SHOWN):
            return repr(value)[:length]
    except (OverflowError, ValueError):  # Too many items to count, or too many digits to write.
        pass
    return f"<a very large {type(value).__name__}>"
