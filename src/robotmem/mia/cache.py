"""Templates and vectors kept beside the memory file, so that a one-off command starts fast."""

import hashlib
import zlib
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from robotmem.mia.lines import opener_like


class Cache:
    """A map of texts to texts without line breaks, in a file that may be lost or damaged at will.

    Writers append without a lock. A line that comes out garbled fails its checksum, and its value
    is computed again.
    """

    def __init__(self, memory: Path) -> None:
        self._memory = memory
        self._path = Path(f"{memory}.cache")
        self._lines: dict[bytes, bytes] | None = None

    def get(self, key: str) -> str | None:
        if self._lines is None:
            self._lines = self._load()
        line = self._lines.get(_digest(key))
        if line is None or line[-8:] != _checksum(line[:-8]):
            return None
        return line[32:-8].decode()

    def add(self, values: Mapping[str, str]) -> None:
        if not values:
            return
        bodies = (_digest(key) + value.encode() for key, value in values.items())
        data = b"".join(b"\n" + body + _checksum(body) for body in bodies)
        # In a read-only folder or on a full disk, everything still works, only more slowly.
        with suppress(OSError), open(self._path, "a+b", opener=opener_like(self._memory)) as file:
            file.seek(0)
            if file.read(len(_version())) != _version():
                file.truncate(0)
                data = _version() + data
            file.write(data)

    def _load(self) -> dict[bytes, bytes]:
        try:
            version, *lines = self._path.read_bytes().split(b"\n")
        except OSError:
            return {}
        return {line[:32]: line for line in lines} if version == _version() else {}


def _digest(key: str) -> bytes:
    return hashlib.blake2b(key.encode(), digest_size=16).hexdigest().encode()


def _checksum(body: bytes) -> bytes:
    return b"%08x" % zlib.crc32(body)


@cache
def _version() -> bytes:
    """Follows the rules that make templates, so that no change to them leaves a stale cache."""
    rules = sorted((Path(__file__).parent / "structure").glob("[!.]*.*"))
    return b"mia-cache-" + _checksum(b"".join(path.read_bytes() for path in rules))
