"""Both files under editors, parallel writers, kills and full disks."""

import json
import os
import random
import resource
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from filelock import FileLock

from robotmem.core.errors import RobotMemWarning, StorageError, ValidationError
from robotmem.mia import FeedbackLog, TrajectoryMemory, lines
from tests.mia.samples import LYON, OSLO, YAO, questions, read, trajectory, write


class Memory:
    def __init__(self, path):
        self.path, self.store = path, TrajectoryMemory(path, embedder=None)

    def add(self, question):
        return self.store.store(trajectory(question))

    def records(self):
        return self.store.list(1000)["memories"]


class Feedback:
    def __init__(self, path):
        self.path, self.store = path, FeedbackLog(path)

    def add(self, question):
        return self.store.store(question, "an answer", "good")

    def records(self):
        return self.store.list(1000)["feedbacks"]


@pytest.fixture(params=[Memory, Feedback])
def file(request, tmp_path):
    file = request.param(tmp_path / "new" / "file.jsonl")
    file.add(OSLO)
    file.add(YAO)
    return file


def asked(file):
    return [record["question"] for record in file.records()]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.rstrip().encode(),
        lambda text: ("\n" + text.replace("\n", " \t\n\n  ")).encode(),
    ],
)
def test_a_file_saved_again_reads_the_same_and_takes_more(file, save):
    before = file.records()
    file.path.write_bytes(save(file.path.read_text(encoding="utf-8")))
    assert file.records() == before
    file.add("Tell me a joke")
    assert asked(file) == [OSLO, YAO, "Tell me a joke"]


@pytest.mark.parametrize(
    "line",
    [
        '{"question": "姚'.encode()[:-1],
        '{"question": "姚明", "plan": "p", "label": "good"}'.encode("gbk"),
        b'{"other": "program"}',
        b'{"question": "q", "plan": "p", "label": "good", "x": NaN}',
        b"[1, 2]",
        pytest.param(b"[" * 100_000, id="deep"),
    ],
)
def test_a_torn_or_foreign_line_is_reported_by_number_and_kept(file, line):
    file.path.write_bytes(file.path.read_bytes() + line)
    with pytest.warns(RobotMemWarning, match="line 3:"):
        assert asked(file) == [OSLO, YAO]
    file.add("Tell me a joke")
    with pytest.warns(RobotMemWarning, match="line 3:"):
        assert asked(file) == [OSLO, YAO, "Tell me a joke"]
    assert file.path.read_bytes().split(b"\n")[2] == line


def test_replacing_a_trajectory_keeps_foreign_lines(memory):
    memory.path.write_text(f"# notes\n{json.dumps(trajectory(OSLO, searches=9))}\n")
    with pytest.warns(RobotMemWarning, match="line 1:"):
        assert memory.store(trajectory(LYON))["action"] == "replaced"
    assert memory.path.read_text().startswith('# notes\n{"question": "Is Lyon')


def test_another_programs_file_is_not_written(file):
    data = b"SQLite format 3\0\x10\0\x01\r\n"
    file.path.write_bytes(data)
    with pytest.warns(RobotMemWarning):
        assert file.records() == []
    with pytest.raises(StorageError, match="binary"):
        file.add(OSLO)
    assert file.path.read_bytes() == data


@pytest.mark.parametrize("kind", [Memory, Feedback])
def test_a_folder_in_place_of_the_file_is_a_clear_error(tmp_path, kind):
    (tmp_path / "folder").mkdir()
    with pytest.raises(StorageError, match="directory"):
        kind(tmp_path / "folder").add(OSLO)


def test_a_link_stays_a_link_and_a_private_file_stays_private(tmp_path):
    write(tmp_path / "real.jsonl", trajectory(OSLO, searches=9))
    (tmp_path / "real.jsonl").chmod(0o600)
    (tmp_path / "link.jsonl").symlink_to("real.jsonl")
    TrajectoryMemory("link.jsonl").store(trajectory(LYON))
    assert (tmp_path / "link.jsonl").is_symlink()
    for name in ("real.jsonl", "real.archive.jsonl", "real.jsonl.cache"):
        assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600


