"""A later fact that outdates an earlier one comes before it, and asking confirms neither."""

from datetime import timedelta

import pytest

DOCK_A, DOCK_B = "The charging dock is in room A", "The dock moved to room B"
OPEN, CLOSED = "The lab door is open", "The lab door is closed"


def texts(result):
    return [memory["content"] for memory in result["memories"]]


def marks(result):
    return {m["id"]: m["_newer_id"] for m in result["memories"] if "_newer_id" in m}


@pytest.fixture
def tell(store, clock):
    """Learns each text a day after the last, and returns their ids."""

    def tell_(*lessons, **options):
        ids = []
        for lesson in lessons:
            clock.advance(days=1)
            ids.append(store.learn(lesson, **options)["memory_id"])
        return ids

    return tell_


def age(memory, clock, days):
    clock.advance(days=days)
    memory.end_session(memory.start_session()["session_id"])


@pytest.mark.parametrize(
    ("old", "new", "question"),
    [
        (DOCK_A, DOCK_B, "where is the charging dock?"),
        ("The door code is 1234", "The door code is 9876", "what is the door code?"),
        ("The elevator is working", "The elevator is not working", "is the elevator working?"),
        ("用户住在北京", "用户上个月搬到了上海", "用户住在哪里"),
    ],
)
def test_the_newer_comes_first_and_the_older_stays_decayed(memory, clock, old, new, question):
    earlier = memory.learn(old)["memory_id"]
    age(memory, clock, 90)
    later = memory.learn(new)
    assert later["may_replace"] == [earlier]
    age(memory, clock, 10)
    decayed = memory.get(earlier)["confidence"]

    result = memory.recall(question, min_confidence=0)
    assert texts(result) == [new, old]
    assert marks(result) == {earlier: later["memory_id"]}
    assert texts(memory.recall(question, n=1)) == [new]
    assert memory.get(earlier)["confidence"] == decayed < 0.5
    restored = memory.get(later["memory_id"])
    assert restored["confidence"] == restored["original_confidence"]


def test_facts_that_hold_together_outdate_nothing(store):
    lessons = ["12N holds the red cup", "15N holds the blue cup", DOCK_A]
    lessons += ["The charging dock has a green light"]
    assert [store.learn(lesson)["may_replace"] for lesson in lessons] == [[]] * 4
    assert marks(store.recall("cup dock")) == {}


def test_a_state_that_returns_is_the_newest_again(store, tell):
    opened, closed, _ = tell(OPEN, CLOSED, OPEN)
    result = store.recall("lab door")
    assert (texts(result), marks(result)) == ([OPEN, CLOSED], {closed: opened})


@pytest.mark.parametrize("count", [2, 3, 4, 5])
@pytest.mark.parametrize("at_once", [False, True])
def test_at_one_instant_the_order_of_recording_counts(store, count, at_once):
    lessons = ([OPEN, CLOSED] * 3)[:count]
    if at_once:
        results = store.learn_many([{"insight": lesson} for lesson in lessons])
    else:
        results = [store.learn(lesson) for lesson in lessons]
    assert results[-1]["may_replace"] == [results[-2]["memory_id"]]
    assert texts(store.recall("lab door")) == [lessons[-1], lessons[-2]]


def test_a_chain_points_at_its_newest(store, tell):
    a, b, c = tell(DOCK_A, DOCK_B, "The dock is in the hall")
    result = store.recall("charging dock")
    assert [memory["id"] for memory in result["memories"]] == [c, b, a]
    assert marks(result) == {a: c, b: c}
    scores = [memory["_rrf_score"] for memory in result["memories"]]
    assert scores == [1, 1, 1]


def test_the_newest_of_many_values_is_found(store, tell):
    ids = tell(*(f"The door code is {1000 + i}" for i in range(60)))
    assert store.recall("door code", n=1)["memories"][0]["id"] == ids[-1]
    assert marks(store.recall("door code 1003", n=1)) == {ids[3]: ids[-1]}


def test_the_newer_is_added_where_the_words_did_not_find_it(open_memory):
    memory = open_memory(embedder=None)
    memory.learn(DOCK_A)
    memory.learn(DOCK_B)
    assert texts(memory.recall("charging")) == [DOCK_B, DOCK_A]


def test_a_query_that_names_the_older_value_finds_it_first(store, tell):
    old, new = tell("The door code is 1234", "The door code is 9876")
    result = store.recall("door code 1234")
    assert (texts(result)[0], marks(result)) == ("The door code is 1234", {old: new})


