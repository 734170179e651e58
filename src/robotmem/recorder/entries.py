"""A recorded call as bytes, so that the loop may go on changing its arrays and dicts.

The bytes are a pickle that only this library reads. They never reach the store.
"""

import io
import pickle
import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from robotmem.core import inputs
from robotmem.operations.end_session import end_session
from robotmem.operations.learn import record
from robotmem.runtime import Runtime

# Beyond this, copying costs more than checking does.
_SMALL_BYTES = 1 << 20


class Queued(NamedTuple):
    kind: type[inputs.Input]
    at: int
    frozen: bytes


class Batch(NamedTuple):
    """`first` is the number of its first entry in the queue `origin`."""

    origin: uuid.UUID
    first: int
    entries: Sequence[Queued]


def checked(entry: inputs.Input, at: int) -> Queued:
    return Queued(type(entry), at, pickle.dumps(entry))


def unchecked(kind: type[inputs.Input], at: int, arguments: dict[str, object]) -> Queued:
    """Leaves the check of small, plain arguments to the writer: it costs three times the copy."""
    file = io.BytesIO()
    try:
        _PlainPickler(file).dump(arguments)
    except (_NotPlain, RecursionError):
        pass
    else:
        if file.tell() <= _SMALL_BYTES:
            return Queued(kind, at, file.getvalue())
    return checked(kind.parse(**arguments), at)


def write(runtime: Runtime, batch: Batch) -> None:
    """One transaction: the end of a session by itself, or any number of other entries."""
    thawed, times = list(map(_thawed, batch.entries)), [queued.at for queued in batch.entries]
    if batch.entries[0].kind is inputs.Closing:
        end_session(runtime, thawed[0], times[0])
        return
    # An entry has one UUID in every attempt, so a commit whose answer was lost doubles nothing.
    uuids = [str(uuid.uuid5(batch.origin, str(batch.first + i))) for i in range(len(thawed))]
    record(runtime, thawed, times, uuids)


def _thawed(queued: Queued) -> Any:
    entry = pickle.loads(queued.frozen)
    return queued.kind.parse(**entry) if isinstance(entry, dict) else entry


class _NotPlain(Exception):
    pass


class _PlainPickler(pickle.Pickler):
    """Takes built-in values and numpy's numbers. The writer may not have a user's classes."""

    def reducer_override(self, value: Any) -> Any:
        if value is _numbers:
            return NotImplemented
        is_array = type(value) is np.ndarray
        is_numeric = (is_array or isinstance(value, np.generic)) and value.dtype.kind in "biufc"
        if not is_numeric or value.nbytes > _SMALL_BYTES:
            raise _NotPlain
        return _numbers, (value.tobytes(), value.dtype.str, value.shape if is_array else None)


def _numbers(buffer: bytes, dtype: str, shape: tuple[int, ...] | None) -> Any:
    numbers = np.frombuffer(buffer, dtype)
    return numbers[0] if shape is None else numbers.reshape(shape)
