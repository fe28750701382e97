"""Plain values come back equal and of the same type; anything else is refused."""

import collections
import math
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import msgpack
import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.sameness import assert_same
from transit_redis import Invalid, TooLarge
from transit_redis.core.values import codec

BERLIN = ZoneInfo("Europe/Berlin")

leaves = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.integers(-(2**200), 2**200),
    st.floats(allow_nan=False),
    st.text(st.characters()),
    st.binary(),
    st.dates(),
    st.datetimes(timezones=st.sampled_from([None, UTC, timezone(timedelta(hours=-3.5)), BERLIN])),
    st.timedeltas(),
    st.uuids(),
    st.decimals(allow_nan=False),
)
hashables = st.recursive(
    leaves, lambda inner: st.frozensets(inner, max_size=3) | st.tuples(inner, inner), max_leaves=4
)
values = st.recursive(
    hashables | st.sets(hashables, max_size=3),
    lambda inner: st.one_of(
        st.lists(inner, max_size=4),
        st.lists(inner, max_size=4).map(tuple),
        st.dictionaries(st.text() | hashables, inner, max_size=4),
    ),
    max_leaves=12,
)


def round_trip(value):
    return codec.decode(codec.encode(value))


def nested(levels, wrap):
    value = 0
    for _ in range(levels):
        value = wrap(value)
    return value


@settings(max_examples=150)
@given(values)
def test_any_plain_value_comes_back_the_same(value):
    assert_same(round_trip(value), value)


@pytest.mark.parametrize(
    "value",
    [
        [2**63 - 1, 2**63, 2**64 - 1, 2**64, -(2**63), -(2**63) - 1],
        [10**5000],
        [0, 0.0, False, "", b"", None, [], (), {}, set(), frozenset()],
        [math.inf, -math.inf],
        ["lone \udc80 surrogate", {"\udc80": 1}],
        {1: "int", "1": "str", b"1": "bytes", (1,): "tuple", None: "none", 1.5: "float"},
        [datetime.min, datetime.max, date.min, date.max, timedelta.min, timedelta.max],
        [UUID(int=0), Decimal("-Infinity")],
        [[(1, 2)], ([1, 2],)],
    ],
    ids=lambda value: type(value).__name__,
)
def test_boundary_values_come_back_the_same(value):
    assert_same(round_trip(value), value)


def test_what_equality_cannot_see_is_kept():
    repeated_hour = datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=BERLIN)
    moment, price, zero, nan, ordered = round_trip(
        [repeated_hour, Decimal("1.10"), -0.0, math.nan, {"b": 1, "a": 2}]
    )
    assert (moment.tzinfo, moment.utcoffset()) == (BERLIN, timedelta(hours=1))
    assert (str(price), str(zero), str(nan)) == ("1.10", "-0.0", "nan")
    assert list(ordered) == ["b", "a"]


@pytest.mark.parametrize(
    "value",
    [
        object(),
        print,
        int,
        1j,
        range(3),
        iter([]),
        type("Moment", (time,), {})(1, 2),
        type("Place", (type(Path()),), {})("a"),
        bytearray(b"a"),
        collections.defaultdict(lambda: 1),
        type("Tally", (collections.Counter,), {})("a"),
        type("Text", (str,), {})("a"),
        msgspec.msgpack.Ext(1, b""),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_type_that_would_come_back_as_another_is_refused(value):
    with pytest.raises(Invalid, match=f"is a {type(value).__qualname__}, which cannot be stored"):
        codec.encode(value)


def test_a_refusal_says_where_the_value_is():
    with pytest.raises(Invalid, match=r"holds a complex at \['rows'\]\[1\]\[0\]"):
        codec.encode({"rows": [1, (1j,)]})


@pytest.mark.parametrize("wrap", [lambda v: [v], lambda v: (v,), lambda v: {1: v}])
def test_the_depth_limit_is_100_levels(wrap):
    assert round_trip(nested(100, wrap)) == nested(100, wrap)
    with pytest.raises(TooLarge, match="more than 100 levels"):
        codec.encode(nested(101, wrap))


def test_a_value_that_contains_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(TooLarge, match="contains itself"):
        codec.encode(loop)


def test_the_size_limit_is_16_mib_of_encoded_bytes():
    assert len(codec.encode(bytes(2**24 - 5))) == 2**24
    for value in (bytes(2**24 - 4), "é" * 2**23, [bytes(2**20)] * 16):
        with pytest.raises(TooLarge, match="16 MiB"):
            codec.encode(value)


@pytest.mark.parametrize(
    "packed",
    [
        b"",
        b"\xc1",
        codec.encode("cut short")[:-1],
        codec.encode(1) + b"more",
        b"\x91" * 5000,
        msgpack.packb([msgpack.ExtType(99, b""), 1]),
        msgpack.packb([msgpack.ExtType(7, b""), "not a date"]),
    ],
    ids=["empty", "reserved", "short", "long", "deep", "unknown type", "wrong fields"],
)
def test_damaged_bytes_are_reported_as_undecodable(packed):
    with pytest.raises(Invalid, match="cannot be decoded"):
        codec.decode(packed)


def test_a_fingerprint_is_the_one_that_the_first_release_stored():
    value = [
        {"a": 1, "b": [None, True, -1.5], 3: ("x" * 64, "x" * 65, "é")},
        {2**63 - 1, 2**63, -(2**63), 2**70},
        [b"bytes", Decimal("1.10"), date(2020, 1, 2), UUID(int=7)],
    ]
    assert codec.fingerprint("queue", [codec.encode(value)]) == "b508d019ed92ce62e1a8b506f3ad0615"


def test_a_fingerprint_ignores_only_the_order_of_sets_and_dicts():
    def fingerprint(value):
        return codec.fingerprint("queue", [codec.encode(value)])

    # 0 and 8 collide, so these sets iterate in different orders.
    assert fingerprint([{"a": 1, "b": 2}, {0, 8}]) == fingerprint([{"b": 2, "a": 1}, {8, 0}])
    different = [[1, 2], [2, 1], (1, 2), {1, 2}, {1: 2}, {2: 1}, [[1], 2], [1.0, 2], [True, 2]]
    assert len(set(map(fingerprint, different))) == len(different)
