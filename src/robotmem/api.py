"""The seven calls as plain functions, on one default `RobotMemory`."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from inspect import signature
from typing import Any, Concatenate, ParamSpec, TypeVar

from robotmem.forking import no_fork
from robotmem.memory import PathLike, RobotMemory

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_default: RobotMemory | None = None
_lock = threading.Lock()


def default_memory() -> RobotMemory:
    """The store behind the plain functions. It is opened on first use."""
    global _default
    with no_fork, _lock:
        if _default is None:
            _default = RobotMemory()
        return _default


def configure(db: PathLike | None = None, **options: Any) -> RobotMemory:
    """Points the plain functions at `RobotMemory(db, **options)`, and returns it.

    :param db: A path, ":memory:" or a postgresql:// URL. By default $ROBOTMEM_DB.
    :param options: Any other arguments of `RobotMemory`.
    """
    memory = RobotMemory(db, **options)
    _replace_default(memory)
    return memory


@contextmanager
def using(memory: RobotMemory) -> Iterator[RobotMemory]:
    """Points the plain functions at `memory` for the length of a `with` block.

    :param memory: The store to use. It stays open afterwards.
    """
    previous = _replace_default(memory)
    try:
        yield memory
    finally:
        _replace_default(previous)


def _replace_default(memory: RobotMemory | None) -> RobotMemory | None:
    """The previous one closes itself once nobody holds it."""
    global _default
    with no_fork, _lock:
        previous, _default = _default, memory
    return previous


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
