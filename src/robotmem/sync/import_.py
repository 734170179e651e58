"""`import_`. It reads an export line by line, while a large payload stays in the file."""

import base64
import os
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from robotmem.calls.runtime import Runtime
from robotmem.core import limits, results
from robotmem.core.documents import parse_json
from robotmem.core.errors import StorageError, ValidationError
from robotmem.core.payloads import LazyPayload
from robotmem.core.progress import Progress
from robotmem.core.records import Dossier, Item, Session
from robotmem.store.sqlite.opening import is_in_use
from robotmem.sync import lines
from robotmem.sync.intake import merge
from robotmem.sync.paths import beginning, file_errors

_CHUNK_BYTES = 1 << 20


def import_(runtime: Runtime, path: Path, progress: Progress) -> results.Imported:
    with file_errors(path), _opened_export(path) as file:
        size = os.fstat(file.fileno()).st_size

        def items(passes_done: int) -> Iterator[Item]:
            file.seek(0)
            for item in _checked_items(file, path):
                yield item
                progress(passes_done * size + file.tell(), 2 * size)

        try:
            for _ in items(0):
                pass  # The whole file is known to be good before the first write.
        except ValidationError as error:
            raise ValidationError(f"{error} Nothing was imported.") from None
        try:
            imported = merge(runtime, items(1))
        except (StorageError, ValidationError) as error:
            raise type(error)(
                f"The import stopped: {error} Whole records from earlier lines may have been "
                "added. Importing the file again adds the rest."
            ) from error
    progress(2 * size, 2 * size)
    return imported


def _opened_export(path: Path) -> BinaryIO:
    if path.exists() and not path.is_file():
        raise ValidationError(f"Expected an export file at {path}, found a folder, pipe or device.")
    if is_in_use(path) or beginning(path).startswith(b"SQLite format"):
        raise ValidationError(f"Expected an export file at {path}, found a store. Export it first.")
    return path.open("rb")


def _checked_items(file: BinaryIO, path: Path) -> Iterator[Item]:
    sessions: set[int] = set()
    is_open = was_opened = False
    number = 0
    for number, (line, data) in enumerate(_read_lines(file), 1):
        if not line.removeprefix(b"\xef\xbb\xbf").strip():
            continue
        try:
            if len(line) == limits.EXPORT_LINE_BYTES:
                raise ValidationError(f"expected under {len(line) >> 20} MiB, found more.")
            item = lines.item_of(line, data)
            if is_open == (item == "start"):
                expected = lines.FOOTER if is_open else lines.HEADER
                raise ValidationError(f"expected the line {expected} before this one.")
            _require_known_sessions(item, sessions)
        except ValidationError as error:
            raise ValidationError(f"{path}, line {number}: {error}") from None
        if isinstance(item, str):
            is_open, was_opened = item == "start", True
        else:
            yield item
    if not was_opened:
        raise ValidationError(f"{path}, line 1: expected {lines.HEADER}, found no text.")
    if is_open:
        raise ValidationError(
            f"{path}, line {number + 1}: expected the line {lines.FOOTER}, found the end of "
            "the file. It was cut short."
        )


def _require_known_sessions(item: Item | str, sessions: set[int]) -> None:
    if isinstance(item, Session):
        sessions.add(hash((item.id, item.collection)))
    elif isinstance(item, Dossier):
        for session_id in (item.memory.session_id, *(s.session_id for s in item.sightings)):
            if session_id and hash((session_id, item.memory.collection)) not in sessions:
                raise ValidationError(
                    "session_id: expected a session of the same collection from an earlier line, "
                    f"found {session_id!r}."
                )


def _read_lines(file: BinaryIO) -> Iterator[tuple[bytes, LazyPayload | None]]:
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
