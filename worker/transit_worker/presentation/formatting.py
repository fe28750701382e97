"""Makes users' text and values safe for a terminal or for JSON."""

import base64
import dataclasses
import json
import math
from datetime import date, time, timedelta
from enum import Enum
from typing import Any

from transit_redis.core.values import custom_instances, custom_types, numpy_values, records
from transit_redis.core.values.stored_arrays import StoredArray
from transit_redis.core.values.stored_types import Unstorable, is_model, is_record

# Python will not write a longer integer in decimal.
_MOST_BITS = 14_000
# An array with no items takes no room in Redis, however many rows it has.
_MOST_EMPTY_LISTS = 100_000


def as_text(text: str) -> str:
    """Escapes the characters that a terminal would act on, line breaks included."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def as_lines(text: str) -> str:
    """Escapes text as `as_text` does, but keeps its line breaks."""
    return "\n".join(map(as_text, text.split("\n")))


def plain(value: Any) -> Any:
    """Converts a value to the nearest one that JSON can hold."""
    if codec := custom_types.find(type(value)):
        try:
            return plain(custom_instances.encoded(codec, value))
        except Unstorable:  # A value in a log record need not be one that can be stored.
            return str(value)
    match value:
        case Enum():
            return plain(value.value)
        case None | str():
            return value
        case int():
            return value if value.bit_length() <= _MOST_BITS else hex(value)
        case float():
            return value if math.isfinite(value) else str(value)
        case dict():
            return {_key(key): plain(item) for key, item in value.items()}
        case list() | tuple() | set() | frozenset():
            return [plain(item) for item in value]
        case bytes():
            return base64.b64encode(value).decode()
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
    if (
        isinstance(value, StoredArray)
        or numpy_values.is_array(value)
        or numpy_values.is_scalar(value)
    ):
        return _plain_array(value)
    if is_record(type(value)):
        return plain(records.of_class(type(value)).fields_of(value))
    if dataclasses.is_dataclass(value):
        return {each.name: plain(getattr(value, each.name)) for each in dataclasses.fields(value)}
    return plain(dict(iter(value))) if is_model(type(value)) else str(value)


def _plain_array(array: Any) -> Any:
    """Converts a NumPy array to nested lists, and a NumPy scalar to its one item."""
    shape = array.shape or ()
    if 0 in shape and math.prod(shape[: shape.index(0)]) > _MOST_EMPTY_LISTS:
        return []
    if isinstance(array, StoredArray):
        return plain(array.tolist()) if array.is_listable else repr(array)
    kind = array.dtype.kind
    if kind in "mM" or array.dtype.char in "gG":
        # `tolist` gives a bare number for nanoseconds, and leaves a long double as it is.
        return array.astype(str).tolist()
    # Most arrays need no second look at each item, which would take far longer.
    is_plain = kind in "biuU" or (kind == "f" and bool((abs(array) < math.inf).all()))
    return array.tolist() if is_plain else plain(array.tolist())


def _key(key: Any) -> str:
    key = plain(key)
    return key if isinstance(key, str) else json.dumps(key)
