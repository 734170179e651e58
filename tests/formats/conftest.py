import shutil

import pytest

from tests.formats.make import FOLDER
from tests.postgres.server import administer, new_stores, schema_of, server_url


@pytest.fixture(
    params=sorted(f.name for f in FOLDER.glob("format-*") if f.suffix in (".db", ".sql"))
)
def kept(request):
    """A store as a released robotmem left it."""
    return FOLDER / request.param


@pytest.fixture
def old_db(kept, tmp_path):
    if kept.suffix == ".db":
        yield str(shutil.copyfile(kept, tmp_path / "old.db"))
        return
    with new_stores() as new_url:
        url = new_url()
        administer(server_url(), "CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
        administer(server_url(), kept.read_text("utf-8").replace("released_store", schema_of(url)))
        yield url
