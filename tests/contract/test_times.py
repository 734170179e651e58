"""Times in contexts, in filters, and as bounds of a recall."""

from datetime import datetime, timedelta, timezone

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
