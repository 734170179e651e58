"""`import_`. It streams."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from robotmem.core import limits, results
from robotmem.core.errors import StorageError, ValidationError
from robotmem.core.progress import Progress
from robotmem.core.records import Dossier, Item, Session
from robotmem.replication import lines
from robotmem.replication.intake import merge
from robotmem.replication.long_lines import read_lines
from robotmem.replication.paths import beginning, file_errors
from robotmem.runtime import Runtime
from robotmem.storage.sqlite.opening import is_in_use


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
    for number, (line, data) in enumerate(read_lines(file), 1):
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
