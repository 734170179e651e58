import gc
import multiprocessing
import resource
import subprocess
import sys
import textwrap
import threading
import time
from collections import namedtuple
from contextlib import contextmanager
from types import MappingProxyType

import apsw
import numpy as np
import pytest

from robotmem import NotFoundError, RobotMemory, RobotMemWarning, StorageError, ValidationError
from robotmem.api.recorder import writer
from tests.doubles import WordEmbedder


@pytest.fixture
def memory(open_memory):
    return open_memory()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


class HeldEmbedder(WordEmbedder):
    """Keeps the writer busy until it is released."""

    def __init__(self):
        super().__init__()
        self.released = threading.Event()

    def embed(self, texts):
        assert self.released.wait(30)
        return super().embed(texts)


@contextmanager
def locked(path):
    other = apsw.Connection(str(path))
    other.set_busy_timeout(10_000)
    other.execute("BEGIN IMMEDIATE")
    yield
    other.close()


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def steps_in(memory):
    return sorted(m["context"]["step"] for m in memory.recall("*", 100_000)["memories"])


def record_steps(recorder, steps, **scope):
    for step in steps:
        recorder.save_perception("joints", data=np.full(3, step), context={"step": step}, **scope)


def writing_process(recorder):
    """Nobody waits for these entries, so the process writes them."""
    until(lambda: not recorder.pending)
    return recorder._backlog._writer._process._process


