"""Reading an export's lines, while a large payload stays in the file."""

import base64
import uuid
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from robotmem.core import limits
from robotmem.core.documents import parse_json
from robotmem.core.payloads import LazyPayload

_CHUNK_BYTES = 1 << 20


def read_lines(file: BinaryIO) -> Iterator[tuple[bytes, LazyPayload | None]]:
    """Each line, and its `data` if that was left out. A line ends at the limit, at the latest."""
    while line := file.readline(_CHUNK_BYTES):
        if len(line) < _CHUNK_BYTES:
            yield line, None
            continue
        start = file.seek(-len(line), 1)
        if parted := _without_data(file):
            yield parted
        else:
            file.seek(start)
            yield file.readline(limits.EXPORT_LINE_BYTES), None


def _without_data(file: BinaryIO) -> tuple[bytes, LazyPayload] | None:
    start = file.tell()
    first, last = _longest_run(file)
    end = file.tell()
    if last - first < _CHUNK_BYTES or (last - first) % 4 or end - start >= limits.EXPORT_LINE_BYTES:
        return None
    # Keys may come in any order, so only a parser can tell that the run is the whole of `data`.
    mark = uuid.uuid4().hex
    line = _between(file, start, first) + mark.encode() + _between(file, last, end)
    with suppress(ValueError):
        fields = parse_json(line.decode().strip(), "record")
        if isinstance(fields, dict) and fields.get("data") == mark:
            return line, _decoded(file, first, last)
    return None


def _longest_run(file: BinaryIO) -> tuple[int, int]:
    """Of those from one chunk's last quote or backslash to a later one's first. It reads a line."""
    start = after_mark = file.tell()
    longest = start, start
    while (at := file.tell()) - start < limits.EXPORT_LINE_BYTES:
        chunk = file.readline(_CHUNK_BYTES)
        if marks := [place for mark in b'"\\' if (place := chunk.find(mark)) >= 0]:
            longest = max(longest, (after_mark, at + min(marks)), key=lambda run: run[1] - run[0])
            after_mark = at + max(chunk.rfind(mark) for mark in b'"\\') + 1
        if not chunk or chunk.endswith(b"\n"):
            break
    return longest


def _decoded(file: BinaryIO, first: int, last: int) -> LazyPayload:
    def read(start: int, stop: int) -> memoryview:
        text = _between(file, first + start // 3 * 4, first + (stop + 2) // 3 * 4)
        span = memoryview(base64.b64decode(text, validate=True))[start % 3 :][: stop - start]
        if len(span) != stop - start:
            raise ValueError("base64 that ends too early")
        return span

    padding = _between(file, last - 2, last).count(b"=")
    return LazyPayload((last - first) // 4 * 3 - padding, read)


def _between(file: BinaryIO, start: int, stop: int) -> bytes:
    """It leaves the file where it stood."""
    position = file.tell()
    file.seek(start)
    data = file.read(stop - start)
    file.seek(position)
    return data
