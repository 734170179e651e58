import compileall
import itertools
import os
import signal
import time
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, settings

import robotmem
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


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that are marked slow")


def pytest_sessionstart():
    """Under PYTHONDONTWRITEBYTECODE, each of hundreds of processes would compile the package."""
    compileall.compile_dir(robotmem.__path__[0], quiet=2)


def pytest_collection_modifyitems(config, items):
    items[:] = [item for item in items if not _is_a_needless_repeat(item)]
    if not config.getoption("slow"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def _is_a_needless_repeat(item):
    chosen = item.callspec.params if hasattr(item, "callspec") else {}
    backend, finder = chosen.get("new_db"), chosen.get("finder")
    if any(mark.args[0] == "new_db" for mark in item.iter_markers("parametrize")):
        return False
    if item.get_closest_marker("any_store"):
        return backend == "postgres" or finder == "sql"
    # The index is the same on each backend, and the tests without `finder` fill it from both.
    return (backend, finder) == ("postgres", "index")


def pytest_terminal_summary(terminalreporter, config):
    if not config.getoption("slow"):
        terminalreporter.line(
            "The tests that are marked slow were left out. Add --slow to run them."
        )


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


@pytest.fixture
def zone():
    """Puts the machine in UTC. Called with a POSIX name such as "JST-9", it moves it there."""
    with pytest.MonkeyPatch.context() as patch:

        def move(name):
            patch.setenv("TZ", name)
            time.tzset()

        move("UTC0")
        yield move
    time.tzset()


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


@pytest.fixture(params=["index", pytest.param("sql", marks=pytest.mark.slow)])
def finder(request):
    """The option of a store that is searched through the index, and of one that is not."""
    return {"index": request.param == "index"}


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