def test_asking_whether_a_state_holds_gives_the_present_one(store, tell):
    tell(OPEN, CLOSED)
    assert texts(store.recall("is the lab door open?")) == [CLOSED, OPEN]
    assert texts(store.recall("lab door open")) == [OPEN, CLOSED]


def test_what_a_recall_excludes_is_not_added(store, clock):
    session = store.start_session()["session_id"]
    old = store.learn(DOCK_A, session_id=session)["memory_id"]
    then = clock.now
    clock.advance(days=1)
    new = store.learn(DOCK_B, confidence=0.5)["memory_id"]
    for narrowing in [
        {"session_id": session},
        {"until": then},
        {"min_confidence": 0.6},
        {"min_similarity": 0.9},
    ]:
        result = store.recall("The charging dock is in room", **narrowing)
        assert (texts(result), marks(result)) == ([DOCK_A], {old: new})


def test_until_gives_what_was_newest_then(store, tell, clock):
    tell(OPEN, CLOSED)
    then = clock.now
    tell(OPEN)
    assert texts(store.recall("lab door", until=then)) == [CLOSED, OPEN]


def test_what_is_learned_late_about_the_past_outdates_nothing(store, clock):
    new = store.learn(CLOSED)["memory_id"]
    late = store.learn(OPEN, at=clock.now - timedelta(days=3))
    assert late["may_replace"] == []
    assert marks(store.recall("lab door")) == {late["memory_id"]: new}


def test_a_clock_far_ahead_does_not_outvote(open_memory, clock):
    ahead = open_memory(clock=lambda: clock.now + timedelta(days=3000))
    memory = open_memory()
    memory.learn(OPEN)
    ahead.learn(CLOSED)
    assert texts(memory.recall("lab door")) == [OPEN, CLOSED]
    clock.advance(days=1)
    memory.learn(CLOSED)
    assert texts(memory.recall("lab door")) == [CLOSED, OPEN]
    clock.advance(days=1)
    memory.learn(OPEN)
    assert texts(memory.recall("lab door")) == [OPEN, CLOSED]


@pytest.mark.any_store
@pytest.mark.parametrize(
    ("old", "new", "outdates"),
    [
        ({"robot": {"id": "r1"}}, {"robot": {"id": "r1"}}, True),
        ({"params": {"force": {"value": 12}}}, {"params": {"force": {"value": 15.0}}}, True),
        ({"force": "12 N", "room": "lab"}, {"force": "15 N", "room": "lab"}, True),
        ({"robot": {"id": "r1"}}, {"robot": {"id": "r2"}}, False),
        ({"robot": {"id": 12}}, {"robot": {"id": 15}}, False),
        ({"trial": 12}, {"trial": 15}, False),
        ({"force": 12, "room": "lab"}, {"force": 15, "room": "hall"}, False),
        ({}, {"object": "cup"}, False),
        ({"battery": 80}, {"battery": 60, "cpu": 0.4, "charging": True}, True),
        ({"seen": "2026-01-01T10:00:00Z"}, {"seen": "2026-01-02T11:00:00Z"}, True),
        ({"robot": {"id": 1, "pose": [0, 1]}}, {"robot": {"id": 1, "pose": {"x": 2}}}, True),
        ({"position": [0, 1], "frame_id": "a"}, {"position": [2, 1], "frame_id": "b"}, True),
        ({"status": "success"}, {"status": "failed"}, False),
        ({"floor": 1}, {"floor": 2}, False),
        ({"params": {"width": 1}}, {"params": {"width": 2}}, False),
        ({"task": {"success": True}}, {"task": {"success": False}}, False),
    ],
)
def test_contexts_part_facts_only_by_subject_or_trial(store, old, new, outdates):
    earlier = store.learn("The grip force is 12 N", context=old)["memory_id"]
    later = store.learn("The grip force is 15 N", context=new)
    assert later["may_replace"] == [earlier] * outdates
    assert len(marks(store.recall("grip force"))) == outdates


@pytest.mark.any_store
@pytest.mark.parametrize(
    ("old", "before", "new", "after"),
    [
        (DOCK_A, {"room": "A"}, DOCK_B, {"room": "B"}),
        (DOCK_A, {"spatial": {"position": [1, 2]}}, DOCK_B, {"spatial": {"position": [5, 6]}}),
        (OPEN, {"door_open": True}, CLOSED, {"door_open": False}),
        (
            "The elevator is working",
            {"working": True},
            "The elevator is broken",
            {"working": False},
        ),
    ],
)
def test_a_context_may_repeat_a_place_or_a_state(store, old, before, new, after):
    earlier = store.learn(old, context=before)["memory_id"]
    assert store.learn(new, context=after)["may_replace"] == [earlier]


