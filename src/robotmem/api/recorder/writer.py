"""Committing a recorder's entries, from a process that outlives the program.

A writing thread would share the interpreter lock with the loop, which would wake late. When the
program is gone, however it ended, the process commits what is left in the spool. If it is killed
too, as in a container, the next call on the store does.

The spool is a copy of the queue in two files, which are never synced, so no call waits for a disk.
The program locks the first. Whoever may commit what it leaves locks the second: at first its
writing process, and if that dies too, the next to use the store.

Each entry begins with a line of settings, so that an emptied spool names no collection.
"""

import fnmatch
import io
import os
import pickle
import struct
import sys
import time
import uuid
import warnings
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import quote

import numpy as np

from robotmem.calls.end_session import end_session
from robotmem.calls.learn import record
from robotmem.calls.observe import observe
from robotmem.calls.runtime import Runtime
from robotmem.core import inputs
from robotmem.core.errors import (
    EmbeddingError,
    NotFoundError,
    RobotMemError,
    RobotMemWarning,
    StorageError,
    ValidationError,
)
from robotmem.core.times import system_clock
from robotmem.embedding.onnx import TOKENIZER, WEIGHTS, OnnxEmbedder, cached
from robotmem.process import Survivor, no_fork
from robotmem.store import IN_MEMORY, open_store
from robotmem.store.contract import Access, Store

if sys.platform != "win32":
    import fcntl

_KINDS = (inputs.Opening, inputs.Lesson, inputs.Perception, inputs.Closing, inputs.Frame)
# An entry's number, its place in `_KINDS` or `_LEFT`, its time, and the length of what follows.
_RECORD = struct.Struct("<qbqQ")
_LEFT = -1
# Beyond this, copying costs more than checking does.
_SMALL_BYTES = 1 << 20
RETRY_SECONDS = 0.5
# How long the process goes on without a commit, once the program is gone.
_PATIENCE_SECONDS = 60.0
_BATCH_BYTES = 16 << 20
_FIRST_BATCH, _LARGEST_BATCH = 32, 256
# Other writers wait for a transaction, so one that takes longer makes the next smaller.
_LONG_TRANSACTION_SECONDS = 1.0

# For each spool that could not be taken in, when calls try again.
_put_off: dict["Spool", float] = {}


class Queued(NamedTuple):
    number: int
    # All that had entered the queue with this entry. A count of the bytes held could drift.
    bytes_in: int
    kind: type[inputs.Input]
    at: int
    frozen: bytes

    def thawed(self) -> Any:
        try:
            entry = _PlainUnpickler(io.BytesIO(self.frozen)).load()
            arguments = None if isinstance(entry, self.kind) else dict(**entry)
        except Exception as error:  # noqa: BLE001 - A damaged pickle may fail in any way.
            raise ValidationError(f"Its copy on the disk is damaged ({error}).") from None
        return entry if arguments is None else self.kind.parse(**arguments)


def frozen(kind: type[inputs.Input], arguments: dict[str, object]) -> bytes:
    """Leaves the check of small, plain arguments to the writer: it costs three times the copy."""
    file = io.BytesIO()
    with suppress(pickle.PicklingError, RecursionError):
        _PlainPickler(file, protocol=5).dump(arguments)
        if file.tell() <= _SMALL_BYTES:
            return file.getvalue()
    return pickle.dumps(kind.parse(**arguments))


class _PlainPickler(pickle.Pickler):
    """Takes built-in values and numpy's numbers. The writer may not have a user's classes."""

    def reducer_override(self, value: Any) -> Any:
        if value is _numbers:
            return NotImplemented
        is_array = type(value) is np.ndarray
        is_numeric = (is_array or isinstance(value, np.generic)) and value.dtype.kind in "biufc"
        if not is_numeric or value.nbytes > _SMALL_BYTES:
            raise pickle.PicklingError
        return _numbers, (value.tobytes(), value.dtype.str, value.shape if is_array else None)


