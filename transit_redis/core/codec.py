"""Values as bytes: msgpack, never pickle.

A type that msgpack lacks is an array that starts with an empty extension value, whose code names
the type. Instances of users' classes are stored as a class name and plain data. They decode to
`Instance`, and `annotations.revive` builds the class that a signature asks for.
"""

import dataclasses
import hashlib
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import msgpack

from transit_redis.core.errors import Invalid, TooLarge

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 100
UNSTORABLE = b"\xc1"
"""Never valid msgpack. It stands for a result that could not be encoded."""

_TUPLE, _SET, _FROZENSET, _MAP, _INT, _DATETIME, _DATE, _DELTA, _UUID, _DECIMAL, _INSTANCE = (
    msgpack.ExtType(code, b"") for code in range(1, 12)
)
_REFERENCE = msgpack.ExtType(12, b"")
_INSTANCE_MARK = msgpack.packb(_INSTANCE)
_SCALARS = frozenset({type(None), bool, float, str, bytes})
_PLAIN_KEYS = frozenset({str, bytes})
# File names may hold lone surrogates.
_TEXT_ERRORS = "surrogatepass"
_PACKER_BYTES = 16 * 1024


@dataclasses.dataclass(frozen=True, eq=False)
class Instance:
    """A dataclass, enum member or Pydantic model whose class has not been looked up yet."""

    class_name: str
    data: Any
    fields_set: Any = None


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


class _Unstorable(Exception):
    def __init__(self, value: object) -> None:
        self.kind = type(value).__qualname__
        self.path = ""


def is_model(cls: type) -> bool:
    return hasattr(cls, "__pydantic_validator__") and hasattr(cls, "model_validate")


def _datetime_fields(value: datetime) -> list[Any]:
    zone = value.tzinfo.key if isinstance(value.tzinfo, ZoneInfo) else None
    offset = value.utcoffset()
    seconds = None if offset is None else offset.total_seconds()
    return [_DATETIME, value.replace(tzinfo=None).isoformat(), value.fold, seconds, zone]


def _datetime(text: str, fold: int, seconds: float | None, zone: str | None) -> datetime:
    moment = datetime.fromisoformat(text).replace(fold=fold)
    if seconds is None:
        return moment
    return moment.replace(tzinfo=ZoneInfo(zone) if zone else timezone(timedelta(seconds=seconds)))


_LEAVES: dict[type, Callable[[Any], list[Any]]] = {
    datetime: _datetime_fields,
    date: lambda value: [_DATE, value.toordinal()],
    timedelta: lambda value: [_DELTA, value.days, value.seconds, value.microseconds],
    UUID: lambda value: [_UUID, value.bytes],
    Decimal: lambda value: [_DECIMAL, str(value)],
}
_COLLECTIONS: dict[type, list[Any]] = {
    list: [],
    tuple: [_TUPLE],
    set: [_SET],
    frozenset: [_FROZENSET],
}
_READERS: dict[int, Callable[[list[Any]], Any]] = {
    _TUPLE.code: tuple,
    _SET.code: set,
    _FROZENSET.code: frozenset,
    _MAP.code: lambda items: dict(zip(items[::2], items[1::2], strict=True)),
    _INT.code: lambda items: int(items[0], 16),
    _DATETIME.code: lambda items: _datetime(*items),
    _DATE.code: lambda items: date.fromordinal(*items),
    _DELTA.code: lambda items: timedelta(*items),
    _UUID.code: lambda items: UUID(bytes=items[0]),
    _DECIMAL.code: lambda items: Decimal(*items),
    _INSTANCE.code: lambda items: Instance(*items),
}


