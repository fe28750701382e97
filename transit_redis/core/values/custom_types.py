"""The classes that an application has taught Transit to store, through `App.codec`."""

from collections.abc import Callable
from typing import Any

CODECS: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {}


def register(cls: type, encode: Callable[[Any], Any], decode: Callable[[Any], Any]) -> None:
    CODECS[cls] = (encode, decode)