class _PlainUnpickler(pickle.Unpickler):
    """Imports nothing, so a spool that came with someone's store cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        return {each.__name__: each for each in (*_KINDS, _numbers)}[name]


def _numbers(buffer: bytes, dtype: str, shape: tuple[int, ...] | None) -> Any:
    numbers = np.frombuffer(buffer, dtype)
    return numbers[0] if shape is None else numbers.reshape(shape)


class Spool(NamedTuple):
    folder: Path
    name: str
    origin: uuid.UUID

    @classmethod
    def abandoned(cls, store: Store) -> list["Spool"]:
        """Those whose programs are gone. Every call of a store asks, so a no is quick."""
        if os.name != "posix":
            return []
        folder, name = _place(store.file, store.identity)
        if not os.access(folder, os.R_OK):
            return []
        spools = []
        with suppress(OSError):  # The last recorder removes the folder.
            if folder.lstat().st_uid != os.geteuid():
                return []
            for entry in fnmatch.filter(os.listdir(folder), f"{name}.*.0"):  # noqa: PTH208
                with suppress(OSError, ValueError), io.FileIO(f"{folder}/{entry}") as file:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    spools.append(cls(folder, name, uuid.UUID(entry.split(".")[-2])))
        return spools

    def path(self, half: object) -> Path:
        return self.folder / f"{self.name}.{self.origin}.{half}"

    def claim(self, seconds: float) -> BinaryIO:
        """The right to commit it, until this file is closed. Raises `OSError` if there is none."""
        file, deadline = self.path(1).open("rb"), time.monotonic() + seconds
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return file
            if time.monotonic() > deadline:
                file.close()
                raise TimeoutError("Another process is still storing them.")
            time.sleep(0.01)

    def read(self) -> tuple[inputs.Settings | None, list[Queued]]:
        """The entries that had not left the queue. A power cut may have left only some, or none."""
        settings, entries, left = None, {}, set()
        for half in (1, 0):
            with self.path(half).open("rb") as file:
                size = os.fstat(file.fileno()).st_size
                while len(head := file.read(_RECORD.size)) == _RECORD.size:
                    number, kind, at, length = _RECORD.unpack(head)
                    if kind == _LEFT:
                        left.add(number)
                        continue
                    if not (0 <= kind < len(_KINDS) and 0 < length <= size - file.tell()):
                        break
                    line, _, entry = file.read(length).partition(b"\n")
                    settings = settings or inputs.Settings.model_validate_json(line)
                    entries[number] = Queued(number, 0, _KINDS[kind], at, entry)
        return settings, [entries[number] for number in sorted(entries.keys() - left)]

    def remove(self) -> None:
        with suppress(OSError):
            for half in (1, 0):  # While the first is there, a later call can finish this.
                self.path(half).unlink(missing_ok=True)
            self.folder.rmdir()


class Spooling:
    """The program's end. Callers append to one file, while the other's entries are committed."""

    def __init__(self, spool: Spool, settings: inputs.Settings) -> None:
        self._head = settings.model_dump_json().encode() + b"\n"
        self._files = [self._created(spool.path(half)) for half in (1, "new")]
        self.lock = spool.path("new").open("rb")
        fcntl.flock(self.lock, fcntl.LOCK_EX)
        spool.path("new").rename(spool.path(0))  # Only now, or it would pass for abandoned.
        self._entered_at_turn = 0

    def add(self, entry: Queued) -> None:
        """Call it after `entry` has joined the queue, or its file could be emptied too soon."""
        kind, length = _KINDS.index(entry.kind), len(self._head) + len(entry.frozen)
        self._append(_RECORD.pack(entry.number, kind, entry.at, length), self._head, entry.frozen)

    def drop(self, left: list[Queued], done: int, entered: Callable[[], int]) -> None:
        """Notes entries that have left the queue, and empties each file that has no others."""
        self._append(b"".join(_RECORD.pack(entry.number, _LEFT, 0, 0) for entry in left))
        for _ in range(2):
            if done >= self._entered_at_turn:
                if os.fstat(self._files[1]).st_size:  # Else spare the disk.
                    os.ftruncate(self._files[1], 0)
                self._files = self._files[::-1]
                self._entered_at_turn = entered()

    def _append(self, *parts: bytes) -> None:
        """One system call, which neither a thread nor a signal handler can split."""
        with suppress(OSError):  # The queue still has the entry.
            os.writev(self._files[0], parts)

    def _created(self, path: Path) -> int:
        with suppress(FileExistsError):
            path.parent.mkdir(0o700)
        try:
            if path.parent.lstat().st_uid != os.geteuid():
                raise PermissionError(f"{path.parent} is another user's")
            file = os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY | os.O_APPEND, 0o600)
        except FileNotFoundError:  # Another process found the folder empty, and removed it.
            return self._created(path)
        weakref.finalize(self, os.close, file).atexit = False  # Only then is no caller writing.
        return file


@lru_cache
def _place(file: Path | None, identity: str) -> tuple[Path, str]:
    """The folder of a store's spools, and the name that tells them from a deleted store's."""
    name, temporary = quote(identity, ""), os.environ.get("TMPDIR") or "/tmp"
    beside = file or Path(temporary, f"robotmem-{name}")
    return Path(f"{beside}-rmspool-{os.geteuid()}"), name


class Batches:
    """Takes entries off a queue, to which others may append."""

    def __init__(self, queue: list[Queued]) -> None:
        self.queue = queue
        self.done = self.bytes_out = 0
        self.refusals: list[RobotMemError] = []
        self._limit = _FIRST_BATCH

    def entered(self) -> int:
        return self.done + len(self.queue)

    def write_next(self, write: Callable[[list[Queued]], None]) -> list[Queued]:
        """Returns the entries that have left the queue. If the store fails, they all stay."""
        batch, began = self._next(), time.monotonic()
        smaller = max(1, len(batch) // 2)
        try:
            write(batch)
        except (ValidationError, NotFoundError) as refusal:
            self._limit = smaller  # Closes in on the bad entry.
            if len(batch) > 1:
                return []
            self.refusals.append(refusal)
        else:
            was_long = time.monotonic() - began > _LONG_TRANSACTION_SECONDS
            self._limit = smaller if was_long else min(2 * self._limit, _LARGEST_BATCH)
        self.bytes_out = batch[-1].bytes_in
        self.done += len(batch)
        del self.queue[: len(batch)]
        return batch

    def take_refusals(self) -> RobotMemError | None:
        """One error for all that were not reported yet."""
        errors = []
        with suppress(IndexError):
            while True:
                errors.append(self.refusals.pop(0))
        if not errors:
            return None
        error, count = errors[0], len(errors)
        which = "an earlier entry" if count == 1 else f"{count:,} earlier entries. The first"
        return type(error)(f"The recorder refused {which}: {error} All others are kept.")

    def _next(self) -> list[Queued]:
        oldest, size = self.queue[: self._limit], 0
        for place, entry in enumerate(oldest):
            size += len(entry.frozen)
            is_other = (entry.kind is inputs.Frame) != (oldest[0].kind is inputs.Frame)
            if entry.kind is inputs.Closing or is_other or size > _BATCH_BYTES:
                return oldest[: max(1, place)]
        return oldest


def _commit(runtime: Runtime, origin: uuid.UUID, batch: Sequence[Queued]) -> None:
    """The end of a session by itself, or else any number of frames, or of other entries."""
    thawed, times = [queued.thawed() for queued in batch], [queued.at for queued in batch]
    if batch[0].kind is inputs.Closing:
        end_session(runtime, thawed[0], times[0])
        return
    if batch[0].kind is inputs.Frame:
        for frame, queued in zip(thawed, batch, strict=True):
            observe(runtime, frame, (origin, queued.number, queued.at))
        runtime.save_frames()
        return
    # An entry has one UUID in every attempt, so a commit whose answer was lost doubles nothing.
    record(runtime, thawed, times, [str(uuid.uuid5(origin, str(each.number))) for each in batch])


def _unindexed(runtime: Runtime, settings: inputs.Settings | None = None) -> Runtime:
    """A signal handler may be waiting for the commit while its thread has the index."""
    runtime = copy(runtime)
    runtime.index, runtime.settings = None, settings or runtime.settings
    return runtime


def _warn(message: str) -> None:
    with suppress(RobotMemWarning):  # If warnings are errors, nobody could catch this one.
        warnings.warn(message, RobotMemWarning, stacklevel=1)


def take_in(runtime: Runtime, insists: bool = False) -> None:
    """Waits for the writers of programs that are gone, and commits what they have left."""
    for spool in Spool.abandoned(runtime.store):
        if no_fork.is_held() or (not insists and time.monotonic() < _put_off.get(spool, 0)):
            continue
        try:
            with spool.claim(runtime.settings.timeout):
                if runtime.store.writable:
                    settings, entries = spool.read()
                    batches, own = Batches(entries), _unindexed(runtime, settings)
                    while batches.queue:
                        batches.write_next(partial(_commit, own, spool.origin))
                    spool.remove()
                    if refusal := batches.take_refusals():
                        _warn(str(refusal))
        except FileNotFoundError:  # Another process has committed it.
            spool.remove()
        except (OSError, ValueError, RobotMemError) as error:
            _put_off[spool] = time.monotonic() + _PATIENCE_SECONDS
            message = f"A killed program's entries in {spool.folder} are not stored yet. {error}"
            if insists:
                raise StorageError(message) from error
            _warn(message)


class Destination:
    """What the process needs to open the store."""

    def __init__(self, runtime: Runtime) -> None:
        store, model = runtime.store, runtime.encoder.embedder if runtime.encoder else None
        self.address, self.identity = store.address, store.identity
        self.inode = _inode(store.address)
        self.settings = runtime.settings.model_copy(update={"index": False})
        # Any other model is an object of the program, and may be too large to load twice.
        self.embedder = model if type(model) is OnnxEmbedder else None

    def is_gone(self) -> bool:
        """A backup that was moved into the file's place would pass for it."""
        return self.inode != _inode(self.address)

    def needs_download(self) -> bool:
        """The process must not wait for one while it has the only copy of some entries."""
        try:
            if self.embedder and not self.embedder.folder:
                cached(WEIGHTS)
                cached(TOKENIZER)
        except EmbeddingError:
            return True
        return False

    def open(self) -> Runtime:
        if self.is_gone():
            raise StorageError(f"The store {self.address} was deleted, moved or replaced.")
        access = Access(False, self.settings.durable, self.settings.timeout, self.identity)
        store = open_store(self.address, access)
        try:
            return Runtime(store, self.embedder, self.settings, system_clock)
        except BaseException:
            store.close()
            raise


