"""Describes a NumPy dtype as plain data, and makes the dtype again from that description.

A description is text such as `<f8`, a list `[description, shape]` for a field that is itself an
array, or a dict for a structured dtype.
"""

import functools
import re
from typing import Any

# Leaving out `O` keeps stored bytes from being taken for pointers to Python objects.
_PLAIN = re.compile(r"[<>|][biufcmMSUV][1-9]\d*(\[\w+\])?")


class UnstorableDtype(Exception):
    """Raised for a dtype whose values are more than their bytes. The message says what to do."""


def describe(dtype: Any) -> Any:
    """Returns the description of a dtype, or raises `UnstorableDtype`."""
    if dtype.hasobject:
        raise UnstorableDtype(
            f"Its dtype, {dtype}, holds Python objects. Convert it with tolist() or astype()."
        )
    if dtype.metadata:
        raise UnstorableDtype("Its dtype has metadata, which would be lost. Use view() to drop it.")
    if dtype.subdtype:
        return [describe(dtype.base), list(dtype.shape)]
    if not dtype.names:
        return _describe_plain(dtype)
    fields = [dtype.fields[name] for name in dtype.names]
    titles = [field[2] if len(field) > 2 else None for field in fields]
    if not all(title is None or type(title) is str for title in titles):
        raise UnstorableDtype("A title in its dtype is not text.")
    return {
        "names": list(dtype.names),
        "formats": [describe(field[0]) for field in fields],
        "offsets": [field[1] for field in fields],
        "titles": titles,
        "itemsize": dtype.itemsize,
        "aligned": dtype.isalignedstruct,
    }


@functools.lru_cache(maxsize=256)
def _describe_plain(dtype: Any) -> str:
    text: str = dtype.str
    if dtype.char in "gG":
        raise UnstorableDtype(
            "The bytes of a long double mean other numbers on other processors. "
            "Convert it with astype()."
        )
    # Another library's dtype, such as bfloat16, has the text of a dtype that it is not.
    if not _PLAIN.fullmatch(text) or _make_plain(text) != dtype:
        raise UnstorableDtype(f"Its dtype, {dtype}, is not supported. Convert it with astype().")
    return text


def make(description: Any) -> Any:
    """Returns the dtype for a description. NumPy must be installed."""
    if type(description) is str:
        return _make_plain(description)

    import numpy as np

    if type(description) is list:
        base, shape = description
        return np.dtype((make(base), tuple(shape)))
    fields: Any = {**description, "formats": list(map(make, description["formats"]))}
    return np.dtype(fields)


@functools.lru_cache(maxsize=256)
def _make_plain(text: str) -> Any:
    import numpy as np

    if not _PLAIN.fullmatch(text):
        raise ValueError(f"{text!r:.40} is not a dtype that Transit stores")
    return np.dtype(text)
