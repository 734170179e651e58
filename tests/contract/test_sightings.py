"""Every sighting is an event, and a key holds the current value of one thing."""

import random
from datetime import timedelta

import pytest

from robotmem import ValidationError
from robotmem.core import limits
from tests.contract.syncing import everything, texts
from tests.doubles import Clock, ids


def contents(recalled):
    return [memory["content"] for memory in recalled["memories"]]


def stamp(moment):
    return moment.isoformat(timespec="microseconds")


@pytest.fixture
def other(open_memory, tmp_path):
    return open_memory(str(tmp_path / "other.db"))


def test_a_repeat_is_the_newest_and_is_found_by_each_of_its_times(store, clock):
    days = []
    for state in ("open", "closed", "open", "closed", "open"):
        clock.advance(days=1)
        days.append(clock.now)
        store.learn(f"The lab door is {state}", {"room": "lab"})
    for narrowing in ({}, {"context_filter": {"room": "lab"}}):
        newest = store.recall("*", **narrowing)["memories"][0]
        assert (newest["content"], newest["last_seen"]) == ("The lab door is open", stamp(days[-1]))
        assert ids(store.recall("*", since=days[-1], **narrowing)) == [1]
    assert [ids(store.recall("door", since=day, until=day)) for day in days] == [[1], [2]] * 2 + [
        [1]
    ]
    between = {"since": days[0] + timedelta(hours=1), "until": days[1] - timedelta(hours=1)}
    assert store.recall("door", **between)["total"] == 0


def test_an_update_is_found_by_its_time(store, clock):
    store.learn("the dock is in room A")
    clock.advance(days=50)
    store.update(1, "the dock is in room B")
    edited = clock.now
    assert ids(store.recall("dock", since=edited - timedelta(days=1))) == [1]
    clock.advance(days=50)
    store.learn("the dock is in room B")
    assert ids(store.recall("dock", since=edited, until=edited)) == [1]
    assert (
        store.recall("dock", since=edited + timedelta(1), until=edited + timedelta(2))["total"] == 0
    )


def test_a_replay_has_each_sighting_in_its_place(store, clock):
    route, times = [f"at the {place}" for place in ("dock", "sink", "table", "sink", "dock")], []
    with store.session() as episode:
        for step in route:
            clock.advance(seconds=1)
            times.append(stamp(clock.now))
            episode.learn(step)
    replay = store.recall(session_id=episode.session_id)
    assert contents(replay) == route
    assert [step["_seen_at"] for step in replay["memories"]] == times
    assert contents(store.recall("*", 4, session_id=episode.session_id)) == route[:4]


@pytest.mark.parametrize("queued", [False, True])
def test_at_records_what_happened_earlier(store, clock, queued):
    store.end_session(store.start_session()["session_id"])
    day = [clock.now - timedelta(days=30 - n) for n in range(5)]
    with store.recorder() as recorder:
        writer = recorder if queued else store
        started = writer.start_session(at=day[0])
        session = {"session_id": started if queued else started["session_id"]}
        writer.learn("the ramp is wet", confidence=0.8, at=day[1].isoformat(), **session)
        writer.save_perception("a scan", at=day[2], **session)
        writer.end_session(**session, at=day[3])
    store.learn_many([{"insight": "the lid is loose", "at": day[4]}])
    assert [store.get(i)["created_at"] for i in (1, 2, 3)] == [stamp(day[n]) for n in (1, 2, 4)]
    ended = store.get_session(session["session_id"])
    assert (ended["started_at"], ended["ended_at"]) == (stamp(day[0]), stamp(day[3]))
    assert store.get(1)["confidence"] == pytest.approx(0.8 * 0.99**29)
    with pytest.raises(ValidationError, match="at: expected a datetime"):
        store.learn("the door sticks", at="yesterday")


