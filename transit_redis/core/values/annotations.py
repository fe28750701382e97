"""Builds the instances in a stored value, such as dataclasses and models, as annotations direct.

A `Reader` looks at its annotation once, and makes the readers of a container's parts when it first
meets such a container. It takes flat values as well as decoded ones, so that a value full of
instances is walked only once.
"""

import typing
from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec.msgpack import Ext

from transit_redis.core.values import (
    builder_choice,
    class_lookup,
    custom_types,
    hints,
    misfits,
    numpy_values,
    packing,
    plain_types,
    records,
    standard_types,
)
from transit_redis.core.values.builders import Builder, Source
from transit_redis.core.values.builders import Mode as Mode
from transit_redis.core.values.builders import Reading as Reading
from transit_redis.core.values.builders import ValueReader as ValueReader
from transit_redis.core.values.class_cache import per_class
from transit_redis.core.values.misfits import Misfit
from transit_redis.core.values.plain_types import COLLECTIONS, INSTANCE_TAG, PLAIN_KEYS, SCALARS
from transit_redis.core.values.stored_arrays import StoredArray
from transit_redis.core.values.stored_types import (
    ENCODED,
    NAMED_TUPLE,
    PARSED,
    SECRET,
    UNION_ARM,
    Instance,
    Reference,
    Secret,
    bare_name,
)

_READERS_REMEMBERED = 1024
# Beyond this length, it pays to ask whether a whole collection needs no reading.
_FEW_ITEMS = 16
_COLLECTIONS = tuple(COLLECTIONS)
_MAP = plain_types.MAP_TAG.code
_DICT_SUBCLASS = plain_types.DICT_SUBCLASS_TAG.code
_BIG_INT = plain_types.INT_TAG.code
# What has just been flattened with one of these tags can be read again.
_SURE_LEAVES = frozenset(standard_types.LEAF_READERS | numpy_values.LEAF_READERS)
_UNDEFINED = object()


def revive(value: Any, hint: Any, *, strict: bool = False) -> Any:
    """Returns a decoded value with its instances built. To read many values, keep a `Readers`."""
    return Readers().get(hint, Mode(strict)).read(value, Reading(Reference))


class Readers:
    """The readers for some annotations. A type that contains itself leads back to its own reader.

    They belong to a signature or a class, so they keep no class alive that it does not.
    """

    def __init__(self) -> None:
        self._readers: dict[tuple[tuple[Any, ...], Mode], Reader] = {}

    def get(self, hint: Any, mode: Mode) -> ValueReader:
        """Returns the reader for an annotation."""
        options = tuple(hints.alternatives(hint, _UNDEFINED))
        if any(option is _UNDEFINED for option in options):
            return _Provisional(self, hint, mode)
        return self.of_options(options, mode)

    def of_options(self, options: tuple[Any, ...], mode: Mode) -> "Reader":
        """Returns the reader for the members of a union."""
        if options == (Any,) and self is not _UNANNOTATED:
            return _UNANNOTATED.of_options(options, mode)
        try:
            reader = self._readers.get((options, mode))
        except TypeError:  # `Annotated` can hold something that has no hash.
            return Reader(self, options, mode)
        if reader is None:
            if len(self._readers) >= _READERS_REMEMBERED:
                self._readers.clear()
            reader = self._readers[options, mode] = Reader(self, options, mode)
        return reader


_UNANNOTATED = Readers()


class _Provisional:
    """Reads an alias that names something undefined, which may be defined by the next value."""

    kept: frozenset[type] = frozenset()

    def __init__(self, readers: Readers, hint: Any, mode: Mode) -> None:
        self._readers, self._hint, self._mode = readers, hint, mode

    def read(self, value: Any, reading: Reading) -> Any:
        options = tuple(hints.alternatives(self._hint))
        return self._readers.of_options(options, self._mode).read(value, reading)

    def is_sure_to_read(self, values: Iterable[Any]) -> bool:
        return False


@per_class
def _plans_of_class(cls: Any) -> tuple[Readers, dict[tuple[Source, Mode], Builder]]:
    return Readers(), {}


