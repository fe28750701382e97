"""Reads annotations. One that names something undefined counts as `Any`, and affects no other."""

import dataclasses
import functools
import inspect
import sys
import types
import typing
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from enum import Enum
from typing import Any

from transit_redis.core.values import custom_types, numpy_values
from transit_redis.core.values.class_cache import per_class
from transit_redis.core.values.stored_types import is_model, is_named_tuple, is_record, is_validated

UNIONS = (typing.Union, types.UnionType)
_WRAPPERS = (typing.Annotated, typing.Required, typing.NotRequired, typing.Final)
# A generic alias can contain ever larger forms of itself.
_MOST_PARTS = 200

if sys.version_info >= (3, 14):
    from annotationlib import Format

    # Python evaluates annotations when they are read, and by default raises `NameError` then.
    _signature = functools.partial(inspect.signature, annotation_format=Format.FORWARDREF)
    _get_annotations = functools.partial(inspect.get_annotations, format=Format.FORWARDREF)
else:
    _signature, _get_annotations = inspect.signature, inspect.get_annotations


def signature(function: Callable[..., Any], *, follow_wrapped: bool = True) -> inspect.Signature:
    """Does what `inspect.signature` does, but the names in the annotations need not exist."""
    return _signature(function, follow_wrapped=follow_wrapped)


def resolve(annotation: Any, namespace: dict[str, Any]) -> Any:
    """The type that an annotation stands for, with the names in any text looked up."""
    holder = types.SimpleNamespace(__annotations__={"value": annotation})
    try:
        return typing.get_type_hints(holder, namespace)["value"]
    except Exception:
        return Any


def _resolved(owner: Any, namespace: dict[str, Any]) -> dict[str, Any]:
    try:
        annotations = _get_annotations(owner)
    except (NameError, TypeError):
        return {}
    if variables := getattr(owner, "__type_params__", ()):
        namespace = {**namespace, **{each.__name__: each for each in variables}}
    return {name: resolve(annotation, namespace) for name, annotation in annotations.items()}


def of_function(function: Callable[..., Any]) -> dict[str, Any]:
    """The types of a function's parameters, and under "return" that of its result."""
    return _resolved(function, getattr(function, "__globals__", {}))


@per_class
def of_attributes(cls: Any) -> dict[str, Any]:
    """The types of the attributes that a class and its bases annotate."""
    found: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        module = sys.modules.get(base.__module__)
        found |= _resolved(base, {**getattr(module, "__dict__", {}), base.__name__: base})
    return found


@per_class
def of_fields(cls: Any) -> dict[str, Any]:
    """The types of the fields of a dataclass, a model, a record or a `TypedDict`."""
    if not is_model(cls):
        # attrs also takes a field's type as an argument.
        typed = [each for each in getattr(cls, "__attrs_attrs__", ()) if each.type]
        return {each.name: each.type for each in typed} | of_attributes(cls)
    # A model that names a class defined after it has no types until it is rebuilt.
    cls.model_rebuild(raise_errors=False)
    return {name: field.annotation for name, field in cls.model_fields.items()}


def is_buildable(cls: Any) -> bool:
    """Whether it is a class whose instances are stored as a class name and their own data."""
    return is_built_in_models(cls) or (isinstance(cls, type) and is_record(cls))


def is_built_in_models(cls: Any) -> bool:
    """Whether the class is buildable, and is not left to Pydantic when it is in a model's field."""
    return isinstance(cls, type) and (
        dataclasses.is_dataclass(cls) or issubclass(cls, Enum) or is_validated(cls)
    )


def alternatives(hint: Any, undefined: Any = Any) -> Iterator[Any]:
    """The members of a union, with aliases and the like replaced by what they stand for.

    `undefined` stands for an alias or a bound that names something which does not exist yet.
    """
    origin = typing.get_origin(hint)
    if origin in UNIONS:
        for member in typing.get_args(hint):
            yield from alternatives(member, undefined)
    elif origin in _WRAPPERS:
        yield from alternatives(typing.get_args(hint)[0], undefined)
    elif origin is typing.Literal:
        yield from map(type, typing.get_args(hint))
    elif isinstance(hint, typing.NewType):
        yield from alternatives(hint.__supertype__, undefined)
    elif isinstance(hint, typing.TypeVar):
        yield from alternatives(_lazy_part(hint, "__bound__", undefined), undefined)
    elif is_alias(origin or hint):
        value = _lazy_part(origin or hint, "__value__", undefined)
        if origin and numpy_values.is_array_class(typing.get_origin(value)):
            value = value[typing.get_args(hint)]  # The dtype says how to convert a list.
        yield from alternatives(value, undefined)
    else:
        yield hint


