"""A purge brings nothing back, takes nothing else, and one call erases a user everywhere."""

import asyncio
import random
import re
from pathlib import Path

import numpy as np
import pytest

from robotmem import NotFoundError, RobotMemory, RobotMemWarning, ValidationError
from robotmem.index import follower
from tests.contract.syncing import everything, texts

SHORT = "The left drawer of the desk sticks"
LONG = f"{SHORT} because of dust"
ALICE, BOB = {"user": "zqalice"}, {"user": "bob"}


@pytest.fixture
def store(open_memory):
    return open_memory()


@pytest.fixture
def robots(open_memory, tmp_path):
    """Three more stores. `store` is their fleet."""
    return [open_memory(str(tmp_path / f"robot-{n}.db"), durable=False) for n in range(3)]


def address(memory):
    return memory._runtime.store.address


def postgres_tables():
    from robotmem.store.postgres.link import TABLES  # It needs the [postgres] extra.

    return TABLES


def held(memory):
    """The bytes of every file of the store, or the rows of every table on PostgreSQL."""
    store = memory._runtime.store
    if store.file:
        return b"".join(f.read_bytes() for f in store.file.parent.glob(f"{store.file.name}*"))
    with store.snapshot() as reader:
        rows = [reader.db.rows(f"SELECT t::text FROM {table} t") for table in postgres_tables()]
    return repr(rows).encode()


def consolidated(memory, context=None):
    """The ids of a keeper and of the note that is merged into it."""
    session_id = memory.start_session()["session_id"]
    note, keeper = (
        memory.learn(text, context, session_id=session_id)["memory_id"] for text in (SHORT, LONG)
    )
    memory.end_session(session_id)
    assert memory.get(note)["merged_into"] == keeper
    return keeper, note


def assert_settled(*stores):
    for robot in 2 * stores[1:]:
        robot.sync(address(stores[0]))
    first, *others = map(everything, stores)
    assert others == [first] * len(others)
    assert [each.check()["problems"] for each in stores] == [[]] * len(stores)


def test_what_a_keeper_stood_for_goes_with_it(store, robots, db):
    keeper, note = consolidated(store)
    robots[0].sync(db)
    store.purge(keeper)
    with pytest.raises(NotFoundError):
        store.get(note)
    assert_settled(store, robots[0])
    assert b"drawer" not in held(store) + held(robots[0])


@pytest.mark.parametrize("way", ["pull", "push", "import"])
def test_a_merge_that_the_purging_store_never_saw_brings_nothing_back(
    store, robots, db, tmp_path, way
):
    robot = robots[0]
    session_id = robot.start_session()["session_id"]
    robot.learn(LONG, session_id=session_id)
    robot.sync(db)
    robot.learn(SHORT, session_id=session_id)
    robot.end_session(session_id)
    store.purge(1)
    if way == "import":
        store.import_(robot.export(tmp_path / "robot.jsonl")["path"])
    else:
        robot.sync(db, direction=way)
    assert b"drawer" not in held(robot if way == "pull" else store)


def test_a_note_that_was_restored_before_its_keeper_was_purged_stays(store, robots, db):
    keeper, note = consolidated(store)
    robots[0].sync(db)
    store.restore(note)
    store.purge(keeper)
    robots[0].sync(db, direction="pull")
    assert_settled(store, robots[0])
    assert texts(store) == [SHORT]


