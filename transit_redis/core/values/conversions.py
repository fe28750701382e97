"""Makes paths, times, dict subclasses and NumPy values from JSON, as an annotation directs."""

import sys
import typing
from collections.abc import Collection
from datetime import time
from typing import Any

from transit_redis.core.errors import Invalid
from transit_redis.core.values import hints, instances, numpy_values, standard_types
from transit_redis.core.values.builders import Builder, GetReader, Mode, Reading, Source
from transit_redis.core.values.plain_types import SCALARS
from transit_redis.core.values.sizes import short_repr

JSON_TYPES = frozenset({bool, int, float, str, list, tuple, dict})
"""The types of the values that are converted. A Python caller may give a tuple for a list."""

# The types of the items from which each kind of dtype is made. JSON has "nan" and "inf" as text.
_ITEMS_FOR_KIND: dict[str, set[type]] = {
    "b": {bool},
    "i": {int},
    "u": {int},
    "f": {int, float, str},
    "c": {int, float, str},
    "U": {str},
    "M": {str},
    "m": {int},
}
_DTYPE_FOR_ABSTRACT_CLASS = {
    "integer": "int64",
    "signedinteger": "int64",
    "unsignedinteger": "uint64",
    "floating": "float64",
    "inexact": "float64",
    "complexfloating": "complex128",
    **dict.fromkeys(["generic", "number", "flexible", "character"]),
}
# The dtype for an annotation that gives none is the first of these that fits the items.
_DTYPE_FOR_ITEMS: list[tuple[set[type], str]] = [
    (set(), "float64"),
    ({bool}, "bool"),
    ({int}, "int64"),
    ({int, float}, "float64"),
    ({str}, "str"),
]


def types_for(cls: type) -> Collection[type]:
    """Returns the types of JSON that stand for a class for which `has_own_tag` holds."""
    if cls in standard_types.CLASSES:
        return (dict,) if cls in standard_types.DICT_SUBCLASSES else (str,)
    return (list, tuple) if numpy_values.is_array_class(cls) else (bool, int, float, str)


class Conversion(Builder):
    """Builds a class for which `has_own_tag` holds, from plain data."""

    __slots__ = ()

    def __init__(self, cls: Any, hint: Any, source: Source, mode: Mode, readers: GetReader) -> None:
        super().__init__(cls, hint, source, mode, readers)
        self.flat_types = SCALARS | {dict}

    def build(
        self, data: Any, fields_set: Any, tolerated: Collection[str], reading: Reading
    ) -> Any:
        cls = self._cls
        if cls in standard_types.DICT_SUBCLASSES and type(data) is dict:
            return self._dict(data, reading)
        try:
            if cls not in standard_types.CLASSES:
                return _numpy_value(cls, self._hint, data)
            if type(data) not in types_for(cls):
                raise TypeError(f"it is a {type(data).__name__}")
            return time.fromisoformat(data) if cls is time else cls(data)
        except (ArithmeticError, NotImplementedError, TypeError, ValueError) as error:
            raise Invalid(
                f"{short_repr(data, 40)} cannot be converted to {cls.__name__}: {error}"
            ) from None

    def _dict(self, data: dict[Any, Any], reading: Reading) -> Any:
        keys, values = hints.of_item(self._hint, 0), hints.of_value(self._hint, None)
        reader = self._readers(dict[keys, values], self._mode)  # type: ignore[valid-type]
        cls = typing.get_origin(values) or values
        factory = cls if cls in standard_types.FACTORIES.values() else None
        return standard_types.new_dict(self._cls, factory, reader.read(data, reading))


def _numpy_value(cls: type, hint: Any, data: Any) -> Any:
    """Returns an array or a scalar. Unlike NumPy, it does not cut 1.5 to 1, or make text of it."""
    np, is_array = sys.modules["numpy"], numpy_values.is_array_class(cls)
    items = instances.types_in(data) - {list, tuple}
    name = _dtype_name(_class_of_items(hint) if is_array else cls)
    name = name or next((name for types, name in _DTYPE_FOR_ITEMS if items <= types), None)
    if name is None or not items <= _ITEMS_FOR_KIND.get(np.dtype(name).kind, set()):
        found = " and ".join(sorted(each.__name__ for each in items))
        raise TypeError(f"{name or 'one dtype'} cannot hold values of type {found}")
    with np.errstate(over="raise"):
        array = np.array(data, name)
    if array.ndim and not is_array:
        raise TypeError("it is a list")
    return array if is_array else array[()]


def _class_of_items(hint: Any) -> Any:
    """Returns `float32` for `ndarray[Any, dtype[float32]]`, and `Any` if no class is given."""
    dtype = (*typing.get_args(hint), Any, Any)[1]
    classes = list(hints.alternatives((*typing.get_args(dtype), Any)[0]))
    return typing.get_origin(classes[0]) or classes[0] if len(classes) == 1 else Any


def _dtype_name(cls: Any) -> str | None:
    if not (isinstance(cls, type) and numpy_values.is_scalar_class(cls)):
        return None
    return _DTYPE_FOR_ABSTRACT_CLASS.get(cls.__name__, cls.__name__.rstrip("_"))