def is_alias(hint: Any) -> bool:
    """Whether a `type` statement made the hint."""
    return type(hint).__name__ == "TypeAliasType"


def _lazy_part(hint: Any, attribute: str, undefined: Any) -> Any:
    """A type variable's bound or an alias's value, which Python evaluates when it is read."""
    try:
        return getattr(hint, attribute) or Any
    except NameError:
        return undefined


def any_of(options: Iterable[Any]) -> Any:
    return typing.Union[members] if (members := tuple(options)) else Any  # noqa: UP007


def awaited(hint: Any) -> Any:
    """The type of a job's result, if its function returns `hint`: `T` for `Awaitable[T]`."""

    def result_of(option: Any) -> Any:
        origin, parts = typing.get_origin(option), typing.get_args(option)
        is_awaitable = isinstance(origin, type) and issubclass(origin, Awaitable)
        return awaited(parts[-1]) if is_awaitable and parts else option

    return any_of(map(result_of, alternatives(hint)))


def parts_of(hint: Any) -> Iterable[Any]:
    """The types of what a container or a `TypedDict` holds."""
    return of_fields(hint).values() if typing.is_typeddict(hint) else typing.get_args(hint)


def names_a_class(hint: Any) -> bool:
    """Whether the type has a class that plain data could be built into.

    Any class that could have a codec counts, since callers keep the answer and a codec may come
    later. A type with very many parts is assumed to have such a class.
    """
    pending = [hint]
    seen: list[Any] = []
    while pending:
        for option in alternatives(pending.pop()):
            cls = typing.get_origin(option) or option
            if is_buildable(cls) or custom_types.is_specific(cls) or len(seen) > _MOST_PARTS:
                return True
            if option not in seen:  # An alias or a typed dict can contain itself.
                seen.append(option)
                pending += parts_of(option)
    return False


def has_items(hint: Any) -> bool:
    """Whether the hint gives types that the items of a collection could have."""
    return bool(typing.get_args(hint)) or is_named_tuple(hint)


def of_positions(hint: Any) -> tuple[Any, ...] | None:
    """The type of each item of a tuple with a fixed length, or None for any other hint."""
    if is_named_tuple(hint):
        return tuple(of_fields(hint).get(name, Any) for name in hint._fields)
    parts = typing.get_args(hint)
    return parts if typing.get_origin(hint) is tuple and ... not in parts else None


def of_item(hint: Any, index: int) -> Any:
    """The type of a collection's item at `index`. With 0, also that of a mapping's keys."""
    parts = of_positions(hint)
    if parts is None:
        parts, index = typing.get_args(hint), 0
    return parts[index] if index < len(parts) else Any


def of_value(hint: Any, key: Any) -> Any:
    """The type of a mapping's value under `key`."""
    if typing.is_typeddict(hint):
        return of_fields(hint).get(key, Any)
    parts = typing.get_args(hint)
    # `Counter[Color]` gives only the type of its keys.
    return parts[1] if len(parts) == 2 else Any


def is_mapping(hint: Any) -> bool:
    cls = typing.get_origin(hint)
    return isinstance(cls, type) and issubclass(cls, Mapping)


def describes(cls: Any, value: Any) -> bool:
    """Whether a type checker would allow the value for the class, whatever the value holds."""
    if cls is float:
        return isinstance(value, int | float)
    try:
        return isinstance(value, dict if typing.is_typeddict(cls) else cls)
    except TypeError:
        return False


def of_bound_fields(hint: Any) -> dict[str, Any]:
    """The types of a class's fields, with type variables bound if the hint is like `Box[int]`."""
    cls = typing.get_origin(hint)
    if cls is None:
        return of_fields(hint)
    bound = dict(zip(getattr(cls, "__parameters__", ()), typing.get_args(hint), strict=False))

    def bind(part: Any) -> Any:
        if isinstance(part, typing.TypeVar):
            return bound.get(part, part)
        variables = getattr(part, "__parameters__", ()) if typing.get_origin(part) else ()
        return part[tuple(map(bind, variables))] if variables else part

    return {name: bind(part) for name, part in of_fields(cls).items()}