@pytest.mark.parametrize(
    ("way", "has_synced"),
    [*((way, True) for way in ("robot", "fleet", "third", "push", "import")), ("third", False)],
)
def test_a_value_learned_offline_outlives_the_purge_of_its_key(
    store, robots, db, clock, tmp_path, has_synced, way
):
    robot, third, _ = robots
    store.learn("The patient is zqann", key="patient")
    old = store.learn("The patient is zqalice", {"name": "zqalice"}, key="patient", tags=["zqtag"])
    for each in [third, robot][: 1 + has_synced]:
        each.sync(db)
    export = store.export(tmp_path / "old.jsonl")["path"]
    store.purge(old["memory_id"])
    clock.advance(hours=1)
    new = robot.learn("The patient is Bob", key="patient")["memory_id"]

    if way == "third":
        robot.sync(address(third))
        third.sync(db)
    elif way == "fleet":
        store.sync(address(robot))
    elif way == "import":
        store.import_(robot.export(tmp_path / "robot.jsonl")["path"])
    else:
        robot.sync(db, direction="push" if way == "push" else "both")
    assert texts(store) == ["The patient is Bob"]
    assert b"zqalice" not in held(store)

    store.import_(export)
    assert_settled(store, robot, third)
    for each in (store, robot, third):
        (found,) = each.recall("patient")["memories"]
        assert (found["content"], found["key"], found["times_seen"]) == (
            "The patient is Bob",
            "patient",
            1,
        )
        assert not any(word in held(each) for word in (b"zqann", b"zqalice", b"zqtag"))
    assert robot.get(new)["content"] == "The patient is Bob"


def test_offline_values_keep_their_order_their_corrections_and_a_given_context(
    store, robots, db, clock
):
    robot = robots[0]
    first = store.learn("The patient is zqalice", {"ward": 3}, key="patient")["memory_id"]
    robot.sync(db)
    store.purge(first)
    robot.update(1, "The patient is zqalice Smith")
    for name in ("Bob", "Carl"):
        clock.advance(hours=1)
        robot.learn(f"The patient is {name}", {"ward": 3}, key="patient")
    robot.update(1, "The patient is Carla")
    assert_settled(store, robot)
    assert [event["content"][15:] for event in robot.history(1)] == ["Bob", "Carl", "Carla"]
    assert robot.get(1)["context"] == {"ward": 3}
    assert b"zqalice" not in held(store) + held(robot)


def test_a_purged_key_can_be_learned_again_even_with_its_old_value(store, robots, db):
    first = store.learn("The patient is Alice", key="patient")["memory_id"]
    robots[0].sync(db)
    store.purge(first)
    assert store.learn("The patient is Alice", key="patient")["status"] == "created"
    assert_settled(store, robots[0])
    assert texts(robots[0]) == ["The patient is Alice"]


def test_a_purged_value_does_not_return_in_the_history_of_another_memory(store, robots, db, clock):
    robot = robots[0]
    robot.learn("The patient is Bob", key="patient")
    clock.advance(hours=1)
    purged = store.learn("The patient is zqalice", key="patient")["memory_id"]
    robot.sync(db, direction="pull")
    store.purge(purged)
    robot.sync(db, direction="push")
    assert texts(store) == ["The patient is Bob"]
    assert b"zqalice" not in held(store)


@pytest.mark.parametrize("seed", range(4))
def test_in_any_order_no_purged_value_returns_and_no_other_is_lost(robots, clock, tmp_path, seed):
    chance, exports, learned, purged = random.Random(seed), [], set(), set()

    def values_in(memory):
        ids = [found["id"] for found in memory.recall("*", 99)["memories"] + memory.forgotten()]
        return {event["content"] for each in ids for event in memory.history(each)}, ids

    for step in range(30):
        clock.advance(seconds=chance.choice([0, 60]))
        robot, other = chance.sample(robots, 2)
        match chance.choice("lllsssspei"):
            case "l":
                learned.add(text := f"The patient is number{step}x")
                robot.learn(text, key="patient")
            case "s":
                robot.sync(address(other), direction=chance.choice(["both", "push", "pull"]))
            case "p":
                values, ids = values_in(robot)
                robot.purge(ids)
                purged |= values
            case "e":
                exports.append(robot.export(tmp_path / f"{step}.jsonl")["path"])
            case "i" if exports:
                robot.import_(chance.choice(exports))
    assert_settled(*robots)
    for export in exports:
        robots[0].import_(export)
    assert values_in(robots[0])[0] == learned - purged
    assert robots[0].count() == bool(learned - purged)
    assert not any(text.encode() in held(robot) for robot in robots for text in purged)