def test_chosen_labels_stay_through_an_update_and_inferred_ones_follow_the_text(store):
    store.learn("never exceed 40N on the griper", category="constraint", tags=["ours"])
    store.learn("never exceed 2 m/s")
    store.learn("never exceed 2 m/s", tags=["added"])
    assert store.get(2)["category"] == "constraint"
    labels = [store.update(i, "the battery is low")["auto_inferred"] for i in (1, 2)]
    inferred = store.learn("the battery is low", collection="new")["auto_inferred"]
    assert inferred["tags"]
    assert (labels[0]["category"], labels[0]["tags"]) == ("constraint", ["ours"])
    assert (labels[1]["category"], labels[1]["tags"]) == (
        "observation",
        [*inferred["tags"], "added"],
    )


def test_tags_that_are_added_again_and_again_stay_within_the_limit(store, other, db):
    for memory, name in ((store, "ours"), (other, "theirs")):
        for turn in range(3):
            memory.learn("the door sticks", tags=[f"{name} {turn} {n}" for n in range(60)])
        tags = memory.get(1)["tags"]
        assert (len(tags), tags[-1]) == (limits.TAGS, f"{name} 2 59")
    other.sync(db)
    assert len(store.recall()["memories"][0]["tags"]) == limits.TAGS


def dock(memory, room, **options):
    return memory.learn(f"The dock is in room {room}", {"room": room}, key="dock", **options)


def test_a_key_holds_one_value_and_counts_the_sightings_of_that(store, clock):
    told = []
    for room in "AABCA":
        clock.advance(days=1)
        result = dock(store, room)
        told.append((result["memory_id"], result["status"], store.get(1)["times_seen"]))
    statuses = ["created", "duplicate", "updated", "updated", "updated"]
    assert told == list(zip([1] * 5, statuses, [1, 2, 1, 1, 3], strict=True))
    assert [entry["context"]["room"] for entry in store.history(1)] == list("ABCA")
    (found,) = store.recall("dock")["memories"]
    assert (found["key"], found["context"], found["last_seen"]) == (
        "dock",
        {"room": "A"},
        stamp(clock.now),
    )
    assert store.count({"room": "C"}) == 0
    assert store.check()["ok"]


def test_keys_are_apart_from_each_other_from_plain_lessons_and_by_collection(store):
    places = [{"key": "door.1"}, {"key": "door.2"}, {}, {"key": "door.1", "collection": "lab"}]
    assert [store.learn("it is open", **place)["memory_id"] for place in places] == [1, 2, 3, 4]


def test_a_new_value_keeps_the_context_and_chosen_labels_unless_given(store):
    store.learn("the code is 1234", {"door": 7}, key="code", category="gotcha")
    assert store.learn("the code is 1234", key="code")["status"] == "duplicate"
    assert store.learn("the code is 9876", key="code")["old_content"] == "the code is 1234"
    assert (store.get(1)["context"], store.get(1)["category"]) == ({"door": 7}, "gotcha")


def test_an_earlier_value_goes_into_the_history_only(store, clock):
    start = clock.now
    dock(store, "A")
    clock.advance(days=10)
    dock(store, "C")
    assert dock(store, "B", at=start + timedelta(days=5))["status"] == "outdated"
    assert texts(store) == ["The dock is in room C"]
    assert [entry["context"]["room"] for entry in store.history(1)] == list("ABC")
    clock.now = start.replace(year=1970)
    assert dock(store, "D")["status"] == "updated"
    assert store.check()["ok"]


def test_a_replay_shows_the_value_that_its_session_learned(store, other, db, clock):
    sessions = []
    for memory, rooms in ((store, "AB"), (other, "CD"), (store, "E")):
        sessions.append(memory.start_session()["session_id"])
        for room in rooms:
            clock.advance(hours=1)
            dock(memory, room, session_id=sessions[-1])
    other.sync(db)
    for memory in (store, other):
        replays = [contents(memory.recall(session_id=session)) for session in sessions]
        assert ["".join(text[-1] for text in replay) for replay in replays] == ["AB", "CD", "E"]
        (found,) = memory.recall("dock")["memories"]
        assert [entry["context"]["room"] for entry in memory.history(found["id"])] == list("ABCDE")


