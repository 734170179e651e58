"""Three stores change at random and sync in random order."""

import itertools
import random
from uuid import UUID

import pytest

from robotmem import NotFoundError, ValidationError
from tests.contract.syncing import NOTHING, everything
from tests.doubles import Clock

pytestmark = pytest.mark.slow

# Few, so that stores often learn the same. Some are rewordings, and some add a cause.
LESSONS = [
    "the red mug slips at 12 N",
    "The red mug slips at 12 N.",
    "the red mug slips at 12 N because it is wet",
    "the red mug slips at 14 N",
    "the left drawer sticks",
    "the left drawer sticks because it is bent",
]
LABELS = [{}] * 4 + [{"tags": ["ours"]}, {"confidence": 0.99}, {"category": "gotcha"}]


class Interrupted(Exception):
    pass


class Robot:
    def __init__(self, open_memory, db, chance):
        self.db, self.chance, self.clock = db, chance, Clock()
        self.memory = open_memory(db, clock=self.clock, durable=False)
        self.written = set()

    def act(self):
        # Clocks differ, and often stand still, so that events tie.
        self.clock.advance(seconds=self.chance.choice([0, 0, 1, 60, 100_000]))
        if self.chance.random() < 0.1:  # They also lose their time, run ahead, and are set again.
            self.clock.now = self.clock.now.replace(self.chance.choice([1970, 2026, 2026, 2037]))
        steps = [self.learn] * 5 + [self.perceive, self.start, self.end, self.recall]
        steps += [self.update, self.update, self.forget, self.restore, self.purge]
        try:
            self.chance.choice(steps)()
        except NotFoundError:
            pass  # It picked an id that nothing has.
        except ValidationError as error:
            assert "Restore it first" in str(error)  # noqa: PT017

    def learn(self):
        text, labels = self.chance.choice(LESSONS), self.chance.choice(LABELS)
        learned = self.memory.learn(text, session_id=self.session(), **labels)
        if learned["status"] == "created":
            self.note(learned, text)

    def perceive(self):
        data = [self.chance.random()]
        self.note(self.memory.save_perception("scan", data=data, session_id=self.session()), "scan")

    def start(self):
        self.memory.start_session()

    def end(self):
        if session_id := self.session():
            self.memory.end_session(session_id, self.chance.random())

    def recall(self):
        self.memory.recall("mug", 2)

    def update(self):
        text = self.chance.choice(LESSONS)
        self.note(self.memory.update(self.any_id(), text), text)

    def forget(self):
        self.memory.forget(self.any_id(), self.chance.choice(["wrong", "stale"]))

    def restore(self):
        self.memory.restore(self.any_id())

    def purge(self):
        if self.chance.random() < 0.4:
            self.memory.purge(self.any_id())

    def sync(self, other):
        steps = itertools.count(self.chance.choice([1, 3, 10, 1000, 1000, 1000]), -1)

        def progress(done, total):
            if not next(steps):
                raise Interrupted

        try:
            self.memory.sync(other.db, progress=progress)
        except Interrupted:
            return

    def session(self):
        sessions = [s["session_id"] for s in self.memory.sessions(status="open")]
        return self.chance.choice([None, *sessions, *sessions])

    def any_id(self):
        return self.chance.randint(1, 8)

    def note(self, result, text):
        self.written.add((self.memory.get(result["memory_id"])["uuid"], text))


@pytest.mark.parametrize("seed", range(8))
def test_three_stores_end_up_equal_and_keep_every_version(
    seed, db, open_memory, tmp_path, monkeypatch
):
    # Small transactions, so that an interruption leaves a part of a sync behind.
    monkeypatch.setattr("robotmem.calls.intake._BATCH_ITEMS", 3)
    chance = random.Random(seed)
    monkeypatch.setattr("uuid.uuid4", lambda: UUID(int=chance.getrandbits(128), version=4))
    places = [db, str(tmp_path / "a.db"), str(tmp_path / "b.db")]
    robots = [Robot(open_memory, place, chance) for place in places]
    for _ in range(90):
        robot, other = chance.sample(robots, 2)
        if chance.random() < 0.15:
            robot.sync(other)
        else:
            robot.act()

    # Each robot syncs for itself, which saves its latest accesses.
    ring = list(zip(robots, robots[1:] + robots[:1], strict=True))
    for _ in range(3):
        synced = [one.memory.sync(other.db) for one, other in chance.sample(ring, 3)]
    assert synced == [{"sent": NOTHING, "received": NOTHING}] * 3

    first, *others = (everything(robot.memory) for robot in robots)
    assert others == [first, first]
    for robot in robots:
        assert robot.memory.check()["problems"] == []
        for uuid, text in robot.written:
            (line,) = (line for line in first if f'"uuid":"{uuid}"' in line[:70])
            assert line.startswith('{"kind":"purged"') or f'"content":"{text}"' in line
    first, *others = (
        sorted(found["uuid"] for found in robot.memory.recall("mug", 1000)["memories"])
        for robot in robots
    )
    assert others == [first, first]
