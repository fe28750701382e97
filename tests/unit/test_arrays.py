"""NumPy's arrays and scalars come back as they were, or are refused with the reason."""

import json
import subprocess
import sys
from dataclasses import dataclass
from typing import Annotated, Any

import msgpack
import numpy as np
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis.extra import numpy as arrays
from numpy.typing import NDArray

from tests.unit.test_annotations import received, signature_for
from transit_redis import Invalid, TooLarge
from transit_redis.core.values import codec
from transit_worker.presentation.formatting import plain

GRID = np.arange(24, dtype=">i4").reshape(2, 3, 4)
PADDED = np.dtype([("flag", "u1"), (("Title", "size"), "f8", (2,))], align=True)


def assert_same_array(actual, expected):
    assert type(actual) is type(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


@settings(max_examples=60, derandomize=True)
@given(
    arrays.arrays(
        arrays.nested_dtypes(max_leaves=3), arrays.array_shapes(min_dims=0, min_side=0, max_side=3)
    )
)
def test_any_array_keeps_its_dtype_shape_and_bytes(array):
    assert_same_array(received(Any, array), array)


@pytest.mark.parametrize("annotation", [Any, np.ndarray, NDArray[np.float32] | None])
@pytest.mark.parametrize(
    "array",
    [GRID, GRID.T, GRID[::-1, :, ::2], GRID[:, :0], np.array(1.5), np.broadcast_to(1, (2, 3))],
    ids=["big-endian", "columns", "strided", "empty", "0-d", "read-only"],
)
def test_an_array_comes_back_writable_in_any_layout(annotation, array):
    result = received(annotation, array)
    assert_same_array(result, array)
    assert result.flags.writeable
    assert result.flags.owndata
    assert result.flags.fnc == array.flags.fnc


def test_a_mapped_file_comes_back_as_an_array(tmp_path):
    mapped = np.memmap(tmp_path / "data", "u2", "w+", shape=(2,))
    mapped[:] = [1, 2]
    assert_same_array(received(Any, mapped), np.array([1, 2], "u2"))


@pytest.mark.parametrize(
    "scalar",
    [
        *(np.float16(1.5), np.float32(0.1), np.float64(-0.0), np.complex64(1j), np.True_),
        *(np.int8(-1), np.uint64(2**64 - 1), np.str_(""), np.str_("é\0"), np.bytes_(b"a\0")),
        *(np.datetime64("2030-01-01T00:00:00.000000001"), np.timedelta64(3, "W"), np.void(b"ab")),
        np.ones(1, [("a", "i2"), ("b", "U2")])[0],
    ],
    ids=repr,
)
def test_a_scalar_keeps_its_type(scalar):
    for result in received(Any, [scalar, scalar]):
        assert_same_array(result, scalar)
        assert result == scalar


def test_the_gaps_between_fields_are_not_stored():
    clean, dirty = np.ones(2, PADDED), np.frombuffer(bytearray(b"x" * 48), PADDED)
    dirty["flag"], dirty["size"] = 1, 1
    assert codec.encode(dirty) == codec.encode(clean)
    result = received(Any, dirty)
    assert (result.dtype, result.dtype.isalignedstruct) == (PADDED, True)
    assert (result == clean).all()


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (np.array([{}]), "holds Python objects"),
        (np.zeros(1, [("a", "O")]), "holds Python objects"),
        (np.array(["a"], np.dtypes.StringDType()), "astype"),
        (np.zeros(1, np.dtype("f8", metadata={"unit": "m"})), "metadata"),
        (np.longdouble(1), "long double"),
        (np.ma.array([1, 2], mask=[0, 1]), "MaskedArray.*without what its class adds"),
        (np.rec.array([(1, 2)]), "recarray"),
        (type("Metres", (np.float32,), {})(1), "Metres"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_would_lose_data_is_refused(value, reason):
    with pytest.raises(Invalid, match=reason) as raised:
        codec.encode({"data": value})
    assert "at ['data'], which cannot be stored" in str(raised.value)


def test_a_huge_view_is_refused_before_it_is_copied():
    with pytest.raises(TooLarge, match="16 MiB"):
        codec.encode(np.broadcast_to(1.0, (10**7, 10**7)))


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        ("|O8", [1]),
        ("O", [1]),
        ({"names": ["a"], "formats": ["O"]}, [1]),
        ("<f8", [2]),
        ("<f4", [1]),
    ],
)
def test_a_damaged_array_is_not_read(dtype, shape):
    with pytest.raises(Invalid, match="cannot be decoded"):
        codec.decode(msgpack.packb([msgpack.ExtType(16, b""), dtype, shape, "C", bytes(8)]))