def fill(memory, **where):
    """Memories of every status, sessions and a decay rate, all with words that begin with zq."""
    session_id = memory.start_session({"note": "zqvisit"}, **where)["session_id"]
    note = "The left zqdrawer of the desk sticks"
    for text in (note, f"{note} because of zqrail"):
        memory.learn(text, ALICE, session_id=session_id)
    memory.save_perception("zqgait", "visual", b"zqframe", context=ALICE, session_id=session_id)
    assert memory.end_session(session_id)["consolidated"]["superseded_count"] == 1
    memory.start_session(ALICE, **where)
    memory.forget(memory.learn("zqsecret", ALICE, **where)["memory_id"], "zqreason")
    memory.update(memory.learn("zqdraft", ALICE, **where)["memory_id"], "zqfinal")
    for value in ("zqold street", "zqnew street"):
        memory.learn(value, ALICE, key="zqaddress", **where)


def traces(memory):
    """Random bytes hold "zq" now and then, but hardly with three more letters."""
    return set(re.findall(rb"zq(?:vis|dra|rai|gai|fra|sec|rea|fin|old|new|add|ali)", held(memory)))


@pytest.mark.parametrize("how", [{"collection": "zqalice"}, {"context_filter": ALICE}], ids=list)
def test_an_erased_user_is_in_no_file_of_any_store(
    open_memory, robots, db, tmp_path, monkeypatch, how
):
    monkeypatch.setattr(follower, "WORTH_SAVING", 1)
    store, where = open_memory(decay_rate=0.02), {k: v for k, v in how.items() if k == "collection"}
    near, offline, importer = robots
    fill(store, **where)
    bobs = store.start_session(BOB)["session_id"]
    store.learn("Bob likes tea", BOB, session_id=bobs)
    export = store.export(tmp_path / "before.jsonl")["path"]
    importer.import_(export)
    for robot in (near, offline):
        robot.sync(db)
    others = [open_memory(address(each)) for each in (store, near)]
    for other in others:
        other.wait_until_ready()
        other._runtime.index._start_loader(other._runtime.index._contents, is_behind=False)
        other._runtime.index.wait_for_loader()
        assert other.recall("zqfinal", **where)["memories"]
    assert Path(f"{address(near)}-rmindex").exists()
    assert len(traces(near)) == 12

    assert store.purge(**how) == {"status": "purged", "count": 6}
    assert traces(store) == set()
    near.sync(db)
    offline.learn("The lift is slow")
    offline.sync(db, direction="push")
    store.import_(export)
    importer.import_(store.export(tmp_path / "after.jsonl")["path"])
    offline.sync(db)

    for each in (store, *robots, *others):
        assert not any("zq" in m["content"] for m in each.recall("zqfinal", **where)["memories"])
        assert traces(each) == set()
        assert [session["session_id"] for session in each.sessions()] == [bobs]
    assert b"zqalice" not in (tmp_path / "after.jsonl").read_bytes()
    assert_settled(store, *robots)
    assert texts(near) == ["Bob likes tea", "The lift is slow"]
    assert store.stats()["purged"] == 6
    assert store.purge(**how)["count"] == 0


WAYS = [{"collection": "zqalice"}, {"context_filter": ALICE}]


def pruned_after_a_sync(robot, db, clock):
    robot.sync(db, direction="push")
    clock.advance(days=9)
    assert robot.prune(older_than="1d")["memories"]


