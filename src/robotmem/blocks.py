"""Which `using` block a call is in.

A context variable tells that for the code of the block, and for the tasks that it starts. A thread
inherits no context, so its block is noted as it starts. Nothing tells who gave work to an older
thread or to a pool's worker, so those follow the open blocks.
"""

import sys
import threading
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, wraps

from robotmem.core.errors import StorageError
from robotmem.memory import RobotMemory
from robotmem.process import at_fork

_entered: ContextVar["Block | None"] = ContextVar("robotmem.using", default=None)
_open: list["Block"] = []
_this_thread = threading.local()
_main = threading.main_thread().ident

_HOME = "_robotmem_block"
# Their workers go on to serve others.
_POOLS = ("concurrent.futures.", "multiprocessing.", "anyio.", "trio.")


class Block:
    def __init__(self, store: RobotMemory | None) -> None:
        self.store = store
        self.thread = threading.get_ident()
        self.is_of_a_task = _is_in_a_task()
        self.outer: Block | None = None
        self.is_void = False

    def __enter__(self) -> None:
        _watch_thread_starts()
        self.outer = _entered.get()
        _this_thread.chooses = True
        _entered.set(self)
        _open.append(self)

    def __exit__(self, *_: object) -> None:
        """A task that outlives the block keeps its store, unless the block ends out of turn."""
        if self in _open:
            _open.remove(self)
        if _entered.get() is self:
            _entered.set(self.outer)
        else:
            self.is_void = True

    def is_within(self, other: "Block") -> bool:
        return self is other or bool(self.outer and self.outer.is_within(other))


def current_block() -> Block | None:
    block = _entered.get()
    while block and block.is_void:
        block = block.outer
    if block:
        return block
    home: Block | None = getattr(threading.current_thread(), _HOME, None)
    if not _open or (home and home not in _open):
        return home
    blocks = [b for b in _followed() if not home or b.is_within(home)]
    innermost = [b for b in blocks if not any(o is not b and _is_inside(o, b) for o in blocks)]
    if len({id(block.store) for block in innermost}) > 1:
        raise StorageError(
            f"Expected one `using` block for this thread to follow, found {len(innermost)} with "
            "different stores. Enter `using(memory)` in the thread, or hand it the work with "
            "asyncio.to_thread or contextvars.copy_context().run."
        )
    return innermost[-1] if innermost else home


@cache
def _watch_thread_starts() -> None:
    """Python has no hook that runs in the thread that starts another, so `start` is wrapped."""
    start = threading.Thread.start

    @wraps(start)
    def note_and_start(self: threading.Thread) -> None:
        with suppress(StorageError):  # The new thread gets it, if it makes a call.
            if self.ident is None and (block := current_block()) and not _is_shared(self):
                setattr(self, _HOME, block)
        start(self)

    threading.Thread.start = note_and_start  # type: ignore[method-assign]


def _is_shared(thread: threading.Thread) -> bool:
    work = getattr(thread, "_target", None) or thread.run
    is_of_a_pool = str(getattr(work, "__module__", "")).startswith(_POOLS)
    # One of our own would keep its store from ever closing itself.
    return is_of_a_pool or thread.name.startswith("robotmem")


def _is_inside(inner: Block, outer: Block) -> bool:
    """A thread's or task's block is inside one that the main thread has open, as a fixture's."""
    is_of_main = outer.thread == _main and not outer.is_of_a_task
    return inner.is_within(outer) or (is_of_main and (inner.is_of_a_task or inner.thread != _main))


def _followed() -> list[Block]:
    """A task's block is not its neighbours', nor is one thread's that of others who have theirs."""
    thread = threading.get_ident()
    chooses = thread == _main or hasattr(_this_thread, "chooses")
    return [
        block
        for block in _open.copy()
        if (
            not block.is_of_a_task
            if block.thread == thread
            else block.thread == _main or not chooses
        )
    ]


def _is_in_a_task() -> bool:
    asyncio = sys.modules.get("asyncio")  # Slow to import, and without it there is no task.
    try:
        return bool(asyncio and asyncio.current_task())
    except RuntimeError:
        return False


def _after_fork_in_child() -> None:
    """Only this thread goes on, with the blocks that it was in."""
    global _main
    own = _entered.get()
    _open[:] = [b for b in _open if own.is_within(b)] if own else _followed()
    _main = threading.get_ident()
    for block in _open:
        block.thread, block.is_of_a_task = _main, False


at_fork(after_in_child=_after_fork_in_child)
