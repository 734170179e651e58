"""0.2.0 took more wordings for one lesson than we do. What it merged and counted stays so.

It wrote the store and the export in `paraphrases-2/`.
"""

import shutil

import pytest

from tests.formats.make import FOLDER

KEPT = FOLDER / "paraphrases-2"
CONSOLIDATED, TWIN = "The charging dock is located in room A", "Discard the trash"
KEEPER = "The charging dock is in room A because of the socket"
VALUE = "The spare key is located in the hall"


@pytest.fixture(params=["store.db", "store.jsonl"])
def upgraded(request, open_memory, tmp_path):
    if request.param == "store.db":
        return open_memory(shutil.copyfile(KEPT / "store.db", tmp_path / "old.db"), embedder=None)
    memory = open_memory(embedder=None)
    memory.import_(KEPT / "store.jsonl")
    return memory


def active(memory):
    return {found["content"]: found for found in memory.recall(n=20)["memories"]}


def test_each_lesson_and_value_is_still_a_duplicate(upgraded):
    before = {content: upgraded.get(found["id"]) for content, found in active(upgraded).items()}
    assert len(before) == 5
    assert before[VALUE]["times_seen"] == 2
    for content, found in before.items():
        again = upgraded.learn(content, key=found["key"])
        assert (again["status"], again["memory_id"]) == ("duplicate", found["id"])
        now = upgraded.get(found["id"])
        assert now["times_seen"] == found["times_seen"] + 1
        assert now["updated_at"] == found["updated_at"]
    assert upgraded.check()["problems"] == []


def test_what_was_merged_stays_merged_through_news_of_its_keeper(upgraded, open_memory, new_db):
    fleet = open_memory(address := new_db(), embedder=None)
    upgraded.sync(address)
    fleet.learn(KEEPER, tags=["socket"])
    fleet.learn("Throw away the garbage")
    upgraded.sync(address)
    for store in (upgraded, fleet):
        assert "socket" in active(store)[KEEPER]["tags"]
        assert active(store).keys().isdisjoint([CONSOLIDATED, TWIN])
        assert store.check()["problems"] == []


def test_it_comes_back_if_its_keeper_says_something_else(upgraded, open_memory, new_db):
    fleet = open_memory(address := new_db(), embedder=None)
    upgraded.sync(address)
    fleet.update(active(fleet)[KEEPER]["id"], "The socket is dead")
    upgraded.sync(address)
    assert CONSOLIDATED in active(upgraded)
