"""No single clock ages, freezes, re-dates or outvotes what others recorded."""

import random
from datetime import datetime, timedelta, timezone

import pytest

from tests.contract.syncing import everything, texts
from tests.contract.test_decay import end_one
from tests.doubles import Clock

UNSET = [datetime(year, 1, 1, 0, 0, 9, tzinfo=timezone.utc) for year in (1970, 2000, 2022)]
AHEAD = [timedelta(days=200), timedelta(days=3653)]


def faded(days):
    return pytest.approx(0.8 * 0.99**days)


def confidence(memory, text="the door sticks"):
    """Through `get`, and through each finder's own arithmetic. None of it is an access."""
    record = next(r for r in map(memory.get, range(1, 99)) if r["content"] == text)
    for margin, count in ((0.999, 1), (1.001, 0)):
        found = memory.nearest("at", [[0]], min_confidence=record["confidence"] * margin, n=9)
        assert (found["ids"] == record["id"]).sum() == count
    return record["confidence"]


def learn(memory, text="the door sticks", **options):
    return memory.learn(text, {"at": [0]}, confidence=0.8, **options)["memory_id"]


@pytest.fixture
def robot(open_memory, tmp_path):
    """Another robot, with a clock and a file of its own."""

    def make(name="other", now=None):
        clock = Clock()
        clock.now = now or clock.now
        return open_memory(str(tmp_path / f"{name}.db"), clock=clock), clock

    return make


@pytest.mark.parametrize("error", AHEAD)
@pytest.mark.parametrize("shares", [False, True])
def test_an_ending_from_the_future_ages_nothing(
    store, open_memory, robot, db, clock, error, shares
):
    learn(store)
    clock.advance(days=10)
    end_one(store)
    wrong, wrong_clock = robot(now=clock.now + error)
    if shares:
        end_one(open_memory(clock=wrong_clock))
    else:
        end_one(wrong)
        wrong.sync(db)
    learn(store, "the lid is loose")
    assert (confidence(store), confidence(store, "the lid is loose")) == (faded(10), 0.8)
    clock.advance(days=5)
    assert end_one(store) == 2
    assert confidence(store) == faded(15)


@pytest.mark.parametrize("wrong", [*UNSET, Clock().now + AHEAD[1]])
def test_a_lesson_from_a_wrong_clock_ages_from_when_the_clock_is_right(store, clock, wrong):
    right, clock.now = clock.now, wrong
    session_id = store.start_session()["session_id"]
    learn(store, session_id=session_id)
    clock.now = right
    assert store.end_session(session_id)["decayed_count"] == 0
    assert confidence(store) == 0.8
    clock.advance(days=30)
    assert end_one(store) == 1
    assert confidence(store) == faded(30)


@pytest.mark.parametrize("unset", UNSET)
def test_an_unset_clock_changes_no_decay_for_the_others(store, robot, db, clock, unset):
    learn(store)
    learn(store, "the lid is loose")
    clock.advance(days=365)
    end_one(store)
    ahead, _ = robot(now=clock.now + AHEAD[1])
    end_one(ahead)
    ahead.sync(db)
    right, clock.now = clock.now, unset
    store.recall("lid", 1)
    assert end_one(store) == 0
    clock.now = right
    assert confidence(store) == confidence(store, "the lid is loose") == faded(365)


def test_a_simulation_that_starts_in_1970_decays(store, clock):
    clock.now = UNSET[0]
    learn(store)
    clock.advance(days=90)
    assert end_one(store) == 1
    assert confidence(store) == faded(90)


def test_an_access_from_the_future_neither_freezes_nor_hides_the_true_ones(store, clock):
    learn(store)
    clock.advance(days=100)
    store.recall("door")
    end_one(store)
    right = clock.now
    for years in (10, 13):
        clock.now = right + timedelta(days=365 * years)
        store.recall("door")
        store.start_session()
    clock.now = right + timedelta(days=1095)
    assert end_one(store) == 1
    assert confidence(store) == faded(1095)
    store.recall("door")
    clock.advance(days=7)
    end_one(store)
    assert confidence(store) == faded(7)


@pytest.mark.parametrize("wrong", UNSET)
def test_a_twin_from_an_unset_clock_does_not_redate_a_lesson(store, robot, db, clock, wrong):
    created_at = store.get(learn(store))["created_at"]
    other, _ = robot(now=wrong)
    learn(other)
    other.sync(db)
    (found,) = store.recall(since=clock.now - timedelta(days=30))["memories"]
    assert (found["created_at"], found["times_seen"]) == (created_at, 2)


