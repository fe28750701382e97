"""Chooses the class that data is meant for, and the kind of builder that makes that class."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

import msgspec

from transit_redis.core.values import builders, conversions, custom_types, hints, record_builders
from transit_redis.core.values.builders import Builder, GetReader, Mode, Source
from transit_redis.core.values.custom_instances import CodecBuilder
from transit_redis.core.values.stored_types import is_named_tuple, is_validated


def new(cls: Any, hint: Any, source: Source, mode: Mode, readers: GetReader) -> Builder:
    """Returns a builder for the class. `hint` is the class, or an alias of it like `Box[int]`."""
    return _kind_of_builder(cls, source)(cls, hint, source, mode, readers)


def _kind_of_builder(cls: type, source: Source) -> type[Builder]:
    if source is Source.CODEC:
        return CodecBuilder
    if custom_types.has_own_tag(cls):
        return conversions.Conversion
    if issubclass(cls, Enum):
        return builders.EnumBuilder
    if hints.is_built_in_models(cls):
        return builders.PydanticBuilder if is_validated(cls) else builders.DataclassBuilder
    if source is not Source.PLAIN_DATA:
        return record_builders.RecordBuilder
    if is_named_tuple(cls):
        return record_builders.NamedTupleFromPlainData
    if issubclass(cls, msgspec.Struct):
        return record_builders.StructFromPlainData
    return record_builders.AttrsFromPlainData


def only_class(buildable: Sequence[type]) -> type | None:
    """Returns the class that a dict is meant for, if an annotation leaves no doubt."""
    classes = [cls for cls in buildable if not is_named_tuple(cls)] or buildable
    return classes[0] if len(classes) == 1 else None


def class_for(data: Any, only: type | None, specific: Sequence[type]) -> type | None:
    """Returns the class to make from plain data, or None to leave the data as it is.

    `only` is the annotation's `only_class`, and `specific` are its other classes for which
    `is_specific` holds.
    """
    kind = type(data)
    if kind not in conversions.JSON_TYPES or (only and (kind is dict or issubclass(only, Enum))):
        return only
    if kind is dict and (struct := _struct_for_tag(data, specific)):
        return struct
    possible = [cls for cls in specific if custom_types.has_own_tag(cls) or custom_types.find(cls)]
    fitting = [cls for cls in specific if _may_stand_for(kind, cls)]
    if len(fitting) == 1:
        return fitting[0]
    # If the data fits nothing, the only possible class says what is wrong with it.
    return only or (possible[0] if len(possible) == 1 and not fitting else None)


def _struct_for_tag(data: dict[Any, Any], classes: Sequence[type]) -> type | None:
    """Returns the member of a union of tagged msgspec structs that the data's tag names."""
    structs = [
        c for c in classes if issubclass(c, msgspec.Struct) and c.__struct_config__.tag_field
    ]
    for cls in structs:
        if data.get(cls.__struct_config__.tag_field) == cls.__struct_config__.tag:
            return cls
    # If the data can only be meant for one of them, msgspec says what is wrong with its tag.
    return structs[0] if structs and len(structs) == len(classes) else None


def _may_stand_for(kind: type, cls: type) -> bool:
    if custom_types.has_own_tag(cls):
        return kind in conversions.types_for(cls)
    return bool(custom_types.find(cls)) or (is_named_tuple(cls) and kind in (list, tuple))
