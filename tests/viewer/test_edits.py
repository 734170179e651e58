from concurrent.futures import ThreadPoolExecutor

import pytest


@pytest.fixture
def post(client):
    return lambda name, **body: client.post(f"api/{name}", json={"memory_id": 1, **body})


def test_of_edits_at_once_from_one_version_only_one_is_saved(memory, read, post):
    memory.learn("grip with 10 N")
    seen = read("memory", memory_id=1)["version"]
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda i: post("update", content=f"grip {i}", seen=seen), range(6)))
    assert sorted(answer.status_code for answer in answers) == [200] + [409] * 5
    assert len(memory.history(1)) == 2


def test_a_new_confidence_keeps_the_vector_and_does_not_fix_inferred_labels(memory, connect):
    memory.learn("Never grip glass")
    client = connect(embedder=None)
    answer = client.post("api/update", json={"memory_id": 1, "confidence": 0.4})
    assert answer.json() == {"saved": ["confidence"], "kept": []}
    assert (memory.get(1)["has_embedding"], memory.get(1)["category"]) == (True, "constraint")
    assert memory.update(1, "The glass is blue")["auto_inferred"]["category"] != "constraint"


def test_a_chosen_category_can_be_left_to_inference_again(memory, post):
    memory.learn("Never grip glass", category="gotcha", tags=["ours"])
    assert post("update", category=None).json()["saved"] == ["category"]
    assert (memory.get(1)["category"], memory.get(1)["tags"]) == ("constraint", ["ours"])
    assert post("update", category=None).json()["saved"] == []
    assert len(memory.history(1)) == 2


def test_a_flag_in_place_of_a_number_is_an_edit(memory, post):
    memory.learn("mugs slip", {"ok": 1})
    post("update", context='{"ok": true}')
    assert memory.get(1)["context"]["ok"] is True


def test_what_was_corrected_since_is_not_forgotten_nor_a_new_reason_undone(memory, read, post):
    memory.learn("the dock is in room A")
    seen = read("memory", memory_id=1)["version"]
    memory.update(1, "the dock is in room B")
    assert post("forget", reason="it moved", seen=seen).json()["conflicts"] == {
        "content": "the dock is in room B"
    }
    assert memory.count() == 1
    memory.forget(1, "unsafe")
    assert post("restore", seen={"reason": "it moved"}).status_code == 409
    assert memory.count() == 0


def test_a_cancelled_edit_is_not_made(memory, client, post):
    memory.learn("mugs slip")
    client.post("api/cancel", json={"ticket": "t"})
    for name, body in {"update": {"content": "x"}, "forget": {"reason": "x"}}.items():
        assert "cancelled" in post(name, ticket="t", **body).json()["error"]
    assert len(memory.history(1)) == 1


def test_every_write_is_a_change_and_a_recall_is_none(memory, open_memory, clock, read):
    memory.learn("mugs slip")
    session_id = memory.start_session()["session_id"]
    mark = read("mark")
    clock.advance(days=1)
    with open_memory() as other:
        other.recall("mugs slip")
    assert read("changed", since=mark) is False
    for write in (
        lambda: memory.learn("mugs slip"),
        lambda: memory.learn("doors stick"),
        lambda: memory.forget(1, "wrong"),
        lambda: memory.end_session(session_id, 1),
        lambda: memory.update_session(session_id, 0),
        lambda: memory.purge(1),
        lambda: (clock.advance(days=9), memory.prune(older_than="1d")),
    ):
        mark = read("mark")
        write()
        assert read("changed", since=mark) is True


@pytest.mark.parametrize("theirs", [{"a": True}, {}, {"a": 1, "b": 5}])
def test_two_edits_of_a_context_are_a_conflict(memory, read, post, theirs):
    memory.learn("mugs slip", {"a": 1})
    seen = read("memory", memory_id=1)["version"]
    memory.update(1, "mugs slip", theirs)
    answer = post("update", context={"a": 2}, seen=seen)
    assert (answer.status_code, list(answer.json()["conflicts"])) == (409, ["context"])
    assert memory.get(1)["context"] == theirs
