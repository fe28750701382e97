"""`App.codec` stores a class through the application's own two functions."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import pydantic
import pytest

from tests.unit.sameness import assert_same
from tests.unit.test_annotations import Point, received, signature_for
from transit_redis import App, Invalid
from transit_redis.core.values import codec, custom_types
from transit_redis.core.values.misfits import misfit_in
from transit_worker.presentation.formatting import plain


@pytest.fixture
def register(monkeypatch):
    """`App.codec`, whose codecs last for one test."""
    monkeypatch.setattr(custom_types, "CODECS", {})
    with App("memory://") as app:
        yield app.codec


class Sku(str):
    pass


class Route:
    def __init__(self, points):
        self.points = points

    def __eq__(self, other):
        return type(other) is type(self) and other.points == self.points


class Loop(Route):
    pass


@dataclass
class Share:
    part: Fraction


class Listing(pydantic.BaseModel, arbitrary_types_allowed=True):
    sku: Sku
    notes: dict[str, Any]


def test_a_class_comes_back_wherever_an_annotation_names_it(register):
    register(Fraction, encode=str, decode=Fraction)
    register(Sku, encode=str, decode=Sku)
    third = Fraction(1, 3)
    for annotation, value in [
        (Fraction, third),
        (list[Fraction | Sku | str | None], [third, Sku("a"), "1/3", None]),
        (dict[Sku, Share], {Sku("a"): Share(third)}),
        (Listing, Listing(sku=Sku("a"), notes={"part": third})),
    ]:
        assert_same(received(annotation, value), value)
        assert_same(signature_for(annotation).decode_result(codec.encode(value)), value)


def test_without_an_annotation_an_argument_is_refused_and_a_result_is_its_data(register):
    register(Fraction, encode=Fraction.as_integer_ratio, decode=lambda pair: Fraction(*pair))
    with pytest.raises(Invalid, match="Add Fraction to the annotation"):
        received(Any, Fraction(1, 3))
    assert signature_for(Any).decode_result(codec.encode(Fraction(1, 3))) == (1, 3)
    assert plain(Fraction(1, 3)) == [1, 3]


def test_a_codec_can_come_after_the_task_has_been_used(register):
    signature = signature_for(list[Share | None])
    alone = signature_for(Fraction)
    assert alone.decode(alone.encode(["1/3"], {})) == (["1/3"], {})
    with pytest.raises(Invalid, match=r"Fraction at \[0\]\.part.*app\.codec"):
        signature.encode([[Share(Fraction(1, 3))]], {})
    signature.encode([[{"part": "1/3"}]], {})

    register(Fraction, encode=str, decode=Fraction)
    payload = signature.encode([[Share(Fraction(1, 3)), {"part": "1/3"}]], {})
    assert signature.decode(payload) == ([[Share(Fraction(1, 3))] * 2], {})
    assert alone.decode(alone.encode(["1/3"], {})) == ([Fraction(1, 3)], {})


def test_a_dataclass_that_was_stored_before_its_codec_is_still_read(register):
    before = codec.encode(Point(1, 2))
    register(Point, encode=lambda point: {"y": point.x}, decode=lambda data: Point(data["y"], 9))
    assert signature_for(Point).decode_result(before) == Point(1, 2)
    assert received(Point, Point(1, 2)) == Point(1, 9)


@pytest.mark.parametrize(("cls", "value"), [(Fraction, Fraction(1)), (Point, Point(1))])
def test_a_reader_without_the_codec_leaves_the_job_to_other_code(register, cls, value):
    register(cls, encode=str, decode=cls)
    stored = codec.encode(value)
    custom_types.CODECS.clear()
    with pytest.raises(Invalid, match="has not registered that codec") as raised:
        signature_for(cls).decode_result(stored)
    assert misfit_in(raised.value).lack == f"a codec for {cls.__name__}"


def test_one_codec_does_not_get_the_data_of_another_arm_of_a_union(register):
    register(Fraction, encode=str, decode=Fraction)
    register(Sku, encode=str, decode=Sku)
    payload = signature_for(Sku | Fraction).encode([Sku("12")], {})
    with pytest.raises(Invalid, match="holds a Sku, which the annotation does not name"):
        signature_for(Fraction).decode(payload)
    renamed = signature_for(Sku).encode([Sku("12")], {})
    assert signature_for(Fraction).decode(renamed) == ([Fraction(12)], {})


def test_instances_in_the_data_are_named_by_decode_or_by_type_arguments(register):
    def route(points: list[Point]):
        return Route(points)

    register(Route, encode=lambda each: each.points, decode=route)
    register(deque, encode=lambda items: {"items": list(items)}, decode=lambda d: deque(d["items"]))
    assert received(Route, Route([Point(1)])) == received(Route, [{"x": 1}]) == Route([Point(1)])
    assert received(deque[tuple[Point, int]], deque([(Point(1), 2)])) == deque([(Point(1), 2)])
    with pytest.raises(Invalid, match="holds a Point"):
        received(deque, deque([Point(1)]))


def test_a_subclass_needs_a_codec_that_brings_it_back(register):
    def decode(points):
        return (Loop if points[0] == points[-1] else Route)(points)

    register(Route, encode=lambda route: route.points, decode=decode)
    assert received(Route, Loop([1, 2, 1])) == received(Loop, Loop([1, 2, 1])) == Loop([1, 2, 1])
    with pytest.raises(Invalid, match=r"returned a Route, and not a Loop\. Register a codec"):
        codec.encode(Loop([1, 2]))
    register(Loop, encode=lambda loop: loop.points, decode=Loop)
    assert received(Route, Loop([1, 2])) == Loop([1, 2])


def test_a_codec_can_store_a_masked_array(register):
    masked = np.ma.MaskedArray
    register(masked, encode=lambda each: (each.data, each.mask), decode=lambda pair: masked(*pair))
    assert received(masked, masked([1, 2], [False, True])).tolist() == [1, None]


@pytest.mark.parametrize(
    ("encode", "decode", "reason"),
    [
        (lambda _: 1 / 0, Route, r"Route at \[0\].* encode function raised ZeroDivisionError"),
        (lambda route: route, Route, "returned another Route"),
        (lambda _: [1j], Route, r"complex at \[0\]<encoded Route>\[0\]"),
        (repr, int, "decode function for Route raised ValueError"),
        (repr, str, "returned a str, and not a Route"),
    ],
)
def test_a_faulty_codec_is_named_when_the_job_is_enqueued(register, encode, decode, reason):
    register(Route, encode=encode, decode=decode)
    with pytest.raises(Invalid, match=reason) as raised:
        signature_for(list[Route]).encode([[Route([])]], {})
    assert misfit_in(raised.value) is None


async def later(value):
    return value


@pytest.mark.parametrize(
    ("cls", "encode", "reason"),
    [
        ("Route", str, "for one class"),
        (deque[int], str, "without type arguments"),
        (int, str, "stores int itself"),
        (Path, str, "stores Path itself"),
        (np.ndarray, str, "stores ndarray itself"),
        (object, str, "only describes"),
        (Sequence, str, "only describes"),
        (Route, None, "encode must be a function"),
        (Route, later, "not an async one"),
        (Route, lambda: 1, "encode must take one argument"),
    ],
)
def test_a_bad_registration_is_refused(register, cls, encode, reason):
    with pytest.raises(Invalid, match=reason):
        register(cls, encode=encode, decode=str)


def test_only_the_same_codec_can_be_registered_again(register):
    for _ in range(2):
        register(Fraction, encode=lambda part: [str(part)], decode=Fraction)
    with pytest.raises(Invalid, match="Fraction already has another codec"):
        register(Fraction, encode=float, decode=Fraction)
    assert plain(Fraction(1, 2)) == ["1/2"]
