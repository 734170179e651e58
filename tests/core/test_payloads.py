import json
import math
import struct
from datetime import date, datetime, timezone

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from robotmem import ValidationError
from robotmem.core import limits
from robotmem.core.payloads import decode_payload, encode_payload

ARRAYS = npst.arrays(
    npst.scalar_dtypes() | npst.byte_string_dtypes() | npst.array_dtypes(allow_subarrays=True),
    npst.array_shapes(min_dims=0, min_side=0, max_side=3),
)
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary() | ARRAYS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=6,
)


def again(data):
    return decode_payload(encode_payload(data))


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, np.ndarray | np.generic):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert found.tobytes() == expected.tobytes()
    elif isinstance(expected, dict):
        assert list(found) == list(expected)
        assert_same(list(found.values()), list(expected.values()))
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        assert repr(found) == repr(expected)


@pytest.mark.parametrize("step", [1, 2])
def test_what_lies_between_an_arrays_fields_is_not_stored(step):
    rows = np.array([(1, b"secret", 2)] * 4, [("x", "u1"), ("key", "S6"), ("z", "u1")])
    chosen = rows[["x", "z"]][::step]
    found = again(chosen)
    assert (found.dtype, found.tolist()) == (chosen.dtype, chosen.tolist())
    assert found.view(np.uint8).tobytes() == bytes([1, 0, 0, 0, 0, 0, 0, 2]) * len(chosen)


def payload_of(header, buffer=b""):
    text = json.dumps(header).encode()
    return struct.pack("<I", len(text)) + text + buffer


@settings(max_examples=150)
@given(DATA)
def test_nested_data_comes_back_exactly(data):
    assert_same(again([data]), [data])


@pytest.mark.parametrize(
    "data",
    [
        np.arange(24).reshape(2, 3, 4)[::-1, :, ::2],
        np.arange(6, dtype=">f4").reshape(2, 3).T,
        np.broadcast_to(np.uint8(3), (2, 2)),
        np.array([0x7FF8_0000_0000_0123, 1 << 63], np.uint64).view(np.float64),
        np.array(["杯子", ""]),
        np.zeros(2, np.dtype([("flag", "u1"), ("t", "f8")], align=True)),
        np.zeros(2, [(("a title", "x"), "f4"), ("pose", [("xy", "f8", (2,))])]),
        np.ones(2, [("x", "f4"), ("y", "f4"), ("z", "f4")])[["z", "x"]].astype("f4,f4"),
        np.float64(0.1),
        np.datetime64("NaT", "ns"),
        {"name": np.str_("arm"), "empty": np.str_(""), "raw": np.bytes_(b"")},
        {"at": datetime(2026, 3, 9, 1, 2, 3, 4, timezone.utc), "on": date(2026, 3, 9)},
        [math.nan, -math.inf, -0.0, 1.0, 1, True, 10**30, "\ud800\0"],
        b"",
        0,
    ],
    ids=lambda data: type(data).__name__,
)
def test_awkward_values_come_back_exactly(data):
    assert_same(again(data), data)


def test_fields_picked_out_of_order_keep_their_names_and_values():
    cloud = np.array([(1, 2, 3)], [("x", "f4"), ("y", "f4"), ("z", "f4")])[["z", "x"]]
    found = again(cloud)
    assert (found.dtype.names, found.tolist()) == (("z", "x"), [(3, 1)])


def test_an_array_comes_back_writable():
    assert again(np.zeros(2)).flags.writeable


def test_text_is_read_as_json():
    assert again('\ufeff{"force": [1.5, NaN]}\r\n')["force"][0] == 1.5
    assert encode_payload(" ") is None
    with pytest.raises(ValidationError, match="data: expected valid JSON"):
        encode_payload("{broken")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"a": [np.array([{}])]}, r'data\["a"\]\[0\]: expected an array of fixed-size'),
        # numpy 1 has no strings of any length, other than objects.
        (np.array(["a"], getattr(np.dtypes, "StringDType", np.dtypes.ObjectDType)()), "fixed-size"),
        (np.ma.array([1], mask=[True]), r"\.data and \.mask"),
        ({1: 2}, "keys that are strings"),
        ({"a": {1}}, r'data\["a"\]: expected JSON values'),
        ([10**5000], "data: cannot be stored"),
        (np.broadcast_to(0.0, 10**12), "at most 512 MiB"),
    ],
    ids=range(7),
)
def test_what_cannot_be_kept_exactly_is_refused_with_its_path(data, message):
    with pytest.raises(ValidationError, match=message):
        encode_payload(data)


def test_data_that_holds_itself_is_refused():
    data = []
    data.extend([data, data])
    with pytest.raises(ValidationError, match="levels of nesting"):
        encode_payload(data)


def test_data_that_repeats_itself_past_the_limit_is_refused_without_being_expanded(monkeypatch):
    monkeypatch.setattr(limits, "PAYLOAD_CONTAINERS", 10_000)
    data = [0]
    for _ in range(30):
        data = [data, data]
    with pytest.raises(ValidationError, match=f"at most {limits.PAYLOAD_CONTAINERS:,}"):
        encode_payload(data)


def array_part(**changes):
    part = {"path": [], "kind": "array", "size": 8, "dtype": "<f8", "shape": [1]}
    return payload_of({"value": None, "parts": [part | changes]}, bytes(8))


@pytest.mark.parametrize(
    "payload",
    [
        b"",
        encode_payload(np.zeros(4))[:-1],
        encode_payload(np.zeros(4)) + b"x",
        payload_of([]),
        payload_of({"value": None, "parts": [7]}),
        array_part(dtype="|O"),
        array_part(dtype="(2,"),
        array_part(shape=[10**30]),
        array_part(kind="pickle"),
        array_part(path=["missing"]),
    ],
    ids=range(10),
)
def test_a_damaged_payload_is_refused(payload):
    with pytest.raises(ValidationError, match="expected a robotmem payload"):
        decode_payload(payload)


def test_a_store_returns_the_payload_from_get_and_not_from_recall(open_memory):
    memory = open_memory()
    data = {"depth": np.full((48, 64), np.nan, np.float32), "camera": {"jpeg": b"\xff\xd8\0"}}
    saved = memory.save_perception("table from above", data=data)
    assert_same(open_memory().get(saved["memory_id"])["data"], data)
    assert "data" not in memory.recall("table")["memories"][0]
