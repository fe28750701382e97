"""Named tuples, attrs classes and msgspec structs come back as the annotation's class."""

from collections import Counter, namedtuple
from dataclasses import make_dataclass
from datetime import date, time
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

import attr
import attrs
import msgspec
import pydantic
import pytest

from tests.unit.test_annotations import Point, received, signature_for
from transit_redis import Invalid
from transit_redis.core.values import codec
from transit_redis.core.values.misfits import misfit_in

T = TypeVar("T")


class Stop(NamedTuple):
    place: Point
    at: time = time(9)


class Pair(NamedTuple, Generic[T]):
    left: T
    right: T


class Shifted(namedtuple("Shifted", "number")):
    def __new__(cls, number):
        return super().__new__(cls, number + 1)


@attrs.frozen(cache_hash=True)
class Price:
    cents: int = attrs.field(
        converter=lambda euros: euros * 100, validator=attrs.validators.lt(500)
    )
    _opens: time = attrs.field(default="09:00", converter=time.fromisoformat, kw_only=True)


@attrs.define(slots=False)
class Logged:
    log: list[str]

    def __attrs_post_init__(self):
        self.log.append("made")
        self.first = self.log[0]


@attr.s
class Old:
    place = attr.ib(type=Point)


class Event(msgspec.Struct, frozen=True, rename="camel", kw_only=True):
    seat_count: Annotated[int, msgspec.Meta(gt=0)] = 1
    place: Point
    file: Path | None = None
    day: date | msgspec.UnsetType = msgspec.UNSET


class Party(Event, frozen=True):
    pass


class Doubling(msgspec.Struct, Generic[T]):
    number: int
    items: list[T]

    def __post_init__(self):
        self.number *= 2
        self.items.extend(self.items)


class Start(msgspec.Struct, tag=True):
    pass


class End(msgspec.Struct, tag=True):
    pass


class Corner(Enum):
    FIRST = Pair(0, 0)


class Holder(pydantic.BaseModel, arbitrary_types_allowed=True):
    price: Price
    events: list[Event]
    stop: Stop


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Stop, Stop(Point(1))),
        (Pair[Point], Pair(Point(1), Point(2))),
        (Shifted, Shifted(1)),
        (Corner, Corner.FIRST),
        (set[Price], {Price(3, opens="10:00")}),
        (Logged, Logged([])),
        (Old, Old(Point(1))),
        (Event, Party(place=Point(1), file=Path("a"))),
        (Doubling[Point], Doubling(1, [Point(1)])),
        (list[Stop | Price | Event], [Price(1), Event(place=Point(1)), Stop(Point(1))]),
        (Counter[Pair[int]], Counter([Pair(1, 2)])),
        (Holder, Holder(price=Price(1), events=[Event(place=Point(1))], stop=Stop(Point(1)))),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_record_comes_back_without_being_converted_again(annotation, value):
    before, signature = repr(value), signature_for(annotation)
    for result in (received(annotation, value), signature.decode_result(codec.encode(value))):
        assert result == value
        assert repr(result) == repr(value) == before


def test_a_field_that_has_not_been_set_stays_so():
    lazy = attrs.make_class("Lazy", {"total": attrs.field(init=False)}, slots=True)
    assert not hasattr(received(lazy, lazy()), "total")


def test_post_init_sets_the_other_attributes_again():
    assert received(Logged, Logged(["a"])).first == "a"


@pytest.mark.parametrize("annotation", [Any, tuple, tuple[int, int], Point | tuple[int, ...]])
def test_a_named_tuple_keeps_its_names_without_its_class(annotation):
    pair = received(annotation, Pair(1, 2))
    assert (pair, pair.right, repr(pair)) == ((1, 2), 2, "Pair(left=1, right=2)")
    assert type(pair) is not Pair
    assert type(received(Pair, pair)) is Pair


