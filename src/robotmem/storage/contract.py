"""What a backend promises. tests/contract runs on every one.

A backend supplies a `Store` and a `Connection`. The `Reader` and `Writer` over them are shared.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from robotmem.storage.sql.reader import Reader
from robotmem.storage.sql.writer import Writer

Result = TypeVar("Result")


@dataclass(frozen=True, slots=True)
class Access:
    read_only: bool = False
    durable: bool = True
    # Seconds for which a write waits for other writers.
    timeout: float = 15.0


class Store(Protocol):
    """Safe in any thread and across `fork`. Every failure is a `StorageError`.

    `work` may be run again after a passing failure, so it must leave no trace outside the store.
    """

    @property
    def name(self) -> str:
        """For messages. It holds no secret."""

    @property
    def address(self) -> str:
        """What opens this store from another process."""

    @property
    def writable(self) -> bool: ...

    @property
    def format_version(self) -> int: ...

    def read(self, work: Callable[[Reader], Result]) -> Result:
        """Runs `work` on a snapshot that has every finished write. It waits for no writer."""

    def write(self, work: Callable[[Writer], Result], timeout: float | None = None) -> Result:
        """Runs `work` as one transaction, which is on the disk when this returns."""

    def backup(self, path: Path) -> None:
        """Writes a snapshot into the empty file `path`, as a SQLite store."""

    def scrub(self) -> None:
        """Removes the copies of deleted rows that logs still hold, as far as the backend can."""

    def compact(self) -> None: ...

    def close(self) -> None: ...
