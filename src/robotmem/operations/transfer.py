"""`export`, `import_` and `backup`. Each streams."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from robotmem.core import interchange, limits, results
from robotmem.core.errors import StorageError, ValidationError
from robotmem.core.records import Dossier, Item, Purged, Session
from robotmem.files import replacing
from robotmem.operations.merging import merge
from robotmem.operations.progress import Progress
from robotmem.operations.runtime import Runtime
from robotmem.storage.sql.reader import Reader
from robotmem.storage.sqlite import backups
from robotmem.storage.sqlite.opening import is_in_use


def export(runtime: Runtime, path: Path, progress: Progress) -> results.Exported:
    def write_to(draft: Path, reader: Reader) -> Counter[type]:
        counts = reader.survey.counts()
        total = sum(counts[key] for key in ("sessions", "purged", "active", "merged", "forgotten"))
        written: Counter[type] = Counter()
        with _file_errors(path), draft.open("w", encoding="utf-8", newline="\n") as file:
            print(interchange.HEADER, file=file)
            for done, item in enumerate(reader.items(), 1):
                print(_on_one_line(interchange.line_of(item)), file=file)
                written[type(item)] += 1
                progress(done, total)
            print(interchange.FOOTER, file=file)
        return written

    runtime.save_accesses()
    with _file_errors(path):
        if _is_taken(path) and not _is_export(path):
            raise _in_the_way(path, "an earlier export")
        with replacing(path) as draft:
            written = runtime.store.read(lambda reader: write_to(draft, reader))
    return {
        "path": str(path),
        "sessions": written[Session],
        "memories": written[Dossier],
        "purged": written[Purged],
    }


def import_(runtime: Runtime, path: Path, progress: Progress) -> results.Imported:
    with _file_errors(path), _opened_export(path) as file:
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


def backup(runtime: Runtime, path: Path) -> results.BackedUp:
    runtime.save_accesses()
    with _file_errors(path):
        uuid = runtime.store.read(Reader.state).uuid
        if _is_taken(path) and not (_is_idle_file(path) and backups.is_unchanged(path, uuid)):
            raise _in_the_way(path, "an earlier backup of this store, unchanged and not in use")
        with replacing(path) as draft:
            runtime.store.backup(draft)
            backups.mark(draft)
        return {"path": str(path), "size_bytes": path.stat().st_size}


def _opened_export(path: Path) -> BinaryIO:
    if path.exists() and not path.is_file():
        raise ValidationError(f"Expected an export file at {path}, found a folder, pipe or device.")
    if is_in_use(path) or _beginning(path).startswith(b"SQLite format"):
        raise ValidationError(f"Expected an export file at {path}, found a store. Export it first.")
    return path.open("rb")


def _checked_items(file: BinaryIO, path: Path) -> Iterator[Item]:
    sessions: set[int] = set()
    is_open = was_opened = False
    number = 0
    for number, line in enumerate(iter(lambda: file.readline(limits.EXPORT_LINE_BYTES), b""), 1):
        if not line.removeprefix(b"\xef\xbb\xbf").strip():
            continue
        try:
            if len(line) == limits.EXPORT_LINE_BYTES:
                raise ValidationError(f"expected under {len(line) >> 20} MiB, found more.")
            item = interchange.item_of(line)
            if is_open == (item == "start"):
                expected = interchange.FOOTER if is_open else interchange.HEADER
                raise ValidationError(f"expected the line {expected} before this one.")
            _require_known_sessions(item, sessions)
        except ValidationError as error:
            raise ValidationError(f"{path}, line {number}: {error}") from None
        if isinstance(item, str):
            is_open, was_opened = item == "start", True
        else:
            yield item
    if not was_opened:
        raise ValidationError(f"{path}, line 1: expected {interchange.HEADER}, found no text.")
    if is_open:
        raise ValidationError(
            f"{path}, line {number + 1}: expected the line {interchange.FOOTER}, found the end of "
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


def _on_one_line(text: str) -> str:
    """JSON allows these line breaks in a string, but editors and `splitlines` break at them."""
    for character in "\x85\u2028\u2029":
        text = text.replace(character, f"\\u{ord(character):04x}")
    return text


def _is_taken(path: Path) -> bool:
    return is_in_use(path) or (path.exists() and (not path.is_file() or path.stat().st_size > 0))


def _is_idle_file(path: Path) -> bool:
    return path.is_file() and not is_in_use(path)


def _is_export(path: Path) -> bool:
    return _is_idle_file(path) and b'"robotmem-export"' in _beginning(path)


def _beginning(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(100)


def _in_the_way(path: Path, replaceable: str) -> ValidationError:
    return ValidationError(
        f"Expected a new path or {replaceable}, found something else at {path}. "
        "It was not changed. Remove it, or choose another path."
    )


@contextmanager
def _file_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"The file {path} cannot be used: {error.strerror}.") from error
