"""Random histories over a fleet and two robots, in which nothing is lost and no purge is undone.

Each write has a word of its own, such as "mark17x", so an export shows which writes a store has.
`ROBOTMEM_TEST_SEEDS=200` runs more histories.
"""

import itertools
import json
import math
import os
import random
import re
from collections import Counter
from contextlib import suppress
from uuid import UUID

import pytest

from tests.contract.syncing import everything
from tests.datasets.sources import CAMERAS, lerobot, trajectories

pytestmark = pytest.mark.slow

SEEDS = range(int(os.environ.get("ROBOTMEM_TEST_SEEDS", "2")))
STEPS = 70
EDITIONS = [(), CAMERAS[:1], CAMERAS[1:], CAMERAS]
# Every store learns these again and again. Nobody edits or purges them, so they can be counted.
COMMON = ["the ramp is slippery", "the left drawer sticks"]


class Interrupted(Exception):
    pass


@pytest.fixture(scope="module")
def data_sets(tmp_path_factory):
    return {each: lerobot(tmp_path_factory.mktemp("set"), "v3.0", each) for each in EDITIONS}


class Contents:
    """What a store holds: its marks and UUIDs, and the subject of each memory."""

    def __init__(self, memory):
        lines = everything(memory)
        self.records = [r for r in map(json.loads, lines) if r["kind"] == "memory"]
        self.subjects = {record["uuid"]: subject_of(record) for record in self.records}
        self.marks = {*re.findall(r"mark\d+x", "".join(lines)), *self.subjects}


def subject_of(record):
    """What a purge of this memory is about, in whichever store it was made."""
    if record["key"]:
        return record["collection"], record["key"]
    return record["session_id"] if record.get("perception_type") == "procedural" else record["uuid"]


