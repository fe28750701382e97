"""Calls an application's codec to store an instance, and to build it again."""

import inspect
import typing
from collections.abc import Collection, Mapping
from typing import Any

from transit_redis.core.errors import Invalid
from transit_redis.core.values import custom_types, hints, instances
from transit_redis.core.values.builders import (
    Builder,
    GetReader,
    Mode,
    Reading,
    Source,
    ValueReader,
)
from transit_redis.core.values.custom_types import Codec
from transit_redis.core.values.misfits import Misfit
from transit_redis.core.values.plain_types import SCALARS
from transit_redis.core.values.stored_types import Unstorable

# How many containers deep the instances of a generic class's type arguments are looked for.
_DEEPEST_ITEM = 3


def encoded(codec: Codec, value: Any) -> Any:
    """Returns what the codec makes of a value, or raises `Unstorable`."""
    cls = type(value)
    try:
        data = codec.encode(value)
    except Exception as error:
        raise Unstorable(value, f"Its encode function raised {_describe(error)}.") from error
    if type(data) is cls:
        raise Unstorable(value, f"Its encode function returned another {cls.__name__}.")
    if cls is not codec.cls:
        # Only a trial can show whether the codec of a base class keeps a subclass.
        try:
            _decoded(codec, cls, instances.copied(data, {}))
        except Invalid as error:
            advice = f"Register a codec for {cls.__name__}."
            raise Unstorable(value, f"On a trial, {error}. {advice}") from error.__cause__
    return data


def _decoded(codec: Codec, cls: type, data: Any) -> Any:
    try:
        value = codec.decode(data)
    except Exception as error:
        raise Invalid(
            f"the decode function for {codec.cls.__name__} raised {_describe(error)}"
        ) from error
    if not isinstance(value, cls):
        raise Invalid(
            f"the decode function for {codec.cls.__name__} returned a {type(value).__name__}, "
            f"and not a {cls.__name__}"
        )
    return value


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error!s:.200}"


class CodecBuilder(Builder):
    """Builds a class through its codec, from what `encode` returned or from plain data."""

    __slots__ = ("_data_reader",)

    def __init__(self, cls: Any, hint: Any, source: Source, mode: Mode, readers: GetReader) -> None:
        super().__init__(cls, hint, source, mode, readers)
        self.flat_types = SCALARS | {list, dict}
        self._data_reader: tuple[Codec, ValueReader] | None = None

    def build(
        self, data: Any, fields_set: Any, tolerated: Collection[str], reading: Reading
    ) -> Any:
        codec, name = custom_types.find(self._cls), self._cls.__name__
        if codec is None:
            raise Misfit(
                f"it holds a {name} that a codec has stored, and this program has not registered "
                "that codec with app.codec()",
                f"a codec for {name}",
            )
        if self._data_reader is None or self._data_reader[0] is not codec:
            # Strict, since `decode` must not get plain data in place of an instance.
            mode = Mode(strict=True, whole=self._mode.whole, is_flat=self._mode.is_flat)
            self._data_reader = codec, self._readers(_hint_of_data(codec, self._hint), mode)
        reader = self._data_reader[1]
        if type(data) not in reader.kept:
            data = reader.read(data, reading)
        return _decoded(codec, self._cls, data)


def _hint_of_data(codec: Codec, hint: Any) -> Any:
    """Returns the type of what `decode` takes, given an annotation such as `deque[Line]`."""
    declared, decode = Any, codec.decode
    if inspect.isfunction(decode) or inspect.ismethod(decode):
        first = next(iter(hints.signature(decode).parameters), "")
        declared = hints.of_function(inspect.unwrap(decode)).get(first, Any)
    if not (arguments := typing.get_args(hint)):
        return declared
    # Nothing says where the codec puts the items, so they are allowed at any place.
    items = anywhere = hints.any_of([*filter(hints.names_a_class, arguments), Any])
    for _ in range(_DEEPEST_ITEM):
        containers = Collection[anywhere], Mapping[anywhere, anywhere]  # type: ignore[valid-type]
        anywhere = hints.any_of([items, *containers])
    return hints.any_of([declared, anywhere])
