"""Works out once for each class, such as a dataclass, what storing its instances involves."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Hashable, Mapping
from enum import Enum
from typing import Any

from transit_redis.core.values import custom_types, hints, instances, records
from transit_redis.core.values.class_cache import per_class
from transit_redis.core.values.custom_types import Codec
from transit_redis.core.values.stored_types import (
    ENCODED,
    GENERATED,
    NAMED_TUPLE,
    is_model,
    is_named_tuple,
    is_record,
    is_validated,
)


class Layout:
    """The parts of a class's instances that are stored. An enum has neither kind of fields.

    Attributes:
        codec: The application's codec for the class, which then has no fields either.
        is_built_in_models: See `hints.is_built_in_models`.
        names: The fields of a class whose instances have them all as attributes.
        model_fields: For another class, such as a model, a function that gives an instance's
            fields, the names of those that were set, its `GENERATED` marks, and the bytes to add to
            `size`.
        size: The fewest bytes that the names of the class and of its fields take.
        rehearse: If reading runs the class's own code, a function that checks that an instance can
            be rebuilt whole from its fields. It raises `Invalid`, or returns what a reader must
            tolerate.
    """

    __slots__ = (
        "codec",
        "is_built_in_models",
        "is_secret",
        "is_validated",
        "model_fields",
        "name",
        "names",
        "rehearse",
        "size",
    )

    def __init__(self, cls: Any, codec: Codec | None = None) -> None:
        self.codec = codec
        self.is_built_in_models = hints.is_built_in_models(cls)
        is_tuple = is_named_tuple(cls) and not self.is_built_in_models
        prefix = ENCODED if codec else NAMED_TUPLE if is_tuple else ""
        self.name: str = prefix + cls.__qualname__
        self.size = len(self.name)
        self.is_secret = hasattr(cls, "get_secret_value")
        self.is_validated = is_validated(cls)
        self.names: tuple[str, ...] | None = None
        self.model_fields: Callable[[Any], _ModelFields] | None = None
        self.rehearse: Callable[[Any, dict[str, Any]], list[str]] | None = None
        if codec or issubclass(cls, Enum):
            return
        if not self.is_built_in_models:
            self._plan_record(records.of_class(cls))
            return
        if self.is_validated:
            from transit_redis.core.values import models

            self.rehearse = models.rehearse if models.plan_of(cls).runs_own_code else None
        elif dataclasses.is_dataclass(cls) and instances.runs_own_code(cls):
            self.rehearse = instances.rehearse
        if dataclasses.is_dataclass(cls):
            self.names = tuple(field.name for field in dataclasses.fields(cls))
            self.size += _size_of_names(self.names)
        elif is_model(cls):
            self.model_fields = _model_fields
            self.size += _size_of_names(cls.__pydantic_fields__)

    def _plan_record(self, record: records.Record) -> None:
        self.size += _size_of_names(record.required)
        if record.runs_own_code or record.skips_own_code:
            self.rehearse = record.rehearse
        if record.stores_attributes:
            self.names = record.names
        else:
            self.model_fields = lambda instance: (record.fields_of(instance), None, None, 0)


_ModelFields = tuple[dict[str, Any], list[str] | None, list[str] | None, int]
_layout_of_class = per_class(Layout)
_layout_with_codec = functools.lru_cache(maxsize=256)(Layout)


def of(value: Any) -> Layout | None:
    """Returns the layout of a value's class, or None if the value is not such an instance."""
    cls: Any = type(value)
    if custom_types.CODECS and (codec := custom_types.find(cls)):
        return _layout_with_codec(cls, codec)
    # Models come first, since it is slow to look for an attribute that a model's class lacks.
    if (
        is_model(cls)
        or hasattr(cls, "__dataclass_fields__")
        or isinstance(value, Enum)
        or is_record(cls)
    ):
        return _layout_of_class(cls)
    return None


def _size_of_names(names: Collection[str]) -> int:
    return len(names) + sum(map(len, names))


def _model_fields(model: Any) -> _ModelFields:
    declared, fields, extra_size = type(model).__pydantic_fields__, model.__dict__.copy(), 0
    if model.__pydantic_extra__ or fields.keys() != declared.keys():
        # `__dict__` also has the values of cached properties, which are not stored.
        fields = {name: value for name, value in fields.items() if name in declared}
        fields |= model.__pydantic_extra__ or {}
        extra_size = _size_of_names(fields) - _size_of_names(declared)
    fields_set = model.__pydantic_fields_set__
    marks = (
        _generated_marks(declared, fields, fields_set) if len(fields_set) < len(fields) else None
    )
    return fields, sorted(fields_set), marks, extra_size


def _generated_marks(
    declared: Mapping[str, Any], fields: Mapping[str, Any], fields_set: Collection[str]
) -> list[str]:
    """Marks the fields that were not set, but whose values a reader could not get from a default.

    Such a value came from a default factory, or was changed in place.
    """
    return [
        GENERATED + name
        for name, value in fields.items()
        if name not in fields_set and name in declared and not _is_fixed(value, declared[name])
    ]


def _is_fixed(value: Any, field: Any) -> bool:
    """Whether the value of a field that was not set is empty, or a default that cannot change."""
    if type(value) in (list, dict, set):
        return not value
    return field.default_factory is None and isinstance(value, Hashable)