@pytest.mark.parametrize("how", WAYS)
@pytest.mark.parametrize("way", ["both", "push", "pull", "called", "copied"])
def test_an_erasure_reaches_what_was_pruned_or_never_pulled(
    store, robots, db, clock, open_memory, tmp_path, how, way
):
    where = {k: v for k, v in how.items() if k == "collection"}
    robot, other, _ = robots
    fill(robot, **where)
    robot.learn("Bob likes tea", BOB)
    other.learn("zqnever pulled", ALICE, **where)
    other.sync(db)
    pruned_after_a_sync(robot, db, clock)
    other.sync(db)
    robot.purge(**how)
    assert b"zqalice" not in held(robot)
    if way == "copied":
        robot.copy_to(tmp_path / "copy.db")
        robot, way = open_memory(str(tmp_path / "copy.db")), "both"
    if way == "called":
        assert store.sync(address(robot))["received"]["memories_purged"]
    else:
        assert robot.sync(db, direction=way)["sent"]["memories_purged"]
    for each in (robot, other):
        each.sync(db)
    assert traces(store) == traces(robot) == traces(other) == set()
    assert texts(store) == ["Bob likes tea"]
    assert store.check()["ok"]


@pytest.mark.parametrize("how", WAYS)
def test_what_is_learned_after_an_erasure_stays_whatever_the_clocks(store, robots, db, clock, how):
    where = {k: v for k, v in how.items() if k == "collection"}
    robot, other, _ = robots
    other.learn("zqold is the locker", ALICE, key="locker", **where)
    other.sync(db)
    robot.learn("zqsecret", ALICE, **where)
    pruned_after_a_sync(robot, db, clock)
    robot.purge(**how)
    clock.advance(days=-5)
    visit = other.start_session(ALICE, **where)["session_id"]
    other.learn("Nine is the locker", ALICE, key="locker", **where)
    other.learn("She has come back", ALICE, **where)
    other.sync(db)
    robot.learn("She likes tea", ALICE, **where)
    for each in (robot, other, robot):
        each.sync(db)
    for each in (store, robot, other):
        found = {m["content"] for m in each.recall("*", **where)["memories"]}
        assert found == {"Nine is the locker", "She has come back", "She likes tea"}
        assert not re.search("zqold|zqsecret", "".join(everything(each)))
        assert each.get_session(visit)


@pytest.mark.parametrize(
    ("wanted", "gone"),
    [
        ({"who.zqid": 2**60 + 1}, "a"),
        ({"who": {"zqid": 2**60}}, "b"),
        ({"$tags": "zqalice"}, "a"),
        ({"with": {"$in": ['zq"é', "zqnobody"]}}, "a"),
        ({"with.1": "zqcarol"}, "b"),
        ({"at": "2020-01-01T01:00:00+01:00"}, "a"),
        ({"age": {"$gt": 30}, "with": {"$ne": "zqcarol"}}, "a"),
        ({"$or": [{"zqflag": {"$exists": True}}, {"age": 50.0}]}, "ab"),
        ({"$session.user": "zqalice", "$type": "fact"}, "c"),
        ({"zqnowhere": "zqalice"}, ""),
    ],
)
def test_the_fleet_repeats_any_filter_and_the_robot_keeps_no_word(store, robots, db, wanted, gone):
    first = {"who": {"zqid": 2**60 + 1}, "with": ['zq"é'], "at": "2020-01-01T00:00:00Z", "age": 40}
    store.learn("a", first | {"zqflag": False}, tags=["zqalice"])
    store.learn("b", {"who": {"zqid": 2**60}, "with": ["bob", "zqcarol"], "age": 50})
    store.learn("c", session_id=store.start_session(ALICE)["session_id"])
    robots[0].sync(db, direction="push")
    robots[0].purge(context_filter=wanted)
    assert not re.search(rb"zq(id|alice|nobody|carol|flag|nowhere)", held(robots[0]))
    robots[0].sync(db, direction="push")
    assert set(texts(store)) == set("abc") - set(gone)


def test_the_fleet_spares_what_the_erasing_store_knows_to_be_anothers(store, robots, db):
    robot = robots[0]
    visit = robot.start_session(ALICE)["session_id"]
    robot.learn("Likes tea", session_id=visit)
    robot.sync(db)
    robot.update_session(visit, context=BOB)
    robot.purge(context_filter=ALICE)
    robot.sync(db)
    assert texts(store) == texts(robot) == ["Likes tea"]
    assert store.get_session(visit)["context"] == BOB


