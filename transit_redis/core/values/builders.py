"""Makes an instance of one class from stored data, with what that takes worked out beforehand."""

import dataclasses
import enum
import operator
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple, NoReturn, Protocol

from transit_redis.core.values import hints, instances, misfits, packing
from transit_redis.core.values.misfits import Misfit
from transit_redis.core.values.plain_types import PLAIN_KEYS, SCALARS
from transit_redis.core.values.stored_types import (
    RAISES,
    Instance,
    MakeReference,
    Reference,
    is_model,
    is_validated,
)

_ABSENT = object()


class Mode(NamedTuple):
    """How a value is read.

    Attributes:
        strict: Whether an instance that no annotation names is an error, and not its plain data.
        whole: Whether it is an error to drop a field, or to take a new arm of a union for another
            class.
        is_flat: Whether the value is flat, and not decoded: see `packing`.
        builds_plain_data: Whether plain data in the place of a class is validated and built into
            that class.
        reveals_secrets: Whether a secret that no annotation names becomes its value, for a model to
            validate.
        is_in_model: Whether the value is in a field of a Pydantic class.
        keeps_other_data: Whether plain data is built only into dataclasses, enums and models, and
            not into a path, say. That suits the fields of what was an instance, which did not come
            from JSON, and fields that Pydantic will parse.
    """

    strict: bool = False
    whole: bool = False
    is_flat: bool = False
    builds_plain_data: bool = True
    reveals_secrets: bool = False
    is_in_model: bool = False
    keeps_other_data: bool = False


class Reading:
    """What the readers of one payload share."""

    __slots__ = ("builders", "refs")

    def __init__(self, refs: MakeReference) -> None:
        self.refs = refs
        self.builders: dict[tuple[object, str], Builder | None] = {}
        """What each reader has found for a class's name. The next payload looks again."""


class ValueReader(Protocol):
    """Reads the values of one annotation. Those of a type in `kept` need no reading."""

    kept: frozenset[type]

    def read(self, value: Any, reading: Reading) -> Any: ...

    def is_sure_to_read(self, values: Iterable[Any]) -> bool:
        """Whether `read` would neither raise nor run a user's code, for values just flattened.

        A writer then need not build the values to check them. False may only mean that it is hard
        to tell.
        """


GetReader = Callable[[Any, Mode], ValueReader]


class Source(enum.Enum):
    """What the data was before it was stored."""

    SAME_CLASS = enum.auto()
    RENAMED_CLASS = enum.auto()
    PLAIN_DATA = enum.auto()
    CODEC = enum.auto()


class Builder:
    """Builds one class, given as `hint`, from data of one source that is read in one mode."""

    __slots__ = ("_cls", "_fields", "_hint", "_mode", "_readers", "_source", "flat_types")

    def __init__(self, cls: Any, hint: Any, source: Source, mode: Mode, readers: GetReader) -> None:
        self._cls = cls
        self._hint = hint
        self._source = source
        self._mode = mode
        self._readers = readers
        self.flat_types = SCALARS if issubclass(cls, enum.Enum) else frozenset({dict})
        """The types of flat data that `build` takes. Other flat data must be decoded first."""

    def build(
        self, data: Any, fields_set: Any, tolerated: Collection[str], reading: Reading
    ) -> Any:
        """Returns the instance. The first three arguments are those of an `Instance`."""
        raise NotImplementedError

    def is_sure_to_build(self, flats: list[list[Any]]) -> bool:
        """Does what `ValueReader.is_sure_to_read` does, for flat instances of this class."""
        return not flats

    def _refuse(self, data: Any, error: Exception) -> NoReturn:
        """Raises the error again, as a `Misfit` if other code could read the data."""
        if not isinstance(error, Misfit) and (
            lack := misfits.lack_of_class(self._cls, data, error)
        ):
            raise Misfit(str(error), lack) from error
        raise error

    def _field_readers(self, *, is_flat: bool, builds_plain_data: bool) -> "FieldReaders":
        # Only a Pydantic class leaves plain data for its own validation to build.
        strict, whole = self._mode.strict, self._mode.whole
        keeps_data = is_validated(self._cls) or self._source is not Source.PLAIN_DATA
        mode = Mode(
            strict,
            whole,
            is_flat,
            builds_plain_data,
            is_in_model=not builds_plain_data,
            keeps_other_data=keeps_data,
        )
        return FieldReaders(hints.of_bound_fields(self._hint), mode, self._readers)

    def _check_unusual(self, data: Any) -> None:
        """Raises if data that does not have just the class's fields is not fields at all."""
        if not isinstance(data, Mapping):
            raise misfits.wrong_form(self._cls, data)
        if self._mode.is_flat and not PLAIN_KEYS.issuperset(map(type, data)):
            packing.decode_flat(dict.fromkeys(data), Reference)  # It may be damaged.


