"""A password shows nowhere. Each URL here is refused unread, or names the test server."""

import logging
import traceback
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from robotmem import RobotMemError, RobotMemory, StorageError, ValidationError
from robotmem.store import is_url
from tests.postgres.server import with_option

pytest.importorskip("psycopg", reason="needs the [postgres] extra")


def all_of(error):
    """What a traceback shows, and what a crash reporter would find chained behind it."""
    texts = traceback.format_exception(error)
    while error:
        texts += [repr(error), repr(vars(error)), repr(getattr(error, "pgconn", None) and "hunter")]
        error = error.__cause__ or error.__context__
    return "".join(texts)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://bot:my@hunter2@127.0.0.1/db",
        "postgresql://bot:hunter/2@127.0.0.1/db",
        "postgresql://bot:1/hunter2@127.0.0.1/db",
        "postgresql://bot:hunter%zz@127.0.0.1/db",
        "postgresql://bot:hunter%ff@127.0.0.1/db",
        "postgresql://bot:hunter\0@127.0.0.1/db",
        "postgresql://bot:hunter2@[::1/db",
        "postgresql://bot:hunter2",
        "postgresql://127.0.0.1/db?password=my&hunter2",
        "postgresql://127.0.0.1/db?password=hunter2&colour=red",
        "postgresql://127.0.0.1?password=hunter@2",
        "postgresql://bot@127.0.0.1/db&password=hunter2",
        "postgresql://bot@127.0.0.1/db;password=hunter2",
        "postgresql://bot%3Ahunter2@127.0.0.1/db",
        "postgresql://bot:hunter2@127.0.0.1/db?schema=a;b",
        "postgresql:/bot:hunter2@127.0.0.1/db",
        "postgresql//bot:hunter2@127.0.0.1/db",
        "postgresql+psycopg://bot:hunter2@127.0.0.1/db",
        "jdbc:postgresql://127.0.0.1/db?password=hunter2",
        "mysql://bot:hunter2@127.0.0.1/db",
        "bot:hunter2@127.0.0.1/db",
        "host=127.0.0.1 password=hunter2",
        "sqlite:///hunter.db",
        Path("postgresql://bot:hunter2@127.0.0.1/db"),
        b"postgresql://bot:hunter2@127.0.0.1/db",
    ],
)
def test_a_malformed_url_is_refused_unquoted_and_makes_no_file(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("psycopg.connect", lambda **_: pytest.fail("It tried to connect."))
    with pytest.raises(ValidationError) as refusal:
        RobotMemory(url, embedder=None)
    assert "hunter" not in all_of(refusal.value)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("url", "name", "password"),
    [
        ("postgresql://bot:a%40b@fleet:5433/db", "postgresql://bot@fleet:5433/db", "a@b"),
        (" Postgres://bot:a?b#c@fleet/db\r\n", "postgresql://bot@fleet/db", "a?b#c"),
        ("postgresql://a,b/db?password=x@y&schema=Lab", "postgresql://a,b/db?schema=lab", "x@y"),
        ("postgresql:///db?host=/run/pg&password=x", "postgresql:///db?host=/run/pg", "x"),
    ],
)
def test_a_url_is_named_without_its_password(url, name, password):
    from robotmem.store.postgres.link import parse_url

    address = parse_url(url)
    assert (address.name, address.parameters["password"]) == (name, password)
    assert "password" not in repr(address)


@pytest.mark.parametrize(
    "path",
    ["a.db", "C:/robots/a.db", r"C:\robots\a.db", "runs/10:30/a.db", "me@lab.db", ":memory:"],
)
def test_a_path_is_not_taken_for_a_url(path):
    assert not is_url(path)


def test_a_wrong_password_is_named_as_the_cause_and_not_shown(db, caplog):
    caplog.set_level(logging.DEBUG, "psycopg")
    wrong = with_option(db, "password=" + "hunter2")
    with pytest.raises(StorageError, match="password authentication failed") as failure:
        RobotMemory(wrong, embedder=None)
    assert "hunter" not in all_of(failure.value) + caplog.text


def test_an_open_store_does_not_show_its_password(db, open_memory, caplog):
    caplog.set_level(logging.DEBUG, "psycopg")
    open_memory()
    robot = open_memory(read_only=True)
    shown = [repr(robot), str(robot.stats())]
    for call, argument in [(robot.learn, "x"), (robot.copy_to, db), (robot.backup, db)]:
        with pytest.raises(RobotMemError) as failure:
            call(argument)
        shown.append(all_of(failure.value))
    assert urlsplit(db).password not in "".join(shown) + caplog.text
