"""Converts between bytes, flat values and decoded values.

A flat value has only what msgpack has: lists, dicts, scalars and tags. A decoded value has a tuple,
a date or an `Instance` in place of each list that starts with a tag.

Two libraries read and write the same bytes. msgspec is the faster. Only msgpack can call a function
for each list, or handle text with lone surrogates, which file names may hold.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgpack
from msgspec.msgpack import Decoder, Encoder, Ext

from transit_redis.core.errors import Invalid
from transit_redis.core.values import numpy_values, plain_types, standard_types
from transit_redis.core.values.stored_arrays import StoredArray
from transit_redis.core.values.stored_types import Instance, MakeReference, Reference

_TEXT_ERRORS = "surrogatepass"
_encode, _decode = Encoder().encode, Decoder().decode
_decode_call = Decoder(tuple[list[Any], dict[str, Any]]).decode

_INSTANCE_MARK = _encode(plain_types.INSTANCE_TAG)
# Searching for one byte is thirty times as fast as searching for several.
_TAG_BYTE = _INSTANCE_MARK[0]
# `in` is slow in the runs of zeros that arrays have, since the mark has a zero too.
_search_for_instance = re.compile(re.escape(_INSTANCE_MARK)).search
_LONG_PAYLOAD = 4096
_TUPLE, _INSTANCE = plain_types.TUPLE_TAG.code, plain_types.INSTANCE_TAG.code
_REFERENCE = plain_types.REFERENCE_TAG.code
_NUMPY_CODES = frozenset(numpy_values.LEAF_READERS)


class _Details(NamedTuple):
    """The last item of a stored instance whose reader must tolerate something: see `Instance`."""

    fields_set: list[str]
    tolerated: list[str]


def _read_instance(class_name: str, data: Any, details: Any = None) -> Instance:
    if type(details) is _Details:
        return Instance(class_name, data, *details)
    return Instance(class_name, data, details)


LEAF_READERS = plain_types.LEAF_READERS | standard_types.LEAF_READERS | numpy_values.LEAF_READERS
"""For the tag of each type that holds no other values, how to make it from the items after it."""
_READERS: dict[int, Callable[[list[Any]], Any]] = {
    **LEAF_READERS,
    plain_types.DICT_SUBCLASS_TAG.code: lambda items: standard_types.read_dict(*items),
    **plain_types.TAGGED_COLLECTIONS,
    plain_types.MAP_TAG.code: lambda items: dict(zip(items[::2], items[1::2], strict=True)),
    _INSTANCE: lambda items: _read_instance(*items),
}


def pack(flat: Any) -> bytes:
    """Returns a flat value as bytes."""
    try:
        return _encode(flat)
    except (UnicodeEncodeError, TypeError):  # A keyword may be of a subclass of `str`.
        packed: bytes = msgpack.packb(
            flat,
            default=lambda tag: msgpack.ExtType(tag.code, tag.data),
            unicode_errors=_TEXT_ERRORS,
        )
        return packed


def unpack(packed: bytes) -> Any:
    """Returns the flat value in `packed`. Only `decode` notices every kind of damage."""
    try:
        return _decode(packed)
    except Exception:
        return _unpack_with_hook(packed, None)


def unpack_call(payload: bytes) -> tuple[list[Any], dict[str, Any]] | None:
    """Returns a call's flat arguments, or None if the payload has to be decoded instead."""
    try:
        call = _decode_call(payload)
    except Exception:
        return None
    return None if call[0] and type(call[0][0]) is Ext else call


def _unpack_with_hook(packed: bytes, read_list: Callable[[list[Any]], Any] | None) -> Any:
    try:
        return msgpack.unpackb(
            packed, list_hook=read_list, ext_hook=Ext, unicode_errors=_TEXT_ERRORS
        )
    except Exception as error:
        raise Invalid(
            f"The payload cannot be decoded ({type(error).__name__}: {error!s:.200}). "
            "It was damaged, or written by something other than this release of Transit."
        ) from None


def decode(packed: bytes, refs: MakeReference = Reference) -> Any:
    """Returns the value in `packed`. `refs` makes the object for each reference to a process."""
    return decode_and_detect(packed, refs)[0]


def decode_and_detect(packed: bytes, refs: MakeReference) -> tuple[Any, bool]:
    """Returns what `decode` does, and whether that value holds an `Instance`.

    A `StoredArray` counts as one, since a reader may have to refuse it.
    """
    if _TAG_BYTE not in packed:
        try:
            return msgpack.unpackb(packed, max_ext_len=0), False
        except Exception:  # It has a lone surrogate, or is damaged.
            pass
    return _decode_tags(packed, refs)


def _decode_tags(packed: bytes, refs: MakeReference) -> tuple[Any, bool]:
    has_instances = False

    def read_list(items: list[Any]) -> Any:
        nonlocal has_instances
        if not items or type(tag := items[0]) is not Ext:
            return items
        code = tag.code
        if code == _INSTANCE:
            has_instances = True
        elif code == _REFERENCE:
            return refs(*items[1:])
        elif code == _TUPLE and tag.data:
            return _Details(*read_details(items))
        elif code in _NUMPY_CODES:
            value = _READERS[code](items[1:])
            has_instances |= type(value) is StoredArray
            return value
        return _READERS[code](items[1:])

    return _unpack_with_hook(packed, read_list), has_instances


def decode_flat(flat: Any, refs: MakeReference) -> Any:
    """Returns the decoded form of a flat value."""
    return decode(pack(flat), refs)


def may_hold_instances(packed: bytes) -> bool:
    """A quick test that is False only if the encoded value holds no `Instance`."""
    if _TAG_BYTE not in packed:
        return False
    if len(packed) < _LONG_PAYLOAD:
        return _INSTANCE_MARK in packed
    return _search_for_instance(packed) is not None


def write_details(fields_set: Sequence[str], tolerated: Sequence[str]) -> Sequence[Any]:
    """Returns the last item of a flat instance: its set fields, and what is tolerated.

    The tolerated names go in the data of a tuple's tag, which older readers skip.
    """
    return [Ext(_TUPLE, pack(tolerated)), *fields_set] if tolerated else fields_set


def read_details(details: Any) -> tuple[Any, Any]:
    """Returns the arguments from which `write_details` made the last item of a flat instance."""
    if type(details) is list and details and type(tag := details[0]) is Ext:
        if tag.code == _TUPLE and tag.data:
            return details[1:], decode(bytes(tag.data))
        return decode_flat(details, Reference), ()
    return details, ()