def test_an_erasure_that_cannot_be_repeated_says_so(store, robots, db, clock):
    robot, stranger, _ = robots
    robot.learn("zqsecret", ALICE)
    pruned_after_a_sync(robot, db, clock)
    with pytest.warns(RobotMemWarning, match="compares with a text"):
        robot.purge(context_filter={"user": {"$gte": "zq"}})
    robot.purge(context_filter=ALICE)
    stranger.learn("She has come back", ALICE)
    with pytest.warns(RobotMemWarning, match="at the last sync is not known"):
        robot.sync(address(stranger), fleet=True)
    assert texts(stranger) == ["She has come back"]


@pytest.mark.parametrize("direction", ["both", "push"])
def test_data_outlives_the_erasure_of_a_version_in_a_store_without_it(store, robots, db, direction):
    robot = robots[0]
    store.save_perception("zqscan", data=[1, 2], context=ALICE)
    robot.sync(db, payloads=False)
    robot.update(1, "A scan", context=BOB)
    robot.purge(context_filter=ALICE)
    robot.sync(db, direction=direction, payloads=False)
    (found,) = store.recall("*")["memories"]
    assert (found["content"], store.get(found["id"])["data"]) == ("A scan", [1, 2])
    robot.sync(db)
    assert robot.get(1)["data"] == [1, 2]
    assert "zqscan" not in "".join(everything(store))


@pytest.mark.parametrize("edits_sent", range(3))
def test_data_outlives_two_erasures_in_a_store_without_it(store, robots, db, edits_sent):
    robot = robots[0]
    store.save_perception("zqscan", data=[1, 2], context=ALICE)
    for edits, user in enumerate([BOB, {"user": "carol"}, None]):
        if edits <= edits_sent:
            robot.sync(db, payloads=False)
        if user:
            robot.update(1, f"A scan of {user['user']}", context=user)
    robot.purge(context_filter=ALICE)
    robot.purge(context_filter=BOB)
    robot.sync(db, payloads=False)
    (found,) = store.recall("*")["memories"]
    assert (found["content"], store.get(found["id"])["data"]) == ("A scan of carol", [1, 2])


@pytest.mark.parametrize("new_db", ["postgres"], indirect=True)
def test_on_postgres_an_erasure_rewrites_the_tables_or_says_that_it_did_not(store, monkeypatch):
    def files():
        with store._runtime.store.snapshot() as reader:
            sql = "SELECT pg_relation_filenode(?)"
            return {reader.db.rows(sql, (table,))[0][0] for table in postgres_tables()}

    fill(store)
    before = files()
    store.purge(context_filter=ALICE)
    assert not before & files()

    monkeypatch.setattr(store._runtime.store, "is_quick_to_rewrite", lambda: False)
    with pytest.warns(RobotMemWarning, match="compact"):
        store.purge(context_filter=ALICE)


def test_what_a_robot_learns_in_a_session_that_was_erased_meanwhile_stays(store, robots, db):
    robot = robots[0]
    session_id = robot.start_session(ALICE)["session_id"]
    robot.learn("zqsecret", session_id=session_id)
    robot.sync(db)
    store.purge(context_filter=ALICE)
    robot.learn("The lift is slow", session_id=session_id)
    assert_settled(store, robot)
    assert (texts(store), store.sessions()) == (["The lift is slow"], [])
    assert b"zqalice" not in held(store) + held(robot)


