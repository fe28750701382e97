"""Makes named tuples and the instances of attrs and msgspec classes from stored data."""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from transit_redis.core.values import hints, misfits, records
from transit_redis.core.values.builders import (
    Builder,
    FieldReaders,
    GetReader,
    Mode,
    Reading,
    Source,
)
from transit_redis.core.values.misfits import Misfit


class RecordBuilder(Builder):
    """Builds a record from the stored fields of an instance."""

    __slots__ = ("_names", "_record")

    def __init__(self, cls: Any, hint: Any, source: Source, mode: Mode, readers: GetReader) -> None:
        super().__init__(cls, hint, source, mode, readers)
        self._record: Any = records.of_class(cls)
        self._names = frozenset(self._record.names)
        self._fields = self._field_readers(is_flat=mode.is_flat, builds_plain_data=True)

    def build(
        self, data: Any, fields_set: Any, tolerated: Collection[str], reading: Reading
    ) -> Any:
        if type(data) is not dict or data.keys() != self._names:
            self._check_unusual(data)
        if not self._fields.kept.issuperset(map(type, data.values())):
            data = self._fields.read(data, reading)
        return self._record.restore(data)

    def is_sure_to_build(self, flats: list[list[Any]]) -> bool:
        kept = self._fields.kept
        for flat in flats:
            data = flat[2]
            if self._record.runs_own_code or type(data) is not dict or data.keys() != self._names:
                return False
            for name, value in data.items():
                if type(value) not in kept and not self._fields.is_sure_to_read(name, value):
                    return False
        return True

    def _check_unusual(self, data: Any) -> None:
        super()._check_unusual(data)
        if unknown := data.keys() - self._names:
            raise misfits.unknown_field(self._cls, min(unknown, key=str))
        if missing := self._record.required - data.keys():
            raise misfits.missing_field(self._cls, min(missing))


class NamedTupleFromPlainData(RecordBuilder):
    """Builds a named tuple from a list of its items, or from a dict of its fields."""

    __slots__ = ()

    def build(
        self, data: Any, fields_set: Any, tolerated: Collection[str], reading: Reading
    ) -> Any:
        if type(data) in (list, tuple):
            names, label = self._record.names, self._cls.__name__
            if len(data) > len(names):
                raise Misfit(
                    f"{label} has {len(names)} fields, and not {len(data)}",
                    f"{len(data)} fields in {label}",
                )
            data = dict(zip(names, data, strict=False))
        self._check_unusual(data)
        return self._cls(**self._fields.read(data, reading))


class AttrsFromPlainData(RecordBuilder):
    """Builds an attrs class through its `__init__`, from a dict of its fields or its keywords."""

    __slots__ = ("_names_by_keyword",)

    def __init__(self, cls: Any, hint: Any, source: Source, mode: Mode, readers: GetReader) -> None:
        super().__init__(cls, hint, source, mode, readers)
        record = self._record
        self._names_by_keyword = {record.keyword_for(name): name for name in record.names}
        self._names_by_keyword |= {name: name for name in record.names}
        # The annotation of a field with a converter is that of its output, and not of its input.
        converted = {name: Any for name, each in record.attributes.items() if each.converter}
        self._fields = FieldReaders(hints.of_bound_fields(hint) | converted, mode, readers)

    def build(
        self, data: Any, fields_set: Any, tolerated: Collection[str], reading: Reading
    ) -> Any:
        if isinstance(data, Mapping):
            data = {self._names_by_keyword.get(key, key): value for key, value in data.items()}
        self._check_unusual(data)
        return self._record.make(self._fields.read(data, reading))


class StructFromPlainData(Builder):
    """Builds a `msgspec.Struct` as msgspec does from JSON, with its checks and its renaming."""

    __slots__ = ()

    def build(
        self, data: Any, fields_set: Any, tolerated: Collection[str], reading: Reading
    ) -> Any:
        def read_other(hint: Any, value: Any) -> Any:
            return self._readers(hint, self._mode._replace(is_flat=False)).read(value, reading)

        data = self._readers(Any, Mode(is_flat=self._mode.is_flat)).read(data, reading)
        return msgspec.convert(data, self._hint, str_keys=True, dec_hook=read_other)
