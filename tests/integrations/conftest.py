import pytest

from robotmem import RobotMemory


@pytest.fixture
def memory(tmp_path):
    with RobotMemory(tmp_path / "store.db", embedder=None, durable=False) as memory:
        yield memory
