from datetime import date

import numpy as np
import pytest

pytestmark = pytest.mark.any_store


@pytest.fixture
def filled(open_memory):
    memory = open_memory()
    with memory.session({"robot": "arm-01"}) as episode:
        episode.learn("Mugs slip", {"task": {"success": False}})
        episode.learn("Cups crack")
        episode.outcome_score = 0.25
    memory.start_session()
    memory.learn("Gates stick", collection="yard")
    memory.update(1, "Wet mugs slip")
    memory.forget(2, "a bad batch")
    return memory


@pytest.mark.parametrize(
    ("line", "call", "shown"),
    [
        ("get 1", lambda m: m.get(1), ["Wet mugs slip", "task.success=false"]),
        ("get 2", lambda m: m.get(2), ["forgotten: a bad batch"]),
        ("history 1", lambda m: m.history(1), ["created", "Mugs slip", "updated", "Wet mugs"]),
        ('count --filter {"task.success":1}', lambda m: m.count({"task.success": 1}), ["0"]),
        ("sessions", lambda m: m.sessions(), ["open", "0.25", 'robot="arm-01"']),
        ("sessions --status ENDED", lambda m: m.sessions(status="ended"), ["0.25"]),
        ("sessions -n 1 --offset 1", lambda m: m.sessions(1, offset=1), ["0.25"]),
        ("sessions --collection yard", lambda m: [], ["No sessions."]),
        ("forgotten", lambda m: m.forgotten(), ["Cups crack", "Reason: a bad batch"]),
        ("forgotten --offset 1", lambda m: [], ["No forgotten memories."]),
        ("collections", lambda m: m.collections(), ["default", "yard"]),
        ("stats", lambda m: m.stats(), ["words", "128 dimensions", "2 facts", "1 open"]),
    ],
)
def test_a_listing_reads_well_and_its_json_is_pythons(out, result, filled, line, call, shown):
    assert result(*line.split()) == call(filled)
    page = out(*line.split())
    assert [text for text in shown if text not in page] == []


def test_count_warns_of_a_path_that_no_memory_has(cli, filled):
    ran = cli("count", "--filter", '{"x":1}')
    assert (ran.status, ran.out, ran.err) == (0, "0\n", 'Warning: No memory has the path "x".\n')


def test_an_unknown_id_is_an_error(cli, filled):
    assert "found 99" in cli("get", 99).error


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.arange(4, dtype=np.uint8).reshape(2, 2), [[0, 1], [2, 3]]),
        (np.array([0.5, np.nan, -np.inf], np.float16), [0.5, "NaN", "-Infinity"]),
        ((float("inf"), np.bool_(True), np.longdouble(2)), ["Infinity", True, 2]),
        (b"\0\xff", {"base64": "AP8="}),
        (np.array([1 + 2j]), [[1, 2]]),
        (date(2026, 3, 9), "2026-03-09"),
        (np.array(["2026-03-09"], "datetime64[ns]"), ["2026-03-09T00:00:00.000000000"]),
        (np.timedelta64(5, "ms"), "5 milliseconds"),
        (np.array([(1, 2.5)], [("t", "i4"), ("f", "f4")]), {"t": [1], "f": [2.5]}),
        (np.array(7), 7),
    ],
)
def test_data_that_json_lacks_has_its_documented_form(out, result, open_memory, value, expected):
    open_memory().save_perception("Reading", data={"value": value})
    assert result("get", 1)["data"] == {"value": expected}
    assert "value=" in out("get", 1)


def test_large_data_is_summarised_in_the_table(out, open_memory):
    data = {"image": np.zeros((480, 640, 3), np.uint8), "trace": [0.5] * 5000, "raw": bytes(9)}
    open_memory().save_perception("Frame", data=data)
    shown = out("get", 1)
    assert 'image={"…":"summary of an array","shape":[480,640,3],"dtype":"uint8",' in shown
    assert 'trace={"…":"summary of an array","shape":[5000],' in shown
    assert 'raw="… 9 bytes"' in shown
