"""Periods that count back from now, and counts by day, week and month."""

from datetime import datetime, timedelta, timezone

import numpy as np
import pytest

from robotmem import ValidationError


@pytest.fixture
def store(open_memory, zone):
    """The clock stands at 10:30 in UTC on Monday, 9 March 2026."""
    memory = open_memory()
    for number, at in enumerate(["02-27T12", "03-07T16", "03-08T09", "03-08T16", "03-09T09"]):
        session = memory.start_session(at=f"2026-{at}:00Z")["session_id"]
        context = {"number": number, "xy": [number, 0]}
        memory.learn(f"Stuck at door {number}", context, session_id=session, at=f"2026-{at}:00Z")
    return memory


def counts(summarized):
    return [(group["by"], group["count"]) for group in summarized["groups"]]


def test_every_call_takes_a_period_back_from_now(store):
    for period, numbers in [
        ({"since": "today"}, [4]),
        ({"since": " Yesterday", "until": "yesterday"}, [2, 3]),
        ({"until": "today"}, [0, 1, 2, 3, 4]),
        ({"since": "7d", "until": "24h"}, [1, 2]),
        ({"since": timedelta(hours=2), "until": timedelta(0)}, [4]),
        ({"until": np.timedelta64(1, "W")}, [0]),
        ({"since": np.datetime64("2026-03-09")}, [4]),
        ({"since": "999999999999w"}, [0, 1, 2, 3, 4]),
    ]:
        assert store.table("number", **period)["number"] == numbers
        assert store.points("xy", 2, **period)["points"][:, 0].tolist() == numbers
        assert sorted(m["context"]["number"] for m in store.recall(**period)["memories"]) == numbers
        assert store.count(**period) == len(store.sessions(**period)) == len(numbers)


@pytest.mark.any_store
def test_today_is_the_local_day_of_the_handles_clock(store, zone, clock):
    zone("JST-9")
    assert store.count(since="today") == store.count(since="2026-03-09") == 2
    assert counts(store.summarize(by="day", since="7d")) == [("2026-03-08", 2), ("2026-03-09", 2)]
    clock.advance(hours=5)
    assert (store.count(since="today"), store.count(since="yesterday")) == (0, 2)
    # 8 March has 23 hours there, so 24 hours before this is still the 7th.
    zone("EST5EDT,M3.2.0,M11.1.0")
    clock.now = datetime(2026, 3, 9, 4, 30, tzinfo=timezone.utc)
    assert store.table("number", since="yesterday", until="yesterday")["number"] == [2, 3]


@pytest.mark.any_store
@pytest.mark.parametrize("bad", ["last week", "-7d", "7", 7, -timedelta(1), np.zeros(2)])
def test_another_period_is_refused_with_those_that_are_known(store, bad):
    with pytest.raises(ValidationError, match=r'since: expected .*"7d" or "yesterday"'):
        store.count(since=bad)


def test_without_a_path_summarize_counts_in_the_order_of_time(store):
    store.learn("Stuck at door 0", {"number": 0, "xy": [0, 0]}, at="2026-03-09T08:00Z")
    (group,) = store.summarize()["groups"]
    assert (group["count"], group["mean"], group["low"]) == (6, None, None)
    assert counts(store.summarize(by="number"))[0] == (0, 2)
    assert counts(store.summarize(by="month")) == [("2026-02", 1), ("2026-03", 5)]
    weeks = store.summarize("number", by="week")
    assert counts(weeks) == [("2026-02-23", 1), ("2026-03-02", 3), ("2026-03-09", 2)]
    assert ([g["mean"] for g in weeks["groups"]], weeks["unknown_paths"]) == ([0, 2, 2], [])
    assert counts(store.summarize(by=["number", "month"]))[:2] == [
        ([0, "2026-02"], 1),
        ([4, "2026-03"], 1),
    ]
    assert store.summarize(by="day", collection="empty")["groups"] == []


@pytest.mark.any_store
def test_a_path_named_like_a_period_stays_a_path(store):
    store.learn("Swept", {"day": "Monday"})
    assert counts(store.summarize(by="day")) == [("Monday", 1)]


def test_a_query_counts_only_what_is_about_it(store, monkeypatch):
    monkeypatch.setattr("robotmem.calls.numbers._PAGE", 2)
    store.learn_many([{"insight": "Fed the cat"}] * 3)
    assert counts(store.summarize(query="stuck")) == [(None, 5)]
    assert counts(store.summarize(query="cat", by="day")) == [("2026-03-09", 3)]
    assert store.summarize(query="volcano")["groups"] == []
