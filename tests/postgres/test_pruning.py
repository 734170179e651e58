"""A transaction that is older than a deletion keeps the deleted rows on disk."""

import threading
from contextlib import contextmanager

import pytest

from robotmem import RobotMemWarning
from tests.contract.test_prune import record, runs
from tests.postgres.server import server_url


@contextmanager
def older_transaction():
    import psycopg

    with psycopg.connect(server_url()) as other:
        other.execute("SELECT pg_current_xact_id()")
        yield other


def fill(memory, clock):
    for number in range(30):
        record(memory, clock, number, 200_000)


def test_prune_waits_for_one_that_starts_meanwhile(memory, clock, monkeypatch):
    from robotmem.store.sql.pruner import Pruner

    fill(memory, clock)
    delete = Pruner.delete
    with older_transaction() as other:
        other.rollback()
        ending = threading.Timer(1, other.rollback)

        def delete_under_it(*arguments):
            monkeypatch.setattr(Pruner, "delete", delete)
            other.execute("SELECT pg_current_xact_id()")
            ending.start()
            return delete(*arguments)

        monkeypatch.setattr(Pruner, "delete", delete_under_it)
        assert memory.prune(max_bytes=4e6)["reached"]
        ending.join()
    assert len(runs(memory)) >= 12


def test_prune_does_not_go_by_a_size_that_one_holds_up(open_memory, clock):
    memory = open_memory()
    fill(memory, clock)
    hasty = open_memory(timeout=0.5)
    with older_transaction():
        for _ in range(3):
            with pytest.warns(RobotMemWarning, match="could not be given back"):
                assert not hasty.prune(max_bytes=4e6)["reached"]
    assert len(runs(memory)) >= 12
    assert memory.prune(max_bytes=4e6)["reached"]
    assert len(runs(memory)) >= 12
