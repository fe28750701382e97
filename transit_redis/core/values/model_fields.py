"""Checks and parses the stored value of one field of a Pydantic class, without its validators."""

import contextlib
import functools
import typing
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime
from enum import Enum
from typing import Annotated, Any

import pydantic
import typing_extensions

from transit_redis.core.values import hints, plain_types
from transit_redis.core.values.class_cache import per_class
from transit_redis.core.values.instances import (
    CONVERSION_ERRORS,
    copied,
    is_equal,
    types_in,
    unchanged,
)

MISFIT = object()
"""Stands for a stored value that is not of its field's type."""

# Types that may refuse a value which they have produced, and the type of such a value.
_CHECKED_ONCE = {pydantic.Json: Any, pydantic.FutureDate: date, pydantic.FutureDatetime: datetime}
# Their output is the field's value, and nothing checks it against the annotation.
_LATE_VALIDATORS = (
    pydantic.AfterValidator,
    pydantic.PlainValidator,
    pydantic.WrapValidator,
    pydantic.SkipValidation,
)
_SERIALIZERS = (pydantic.PlainSerializer, pydantic.WrapSerializer)


def _parts_of(hint: Any, aliases: tuple[Any, ...] = ()) -> Iterator[Any]:
    """A type, all the types inside it, and all that `Annotated` attaches to them."""
    yield hint
    cls = typing.get_origin(hint) or hint
    if hints.is_alias(cls) and cls not in aliases:
        yield from _parts_of(cls.__value__, (*aliases, cls))
    for part in typing.get_args(hint):
        yield from _parts_of(part, aliases)


def _without_validators(hint: Any, outer: tuple[Any, ...] = ()) -> Any:
    """A type that checks and parses a value as `hint` does, but calls no validator.

    `outer` are the aliases and typed dicts around it, since those can contain themselves.
    """
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    cls = origin or hint

    def inner(part: Any) -> Any:
        return _without_validators(part, (*outer, cls))

    if origin is Annotated:
        bare, metadata = inner(parts[0]), parts[1:]
        metadata = tuple(each for each in metadata if not isinstance(each, pydantic.AfterValidator))
        is_constraint = not any(
            hasattr(each, "__get_pydantic_core_schema__") or getattr(each, "discriminator", None)
            for each in metadata
        )
        return Annotated[bare, *metadata] if metadata and is_constraint else bare
    if isinstance(hint, typing.NewType):
        return inner(hint.__supertype__)
    if hints.is_alias(cls) and cls not in outer:
        return inner(cls.__value__[parts] if parts else cls.__value__)
    if typing_extensions.is_typeddict(hint) and cls not in outer:
        fields = {
            name: inner(part) if name in hint.__required_keys__ else typing.NotRequired[inner(part)]
            for name, part in hints.of_fields(hint).items()
        }
        return typing_extensions.TypedDict(hint.__name__, fields)  # type: ignore[operator]
    if hints.is_built_in_models(cls) and not issubclass(cls, Enum):
        # An instance has been checked already, as it was revived.
        generic = getattr(cls, "__pydantic_generic_metadata__", {}).get("origin")
        return pydantic.InstanceOf[generic or cls]  # type: ignore[misc]
    if origin is None or origin is typing.Literal or not parts:
        return _CHECKED_ONCE.get(hint, hint) if isinstance(hint, type) else hint
    bare_parts = tuple(map(inner, parts))
    return hints.any_of(bare_parts) if origin in hints.UNIONS else origin[bare_parts]


def _needs_parsing(cls: Any) -> bool:
    """Whether values of this class are stored in another form, as a URL is stored as text."""
    return isinstance(cls, type) and not (
        plain_types.is_plain_type(cls) or hints.is_built_in_models(cls)
    )


@per_class
def has_ambiguous_field(cls: Any) -> bool:
    """Whether a field has a union such as `Path | str`, whose members may be stored alike."""

    def is_ambiguous(hint: Any) -> bool:
        if typing.get_origin(hint) not in hints.UNIONS:
            return False
        members = [each for each in hints.alternatives(hint) if each is not type(None)]
        return len(members) > 1 and any(map(_is_parsed_from_plain_data, members))

    fields = cls.__pydantic_fields__.values()
    return any(is_ambiguous(part) for field in fields for part in _parts_of(field.annotation))


def _is_parsed_from_plain_data(hint: Any) -> bool:
    cls = typing.get_origin(hint) or hint
    return _needs_parsing(cls) and cls is not Any and not hasattr(cls, "get_secret_value")


# These are mostly classes of the standard library, which are not ours to keep a cache in.
@functools.lru_cache(maxsize=64)
def _adapter(cls: Any) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(cls)


def parse_as(class_name: str, data: Any, classes: list[Any]) -> Any:
    """The data as an instance of the named class, if one of `classes` parses it to that."""
    for cls in filter(_is_parsed_from_plain_data, classes):
        with contextlib.suppress(TypeError, ValueError):
            if type(parsed := _adapter(cls).validate_python(data)).__name__ == class_name:
                return parsed
    return data


