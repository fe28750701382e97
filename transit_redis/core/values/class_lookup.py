"""Finds the class of a stored instance, by its name.

Stored data never chooses a class to import: it can only pick among those that an annotation names,
and their subclasses. A subclass can be defined or replaced at any time, so nothing here is cached.
"""

import typing
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.msgpack import Ext

from transit_redis.core.values import hints
from transit_redis.core.values.plain_types import COLLECTIONS, INSTANCE_TAG, SCALARS
from transit_redis.core.values.stored_types import (
    ENCODED,
    NAMED_TUPLE,
    Instance,
    bare_name,
    is_model,
    is_named_tuple,
)

# An alias can contain itself.
_DEEPEST_HINT = 6
_CONTAINERS: Any = (dict, *COLLECTIONS)


def family(*roots: type) -> Iterator[Any]:
    """Yields each class and then all its subclasses, at any depth."""
    # Newest first: `slots=True` and a reload each leave an outdated class of the same name behind.
    pending = list(reversed(roots))
    while pending:
        cls = pending.pop()
        yield cls
        pending += type.__subclasses__(cls)


def roots_among(classes: Iterable[Any]) -> list[Any]:
    """The classes whose families are searched, among those that an annotation names."""
    return [c for c in classes if isinstance(c, type) and c not in (object, Any, type(None))]


def class_named(name: str, roots: list[Any]) -> Any:
    """The class of a stored instance, among these classes and their subclasses, or None."""
    if name.startswith(NAMED_TUPLE) and roots == [tuple]:
        return None  # This saves a search of hundreds of classes.
    is_encoded, name = name.startswith(ENCODED), bare_name(name)
    for cls in family(*roots):
        if cls.__qualname__ == name and (is_encoded or hints.is_buildable(cls)):
            # Every library's named tuples derive from `tuple`, and many have the same names.
            if is_named_tuple(cls) and {tuple} == set(roots).intersection(cls.__mro__):
                continue
            return cls
    # Pydantic makes a class of `Page[int]`, and counts its instances as equal to those of `Page`.
    generic_name = name.partition("[")[0]
    for root in filter(is_model, roots):
        generic = root.__pydantic_generic_metadata__["origin"] or root
        for cls in family(generic):
            if cls.__pydantic_generic_metadata__["parameters"] and generic_name in (
                cls.__qualname__,
                cls.__name__,
            ):
                return root if cls is generic else cls
    return None


def first_class_name(value: Any) -> str | None:
    """The class of the first instance in a flat or decoded value, if it holds any."""
    if isinstance(value, Instance):
        return value.class_name
    if not isinstance(value, _CONTAINERS):
        return None
    if (
        type(value) is list
        and len(value) > 1
        and type(value[0]) is Ext
        and value[0] == INSTANCE_TAG
    ):
        return str(value[1])
    for part in value.items() if isinstance(value, dict) else value:
        if type(part) not in SCALARS and (name := first_class_name(part)):
            return name
    return None


def mentions(hint: Any, class_name: str, depth: int = 0) -> bool:
    """Whether the type, or one inside it, is the class of that name or a base of it."""
    for option in hints.alternatives(hint):
        if class_named(class_name, roots_among([typing.get_origin(option) or option])):
            return True
        if depth < _DEEPEST_HINT and any(
            mentions(part, class_name, depth + 1) for part in hints.parts_of(option)
        ):
            return True
    return False