def run(script, path):
    prelude = "import os, sys, robotmem; memory = robotmem.RobotMemory(sys.argv[1], embedder=None)"
    command = [sys.executable, "-c", f"{prelude}\n{textwrap.dedent(script)}", str(path)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def test_an_episode_is_stored_in_order_with_the_times_of_its_calls(memory, clock):
    with memory.recorder() as recorder, recorder.session({"task": "pick"}) as episode:
        episode.learn("Grip at 12.5N", {"force": np.float32(12.5)}, tags=["mine"])
        clock.advance(minutes=1)
        episode.save_perception("wrist force", "tactile", np.arange(3.0), {"hz": 1000})
        clock.advance(minutes=1)
        episode.outcome_score = 0.75
    lesson, perception = memory.recall("*", session_id=episode.session_id)["memories"]
    assert (lesson["context"], lesson["tags"]) == ({"force": 12.5}, ["mine"])
    assert lesson["created_at"].startswith("2026-03-09T10:30")
    assert perception["created_at"].startswith("2026-03-09T10:31")
    whole = memory.get(perception["id"])
    assert (whole["data"].tolist(), whole["metadata"]) == ([0, 1, 2], {"hz": 1000})
    assert whole["has_embedding"]
    session = memory.get_session(episode.session_id)
    assert (session["outcome_score"], session["context"]) == (0.75, {"task": "pick"})
    assert session["ended_at"].startswith("2026-03-09T10:32")


def test_calls_return_while_the_writer_is_busy_and_copy_their_arguments(open_memory):
    model = HeldEmbedder()
    memory = open_memory(embedder=model)
    small, large, context = np.zeros(3), np.zeros(200_000), {"at": [0]}
    with memory.recorder() as recorder:
        for step in range(4):
            small[:] = large[:] = context["at"][0] = step
            recorder.save_perception("a", data=large if step % 2 else small, context=context)
        assert (recorder.pending, memory.count()) == (4, 0)
        model.released.set()
    stored = [memory.get(m["id"]) for m in memory.recall("*")["memories"]]
    assert sorted((m["context"]["at"][0], m["data"][-1]) for m in stored) == [
        (step, step) for step in range(4)
    ]


@pytest.mark.parametrize(
    "data",
    [
        np.asfortranarray(np.arange(6, dtype=">i2").reshape(2, 3)),
        np.array(np.nan, np.float16),
        np.zeros((0, 3)),
        np.float64(0.1),
        np.bool_(True),
        np.array(["杯", "cup"]),
        np.zeros(2, [("t", "M8[ms]"), ("xy", "f4", 2)]),
        {"raw": b"\0", "more": bytearray(b"x"), "pair": (1, 2.0)},
        MappingProxyType({"a": 1}),
        namedtuple("Local", "x y")(1, 2),
    ],
    ids=lambda data: type(data).__name__,
)
def test_a_payload_is_stored_as_a_direct_call_stores_it(data):
    with RobotMemory(":memory:", embedder=None) as memory:
        direct = memory.save_perception("a", data=data)["memory_id"]
        with memory.recorder() as recorder:
            recorder.save_perception("a", data=data)
        assert repr(memory.get(direct + 1)["data"]) == repr(memory.get(direct)["data"])


@pytest.mark.parametrize("bound", ["entries", "bytes"])
def test_a_full_queue_makes_the_caller_wait_and_drops_nothing(open_memory, monkeypatch, bound):
    if bound == "bytes":
        monkeypatch.setattr("robotmem.api.recorder._QUEUE_BYTES", 1000)
    model = HeldEmbedder()
    memory = open_memory(embedder=model)
    with memory.recorder(5 if bound == "entries" else 10_000) as recorder:
        loop = threading.Thread(target=record_steps, args=(recorder, range(60)))
        loop.start()
        until(lambda: recorder.pending)
        loop.join(0.2)
        assert loop.is_alive()
        assert recorder.pending <= 5
        model.released.set()
        loop.join()
    assert steps_in(memory) == list(range(60))


def test_an_entry_larger_than_the_queue_is_still_written(memory, monkeypatch):
    monkeypatch.setattr("robotmem.api.recorder._QUEUE_BYTES", 10)
    with memory.recorder() as recorder:
        record_steps(recorder, range(3))
    assert steps_in(memory) == [0, 1, 2]


def test_threads_share_a_recorder(memory):
    with memory.recorder(20) as recorder:
        loops = [
            threading.Thread(target=record_steps, args=(recorder, range(first, 200, 4)))
            for first in range(4)
        ]
        for loop in loops:
            loop.start()
        for loop in loops:
            loop.join()
    assert steps_in(memory) == list(range(200))


def test_bad_entries_are_reported_once_and_the_rest_of_their_batch_is_kept(open_memory):
    model = HeldEmbedder()
    memory = open_memory(embedder=model)
    with memory.recorder() as recorder:
        record_steps(recorder, range(10))
        recorder.learn("lost session", session_id="nobody")
        record_steps(recorder, range(10, 20))
        recorder.learn("bad context", {"x": float("nan")})
        record_steps(recorder, range(20, 30))
        model.released.set()
        with pytest.raises(NotFoundError, match=r"refused 2 earlier entries.*'nobody'"):
            recorder.flush()
    assert steps_in(memory) == list(range(30))


def test_the_next_call_reports_a_refusal_and_is_itself_recorded(memory):
    with memory.recorder() as recorder:
        recorder.save_perception("a", "smell")
        until(lambda: not recorder.pending)
        with pytest.raises(ValidationError, match=r"earlier entry: perception_type.*'smell'"):
            record_steps(recorder, [7])
    assert steps_in(memory) == [7]


def test_leaving_the_block_reports_a_refusal(memory):
    with pytest.raises(ValidationError, match="insight"), memory.recorder() as recorder:
        recorder.learn("")


def test_what_cannot_be_copied_and_bad_sessions_are_refused_at_the_call(memory):
    with memory.recorder() as recorder:
        with pytest.raises(ValidationError, match=r'data\["f"\]'):
            recorder.save_perception("a", data={"f": lambda: 0})
        with pytest.raises(ValidationError, match="at most 512 MiB"):
            recorder.save_perception("a", data=np.broadcast_to(0.0, 10**12))
        with pytest.raises(ValidationError, match="context"):
            recorder.start_session("{broken")
        with pytest.raises(ValidationError, match="outcome_score"), recorder.session() as episode:
            episode.outcome_score = 7
    assert memory.get_session(episode.session_id)["status"] == "ended"


@pytest.mark.parametrize("capacity", [0, -1, 2.5, "9", None])
def test_capacity_must_be_a_positive_integer(memory, capacity):
    with pytest.raises(ValidationError, match="capacity"):
        memory.recorder(capacity)


def test_a_read_only_or_closed_store_gives_no_recorder(memory, open_memory):
    with pytest.raises(StorageError, match="read-only"):
        open_memory(read_only=True).recorder()
    memory.close()
    with pytest.raises(StorageError, match="closed"):
        memory.recorder()


def test_a_locked_store_raises_and_the_entries_wait_for_it(path):
    with RobotMemory(path, embedder=None, timeout=0.05) as memory:
        recorder = memory.recorder(3)
        with locked(path):
            record_steps(recorder, range(3))
            for call in (recorder.flush, recorder.close, memory.close):
                with pytest.raises(StorageError, match=r"locked.*3 entries are still queued"):
                    call()
            with pytest.raises(StorageError, match="queue is full"):
                record_steps(recorder, [3])
        recorder.close()
        assert steps_in(memory) == [0, 1, 2]


def test_a_full_disk_raises_and_the_entries_wait_for_space(path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with RobotMemory(path, embedder=WordEmbedder()) as memory, memory.recorder() as recorder:
        resource.setrlimit(resource.RLIMIT_FSIZE, (4 << 20, limits[1]))
        try:
            recorder.save_perception("scan", data=np.ones(1 << 20))
            with pytest.raises(StorageError, match="disk"):
                recorder.flush()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        recorder.flush()
        assert memory.get(memory.recall()["memories"][0]["id"])["data"].sum() == 1 << 20


def test_a_commit_whose_answer_is_lost_does_not_block_the_queue(memory, monkeypatch):
    write = writer._commit

    def write_and_lose_the_answer(runtime, origin, batch):
        monkeypatch.setattr(writer, "_commit", write)
        write(runtime, origin, batch)
        raise StorageError("The connection was lost.")

    monkeypatch.setattr(writer, "_commit", write_and_lose_the_answer)
    with memory.recorder() as recorder:
        session_id = recorder.start_session()
        until(memory.sessions)
        record_steps(recorder, range(3), session_id=session_id)
        until(lambda: not recorder.pending)
    assert steps_in(memory) == [0, 1, 2]


def test_a_batch_that_is_written_again_doubles_nothing(memory, monkeypatch):
    write = writer._commit

    def write_a_part_and_then_twice(runtime, origin, batch):
        write(runtime, origin, batch[:2])
        write(runtime, origin, batch)
        write(runtime, origin, batch)

    monkeypatch.setattr(writer, "_commit", write_a_part_and_then_twice)
    with memory.recorder() as recorder, recorder.session() as episode:
        for step in range(3):
            episode.learn("The mug slips")
            episode.save_perception("joints", context={"step": step})
    stored = [(m["content"], m["times_seen"]) for m in memory.recall("*", 100)["memories"]]
    assert sorted(stored) == [("The mug slips", 3), *[("joints", 1)] * 3]


def test_closing_the_memory_writes_what_is_queued_and_closes_the_recorder(open_memory):
    memory = open_memory()
    recorder = memory.recorder()
    record_steps(recorder, range(50))
    memory.close()
    assert steps_in(open_memory()) == list(range(50))
    with pytest.raises(StorageError, match="recorder is closed"):
        recorder.learn("too late")
    recorder.close()


def test_a_session_of_the_memory_ends_after_its_queued_entries(memory):
    with memory.recorder() as recorder, memory.session() as episode:
        record_steps(recorder, range(20), session_id=episode.session_id)
    assert episode.result["summary"]["memory_count"] == 20


def test_a_dropped_recorder_writes_its_entries_and_its_thread_ends(path):
    before = set(threading.enumerate())
    record_steps(RobotMemory(path, embedder=None).recorder(), range(20))
    gc.collect()
    until(lambda: set(threading.enumerate()) <= before)
    with RobotMemory(path, embedder=None) as memory:
        assert steps_in(memory) == list(range(20))


def test_a_process_writes_with_the_default_model_and_ends_with_the_recorder(open_memory):
    memory = open_memory(embedder="default", collection="arm")
    with memory.recorder() as recorder:
        with recorder.session() as episode:
            episode.learn("The mug slips when it is wet")
        process = writing_process(recorder)
        recorder.learn("lost session", session_id="nobody")
        with pytest.raises(NotFoundError, match="nobody"):
            recorder.flush()
    assert process.returncode == 0
    (found,) = memory.recall("slippery cup", min_similarity=0.3)["memories"]
    assert (found["collection"], found["session_id"]) == ("arm", episode.session_id)
    assert found["created_at"].startswith("2026-03-09T10:30")


def test_a_thread_takes_over_from_a_killed_process(path):
    with RobotMemory(path, embedder=None) as memory, memory.recorder() as recorder:
        record_steps(recorder, [0])
        process = writing_process(recorder)
        with pytest.warns(RobotMemWarning, match="was killed"):  # noqa: PT031
            process.kill()
            process.wait()
            record_steps(recorder, range(1, 9), session_id=recorder.start_session())
            recorder.flush()
        assert steps_in(memory) == list(range(9))


def test_a_thread_writes_if_no_process_can_be_started(path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(path.parent / "missing"))
    with RobotMemory(path, embedder=None) as memory:
        with pytest.warns(RobotMemWarning, match="could not be started"):
            recorder = memory.recorder()
        with recorder:
            record_steps(recorder, [0])
            until(lambda: not recorder.pending)
        assert steps_in(memory) == [0]


@pytest.mark.slow
@pytest.mark.parametrize(
    "ending",
    ["", "raise KeyboardInterrupt", "recorder.flush(); os.kill(os.getpid(), 9)"],
    ids=["returns", "interrupted", "killed after flush"],
)
def test_a_program_that_never_closes_loses_nothing(path, ending):
    script = f"""
        recorder = memory.recorder()
        for step in range(500):
            recorder.save_perception("joints", context={{"step": step}})
        {ending}
    """
    assert "robotmem" not in run(script, path).stderr
    with RobotMemory(path, embedder=None) as memory:
        assert steps_in(memory) == list(range(500))


KILLED_WITH_ITS_WRITER = """
    import numpy
    recorder = robotmem.RobotMemory(sys.argv[1], embedder=None, collection="arm").recorder()
    writer = recorder._backlog._writer._process._process.pid
    os.kill(writer, 19)
    session_id = recorder.start_session()
    for step in range(300):
        recorder.save_perception("zanzibar", data=numpy.ones(3), context={"step": step})
    recorder.end_session(session_id, 1)
    os.kill(writer, 9)
    os.kill(os.getpid(), 9)
"""


def test_the_next_user_stores_what_a_program_and_its_writer_left(db, open_memory):
    run(KILLED_WITH_ITS_WRITER, db)
    memory = open_memory(embedder=None, collection="arm")
    assert steps_in(memory) == list(range(300))
    assert [session["outcome_score"] for session in memory.sessions()] == [1]


def test_a_purge_leaves_no_words_in_a_spool(path):
    run(KILLED_WITH_ITS_WRITER, path)
    memory = RobotMemory(path, embedder=None, collection="zanzibar")
    with memory, memory.recorder() as recorder:
        recorder.learn("zanzibar again", collection="arm")
        memory.purge(collection="arm")
        assert memory.count(collection="arm") == 0
        files = [file for file in path.parent.rglob("*") if file.is_file()]
        assert not [file for file in files if b"zanzibar" in file.read_bytes()]
    assert list(path.parent.iterdir()) == [path]


def test_a_spool_that_a_power_cut_left_blank_is_removed(path):
    run(KILLED_WITH_ITS_WRITER, path)
    for size, file in zip((0, 4096), path.parent.glob("*-rmspool-*/*"), strict=True):
        file.write_bytes(bytes(size))
    with RobotMemory(path, embedder=None) as memory:
        memory.purge(collection="arm")
    assert list(path.parent.iterdir()) == [path]


def test_a_spool_that_is_cut_short_or_holds_code_harms_nothing(path, capsys):
    run(KILLED_WITH_ITS_WRITER, path)
    with RobotMemory(":memory:", embedder=None, collection="arm") as other:
        settings = other._runtime.settings.model_dump_json().encode()
    code = settings + b"\ncbuiltins\nprint\n(Vran\ntR."
    for file in path.parent.glob("*-rmspool-*/*"):
        with file.open("ab") as opened:
            opened.write(writer._RECORD.pack(999, 1, 0, len(code)) + code)
            opened.write(writer._RECORD.pack(1000, 1, 0, 50) + b"half")
    damaged = pytest.warns(RobotMemWarning, match=r"an earlier entry: .*damaged")
    with RobotMemory(path, embedder=None, collection="arm") as memory, damaged:
        assert steps_in(memory) == list(range(300))
    assert not capsys.readouterr().out


@pytest.mark.slow
def test_a_refusal_that_nobody_saw_is_printed_at_exit(path):
    assert "refused an earlier entry: insight" in run("memory.recorder().learn('')", path).stderr


@pytest.mark.slow
def test_a_signal_handler_may_close_the_recorder(path):
    script = """
        import itertools, signal
        recorder = memory.recorder(10)
        def stop(*_):
            recorder.close()
            print(step, flush=True)
            os._exit(0)
        signal.signal(signal.SIGALRM, stop)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        for step in itertools.count():
            recorder.save_perception("joints", context={"step": step})
    """
    last = int(run(script, path).stdout)
    with RobotMemory(path, embedder=None) as memory:
        assert steps_in(memory) in (list(range(last)), list(range(last + 1)))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_worker_writes_its_own_entries_once_without_closing(open_memory):
    memory = open_memory(embedder=None)
    with memory.recorder() as recorder:
        record_steps(recorder, [0])
        writing_process(recorder)
        session = {"session_id": recorder.start_session()}
        record_steps(recorder, range(1, 10), **session)
        worker = multiprocessing.get_context("fork").Process(
            target=record_steps, args=(recorder, range(10, 40)), kwargs=session
        )
        worker.start()
        record_steps(recorder, range(40, 50), **session)
        worker.join(60)
    assert worker.exitcode == 0
    assert steps_in(memory) == list(range(50))


def test_a_spawned_worker_gets_a_recorder_of_its_own(open_memory):
    memory = open_memory(embedder=None)
    with memory.recorder() as recorder:
        session = {"session_id": recorder.start_session()}
        worker = multiprocessing.get_context("spawn").Process(
            target=record_steps, args=(recorder, range(30)), kwargs=session
        )
        worker.start()
        worker.join(120)
    assert worker.exitcode == 0
    assert steps_in(memory) == list(range(30))
