"""Stands for a NumPy value where NumPy is not installed, so that it can still be shown."""

import math
import struct
from collections.abc import Sequence
from typing import Any

# The `struct` module's code for each dtype. A complex number is two of its code.
_CODES = {
    "b1": "?",
    "f2": "e",
    "f4": "f",
    "f8": "d",
    "c8": "f",
    "c16": "d",
    "i1": "b",
    "i2": "h",
    "i4": "i",
    "i8": "q",
    "u1": "B",
    "u2": "H",
    "u4": "I",
    "u8": "Q",
}


class StoredArray:
    """A NumPy array or scalar as it was stored. It can be stored again without loss.

    Attributes:
        dtype: The description of its dtype: see `numpy_dtypes`.
        shape: Its shape, or None for a scalar.
        order: "C" if the bytes go row by row, and "F" if they go column by column.
        data: Its bytes.
    """

    def __init__(self, dtype: Any, shape: tuple[int, ...] | None, order: str, data: bytes) -> None:
        self.dtype = dtype
        self.shape = shape
        self.order = order
        self.data = data

    def __repr__(self) -> str:
        dtype = self.dtype if isinstance(self.dtype, str) else "structured"
        what = "scalar" if self.shape is None else f"array of shape {self.shape}"
        return f"<NumPy {what} with dtype {dtype}: install NumPy to read it>"

    @property
    def is_listable(self) -> bool:
        """Whether it holds numbers, booleans or text, which `tolist` can read."""
        size = self._item_size()
        return size > 0 and math.prod(self.shape or ()) * size == len(self.data)

    def _item_size(self) -> int:
        """Returns the bytes that one item takes, or 0 if only NumPy can read the dtype."""
        code = self.dtype[1:] if isinstance(self.dtype, str) else ""
        if code in _CODES:
            return int(code[1:])
        return 4 * int(code[1:]) if code.startswith("U") and code[1:].isdecimal() else 0

    def tolist(self) -> Any:
        """Returns the items in nested lists, as `ndarray.tolist` does."""
        if not self.is_listable:
            raise ValueError(repr(self))
        return _nested(self._items(), self.shape or (), self.order)

    def _items(self) -> Sequence[Any]:
        is_big_endian, code, data = self.dtype[0] == ">", self.dtype[1:], self.data
        if code not in _CODES:
            text = data.decode("utf-32-be" if is_big_endian else "utf-32-le", "replace")
            length = int(code[1:])
            return [text[at : at + length].rstrip("\0") for at in range(0, len(text), length)]
        count = len(data) // struct.calcsize(f"<{_CODES[code]}")
        numbers = struct.unpack(f"{'>' if is_big_endian else '<'}{count}{_CODES[code]}", data)
        return list(map(complex, numbers[::2], numbers[1::2])) if code[0] == "c" else numbers


def _nested(items: Sequence[Any], shape: tuple[int, ...], order: str) -> Any:
    if len(shape) < 2:
        return list(items) if shape else items[0]
    rows, inner = shape[0], shape[1:]
    if order == "F":
        return [_nested(items[row::rows], inner, order) for row in range(rows)]
    size = math.prod(inner)
    return [_nested(items[row * size : (row + 1) * size], inner, order) for row in range(rows)]