@pytest.mark.parametrize("path", ["user", "$session.user"])
def test_what_another_user_also_said_stays_theirs(store, robots, db, path):
    hers, his = (store.start_session(user)["session_id"] for user in (ALICE, BOB))
    store.learn("zqsecret", session_id=hers)
    store.learn("The patient is zqann", key="patient", session_id=hers)
    for session_id in (hers, his):
        shared = store.learn("The lift is slow", session_id=session_id)["memory_id"]
    keyed = store.learn("The patient is Carl", key="patient", session_id=his)["memory_id"]
    robots[0].sync(db)
    store.purge(context_filter={path: "zqalice"})
    assert_settled(store, robots[0])
    for each in (store, robots[0]):
        assert [m["id"] for m in each.recall("*", session_id=his)["memories"]] == [shared, keyed]
        assert each.count() == 2
        assert not any(word in held(each) for word in (b"zqsecret", b"zqann", b"zqalice"))


def test_a_session_that_another_user_needs_stays(store):
    session_id = store.start_session({"room": 3})["session_id"]
    for text, user in [("zqsecret", ALICE), ("Bob likes tea", BOB)]:
        store.learn(text, user, session_id=session_id)
    store.purge(context_filter=ALICE)
    assert store.get_session(session_id)["memory_count"] == 1


def test_earlier_versions_go_and_a_memory_that_is_now_anothers_stays(store, robots, db):
    data = np.arange(6.0)
    passed_on = store.save_perception("zqgait", "visual", data, context=ALICE)["memory_id"]
    untagged = store.learn("zqsecret", ALICE)["memory_id"]
    robots[0].sync(db)
    store.update(passed_on, "a walk", context=BOB)
    store.update(untagged, "zqsecret", context={"room": 3})
    for name, user in [("Carl", {"user": "carl"}), ("zqann", ALICE)]:
        keyed = store.learn(f"The patient is {name}", user, key="patient")["memory_id"]
    robots[1].sync(db)

    assert store.purge(context_filter=ALICE)["count"] == 3
    assert store.get(passed_on)["data"].tolist() == data.tolist()
    assert (store.get(keyed)["content"], store.get(keyed)["status"]) == (
        "The patient is Carl",
        "forgotten",
    )
    assert_settled(store, *robots)
    for each in (store, *robots):
        assert texts(each) == ["a walk"]
        assert not any(w in held(each) for w in (b"zqgait", b"zqsecret", b"zqann", b"zqalice"))


def test_a_negation_takes_only_what_a_recall_would_find(store):
    session_id = store.start_session()["session_id"]
    kept = store.learn("The lift is slow", session_id=session_id)["memory_id"]
    store.update(kept, "The lift is slow", context={"verified": True})
    store.learn("The lift is blue", session_id=session_id)
    store.learn("The lift is red", collection="other")
    assert store.purge(context_filter={"verified": {"$ne": True}})["count"] == 1
    assert (len(store.history(kept)), len(store.sessions())) == (2, 1)
    assert store.count(collection="other") == 1


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({}, "none of them"),
        ({"memory_ids": 1, "collection": "default"}, "both"),
        ({"collection": ""}, "collection"),
        ({"collection": " "}, "collection"),
        ({"context_filter": {}}, "a condition"),
        ({"context_filter": ""}, "a condition"),
        ({"collection": "default", "context_filter": "{}"}, "a condition"),
        ({"context_filter": {"user": None}}, "found null"),
        ({"context_filter": {"usr": {"$ne": "bob"}}}, "'usr'"),
    ],
)
def test_a_slip_erases_nothing(asked, cause):
    with RobotMemory(":memory:", embedder=None) as memory:
        memory.learn("Bob likes tea", BOB)
        with pytest.raises(ValidationError, match=cause):
            memory.purge(**asked)
        assert memory.count() == 1


def test_an_erasure_goes_in_batches_and_through_aio(store, monkeypatch):
    monkeypatch.setattr("robotmem.calls.purge._BATCH", 2)
    store.learn_many([{"insight": f"note {n}", "context": ALICE} for n in range(5)])
    assert asyncio.run(store.aio.purge(context_filter=ALICE)) == {"status": "purged", "count": 5}
    assert store.count() == 0
