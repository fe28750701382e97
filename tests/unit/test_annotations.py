"""Dataclasses, enums and Pydantic models come back through annotations, here all postponed."""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from ipaddress import IPv4Address
from pathlib import Path
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Generic,
    Literal,
    NewType,
    NotRequired,
    TypedDict,
    TypeVar,
)

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field, HttpUrl, RootModel, field_validator

from tests.unit.sameness import assert_same
from transit_redis import Invalid
from transit_redis.core.functions.signatures import Signature
from transit_redis.core.values import codec

if TYPE_CHECKING:
    from fractions import Fraction

T = TypeVar("T")


class Color(enum.Enum):
    RED = 1
    BLUE = (0, 0, 255)


class Size(enum.StrEnum):
    SMALL = "s"


class TurnResources(enum.Flag):
    READ = 1
    WRITE = 2


@dataclass(frozen=True)
class Point:
    x: int
    y: int = 0


@dataclass(frozen=True)
class Offset:
    x: int
    y: int = 0


@dataclass(frozen=True)
class Pixel(Point):
    color: Color = Color.RED


# `slots=True` makes a second class, and the first lingers among the base's subclasses.
@dataclass(frozen=True, slots=True)
class Voxel(Point):
    z: int = 0


@dataclass
class Tree:
    value: Point | Color | None
    children: list[Tree] = field(default_factory=list)


@dataclass
class Price:
    cents: int
    label: str = field(init=False, default="")

    def __post_init__(self):
        self.cents *= 100


@dataclass
class Box(Generic[T]):
    item: T
    spares: list[T] = field(default_factory=list)


@dataclass
class File:
    path: Path


class Line(BaseModel):
    sku: str = Field(alias="SKU")
    amount: Decimal = Decimal(1)


class Order(BaseModel):
    lines: list[Line]
    placed: datetime
    size: Size = Size.SMALL
    where: Point | None = None


class Upload(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)
    source: HttpUrl
    targets: list[Path]


class Escaped(BaseModel):
    text: str
    tags: list[str]

    @field_validator("text")
    @classmethod
    def escape(cls, text):
        return text.replace("&", "&amp;")

    @field_validator("tags")
    @classmethod
    def mark(cls, tags):
        return [*tags, "checked"]


class Attachment(BaseModel):
    file: File


class Points(RootModel[list[Point]]):
    pass


class Shape(TypedDict):
    origin: Point
    color: NotRequired[Color]


Origin = NewType("Origin", Point)
ORDER = Order(lines=[Line(SKU="a")], placed=datetime(2026, 1, 1, tzinfo=UTC), where=Point(1))


def signature_for(annotation):
    def handler(value): ...

    handler.__annotations__ = {"value": annotation, "return": annotation}
    return Signature("handler", handler)


def received(annotation, value):
    signature = signature_for(annotation)
    (argument,), _ = signature.decode(signature.encode([value], {}))
    return argument


CASES = [
    ("Point", Point(1, 2)),
    (Point, Point(1, 2)),
    ("Point", Pixel(1, 2, Color.BLUE)),
    ("Point", Voxel(1, 2, 3)),
    ("Color", Color.BLUE),
    ("TurnResources", TurnResources.READ | TurnResources.WRITE),
    ("str", Size.SMALL),
    ("Tree", Tree(Point(1), [Tree(Color.RED, [Tree(None)])])),
    ("Price", Price(3)),
    ("Box[Point]", Box(Point(1), [Point(2)])),
    ("Box[Box[Color]]", Box(Box(Color.RED))),
    ("Box", Box(1)),
    ("Order", ORDER),
    ("Upload", Upload(source="https://example.com/a", targets=["/a"], extra=(1, 2))),
    ("Escaped", Escaped(text="a & b", tags=["new"])),
    ("Points", Points([Point(1)])),
    ("Point | None", None),
    ("Point | Offset", Offset(1)),
    ("Point | dict[str, int]", {"x": 1}),
    ("Size | str", "s"),
    ("Color | float", 1),
    ("Point | float", 5),
    ("Point | list[Point]", [Point(1)]),
    ("list[Point] | list[Color]", [Color.RED]),
    ("list[Point | Order | None]", [Point(1), ORDER, None]),
    ("tuple[Point, Color, int]", (Point(1), Color.RED, 1)),
    ("tuple[Point, ...]", (Point(1), Point(2))),
    ("set[Point]", {Point(1), Point(2)}),
    ("frozenset[Color]", frozenset(Color)),
    ("dict[Color, list[Point]]", {Color.RED: [Point(1)]}),
    ("Sequence[Point]", (Point(1),)),
    ("Mapping[Point, Order]", {Point(1): ORDER}),
    ("Shape", {"origin": Point(1), "color": Color.RED}),
    ("Annotated[Point, 'note']", Point(1)),
    ("Literal[Color.RED]", Color.RED),
    ("Origin", Point(1)),
    ("list[list[list[list[list[Point]]]]]", [[[[[Point(1)]]]]]),
]
# The annotations above are text, so these names look unused.
NAMED_IN_CASES = (Annotated, Literal, Mapping, Sequence)


