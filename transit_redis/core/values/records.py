"""Takes apart and rebuilds named tuples and the instances of attrs and msgspec classes.

These are called records here. They are stored as a dataclass is: as a class name and a dict of
fields. attrs is never imported, since its classes describe themselves.
"""

import collections
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from transit_redis.core.errors import Invalid
from transit_redis.core.values import instances
from transit_redis.core.values.class_cache import per_class
from transit_redis.core.values.stored_types import is_named_tuple, record_fields

_ATTRS_HASH_CACHE = "_attrs_cached_hash"


class Record:
    """What storing and reading need to know of one class of records.

    Attributes:
        names: The fields.
        required: The fields that have no default.
        stores_attributes: Whether `fields_of` only reads each field as an attribute.
        runs_own_code: Whether `restore` runs code of the class.
        skips_own_code: Whether `restore` skips code that may set attributes other than fields.
    """

    required: frozenset[str]
    stores_attributes = True
    runs_own_code = skips_own_code = False

    def __init__(self, cls: Any) -> None:
        self.cls = cls
        self.names: tuple[str, ...] = record_fields(cls) or ()

    def fields_of(self, instance: Any) -> dict[str, Any]:
        """Returns the fields to store."""
        return {name: getattr(instance, name) for name in self.names}

    def restore(self, fields: dict[str, Any]) -> Any:
        """Returns an instance with exactly these values, and with defaults in the other fields."""
        raise NotImplementedError

    def rehearse(self, instance: Any, fields: dict[str, Any]) -> list[str]:
        """Rebuilds an instance as a reader will, and raises `Invalid` if that loses anything."""
        try:
            rebuilt = self.restore(instances.copied(fields, {}))
        except Exception as error:
            raise Invalid(
                f"A {self.cls.__name__} cannot be stored: its own code fails when a reader makes "
                f"it again from its fields ({type(error).__name__}: {error})."
            ) from error
        instances.refuse_if_attributes_lost(
            instance, rebuilt, fields, self.skips_own_code, "only its fields are stored"
        )
        return []


class NamedTupleRecord(Record):
    """A named tuple. It is restored without its `__new__`, which has seen the values already."""

    def __init__(self, cls: Any) -> None:
        super().__init__(cls)
        self._defaults = getattr(cls, "_field_defaults", {})
        self.required = frozenset(self.names).difference(self._defaults)
        self.skips_own_code = bool(cls.__dictoffset__)
        # A subclass may hide an item behind a property.
        self.stores_attributes = not any(
            isinstance(getattr(cls, name, None), property) for name in self.names
        )

    def fields_of(self, instance: Any) -> dict[str, Any]:
        return dict(zip(self.names, instance, strict=True))

    def restore(self, fields: dict[str, Any]) -> Any:
        if len(fields) < len(self.names):
            fields = self._defaults | fields
        return tuple.__new__(self.cls, map(fields.__getitem__, self.names))


class StructRecord(Record):
    """A `msgspec.Struct`. It cannot be made without running its `__post_init__`."""

    def __init__(self, cls: Any) -> None:
        super().__init__(cls)
        # The defaults are those of the last fields.
        defaults = dict(zip(self.names[::-1], cls.__struct_defaults__[::-1], strict=False))
        self.required = frozenset(
            name
            for name in self.names
            if defaults.get(name, msgspec.NODEFAULT) is msgspec.NODEFAULT
        )
        self._may_be_unset = [name for name in defaults if defaults[name] is msgspec.UNSET]
        self.stores_attributes = not self._may_be_unset
        self.runs_own_code = hasattr(cls, "__post_init__")

    def fields_of(self, instance: Any) -> dict[str, Any]:
        fields = msgspec.structs.asdict(instance)
        for name in self._may_be_unset:
            if fields[name] is msgspec.UNSET:
                del fields[name]
        return fields

    def restore(self, fields: dict[str, Any]) -> Any:
        if not self.runs_own_code:
            return self.cls(**fields)
        with instances.unchanged(fields.values()):
            instance = self.cls(**fields)
        instances.set_attributes(instance, fields)
        return instance


