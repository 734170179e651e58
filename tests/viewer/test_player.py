"""The player's calls, on every backend."""

import base64
import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, reject, settings

from robotmem import ValidationError, Video
from tests.viewer.test_payloads import DATA

pytestmark = pytest.mark.any_store

RAMP = np.arange(20.0)


def save(memory, data, **options):
    return memory.save_perception("a motion", "procedural", data, **options)["memory_id"]


def paths(outline):
    return {track["path"]: track["kind"] for track in outline["tracks"]}


def rows(read, at, *names):
    return read("rows", memory_id=1, at=at, firsts=json.dumps(dict.fromkeys(names, 0)))


def shade(frame):
    """Of the first pixel of a JPEG file."""
    av = pytest.importorskip("av", reason="needs the [formats] extra")
    packet = av.Packet(base64.b64decode(frame["file"].partition(",")[2]))
    return int(
        av.CodecContext.create("mjpeg", "r").decode(packet)[0].to_ndarray(format="rgb24")[0, 0, 0]
    )


def test_what_is_not_in_step_is_named_and_a_counter_is_only_offered(memory, read):
    data = {"index": np.arange(20), "action": np.c_[RAMP, RAMP], "state": np.c_[RAMP, -RAMP]}
    save(memory, data | {"goal": [1, 2], "map": np.ones((30, 40)), "eye": np.ones((7, 9, 9))})
    outline = read("player", memory_id=1)
    assert outline["shown"] == ["eye", "action", "state"]
    assert paths(outline)["index"] == "curves"
    assert (outline["unplayed"], outline["uneven"], outline["end"]) == (
        ["goal", "map"],
        ["eye"],
        19,
    )


def test_the_arrays_of_a_tuple_space_are_a_series_each(memory, read):
    save(
        memory,
        {"observations": (RAMP[:4], -RAMP[:4]), "actions": [0, 1, 0]},
        context={"trajectory": {}},
    )
    assert rows(read, 3, "observations.1", "actions") == {
        "observations.1": [[-3, -2, -3]],
        "actions": None,
    }


def test_a_video_at_another_rate_than_the_steps_is_joined_by_time(memory, read):
    from tests.datasets.sources import frames_of, mp4_of

    frames = frames_of(0, 30)
    data = {"q": RAMP[:10], "eye": Video(mp4_of(frames), frames.shape, 30)}
    save(memory, data, metadata={"fps": 10})
    assert read("player", memory_id=1)["end"] == 9
    assert read("frame", memory_id=1, path="eye", at=4)["row"] == 12


def test_a_stamped_row_holds_from_its_stamp_to_the_next(memory, read):
    start = 1_750_000_000_000_000_007
    fast = {"stamps": start + np.arange(5) * 10**8, "n": np.arange(5)}
    slow = {"stamps": start + np.array([15, 35]) * 10**7, "mode": ["idle", "run"]}
    save(memory, {"/fast": fast, "/slow": slow})
    assert read("player", memory_id=1)["moments"] == [0, 0.1, 0.15, 0.2, 0.3, 0.35, 0.4]
    assert [list(rows(read, at, "/fast.n", "/slow.mode").values()) for at in (0.1, 0.15, 0.4)] == [
        [["1"], None],
        [["1"], '"idle"'],
        [["4"], '"run"'],
    ]
    assert rows(read, 0, "/fast.stamps") == {"/fast.stamps": [str(start)]}


@pytest.mark.parametrize(
    ("frame", "encoding", "width"),
    [
        (np.full((8, 9, 3), [1, 2, 3]), "rgb8", 9),
        (np.full((8, 9, 3), [3, 2, 1]), "bgr8", 9),
        (np.full((8, 9, 3), [1, 2, 3]).transpose(2, 0, 1), "", 9),
        (np.full((2, 8, 9, 3), [1, 2, 3]), "", 18),
    ],
)
def test_a_frame_is_upright_in_any_layout(memory, read, frame, encoding, width):
    save(memory, {"data": np.uint8([frame, frame]), "encoding": [encoding] * 2})
    images = read("frame", memory_id=1, path="data", at=1)["images"]
    assert base64.b64decode(images["frames"][0]["pixels"]) == bytes([1, 2, 3, 255]) * 8 * width