def test_a_value_that_was_seen_again_later_beats_one_learned_apart(store, other, db, clock):
    dock(store, "A")
    other.sync(db)
    clock.advance(days=30)
    dock(other, "B")
    clock.advance(days=30)
    dock(store, "A")
    other.sync(db)
    assert texts(store) == texts(other) == ["The dock is in room A"]


def test_a_forgotten_key_is_free_and_cannot_be_restored_beside_its_successor(store):
    dock(store, "A")
    store.forget(1, "wrong")
    assert dock(store, "B")["memory_id"] == 2
    with pytest.raises(ValidationError, match="memory 2 has now"):
        store.restore(1)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_after_any_syncs_each_key_has_one_memory_with_the_latest_value(
    seed, db, open_memory, tmp_path
):
    chance, clock, latest, counts = random.Random(seed), Clock(), {}, {}
    places = [db, str(tmp_path / "a.db"), str(tmp_path / "b.db")]
    robots = [open_memory(place, clock=clock, durable=False) for place in places]
    for _ in range(50):
        clock.advance(hours=1)
        one, two = chance.sample(range(3), 2)
        if chance.random() < 0.25:
            robots[one].sync(places[two])
            continue
        key = chance.choice(["dock", "cart"])
        latest[key] = text = f"the {key} is in bay {chance.randrange(3)}"
        counts[text] = counts.get(text, 0) + 1
        robots[one].learn(text, key=key)
    for one in (0, 1, 2, 0, 1):
        robots[one].sync(places[one - 1])
    restored = open_memory(":memory:", clock=clock)
    restored.import_(robots[0].export(tmp_path / "all.jsonl")["path"])
    assert len({tuple(everything(robot)) for robot in (*robots, restored)}) == 1
    for robot in (*robots, restored):
        assert robot.check()["problems"] == []
        found = robot.recall("*", 10)["memories"]
        assert sorted((m["key"], m["content"], m["times_seen"]) for m in found) == sorted(
            (key, text, counts[text]) for key, text in latest.items()
        )


def test_a_key_keeps_a_later_correction_and_chosen_labels_through_a_sync(store, other, db, clock):
    dock(store, "A")
    clock.advance(days=1)
    dock(other, "B", category="constraint")
    clock.advance(days=1)
    store.update(1, "The dock is in room C")
    other.sync(db)
    for memory in (store, other):
        (found,) = memory.recall()["memories"]
        assert (found["content"], found["category"]) == ("The dock is in room C", "constraint")


def test_a_new_value_outlives_the_forgetting_of_the_former(store, other, db, clock):
    dock(store, "A")
    other.sync(db)
    clock.advance(days=1)
    store.forget(1, "it has moved")
    clock.advance(days=1)
    dock(other, "B")
    other.sync(db)
    assert texts(store) == texts(other) == ["The dock is in room B"]


def test_a_sighting_from_the_future_makes_nothing_recent(store, clock):
    start, ahead = clock.now, clock.now + timedelta(days=3650)
    for at in (start, ahead):
        store.learn("The door is open", {"room": 1}, at=at)
        dock(store, "A", at=at)
    store.learn("The lid is loose", {"room": 1}, at=ahead)
    clock.advance(days=5)
    store.learn("The door is closed", {"room": 1})
    for narrowing in ({}, {"context_filter": {"room": {"$exists": True}}}):
        assert ids(store.recall("*", **narrowing)) == [4, 2, 1, 3]
        assert ids(store.recall("*", since=clock.now, **narrowing)) == [4, 3]
    assert store.get(1)["last_seen"] == stamp(start)
    assert dock(store, "B", at=start - timedelta(days=1))["status"] == "outdated"


def test_new_labels_do_not_make_an_outdated_fact_current(store, clock):
    for code in (1234, 9876):
        store.learn(f"The door code is {code}")
        clock.advance(days=30)
    store.update(1, "The door code is 1234", tags=["old"], confidence=0.1)
    assert ids(store.recall("door code")) == ids(store.recall("*")) == [2, 1]