class FieldReaders:
    """Reads the fields of one class, and any fields that the class lacks."""

    __slots__ = ("_by_name", "_other", "kept")

    def __init__(self, known: Mapping[str, Any], mode: Mode, readers: GetReader) -> None:
        self._by_name = {name: readers(hint, mode) for name, hint in known.items()}
        self._other = readers(Any, mode)
        self.kept = SCALARS.intersection(*(reader.kept for reader in self._by_name.values()))
        """The types that need no reading in any of the fields."""

    def read(self, data: Mapping[Any, Any], reading: Reading) -> dict[Any, Any]:
        fields, kept = {**data}, self.kept
        for name, value in fields.items():
            if type(value) not in kept:
                reader = self._by_name.get(name, self._other)
                if type(value) not in reader.kept:
                    fields[name] = reader.read(value, reading)
        return fields

    def is_sure_to_read(self, name: str, flat: Any) -> bool:
        return self._by_name.get(name, self._other).is_sure_to_read((flat,))


class EnumBuilder(Builder):
    """Finds the member of an enum that has the stored value."""

    __slots__ = ()

    def build(
        self, data: Any, fields_set: Any, tolerated: Collection[str], reading: Reading
    ) -> Any:
        try:
            if type(data) not in SCALARS:  # It may hold a named tuple.
                data = self._readers(Any, Mode()).read(data, reading)
            return self._cls(data)
        except Exception as error:
            self._refuse(data, error)


class DataclassBuilder(Builder):
    """Builds a dataclass that is not a Pydantic one."""

    __slots__ = ("_is_positional", "_only_sets", "_values_of")

    def __init__(self, cls: Any, hint: Any, source: Source, mode: Mode, readers: GetReader) -> None:
        super().__init__(cls, hint, source, mode, readers)
        self._fields = self._field_readers(is_flat=mode.is_flat, builds_plain_data=True)
        names = tuple(field.name for field in dataclasses.fields(cls))
        self._values_of = _getter(names)
        self._is_positional = names == instances.positional_fields(cls)
        self._only_sets = names if self._is_positional and instances.sets_plainly(cls) else None
        """The fields, if calling the class does nothing but store them."""

    def build(
        self, data: Any, fields_set: Any, tolerated: Collection[str], reading: Reading
    ) -> Any:
        try:
            values_of, fields, kept = self._values_of, data, self._fields.kept
            try:
                values = values_of(data) if type(data) is dict else None
            except KeyError:
                values = None
            if values is None or len(values) != len(data):
                self._check_unusual(data)
                return self._build_by_name(self._fields.read(data, reading), tolerated)
            for value in values:
                if type(value) not in kept:
                    fields = self._fields.read(data, reading)
                    values = values_of(fields)
                    break
            if self._is_positional:
                cls = self._cls
                return cls(*values)
            return self._build_by_name(fields, tolerated)
        except Exception as error:
            self._refuse(data, error)

    def is_sure_to_build(self, flats: list[list[Any]]) -> bool:
        names, kept = self._only_sets, self._fields.kept
        for flat in flats:
            data = flat[2]
            if names is None or len(flat) != 3 or type(data) is not dict or len(data) != len(names):
                return False
            for name in names:
                value = data.get(name, _ABSENT)
                if type(value) not in kept and not self._fields.is_sure_to_read(name, value):
                    return False
        return True

    def _check_unusual(self, data: Any) -> None:
        super()._check_unusual(data)
        is_checked = self._source is Source.SAME_CLASS and (self._mode.whole or self._mode.strict)
        if is_checked and (unknown := misfits.fields_not_taken(self._cls, data)):
            raise misfits.unknown_field(self._cls, min(unknown))

    def _build_by_name(self, fields: dict[str, Any], tolerated: Collection[str]) -> Any:
        was_instance = self._source is Source.SAME_CLASS
        return instances.build_dataclass(
            self._cls, fields, was_instance=was_instance, may_raise=RAISES in tolerated
        )


