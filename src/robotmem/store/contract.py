"""What a backend promises. tests/contract runs on every one.

A backend supplies a `Store` and a `Connection`. The `Reader` and `Writer` over them are shared.
"""

import contextlib
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from itertools import islice
from pathlib import Path
from traceback import walk_tb
from typing import ParamSpec, Protocol, TypeAlias, TypeVar

from robotmem.core.errors import StorageError, warn
from robotmem.store.sql.connection import Connection, Cursor
from robotmem.store.sql.pruner import Fleet
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.writer import Writer

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
# What differs after all memories may have changed at once, and the cursor.
Version: TypeAlias = tuple[object, Cursor]

jitter = random.SystemRandom()  # The user's seeded generator is left alone.


@dataclass(frozen=True, slots=True)
class Access:
    read_only: bool = False
    durable: bool = True
    # Seconds for which a write waits for other writers.
    timeout: float = 15.0
    # The UUID of the store that was at this address. No other is opened, and none is created.
    identity: str | None = None

    @property
    def may_create(self) -> bool:
        return not self.read_only and self.identity is None

    def require_identity(self, found: str | None, name: str) -> None:
        if self.identity not in (None, found):
            raise StorageError(
                f"The store {name} was deleted, moved or replaced since it was opened. "
                "Nothing was written. Open it again."
            )


class TryAgain(Exception):
    """A passing failure, such as a lost connection. It is worth `patience` seconds."""

    def __init__(self, message: str, patience: float) -> None:
        super().__init__(message)
        self.patience = patience


def repeatable(call: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a function that opens a snapshot. It is run again after a passing failure."""

    @wraps(call)
    def attempts(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        deadline, pause = None, 0.01
        while True:
            try:
                return call(*args, **kwargs)
            except TryAgain as failure:
                if deadline is None:
                    deadline = time.monotonic() + failure.patience
                elif time.monotonic() >= deadline:
                    raise StorageError(str(failure)) from None
                else:
                    time.sleep(jitter.uniform(pause / 2, pause))
                    pause = min(2 * pause, 0.5)
            except BaseException as error:
                # Ctrl-C can strike as a `with` block begins or ends. Only the traceback then holds
                # the generator or connection, which lets go of its locks once it is dropped.
                for frame, _ in islice(walk_tb(error.__traceback__), 1, None):
                    if frame.f_globals is vars(contextlib) or not isinstance(error, Exception):
                        frame.clear()
                        _ = frame.f_locals  # Renews the copy that a tracer left on Python 3.10.
                raise

    return attempts


class Store(Protocol):
    """Safe in any thread and across `fork`. Every failure is a `StorageError`.

    `work` may be run again after a passing failure, so it must leave no trace outside the store.
    """

    # For messages, with no secret in it; and what opens this store from another process.
    name: str
    address: str
    writable: bool
    # Its UUID, for `Access`.
    identity: str
    # The SQLite file, if it is one.
    file: Path | None = None

    def snapshot(self) -> contextlib.AbstractContextManager[Reader]:
        """It has every finished write, and waits for no writer. Use it under `repeatable`."""

    @repeatable
    def read(self, work: Callable[[Reader], Result]) -> Result:
        with self.snapshot() as reader:
            return work(reader)

    def version(self) -> Version:
        """It differs after every write."""
        return self.read(lambda reader: (reader.state(), reader.cursor()))

    def rescue(self, work: Callable[[Reader], Result]) -> Result:
        """A read that goes on, if it can, after another store has taken this one's place."""
        return self.read(work)

    def require_writable(self) -> None:
        """Raises what a write would, without waiting for other writers."""
        if not self.writable:
            raise StorageError(
                f"The store {self.name} is read-only. To write, open it without read_only=True, as "
                "a user who may write to its file and folder, or to its tables on the primary."
            )

    def write(self, work: Callable[[Writer], Result], timeout: float | None = None) -> Result:
        """Runs `work` as one transaction, which is on the disk when this returns."""

    def reshape(self, work: Callable[[Connection], None], timeout: float) -> None:
        """A write that is alone in the store, whatever its format, and may change its tables."""

    def backup(self, path: Path) -> None:
        """Writes a snapshot into the empty file `path`, as a SQLite store."""

    def restore(self, draft: Path) -> None:
        """Takes the records of the SQLite store `draft` for its own, in one transaction.

        Once other writers are kept out, `fit_draft` reads this store and changes the draft.
        """

    def scrub(self, rewrite: bool = False) -> None:
        """Removes the copies of deleted rows that files still hold, and warns if it cannot.

        With `rewrite` it may write the store anew for that.
        """
        try:
            self._scrub(rewrite)
        except StorageError as error:
            warn(
                f"The change is made, but the files of {self.name} may still hold deleted bytes: "
                f"{str(error.__cause__ or error).rstrip('.')}. Run compact() as their owner."
            )

    def _scrub(self, rewrite: bool) -> None: ...

    def as_fleet(self, reader: Reader) -> Fleet:
        """Its place is the same under any address, and another in a copy with the same UUID."""
        place = reader.state().lineage
        if self.file:
            with contextlib.suppress(OSError):
                status = self.file.stat()
                place = f"{status.st_dev} {status.st_ino}"
        return Fleet(self.name, self.identity, place)

    def size_bytes(self) -> int:
        return self.read(lambda reader: reader.db.size_bytes())

    def is_quick_to_rewrite(self) -> bool:
        """Others wait for a rewrite, and up to this size that takes seconds."""
        return self.size_bytes() <= 256 << 20

    def compact(self) -> None: ...

    def shrink(self) -> None:
        """Gives unused space back, as cheaply as the backend can."""

    def close(self) -> None: ...
