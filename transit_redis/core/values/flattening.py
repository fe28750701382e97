"""Turns a value into the lists, dicts and scalars that msgpack can pack, within the limits."""

import itertools
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from msgspec.msgpack import Ext

from transit_redis.core.errors import Invalid, TooLarge
from transit_redis.core.values import (
    custom_instances,
    custom_types,
    layouts,
    numpy_values,
    sizes,
    standard_types,
)
from transit_redis.core.values.custom_types import Codec
from transit_redis.core.values.layouts import Layout
from transit_redis.core.values.packing import pack, write_details
from transit_redis.core.values.plain_types import (
    COLLECTIONS,
    DATE_CLASSES,
    DECIMAL_TAG,
    INSTANCE_TAG,
    INT_TAG,
    LEAVES,
    MAP_TAG,
    REFERENCE_TAG,
    standard_date_class,
)
from transit_redis.core.values.stored_arrays import StoredArray
from transit_redis.core.values.stored_types import (
    PARSED,
    SECRET,
    UNION_ARM,
    Instance,
    Reference,
    Secret,
    Unstorable,
    is_model,
)

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 100
OVERSIZED = (
    f"takes the payload past {MAX_BYTES // 2**20} MiB. "
    "Store the data elsewhere, and pass its address"
)

# These are their own flat form, and take at most 9 bytes. So are integers of up to 64 bits.
_FIXED_SIZE = frozenset({type(None), bool, float})
_NUMBERS = _FIXED_SIZE | {int}
_WITHOUT_PARTS = frozenset({*_FIXED_SIZE, *LEAVES, Decimal})
# From this length, it pays to ask whether a whole collection is of numbers.
_LEAST_ITEMS_CHECKED_AT_ONCE = 24
# A part of a value that is smaller than this is cheaper to flatten again than to remember.
_LEAST_BYTES_REMEMBERED = 512
# The types that go straight to `_tagged`, outside a model. None of them can have a codec.
_TAGGED: set[type] = {*standard_types.LEAVES, *standard_types.DICT_SUBCLASSES}
_NOT_PARSED = object()

IsUnionArm = Callable[[type], bool]
"""Says whether a class is one of several that the writer's annotations allow."""


class _UnknownToPydantic(Unstorable):
    """Raised for a part of a model's field that Pydantic cannot write without a serializer."""