def test_stored_names_never_become_code():
    stored = codec.encode(codec.Instance("<tuple>Pair", {"a=exit()": 1, "b": 2}))
    assert signature_for(Any).decode_result(stored)._asdict() == {"_0": 1, "b": 2}


def test_other_records_need_an_annotation_as_a_dataclass_does():
    with pytest.raises(Invalid, match="Add Price to the annotation"):
        received(Any, Price(1))
    result = signature_for(Any).decode_result(codec.encode(Old(Point(1, 2))))
    assert result == {"place": {"x": 1, "y": 2}}


@pytest.mark.parametrize(
    ("annotation", "data", "expected"),
    [
        (Stop, [{"x": 1}, "10:00"], Stop(Point(1), time(10))),
        (Stop, {"place": {"x": 1}}, Stop(Point(1))),
        (Pair[int] | Point, (1, 2), Pair(1, 2)),
        (Pair[int] | Point, {"x": 1}, Point(1)),
        (Shifted, [1], Shifted(1)),
        (Start | End, {"type": "End"}, End()),
        (Price, {"cents": 2, "opens": "10:00"}, Price(2, opens="10:00")),
        (Price, {"cents": 2, "_opens": "10:00"}, Price(2, opens="10:00")),
        (
            Event,
            {"seatCount": 2, "place": {"x": 1}, "file": "a", "day": "2030-01-02"},
            Event(seat_count=2, place=Point(1), file=Path("a"), day=date(2030, 1, 2)),
        ),
    ],
)
def test_json_goes_through_the_classes_own_code(annotation, data, expected):
    assert repr(received(annotation, data)) == repr(expected)


@pytest.mark.parametrize(
    ("annotation", "data", "reason"),
    [
        (Stop, [], "needs the field 'place'"),
        (Pair, [1, 2, 3], "has 2 fields, and not 3"),
        (Stop, "a", "cannot be made from a str"),
        (Start | End, {"type": "Middle"}, "Middle"),
        (Price, {"cents": 5}, "must be < 500"),
        (Price, {"cents": 1, "tax": 1}, "no field 'tax'"),
        (Event, {"seatCount": 0, "place": {"x": 1}}, "seatCount"),
    ],
)
def test_json_that_does_not_fit_is_refused(annotation, data, reason):
    with pytest.raises(Invalid, match=reason):
        received(annotation, data)


def test_a_record_that_could_not_be_rebuilt_is_refused():
    class Split(msgspec.Struct):
        words: Any

        def __post_init__(self):
            self.words = self.words.split()

    noted = Shifted(1)
    noted.note = "lost"
    with pytest.raises(Invalid, match=r"Split cannot be stored.*AttributeError"):
        codec.encode(Split("a b"))
    with pytest.raises(Invalid, match=r"Shifted cannot be stored.*'note'"):
        codec.encode(noted)


MAKERS = {
    "tuple": lambda *names: namedtuple("Row", [*names, "last"], defaults=[7]),
    "attrs": lambda *names: attrs.make_class(
        "Row",
        {name: attrs.field() for name in names}
        | {"last": attrs.field(factory=lambda: "7", converter=int)},
    ),
    "struct": lambda *names: msgspec.defstruct("Row", [*names, ("last", int, 7)]),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_fields_are_matched_by_name_after_a_class_changes(make):
    def read(cls, value):
        return signature_for(cls).decode_result(codec.encode(value), whole=True)

    new = make("b", "a")
    assert read(new, make("a", "b")(1, 2, 3)) == new(2, 1, 3)
    assert read(new, make_dataclass("Row", ["a", "b"])(1, 2)) == new(2, 1, 7)
    for cls, lack in [
        (make("a"), "the field Row.b"),
        (make("a", "b", "c"), "no need for the field Row.c"),
    ]:
        with pytest.raises(Invalid) as raised:
            read(cls, new(2, 1))
        assert misfit_in(raised.value).lack == lack