class AttrsRecord(Record):
    """An attrs class. Its converters and validators have seen the values, so they are skipped."""

    def __init__(self, cls: Any) -> None:
        super().__init__(cls)
        self.attributes = {each.name: each for each in cls.__attrs_attrs__}
        self._without_default = frozenset(
            name for name, each in self.attributes.items() if _is_nothing(each.default)
        )
        self.required = frozenset(n for n in self._without_default if self.attributes[n].init)
        self.stores_attributes = self.required == self._without_default
        # With only slots, an instance has nothing but fields for its own code to set.
        if cls.__dictoffset__:
            file = getattr(getattr(cls.__init__, "__code__", None), "co_filename", "")
            is_generated = file.startswith("<attrs generated")
            self.skips_own_code = not is_generated or hasattr(cls, "__attrs_pre_init__")
            self.runs_own_code = hasattr(cls, "__attrs_post_init__")
        hash_code = getattr(cls.__hash__, "__code__", None)
        self._caches_hash = _ATTRS_HASH_CACHE in getattr(hash_code, "co_names", ())

    def fields_of(self, instance: Any) -> dict[str, Any]:
        # A field that `__init__` does not take may not have been set yet.
        return {name: getattr(instance, name) for name in self.names if hasattr(instance, name)}

    def keyword_for(self, name: str) -> str:
        """Returns the parameter of `__init__` that sets a field."""
        return getattr(self.attributes[name], "alias", None) or name.lstrip("_")

    def restore(self, fields: dict[str, Any]) -> Any:
        instance = self.cls.__new__(self.cls)
        instances.set_attributes(instance, fields)
        if self._caches_hash:
            object.__setattr__(instance, _ATTRS_HASH_CACHE, None)
        runs_post_init = self.runs_own_code
        if len(fields) < len(self.names):
            for name in self.names:
                if name not in fields and name not in self._without_default:
                    object.__setattr__(instance, name, _default(instance, self.attributes[name]))
            # It may be what sets a field that the class has gained.
            runs_post_init = hasattr(self.cls, "__attrs_post_init__")
        if runs_post_init:
            with instances.unchanged(fields.values()):
                instance.__attrs_post_init__()
            instances.set_attributes(instance, fields)
        return instance

    def make(self, fields: Mapping[str, Any]) -> Any:
        """Returns an instance made by `__init__`, from values that the class has not seen yet."""
        late = {name: value for name, value in fields.items() if not self.attributes[name].init}
        instance = self.cls(**{self.keyword_for(n): fields[n] for n in fields if n not in late})
        instances.set_attributes(instance, late)
        return instance


def _is_nothing(default: object) -> bool:
    """Whether it is `attrs.NOTHING`, the default of a field that has none."""
    return type(default).__name__ == "_Nothing"


def _default(instance: Any, attribute: Any) -> Any:
    """Returns what the `__init__` of an attrs class puts in a field that it is not given."""
    value, convert = attribute.default, attribute.converter
    if type(value).__name__ == "Factory":
        value = value.factory(instance) if value.takes_self else value.factory()
    if type(convert).__name__ == "Converter":
        more = [instance] * convert.takes_self + [attribute] * convert.takes_field
        return convert.converter(value, *more)
    return convert(value) if convert else value


@per_class
def of_class(cls: Any) -> Record:
    """Returns the `Record` for a class for which `stored_types.is_record` holds."""
    if is_named_tuple(cls):
        return NamedTupleRecord(cls)
    return StructRecord(cls) if issubclass(cls, msgspec.Struct) else AttrsRecord(cls)


def stand_in(class_name: str, names: Sequence[str], values: Sequence[Any]) -> tuple[Any, ...]:
    """Returns a named tuple for a reader that does not have its class."""
    return tuple.__new__(_stand_in_class(class_name, tuple(names)), values)


@functools.lru_cache(maxsize=256)
def _stand_in_class(class_name: str, names: tuple[str, ...]) -> type[tuple[Any, ...]]:
    # `rename` replaces each name that is not an identifier, so stored text never becomes code.
    cls: Any = collections.namedtuple("StandIn", names, rename=True)  # type: ignore[misc]
    cls.__name__, cls.__qualname__ = class_name.rpartition(".")[2], class_name
    return cls