@pytest.mark.parametrize(
    ("annotation", "data", "expected"),
    [
        (NDArray[np.float32], [[1, 2.5]], np.array([[1, 2.5]], "f4")),
        (NDArray[np.floating], [1, "inf"], np.array([1, np.inf])),
        (NDArray[np.bool_], [True], np.array([True])),
        (NDArray[np.datetime64], ["2030-01-01"], np.array(["2030-01-01"], "M8[D]")),
        (NDArray[np.uint8] | None, [], np.array([], "u1")),
        (np.ndarray, [1, 2], np.array([1, 2])),
        (np.ndarray | np.float32, 2, np.float32(2)),
    ],
)
def test_json_is_converted_by_annotation(annotation, data, expected):
    assert_same_array(received(annotation, data), expected)


@pytest.mark.parametrize(
    ("annotation", "data"),
    [
        (NDArray[np.int32], [1.5]),
        (NDArray[np.uint8], [256]),
        (NDArray[np.float32], [1e300]),
        (NDArray[np.float64], [None]),
        (np.ndarray, [1, "a"]),
        (np.ndarray, [[1], [1, 2]]),
        (np.ndarray, {"a": 1}),
        (np.int64, [1]),
    ],
)
def test_json_that_numpy_would_alter_is_refused(annotation, data):
    with pytest.raises(Invalid, match=r"Argument 'value' .* cannot be converted to"):
        received(annotation, data)


@dataclass
class Doubled:
    values: np.ndarray

    def __post_init__(self):
        self.values *= 2


def test_post_init_changes_an_array_only_once():
    doubled = Doubled(np.array([1, 2]))
    assert received(Doubled, doubled).values.tolist() == doubled.values.tolist() == [2, 4]


class Fit(pydantic.BaseModel, arbitrary_types_allowed=True):
    weights: Annotated[NDArray[np.float32], pydantic.AfterValidator(lambda array: array)]
    score: np.float64
    notes: dict[str, Any]
    bias: np.ndarray = np.zeros(2)


def test_a_model_can_hold_arrays_and_scalars():
    notes = {"loss": np.float32(1), "link": pydantic.HttpUrl("https://example.com/")}
    fit = Fit(weights=np.ones(2, "f4"), score=np.float64(0.5), notes=notes)
    for result in received(list[Fit], [fit, fit.model_copy()]):
        for name in ("weights", "score", "bias"):
            assert_same_array(getattr(result, name), getattr(fit, name))
        assert (result.notes, type(result.notes["loss"])) == (notes, np.float32)


def test_a_field_with_a_serializer_is_stored_as_earlier_releases_stored_it():
    listed = Annotated[
        np.ndarray, pydantic.BeforeValidator(np.array), pydantic.PlainSerializer(np.ndarray.tolist)
    ]
    model = pydantic.create_model(
        "Listed", __config__={"arbitrary_types_allowed": True}, values=listed
    )
    stored = codec.encode(model(values=[1, 2]))
    assert type(codec.decode(stored).data["values"]) is list
    assert_same_array(signature_for(model).decode_result(stored).values, np.array([1, 2]))


WITHOUT_NUMPY = """
import json, sys
sys.modules["numpy"] = None
from transit_redis import Invalid
from transit_redis.core.functions.signatures import Signature
from transit_redis.core.values import codec, misfits
from transit_worker.presentation.formatting import plain

stored = sys.stdin.buffer.read()
(shown, dates), _ = Signature("").decode(stored)
try:
    Signature("").decode(stored, whole=True)
except Invalid as error:
    lack = misfits.misfit_in(error).lack
print(json.dumps([plain(shown), plain(dates), lack, codec.encode([shown[0], dates]).hex()]))
"""


def test_a_reader_without_numpy_shows_the_same_numbers():
    shown = [GRID, GRID.T, GRID[:, :0], np.array([np.nan, 1], "f2"), np.array([1j], "c8")]
    shown += [np.array([["é", "abc"]]), np.array(True), np.float32(0.5), np.empty((10**12, 0))]
    dates = np.array(["2030-01-01"], "M8[ns]")
    stored = codec.encode_call([shown, dates], {}, str)
    program = [sys.executable, "-c", WITHOUT_NUMPY]
    output = subprocess.run(program, input=stored, stdout=subprocess.PIPE, check=True).stdout
    numbers, described, lack, stored_again = json.loads(output)

    assert numbers == json.loads(json.dumps(plain(shown), allow_nan=False))
    assert numbers[:2] == [GRID.tolist(), GRID.T.tolist()]
    assert "install NumPy" in described
    assert plain(dates) == ["2030-01-01T00:00:00.000000000"]
    assert lack == "NumPy installed"
    assert bytes.fromhex(stored_again) == codec.encode([GRID, dates])


def test_other_values_import_no_library():
    program = (
        "import collections, pathlib, sys, transit_worker.presentation.formatting\n"
        "from transit_redis.core.values import codec\n"
        "pair = collections.namedtuple('Pair', 'a b')(pathlib.Path(), collections.Counter())\n"
        "codec.decode(codec.encode(pair)); print(*sys.modules)"
    )
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert {"numpy", "attr", "attrs", "pydantic"}.isdisjoint(output.stdout.decode().split())
