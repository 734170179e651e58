"""The PostgreSQL server that tests may use, and stores on it."""

import os
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

VARIABLE = "ROBOTMEM_TEST_POSTGRES"
SCRIPT = Path(__file__).parents[2] / "scripts" / "postgres.py"


def server_url():
    pytest.importorskip("psycopg", reason="needs the [postgres] extra")
    if not os.environ.get(VARIABLE):
        pytest.skip(f"needs PostgreSQL: export {VARIABLE}=$(python scripts/postgres.py start)")
    return os.environ[VARIABLE]


def with_option(url, option):
    return f"{url}{'&' if '?' in url else '?'}{option}"


def administer(url, *statements):
    """Runs each statement as the server's owner, and returns the rows of the last."""
    import psycopg

    with psycopg.connect(url, autocommit=True) as db:
        cursors = [db.execute(statement) for statement in statements]
        return cursors[-1].fetchall() if cursors[-1].description else None


@contextmanager
def new_stores():
    """Makes URLs of schemas that do not exist yet, and drops them at the end."""
    url, schemas = server_url(), []

    def new_url():
        schemas.append(f"test_{uuid.uuid4().hex}")
        return with_option(url, f"schema={schemas[-1]}")

    try:
        yield new_url
    finally:
        if schemas:
            administer(url, *(f"DROP SCHEMA IF EXISTS {schema} CASCADE" for schema in schemas))


def schema_of(url):
    return url.rpartition("schema=")[2]


def wait_for_a_blocked_writer(url):
    """Until some client of the store at `url` waits for a lock."""
    blocked = f"""SELECT 1 FROM pg_locks waiting JOIN pg_locks held USING (pid)
        WHERE NOT waiting.granted AND held.relation = '{schema_of(url)}.receipts'::regclass
        OR NOT waiting.granted AND waiting.objid = '{schema_of(url)}.store'::regclass"""
    deadline = time.monotonic() + 30
    while not administer(server_url(), blocked):
        assert time.monotonic() < deadline, "Expected a writer to wait, found none."
        time.sleep(0.02)


class OwnServer:
    """A new server, for a test that stops it."""

    def __enter__(self):
        # Not under tmp_path, which the server's user may be unable to enter.
        self._folder = tempfile.TemporaryDirectory()
        self.data = Path(self._folder.name, "server", "data")
        self.url = self.do("start")
        return self

    def __exit__(self, *_):
        self.do("crash")
        self._folder.cleanup()

    def do(self, action):
        command = [sys.executable, SCRIPT, action, "--dir", self._folder.name, "--no-fsync"]
        return subprocess.check_output(command, text=True).strip()
