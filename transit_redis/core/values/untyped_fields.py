"""Keeps the type of a value in a Pydantic field whose annotation does not name that type.

Pydantic parses a stored path again only if the field's annotation says `Path`. In a field such as
`dict[str, Any]`, the value is therefore stored with the name of its class, which must be one of a
fixed list: stored data never chooses a class to import.
"""

import ipaddress
import pathlib
import re
import typing
from collections import deque
from collections.abc import Collection, Iterator
from datetime import time
from fractions import Fraction
from typing import Any

import pydantic

from transit_redis.core.values import hints
from transit_redis.core.values.class_cache import per_class
from transit_redis.core.values.model_fields import parse_as

_RESTORABLE: dict[str, type] = {
    cls.__name__: cls
    for cls in [
        *(time, complex, Fraction, deque, re.Pattern),
        *(type(pathlib.Path()), pathlib.PurePosixPath, pathlib.PureWindowsPath),
        *(ipaddress.IPv4Address, ipaddress.IPv4Interface, ipaddress.IPv4Network),
        *(ipaddress.IPv6Address, ipaddress.IPv6Interface, ipaddress.IPv6Network),
        *(pydantic.AnyUrl, pydantic.AnyHttpUrl, pydantic.HttpUrl),
    ]
}


def _classes_in(hint: Any, outer: tuple[Any, ...] = ()) -> Iterator[Any]:
    """Yields each class that an annotation names, and `Any` for a part that it leaves open."""
    for option in hints.alternatives(hint):
        if option not in outer:  # An alias or a typed dict can contain itself.
            cls, parts = typing.get_origin(option) or option, list(hints.parts_of(option))
            yield Any if cls is object else cls
            is_container = isinstance(cls, type) and issubclass(cls, Collection)
            if is_container and not parts and not issubclass(cls, str | bytes):
                yield Any
            for part in parts:
                yield from _classes_in(part, (*outer, option))


@per_class
def _classes_by_field(model: Any) -> dict[str, tuple[Any, ...]]:
    """The classes that each field names, and under "" those of all the extra fields."""
    extras = hints.of_attributes(model).get("__pydantic_extra__", Any)
    return {
        name: tuple(_classes_in(hints.of_fields(model).get(name, extras)))
        for name in [*model.__pydantic_fields__, ""]
    }


def named_classes(model: Any, name: str) -> tuple[Any, ...]:
    """Returns the classes that a field names, with `Any` if a part of it takes any type."""
    by_field = _classes_by_field(model)
    return by_field.get(name, by_field[""])


def can_restore(value: Any, data: Any) -> bool:
    """Whether `restore` gives an equal value back, from the value's JSON form."""
    name = type(value).__name__
    return _RESTORABLE.get(name) is type(value) and bool(restore(name, data) == value)


def restore(class_name: str, data: Any) -> Any:
    """Returns the data as an instance of the named class, or unchanged if that is not listed."""
    cls = _RESTORABLE.get(class_name)
    return parse_as(class_name, data, [cls]) if cls else data
