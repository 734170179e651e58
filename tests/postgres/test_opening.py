import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from robotmem import RobotMemory, StorageError
from tests.postgres.server import administer, schema_of, server_url, with_option


@pytest.fixture
def database():
    """Makes a database of its own, with any options of CREATE DATABASE."""
    name = f"test_{uuid.uuid4().hex}"

    def create(options=""):
        administer(server_url(), f"CREATE DATABASE {name} TEMPLATE template0 {options}")
        return with_option(server_url(), f"dbname={name}")

    yield create
    administer(server_url(), f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


@pytest.fixture
def role():
    """A user with no rights, and how a URL logs in as it."""
    name = f"test_{uuid.uuid4().hex}"
    administer(server_url(), f"CREATE ROLE {name} LOGIN PASSWORD 'secret'")

    def login(url):
        place = urlsplit(url)
        return place._replace(netloc=f"{name}:secret@{place.netloc.rpartition('@')[2]}").geturl()

    yield name, login
    administer(server_url(), f"DROP OWNED BY {name} CASCADE", f"DROP ROLE {name}")


def test_many_clients_create_one_store_at_once_in_a_schema_of_its_own(database):
    url = database()

    def start(number):
        with RobotMemory(url, embedder=None) as robot:
            robot.learn(f"robot {number} is up")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(start, range(8)))
    with RobotMemory(url, embedder=None) as robot:
        assert robot.count() == 8
    tables = "SELECT DISTINCT schemaname FROM pg_stat_user_tables"
    assert administer(url, tables) == [("robotmem",)]
    assert sorted(administer(url, "SELECT extname FROM pg_extension")) == [
        ("plpgsql",),
        ("vector",),
    ]


def test_a_database_that_cannot_hold_chinese_is_refused(database):
    with pytest.raises(StorageError, match=r"UTF8.*LATIN1"):
        RobotMemory(database("ENCODING LATIN1 LOCALE 'C'"), embedder=None)


def test_a_user_who_may_not_add_pgvector_is_told_what_to_run(database, role):
    with pytest.raises(StorageError, match="CREATE EXTENSION vector"):
        RobotMemory(role[1](database()), embedder=None)


def test_an_ordinary_user_needs_only_a_schema(db, new_db, open_memory, role):
    name, login = role
    open_memory(new_db())  # As a superuser, which adds pgvector.
    administer(server_url(), f"CREATE SCHEMA {schema_of(db)} AUTHORIZATION {name}")
    robot = open_memory(login(db))
    robot.learn("the red mug slips")
    robot.compact()
    assert robot.recall("mug")["total"] == 1


def test_a_user_who_may_only_read_gets_a_read_only_store(db, open_memory, role):
    name, login = role
    open_memory().learn("the red mug slips")
    administer(server_url(), f"GRANT pg_read_all_data TO {name}")
    reader = open_memory(login(db))
    assert reader.recall("mug")["total"] == 1
    with pytest.raises(StorageError, match="read-only"):
        reader.learn("the door sticks")


def test_a_user_who_may_write_but_owns_nothing_is_told_that_it_cannot_compact(
    db, open_memory, role
):
    name, login = role
    open_memory()
    administer(server_url(), f"GRANT pg_read_all_data, pg_write_all_data TO {name}")
    robot = open_memory(login(db))
    assert robot.learn("the red mug slips")["status"] == "created"
    with pytest.raises(StorageError, match="owner"):
        robot.compact()


def test_another_programs_schema_is_refused_untouched(db):
    schema = schema_of(db)
    administer(server_url(), f"CREATE SCHEMA {schema}", f"CREATE TABLE {schema}.memories (x int)")
    with pytest.raises(StorageError, match="another program's tables"):
        RobotMemory(db, embedder=None)
    tables = f"SELECT tablename FROM pg_tables WHERE schemaname = '{schema}'"
    assert administer(server_url(), tables) == [("memories",)]


def test_a_newer_format_is_refused(db, open_memory):
    open_memory()
    administer(server_url(), f"UPDATE {schema_of(db)}.robotmem_format SET version = 99")
    with pytest.raises(StorageError, match="format 99"):
        open_memory()


def test_read_only_creates_nothing(db, open_memory):
    with pytest.raises(StorageError, match="found none"):
        open_memory(read_only=True)
    schemas = f"SELECT 1 FROM pg_namespace WHERE nspname = '{schema_of(db)}'"
    assert administer(server_url(), schemas) == []


@pytest.mark.parametrize(("durable", "mode"), [(True, "on"), (False, "off")])
def test_a_commit_waits_for_the_disk_unless_the_caller_says_otherwise(db, durable, mode):
    from robotmem.store import open_store
    from robotmem.store.contract import Access

    careless = with_option(db, "options=-csynchronous_commit%3Doff")
    store = open_store(careless if durable else db, Access(durable=durable))
    assert store.write(lambda w: w.db.rows("SHOW synchronous_commit")) == [(mode,)]
    store.close()


def test_check_finds_and_mends_wrong_totals(db, open_memory):
    robot = open_memory()
    robot.learn("the red mug slips")
    administer(server_url(), f"UPDATE {schema_of(db)}.totals SET active = 7")
    assert "totals" in robot.check()["problems"][0]
    assert robot.check(repair=True)["ok"]
    assert robot.count() == 1
