"""Makes a dataclass from its stored fields, which its `__post_init__` has seen once already."""

import binascii
import contextlib
import copy
import dataclasses
import dis
import functools
import inspect
import json
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from transit_redis.core.errors import Invalid
from transit_redis.core.values.class_cache import per_class
from transit_redis.core.values.numpy_values import is_array
from transit_redis.core.values.plain_types import SCALARS
from transit_redis.core.values.stored_types import RAISES, is_model, is_named_tuple, record_fields

# What code that converts a field raises when it is given its own output, as `text.split(",")`
# does for a list. Any other error, such as a plain `ValueError`, is a check that has failed.
CONVERSION_ERRORS = (
    AttributeError,
    LookupError,
    TypeError,
    UnicodeError,
    binascii.Error,
    json.JSONDecodeError,
)
_PLAIN_DATA = (type(None), int, float, str, bytes, list, tuple, set, frozenset, dict)
_CONTAINERS = (dict, list, tuple, set, frozenset, deque)
_set_in_struct: Any = msgspec.structs.force_setattr


def is_from_converting(error: BaseException, cls: type) -> bool:
    """Whether the error comes from converting a field twice, and not from a failed check.

    A `raise` in the class's own module always counts as a failed check.
    """
    if not isinstance(error, CONVERSION_ERRORS):
        return False
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    return not (
        last
        and last.tb_frame.f_globals.get("__name__") in {base.__module__ for base in cls.__mro__}
        and dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    )


def set_attributes(instance: object, values: Mapping[str, Any]) -> None:
    """Sets the instance's attributes, even if the instance is frozen."""
    set_one = _set_in_struct if isinstance(instance, msgspec.Struct) else object.__setattr__
    for name, value in values.items():
        set_one(instance, name, value)


def _contents(values: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    """Each container and instance among the values or inside them, with a copy of what it holds."""
    for value in values:
        if type(value) in SCALARS:
            continue
        if isinstance(value, list | set | dict):
            held = value.copy()
        elif dataclasses.is_dataclass(type(value)):
            held = {
                each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)
            }
        else:
            if isinstance(value, tuple):
                yield from _contents(value)
            elif is_model(type(value)):
                yield from _contents([vars(value)])
            elif is_array(value):
                if value.flags.writeable:
                    yield value, value.copy()
            elif names := record_fields(type(value)):
                held = {name: getattr(value, name, None) for name in names}
                yield value, held
                yield from _contents(held.values())
            continue
        yield value, held
        yield from _contents(held.values() if isinstance(held, dict) else held)


@contextlib.contextmanager
def unchanged(values: Iterable[Any]) -> Iterator[None]:
    """Undoes what the block does to the values in place, such as appending to a list.

    The block gets the values themselves and not copies, since it may keep references to them.
    """
    before = list(_contents(values))
    try:
        yield
    finally:
        for value, held in before:
            if isinstance(value, list):
                value[:] = held
            elif isinstance(value, set | dict):
                value.clear()
                value.update(held)
            elif is_array(value):
                _put_back(value, held)
            else:
                set_attributes(value, held)


def _put_back(array: Any, held: Any) -> None:
    """Gives an array its earlier shape and items. If it has been made read-only, it stays so."""
    is_writeable, array.flags.writeable = array.flags.writeable, True
    if array.shape != held.shape:
        array.resize(held.shape, refcheck=False)
    array[...] = held
    array.flags.writeable = is_writeable


def types_in(value: Any) -> set[type]:
    """The types of a value and, if it is a container, of all that it holds."""
    if not isinstance(value, _CONTAINERS):
        return {type(value)}
    parts = [*value, *value.values()] if isinstance(value, dict) else value
    found = set(map(type, parts))
    if not found <= SCALARS and any(issubclass(kind, _CONTAINERS) for kind in found):
        for part in parts:
            if isinstance(part, _CONTAINERS):
                found |= types_in(part)
    found.add(type(value))
    return found


