"""A server of our own is stopped, crashed and restored under its clients."""

import multiprocessing
import subprocess
import time
from collections import Counter

import pytest

from robotmem import RobotMemory, StorageError
from scripts.postgres import find_programs
from tests.contract.syncing import everything, texts
from tests.doubles import WordEmbedder
from tests.postgres.server import administer, schema_of, server_url, with_option

pytestmark = pytest.mark.slow

CLIENTS = 16


def work(url, number, steps, stop, reports):
    """Any error ends the process, which fails the test."""
    acknowledged = []
    with RobotMemory(url, embedder=WordEmbedder(), timeout=120) as robot:
        session_id = robot.start_session()["session_id"]
        while not stop.is_set():
            own, shared = (
                f"probe r{number}s{len(acknowledged)}",
                f"shelf {steps[number] % 5} is full",
            )
            saved = robot.save_perception(own, data=[number], session_id=session_id)
            acknowledged.append((saved["memory_id"], own))
            acknowledged.append((robot.learn(shared, session_id=session_id)["memory_id"], shared))
            assert own in [found["content"] for found in robot.recall(own, 10)["memories"]]
            steps[number] += 1
    reports.put(acknowledged)


def test_16_clients_lose_and_double_nothing_while_the_server_restarts(own_server):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["robotmem.api.memory", "robotmem.store.postgres.store"])
    steps, stop, reports = processes.Array("i", CLIENTS), processes.Event(), processes.Queue()
    clients = [
        processes.Process(target=work, args=(own_server.url, n, steps, stop, reports), daemon=True)
        for n in range(CLIENTS)
    ]

    def let_all_work():
        before = list(steps)
        while any(now < then + 2 for now, then in zip(steps, before, strict=True)):
            assert all(client.is_alive() for client in clients)
            time.sleep(0.05)

    try:
        for client in clients:
            client.start()
        for action in ("crash", "stop", "crash"):
            let_all_work()
            own_server.do(action)
            own_server.do("start")
        let_all_work()
        stop.set()
        acknowledged = Counter(write for _ in clients for write in reports.get(timeout=120))
    finally:
        for client in filter(multiprocessing.process.BaseProcess.is_alive, clients):
            client.kill()

    with RobotMemory(own_server.url, embedder=WordEmbedder()) as fleet:
        stored = fleet.recall("*", 100_000)["memories"]
        assert {(m["id"], m["content"]): m["times_seen"] for m in stored} == acknowledged
        assert len({m["content"] for m in stored}) == len(stored)
        assert fleet.check()["problems"] == []


def test_an_index_forgets_what_a_crash_took_from_a_store_that_is_not_durable(
    own_server, open_memory
):
    administer(
        own_server.url, "ALTER SYSTEM SET wal_writer_delay = '10s'", "SELECT pg_reload_conf()"
    )
    with open_memory(own_server.url) as first:
        first.learn("the door sticks")
    with open_memory(own_server.url, durable=False) as robot:
        robot.learn("the red mug slips")
        robot.wait_until_ready()
        own_server.do("crash")
        own_server.do("start")
        robot.learn_many([{"insight": "the lid is loose"}, {"insight": "the bin is full"}])
        assert robot.count({"$type": "fact"}) == robot.count() >= 3
        assert robot.recall("lid", 1)["memories"][0]["content"] == "the lid is loose"


def test_a_standby_serves_recalls(own_server, open_memory):
    with open_memory(own_server.url) as robot:
        robot.learn("the red mug slips")
    own_server.do("stop")
    (own_server.data / "standby.signal").touch()
    with open_memory(own_server.do("start")) as reader:
        assert reader.recall("mug")["total"] == 1
        with pytest.raises(StorageError, match="primary"):
            reader.learn("the door sticks")


def test_a_dump_restored_to_a_younger_server_goes_on_syncing(db, own_server, open_memory, tmp_path):
    # Transaction ids far above any that the new server has given out.
    administer(
        server_url(),
        "SET synchronous_commit = off",
        "DO $$ BEGIN FOR n IN 1..2000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$",
    )
    robot = open_memory(tmp_path / "robot.db")
    robot.learn("the door sticks", {"force": 1.0})
    robot.sync(db)

    programs, schema = find_programs(), schema_of(db)
    dump = subprocess.check_output([programs / "pg_dump", "-Fc", "-n", schema, server_url()])
    administer(own_server.url, "CREATE EXTENSION vector")
    restore = [programs / "pg_restore", "--no-owner", "-1", "-d", own_server.url]
    subprocess.run(restore, input=dump, check=True)

    moved = with_option(own_server.url, f"schema={schema}")
    with open_memory(moved, read_only=True) as reader, open_memory(moved) as fleet:
        reader.wait_until_ready()
        fleet.learn("the red mug slips")
        assert reader.recall("mug", 1)["memories"][0]["content"] == "the red mug slips"
        assert robot.sync(moved)["received"]["memories_added"] == 1
        assert everything(robot) == everything(fleet)

        subprocess.run([*restore, "--clean"], input=dump, check=True)
        assert texts(reader) == ["the door sticks"]
        assert reader.count({"$type": "fact"}) == 1
        assert robot.sync(moved)["sent"]["memories_added"] == 1
