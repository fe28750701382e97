"""Finds the classes that are one of several that an annotation allows.

A reader takes an instance of an unknown class for one of a class that has been renamed. That would
be wrong for a new arm of a union or a new subclass, so the writer marks those: see `UNION_ARM`.
"""

import typing
from collections.abc import Iterable
from typing import Any
from weakref import WeakSet

from transit_redis.core.values import custom_types, hints

# A generic alias can contain ever larger forms of itself.
_DEEPEST_HINT = 20


class UnionArms:
    """The classes in some annotations and in their fields, at any depth.

    `cls in arms` says whether a class is in a union with something other than None, or is only a
    subclass of a class that is named.
    """

    def __init__(self, roots: Iterable[Any]) -> None:
        # A subclass adds itself and its fields' classes, and may be replaced by a newer one.
        self._named: WeakSet[type] = WeakSet()
        self._in_unions: WeakSet[type] = WeakSet()
        self._alone: WeakSet[type] = WeakSet()
        """The classes that are named outside any union, for those that have a codec."""
        self._seen_classes: WeakSet[type] = WeakSet()
        self._seen_hints: set[str] = set()
        for hint in roots:
            self._add(hint, 0)

    def __contains__(self, cls: type) -> bool:
        if custom_types.CODECS and custom_types.find(cls):
            return cls in self._in_unions or cls not in self._alone
        if cls in self._named:
            return cls in self._in_unions
        if not any(map(self._named.__contains__, cls.__mro__)):
            return False
        self._add_fields(cls)
        return True

    def _add(self, hint: Any, depth: int) -> None:
        options = [each for each in hints.alternatives(hint) if each is not type(None)]
        classes = [typing.get_origin(option) or option for option in options]
        for option, cls in zip(options, classes, strict=True):
            is_buildable = hints.is_buildable(cls)
            if is_buildable or custom_types.is_specific(cls):
                is_in_union = any(other is not cls for other in classes)
                (self._in_unions if is_in_union else self._alone).add(cls)
            if is_buildable:
                self._named.add(cls)
            if is_buildable or typing.is_typeddict(cls):
                self._add_fields(cls)
            if depth < _DEEPEST_HINT and (text := repr(option)) not in self._seen_hints:
                self._seen_hints.add(text)
                for part in typing.get_args(option):
                    self._add(part, depth + 1)

    def _add_fields(self, cls: Any) -> None:
        if cls not in self._seen_classes:
            self._seen_classes.add(cls)
            for hint in hints.of_fields(cls).values():
                self._add(hint, 0)