def unconverted(instance: object, given: Mapping[str, Any]) -> dict[str, Any]:
    """The given values that the instance's class did not turn into values of other types."""
    return {
        name: value
        for name, value in given.items()
        if types_in(value) == types_in(getattr(instance, name, None))
    }


def copied(value: Any, copies: dict[int, Any]) -> Any:
    """A copy of the containers and instances in a value. `deepcopy` would fail on a lock."""
    kind = type(value)
    if kind in SCALARS:
        return value
    if id(value) in copies:
        return copies[id(value)]
    if kind is dict:
        made: Any = {key: copied(item, copies) for key, item in value.items()}
    elif kind in (list, tuple):
        made = kind(copied(item, copies) for item in value)
    elif is_model(kind):
        made = copy.copy(value)
        for name in kind.__pydantic_fields__.keys() & vars(value).keys():
            vars(made)[name] = copied(vars(value)[name], copies)
    elif dataclasses.is_dataclass(kind):
        made = object.__new__(kind)
        # Going round descriptors keeps an ORM from counting the original as changed.
        attributes = getattr(made, "__dict__", {})
        attributes.update(getattr(value, "__dict__", {}))
        for each in dataclasses.fields(kind):
            item = copied(getattr(value, each.name), copies)
            if each.name in attributes:
                attributes[each.name] = item
            else:
                object.__setattr__(made, each.name, item)
    elif is_named_tuple(kind):
        made = tuple.__new__(kind, [copied(item, copies) for item in value])
    elif isinstance(value, dict):
        made = copy.copy(value)
        for key, item in value.items():
            if (item_copy := copied(item, copies)) is not item:
                made[key] = item_copy
    elif isinstance(value, list | set | deque) or is_array(value):
        made = copy.copy(value)
    elif names := record_fields(kind):
        made = copy.copy(value)
        set_attributes(made, {name: copied(getattr(value, name), copies) for name in names})
    else:
        return value
    copies[id(value)] = made
    return made


def refuse_if_attributes_lost(
    original: Any,
    rebuilt: Any,
    fields: Mapping[str, Any],
    raised: bool,
    cause: str = "its own code converts its fields",
) -> None:
    """Raises `Invalid` if the rebuilt instance lacks or changes an attribute that is not a field.

    Only the class's own code can bring such attributes back. If that code ran to its end, private
    attributes are not compared, since they may be caches.
    """

    def attributes(instance: Any) -> dict[str, Any]:
        private = getattr(instance, "__pydantic_private__", None)
        return {**getattr(instance, "__dict__", {}), **(private or {})}

    cls, made = type(original), attributes(rebuilt)
    for name, value in attributes(original).items():
        is_cached = isinstance(getattr(cls, name, None), functools.cached_property)
        if name in fields or is_cached or (name.startswith("_") and not raised):
            continue
        if name not in made:
            is_lost = raised
        else:
            is_lost = isinstance(made[name], _PLAIN_DATA) and _differ(made[name], value)
        if is_lost:
            raise Invalid(
                f"A {cls.__name__} cannot be stored: {cause}, so a worker "
                f"could not rebuild the attribute {name!r} from the stored fields. "
                f"Make {name!r} a field or a property."
            )


def is_equal(one: Any, other: Any) -> bool:
    """Does what `==` does, but gives one answer for arrays too, even inside a list or a dict."""
    if is_array(one) and is_array(other):
        return (one.dtype, one.shape, one.tobytes()) == (other.dtype, other.shape, other.tobytes())
    try:
        return bool(one == other)
    except ValueError:  # The comparison of an array has no truth value.
        if isinstance(one, dict) and isinstance(other, dict):
            return one.keys() == other.keys() and all(is_equal(one[k], other[k]) for k in one)
        if isinstance(one, list | tuple) and type(other) is type(one):
            return len(one) == len(other) and all(map(is_equal, one, other))
        return False


