"""A signal handler at every point where Python could run one. Each case has its own process."""

import os
import sys
import threading
from contextlib import suppress
from itertools import count

import pytest

from robotmem import RobotMemory, StorageError
from robotmem.api import recorder as recorders
from robotmem.process import no_fork
from tests.doubles import WordEmbedder

pytestmark = pytest.mark.slow

LONG = 600


class Handler:
    """Runs `action` once, after `skipped` moments at which a function begins or C code returns."""

    def __init__(self, skipped, action, files=("",)):
        self._left, self._action, self._files = skipped, action, files
        self._pid = os.getpid()
        self.ran = False

    def __enter__(self):
        sys.setprofile(self._see)
        return self

    def __exit__(self, *_):
        sys.setprofile(None)

    def _see(self, frame, event, _):
        is_watched = any(name in frame.f_code.co_filename for name in self._files)
        if event in ("call", "c_return") and is_watched and frame.f_code.co_filename != __file__:
            self._left -= 1
            if self._left == -1 and os.getpid() == self._pid:
                self.ran = True
                self._action()


def open_store(path, **options):
    return RobotMemory(path, embedder=WordEmbedder(), durable=False, **options)


def stored(memory, collection):
    return [m["content"] for m in memory.recall("*", 100, collection=collection)["memories"]]


def fork():
    if not (pid := os.fork()):
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0


def interrupt_a_recorder(path, what, skipped, reader):
    memory, returned, name = open_store(path), [], f"run {skipped}"
    recorder = memory.recorder(2)

    def record(text):
        recorder.save_perception(text, collection=name)
        returned.append(text)

    def handle():
        if what == "record":
            with suppress(StorageError):  # It may be closed already.
                record("from the handler")
        elif what == "raise":
            raise KeyboardInterrupt
        else:
            {"flush": recorder.flush, "close memory": memory.close}.get(what, recorder.close)()
            found.append(set(returned) <= set(stored(reader, name)))
            if what == "close and exit":
                sys.exit()

    found, refusals = [], []
    handler = Handler(skipped, handle, ("robotmem/api/recorder/", "process.py", "threading"))
    with suppress(KeyboardInterrupt, SystemExit), handler:
        try:
            for step in range(3):
                record(f"step {step}")
            fork()
            record("after the fork")
            recorder.close()
        except StorageError as error:
            refusals.append(str(error))
    memory.close()
    texts = stored(reader, name)
    assert all(found)
    assert all("close" in what and "is closed" in refusal for refusal in refusals)
    assert len(set(texts)) == len(texts)
    assert set(returned) <= set(texts)
    assert len(texts) - len(returned) <= (what in ("raise", "close and exit"))
    assert not no_fork.is_held()
    return handler.ran


def interrupt_a_recorder_everywhere(path, what):
    sys.unraisablehook = lambda _: None  # Python drops what is raised in a fork's hooks.
    with open_store(path, index=False) as reader:
        return next(n for n in count() if not interrupt_a_recorder(path, what, n, reader))


@pytest.mark.parametrize(
    "what", ["record", "flush", "close", "close memory", "close and exit", "raise"]
)
def test_a_handler_anywhere_in_recording_forking_and_closing_loses_nothing(path, start, what):
    assert start(interrupt_a_recorder_everywhere, path, what).result(LONG) > 150


def interrupt_direct_calls_everywhere(db, what):
    recorders._STALL_SECONDS, failures = 0.02, 0
    for skipped in count():
        memory = open_store(db, timeout=0.01, collection=f"run {skipped}")
        memory.learn("the drawer sticks")
        recorder = memory.recorder()

        def handle(memory=memory, recorder=recorder):
            nonlocal failures
            try:
                recorder.learn("the door sticks")
                if what == "close":
                    memory.close()
                else:
                    memory.recall("drawer")
                    memory.learn("the lid sticks")
                    recorder.flush()
            except StorageError:
                failures += 1

        with Handler(skipped, handle, ("follower", "store.py")) as handler, suppress(StorageError):
            memory.recall("drawer")
            memory.learn("the mug slips")
        if not handler.ran:
            break
        until_flushed(recorder)
        assert not recorder.pending
        if db != ":memory:":
            with open_store(db, index=False) as reader:
                assert "the door sticks" in stored(reader, memory.collection)
        memory.close()
    return skipped, failures


def until_flushed(recorder):
    while recorder.pending:
        with suppress(StorageError):
            recorder.flush()


@pytest.mark.parametrize("what", ["close", "use"])
def test_a_handler_anywhere_in_a_direct_call_does_not_hang(db, start, what):
    assert start(interrupt_direct_calls_everywhere, db, what).result(LONG)[0] > 40


@pytest.mark.parametrize("what", ["close", "use"])
def test_a_handler_that_waits_for_the_store_its_thread_holds_gets_an_error(start, what):
    points, failures = start(interrupt_direct_calls_everywhere, ":memory:", what).result(LONG)
    assert 0 < failures < points


def interrupt_calls_and_fork_from_another_thread(db):
    memory, tracebacks = open_store(db), []

    def interrupt():
        raise KeyboardInterrupt

    for skipped in count():
        try:
            with Handler(skipped, interrupt, ("process.py", "store.py", "follower", "contextlib")):
                memory.learn("the drawer sticks")
                memory.recall("drawer")
            break
        except KeyboardInterrupt as error:
            tracebacks.append(error)
        assert not no_fork.is_held(), skipped
    thread = threading.Thread(target=fork, daemon=True)
    thread.start()
    thread.join(60)
    assert not thread.is_alive()
    return len(tracebacks)


def test_after_ctrl_c_anywhere_in_a_call_another_thread_can_fork(db, start):
    assert start(interrupt_calls_and_fork_from_another_thread, db).result(LONG) > 100