def _inode(address: str) -> int | None:
    with suppress(OSError):
        return os.stat(address).st_ino  # noqa: PTH116 - It may be a URL.
    return None


class Writer:
    """The program's side. All but `spooling.add` is called by the recorder's thread.

    That thread commits by itself if there is no process, or if only the program has the model.
    """

    def __init__(self, runtime: Runtime, destination: Destination, batches: Batches) -> None:
        self._runtime, self._destination, self._batches = runtime, destination, batches
        self._origin = uuid.uuid4()
        self._spool: Spool | None = None
        self._process: Survivor | None = None
        self.spooling: Spooling | None = None

    def start(self) -> None:
        if self._destination.address == IN_MEMORY or os.name != "posix":
            return
        try:
            store = self._runtime.store
            self._spool = spool = Spool(*_place(store.file, store.identity), self._origin)
            self.spooling = Spooling(spool, self._runtime.settings)
            if sys.executable and not getattr(sys, "frozen", False):
                with spool.claim(RETRY_SECONDS) as claim:
                    work = partial(_serve, self._destination, spool)
                    self._process = Survivor(work, claim.fileno())
        except Exception as error:  # noqa: BLE001 - Callers are waiting for this thread.
            self._give_up(f"could not be started ({error})")

    def write_next(self, caller_waits: bool) -> Exception | None:
        batches, left = self._batches, []
        try:
            if self._process and self._process.has_ended():
                self._give_up("was killed")
            if batches.queue:
                left = batches.write_next(partial(self._write, caller_waits))
            if self.spooling:
                self.spooling.drop(left, batches.done, batches.entered)
        except Exception as error:  # noqa: BLE001 - It is raised to whoever waits.
            return error
        return None

    def close(self) -> None:
        """Call it when the queue is empty."""
        if self._process:
            self._process.stop()
        if self._spool:
            self._spool.remove()
        self.disown()

    def disown(self) -> None:
        """A fork of the program must, or it would hide the program's end."""
        if self._process:
            self._process.disown()
        if self.spooling:
            self.spooling.lock.close()
        self._process = self.spooling = None

    def _write(self, caller_waits: bool, batch: list[Queued]) -> None:
        runtime, process = self._runtime, self._process
        model = runtime.encoder.embedder if runtime.encoder else None
        is_shared = model is self._destination.embedder
        if process and is_shared and not process.is_awake:
            # A caller that waits runs no loop, so the process is not woken for it.
            is_shared = not (caller_waits or self._destination.needs_download())
            runtime.store.require_writable()  # The process cannot tell an overwritten file.
        if process and is_shared:
            with suppress(EOFError, OSError):
                if error := process.ask(batch):
                    raise error
                return
            self._give_up("was killed")
        _commit(_unindexed(runtime), self._origin, batch)

    def _give_up(self, what_happened: str) -> None:
        if self._process:
            self._process.stop()
            self._process = None
        risk = "" if self.spooling else " Pending entries are lost if the program is killed."
        _warn(f"The recorder's writing process {what_happened}. A thread writes from now on.{risk}")


