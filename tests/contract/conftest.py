import pytest


@pytest.fixture(params=[True, False], ids=["index", "sql"])
def store(request, open_memory):
    """A new store with the stand-in model, searched through the index and without it."""
    return open_memory(index=request.param)