def _differ(one: Any, other: Any) -> bool:
    try:
        return not is_equal(one, other)
    except Exception:  # Another library's values may refuse to be compared.
        return False


def rehearse(instance: Any, fields: dict[str, Any]) -> list[str]:
    """Runs a dataclass's own code as a reader will, and gives what the reader has to tolerate."""
    cls: Any = type(instance)
    late = _late_fields(cls)
    if late is None:
        return []
    given = {name: value for name, value in fields.items() if name not in late}
    rebuilt, raised = cls.__new__(cls), False
    try:
        rebuilt.__init__(**copied(given, {}))
    except Exception as error:
        if not is_from_converting(error, cls):
            return []  # Reading refuses the value, with this error as the cause.
        raised = True
    if raised or any(_differ(getattr(rebuilt, name, None), given[name]) for name in given):
        refuse_if_attributes_lost(instance, rebuilt, fields, raised)
    return [RAISES] if raised else []


def build_dataclass(
    cls: Any, fields: Mapping[str, Any], *, was_instance: bool = True, may_raise: bool = False
) -> Any:
    """An instance with these values in its fields, and defaults in the others.

    The class's own code still runs, since it may check the fields or set other attributes. But it
    cannot change the fields of what was an instance of this class. Other data keeps a change that
    gives a field another type. `may_raise` is whether the writer saw the code fail to convert the
    fields a second time.
    """
    late = _late_fields(cls)
    if late is None:
        return cls(**fields)
    instance = cls.__new__(cls)
    try:
        with unchanged(fields.values()):
            instance.__init__(**{name: fields[name] for name in fields if name not in late})
    except CONVERSION_ERRORS as error:
        if not (may_raise and is_from_converting(error, cls)):
            raise
        names = {field.name for field in dataclasses.fields(cls)}
        is_complete = all(hasattr(instance, name) for name in names - fields.keys())
        if not (was_instance and is_complete and fields.keys() <= names):
            raise
    if not was_instance:
        fields = unconverted(instance, fields) | {n: fields[n] for n in late & fields.keys()}
    set_attributes(instance, fields)
    return instance


def positional_fields(cls: Any) -> tuple[str, ...] | None:
    """The fields for which `cls(*values)` does what `build_dataclass` does, if there are such."""
    sees_the_call = cls.__new__ is not object.__new__ or type(cls).__call__ is not type.__call__
    if sees_the_call or runs_own_code(cls):
        return None
    code = cls.__init__.__code__
    names: tuple[str, ...] = code.co_varnames[1 : code.co_argcount]
    return names


def sets_plainly(cls: Any) -> bool:
    """Whether a dataclass's `__init__` sets its fields without running any of the class's code."""
    attributes = [inspect.getattr_static(cls, each.name, None) for each in dataclasses.fields(cls)]
    return (cls.__setattr__ is object.__setattr__ or cls.__dataclass_params__.frozen) and all(
        inspect.ismemberdescriptor(each) or not inspect.isdatadescriptor(each)
        for each in attributes
    )


def runs_own_code(cls: Any) -> bool:
    """Whether making an instance of the dataclass does more than set the given fields."""
    return _late_fields(cls) is not None


@per_class
def _late_fields(cls: Any) -> frozenset[str] | None:
    """The fields that `__init__` does not take, or None if it simply sets all that it is given."""
    fields = dataclasses.fields(cls)
    late = frozenset(field.name for field in fields if not field.init)
    # `@dataclass` compiles its `__init__` from text, so that has no file.
    is_generated = getattr(getattr(cls.__init__, "__code__", None), "co_filename", "") == "<string>"
    takes_only_fields = len(cls.__dataclass_fields__) == len(fields)
    is_simple = is_generated and takes_only_fields and not hasattr(cls, "__post_init__")
    return None if is_simple and not late else late
