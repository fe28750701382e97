"""The types that stand for stored values, and how the classes of users' values are told apart."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

PARSED = "<parsed>"
"""The start of the class name of a value such as a path, where a field allows plain text too."""
RAISES = "<raises>"
"""Says that the class's own code fails when it is given the fields that it has converted."""
UNION_ARM = "|"
"""Says that the writer's annotation allows other classes too, so this one is not a renamed one."""
GENERATED = "*"
"""Goes before the name of a model's field that was not set, but does not hold a fixed default."""
SECRET = "<secret>"
"""The class name under which the value of a Pydantic secret is stored."""
ENCODED = "<codec>"
"""Goes before the name of a class whose instance a codec has stored: see `custom_types`."""
NAMED_TUPLE = "<tuple>"
"""Goes before the name of a named tuple's class, so that any reader can make a tuple of it."""


def bare_name(class_name: str) -> str:
    """Returns a stored class name without `ENCODED` or `NAMED_TUPLE`."""
    return class_name.removeprefix(ENCODED).removeprefix(NAMED_TUPLE)


class Unstorable(Exception):
    """Raised when a value has a part, at `path`, that cannot be stored.

    `reason` says why in whole sentences, unless the reason is just the part's type.
    """

    def __init__(self, value: object, reason: str = "", *, is_in_field: bool = False) -> None:
        self.kind = type(value).__qualname__
        self.reason = reason
        self.path = ""
        self.index = 0
        """The place of the part in the last collection that the error has left."""
        self.is_in_field = is_in_field
        """Whether the part is in an instance, which an outer model's serializer would alter."""


@dataclasses.dataclass(frozen=True, eq=False)
class Instance:
    """An instance, such as a dataclass or a model, whose class has not been looked up yet."""

    class_name: str
    data: Any
    fields_set: Any = None
    """For a model, the names of the fields that were set."""
    tolerated: Sequence[str] = ()
    """Faults that the writer saw too, and that the reader therefore accepts.

    They are `RAISES`, and the names of fields whose validator returned a value of the wrong type.
    The marks `UNION_ARM` and `GENERATED` are stored among them.
    """


@dataclasses.dataclass(frozen=True, repr=False)
class Secret:
    """A Pydantic secret, for a reader that lacks its model. It is shown as asterisks."""

    _value: Any

    def get_secret_value(self) -> Any:
        return self._value

    def __repr__(self) -> str:
        return "**********"


class Reference:
    """The address of a process. An app makes a `Ref` of it."""

    def __init__(self, pid: str, kind: str) -> None:
        self.pid = pid
        self.kind = kind

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and other.pid == self.pid

    def __hash__(self) -> int:
        return hash(self.pid)

    def __str__(self) -> str:
        return self.pid


MakeReference = Callable[[str, str], Reference]


def is_model(cls: type) -> bool:
    """Whether the class is a Pydantic model. Pydantic is not imported to find out."""
    return hasattr(cls, "__pydantic_validator__") and hasattr(cls, "model_validate")


def is_validated(cls: type) -> bool:
    """Whether it is a Pydantic model or a Pydantic dataclass."""
    return hasattr(cls, "__pydantic_validator__") and hasattr(cls, "__pydantic_fields__")


def is_named_tuple(cls: Any) -> bool:
    return isinstance(cls, type) and issubclass(cls, tuple) and hasattr(cls, "_fields")


def record_fields(cls: Any) -> tuple[str, ...] | None:
    """The fields of a named tuple, an attrs class or a msgspec struct, and otherwise None."""
    if is_named_tuple(cls):
        return tuple(cls._fields)
    if issubclass(cls, msgspec.Struct):
        return tuple(cls.__struct_fields__)
    attributes = getattr(cls, "__attrs_attrs__", None)
    return None if attributes is None else tuple(each.name for each in attributes)


def is_record(cls: type) -> bool:
    """Whether it is a named tuple, an attrs class or a msgspec struct."""
    return record_fields(cls) is not None