class Flattener:
    """Encodes one value or one call, and stops as soon as it is past a limit.

    A large part that occurs several times is flattened once and counted each time. So the work
    follows the value's size in memory, however large the value would be when packed.

    The loops over a container's parts pass text and numbers without calling `_flatten`, since
    those are most of what is stored. A flat value shares no container with the original.
    """

    __slots__ = (
        "_bytes_left",
        "_field",
        "_is_union_arm",
        "_large_parts",
        "_layouts",
        "_unparsed_fields",
        "has_instances",
    )

    def __init__(self, is_union_arm: IsUnionArm | None) -> None:
        self.has_instances = False
        """Whether anything has been written that decodes to an `Instance`."""
        self._is_union_arm = is_union_arm
        self._bytes_left = MAX_BYTES
        self._layouts: dict[type, Layout] = {}
        self._field: tuple[Any, str] | None = None
        """The class and the field being flattened, if the nearest instance is a Pydantic one."""
        self._unparsed_fields: tuple[tuple[Any, str], ...] = ()
        """The fields that have had a part which neither Pydantic nor a serializer can write."""
        self._large_parts: dict[tuple[int, Any], _Part] | None = None

    def encode(self, value: Any, what: str) -> tuple[bytes, Any]:
        """Returns the value as bytes, and its flat form. `what` names the value in errors."""
        try:
            flat = self._flatten(value, 0)
            packed = pack(flat)
            if len(packed) > MAX_BYTES:
                raise TooLarge(OVERSIZED)
        except (Unstorable, TooLarge) as error:
            raise _refusal(what, error) from error.__cause__
        return packed, flat

    def encode_call(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], describe: Callable[[int | str], str]
    ) -> tuple[bytes, tuple[list[Any], dict[str, Any]]]:
        """Returns a call's arguments as bytes, and their flat form. See `codec.encode_call`."""
        flat_args: list[Any] = []
        flat_kwargs: dict[str, Any] = {}
        keyword = None
        try:
            for value in args:
                flat_args.append(self._flatten(value, 0))
            if kwargs:
                for keyword, value in kwargs.items():
                    flat_kwargs[keyword] = self._flatten(value, 0)
        except (Unstorable, TooLarge) as error:
            argument = len(flat_args) if keyword is None else keyword
            raise _refusal(describe(argument), error) from error.__cause__
        call = flat_args, flat_kwargs
        packed = pack(call)
        if len(packed) > MAX_BYTES:
            flat: dict[Any, Any] = dict(enumerate(flat_args)) | flat_kwargs
            sizes_by_name = {name: len(pack(value)) for name, value in flat.items()}
            raise TooLarge(f"{describe(max(flat, key=sizes_by_name.__getitem__))} {OVERSIZED}.")
        return packed, call

    def _flatten(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is int:
            return value if -(2**63) <= value < 2**64 else self._text(INT_TAG, format(value, "x"))
        if kind is str or kind is bytes:
            flat, size = value, len(value)
        elif kind not in _WITHOUT_PARTS:
            if depth >= MAX_DEPTH:
                raise TooLarge(f"is nested more than {MAX_DEPTH} levels deep, or contains itself")
            if self._large_parts:
                part = self._large_parts.get((id(value), self._field))
                if part and depth <= part.depth:
                    self._spend(part.size)
                    return part.flat
            bytes_left = self._bytes_left
            if kind is dict:
                flat = self._mapping(value, depth + 1)
            elif kind is list:
                flat = self._items([], value, depth + 1)
            elif kind in self._layouts:
                flat = self._instance(value, self._layouts[kind], (), depth + 1)
            elif kind in COLLECTIONS:
                flat = self._items(COLLECTIONS[kind].copy(), value, depth + 1)
            else:
                flat = self._other(value, depth)
            if self._bytes_left < 0:
                raise TooLarge(OVERSIZED)
            if bytes_left - self._bytes_left >= _LEAST_BYTES_REMEMBERED:
                self._large_parts = self._large_parts or {}
                self._large_parts[id(value), self._field] = _Part(
                    value, flat, bytes_left - self._bytes_left, depth
                )
            return flat
        elif kind in _FIXED_SIZE:
            return value
        elif kind is Decimal:
            flat = [DECIMAL_TAG, str(value)]
            size = len(flat[1])
        else:
            flatten, size = LEAVES[kind]
            flat = flatten(value)
        # This is `_spend`, written out because text is most of what is stored.
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise TooLarge(OVERSIZED)
        return flat

    def _spend(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise TooLarge(OVERSIZED)

    def _require_room(self, size: int) -> None:
        if size > self._bytes_left:
            raise TooLarge(OVERSIZED)

    def _text(self, tag: Ext, *texts: str) -> list[Any]:
        self._spend(sum(map(len, texts)))
        return [tag, *texts]

    def _items(self, flat: list[Any], values: Collection[Any], depth: int) -> list[Any]:
        """Appends the flat form of each value to `flat`, which is empty or has a tag."""
        count = len(values)
        self._bytes_left -= count
        if count >= _LEAST_ITEMS_CHECKED_AT_ONCE:
            self._spend(0)
            if _are_flat_numbers(values):
                flat += values
                return flat
        try:
            for value in values:
                kind = type(value)
                if kind is str:
                    self._bytes_left -= len(value)
                elif value.bit_length() > 63 if kind is int else kind not in _FIXED_SIZE:
                    layout = self._layouts.get(kind)
                    # This is quick to flatten again, so only its parts need to be remembered.
                    if (
                        layout
                        and not layout.rehearse
                        and depth < MAX_DEPTH
                        and self._bytes_left > 0
                    ):
                        value = self._instance(value, layout, (), depth + 1)
                    else:
                        value = self._flatten(value, depth)
                flat.append(value)
        except Unstorable as error:
            error.index = len(flat) - bool(flat and type(flat[0]) is Ext)
            error.path = f"[{error.index}]{error.path}"
            raise
        return flat

    def _mapping(self, mapping: dict[Any, Any], depth: int) -> Any:
        size = len(mapping)
        for key in mapping:
            if type(key) is not str and type(key) is not bytes:
                return self._pairs(mapping, depth)
            size += len(key)
        return self._values({**mapping}, size, None, depth)

    def _pairs(self, mapping: dict[Any, Any], depth: int) -> list[Any]:
        parts = list(itertools.chain.from_iterable(mapping.items()))
        self._bytes_left += len(mapping)  # `_items` counts a key and its value as two.
        try:
            return self._items([MAP_TAG], parts, depth)
        except Unstorable as error:
            key = parts[error.index - error.index % 2]
            error.path = _key_step(key) + error.path.removeprefix(f"[{error.index}]")
            raise

    def _values(self, flat: dict[Any, Any], size: int, owner: Any, depth: int) -> dict[Any, Any]:
        """Flattens the values of a dict in place. `size` is what the keys take.

        `owner` is the instance whose fields they are, or None.
        """
        for key, value in flat.items():
            kind = type(value)
            if kind is str:
                size += len(value)
            elif value.bit_length() > 63 if kind is int else kind not in _FIXED_SIZE:
                if owner is not None:
                    flat[key] = self._field_value(owner, key, value, depth)
                    continue
                try:
                    flat[key] = self._flatten(value, depth)
                except Unstorable as error:
                    error.path = _key_step(key) + error.path
                    raise
        self._bytes_left -= size
        return flat

    def _field_value(self, owner: Any, name: str, value: Any, depth: int) -> Any:
        outer, cls = self._field, type(owner)
        self._field = (cls, name) if self._layouts[cls].is_validated else None
        bytes_left = self._bytes_left
        try:
            return self._flatten(value, depth)
        except Unstorable as error:
            self._bytes_left = bytes_left
            return self._field_again(owner, name, value, error, depth)
        finally:
            self._field = outer

    def _field_again(self, owner: Any, name: str, value: Any, error: Unstorable, depth: int) -> Any:
        """Flattens a field in another way after `error`, or else raises an error like it.

        The model's serializer comes first, since earlier releases can read what it writes.
        """
        if (serialized := _serialized(owner, name, error)) is not None:
            return self._flatten(serialized, depth)
        if type(error) is _UnknownToPydantic:
            self._unparsed_fields += ((type(owner), name),)
            try:
                return self._flatten(value, depth)
            except Unstorable as second_error:
                error = second_error
        error.path, error.is_in_field = f".{name}{error.path}", True
        raise error

    def _instance(self, value: Any, layout: Layout, marks: Sequence[str], depth: int) -> list[Any]:
        """Flattens an instance of a class that has a layout. Its fields are at `depth`."""
        if layout.is_secret and self._field:
            return self._secret(value, depth)
        fields_set, size = None, layout.size
        if layout.names is not None:
            fields, text_size, is_flat = {}, 0, not (marks or layout.rehearse)
            for name in layout.names:
                field = fields[name] = getattr(value, name)
                kind = type(field)
                if kind is str:
                    text_size += len(field)
                elif field.bit_length() > 63 if kind is int else kind not in _FIXED_SIZE:
                    is_flat = False
            if is_flat:
                self._bytes_left -= size + text_size
                return [INSTANCE_TAG, layout.name, fields]
        elif layout.model_fields is not None:
            fields, fields_set, generated, extra_size = layout.model_fields(value)
            size += extra_size
            if generated:
                marks = [*marks, *generated]
        else:
            self._bytes_left -= size
            if layout.codec is None:
                flat = [INSTANCE_TAG, layout.name, self._flatten(value.value, depth)]
            else:
                flat = [INSTANCE_TAG, layout.name, self._encoded(value, layout.codec, depth)]
            return [*flat, write_details([], marks)] if marks else flat
        if layout.rehearse is None:
            data = self._values(fields, size, value, depth)
        else:
            data = self._values(fields.copy(), size, value, depth)
            self._spend(0)
            marks = [*layout.rehearse(value, fields), *marks]
        if marks:
            return [INSTANCE_TAG, layout.name, data, write_details(fields_set or [], marks)]
        if fields_set is None:
            return [INSTANCE_TAG, layout.name, data]
        return [INSTANCE_TAG, layout.name, data, fields_set]

    def _encoded(self, value: Any, codec: Codec, depth: int) -> Any:
        """Flattens what an application's codec makes of a value."""
        outer, self._field, step = self._field, None, ""
        try:
            data = custom_instances.encoded(codec, value)
            step = f"<encoded {type(value).__name__}>"
            return self._flatten(data, depth)
        except Unstorable as error:
            error.path, error.is_in_field = step + error.path, True
            raise
        finally:
            self._field = outer

    def _other(self, value: Any, depth: int) -> Any:
        """Flattens the first instance of a class, or a value that is neither plain nor one."""
        kind = type(value)
        if kind in _TAGGED and not self._field:
            return self._tagged(value, depth)
        if isinstance(value, Reference):
            return self._text(REFERENCE_TAG, value.pid, value.kind)
        if kind is Instance:
            self.has_instances = True
            data = self._flatten(value.data, depth)
            if value.fields_set is None:
                return [INSTANCE_TAG, value.class_name, data]
            details = write_details(value.fields_set, value.tolerated)
            return [INSTANCE_TAG, value.class_name, data, details]
        if kind is Secret or (self._field and hasattr(value, "get_secret_value")):
            return self._secret(value, depth + 1)
        layout = None if kind in _TAGGED else layouts.of(value)
        if layout is None and _is_frozen_date(kind):
            flatten, size = LEAVES[standard_date_class(kind)]
            self._spend(size)
            return flatten(value)
        if self._field and not (layout and layout.is_built_in_models):
            flat = self._parsed_by_model(value, layout, *self._field, depth)
            if flat is not _NOT_PARSED:
                return flat
        if layout is None:
            return self._tagged(value, depth)
        self.has_instances, self._layouts[kind] = True, layout
        # One marked instance of an arm of a union is enough to stop a reader.
        is_arm = self._is_union_arm is not None and self._is_union_arm(kind)
        return self._instance(value, layout, [UNION_ARM] if is_arm else (), depth + 1)

    def _tagged(self, value: Any, depth: int) -> list[Any]:
        """Flattens one of `standard_types` or a NumPy value, and refuses anything else."""
        kind = type(value)
        if kind in standard_types.LEAVES:
            flat = standard_types.LEAVES[kind](value)
            self._spend(len(flat[1]))
            return flat
        if kind in standard_types.DICT_SUBCLASSES:
            start = standard_types.start_of_dict(value)
            return [*start, self._mapping(dict(value), depth + 1)]
        if kind in numpy_values.NUMBER_DTYPES or numpy_values.is_scalar(value):
            flat = numpy_values.flatten_scalar(value)
        elif numpy_values.is_array(value):
            flat = numpy_values.flatten_array(value, self._require_room)
        elif kind is StoredArray:
            flat = numpy_values.flatten_stored(value)
        else:
            raise Unstorable(value)
        # NumPy's classes cannot be listed beforehand, since that would import it.
        if kind in numpy_values.NUMBER_DTYPES or numpy_values.is_array_class(kind):
            _TAGGED.add(kind)
        self._spend(len(flat[-1]))
        return flat

    def _secret(self, secret: Any, depth: int) -> list[Any]:
        self.has_instances = True
        return [INSTANCE_TAG, SECRET, self._flatten(secret.get_secret_value(), depth)]

    def _parsed_by_model(
        self, value: Any, layout: Layout | None, model: Any, name: str, depth: int
    ) -> Any:
        """Flattens a value in a model's field for Pydantic to parse, such as a URL or a deque.

        Returns `_NOT_PARSED` for a value that is to be stored as it would be outside a model.
        """
        import pydantic_core

        from transit_redis.core.values import model_fields, untyped_fields

        named = untyped_fields.named_classes(model, name)
        # Pydantic would take a subclass of `float` or `str` for its base, and not parse it again.
        if (layout and layout.codec) or numpy_values.is_scalar(value):
            bases = [cls for cls in type(value).__mro__ if cls in named]
            if any(map(custom_types.is_specific, bases)):
                return _NOT_PARSED
        if isinstance(value, dict):
            return self._mapping(dict(value.items()), depth + 1)
        classes = named if Any in named else ()
        is_unnamed = bool(classes) and not any(cls in classes for cls in type(value).__mro__)
        if isinstance(value, deque):
            items = self._items([], value, depth + 1)
            return [*self._text(INSTANCE_TAG, PARSED + "deque"), items] if classes else items
        for base, tag in COLLECTIONS.items():
            if isinstance(value, base):
                # A named tuple, say, is equal to a plain tuple and not to a list.
                return self._items(tag.copy() if classes else [], value, depth + 1)
        try:
            data = pydantic_core.to_jsonable_python(value)
        except pydantic_core.PydanticSerializationError:
            if (model, name) in self._unparsed_fields:
                return _NOT_PARSED
            raise _UnknownToPydantic(value) from None
        flat = self._flatten(data, depth + 1)
        is_restorable = bool(classes) and untyped_fields.can_restore(value, data)
        if is_unnamed and not is_restorable and data != value:
            raise Unstorable(value, is_in_field=True)
        if is_restorable or model_fields.has_ambiguous_field(model):
            return [*self._text(INSTANCE_TAG, PARSED + type(value).__name__), flat]
        return flat


def _are_flat_numbers(values: Collection[Any]) -> bool:
    if not _NUMBERS.issuperset(map(type, values)):
        return False
    try:
        pack(values if type(values) is list else list(values))
    except OverflowError:  # An integer has more than 64 bits.
        return False
    return True


def _refusal(what: str, error: Exception) -> Exception:
    if isinstance(error, Unstorable):
        where = f"holds a {error.kind} at {error.path}" if error.path else f"is a {error.kind}"
        advice = error.reason or (
            "Use plain data (such as numbers, text, lists, dicts, dates, paths or arrays), a "
            "dataclass, an enum or a model, or register the class with app.codec()."
        )
        return Invalid(f"{what} {where}, which cannot be stored. {advice}")
    return TooLarge(f"{what} {error}.")


class _Part(NamedTuple):
    """A large part of a value, which has been flattened."""

    value: Any
    """Held so that no other object can get its id."""
    flat: Any
    size: int
    depth: int


def _key_step(key: Any) -> str:
    return f"[{sizes.short_repr(key)}]"


def _is_frozen_date(cls: type) -> bool:
    return cls.__module__ == "freezegun.api" and issubclass(cls, DATE_CLASSES["date"])


def _serialized(owner: Any, name: str, error: Unstorable) -> Any:
    """Returns a field as its model's serializer writes it after `error`, or else None."""
    if is_model(type(owner)) and not error.is_in_field and not sizes.exceeds(owner, MAX_BYTES):
        from transit_redis.core.values import models

        return models.serialized(owner, name)
    return None
