"""The PostgreSQL server that tests may use, and stores on it."""

import os
import uuid
from contextlib import contextmanager

import pytest

VARIABLE = "ROBOTMEM_TEST_POSTGRES"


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
