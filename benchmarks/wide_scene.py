"""For `wide.py`: a store to work on, and the bare parts that show the least a job could cost."""

import gzip
import itertools
import json
import os
import shutil
import subprocess
import sys
from functools import cached_property
from pathlib import Path

import apsw
import numpy as np

from robotmem import RobotMemory
from robotmem.embedding import onnx

EPISODES, STEPS, JOINTS = 20, 200, 7
ACTIONS = ("GotoLocation", "PickupObject", "PutObject")


def texts(data, name, kind):
    """They are shuffled, and come round again only after the model's cache has turned over."""
    with gzip.open(Path(data, name, f"{kind}.jsonl.gz"), "rt", encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    found = list(dict.fromkeys(row.get("text") or row["query"] for row in rows))
    return itertools.cycle(found[i] for i in np.random.default_rng(0).permutation(len(found)))


class Scene:
    """A copy of an ALFRED store, with chats, Chinese passages, series and some forgotten."""

    def __init__(self, data, source, folder, size):
        self.source, self.folder, self.random = source, folder, np.random.default_rng(0)
        self.lines, self.sentences = (texts(data, n, "memories") for n in ("realtalk", "cmrc"))
        self.questions, self.chinese = (texts(data, n, "queries") for n in ("realtalk", "cmrc"))
        self.db = str(shutil.copyfile(source, folder / "store.db"))
        # Those that calls may edit or remove, each once.
        self.ids = iter((1 + self.random.permutation(size)).tolist())
        self.memory = RobotMemory(self.db)
        self.memory.wait_until_ready()
        for _ in range(min(size // 100, 100)):
            self.session_id = self.episode()
            self.memory.end_session(self.session_id, self.random.random())
        for _ in range(EPISODES):
            joints = self.motion(STEPS)
            data = {"joints": joints, "speeds": np.gradient(joints, axis=0)}
            saved = self.memory.save_perception("an arm moves", data=data)
            self.perception_id = saved["memory_id"]
        for _ in range(100):
            self.forgotten()
        self.bare = Bare(self)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.memory.close()

    @cached_property
    def policy(self):
        return self.memory.policy("$data.joints", "$data.speeds")

    @cached_property
    def monitor(self):
        return self.memory.monitor("$data.joints")

    def context(self):
        return {
            "task": {"name": "chat", "success": bool(self.random.integers(2))},
            "action": str(self.random.choice(ACTIONS)),
            "spatial": {"position": self.point()},
        }

    def point(self):
        return self.random.uniform(-2, 2, 3).round(3).tolist()

    def motion(self, steps):
        return self.random.normal(0, 0.05, (steps, JOINTS)).cumsum(axis=0)

    def lessons(self, count, source=None, **more):
        chosen = itertools.islice(source or self.lines, count)
        return [{"insight": text, "context": self.context(), **more} for text in chosen]

    def episode(self):
        """An open session of ten lessons."""
        session_id = self.memory.start_session({"goal": "chat"})["session_id"]
        self.memory.learn_many(
            self.lessons(5, self.sentences, session_id=session_id)
            + self.lessons(5, session_id=session_id)
        )
        return session_id

    def forgotten(self):
        return self.memory.forget(next(self.ids), "it is wrong")["memory_id"]

    def new_path(self, name):
        """In place of the last of that name."""
        for path in self.folder.glob(f"{name}*"):
            path.unlink()
        return str(self.folder / name)

    def export_of_news(self, count):
        """Of memories that the store does not have, with their vectors."""
        with RobotMemory(":memory:") as other:
            other.learn_many(self.lessons(count))
            return other.export(self.new_path("news.jsonl"))["path"]

    def peer_behind(self):
        """A copy of the store that lacks one lesson. `copy_to` leaves one."""
        peer = self.folder / "peer.db"
        self.memory.sync(peer) if peer.exists() else self.memory.copy_to(peer)
        self.memory.learn(next(self.lines), self.context())
        return str(peer)


class Bare:
    """SQLite, the model and numpy, each used directly."""

    def __init__(self, scene):
        import onnxruntime
        from tokenizers import Tokenizer

        self.scene = scene
        self._store = apsw.Connection(scene.db, flags=apsw.SQLITE_OPEN_READONLY)
        self._scratch = apsw.Connection(str(scene.folder / "scratch.db"))
        self._scratch.execute(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE rows (data)"
        ).fetchall()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._model = onnxruntime.InferenceSession(onnx.cached(onnx.WEIGHTS), options)
        self._tokenizer = Tokenizer.from_file(str(onnx.cached(onnx.TOKENIZER)))
        self._tokenizer.no_padding()

    def start(self, modules):
        subprocess.run([sys.executable, "-c", f"import {modules}"], check=True)

    def open(self):
        apsw.Connection(self.scene.db).execute("SELECT * FROM store").fetchall()

    def embed(self, source, count=1):
        for text in itertools.islice(source, count):
            ids = np.array([self._tokenizer.encode(text).ids])
            inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            self._model.run(None, inputs)

    def commit(self, rows=1, size=600):
        with self._scratch:
            self._scratch.executemany("INSERT INTO rows VALUES (?)", [(bytes(size),)] * rows)

    def sql(self, statement):
        return self._store.execute(statement).fetchall()

    def fetch(self, count=-1, table="memories"):
        """The last rows of a table, with their contexts parsed."""
        rows = self._store.execute(
            f"SELECT context, * FROM {table} ORDER BY rowid DESC LIMIT {count}"
        )
        parsed = ((json.loads(row[0]), row) for row in rows)
        return list(parsed) if count > 0 else sum(1 for _ in parsed)

    def copy_file(self):
        # Not of the open store: closing any descriptor of it would drop this process's locks.
        path = Path(shutil.copyfile(self.scene.source, self.scene.folder / "bare.copy"))
        with path.open("rb+") as copy:
            os.fsync(copy.fileno())
        path.unlink()

    @cached_property
    def points(self):
        """A column for each memory that has one."""
        rows = self.sql(
            "SELECT context -> '$.spatial.position' AS p FROM memories WHERE p NOT NULL"
        )
        return np.array([json.loads(row[0]) for row in rows]).T.copy()

    @cached_property
    def numbers(self):
        """A small number for each memory."""
        return np.array(self.sql("SELECT id % 8 FROM memories")).ravel()

    @cached_property
    def steps(self):
        return self.scene.motion(EPISODES * STEPS).T.copy()

    def scan(self, points, targets=1):
        for target in self.scene.random.random((targets, len(points), 1)):
            offsets = points - target
            np.einsum("ij,ij->j", offsets, offsets).argmin()