class _Flattener:
    """Turns a value into what msgpack can pack, and stops as soon as it is past a limit."""

    __slots__ = ("in_model", "room")

    def __init__(self) -> None:
        self.room = MAX_BYTES
        self.in_model = False

    def flatten(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is str or kind is bytes:
            self._spend(len(value))
            return value
        if kind is int:
            return value if -(2**63) <= value < 2**64 else [_INT, format(value, "x")]
        if kind in _SCALARS:
            return value
        if kind in _LEAVES:
            return _LEAVES[kind](value)
        if depth >= MAX_DEPTH:
            raise TooLarge(f"is nested more than {MAX_DEPTH} levels deep, or contains itself")
        if kind is dict:
            return self._mapping(value, depth + 1, "[{!r}]")
        if kind in _COLLECTIONS:
            return _COLLECTIONS[kind] + self._items(value, depth + 1)
        return self._instance(value, depth)

    def _spend(self, size: int) -> None:
        self.room -= size
        if self.room < 0:
            raise TooLarge(_OVERSIZED)

    def _items(self, values: Any, depth: int) -> list[Any]:
        self._spend(len(values))
        items: list[Any] = []
        try:
            for value in values:
                items.append(self.flatten(value, depth))
        except _Unstorable as error:
            error.path = f"[{len(items)}]{error.path}"
            raise
        return items

    def _mapping(self, mapping: Mapping[Any, Any], depth: int, step: str) -> Any:
        self._spend(len(mapping))
        items = []
        for key, value in mapping.items():
            try:
                items.append((self.flatten(key, depth), self.flatten(value, depth)))
            except _Unstorable as error:
                error.path = step.format(key) + error.path
                raise
        if _PLAIN_KEYS.issuperset(map(type, mapping)):
            return dict(items)
        return [_MAP, *(part for item in items for part in item)]

    def _instance(self, value: Any, depth: int) -> Any:
        kind = type(value)
        head = [_INSTANCE, kind.__qualname__]
        if isinstance(value, Reference):
            return [_REFERENCE, value.pid, value.kind]
        if kind is Instance:
            rest = [] if value.fields_set is None else [value.fields_set]
            return [_INSTANCE, value.class_name, self.flatten(value.data, depth), *rest]
        if isinstance(value, Enum):
            return [*head, self.flatten(value.value, depth + 1)]
        if dataclasses.is_dataclass(kind):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
            outer, self.in_model = self.in_model, False
            data = self._mapping(fields, depth + 1, ".{}")
            self.in_model = outer
            return [*head, data]
        if is_model(kind):
            outer, self.in_model = self.in_model, True
            data = self._mapping(dict(iter(value)), depth + 1, ".{}")
            self.in_model = outer
            return [*head, data, sorted(value.model_fields_set)]
        # A model parses its own URLs, paths and the like. A secret would be stored as asterisks.
        if self.in_model and not hasattr(value, "get_secret_value"):
            import pydantic_core

            try:
                return self.flatten(pydantic_core.to_jsonable_python(value), depth + 1)
            except pydantic_core.PydanticSerializationError:
                pass
        raise _Unstorable(value)


_OVERSIZED = (
    f"takes the payload past {MAX_BYTES // 2**20} MiB. "
    "Store the data elsewhere, and pass its address"
)


def _refusal(what: str, error: Exception) -> Exception:
    if isinstance(error, _Unstorable):
        where = f"holds a {error.kind} at {error.path}" if error.path else f"is a {error.kind}"
        return Invalid(
            f"{what} {where}, which cannot be stored. Use plain data (numbers, text, bytes, lists, "
            "tuples, sets, dicts, dates, UUIDs, Decimals), a dataclass, an enum or a Pydantic "
            "model."
        )
    return TooLarge(f"{what} {error}.")


_idle_packers: list[msgpack.Packer] = []


def _pack(flat: Any) -> bytes:
    # Making a packer costs more than packing a small value. One that has grown large is not kept.
    try:
        packer = _idle_packers.pop()
    except IndexError:
        packer = msgpack.Packer(unicode_errors=_TEXT_ERRORS, buf_size=_PACKER_BYTES)
    packed: bytes = packer.pack(flat)
    if len(packed) <= _PACKER_BYTES:
        _idle_packers.append(packer)
    return packed


def encode(value: Any, what: str = "The value") -> bytes:
    try:
        packed = _pack(_Flattener().flatten(value, 0))
        if len(packed) > MAX_BYTES:
            raise TooLarge(_OVERSIZED)
    except (_Unstorable, TooLarge) as error:
        raise _refusal(what, error) from None
    return packed


def encode_call(
    args: Sequence[Any], kwargs: Mapping[str, Any], describe: Callable[[int | str], str]
) -> bytes:
    """`describe` gives the words for an argument, by its position or keyword, in an error."""
    flatten = _Flattener().flatten
    flat_args: list[Any] = []
    flat_kwargs = {}
    keyword = None
    try:
        for value in args:
            flat_args.append(flatten(value, 0))
        for keyword, value in kwargs.items():
            flat_kwargs[keyword] = flatten(value, 0)
    except (_Unstorable, TooLarge) as error:
        raise _refusal(describe(len(flat_args) if keyword is None else keyword), error) from None
    packed = _pack([flat_args, flat_kwargs])
    if len(packed) > MAX_BYTES:
        flat: dict[Any, Any] = dict(enumerate(flat_args)) | flat_kwargs
        largest = max(flat, key=lambda name: len(_pack(flat[name])))
        raise TooLarge(f"{describe(largest)} {_OVERSIZED}.")
    return packed


def decode(packed: bytes, refs: MakeReference = Reference) -> Any:
    def read_array(items: list[Any]) -> Any:
        if items and type(items[0]) is msgpack.ExtType:
            return (
                refs(*items[1:]) if items[0] == _REFERENCE else _READERS[items[0].code](items[1:])
            )
        return items

    try:
        return msgpack.unpackb(packed, list_hook=read_array, unicode_errors=_TEXT_ERRORS)
    except Exception as error:
        raise Invalid(
            f"The payload cannot be decoded ({type(error).__name__}: {error!s:.200}). "
            "It was damaged, or written by something other than this release of Transit."
        ) from None


def may_hold_instances(packed: bytes) -> bool:
    return _INSTANCE_MARK in packed


def _digest(value: Any) -> bytes:
    if isinstance(value, Instance):
        parts = [_digest(value.class_name), _digest(value.data)]
    elif isinstance(value, list | tuple):
        parts = [_digest(item) for item in value]
    elif isinstance(value, dict | set | frozenset):
        parts = sorted(map(_digest, value.items() if isinstance(value, dict) else value))
    else:
        parts = [encode(value)]
    return hashlib.blake2b(b"".join([type(value).__name__.encode(), *parts])).digest()[:16]


def fingerprint(label: str, payloads: Sequence[bytes]) -> str:
    """A digest that does not depend on the order of sets and dicts, which varies between runs."""
    return _digest([label, *map(decode, payloads)]).hex()
