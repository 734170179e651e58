import itertools
import os
import signal
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, settings

from robotmem import EmbeddingError, OnnxEmbedder, RobotMemory
from tests.doubles import Clock, WordEmbedder
from tests.postgres.server import new_stores

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A shell starts a background job deaf to Ctrl-C, which the programs under test would inherit.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

BACKENDS = ["sqlite", "postgres"]


@pytest.fixture(scope="session", autouse=True)
def _default_model():
    """Fetches it, since a `learn` would not wait for that."""
    with suppress(EmbeddingError):  # The tests that need it will say so.
        OnnxEmbedder().embed(["robot"])


@pytest.fixture(autouse=True)
def _away_from_the_users_store(tmp_path, monkeypatch):
    monkeypatch.setenv("ROBOTMEM_DB", str(tmp_path / "default.db"))
    monkeypatch.delenv("ROBOTMEM_MODEL", raising=False)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(params=BACKENDS)
def new_db(request, tmp_path):
    """Makes the address of a new, empty store. Tests that use it run on every backend."""
    if request.param == "postgres":
        with new_stores() as new_url:
            yield new_url
    else:
        numbers = itertools.count()
        yield lambda: str(tmp_path / f"store-{next(numbers)}.db")


@pytest.fixture
def db(new_db):
    return new_db()


@pytest.fixture
def open_memory(db, clock):
    """Opens `db`, or another address, with a quick stand-in for the model unless told otherwise."""
    opened = []

    def open_(address=db, **options):
        opened.append(
            RobotMemory(address, **{"embedder": WordEmbedder(), "clock": clock} | options)
        )
        return opened[-1]

    yield open_
    for memory in opened:
        memory.close()


@pytest.fixture
def memory(open_memory):
    """A new store with the real model."""
    return open_memory(embedder="default")


def pytest_sessionfinish(session):
    """CI installs every program and extra, so a skip there is a fault."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("ROBOTMEM_TESTS_MUST_ALL_RUN") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