def _getter(names: tuple[str, ...]) -> Callable[[dict[str, Any]], tuple[Any, ...]]:
    """Returns a function that gives a dict's values under these keys, always as a tuple."""
    if len(names) > 1:
        return operator.itemgetter(*names)
    return (lambda fields: (fields[names[0]],)) if names else lambda fields: ()


class PydanticBuilder(Builder):
    """Builds a Pydantic model or a Pydantic dataclass."""

    __slots__ = (
        "_input_fields",
        "_is_model",
        "_models",
        "_names",
        "_plain_reader",
        "_plan",
        "_scalar_fields",
        "_was_instance",
    )

    def __init__(self, cls: Any, hint: Any, source: Source, mode: Mode, readers: GetReader) -> None:
        from transit_redis.core.values import models

        super().__init__(cls, hint, source, mode, readers)
        is_plain_data = source is Source.PLAIN_DATA
        self._fields = self._field_readers(is_flat=mode.is_flat, builds_plain_data=is_plain_data)
        self._input_fields: FieldReaders | None = None
        self._plain_reader = readers(Any, Mode(is_flat=mode.is_flat, reveals_secrets=True))
        self._models = models
        self._plan = models.plan_of(cls)
        self._names = frozenset(self._plan.readers)
        self._is_model = is_model(cls)
        self._was_instance = source is Source.SAME_CLASS
        self._scalar_fields = (
            self._plan.scalar_fields(self._fields.kept) if self._was_instance else []
        )

    def build(
        self, data: Any, fields_set: Any, tolerated: Collection[str], reading: Reading
    ) -> Any:
        try:
            if fields_set is not None and not tolerated and (fields := self._as_they_are(data)):
                return self._plan.made(fields, None, fields_set, False)
            if not self._is_model:
                fields_set = None
            elif fields_set is None:
                return self._cls.model_validate(self._plain_reader.read(data, reading))
            is_usual = type(data) is dict and self._names.issuperset(data)
            if not is_usual:
                self._check_unusual(data)
            fields, kept = data, self._fields.kept
            for value in data.values():
                if type(value) not in kept:
                    fields = self._fields.read(data, reading)
                    break
            if not self._was_instance:
                return self._validated(fields, fields_set)
            if not is_usual and self._mode.whole:
                stored = Instance("", fields, fields_set, tuple(tolerated))
                self._models.refuse_to_drop_fields(self._cls, stored, self._as_input)
            return self._plan.build(fields, fields_set, self._as_input, tolerated)
        except Exception as error:
            self._refuse(data, error)

    def is_sure_to_build(self, flats: list[list[Any]]) -> bool:
        for flat in flats:
            # A tag before the names of the fields that were set says what to tolerate.
            is_unmarked = len(flat) == 4 and (not flat[3] or type(flat[3][0]) is str)
            if not (is_unmarked and self._plan.is_made_plainly and self._as_they_are(flat[2])):
                return False
        return True

    def _as_they_are(self, data: Any) -> dict[str, Any] | None:
        """Returns the fields in the class's order, if they are all there and need no checking."""
        scalars, fields = self._scalar_fields, {}
        if not scalars or type(data) is not dict or len(data) != len(scalars):
            return None
        for name, types in scalars:
            value = fields[name] = data.get(name, _ABSENT)
            if type(value) not in types:
                return None
        return fields

    def _check_unusual(self, data: Any) -> None:
        super()._check_unusual(data)
        if self._mode.strict and self._source is not Source.PLAIN_DATA:
            self._models.refuse_unknown_fields(self._cls, data)

    def _validated(self, fields: dict[str, Any], fields_set: Any) -> Any:
        if self._source is Source.PLAIN_DATA:
            return self._cls(**fields)
        return self._models.validated(self._cls, self._as_input(fields), {}, fields_set)

    def _as_input(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Returns fields that have been read, in the form that validation takes."""
        if self._input_fields is None:
            self._input_fields = self._field_readers(is_flat=False, builds_plain_data=True)
        return self._input_fields.read(fields, Reading(Reference))
