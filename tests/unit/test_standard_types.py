"""Paths, times of day and the standard subclasses of `dict` need no annotation."""

from collections import Counter, OrderedDict, defaultdict
from dataclasses import dataclass
from datetime import time, timedelta, timezone, tzinfo
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any
from zoneinfo import ZoneInfo

import msgpack
import pydantic
import pytest

from tests.unit.sameness import assert_same
from tests.unit.test_annotations import Color, Point, received, signature_for
from transit_redis import Invalid
from transit_redis.core.values import codec

VALUES = [
    Path("/a/\udc80 b"),
    PurePosixPath("a\\b"),
    PureWindowsPath("C:/a/b"),
    time(9, 30, 0, 1),
    time(2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")),
    time(9, tzinfo=timezone(timedelta(hours=-3.5))),
    Counter({"a": 0, (1, 2): -1}),
    Counter(),
    OrderedDict(b=1, a=OrderedDict()),
    defaultdict(list, a=[Path("a")]),
    defaultdict(Counter),
    defaultdict(None, {Path("a"): time(1)}),
]


@dataclass
class Holder:
    value: Any


@pytest.mark.parametrize("value", VALUES, ids=ascii)
def test_a_value_comes_back_the_same_wherever_it_is(value):
    # A `repr` also shows the time zone, the fold, the order and the factory.
    for annotation in (Any, type(value), type(value) | Point | None):
        assert repr(received(annotation, value)) == repr(value)
    assert repr(received(Holder, Holder([value]))) == repr(Holder([value]))


def test_instances_inside_are_built_by_annotation():
    for annotation, value in [
        (Counter[Color], Counter([Color.RED])),
        (defaultdict[str, list[Point]], defaultdict(list, a=[Point(1)])),
        (dict[str, Point] | Point, OrderedDict(a=Point(1))),
    ]:
        assert repr(received(annotation, value)) == repr(value)


def test_the_order_of_an_ordered_dict_is_part_of_it():
    moved = OrderedDict(a=1, b=2)
    moved.move_to_end("a")
    assert list(received(Any, moved)) == ["b", "a"]
    one, other = (codec.fingerprint("", [codec.encode(v)]) for v in (moved, OrderedDict(a=1, b=2)))
    assert one != other


def test_a_path_of_another_system_comes_back_pure():
    stored = msgpack.packb([msgpack.ExtType(13, b""), "C:\\a", 3])
    assert_same(codec.decode(stored), PureWindowsPath("C:/a"))


def test_a_refusal_gives_the_reason():
    class Unsure(tzinfo):
        def utcoffset(self, moment):
            return None

    with pytest.raises(Invalid, match=r"default_factory is <function.*Convert it with dict"):
        codec.encode(defaultdict(lambda: 1))
    with pytest.raises(Invalid, match="no fixed offset"):
        codec.encode(time(1, tzinfo=Unsure()))


def test_stored_data_cannot_choose_a_factory():
    with pytest.raises(Invalid, match="cannot be decoded"):
        codec.decode(msgpack.packb([msgpack.ExtType(15, b""), "defaultdict", "exit", {}]))


@pytest.mark.parametrize(
    ("annotation", "data", "expected"),
    [
        (list[Path | None], ["a", None], [Path("a"), None]),
        (dict[Path, time], {"a": "09:30"}, {Path("a"): time(9, 30)}),
        (Path | str, "a", "a"),
        (Path | Point, "a", Path("a")),
        (Path | Point, {"x": 1}, Point(1)),
        (Path | list[Path], ["a"], [Path("a")]),
        (Counter[str], {"a": 2}, Counter("aa")),
        (defaultdict[str, list[Path]], {"a": ["b"]}, defaultdict(list, a=[Path("b")])),
        (OrderedDict[str, Point], {"a": {"x": 1}}, OrderedDict(a=Point(1))),
    ],
)
def test_json_is_converted_by_annotation(annotation, data, expected):
    assert repr(received(annotation, data)) == repr(expected)


@pytest.mark.parametrize(("annotation", "data"), [(Path, 5), (time, "noon"), (Counter, "abc")])
def test_json_that_does_not_fit_is_refused(annotation, data):
    with pytest.raises(Invalid, match=f"cannot be converted to {annotation.__name__}"):
        received(annotation, data)


def test_the_fields_of_an_instance_are_not_taken_for_json():
    @dataclass
    class Alarm:
        at: time
        sound: Path

    assert_same(received(Alarm, Alarm("noon", "")), Alarm("noon", ""))
    assert_same(received(Alarm, {"at": "12:00", "sound": "a"}), Alarm(time(12), Path("a")))


def test_pydantic_still_parses_its_own_fields():
    @pydantic.dataclasses.dataclass
    class Alarm:
        at: time
        sound: Path

    alarm = received(Alarm, {"at": 60, "sound": "a"})
    assert (alarm.at.minute, alarm.sound) == (1, Path("a"))
    stored = signature_for(Alarm).encode([Alarm(time(1), Path("a"))], {})
    assert codec.decode(stored)[0][0].data == {"at": "01:00:00", "sound": "a"}