def test_all_frames_of_a_heat_map_share_a_scale_that_has_the_peak(memory, read):
    touch = np.zeros((100, 8, 8))
    touch[37, 2, 2] = 900
    save(memory, {"touch": touch})
    assert read("frame", memory_id=1, path="touch", at=5)["images"]["scale"][-1] == 900


def test_a_video_gives_each_frame_in_any_order(memory, read):
    from tests.datasets.sources import frames_of, mp4_of

    frames, order = frames_of(0, 30), [29, 3, 4, 4, 17, 0, 15]
    save(memory, {"eye": Video(mp4_of(frames), frames.shape, 10)})
    shades = [shade(read("frame", memory_id=1, path="eye", at=row)) for row in order]
    assert shades == pytest.approx([5 * row for row in order], abs=2.4)


def test_a_damaged_video_is_an_error_each_time_and_the_rest_plays(memory, client, read):
    pytest.importorskip("av", reason="needs the [formats] extra")
    save(memory, {"eye": Video(b"no mp4 at all" * 9, (20, 8, 8, 3), 10), "q": RAMP})
    for _ in range(2):
        assert "expected a whole mp4" in client.get("api/frame?memory_id=1&path=eye&at=3").text
    assert rows(read, 3, "q") == {"q": [[3, 2, 4]]}


def test_purged_data_is_not_served_from_what_was_kept(memory, client):
    save(memory, {"q": RAMP})
    assert client.get("api/curves?memory_id=1&path=q").status_code == 200
    memory.purge(1)
    assert client.get("api/curves?memory_id=1&path=q").status_code == 404


def test_similar_stretches_are_those_of_match_in_the_own_collection(memory, read):
    wave = np.c_[np.sin(RAMP), np.cos(RAMP)]
    for shift in (0, 0), (0.1, 0.1), (0, 5):
        save(memory, {"q": wave + shift}, collection="arm")
    save(memory, {"q": wave})
    asked = {"memory_id": 1, "path": "q", "start": 0, "end": 15}
    own, *others = read("similar", **asked)["stretches"]
    found = memory.match("$data.q", wave[:16], 3, collection="arm")
    assert (own["memory"]["id"], own["start"], own["end"]) == (1, 0, 15)
    assert [one["memory"]["id"] for one in others] == [2, 3]
    assert [one["distance"] for one in others] == found["distances"][1:].tolist()
    by_the_first = read("similar", **asked, hidden="[1]")
    assert [one["memory"]["id"] for one in by_the_first["stretches"]] == [1, 3, 2]


@pytest.mark.parametrize(
    ("call", "status", "text"),
    [
        ("curves?path=nope", 404, "'nope'"),
        ("frame?path=q&at=0", 404, "expected camera"),
        ("curves?path=q&first=1", 400, "one of 1 columns"),
        ("curves?path=q&way=route", 400, "rows of coordinates"),
        ("array?path=q&way=colour", 400, "one of curves"),
        ("rows?at=nan&firsts={}", 400, "finite"),
        ("similar?path=q&start=9&end=3", 400, "expected 2 to 5,000 rows"),
    ],
)
def test_a_wrong_address_is_told_what_is_wrong(memory, client, call, status, text):
    save(memory, {"q": RAMP})
    answer = client.get(f"api/{call}&memory_id=1")
    assert (answer.status_code, text in answer.json()["error"]) == (status, True)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=DATA)
def test_any_data_that_can_be_stored_can_be_played(memory, read, data):
    try:
        memory_id = save(memory, data, context={"trajectory": {}})
    except ValidationError:
        reject()
    outline = read("player", memory_id=memory_id)
    for path, kind in paths(outline).items():
        asked = {"memory_id": memory_id, "at": outline["end"]}
        if kind == "camera":
            assert "row" in read("frame", path=path, **asked)
        else:
            assert path in read("rows", firsts=json.dumps({path: 0}), **asked)