class History:
    def __init__(self, chance, open_memory, db, folder, clock, data_sets):
        self.chance, self.clock, self.data_sets = chance, clock, data_sets
        self.open = lambda address: open_memory(address, embedder=None, index=False, durable=False)
        self.paths = (str(folder / f"{n}.db") for n in itertools.count())
        self.addresses = [db, next(self.paths), next(self.paths)]
        self.stores = [self.open(address) for address in self.addresses]
        self.step, self.numbers, self.exports = 0, itertools.count(), []
        # By mark: its subjects, and the step from which on a purge of one may take it along.
        self.written = {}
        self.lessons, self.cameras = Counter(), {}
        # The last step at which each subject was purged, and what each store has purged.
        self.purged_at, self.purged = {}, [set(), set(), set()]
        self.in_fleet = set()

    def run(self):
        for robot in (1, 2):
            self.sync_with(robot, self.addresses[0])
        actions = [self.learn, self.episode, self.key, self.edit, self.forget, self.prune] * 3
        actions += [self.sync] * 9 + [self.purge, self.purge, self.erase, self.detour, self.copy]
        actions += [self.import_set, self.import_set, self.export, self.import_export]
        for self.step in range(STEPS):
            self.clock.advance(days=1)
            action, who = self.chance.choice(actions), self.chance.choice([0, 1, 1, 2, 2])
            print(self.step, who, action.__name__)
            action(who)
            if action in (self.sync, self.import_set, self.import_export):
                self.check_so_far({0, who})

    def mark(self):
        return f"mark{next(self.numbers)}x"

    def note(self, store, marks, *results, is_new_value=False):
        subjects = {subject_of(store.get(each["memory_id"])) for each in results}
        for mark in marks:
            print("   ", mark, subjects)
            self.written[mark] = subjects, self.step if is_new_value else 0

    def owner(self):
        collection = self.chance.choice(["default", "default", "guest"])
        return {"user": self.chance.choice(["alice", "bob"])}, collection

    def any_memory(self, who, keys=True):
        found = [
            memory
            for collection in ("default", "guest")
            for memory in self.stores[who].recall("*", 1000, collection=collection)["memories"]
            if memory["content"] not in COMMON and (keys or not memory["key"])
        ]
        return self.chance.choice(found)["id"] if found else None

    def learn(self, who):
        store, mark, (context, collection) = self.stores[who], self.mark(), self.owner()
        self.note(store, [mark], store.learn(f"{mark} is full", context, collection=collection))

    def episode(self, who):
        store, (context, _) = self.stores[who], self.owner()
        trip, scan, cause = (self.mark() for _ in range(3))
        lesson = self.chance.choice(COMMON)
        with store.session({"trip": trip}) as episode:
            saved = episode.save_perception(f"scan {scan}", data=[self.step], context=context)
            episode.learn(lesson)
            pair = [  # The end of the episode merges them.
                episode.learn(text, context)
                for text in (f"lid {self.step} slips", f"lid {self.step} slips because of {cause}")
            ]
        self.lessons[lesson] += 1
        self.note(store, [trip])
        self.note(store, [scan], saved)
        assert store.get(pair[0]["memory_id"])["status"] == "merged"
        self.note(store, [cause, *(store.get(each["memory_id"])["uuid"] for each in pair)], *pair)

    def key(self, who):
        store, mark, (context, collection) = self.stores[who], self.mark(), self.owner()
        learned = store.learn(f"the cart is at {mark}", context, collection=collection, key="cart")
        self.note(store, [mark], learned, is_new_value=True)

    def edit(self, who):
        if memory_id := self.any_memory(who, keys=False):
            store, mark = self.stores[who], self.mark()
            self.note(store, [mark], store.update(memory_id, f"now {mark}"))

    def forget(self, who):
        if memory_id := self.any_memory(who):
            store, mark = self.stores[who], self.mark()
            self.note(store, [mark], store.forget(memory_id, mark))

    def purge(self, who):
        if memory_id := self.any_memory(who):
            self.purge_by(who, memory_id)

    def erase(self, who):
        context, collection = self.owner()
        whole = {"collection": collection} if collection == "guest" else {}
        self.purge_by(who, **whole or {"context_filter": context})
        # The fleet repeats it on what this store has pruned, or has never had.
        for record in Contents(self.stores[0]).records if who else ():
            versions = [record, *record["history"]]
            is_theirs = whole or any(each["context"] == context for each in versions)
            if is_theirs and record["collection"] == collection:
                self.purged_at[subject_of(record)] = self.step

    def purge_by(self, who, *ids, **scope):
        before = Contents(self.stores[who])
        self.stores[who].purge(*ids, **scope)
        after = Contents(self.stores[who])
        gone = before.subjects.keys() - after.subjects.keys()
        print("   ", ids, scope, gone, before.marks - after.marks)
        self.purged_at |= {before.subjects[uuid]: self.step for uuid in gone}
        self.purged[who] |= before.marks - after.marks

    def import_set(self, who):
        cameras = self.chance.choice(EDITIONS)
        print("   ", cameras)
        self.stores[who].import_(self.data_sets[cameras])
        for record in Contents(self.stores[who]).records:
            if record["perception_type"] == "procedural":
                self.cameras.setdefault(record["session_id"], set()).update(cameras)

    def export(self, who):
        self.exports.append(self.stores[who].export(f"{next(self.paths)}.jsonl")["path"])

    def import_export(self, who):
        if self.exports:
            self.stores[who].import_(self.chance.choice(self.exports))

    def prune(self, who):
        """A robot's. To prune the fleet is to ask for its records to go."""
        pruned = self.stores[who or 1].prune(older_than=f"{self.chance.choice([1, 1, 9])}d")
        print("   ", pruned["memories"], pruned["sessions"])

    def sync(self, who):
        who = who or self.chance.choice([0, 1, 2])
        others = [0, 0, 0, 3 - who] if who else [1, 2]
        self.sync_with(who, self.addresses[self.chance.choice(others)])

    def sync_with(self, who, address):
        """One in three breaks off, after some record or before some transaction."""
        limit = self.chance.choice([self.chance.randrange(12), math.inf, math.inf])
        moments = itertools.count()
        direction = self.chance.choice(["both", "both", "push", "pull"])
        payloads = self.chance.random() < 0.8
        print("   ", who, address, direction, payloads, limit)

        def tick(*_):
            if next(moments) >= limit:
                raise Interrupted

        with pytest.MonkeyPatch.context() as patch, suppress(Interrupted):
            if self.chance.random() < 0.5:
                for kind in {type(store._runtime.store) for store in self.stores}:
                    patch.setattr(kind, "write", failing(kind.write, tick))
                options = {}
            else:
                options = {"progress": tick}
            self.stores[who].sync(address, direction=direction, payloads=payloads, **options)

    def detour(self, who):
        """A robot's records reach a store that is not the fleet, and that is then lost."""
        who, stray = who or 1, next(self.paths)
        way = self.chance.choice(["copy", "push", "pull"])
        if way == "copy":
            self.stores[who].copy_to(stray)
        elif way == "push":
            self.stores[who].sync(stray, direction="push")
        else:
            self.open(stray).sync(self.addresses[who], direction="pull")

    def copy(self, who):
        """A robot goes on with a copy of its store."""
        who, address = who or 2, next(self.paths)
        getattr(self.stores[who], self.chance.choice(["copy_to", "backup"]))(address)
        self.addresses[who], self.stores[who] = address, self.open(address)

    def owed(self, marks):
        """Those that no purge accounts for."""
        return {
            mark
            for mark in (marks & self.written.keys()) - set().union(*self.purged)
            if all(self.purged_at.get(s, -1) < self.written[mark][1] for s in self.written[mark][0])
        }

    def check_so_far(self, stores):
        contents = {who: Contents(self.stores[who]) for who in stores}
        for who, held in contents.items():
            returned = self.purged[who] & held.marks
            assert not returned, "what was purged has returned"
        assert not self.owed(self.in_fleet - contents[0].marks), "it has left the fleet"
        self.in_fleet = contents[0].marks

    def check_the_end(self):
        fleet, *robots = self.stores
        for robot in robots * 2:
            robot.sync(self.addresses[0])
        self.purged = [set().union(*self.purged)] * 3
        self.check_so_far({0, 1, 2})
        assert not self.owed(self.written.keys() - self.in_fleet), "it never reached the fleet"
        active = fleet.recall("*", 1000)["memories"]
        seen = {m["content"]: m["times_seen"] for m in active if m["content"] in COMMON}
        assert seen == self.lessons
        records = Contents(fleet).records
        assert all(record["data"] for record in records if record["perception_type"])
        episodes = Counter(r["session_id"] for r in records if r["perception_type"] == "procedural")
        assert episodes == dict.fromkeys(self.cameras.keys() - self.purged_at.keys(), 1)
        for each in trajectories(fleet):
            assert self.cameras[each["session_id"]] == cameras_in(each["data"])
        for store in self.stores:
            assert store.check()["problems"] == []


def cameras_in(data):
    return {camera for camera in CAMERAS if camera.rpartition(".")[2] in repr(data)}


def failing(write, tick):
    def write_unless_interrupted(*arguments, **options):
        tick()
        return write(*arguments, **options)

    return write_unless_interrupted


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_is_lost_and_nothing_purged_returns(
    seed, db, open_memory, clock, tmp_path, data_sets, monkeypatch
):
    # Small transactions, so that an interruption leaves a part of a sync behind.
    monkeypatch.setattr("robotmem.calls.intake._BATCH_ITEMS", 4)
    names = random.Random(seed)
    monkeypatch.setattr("uuid.uuid4", lambda: UUID(int=names.getrandbits(128), version=4))
    history = History(random.Random(seed), open_memory, db, tmp_path, clock, data_sets)
    history.run()
    history.check_the_end()
