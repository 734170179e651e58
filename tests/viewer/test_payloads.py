import base64
import json
from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from robotmem.api.viewing import memories


def previews(data, context=()):
    return memories.previews(data, {"context": context, "metadata": {}})


def test_lists_are_drawn_and_small_values_are_written():
    shown = previews(
        {"actions": [[0.1, 0.2], [0.3, None], None] * 3, "goal": [1.5, 2], "on": date(2026, 3, 9)}
    )
    (actions,) = shown["arrays"]
    assert [series["low"] for series in actions["curves"]["series"]] == [
        [0.1, 0.3, None] * 3,
        [0.2, None, None] * 3,
    ]
    assert shown["values"] == [("goal", "[1.5, 2]"), ("on", "2026-03-09")]


@pytest.mark.parametrize(
    "steps",
    [
        [{"force": i, "phase": "grasp"} for i in range(10)],
        np.array([(i, "grasp") for i in range(10)], [("force", "f4"), ("phase", "U5")]),
    ],
)
def test_a_record_for_each_step_gives_a_curve_for_each_key(steps):
    shown = previews(steps)
    (force,) = shown["arrays"]
    assert (force["path"], force["curves"]["series"][0]["low"]) == ("force", list(range(10)))
    assert [path for path, _ in shown["values"]] == ["phase"]


def test_digits_in_strings_stay_text():
    assert not previews([[None, "1"], ["2", "3"]] * 5)["arrays"]


def test_a_list_too_long_to_write_says_how_much_follows():
    ((_, text),) = previews({"words": ["abcdef"] * 5000})["values"]
    assert text.endswith(", … and 3,000 more]")
    assert text.count("abcdef") == 2000


def test_a_table_that_is_nearly_square_is_curves_in_a_trajectory():
    data = {"observations": np.ones((50, 39))}
    assert previews(data)["arrays"][0]["way"] == "heat"
    assert previews(data, context={"trajectory": {}})["arrays"][0]["way"] == "curves"


def test_a_list_of_pictures_shows_the_first():
    shown = previews({"eye": [b"\xff\xd8\xff" + bytes(size) for size in range(9)]})
    assert shown["arrays"][0]["summary"] == "the first of 9 pictures"


def test_paths_that_read_alike_are_both_shown():
    assert [text for _, text in previews({"a.b": 1, "a": {"b": 2}})["values"]] == ["1", "2"]


def test_data_with_too_many_parts_says_so():
    shown = previews([{f"key{i}": i} for i in range(500)])
    assert shown["has_more"]
    assert len(shown["values"]) + len(shown["arrays"]) == 200


def test_dicts_with_keys_of_their_own_are_not_padded_into_a_table():
    parts = memories.parts_of([{f"key{i}": i} for i in range(3000)])
    assert list(parts.values()) == list(range(3000))


def test_a_ros_image_in_bgr_is_drawn_in_its_colours():
    message = {"encoding": "bgr8", "data": np.full((8, 9, 3), [3, 2, 1], np.uint8)}
    for data in message, [message] * 2:
        (shown,) = previews({"eye": data})["arrays"]
        assert base64.b64decode(shown["images"]["frames"][0]["pixels"])[:3] == bytes([1, 2, 3])


def test_each_kind_of_heat_map_gives_its_values_to_the_pointer(memory, read):
    ragged = [np.full((8, 8 + i), 5.5) for i in range(9)]
    memory.save_perception("depth", data={"one": ragged[0], "many": ragged})
    for path in "one", "many":
        (frame,) = read("array", memory_id=1, path=path, with_values=True)["images"]["frames"]
        assert np.frombuffer(base64.b64decode(frame["values"]))[0] == 5.5


ARRAYS = arrays.arrays(
    arrays.scalar_dtypes() | arrays.unicode_string_dtypes() | arrays.array_dtypes(),
    arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4),
)
DATA = st.recursive(
    st.none() | st.integers() | st.floats() | st.text() | st.binary() | st.dates() | ARRAYS,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
    max_leaves=12,
)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@given(DATA)
def test_whatever_can_be_stored_can_be_shown(data):
    shown = json.loads(json.dumps(previews(data), allow_nan=False))
    assert bool(shown["values"] or shown["arrays"]) == (data is not None)
