"""Encodes values as bytes with msgpack, never with pickle, and decodes them.

A type that msgpack lacks is an array that starts with an empty extension value, whose code names
the type. Instances of users' classes are stored as a class name and plain data. They decode to
`Instance`, and `annotations.Reader` builds the class that a signature asks for.
"""

import functools
import hashlib
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from transit_redis.core.errors import TooLarge
from transit_redis.core.values import custom_types, hints, plain_types, sizes
from transit_redis.core.values.flattening import MAX_BYTES as MAX_BYTES
from transit_redis.core.values.flattening import OVERSIZED, Flattener, IsUnionArm
from transit_redis.core.values.packing import decode as decode
from transit_redis.core.values.packing import may_hold_instances as may_hold_instances
from transit_redis.core.values.packing import pack
from transit_redis.core.values.stored_types import Instance as Instance
from transit_redis.core.values.stored_types import MakeReference as MakeReference
from transit_redis.core.values.stored_types import Reference as Reference
from transit_redis.core.values.stored_types import is_model as is_model

UNSTORABLE = b"\xc1"
"""Never valid msgpack. It stands for a result that could not be encoded."""

_LONGEST_REMEMBERED = 64
_PACKED_AS_THEY_ARE = frozenset({str, float, bool, type(None)})


def encode(value: Any, what: str = "The value", is_union_arm: IsUnionArm | None = None) -> bytes:
    """Returns the value as bytes. `what` names the value in an `Invalid` or a `TooLarge`."""
    return Flattener(is_union_arm).encode(value, what)[0]


def encode_call(
    args: Sequence[Any], kwargs: Mapping[str, Any], describe: Callable[[int | str], str]
) -> bytes:
    """Returns a call's arguments as bytes.

    `describe` names an argument in an error, given the argument's position or keyword.
    """
    return Flattener(None).encode_call(args, kwargs, describe)[0]


def needs_annotation(cls: type) -> bool:
    """Whether the class's instances can be stored, but come back only if an annotation names it."""
    return not plain_types.is_plain_type(cls) and (
        hints.is_buildable(cls) or custom_types.find(cls) is not None
    )


def refuse_oversized(value: object, what: str) -> None:
    """Raises `TooLarge` for a value that would be too large when written out.

    Call this before another library writes the value, which could take that library for ever.
    """
    if sizes.exceeds(value, MAX_BYTES):
        raise TooLarge(f"{what} {OVERSIZED}.")


def _digest(value: Any) -> bytes:
    """Returns the digest of a decoded value. Redis stores these, so they must never change."""
    kind = type(value)
    if kind is str and len(value) <= _LONGEST_REMEMBERED:
        return _digest_short_text(value)
    if kind in _PACKED_AS_THEY_ARE or (kind is int and value.bit_length() < 64):
        parts = [pack(value)]
    elif kind is OrderedDict:  # Its order is part of its value.
        parts = list(map(_digest, value.items()))
    elif isinstance(value, dict):
        parts = sorted([_combine(tuple, map(_digest, item)) for item in value.items()])
    elif isinstance(value, Instance):
        parts = [_digest(value.class_name), _digest(value.data)]
    elif isinstance(value, list | tuple):
        parts = list(map(_digest, value))
    elif isinstance(value, set | frozenset):
        parts = sorted(map(_digest, value))
    else:
        parts = [encode(value)]
    return _combine(kind, parts)


@functools.lru_cache(maxsize=256)
def _digest_short_text(text: str) -> bytes:
    """Returns the digest of a text, and remembers it because the keys of dicts repeat."""
    return _combine(str, [pack(text)])


def _combine(kind: type, parts: Iterable[bytes]) -> bytes:
    return hashlib.blake2b(b"".join([kind.__name__.encode(), *parts])).digest()[:16]


def fingerprint(label: str, payloads: Sequence[bytes]) -> str:
    """A digest that does not depend on the order of sets and dicts, which varies between runs."""
    return fingerprinter(payloads)(label)


def fingerprinter(payloads: Sequence[bytes]) -> Callable[[str], str]:
    """Returns a function that gives the `fingerprint` for any label, and decodes nothing again."""
    digests = b"".join([_digest(decode(payload)) for payload in payloads])
    return lambda label: _combine(list, [_digest(label), digests]).hex()
