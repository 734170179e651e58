import pytest

from tests.machines.processes import Child


@pytest.fixture
def path(tmp_path):
    folder = tmp_path / "stores"
    folder.mkdir()
    return folder / "store.db"


@pytest.fixture
def start():
    """Runs a function in a process of its own, which ends with the test at the latest."""
    children = []

    def start_(target, *arguments):
        children.append(Child(target, *arguments))
        return children[-1]

    yield start_
    for child in children:
        child.kill()