# The process


def _serve(destination: Destination, spool: Spool, program: Any) -> None:
    """Answers each batch with None or an error, until it is told to stop or the program is gone."""
    runtime: Runtime | None = None

    def write(batch: list[Queued]) -> None:
        nonlocal runtime
        runtime = runtime or destination.open()
        _commit(runtime, spool.origin, batch)

    try:
        with suppress(EOFError, OSError):
            while batch := program.recv():
                try:
                    write(batch)
                    program.send(None)
                except RobotMemError as error:
                    program.send(error)
            return
        if destination.needs_download():
            destination.embedder = None
        batches, last_commit = Batches([]), time.monotonic()
        with suppress(FileNotFoundError):  # It was deleted with its store.
            batches.queue = spool.read()[1]
        while batches.queue:
            try:
                batches.write_next(write)
                last_commit = time.monotonic()
            except RobotMemError as error:
                entries = f"robotmem: {len(batches.queue):,} recorded entries"
                if destination.is_gone():
                    spool.remove()
                    sys.exit(f"{entries} are lost. {error}")
                if time.monotonic() > last_commit + _PATIENCE_SECONDS:
                    sys.exit(f"{entries} wait in {spool.folder} for the store's next use. {error}")
                if isinstance(error, EmbeddingError):  # The store has another model by now.
                    destination.embedder = runtime = None
                time.sleep(RETRY_SECONDS)
        spool.remove()
        if refusal := batches.take_refusals():
            sys.exit(f"robotmem: {refusal}")
    finally:
        if runtime:
            runtime.close()
