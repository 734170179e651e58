"""Times in contexts, in filters, and as bounds of a recall."""

from datetime import date, datetime, timedelta, timezone

import numpy as np
import pytest

BEIJING = timezone(timedelta(hours=8))


@pytest.mark.parametrize("index", [True, False])
def test_datetimes_of_different_zones_compare_as_instants(open_memory, index):
    memory = open_memory(index=index)
    at = datetime(2026, 1, 1, 10, tzinfo=BEIJING)
    memory.learn("the door stuck", {"at": at})
    memory.wait_until_ready()
    later = datetime(2026, 1, 1, 5, tzinfo=timezone.utc)
    assert memory.count({"at": {"$lt": later}}) == 1
    assert memory.count({"at": {"$gt": later}}) == 0
    assert memory.count({"at": at.astimezone(timezone.utc)}) == 1
    assert datetime.fromisoformat(memory.get(1)["context"]["at"]) == at


@pytest.mark.parametrize(
    "day", ["2026-3-9", "2026/03/09", "2026.3.9", "2026年3月9日", np.datetime64("2026-03-09")]
)
def test_any_spelling_with_the_year_first_names_the_day(memory, clock, day):
    for number in (8, 9, 10):
        clock.now = datetime(2026, 3, number, 12).astimezone()
        memory.learn(f"day {number}")
    assert [m["content"] for m in memory.recall(since=day, until=day)["memories"]] == ["day 9"]


@pytest.mark.parametrize("kind", [date, datetime])
def test_the_first_and_last_dates_bound_nothing(memory, kind):
    memory.learn("the door stuck")
    assert memory.recall(since=kind.min, until=kind.max)["total"] == 1
    assert memory.recall(since=kind.max)["total"] == 0
