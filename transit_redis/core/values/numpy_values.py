"""Stores NumPy's arrays and scalars as a dtype and raw bytes.

Writing never imports NumPy, since a value of its types shows that it is loaded. Reading imports it
for the first such value. Where it is not installed, reading gives a `StoredArray` or a number.
"""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

from transit_redis.core.values import numpy_dtypes
from transit_redis.core.values.plain_types import ARRAY_TAG, NUMPY_SCALAR_TAG
from transit_redis.core.values.stored_arrays import StoredArray
from transit_redis.core.values.stored_types import Unstorable

# These stand for the dtypes of `str_` and `bytes_`, whose last zero bytes an array would drop.
_TEXT, _BYTES = "U", "S"
_TEXT_ERRORS = "surrogatepass"


def is_array(value: object) -> bool:
    """Whether the value is a NumPy array, of any subclass."""
    return isinstance(value, getattr(sys.modules.get("numpy"), "ndarray", ()))


def is_scalar(value: object) -> bool:
    """Whether the value is a NumPy scalar, such as a `float32`."""
    return isinstance(value, getattr(sys.modules.get("numpy"), "generic", ()))


def is_array_class(cls: object) -> bool:
    """Whether it is `ndarray` itself."""
    return isinstance(cls, type) and cls is getattr(sys.modules.get("numpy"), "ndarray", None)


def is_scalar_class(cls: type) -> bool:
    """Whether it is one of NumPy's own classes of scalars, which may be an abstract one."""
    return cls.__module__ == "numpy" and issubclass(cls, sys.modules["numpy"].generic)


def _described(value: Any) -> Any:
    try:
        return numpy_dtypes.describe(value.dtype)
    except numpy_dtypes.UnstorableDtype as error:
        raise Unstorable(value, str(error)) from None


def flatten_array(array: Any, require_room: Callable[[int], None]) -> list[Any]:
    """Returns an array's flat form. `require_room` gets its size before anything is copied."""
    np = sys.modules["numpy"]
    if type(array) is not np.ndarray and type(array) is not np.memmap:
        raise Unstorable(
            array,
            "It would come back as a plain ndarray, without what its class adds. "
            "Convert it with numpy.asarray(), or register its class with app.codec().",
        )
    description = _described(array)
    require_room(array.nbytes)
    order = "F" if array.flags.fnc else "C"
    data = array.tobytes(order) if type(description) is str else _bytes_of_fields(array, order)
    return [ARRAY_TAG, description, list(array.shape), order, data]


def _bytes_of_fields(value: Any, order: str) -> bytes:
    """Returns a structured value's bytes, with zeros in the gaps between its fields.

    The gaps may hold other data, and equal values must have equal bytes to have equal digests.
    """

    def copy_fields(source: Any, target: Any) -> None:
        for name in target.dtype.names:
            if target[name].dtype.names:
                copy_fields(source[name], target[name])
            else:
                target[name] = source[name]

    data = bytearray(value.nbytes)
    copy_fields(value, sys.modules["numpy"].ndarray(value.shape, value.dtype, data, order=order))
    return bytes(data)


# The dtype of each class of numbers that has been stored. All its instances have that dtype.
NUMBER_DTYPES: dict[type, str] = {}


def flatten_scalar(value: Any) -> list[Any]:
    """Returns a scalar's flat form, whose last item is its bytes."""
    cls = type(value)
    if description := NUMBER_DTYPES.get(cls):
        return [NUMPY_SCALAR_TAG, description, bytes(value.data)]
    if not is_scalar_class(cls) or cls.__name__ == "record":
        raise Unstorable(value, "Convert it with item(), or register its class with app.codec().")
    if isinstance(value, str):
        return [NUMPY_SCALAR_TAG, _TEXT, value.encode(errors=_TEXT_ERRORS)]
    if isinstance(value, bytes):
        return [NUMPY_SCALAR_TAG, _BYTES, bytes.__getitem__(value, slice(None))]
    description = _described(value)
    if value.dtype.kind in "biufc":
        NUMBER_DTYPES[cls] = description
    data = value.tobytes() if type(description) is str else _bytes_of_fields(value, "C")
    return [NUMPY_SCALAR_TAG, description, data]


def flatten_stored(array: StoredArray) -> list[Any]:
    """Returns the flat form from which a `StoredArray` was read."""
    if array.shape is None:
        return [NUMPY_SCALAR_TAG, array.dtype, array.data]
    return [ARRAY_TAG, array.dtype, list(array.shape), array.order, array.data]


@functools.cache
def _numpy() -> Any:
    """Returns the NumPy module, or None if it is not installed."""
    try:
        import numpy
    except ImportError:
        return None
    return numpy


def _read_array(description: Any, shape: list[int], order: str, data: bytes) -> Any:
    if (np := _numpy()) is None:
        return StoredArray(description, tuple(shape), order, data)
    dtype = numpy_dtypes.make(description)
    if not dtype.itemsize or math.prod(shape) * dtype.itemsize != len(data):
        raise ValueError("an array's bytes do not fit its shape")
    # The copy is writable and owns its memory, unlike a view of the bytes.
    return np.ndarray(shape, dtype, data, 0, None, order).copy(order)


def _read_scalar(description: Any, data: bytes) -> Any:
    np = _numpy()
    if description == _TEXT:
        text = data.decode(errors=_TEXT_ERRORS)
        return np.str_(text) if np else text
    if description == _BYTES:
        return np.bytes_(data) if np else data
    if np is None:
        stored = StoredArray(description, None, "C", data)
        return stored.tolist() if stored.is_listable else stored
    dtype = numpy_dtypes.make(description)
    if dtype.kind == "V" or dtype.itemsize != len(data):
        # A structured scalar is a view of its array, which must therefore be writable.
        return _read_array(description, [], "C", data)[()]
    return np.frombuffer(data, dtype)[0]


LEAF_READERS: dict[int, Callable[[list[Any]], Any]] = {
    ARRAY_TAG.code: lambda items: _read_array(*items),
    NUMPY_SCALAR_TAG.code: lambda items: _read_scalar(*items),
}
