"""An episode that is stored in parts is one memory to every call."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from robotmem import NotFoundError
from robotmem.core.history import next_event

STATES = np.arange(13.0)[:, None] * [1, 2]


def save(memory, firsts=(0, 4, 8), states=STATES, is_ended=True, **context):
    """The ids of its parts."""
    session, ids = memory.start_session()["session_id"], []
    for first in firsts:
        data = {"q": states[first : first + 5], "actions": states[first : first + 4, 0]}
        told = context | {"trajectory": {"first_step": first, "steps": 12}}
        saved = memory.save_perception(
            "Wiping the table", "procedural", data, context=told, session_id=session
        )
        ids.append(saved["memory_id"])
    if is_ended:
        memory.end_session(session, 1.0)
    return ids


def listed(memory):
    """By id, the first and the last step of each episode."""
    found = memory.recall("wiping the table", 20)["memories"]
    assert {each["id"] for each in found} == set(memory.table([])["id"])
    assert len(found) == memory.count() == memory.stats()["memories"]
    steps = {each["id"]: memory.get(each["id"])["data"]["actions"] for each in found}
    return {i: (each[~np.isnan(each)][0], each[-1]) for i, each in steps.items()}


def on_one_part(memory, memory_id, action):
    """As 0.2.0 did it."""

    def write(writer):
        (part,) = writer.memories([memory_id])
        if action == "purged":
            writer.purger.add([part.uuid])
        else:
            writer.change(part, next_event(part, action, part.created_at, reason="blurred"))

    memory._runtime.write(write)


def test_it_is_listed_and_counted_once(store):
    save(store, reward=1), save(store, [0], reward=0)
    assert listed(store) == {1: (0, 11), 4: (0, 3)}
    whole = store.get(3)
    assert (whole["id"], whole["context"]["trajectory"]) == (1, {"first_step": 0, "steps": 12})
    session = whole["session_id"]
    assert [each["id"] for each in store.recall(session_id=session)["memories"]] == [1]
    assert store.get_session(session)["memory_count"] == 1
    assert store.end_session(session)["summary"]["by_type"] == {"perception": 1}
    assert store.summarize("reward")["groups"][0]["mean"] == 0.5
    assert store.count(context_filter={"$id": 2}) == 0
    assert store.check()["ok"]


def test_an_episode_that_moved_alike_is_related_once(store):
    save(store, states=STATES + 4)
    session = store.get(save(store, is_ended=False)[0])["session_id"]
    assert [each["id"] for each in store.end_session(session)["related_memories"]] == [1]


@pytest.mark.parametrize("named", [1, 3])
def test_it_is_forgotten_restored_updated_and_purged_whole(store, named):
    save(store)
    store.forget(named, "It spilled")
    assert (listed(store), [each["id"] for each in store.forgotten()]) == ({}, [1])
    assert len(store.get(1)["data"]["q"]) == 13
    store.restore(named)
    store.update(named, "Wiping the long table", context={"table": "long"})
    assert listed(store) == {1: (0, 11)}
    assert store.get(1)["context"]["table"] == "long"
    assert store.check()["ok"]
    assert store.purge(named)["count"] == 1
    for each in (1, 2, 3):
        with pytest.raises(NotFoundError):
            store.get(each)


def test_a_filter_purges_whole_episodes_and_no_others(store):
    save(store), save(store), save(store)
    assert store.purge(context_filter={"$id": 4})["count"] == 1
    assert listed(store) == {1: (0, 11), 7: (0, 11)}
    assert store.purge(context_filter={"$id": {"$ne": 1}})["count"] == 1
    assert listed(store) == {1: (0, 11)}


def test_purging_an_earlier_version_leaves_all_its_data(store):
    save(store, user="ada")
    store.update(1, "Wiping the table again", context={"user": "bo"})
    store.purge(context_filter={"user": "ada"})
    assert listed(store) == {1: (0, 11)}
    assert "ada" not in str([store.history(each) for each in (1, 2, 3)])


@pytest.mark.parametrize("action", ["forgotten", "purged"])
@pytest.mark.parametrize(
    ("lost", "left"), [(1, {2: (4, 11)}), (2, {1: (0, 3), 3: (8, 11)}), (3, {1: (0, 7)})]
)
def test_what_a_missing_part_leaves_can_be_reached(store, action, lost, left):
    save(store)
    assert listed(store) == {1: (0, 11)}
    assert store.nearest("$data.q", STATES[10])["steps"].item() == 10
    on_one_part(store, lost, action)
    assert listed(store) == left
    assert store.nearest("$data.q", STATES[10])["ids"].item() == max(left)
    if action == "forgotten":
        store.restore(lost)
        assert listed(store) == {1: (0, 11)}


def test_an_export_by_id_has_all_parts(open_memory, new_db, tmp_path):
    memory, other = open_memory(), open_memory(new_db())
    save(memory), save(memory)
    assert memory.export(tmp_path / "one", context_filter={"$id": 4})["memories"] == 1
    assert other.import_(tmp_path / "one")["memories_added"] == 1
    assert listed(other) == {1: (0, 11)}


def test_parts_join_in_whatever_order_they_come(open_memory, new_db, tmp_path):
    memory, other = open_memory(), open_memory(new_db())
    save(memory)
    memory.export(tmp_path / "all")
    *start, first, second, third, end = (tmp_path / "all").read_text("utf-8").splitlines(True)
    for part, expected in [
        (third, {1: (8, 11)}),
        (first, {1: (8, 11), 2: (0, 3)}),
        (second, {2: (0, 11)}),
    ]:
        (tmp_path / "part").write_text("".join([*start, part, end]), "utf-8")
        other.import_(tmp_path / "part")
        assert listed(other) == expected


def test_a_sync_carries_each_change_as_one(open_memory, new_db):
    robot, fleet = open_memory(), open_memory(address := new_db())
    save(robot)
    assert robot.sync(address)["sent"]["memories_added"] == 1
    assert listed(fleet) == {1: (0, 11)}
    fleet.forget(1, "It spilled")
    assert robot.sync(address)["received"]["memories_changed"] == 1
    assert (robot.count(), len(robot.forgotten())) == (0, 1)
    robot.purge(1)
    assert robot.sync(address)["sent"]["memories_purged"] == 1
    assert (fleet.count(), fleet.forgotten()) == (0, [])


def test_prune_takes_or_keeps_all_parts(open_memory):
    memory = open_memory()
    save(memory), save(memory), save(memory, is_ended=False)
    asked = {"older_than": "2999-01-01", "keep": {"$id": 4}}
    assert memory.prune(**asked, dry_run=True)["memories"] == 2
    assert memory.prune(**asked)["memories"] == 2
    assert listed(memory) == {4: (0, 11)}
    assert memory.check()["ok"]


@pytest.mark.any_store
def test_the_parts_that_format_2_stored_are_joined(open_memory, tmp_path):
    """0.2.0 saved four episodes, then forgot memories 5 and 10 to 12, and purged memory 7."""
    old = Path(__file__).parents[1] / "formats/parts-2.db"
    memory = open_memory(shutil.copy(old, tmp_path))
    assert listed(memory) == {1: (0, 11), 4: (0, 3), 6: (8, 11), 8: (4, 11)}
    assert [each["id"] for each in memory.forgotten()] == [10, 5]
    assert memory.check()["ok"]


def test_it_stays_whole_when_a_restore_gives_its_parts_new_ids(store, open_memory, tmp_path):
    store.backup(tmp_path / "backup.db")
    store.learn("The door is open")
    with open_memory(tmp_path / "backup.db") as used:
        save(used)
    store.restore_backup(tmp_path / "backup.db")
    assert listed(store) == {4: (0, 11)}
    assert store.check()["ok"]