@pytest.mark.slow
@pytest.mark.parametrize("error", [*AHEAD, timedelta(days=-20_000)])
@pytest.mark.parametrize("order", [1, -1])
def test_an_edit_that_saw_a_misdated_one_wins_and_edits_made_apart_are_all_kept(
    store, robot, db, clock, error, order
):
    memory_id = learn(store)
    right = clock.now
    clock.now += error
    store.update(memory_id, "misdated")
    clock.now = right + timedelta(days=120)
    robots = [robot(name, right + timedelta(days))[0] for name, days in (("a", 30), ("b", 90))]
    for other, text in zip(robots, ("april", "june"), strict=True):
        other.sync(db)
        other.update(1, text)
    for other in 2 * robots[::order]:
        other.sync(db)
    assert everything(store) == everything(robots[0]) == everything(robots[1])
    assert texts(store) in (["april"], ["june"])
    told = sorted(entry["content"] for entry in store.history(memory_id))
    assert told == ["april", "june", "misdated", "the door sticks"]
    assert store.check()["ok"]


@pytest.mark.parametrize("who_syncs", ["ahead", "right"])
def test_an_edit_from_the_future_counts_only_until_the_next(store, robot, db, clock, who_syncs):
    session_id = store.start_session()["session_id"]
    memory_id = learn(store)
    ahead, _ = robot(now=clock.now + AHEAD[1])
    ahead.sync(db)
    ahead.update(1, "misdated")
    ahead.update_session(session_id, context={"by": "ahead"})
    for text in ("apart", "after"):
        clock.advance(days=45)
        store.update(memory_id, text)
        store.update_session(session_id, context={"by": text})
        ahead.sync(db) if who_syncs == "ahead" else store.sync(ahead.stats()["db"])
        assert texts(store) == texts(ahead)
    assert texts(store) == ["after"]
    assert ahead.update_session(session_id, context={})["old_context"] == {"by": "after"}
    assert {"misdated", "apart"} < {entry["content"] for entry in store.history(memory_id)}


@pytest.mark.parametrize("ends", [False, True])
def test_a_rate_stays_until_another_is_set(open_memory, robot, db, clock, ends):
    chosen, plain = open_memory(decay_rate=0), open_memory()
    learn(chosen)
    if ends:
        end_one(chosen)
    clock.advance(days=365)
    other, _ = robot(now=clock.now)
    end_one(other)
    other.sync(db)
    assert confidence(plain) == confidence(other) == 0.8
    assert end_one(plain) == 0
    other.sync(db)
    assert confidence(plain) == confidence(other) == 0.8
    assert end_one(open_memory(decay_rate=0.01)) == 1
    clock.advance(days=1)
    end_one(plain)
    assert confidence(plain) == faded(366)


@pytest.mark.any_store
@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_right_clocks_see_the_decay_of_a_fleet_without_wrong_ones(seed, store, robot, db, clock):
    """What a wrong clock reads or ends cannot be dated, so it counts for nothing."""
    chance, start = random.Random(seed), clock.now
    fleet = [(store, clock), *(robot(name) for name in "abc")]
    last_access, last_end = {}, start
    for step in range(60):
        now = start + timedelta(days=5 * step)
        clock.now = now
        memory, own_clock = chance.choice(fleet)
        years = timedelta(days=chance.randint(400, 9000))
        is_right = memory is store or chance.random() < 0.4
        own_clock.now = now if is_right else chance.choice([now + years, *UNSET])
        if memory is not store:
            memory.sync(db)
        text = f"note {chance.randrange(8)}"
        if chance.random() < 0.5:
            end_one(memory)
            last_end = now if is_right else last_end
        elif is_right:
            learn(memory, text)
            last_access[text] = now
        elif text in last_access and own_clock.now > now:
            assert memory.recall(text, 1)["memories"][0]["content"] == text
        if memory is not store:
            memory.sync(db)
        for text, at in last_access.items():
            assert confidence(store, text) == faded(max((last_end - at).days, 0))
    for memory, _ in 2 * fleet[1:]:
        memory.sync(db)
    assert len({tuple(everything(memory)) for memory, _ in fleet}) == 1


def test_a_twin_from_a_clock_that_is_behind_hides_nothing_from_since(store, robot, db, clock):
    learn(store)
    other, _ = robot(now=clock.now - timedelta(days=400))
    learn(other)
    other.sync(db)
    assert store.recall("door", since=clock.now - timedelta(days=30))["total"] == 1
