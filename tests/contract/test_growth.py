"""A call costs what its job does, however long the history of the memories that it meets.

Work is counted: statements and rows on each backend, and the steps that SQLite takes for them.
"""

from collections import Counter
from datetime import timedelta

import apsw
import numpy as np
import pytest

from robotmem.calls import related
from robotmem.cli import main
from robotmem.store.sqlite.connection import SqliteConnection
from tests.contract.syncing import everything

SHORT, LONG = 10, 150
LESSON, NOTE, KEY = 1, 2, 3


@pytest.fixture
def work(monkeypatch, db):
    """Runs a call, and returns what the databases did for it."""
    done = Counter()
    connections = [SqliteConnection]
    if db.startswith("postgres"):
        from robotmem.store.postgres.connection import PostgresConnection

        connections = [PostgresConnection]

    def note_steps(statement):
        # The keyword index merges its parts now and then, in statements of its own.
        if "stmt_status" in statement and "'main'." not in statement["sql"]:
            done.update(steps=statement["stmt_status"]["SQLITE_STMTSTATUS_VM_STEP"])

    def counting(rows):
        def counted(connection, sql, parameters=()):
            if isinstance(connection, SqliteConnection):
                connection._db.trace_v2(
                    apsw.SQLITE_TRACE_STMT | apsw.SQLITE_TRACE_PROFILE, note_steps
                )
            found = rows(connection, sql, parameters)
            done.update(statements=1, rows=len(found))
            done.update(bytes=sum(len(v) for row in found for v in row if isinstance(v, bytes)))
            return found

        return counted

    def measure(call, *arguments):
        done.clear()
        with monkeypatch.context() as patch:
            for connection in connections:
                patch.setattr(connection, "rows", counting(connection.rows))
            call(*arguments)
        return done.copy()

    return measure


class Fleet:
    """A robot and a hub in step, with a much-seen lesson, a much-edited note and busy keys."""

    def __init__(self, open_memory, new_db, clock):
        self.clock, self.hub_db, self.turn = clock, new_db(), 0
        self.robot = open_memory(index=False, durable=False)
        self.hub = open_memory(self.hub_db, index=False, durable=False)
        self.see()
        self.robot.learn("the shelf holds spare parts")
        with self.robot.session() as self.first:
            self.first.learn("battery is full", key="battery")

    def tick(self):
        self.clock.advance(seconds=1)
        self.turn += 1
        return self.turn

    def see(self, memory=None):
        self.tick()
        (memory or self.robot).learn("grip the cup gently")

    def edit(self, memory=None):
        (memory or self.robot).update(NOTE, f"the shelf holds {self.tick()} spare parts")

    def read_battery(self, memory=None):
        (memory or self.robot).learn(f"battery is at {self.tick()} units", key="battery")

    def swing_door(self):
        for state in ("open", "shut"):
            self.tick()
            self.robot.learn(f"the door is {state}", key="door")

    def sync(self, **options):
        self.robot.sync(self.hub_db, **options)

    def live(self, turns):
        for _ in range(turns):
            self.see(), self.edit(), self.read_battery(), self.swing_door()
        self.sync()

    def episode(self):
        with self.robot.session() as episode:
            episode.learn("grip the cup gently")
            episode.learn(f"battery is at {self.tick()} units", key="battery")


def on_both(change):
    return lambda fleet: (change(fleet, fleet.hub), change(fleet), fleet.sync())


CALLS = {
    "sync after a recall": lambda f: (f.tick(), f.robot.recall("cup shelf battery"), f.sync()),
    "sync after a sighting": lambda f: (f.see(), f.sync()),
    "sync after an update": lambda f: (f.edit(), f.sync()),
    "sync after a value": lambda f: (f.read_battery(), f.sync()),
    "sync after a value that came before": lambda f: (f.swing_door(), f.sync()),
    "push after a value": lambda f: (f.read_battery(), f.sync(direction="push")),
    "sync after sightings on both sides": on_both(Fleet.see),
    "sync after updates on both sides": on_both(Fleet.edit),
    "sync after values on both sides": on_both(Fleet.read_battery),
    "forget, restore and sync": lambda f: (
        f.robot.forget(NOTE, "wrong"),
        f.robot.restore(NOTE),
        f.sync(),
    ),
    # Not of the lesson, whose result has the time of each of its sightings.
    "get": lambda f: [f.robot.get(memory_id) for memory_id in (NOTE, KEY)],
    "an episode": Fleet.episode,
    "a replay": lambda f: f.robot.recall(session_id=f.first.session_id),
    "a recall of the past": lambda f: f.robot.recall(
        "cup shelf battery", until=f.clock() - timedelta(seconds=9)
    ),
}


@pytest.mark.slow
def test_no_call_costs_more_for_a_longer_history(open_memory, new_db, clock, work):
    fleet, costs = Fleet(open_memory, new_db, clock), []
    for turns in (SHORT, LONG):
        fleet.live(turns)
        costs.append({name: work(call, fleet) for name, call in CALLS.items()})
    grown = {
        (name, kind): (before[kind], after[kind])
        for (name, before), after in zip(costs[0].items(), costs[1].values(), strict=True)
        for kind in ("statements", "rows", "steps")
        if after[kind] > before[kind] + (LONG if kind == "steps" else 10)
    }
    assert grown == {}
    cost, times = work(fleet.robot.get, LESSON), fleet.robot.get(LESSON)["seen_at"]
    assert cost["rows"] - len(times) < 10 > cost["statements"]
    fleet.sync()
    assert everything(fleet.robot) == everything(fleet.hub)


def test_a_reworded_perception_is_synced_without_reading_its_data(open_memory, new_db, work):
    robot, hub_db = open_memory(), new_db()
    data = {"frames": np.random.default_rng(0).random(100_000)}
    memory_id = robot.save_perception("a wrist camera", data=data)["memory_id"]
    robot.sync(hub_db)
    robot.update(memory_id, "the left wrist camera")
    assert work(robot.sync, hub_db)["bytes"] < data["frames"].nbytes / 10
    assert everything(robot) == everything(open_memory(hub_db))


@pytest.mark.slow
def test_a_command_costs_no_more_in_a_larger_store(open_memory, db, work, monkeypatch):
    monkeypatch.setenv("ROBOTMEM_MODEL", "none")
    monkeypatch.setattr(related, "_LATEST", SHORT)  # So that both stores are past this bound.
    memory, costs = open_memory(embedder=None, index=False), []
    for count in (SHORT, 10 * LONG):
        memory.learn_many({"insight": f"bin {count} holds part {n}"} for n in range(count))
        costs.append(work(main, ["--db", db, "learn", f"mind step {count}"]))
    assert costs[1]["steps"] + costs[1]["rows"] < costs[0]["steps"] + costs[0]["rows"] + 10 * LONG
