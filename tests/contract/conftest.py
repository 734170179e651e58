import pytest


@pytest.fixture
def store(open_memory, finder):
    """A new store with the stand-in model, searched through the index and without it."""
    return open_memory(**finder)
