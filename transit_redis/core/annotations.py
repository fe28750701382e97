"""Builds dataclasses, enums and Pydantic models from decoded data, as annotations direct.

Stored data never chooses a class to import: it can only pick among those that an annotation names,
and their subclasses.
"""

import dataclasses
import functools
import inspect
import sys
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from typing import Any

from transit_redis.core.codec import Instance, is_model
from transit_redis.core.errors import Invalid

_UNIONS = (typing.Union, types.UnionType)
_WRAPPERS = (typing.Annotated, typing.Required, typing.NotRequired, typing.Final)
_COLLECTIONS = (list, tuple, set, frozenset)


def resolve(annotation: Any, namespace: dict[str, Any]) -> Any:
    """One at a time, so that a name imported only for type checking spoils no other."""
    holder = types.SimpleNamespace(__annotations__={"value": annotation})
    try:
        return typing.get_type_hints(holder, namespace)["value"]
    except Exception:
        return Any


def hints(function: Callable[..., Any]) -> dict[str, Any]:
    target = inspect.unwrap(function)
    namespace = getattr(target, "__globals__", {})
    return {name: resolve(hint, namespace) for name, hint in _annotations(target).items()}


def _annotations(owner: Any) -> dict[str, Any]:
    try:
        return dict(inspect.get_annotations(owner))
    except (NameError, TypeError):
        return {}


@functools.cache
def field_hints(cls: Any) -> dict[str, Any]:
    if is_model(cls):
        return {name: field.annotation for name, field in cls.model_fields.items()}
    found: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        module = sys.modules.get(base.__module__)
        namespace = {**getattr(module, "__dict__", {}), base.__name__: base}
        found |= {name: resolve(hint, namespace) for name, hint in _annotations(base).items()}
    return found


def _is_buildable(cls: Any) -> bool:
    return isinstance(cls, type) and (
        dataclasses.is_dataclass(cls) or issubclass(cls, Enum) or is_model(cls)
    )


def _alternatives(hint: Any) -> Iterator[Any]:
    origin = typing.get_origin(hint)
    if origin in _UNIONS:
        for member in typing.get_args(hint):
            yield from _alternatives(member)
    elif origin in _WRAPPERS:
        yield from _alternatives(typing.get_args(hint)[0])
    elif origin is typing.Literal:
        yield from map(type, typing.get_args(hint))
    elif isinstance(hint, typing.NewType):
        yield from _alternatives(hint.__supertype__)
    elif isinstance(hint, typing.TypeVar):
        yield from _alternatives(hint.__bound__ or Any)
    elif type(origin or hint).__name__ == "TypeAliasType":
        yield from _alternatives((origin or hint).__value__)
    else:
        yield hint


def names_a_class(hint: Any, depth: int = 0) -> bool:
    """Whether reviving could change plain data. A recursive alias is taken to."""
    for option in _alternatives(hint):
        inner = field_hints(option).values() if typing.is_typeddict(option) else None
        if _is_buildable(typing.get_origin(option) or option) or depth > 3:
            return True
        if any(names_a_class(part, depth + 1) for part in inner or typing.get_args(option)):
            return True
    return False


def family(cls: type) -> Iterator[type]:
    yield cls
    subclasses: list[type] = type.__subclasses__(cls)
    # Newest first: `slots=True` and a reload each leave an outdated class of the same name behind.
    for subclass in reversed(subclasses):
        yield from family(subclass)


def _class_for(value: Any, classes: list[Any]) -> Any:
    buildable = [cls for cls in classes if _is_buildable(cls)]
    if isinstance(value, Instance):
        named = [cls for cls in classes if isinstance(cls, type) and cls not in (object, Any)]
        for cls in (member for root in named for member in family(root)):
            if cls.__qualname__ == value.class_name and _is_buildable(cls):
                return cls
    elif any(cls is Any or _describes(cls, value) for cls in classes if cls not in buildable):
        return None
    # Plain data from a command line, or a class that has been renamed.
    return buildable[0] if len(buildable) == 1 and value is not None else None


def _describes(cls: Any, value: Any) -> bool:
    if cls is float:
        return isinstance(value, int | float)
    try:
        return isinstance(value, dict if typing.is_typeddict(cls) else cls)
    except TypeError:
        return False


