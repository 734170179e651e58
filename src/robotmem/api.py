"""The seven calls as plain functions, on one default `RobotMemory`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from inspect import signature
from typing import Any, Concatenate, ParamSpec, TypeVar

from robotmem.blocks import Block, current_block
from robotmem.memory import PathLike, RobotMemory
from robotmem.process import no_fork

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_everywhere = Block(None)
_opening = threading.RLock()


def default_memory() -> RobotMemory:
    """The store behind the plain functions. It is opened on first use."""
    block = current_block() or _everywhere
    if block.store is None:
        with no_fork, _opening:
            if block.store is None:
                block.store = RobotMemory()
    return block.store


def configure(db: PathLike | None = None, **options: Any) -> RobotMemory:
    """Points the plain functions at `RobotMemory(db, **options)`, and returns it.

    Inside a `using` block, this lasts until the block ends.

    :param db: A path, ":memory:" or a postgresql:// URL. By default $ROBOTMEM_DB.
    :param options: Any other arguments of `RobotMemory`.
    """
    block = current_block() or _everywhere
    memory = RobotMemory(db, **options)
    with no_fork, _opening:
        previous, block.store = block.store, memory
    del previous  # It closes itself once nobody holds it, which is no work to do under a lock.
    return memory


@contextmanager
def using(memory: RobotMemory) -> Iterator[RobotMemory]:
    """Points the plain functions at `memory` for the length of a `with` block.

    Each asyncio task and each thread may have a block of its own.

    :param memory: The store to use. It stays open afterwards.
    """
    with Block(memory):
        yield memory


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
recall = _delegate(RobotMemory.recall)
forget = _delegate(RobotMemory.forget)
update = _delegate(RobotMemory.update)
end_session = _delegate(RobotMemory.end_session)
