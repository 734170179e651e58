import json
import shutil

import pytest

from robotmem.storage.sqlite.schema import MIGRATIONS
from tests.contract.sample import told
from tests.formats.make import FOLDER, LESSONS, open_sample
from tests.machines.test_files import run_sql


@pytest.fixture(params=range(1, len(MIGRATIONS) + 1), ids="format {}".format)
def kept(request):
    return FOLDER / f"format-{request.param}.db"


@pytest.fixture
def old(kept, tmp_path):
    with open_sample(shutil.copyfile(kept, tmp_path / "old.db")) as memory:
        yield memory


def expected(kept):
    return json.loads(kept.with_suffix(".json").read_text("utf-8"))


def test_a_store_of_each_format_tells_what_it_did(kept, old):
    assert told(old) == expected(kept)


def test_an_export_of_each_format_tells_what_its_store_did(kept, open_memory):
    memory = open_memory(embedder=None)
    memory.import_(kept.with_suffix(".jsonl"))
    assert told(memory) == expected(kept)


def test_stored_keywords_and_keys_are_those_that_today_derives(old):
    """If this fails, users' stores would miss matches and duplicates. It takes a new format."""
    assert old.check()["problems"] == []


def test_a_store_of_each_format_is_searched_and_written(old):
    (found,) = old.recall("charging batteries", 1)["memories"]
    assert found["content"] == LESSONS[2]
    assert old.learn(found["content"], found["context"])["memory_id"] == found["id"]
    assert old.learn("the drawer sticks")["status"] == "created"


def test_a_store_of_each_format_has_the_schema_of_a_new_one(old, tmp_path):
    open_sample(tmp_path / "new.db").close()
    sql = "SELECT name, sql FROM sqlite_schema ORDER BY name"
    assert run_sql(tmp_path / "old.db", sql) == run_sql(tmp_path / "new.db", sql)