def _exact_types(hint: Any, uses_enum_values: bool) -> frozenset[type]:
    """The classes of a hint that is only a class or a union of classes, and has no constraint."""

    def is_exact(cls: Any) -> bool:
        if not isinstance(cls, type):
            return False
        if issubclass(cls, Enum):
            return not uses_enum_values
        return (
            cls in plain_types.SCALARS or cls in plain_types.LEAVES or hints.is_built_in_models(cls)
        )

    members = typing.get_args(hint) if typing.get_origin(hint) in hints.UNIONS else (hint,)
    return frozenset(members if all(map(is_exact, members)) else ())


class FieldReader:
    """Reads one field of one class. It makes its Pydantic validators when they are first needed."""

    def __init__(self, cls: Any, name: str, config: Mapping[str, Any]) -> None:
        def for_this_field(*groups: Mapping[str, Any]) -> list[Any]:
            found = (decorator for group in groups for decorator in group.values())
            return [each for each in found if name in each.info.fields or "*" in each.info.fields]

        field, decorators = cls.__pydantic_fields__[name], cls.__pydantic_decorators__
        self._field = field
        self._checks_default = field.validate_default or config.get("validate_default")
        self._hint: Any = (
            Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation
        )
        self._config = pydantic.ConfigDict(
            arbitrary_types_allowed=True, use_enum_values=config.get("use_enum_values", False)
        )
        self.exact_types = _exact_types(self._hint, self._config["use_enum_values"])
        """The types whose every value fits the field as it is."""
        parts = list(_parts_of(self._hint))
        validators = for_this_field(decorators.field_validators, decorators.validators)
        late = [each for each in validators if each.info.mode != "before"]
        late += [part for part in parts if isinstance(part, _LATE_VALIDATORS)]
        self._after_validators: list[Any] = [
            *(each.func for each in field.metadata if isinstance(each, pydantic.AfterValidator)),
            *(each.func for each in validators if each.info.mode == "after"),
        ]
        self._has_only_after_validators = len(late) == len(self._after_validators)
        has_serializer = for_this_field(decorators.field_serializers) or any(
            isinstance(part, _SERIALIZERS) for part in parts
        )
        may_be_serialized = has_serializer and any(map(_needs_parsing, parts))
        self.may_hold_any_type = bool(late) and not may_be_serialized
        """Whether a stored value that does not fit the annotation can still be the right one."""

    def is_misfit_from_validator(self, value: Any) -> bool:
        """Whether an instance's value does not fit the field, and a validator may be the reason."""
        if not self.may_hold_any_type:
            return False
        try:
            return not types_in(self._parse(value)) <= types_in(value)
        except Exception:
            return not (self._has_only_after_validators and self._is_only_checked(value))

    def failed_check(self, value: Any) -> Exception | None:
        """The error with which an `after` validator refuses an instance's value, if one does."""
        try:
            for validator in self._after_validators:
                if not is_equal(validator(copied(value, {})), value):
                    break
        except (ValueError, AssertionError) as error:
            return None if isinstance(error, CONVERSION_ERRORS) else error
        except Exception:  # It converts the value, or needs the other fields.
            pass
        return None

    def _is_only_checked(self, value: Any) -> bool:
        """Whether the validators leave the value as it is, so that it was assigned and not made."""
        try:
            return all(is_equal(each(copied(value, {})), value) for each in self._after_validators)
        except Exception as error:
            return not isinstance(error, CONVERSION_ERRORS)

    def _parser(self, hint: Any) -> Callable[[Any], Any]:
        # Pydantic takes no config for a type that has its own, but does for a tuple of that type.
        adapter = pydantic.TypeAdapter(tuple[hint], config=self._config)
        return lambda value: adapter.validate_python((value,), strict=False)[0]

    @functools.cached_property
    def _parse(self) -> Callable[[Any], Any]:
        return self._parser(_without_validators(self._hint))

    @functools.cached_property
    def _validate(self) -> Callable[[Any], Any]:
        return self._parser(self._hint)

    def _is_default(self, stored: Any) -> bool:
        """Whether it is the field's default, which Pydantic does not check, and so may not fit."""
        if self._checks_default or self._field.default_factory_takes_validated_data:
            return False
        default = self._field.get_default(call_default_factory=True)
        return types_in(default) == types_in(stored) and is_equal(default, stored)

    def read(self, stored: Any, *, is_set: bool = True) -> Any:
        """The value that the field had, or `MISFIT`. `is_set` is false if it was not given."""
        if type(stored) in self.exact_types:
            return stored
        # A default factory is called only if need be, since it may have effects.
        if not (is_set or self._field.default_factory) and self._is_default(stored):
            return stored
        value = self._parsed(stored)
        is_valid_anyway = value is MISFIT and not is_set and self._is_default(stored)
        return stored if is_valid_anyway else value

    def _parsed(self, stored: Any) -> Any:
        stored_types = types_in(stored)
        try:
            parsed = self._parse(stored)
            if types_in(parsed) <= stored_types:
                return stored
        except Exception:
            # A class that Pydantic does not know is parsed by a validator in the annotation.
            try:
                with unchanged([stored]):
                    parsed = self._validate(stored)
            except Exception:
                return MISFIT
        return parsed if any(map(_needs_parsing, types_in(parsed) - stored_types)) else MISFIT