@pytest.mark.parametrize("clock", [0, lines._CLOCK_NS])
def test_an_open_memory_sees_an_edit_of_the_same_size_and_time(memory, monkeypatch, clock):
    monkeypatch.setattr(lines, "_CLOCK_NS", clock)
    write(memory.path, trajectory(OSLO, searches=2))
    before = memory.path.stat()
    memory.search(OSLO)
    time.sleep(0 if clock else 0.02)
    write(memory.path, trajectory(OSLO, searches=1))
    os.utime(memory.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert memory.search(OSLO)["record"]["efficiency"]["search_count"] == 1
    memory.path.unlink()
    assert not memory.search(OSLO)["found"]


def test_while_another_holds_the_lock_reading_works_and_writing_gives_up(file, monkeypatch):
    monkeypatch.setattr(lines, "LOCK_SECONDS", 0.05)
    with FileLock(f"{file.path}.lock"):
        assert asked(file) == [OSLO, YAO]
        with pytest.raises(StorageError, match="Another writer"):
            file.add("Tell me a joke")


def test_threads_on_one_object_lose_nothing(file):
    tasks = [f"task{number}" for number in range(40)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(file.add, tasks))
    assert sorted(asked(file)) == sorted([OSLO, YAO, *tasks])


@contextmanager
def room_for(size):
    """Writes past `size` fail part-way, as they do on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_changes_nothing_and_writing_works_again_with_room(file):
    before = file.path.read_bytes()
    with pytest.raises(StorageError, match="free space"), room_for(len(before) + 20):
        file.add("Tell me a joke")
    assert file.path.read_bytes() == before
    assert not list(file.path.parent.glob("*.tmp"))
    file.add("Tell me a joke")
    assert asked(file) == [OSLO, YAO, "Tell me a joke"]


def test_a_trajectory_that_cannot_be_archived_is_not_replaced(memory):
    memory.store(trajectory(OSLO, searches=9))
    memory.archive_path.mkdir()
    with pytest.raises(StorageError, match="archive"):
        memory.store(trajectory(LYON))
    assert questions(memory.path) == [OSLO]


WRITER = """
import itertools, sys
from robotmem.mia import FeedbackLog, TrajectoryMemory
memory, log = TrajectoryMemory("m.jsonl", embedder=None), FeedbackLog("f.jsonl")
for number in itertools.count():
    name = f"{sys.argv[1]}-{number}"
    searches = {"search_count": 1000 - number}
    memory.store({"question": f"task{number % 3}", "plan": name, "efficiency": searches})
    log.store("q", name, "good")
    print(name, flush=True)
"""


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::robotmem.core.errors.RobotMemWarning")
def test_kills_lose_nothing_that_was_acknowledged(tmp_path):
    acknowledged, chance = set(), random.Random(0)
    for run in range(5):
        command = [sys.executable, "-c", WRITER, str(run)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as writer:
            first = [writer.stdout.readline() for _ in range(5 + 5 * run)]
            time.sleep(chance.uniform(0, 0.02))
            writer.kill()
            acknowledged |= {line.strip() for line in [*first, *writer.stdout] if "\n" in line}
        archived = TrajectoryMemory("m.archive.jsonl").list(10**6)["memories"]
        assert acknowledged <= {record["plan"] for record in read(tmp_path / "m.jsonl") + archived}
        feedbacks = FeedbackLog("f.jsonl").list(10**6)["feedbacks"]
        assert acknowledged <= {record["result"] for record in feedbacks}
    assert len(acknowledged) >= 75


@pytest.mark.parametrize("path", ["", 7, "a\0b"])
def test_what_is_not_a_path_is_refused(path):
    with pytest.raises(ValidationError, match="path"):
        FeedbackLog(path)


def test_a_new_folder_is_on_the_disk_before_a_store_returns(tmp_path, monkeypatch):
    synced, fsync = set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (synced.add(os.fstat(file).st_ino), fsync(file)))
    FeedbackLog(tmp_path / "new" / "f.jsonl").store(OSLO, "Yes", "good")
    assert {tmp_path.stat().st_ino, (tmp_path / "new").stat().st_ino} <= synced


@pytest.mark.parametrize("junk", [b"\0\1junk", b"\0" * 4096, b"j\0nk!", b'{"ques\0\0\0\0'])
@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.filterwarnings("ignore::robotmem.core.errors.RobotMemWarning")
def test_a_line_of_zeros_from_a_power_cut_neither_hides_nor_blocks_the_others(file, junk, place):
    content = [json.dumps({"question": OSLO, "plan": "1. Search", "label": "good"}).encode()]
    content.insert(place, junk)
    data = b"\n".join(content) + b"\n"
    file.path.write_bytes(data)
    assert asked(file) == [OSLO]
    file.add(YAO)
    assert asked(file) == [OSLO, YAO]
    assert file.path.read_bytes().startswith(data)