@pytest.mark.any_store
@pytest.mark.parametrize(
    ("old", "new", "outdates"),
    [
        ({"battery": 80}, {"battery": 60}, True),
        ({"task": {"name": "patrol"}, "params": {"speed": 1}}, {"task": {"name": "tidy"}}, True),
        ({"robot": "r1"}, {"robot": "r2"}, False),
        ({"site": "north"}, {"site": "south"}, False),
    ],
)
def test_an_announced_change_needs_only_the_same_subject(store, old, new, outdates):
    earlier = store.learn(DOCK_A, context=old)["memory_id"]
    assert store.learn(DOCK_B, context=new)["may_replace"] == [earlier] * outdates
    assert len(marks(store.recall("dock"))) == outdates


def test_trials_with_their_params_stand_side_by_side(store):
    for force in (10, 12):
        trial = {"params": {"force": {"value": force}}, "task": {"success": True}}
        assert store.learn(f"{force}N holds the cup", context=trial)["may_replace"] == []


def test_perceptions_and_other_collections_take_no_part(store):
    store.save_perception(OPEN)
    store.learn(OPEN, collection="other")
    assert store.learn(CLOSED)["may_replace"] == []
    store.save_perception("The lab door is locked and open")
    assert marks(store.recall("lab door")) == {}


def test_a_keyed_fact_takes_part_but_two_keys_are_two_things(store, tell):
    (plain,) = tell("The door code is 1111")
    (front,) = tell("The door code is 2222", key="front")
    assert store.learn("The door code is 3333", key="back")["may_replace"] == [plain]
    assert front not in marks(store.recall("door code"))


def test_marks_follow_forget_restore_update_and_purge(store, tell, clock):
    old, new = tell(OPEN, CLOSED)
    store.forget(new, "wrong")
    assert marks(store.recall("lab door")) == {}
    store.restore(new)
    assert marks(store.recall("lab door")) == {old: new}
    store.update(new, "The hall door is closed")
    assert marks(store.recall("lab door")) == {}
    clock.advance(days=1)
    store.update(old, "The hall door is open")
    assert marks(store.recall("hall door")) == {new: old}
    store.purge(old)
    assert marks(store.recall("hall door")) == {}
    assert store.check()["problems"] == []


@pytest.mark.parametrize("way", ["sync", "import"])
def test_a_fact_from_another_store_takes_its_place_by_time(
    open_memory, new_db, clock, tmp_path, way
):
    address = new_db()
    ours, theirs = open_memory(), open_memory(address)
    theirs.learn(DOCK_A)
    clock.advance(days=1)
    ours.learn(DOCK_B)
    if way == "sync":
        ours.sync(address)
    else:
        theirs.export(tmp_path / "theirs.jsonl")
        ours.import_(tmp_path / "theirs.jsonl")
    assert texts(ours.recall("charging dock")) == [DOCK_B, DOCK_A]


def test_lists_and_spatial_sorts_keep_their_order_and_are_marked(store, tell):
    (old,) = tell(DOCK_A, context={"spatial": {"position": [0, 0]}})
    (new,) = tell(DOCK_B, context={"spatial": {"position": [5, 5]}})
    near = store.recall("dock", spatial_sort={"field": "spatial.position", "target": [0, 0]})
    assert (texts(near), marks(near)) == ([DOCK_A, DOCK_B], {old: new})
    assert marks(store.recall("*")) == {old: new}


def test_a_replay_is_as_it_happened(store):
    with store.session() as episode:
        episode.learn(OPEN)
        episode.learn(CLOSED)
    replay = store.recall(session_id=episode.session_id)
    assert (texts(replay), marks(replay)) == ([OPEN, CLOSED], {})


@pytest.mark.parametrize(
    ("asked", "restores"),
    [
        ({"query": "grip the mug"}, True),
        ({"query": "where do invoices go"}, False),
        ({"query": "*"}, False),
        ({"query": "*", "context_filter": {"object": "mug"}}, True),
        ({"query": "*", "spatial_sort": {"field": "at", "target": [0, 0]}}, True),
        (None, False),
    ],
)
def test_a_recall_restores_only_what_it_sought(store, clock, asked, restores):
    with store.session() as episode:
        context = {"object": "mug", "at": [1, 1]}
        memory_id = episode.learn("Grip the mug by its handle", context=context)["memory_id"]
    age(store, clock, 30)
    assert store.recall(**asked or {"session_id": episode.session_id})["total"] == 1
    after = store.get(memory_id)
    assert (after["confidence"] == after["original_confidence"]) == restores
