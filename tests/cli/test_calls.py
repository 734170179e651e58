import json

import pytest

from tests.doubles import WordEmbedder

pytestmark = pytest.mark.any_store

CUP = "12.5N holds the red cup"


def contents(recalled):
    return [memory["content"] for memory in recalled["memories"]]


def test_an_episode_runs_from_start_to_replay(out, result, memory):
    memory.learn("The blue cup needs 9N")
    session = out("start-session", "--context", '{"robot": "arm-01"}').strip()
    learned = out("learn", CUP, "--session", session, "--context", '{"task": {"success": true}}')
    saved = out(
        *("save-perception", "Grasp trace", "--session", session, "--type", "tactile"),
        *("--data", "[1, 2]", "--metadata", '{"hz": 10}'),
    )
    ended = out("end-session", session, "--outcome", "0.9")

    assert learned.startswith("Learned memory 2.")
    assert saved == "Saved tactile memory 3.\n"
    assert "1 fact, 1 perception" in ended
    assert "The blue cup needs 9N" in ended
    assert contents(result("recall", "--session", session)) == [CUP, "Grasp trace"]
    assert memory.get(2)["task"] == {"success": True}
    assert (memory.get(3)["data"], memory.get(3)["metadata"]) == ([1, 2], {"hz": 10})
    assert memory.get_session(session)["outcome_score"] == 0.9
    assert memory.get_session(session)["context"] == {"robot": "arm-01"}


def test_names_may_be_spelt_as_in_python(result):
    session = result("start_session")["session_id"]
    saved = result("save_perception", "Hum", "--perception_type=auditory", "--session_id", session)
    assert saved["perception_type"] == "auditory"
    assert result("recall", "--context_filter", '{"$type": "fact"}')["total"] == 0
    assert result("end_session", session, "--outcome_score", "1")["outcome_score"] == 1


def test_recall_prints_what_python_returns(result, open_memory):
    memory = open_memory(embedder="default", index=False)
    memory.learn_many([{"insight": text} for text in (CUP, "玻璃杯很滑", "The drawer sticks")])
    printed, returned = result("recall", "grasp a cup", "-n", 2), memory.recall("grasp a cup", 2)
    assert printed["mode"] == "hybrid"
    assert printed | {"query_ms": 0} == returned | {"query_ms": 0}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--filter", '{"ok": true}'], ["old cup"]),
        (["--spatial-sort", '{"field": "xy", "target": [0, 0]}', "-n", 1], ["old cup"]),
        (["--since", "2026-03-14"], ["new drawer"]),
        (["--until", "2026-03-14"], ["old cup"]),
        (["--min-confidence", 0.5], ["new drawer"]),
        (["cup", "--min-similarity", 0.5], ["old cup"]),
    ],
)
def test_each_option_of_recall_narrows_it(result, memory, clock, options, expected):
    memory.learn("old cup", {"ok": True, "xy": [0, 1]}, confidence=0.3)
    clock.advance(days=10)
    memory.learn("new drawer", {"ok": False, "xy": [5, 5]})
    assert contents(result("recall", *options)) == expected


def test_a_piped_table_has_each_memory_on_one_line(out, memory):
    text = "a long lesson about the cup, " * 10 + "the end"
    memory.learn(text, {"params": {"force": 12.5}})
    heading, row, footer = out("recall", "cup").splitlines()
    assert heading.split() == ["ID", "Score", "Seen", "Conf", "Kind", "Memory"]
    assert row.endswith(f"{text}  (params.force=12.5)")
    assert footer == "1 memory, by meaning and keywords"


def test_an_empty_recall_points_at_a_misspelt_path(cli, memory):
    memory.learn(CUP, {"task": {"success": True}})
    ran = cli("recall", "--filter", '{"task.sucess": true}')
    assert (ran.status, "No memory has task.sucess" in ran.out) == (0, True)
    assert 'Did you mean "task.success"?' in ran.err


def test_recall_is_an_access_unless_read_only(out, memory):
    memory.learn(CUP)
    before = memory.get(1)["accessed_at"]
    out("recall", "cup", "--read-only")
    assert memory.get(1)["accessed_at"] == before
    out("recall", "cup")
    assert memory.get(1)["accessed_at"] > before


def test_a_repeated_lesson_is_reported_as_known(out):
    out("learn", CUP)
    assert out("learn", CUP).startswith("Memory 1 says this already.")


def test_labels_are_inferred_unless_given(result):
    assert result("learn", "Never grasp the cup above 15N")["auto_inferred"]["tags"]
    given = result("learn", CUP, "--tag=a", "--tag=b", "--category=gotcha", "--confidence=0.5")
    assert given["auto_inferred"] == {"category": "gotcha", "confidence": 0.5, "tags": ["a", "b"]}


def test_update_forget_and_restore_correct_a_memory(out, memory):
    memory.learn(CUP, {"arm": 1})
    assert CUP in out("update", 1, "11N holds the red cup")
    assert memory.get(1)["context"] == {"arm": 1}
    out("forget", 1, "bad sensor")
    assert memory.get(1)["reason"] == "bad sensor"
    out("restore", 1)
    assert contents(memory.recall("cup")) == ["11N holds the red cup"]


def test_forget_needs_exactly_one_reason(cli, result, memory):
    memory.learn(CUP)
    assert "one reason" in cli("forget", 1).error
    assert "one reason" in cli("forget", 1, "a", "--reason", "b").error
    assert result("forget", 1, "--reason", "stale")["reason"] == "stale"


def test_a_session_of_another_collection_is_refused(cli, out):
    session = out("start-session", "--collection", "kitchen").strip()
    assert "kitchen" in cli("learn", CUP, "--session", session, "--collection", "yard").error
    out("learn", CUP, "--session", session)
    assert out("count", "--collection", "kitchen") == "1\n"


def test_text_that_starts_with_a_dash_gets_a_hint(cli, result):
    assert "Put -- before" in cli("learn", "-20 °C is too cold").error
    result("learn", "--", "-20 °C is too cold")
    assert contents(result("recall")) == ["-20 °C is too cold"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_is_read_from_a_file_as_editors_save_it(result, tmp_path, encoding):
    (tmp_path / "c.json").write_bytes('\r\n{"地点":\r\n "厨房"}\r\n'.encode(encoding))
    result("learn", CUP, "--context", "@c.json")
    assert result("get", 1)["context"] == {"地点": "厨房"}


def test_json_is_read_from_standard_input(result):
    result("save-perception", "Trace", "--data", "@-", stdin=json.dumps(list(range(50_000))))
    assert result("get", 1)["data"] == list(range(50_000))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "found nothing"),
        ('{"a": "杯"}'.encode("gbk"), "UTF-8"),
        (b"{'a': 1}", "valid JSON"),
        (b" " * (9 << 20), "at most 8 MiB"),
    ],
    ids=["missing", "empty", "gbk", "broken", "huge"],
)
def test_a_bad_json_file_is_refused_with_its_cause(cli, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "c.json").write_bytes(content)
    assert cause in cli("learn", CUP, "--context", "@c.json").error


def test_a_model_that_is_away_is_one_warning_and_the_lesson_is_kept(cli, result, monkeypatch):
    monkeypatch.setattr("robotmem.OnnxEmbedder.embed", lambda *_: WordEmbedder().embed(None))
    ran = cli("learn", CUP)
    assert ran.status == 0
    assert [line.split(":")[0] for line in ran.err.splitlines()] == ["Warning"]
    assert result("get", 1)["has_embedding"] is False
