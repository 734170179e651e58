"""The atomic replace, and what macOS and Windows need of it. Their calls are imitated here."""

import errno
import fcntl
import os
import stat
import sys
from pathlib import Path

import pytest

from robotmem import StorageError, files
from robotmem.mia import FeedbackLog, TrajectoryMemory
from tests.mia.samples import OSLO, YAO, questions, trajectory

F_FULLFSYNC = 51


def test_a_new_file_is_private_and_a_failed_one_leaves_nothing(tmp_path):
    path = tmp_path / "file"
    with files.replacing(path) as draft:
        draft.write_text("first")
    with pytest.raises(KeyError), files.replacing(path) as draft:
        raise KeyError(draft.write_text("second"))
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("first", 0o600)
    assert list(tmp_path.iterdir()) == [path]


def test_the_draft_of_a_killed_writer_is_cleared_by_the_next(tmp_path):
    (tmp_path / "m.jsonl.tmp").write_text("half a li")
    TrajectoryMemory(tmp_path / "m.jsonl", embedder=None).store(trajectory(OSLO))
    assert questions(tmp_path / "m.jsonl") == [OSLO]
    assert not (tmp_path / "m.jsonl.tmp").exists()


@pytest.fixture
def on_macos(monkeypatch):
    """Gives the inodes that each kind of sync was asked for. The full one fails with `code`."""

    def start(code=None):
        full, plain = set(), set()

        def control(descriptor, command):
            assert command == F_FULLFSYNC
            if code:
                raise OSError(code, os.strerror(code))
            full.add(os.fstat(descriptor).st_ino)

        monkeypatch.setattr(files, "sys", type(sys)("sys"))
        files.sys.platform = "darwin"
        monkeypatch.setattr(fcntl, "F_FULLFSYNC", F_FULLFSYNC, raising=False)
        monkeypatch.setattr(fcntl, "fcntl", control)
        monkeypatch.setattr(os, "fsync", lambda descriptor: plain.add(os.fstat(descriptor).st_ino))
        return full, plain

    return start


@pytest.mark.parametrize("code", [None, errno.ENOTSUP])
def test_macos_syncs_past_the_drives_cache_where_it_can(tmp_path, on_macos, code):
    full, plain = on_macos(code)
    TrajectoryMemory(tmp_path / "m.jsonl", embedder=None).store(trajectory(OSLO))
    FeedbackLog(tmp_path / "f.jsonl").store(OSLO, "Yes", "good")
    written = {(tmp_path / name).stat().st_ino for name in ("m.jsonl", "f.jsonl", ".")}
    assert (full, plain) == ((set(), written) if code else (written, set()))


def test_a_full_sync_that_fails_is_not_passed_over(tmp_path, on_macos):
    on_macos(errno.EIO)
    with pytest.raises(StorageError, match="Input/output"):
        FeedbackLog(tmp_path / "f.jsonl").store(OSLO, "Yes", "good")


def refuse(monkeypatch, method, target, times):
    """`method` fails on `target` as it does on Windows while another has the file."""
    real, refusals = getattr(Path, method), iter(range(times))

    def call(*paths, **options):
        if target in paths and next(refusals, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied")
        return real(*paths, **options)

    monkeypatch.setattr(Path, method, call)
    return refusals


@pytest.mark.parametrize("method", ["replace", "read_bytes", "stat"])
def test_on_windows_readers_and_writers_wait_for_each_other(tmp_path, monkeypatch, method):
    monkeypatch.setattr(files, "_BUSY_SECONDS", 60)
    memory = TrajectoryMemory(tmp_path / "m.jsonl", embedder=None)
    memory.store(trajectory(OSLO))
    left = refuse(monkeypatch, method, memory.path, times=3)
    memory.store(trajectory(YAO))
    assert not list(left)
    assert questions(memory.path) == [OSLO, YAO]


def test_on_windows_a_file_that_stays_open_is_an_error_and_unchanged(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_BUSY_SECONDS", 0.02)
    memory = TrajectoryMemory(tmp_path / "m.jsonl", embedder=None)
    memory.store(trajectory(OSLO))
    refuse(monkeypatch, "replace", memory.path, times=10**6)
    with pytest.raises(StorageError, match="Access is denied"):
        memory.store(trajectory(YAO))
    assert questions(memory.path) == [OSLO]
    assert not list(tmp_path.glob("*.tmp"))
