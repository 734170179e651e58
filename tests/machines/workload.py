"""Random calls with a ledger of what was promised, and the audit of a store against ledgers."""

import base64
import json
import os
import random
import tempfile
import zlib
from collections import Counter, defaultdict
from pathlib import Path

from robotmem import RobotMemory
from robotmem.core.payloads import decode_payload
from tests.doubles import WordEmbedder

SHARED_LESSONS = 100
ACKNOWLEDGED = "acknowledged"
_SHARED = "shared"
_WORDS = ["grasp", "push", "slide", "cup", "bolt", "drawer", "杯子", "抓取", "slipped", "held"]


def open_store(path, **options):
    return RobotMemory(path, **{"embedder": WordEmbedder(dimension=32)} | options)


class FileLedger:
    """Each entry is one unbuffered write, so a kill loses none."""

    def __init__(self, path):
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def append(self, entry):
        os.write(self._descriptor, json.dumps(entry).encode() + b"\n")


def read_ledger(path):
    return [json.loads(line) for line in Path(path).read_bytes().split(b"\n")[:-1]]


class Worker:
    """Before a write it notes the states that will follow, and after it that the call returned.

    Each of its memories and sessions has a key of its own in the context. All workers also learn
    the same few shared lessons.
    """

    def __init__(self, memory, name, ledger):
        self.memory = memory
        self._name = name
        self._ledger = ledger
        self._random = random.Random(name)
        self._keys = 0
        self._states = {}
        self._facts = {}
        self._session = None

    def step(self):
        """Makes one call, and returns its kind."""
        weights = {
            self._learn: 25,
            self._learn_shared: 10,
            self._learn_many: 3,
            self._perceive: 10,
            self._start_or_end_session: 6,
        }
        if self._facts:
            weights |= {self._recall: 25, self._get: 8, self._update: 7, self._hide_or_restore: 6}
            weights[self._purge] = 0.2
        (call,) = self._random.choices(list(weights), list(weights.values()))
        call()
        return call.__name__.lstrip("_")

    def run(self, calls):
        for _ in range(calls):
            self.step()

    def _write(self, states, call, *arguments, **options):
        self._ledger.append(states)
        result = call(*arguments, **options)
        self._ledger.append(ACKNOWLEDGED)
        self._states |= states
        return result

    def _new_key(self):
        self._keys += 1
        return f"{self._name}/{self._keys}"

    def _text(self):
        return f"{' '.join(self._random.sample(_WORDS, 4))} at {self._random.randrange(1000)} mm"

    def _lesson(self):
        session_id = self._session and self._session[1]
        key, text = self._new_key(), self._text()
        lesson = {"insight": text, "context": {"key": key}, "session_id": session_id}
        return key, lesson, [text, "active", 1, None]

    def _some_fact(self):
        key = self._random.choice(list(self._facts))
        return key, self._facts[key], self._states[key]

    def _learn(self):
        key, lesson, state = self._lesson()
        self._facts[key] = self._write({key: state}, self.memory.learn, **lesson)["memory_id"]

    def _learn_many(self):
        keys, lessons, states = zip(*(self._lesson() for _ in range(5)), strict=True)
        learned = self._write(dict(zip(keys, states, strict=True)), self.memory.learn_many, lessons)
        self._facts |= {key: one["memory_id"] for key, one in zip(keys, learned, strict=True)}

    def _learn_shared(self):
        text = f"joint {self._random.randrange(SHARED_LESSONS)} overheats"
        self._write({_SHARED: text}, self.memory.learn, text)

    def _perceive(self):
        key, text = self._new_key(), self._text()
        data = self._random.randbytes(self._random.choice([10, 1000, 20_000]))
        states = {key: [text, "active", 1, zlib.crc32(data)]}
        self._write(states, self.memory.save_perception, text, data=data, context={"key": key})

    def _start_or_end_session(self):
        if self._session:
            key, session_id = self._session
            self._write({key: "ended"}, self.memory.end_session, session_id, 1.0)
            self._session = None
        else:
            key = self._new_key()
            started = self._write({key: "open"}, self.memory.start_session, {"key": key})
            self._session = key, started["session_id"]

    def _update(self):
        key, memory_id, state = self._some_fact()
        if state[1] == "forgotten":
            self._get()
        else:
            text = self._text()
            self._write({key: [text, *state[1:]]}, self.memory.update, memory_id, text)

    def _hide_or_restore(self):
        key, memory_id, (text, status, *rest) = self._some_fact()
        if status == "active":
            self._write({key: [text, "forgotten", *rest]}, self.memory.forget, memory_id, "wrong")
        else:
            self._write({key: [text, "active", *rest]}, self.memory.restore, memory_id)

    def _purge(self):
        key, memory_id, _ = self._some_fact()
        self._write({key: None}, self.memory.purge, memory_id)
        del self._facts[key]

    def _recall(self):
        key, memory_id, (text, status, *_) = self._some_fact()
        found = self.memory.recall(text, context_filter={"key": key})["memories"]
        expected = [(memory_id, text)] if status == "active" else []
        assert [(one["id"], one["content"]) for one in found] == expected

    def _get(self):
        _, memory_id, state = self._some_fact()
        found = self.memory.get(memory_id)
        assert [found["content"], found["status"]] == state[:2]


def work_until_killed(path, name, working):
    worker = Worker(open_store(path), name, FileLedger(path.parent / f"{name}.ledger"))
    worker.run(3)
    working.release()
    worker.run(10**9)


def audit(memory, ledgers):
    """What is wrong with a store: "lost", "doubled" or "unsound", each with what it concerns.

    `ledgers` has each worker's entries by its name. A write that was begun and not acknowledged
    may be there or not, but only whole.
    """
    stored, sightings, faults = _contents(memory)
    faults += [("unsound", problem) for problem in memory.check()["problems"]]
    least, most = Counter(), Counter()
    for name, entries in ledgers.items():
        promised, begun = {}, {}
        for entry in entries:
            if entry != ACKNOWLEDGED:
                begun = dict(entry)
                most[begun.get(_SHARED)] += 1
            else:
                least[begun.get(_SHARED)] += 1
                promised |= begun
                begun = {}
        found = stored.pop(name, {})
        if _differences(found, promised | begun):
            faults += [("lost", key) for key in _differences(found, promised)]
    faults += [("doubled", name) for name in stored]
    for text in (most.keys() | sightings.keys()) - {None}:
        if not least[text] <= sightings[text] <= most[text]:
            faults.append(("lost" if sightings[text] < least[text] else "doubled", text))
    return faults


def _differences(found, expected):
    keys = (found.keys() | expected.keys()) - {_SHARED}
    return [key for key in keys if found.get(key) != expected.get(key)]


def _contents(memory):
    stored, sightings, faults = defaultdict(dict), Counter(), []
    with tempfile.TemporaryDirectory() as folder:
        export = Path(memory.export(Path(folder, "all.jsonl"))["path"])
        with export.open("rb") as file:
            for record in map(json.loads, file):
                if record["kind"] not in ("session", "memory"):
                    continue
                key = record["context"].get("key")
                holder = stored[key.split("/")[0]] if key else sightings
                if (key or record["content"]) in holder:
                    faults.append(("doubled", key or record["content"]))
                holder[key or record["content"]] = _state(record) if key else _state(record)[2]
    return stored, sightings, faults


def _state(record):
    if record["kind"] == "session":
        return "ended" if record["ending"] else "open"
    data = record["data"] and zlib.crc32(decode_payload(base64.b64decode(record["data"])))
    return [record["content"], record["status"], 1 + len(record["sightings"]), data]
