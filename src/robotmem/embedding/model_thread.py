"""The one thread of each process on which torch runs for us.

An OpenMP pool belongs to the thread that first used it. A forked child believes that it still has
the pool of the thread that forked, and waits for it for ever. A thread that the child starts gets
a new pool, and the program's own threads never get one from us, so no setting has to change.
"""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeAlias, TypeVar

from robotmem.process import at_exit, no_fork

Result = TypeVar("Result")
_Jobs: TypeAlias = "SimpleQueue[tuple[Callable[[], Any], Future[Any]]]"

# Not a ThreadPoolExecutor, which refuses work while Python exits. Recorders still write then.
_queues: dict[int, _Jobs] = {}
_FIRST_PID = os.getpid()


def run(work: Callable[[], Result]) -> Result:
    pid = os.getpid()
    if pid not in _queues:
        if pid != _FIRST_PID and "TOKENIZERS_PARALLELISM" in os.environ:
            # The tokenizers' pool is lost in a fork too. Unless this is set, they see to that.
            os.environ["TOKENIZERS_PARALLELISM"] = "false"
        jobs: _Jobs = SimpleQueue()
        threading.Thread(target=_serve, args=(jobs,), name="robotmem-model", daemon=True).start()
        _queues.setdefault(pid, jobs)
        at_exit(_finish)
    outcome: Future[Result] = Future()
    _queues[pid].put((work, outcome))
    return outcome.result()


def _serve(jobs: _Jobs) -> None:
    while True:
        work, outcome = jobs.get()
        try:
            with no_fork:
                result = work()
        except BaseException as error:  # noqa: BLE001 The caller raises it.
            outcome.set_exception(error)
        else:
            outcome.set_result(result)


def _finish() -> None:
    """Ctrl-C can leave the thread at work, and Python aborts if it ends while torch runs."""
    run(lambda: None)