def revive(value: Any, hint: Any, *, strict: bool = False) -> Any:
    """An instance that `hint` does not name becomes its plain data or, if `strict`, an error."""
    options = list(_alternatives(hint))
    cls = _class_for(value, [typing.get_origin(option) or option for option in options])
    if isinstance(value, Instance):
        if strict and (cls is None or cls.__qualname__ != value.class_name):
            raise Invalid(
                f"a {value.class_name} can come back only through an annotation that names it, "
                "and that can be resolved in the function's module"
            )
        if cls is None:
            return revive(value.data, Any)
        return _build(cls, value.data, value.fields_set, options, strict)
    if cls is not None:
        return _build(cls, value, None, options, strict)
    fitting = [o for o in options if _describes(typing.get_origin(o) or o, value)]
    if isinstance(value, dict):
        return _revive_dict(value, fitting, strict)
    if isinstance(value, _COLLECTIONS):
        generic = fitting or [option for option in options if typing.get_args(option)]
        return type(value)(
            revive(item, _any_of([_item_hint(option, index) for option in generic]), strict=strict)
            for index, item in enumerate(value)
        )
    return value


def _any_of(options: list[Any]) -> Any:
    return typing.Union[tuple(options)] if options else Any  # noqa: UP007


def _item_hint(hint: Any, index: int) -> Any:
    parts = typing.get_args(hint)
    if typing.get_origin(hint) is tuple and ... not in parts:
        return parts[index] if index < len(parts) else Any
    return parts[0] if parts else Any


def _value_hint(hint: Any, key: Any) -> Any:
    return field_hints(hint).get(key, Any) if typing.is_typeddict(hint) else _last_part(hint)


def _last_part(hint: Any) -> Any:
    return (Any, *typing.get_args(hint))[-1]


def _revive_dict(value: dict[Any, Any], options: list[Any], strict: bool) -> dict[Any, Any]:
    key_hint = _any_of([_item_hint(option, 0) for option in options])
    return {
        revive(key, key_hint, strict=strict): revive(
            item, _any_of([_value_hint(option, key) for option in options]), strict=strict
        )
        for key, item in value.items()
    }


def _bound_field_hints(cls: Any, options: list[Any]) -> dict[str, Any]:
    """With the type variables of a generic class filled in, if an option is such as `Box[int]`."""
    alias = next((option for option in options if typing.get_origin(option) is cls), None)
    if alias is None:
        return field_hints(cls)
    bound = dict(zip(getattr(cls, "__parameters__", ()), typing.get_args(alias), strict=False))

    def bind(hint: Any) -> Any:
        if isinstance(hint, typing.TypeVar):
            return bound.get(hint, hint)
        variables = getattr(hint, "__parameters__", ()) if typing.get_origin(hint) else ()
        return hint[tuple(map(bind, variables))] if variables else hint

    return {name: bind(hint) for name, hint in field_hints(cls).items()}


def _types_in(value: Any) -> set[type]:
    if isinstance(value, dict):
        return {type(value)}.union(*map(_types_in, value.items()))
    return {type(value)}.union(*map(_types_in, value if isinstance(value, _COLLECTIONS) else ()))


def _build(cls: Any, data: Any, fields_set: Any, options: list[Any], strict: bool) -> Any:
    if issubclass(cls, Enum):
        return cls(data)
    if is_model(cls) and fields_set is None:
        return cls.model_validate(revive(data, Any))
    if not isinstance(data, Mapping):
        raise Invalid(f"a {cls.__name__} cannot be made from a {type(data).__name__}")
    known = _bound_field_hints(cls, options)
    fields = {name: revive(data[name], known.get(name, Any), strict=strict) for name in data}
    if is_model(cls):
        if strict and cls.model_config.get("extra") != "allow" and (lacking := data.keys() - known):
            raise Invalid(f"{cls.__name__} has no field {min(lacking)!r}")
        model = cls.model_validate(
            fields["root"] if cls.__pydantic_root_model__ else fields, by_alias=False, by_name=True
        )
        # Validators have run once already. Only what they had to parse, such as a URL, is new.
        for name in fields.keys() & vars(model).keys():
            if _types_in(fields[name]) == _types_in(vars(model)[name]):
                vars(model)[name] = fields[name]
        object.__setattr__(model, "__pydantic_fields_set__", set(fields_set))
        return model
    return build_dataclass(cls, fields)


def build_dataclass(cls: Any, fields: Mapping[str, Any]) -> Any:
    """Stored values win over what `__post_init__` does to them, which it has done once already."""
    late = {field.name for field in dataclasses.fields(cls) if not field.init}
    instance = cls(**{name: value for name, value in fields.items() if name not in late})
    if late or hasattr(cls, "__post_init__"):
        for name, value in fields.items():
            object.__setattr__(instance, name, value)
    return instance
