"""The everyday calls as plain functions, and which store they mean.

A context variable names the `using` block of the code in it, and of the tasks that it starts. A
thread inherits no context, and nothing tells who gave it its work. So it gets a block's store only
while no other store has had a block.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from inspect import signature
from typing import Any, Concatenate, ParamSpec, TypeVar
from weakref import WeakKeyDictionary, ref

from robotmem.api.memory import PathLike, RobotMemory
from robotmem.core.errors import StorageError
from robotmem.process import no_fork

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Their workers go on to serve others.
_POOLS = ("concurrent.futures.", "multiprocessing.", "anyio.", "trio.")


@dataclass(eq=False)
class _Block:
    store: RobotMemory | None = None
    outer: "_Block | None" = None
    # Whether all that the main thread does is inside it, also in a context from before it.
    holds_main: bool = False
    ended_out_of_turn: bool = False


@dataclass
class _Program:
    """The default store, and what a thread can know of the blocks."""

    default: _Block = field(default_factory=_Block)
    open: list[_Block] = field(default_factory=list)
    first_store: ref[RobotMemory] | None = None
    has_several_stores: bool = False
    has_outlived_block: bool = False
    # Threads that began during a block, and still ran at its end.
    heirs: WeakKeyDictionary[threading.Thread, _Block] = field(default_factory=WeakKeyDictionary)


_program = _Program()
_entered: ContextVar[_Block | None] = ContextVar("robotmem.using", default=None)
_main = threading.main_thread()
_changing = threading.RLock()


def default_memory() -> RobotMemory:
    """The store behind the plain functions. It is opened on first use."""
    block = _current_block()
    if block.store is None:
        with no_fork, _changing:
            if block.store is None:
                block.store = RobotMemory()
    return block.store


def configure(db: PathLike | None = None, **options: Any) -> RobotMemory:
    """Points the plain functions at `RobotMemory(db, **options)`, and returns it.

    Inside a `using` block, this lasts until the block ends.

    :param db: A path, ":memory:" or a postgresql:// URL. By default $ROBOTMEM_DB.
    :param options: Any other arguments of `RobotMemory`.
    """
    block = _current_block()
    memory = RobotMemory(db, **options)
    with no_fork, _changing:
        previous, block.store = block.store, memory
    del previous  # It closes itself once nobody holds it, which is no work to do under a lock.
    return memory


@contextmanager
def using(memory: RobotMemory) -> Iterator[RobotMemory]:
    """Points the plain functions at `memory` for the length of a `with` block.

    Each asyncio task and each thread may have a block of its own.

    :param memory: The store to use. It stays open afterwards.
    """
    program, older = _program, _threads()
    holds_main = threading.current_thread() is _main and not _is_in_a_task()
    block = _Block(memory, _entered.get(), holds_main)
    if program.first_store is None:
        with no_fork, _changing:
            program.first_store = program.first_store or ref(memory)
    if program.first_store() is not memory:
        program.has_several_stores = True
    program.open.append(block)
    _entered.set(block)
    try:
        yield memory
    finally:
        if running := _threads():
            program.has_outlived_block = True
            program.heirs.update((t, block) for t in running - older if not _is_of_a_pool(t))
        program.open.remove(block)
        if _entered.get() is block:  # A task that outlives the block keeps its store.
            _entered.set(block.outer)
        else:
            block.ended_out_of_turn = True


@contextmanager
def as_default(memory: RobotMemory) -> Iterator[None]:
    """For a test: the process starts afresh with `memory` as its default store."""
    global _program
    outer, block, older = _program, _entered.get(), _threads()
    _program = _Program(default := _Block(memory))
    _entered.set(None)
    try:
        yield
    finally:
        # A thread that the test left running must not go on in the user's own store.
        outer.heirs.update((t, default) for t in _threads() - older if not _is_of_a_pool(t))
        _program = outer
        _entered.set(block)


def _current_block() -> _Block:
    block = _entered.get()
    while block and block.ended_out_of_turn:
        block = block.outer
    if block:
        return block
    program, thread = _program, threading.current_thread()
    blocks = program.open.copy()
    if thread is _main:
        return next((each for each in reversed(blocks) if each.holds_main), program.default)
    if program.has_several_stores:
        doubt = "several stores have had a `using` block"
    elif block := blocks[-1] if blocks else program.heirs.get(thread):
        return block
    elif program.has_outlived_block:
        doubt = "its work may come from a `using` block that has ended"
    else:
        return program.default
    raise StorageError(
        f"Cannot tell which store this thread means, because {doubt}. Call the store's own "
        "methods, enter `using(memory)` in the thread, or hand it the work from inside the block "
        "with asyncio.to_thread or contextvars.copy_context().run."
    )


def _threads() -> set[threading.Thread]:
    """Those that may be doing work for a block."""
    others = set(threading.enumerate()) - {_main}
    return {thread for thread in others if not thread.name.startswith("robotmem")}


def _is_of_a_pool(thread: threading.Thread) -> bool:
    work = getattr(thread, "_target", None) or thread.run
    return str(getattr(work, "__module__", "")).startswith(_POOLS)


def _is_in_a_task() -> bool:
    asyncio = sys.modules.get("asyncio")  # Slow to import, and without it there is no task.
    try:
        return bool(asyncio and asyncio.current_task())
    except RuntimeError:
        return False


def _delegate(
    method: Callable[Concatenate[RobotMemory, Arguments], Result],
) -> Callable[Arguments, Result]:
    @wraps(method)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return method(default_memory(), *args, **kwargs)

    whole = signature(method)
    vars(call)["__signature__"] = whole.replace(parameters=list(whole.parameters.values())[1:])
    call.__module__, call.__qualname__ = __name__, method.__name__
    return call


start_session = _delegate(RobotMemory.start_session)
learn = _delegate(RobotMemory.learn)
save_perception = _delegate(RobotMemory.save_perception)
observe = _delegate(RobotMemory.observe)
changes = _delegate(RobotMemory.changes)
recall = _delegate(RobotMemory.recall)
forget = _delegate(RobotMemory.forget)
update = _delegate(RobotMemory.update)
end_session = _delegate(RobotMemory.end_session)