def _not_named(value: Instance) -> Misfit:
    name = bare_name(value.class_name)
    return Misfit(
        f"it holds a {name}, which the annotation does not name", misfits.unknown_class(name)
    )


class _ItemReaders(NamedTuple):
    """The readers of a collection's items: one for each of the first, and one for the rest."""

    first: list[ValueReader]
    rest: ValueReader


class _PairReaders(NamedTuple):
    """The readers of a dict's keys, of the values under certain keys, and of the other values."""

    keys: ValueReader
    named: dict[str, ValueReader]
    rest: ValueReader


class Reader:
    """Reads the values of one annotation, in one mode.

    An error from `read` is a `Misfit` if a version of the code with other types could read the
    value. After an error in a flat value, `packing.decode` tells whether the bytes were damaged.
    """

    def __init__(self, readers: Readers, options: tuple[Any, ...], mode: Mode) -> None:
        self._readers = readers
        self._options = options
        self._mode = mode
        self._classes = classes = [typing.get_origin(option) or option for option in options]
        self._roots = class_lookup.roots_among(classes)
        buildable = list(filter(hints.is_buildable, classes))
        self._buildable_count = len(buildable)
        self._only_class = builder_choice.only_class(buildable)
        if mode.keeps_other_data:
            buildable = list(filter(hints.is_built_in_models, buildable))
        self._others = [cls for cls in classes if cls not in buildable]
        self._plain_class = only = builder_choice.only_class(buildable)
        """The class that plain data is meant for, unless one of `_specific` suits it better."""
        specific = () if mode.keeps_other_data else filter(custom_types.is_specific, classes)
        self._specific = [cls for cls in specific if cls is not only]
        """The other classes that plain data may be meant for, now or once they have a codec."""
        takes_anything = any(cls is Any for cls in classes)
        self._builds_plain_data = (
            mode.builds_plain_data and bool(only or self._specific) and not takes_anything
        )
        self.kept = SCALARS
        if self._builds_plain_data:
            self.kept = frozenset(kind for kind in SCALARS if kind is type(None) or kind in classes)
        self._first_name: str | None = None
        self._first_builder: Builder | None = None
        """The first class's builder. No subclass that is defined later can take its name."""
        self._named_builders: dict[tuple[type, Source], Builder] = {}
        # These are planned when a value first needs them. `cached_property` would slow every read.
        self._item_readers: dict[type, _ItemReaders] = {}
        self._pair_readers: _PairReaders | None = None
        self._secret_classes: list[tuple[Any, ValueReader]] | None = None
        self._decoded_reader: Reader | None = None

    def read(self, value: Any, reading: Reading) -> Any:
        """Returns the value with its instances built. It shares no container with `value`."""
        kind = type(value)
        if kind is list and value and type(tag := value[0]) is Ext:
            if tag != INSTANCE_TAG:
                return self._tagged(tag, value, reading)
            name = value[1]
            builder = self._first_builder if name == self._first_name else self._find(name, reading)
            if builder is not None and type(data := value[2]) in builder.flat_types:
                if len(value) == 3:
                    return builder.build(data, None, (), reading)
                if len(value) == 4:
                    fields_set, tolerated = packing.read_details(value[3])
                    return builder.build(data, fields_set, tolerated, reading)
            return self._decoded(value, reading)
        if kind in self.kept:
            return value
        if kind is Instance:
            return self._instance(value, reading)
        if self._builds_plain_data and (cls := self._class_for(value)):
            return self._from_plain_data(cls, value, reading)
        if isinstance(value, dict):
            pairs = self._pairs(value.items(), self._mode.is_flat, reading) if value else {}
            if kind is dict or kind not in standard_types.DICT_SUBCLASSES:
                return pairs
            return standard_types.new_dict(kind, getattr(value, "default_factory", None), pairs)
        if isinstance(value, _COLLECTIONS):
            return self._items(kind, value, reading)
        if kind is Ext:
            raise ValueError("a tag is not the first item of a list")
        if kind is StoredArray and (self._mode.strict or self._mode.whole):
            raise Misfit("it holds a NumPy value, and NumPy is not installed", "NumPy installed")
        return value

    def is_sure_to_read(self, values: Iterable[Any]) -> bool:
        """See `ValueReader`. This uses only the plans that earlier calls of `read` have made."""
        instances = []
        for flat in values:
            if type(flat) is not list:
                if type(flat) not in self.kept:
                    return False
            elif flat and flat[0] is INSTANCE_TAG and flat[1] == self._first_name:
                instances.append(flat)
            elif not self._is_sure_of_list(flat):
                return False
        return self._first_builder is None or self._first_builder.is_sure_to_build(instances)

    def _is_sure_of_list(self, flat: list[Any]) -> bool:
        if flat and type(flat[0]) is Ext and flat[0].code in _SURE_LEAVES:
            return self._plain_class is None
        planned = self._item_readers.get(list)
        if planned is None or planned.first or self._builds_plain_data:
            return False
        # A tag counts as an item, and is of no type that is kept.
        return planned.rest.is_sure_to_read(flat)

    def _tagged(self, tag: Ext, value: list[Any], reading: Reading) -> Any:
        """Reads a flat value that has any tag but that of an instance."""
        code = tag.code
        if code in packing.LEAF_READERS:
            leaf = packing.LEAF_READERS[code](value[1:])
            may_be_built = self._builds_plain_data and (self._plain_class or code == _BIG_INT)
            if may_be_built or type(leaf) is StoredArray:
                return self._read_decoded(leaf, reading)
            return leaf
        if code == _DICT_SUBCLASS and self._plain_class is None:
            _, class_name, factory, flat = value
            is_map = type(flat) is dict
            pairs = flat.items() if is_map else zip(flat[1::2], flat[2::2], strict=True)
            return standard_types.read_dict(
                class_name, factory, self._pairs(pairs, is_map, reading)
            )
        kind = dict if code == _MAP else plain_types.TAGGED_COLLECTIONS.get(code)
        if kind is None or tag.data or (self._builds_plain_data and self._class_for(kind())):
            return self._decoded(value, reading)
        if kind is dict:
            return self._pairs(zip(value[1::2], value[2::2], strict=True), False, reading)
        return self._items(kind, value[1:], reading)

    def _read_decoded(self, value: Any, reading: Reading) -> Any:
        if self._decoded_reader is None:
            mode = self._mode._replace(is_flat=False)
            self._decoded_reader = self._readers.of_options(self._options, mode)
        return self._decoded_reader.read(value, reading)

    def _decoded(self, flat: Any, reading: Reading) -> Any:
        """Decodes a flat value and then reads it, for the rules that need a decoded value."""
        return self._read_decoded(packing.decode_flat(flat, reading.refs), reading)

    def _part(self, hints_of_part: Iterable[Any]) -> ValueReader:
        return self._readers.get(hints.any_of(hints_of_part), self._mode)

    def _options_for(self, value: Any) -> list[Any]:
        pairs = zip(self._options, self._classes, strict=True)
        return [option for option, cls in pairs if hints.describes(cls, value)]

    def _items(self, kind: Any, items: Any, reading: Reading) -> Any:
        if not items:
            return kind(())
        first, rest = self._item_readers.get(kind) or self._plan_items(kind, items)
        if first:
            readers = first + [rest] * (len(items) - len(first))
            values = [
                item if type(item) in reader.kept else reader.read(item, reading)
                for item, reader in zip(items, readers, strict=False)
            ]
        elif len(items) > _FEW_ITEMS and rest.kept.issuperset(map(type, items)):
            return kind(items)
        else:
            kept, values = rest.kept, []
            for item in items:
                values.append(item if type(item) in kept else rest.read(item, reading))
        return values if kind is list else kind(values)

    def _plan_items(self, kind: Any, items: Any) -> _ItemReaders:
        options = self._options_for(kind() if kind in COLLECTIONS else items)
        options = options or list(filter(hints.has_items, self._options))
        count = max((len(hints.of_positions(option) or ()) for option in options), default=0)
        *first, rest = (
            self._part([hints.of_item(option, index) for option in options])
            for index in range(count + 1)
        )
        planned = _ItemReaders(first, rest)
        if kind in COLLECTIONS:
            self._item_readers[kind] = planned
        return planned

    def _plan_pairs(self) -> _PairReaders:
        options = self._options_for({}) or list(filter(hints.is_mapping, self._options))
        typed_dicts = filter(typing.is_typeddict, options)
        names = {name for option in typed_dicts for name in hints.of_fields(option)}
        self._pair_readers = _PairReaders(
            self._part([hints.of_item(option, 0) for option in options]),
            {name: self._part([hints.of_value(o, name) for o in options]) for name in names},
            self._part([hints.of_value(option, None) for option in options]),
        )
        return self._pair_readers

    def _pairs(
        self, pairs: Iterable[tuple[Any, Any]], is_msgpack_map: bool, reading: Reading
    ) -> dict[Any, Any]:
        keys, named, rest = self._pair_readers or self._plan_pairs()
        kept_keys, made = keys.kept, {}
        for key, item in pairs:
            if type(key) is str:
                reader = named.get(key, rest)
            elif is_msgpack_map and type(key) not in PLAIN_KEYS:
                raise ValueError(f"a map has a key of the type {type(key).__name__}")
            else:
                reader = rest
            if type(key) not in kept_keys:
                key = keys.read(key, reading)
            made[key] = item if type(item) in reader.kept else reader.read(item, reading)
        return made

    def _class_for(self, value: Any) -> type | None:
        """Returns the class that data from a command line or another service is meant to be."""
        kind = type(value)
        if kind is not dict and kind not in SCALARS and hints.is_buildable(kind):
            return None
        if self._others and any(hints.describes(cls, value) for cls in self._others):
            return None
        if not self._specific:
            return self._plain_class
        return builder_choice.class_for(value, self._plain_class, self._specific)

    def _from_plain_data(self, cls: type, value: Any, reading: Reading) -> Any:
        builder = self._builder(cls, Source.CODEC if custom_types.find(cls) else Source.PLAIN_DATA)
        if self._mode.is_flat and type(value) not in builder.flat_types:
            return self._decoded(value, reading)
        return builder.build(value, None, (), reading)

    def _builder(self, cls: Any, source: Source) -> Builder:
        if builder := self._named_builders.get((cls, source)):
            return builder
        if alias := next((o for o in self._options if typing.get_origin(o) is cls), None):
            builder = builder_choice.new(cls, alias, source, self._mode, self._readers.get)
        else:
            readers, made = _plans_of_class(cls)
            if (builder := made.get((source, self._mode))) is None:
                builder = builder_choice.new(cls, cls, source, self._mode, readers.get)
                made[source, self._mode] = builder
        if cls in self._classes:  # To keep a subclass's builder would keep the subclass alive.
            self._named_builders[cls, source] = builder
        return builder

    def _find(self, name: str, reading: Reading) -> Builder | None:
        """Returns the builder for the class of a stored instance, if the annotation allows it."""
        if (self, name) in reading.builders:
            return reading.builders[self, name]
        cls = class_lookup.class_named(name, self._roots)
        source = Source.CODEC if name.startswith(ENCODED) else Source.SAME_CLASS
        builder = None if cls is None else self._builder(cls, source)
        if builder and cls is self._roots[0] and cls.__qualname__ == bare_name(name):
            self._first_builder = builder
            self._first_name = name
        reading.builders[self, name] = builder
        return builder

    def _instance(self, value: Instance, reading: Reading) -> Any:
        name, data = value.class_name, value.data
        if name == SECRET:
            return self._secret(data, reading)
        if name.startswith(PARSED):
            return self._parsed(name.removeprefix(PARSED), data, reading)
        builder = self._first_builder if name == self._first_name else self._find(name, reading)
        if builder is None:
            if name.startswith(NAMED_TUPLE) and self._takes_any_tuple():
                items = self._items(tuple, tuple(data.values()), reading)
                return records.stand_in(bare_name(name), list(data), items)
            self._check_unknown_class(value)
            if name.startswith(ENCODED):
                return self._encoded_by_other_class(value, reading)
            if self._only_class is None:
                return self._any_reader.read(
                    value if name.startswith(NAMED_TUPLE) else data, reading
                )
            source = Source.RENAMED_CLASS if name else Source.PLAIN_DATA
            builder = self._builder(self._only_class, source)
        return builder.build(data, value.fields_set, value.tolerated, reading)

    def _takes_any_tuple(self) -> bool:
        return any(cls is Any or hints.describes(cls, ()) for cls in self._classes)

    def _encoded_by_other_class(self, value: Instance, reading: Reading) -> Any:
        """Reads what a codec has stored, if the annotation has no class of that name."""
        named = [cls for cls in self._roots if custom_types.find(cls)]
        if not (named or self._only_class) or any(cls in (Any, object) for cls in self._classes):
            return self._any_reader.read(value.data, reading)
        if len(named) > 1 or not named or UNION_ARM in value.tolerated:
            raise _not_named(value)
        return self._builder(named[0], Source.CODEC).build(value.data, None, (), reading)

    @property
    def _any_reader(self) -> "Reader":
        return _UNANNOTATED.of_options((Any,), self._mode)

    def _check_unknown_class(self, value: Instance) -> None:
        """Raises `Misfit` if an instance of a class that is not named cannot stand for another."""
        if self._mode.strict:
            name = bare_name(value.class_name)
            raise Misfit(
                f"it holds a {name}, and a worker rebuilds only the classes that a "
                f"type annotation names. Add {name} to the annotation, and make sure "
                "that the function's module has that name at run time",
                misfits.unknown_class(name),
            )
        if self._mode.whole and self._is_unknown_arm(value):
            raise _not_named(value)

    def _is_unknown_arm(self, value: Instance) -> bool:
        """Whether an instance of a class that is not named is not renamed, nor wanted as a dict."""
        is_dict = isinstance(value.data, dict)
        for cls in self._classes:
            if cls in (Any, object) or (is_dict and hints.describes(cls, value.data)):
                return False
        return UNION_ARM in value.tolerated or self._buildable_count > 1

    def _parsed(self, class_name: str, data: Any, reading: Reading) -> Any:
        # The data of a deque is its items, which the annotation may describe.
        data = (self if class_name == "deque" else self._any_reader).read(data, reading)
        named = [cls for cls in self._classes if cls not in (Any, object)]
        if not named and not self._mode.is_in_model:
            return data

        from transit_redis.core.values import model_fields, untyped_fields

        parsed = model_fields.parse_as(class_name, data, named)
        is_open = self._mode.is_in_model and named != self._classes
        return untyped_fields.restore(class_name, data) if is_open and parsed is data else parsed

    def _plan_secrets(self) -> list[tuple[Any, ValueReader]]:
        """Each class of secrets that the annotation names, with the reader of its value."""
        self._secret_classes = [
            (cls, self._readers.get((*typing.get_args(option), Any)[0], self._mode))
            for cls, option in zip(self._classes, self._options, strict=True)
            if isinstance(cls, type) and hasattr(cls, "get_secret_value")
        ]
        return self._secret_classes

    def _secret(self, data: Any, reading: Reading) -> Any:
        named = self._secret_classes or self._plan_secrets()
        if len(named) > 1:
            is_bytes = isinstance(data, bytes)
            named = sorted(named, key=lambda each: each[0].__name__.endswith("Bytes") != is_bytes)
        if not named and self._mode.strict:
            raise Misfit(
                "it holds a secret, and a worker rebuilds only the classes that a type annotation "
                "names. Add the secret's class, such as SecretStr, to the annotation",
                "a secret allowed",
            )
        if self._mode.reveals_secrets:
            return self._any_reader.read(data, reading)
        cls, reader = named[0] if named else (Secret, self._any_reader)
        return cls(reader.read(data, reading))