@pytest.mark.parametrize(("annotation", "value"), CASES, ids=[str(case[0]) for case in CASES])
def test_arguments_and_results_come_back_the_same(annotation, value):
    assert_same(received(annotation, value), value)
    assert_same(signature_for(annotation).decode_result(codec.encode(value)), value)


points = st.builds(Point, st.integers()) | st.builds(Pixel, st.integers())
trees = st.recursive(
    st.builds(Tree, st.none() | points | st.sampled_from(Color)),
    lambda inner: st.builds(Tree, points, st.lists(inner, max_size=3)),
    max_leaves=6,
)


@settings(max_examples=50)
@given(st.dictionaries(points, trees, max_size=3))
def test_any_forest_comes_back_the_same(forest):
    assert_same(received("dict[Point, Tree]", forest), forest)


def test_every_kind_of_parameter_uses_its_own_annotation():
    def handler(a: Point, /, b: Color, *rest: Offset, c: Size, **more: Order): ...

    signature = Signature("handler", handler)
    call = ([Point(1), Color.RED, Offset(1), Offset(2)], {"c": Size.SMALL, "a": ORDER})
    assert_same(signature.decode(signature.encode(*call)), call)


def test_a_name_imported_only_for_type_checking_spoils_no_other_annotation():
    def handler(ratio: Fraction | None, point: Point): ...

    signature = Signature("handler", handler)
    assert signature.decode(signature.encode([None, Point(1)], {})) == ([None, Point(1)], {})


def test_a_model_remembers_which_fields_were_set():
    assert received("Order", ORDER).model_fields_set == {"lines", "placed", "where"}


@pytest.mark.parametrize(
    ("annotation", "data", "expected"),
    [
        ("Point", {"x": 1}, Point(1)),
        ("Size", "s", Size.SMALL),
        ("list[Line]", [{"SKU": "a", "amount": "2"}], [Line(SKU="a", amount=2)]),
    ],
)
def test_plain_data_from_another_service_is_built_into_the_class(annotation, data, expected):
    assert_same(received(annotation, data), expected)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Any, Point(1)),
        ("object", Color.RED),
        ("list", [ORDER]),
        ("Offset", Point(1)),
        ("Unresolvable", Point(1)),
        ("Box", Box(Point(1))),
    ],
)
def test_an_instance_that_no_annotation_names_is_refused(annotation, value):
    with pytest.raises(Invalid, match=r"Argument 'value' of handler .* to the annotation"):
        signature_for(annotation).encode([value], {})


@pytest.mark.parametrize(("annotation", "data"), [("Point", 5), ("Point", {"z": 1}), ("Size", "x")])
def test_plain_data_that_does_not_fit_the_class_is_refused(annotation, data):
    with pytest.raises(Invalid, match="Argument 'value' of handler does not fit"):
        signature_for(annotation).encode([data], {})


def test_a_dataclass_in_a_model_cannot_hold_what_only_a_model_can_parse():
    with pytest.raises(Invalid, match=r"IPv4Address at \.file\.path"):
        received("Attachment", Attachment(file=File(IPv4Address("10.0.0.1"))))
    attachment = Attachment(file=File(Path("a")))
    assert_same(received("Attachment", attachment), attachment)


def test_a_queued_job_survives_the_renaming_of_its_class():
    payload = signature_for("Point").encode([Point(1, 2)], {})
    assert signature_for("Offset").decode(payload) == ([Offset(1, 2)], {})


def test_a_reader_without_the_class_gets_plain_data():
    packed = codec.encode([Pixel(1, 2)])
    assert Signature("unknown").decode_result(packed) == [{"x": 1, "y": 2, "color": 1}]


@pytest.mark.parametrize(("name", "subject"), [("add", "The result of add"), ("", "The value")])
def test_an_unreadable_value_is_named_by_its_task_if_it_has_one(name, subject):
    with pytest.raises(Invalid, match=f"^{subject} was of a type"):
        Signature(name).decode_result(codec.UNSTORABLE)
    with pytest.raises(Invalid, match=f"^{subject} does not fit"):
        Signature(name).decode_result(codec.encode(codec.Instance("Color", "none")), Color)
