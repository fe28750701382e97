"""The classes that an application has taught Transit to store, through `App.codec`.

There is one table for the whole OS process, as there is one definition of each class. A codec is
looked up for each payload and never cached, so it can be registered at any time.
"""

import dataclasses
import inspect
import typing
from collections.abc import Callable
from typing import Any

from transit_redis.core.errors import Invalid
from transit_redis.core.values import numpy_values, plain_types, standard_types
from transit_redis.core.values.sizes import short_repr
from transit_redis.core.values.stored_types import Reference

_MODULES_OF_INTERFACES = ("typing", "collections.abc")


@dataclasses.dataclass(frozen=True, eq=False)
class Codec:
    """The functions that convert between a class's instances and values that can be stored."""

    cls: type
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


CODECS: dict[type, Codec] = {}


def find(cls: type) -> Codec | None:
    """Returns the codec of a class, or else that of its nearest base that has one."""
    if CODECS:
        for base in cls.__mro__:
            if base in CODECS:
                return CODECS[base]
    return None


def is_specific(cls: Any) -> bool:
    """Whether it is a class that an annotation can ask for in place of plain data."""
    return isinstance(cls, type) and not (
        plain_types.is_plain_type(cls)
        or cls is object
        or cls.__module__ in _MODULES_OF_INTERFACES
        or issubclass(cls, Reference)
        or getattr(cls, "_is_protocol", False)
        or hasattr(cls, "__required_keys__")  # A `TypedDict`, from `typing_extensions` too.
    )


def has_own_tag(cls: type) -> bool:
    """Whether the class is one of `standard_types` or of NumPy, which need no annotation."""
    return (
        cls in standard_types.CLASSES
        or numpy_values.is_array_class(cls)
        or numpy_values.is_scalar_class(cls)
    )


def register(cls: type, encode: Callable[[Any], Any], decode: Callable[[Any], Any]) -> None:
    """Adds a codec. See `App.codec`."""
    _check_class(cls)
    _check_function("encode", encode)
    _check_function("decode", decode)
    codec = Codec(cls, encode, decode)
    if _source_of(CODECS.get(cls, codec)) != _source_of(codec):
        raise Invalid(
            f"{cls.__qualname__} already has another codec. A class has one codec, which all the "
            "apps in a program share."
        )
    CODECS[cls] = codec


def _check_class(cls: Any) -> None:
    if typing.get_origin(cls) or not isinstance(cls, type):
        raise Invalid(
            f"A codec is for one class, without type arguments, and {short_repr(cls)} is not one."
        )
    if plain_types.is_plain_type(cls) or issubclass(cls, Reference) or has_own_tag(cls):
        raise Invalid(f"Transit stores {cls.__qualname__} itself, so it cannot have a codec.")
    if not is_specific(cls):
        raise Invalid(
            f"{cls.__qualname__} only describes values of other classes, so it cannot have a "
            "codec. Register the class of the values."
        )


def _check_function(name: str, function: Any) -> None:
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise Invalid(f"{name} must be a function, and not an async one: {short_repr(function)}.")
    if inspect.isfunction(function) or inspect.ismethod(function):
        try:
            inspect.signature(function, follow_wrapped=False).bind(None)
        except TypeError as error:
            raise Invalid(f"{name} must take one argument: {error}.") from None
        except NameError:  # From Python 3.14, an annotation may name what is not defined yet.
            pass


def _source_of(codec: Codec) -> list[object]:
    """Returns what stays the same when the code that registers a codec runs a second time."""
    return [getattr(each, "__code__", None) or repr(each) for each in (codec.encode, codec.decode)]
