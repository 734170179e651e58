"""`import_` and `export`, of our own format or a data set's. Both stream."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import mkdtemp
from typing import cast

from robotmem.calls.addresses import beginning, file_errors, in_the_way, is_idle_file, is_taken
from robotmem.calls.datasets import import_data
from robotmem.calls.intake import Intake
from robotmem.calls.runtime import Runtime
from robotmem.core import inputs, results
from robotmem.core.errors import StorageError, ValidationError, warn
from robotmem.core.progress import Progress, shown
from robotmem.core.records import Dossier, Item, Purged, Session
from robotmem.core.tombstones import SUCCESSOR
from robotmem.files import make_folder, replacing, sync_folder, sync_tree
from robotmem.formats import format_of_file, format_of_folder, writer
from robotmem.formats.exporting import Choice
from robotmem.search.finder import Selection
from robotmem.store.sql.reader import Reader
from robotmem.store.sqlite.opening import is_in_use
from robotmem.sync import lines

_HEADING = b'"robotmem-export"'


def format_of(path: Path) -> str | None:
    """None for a file that can only be an export of our own."""
    with file_errors(path):
        if path.is_dir():
            return format_of_folder(path)
        if not is_idle_file(path) or _HEADING in (start := beginning(path)):
            return None
    return format_of_file(path, start)


def import_(
    runtime: Runtime, path: Path, asked: inputs.Importing, progress: Progress | None
) -> results.ImportedData:
    name = format_of(path)
    if asked.topics and name != "rosbag":
        raise ValidationError(f"topics: expected a ROS bag to choose from, found none at {path}.")
    with shown("Importing", progress) as report:
        if name is None:
            return cast(results.ImportedData, _import_records(runtime, path, report))
        return import_data(runtime, name, path, asked.topics, report)


def export(
    runtime: Runtime, path: Path, asked: inputs.Exporting, progress: Progress | None
) -> results.Exported:
    for name in ("stretches", "columns", "fps") if asked.format == "robotmem" else ():
        if getattr(asked, name) is not None:
            raise ValidationError(f'{name}: expected format="lerobot" or "minari" with it.')
    write = _export_records if asked.format == "robotmem" else _export_data
    with shown("Exporting", progress) as report:
        return write(runtime, path, asked, report)


def _import_records(runtime: Runtime, path: Path, progress: Progress) -> results.Imported:
    expected = f"Expected an export file at {path}"
    with file_errors(path):
        if path.exists() and not path.is_file():
            raise ValidationError(f"{expected}, found a folder, pipe or device.")
        if is_in_use(path) or beginning(path).startswith(b"SQLite format"):
            raise ValidationError(f"{expected}, found a store. Export it first.")
    with file_errors(path), path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size

        def items(passes_done: int) -> Iterator[Item]:
            file.seek(0)
            for item in lines.read(file, path):
                yield item
                progress(passes_done * size + file.tell(), 2 * size)

        try:
            for _ in items(0):
                pass  # The whole file is known to be good before the first write.
        except ValidationError as error:
            raise ValidationError(f"{error} Nothing was imported.") from None
        try:
            intake = Intake(runtime)
            intake.take(items(1))
            imported = intake.finish()
        except (StorageError, ValidationError) as error:
            raise type(error)(
                f"The import stopped: {error} Whole records from earlier lines may have been "
                "added. Importing the file again adds the rest."
            ) from error
    progress(2 * size, 2 * size)
    return imported


def _export_data(
    runtime: Runtime, path: Path, asked: inputs.Exporting, progress: Progress
) -> results.Exported:
    write = writer(asked.format)

    def export(reader: Reader) -> tuple[Choice, int]:
        ids = reader.finder(runtime.selection(reader, asked)).with_data()
        choice = Choice(reader, set(ids.tolist()), asked, progress, path.name)
        draft = Path(mkdtemp(".part", f".{path.name[:50]}.", path.parent))
        try:
            count = write(choice, draft)
            sync_tree(draft)
            if path.exists():
                path.rmdir()
            draft.rename(path)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return choice, count

    with file_errors(path):
        if path.exists() and not (path.is_dir() and not any(path.iterdir())):
            raise in_the_way(path, "an empty folder")
        make_folder(path.parent)
        choice, count = runtime.store.rescue(export)
        sync_folder(path.parent)
    if omissions := choice.omissions("Left out: "):
        warn(f"{omissions}.")
    return {"path": str(path), "sessions": count, "memories": count, "purged": 0}


def _export_records(
    runtime: Runtime, path: Path, choice: inputs.Narrowing, progress: Progress
) -> results.Exported:
    def write(reader: Reader) -> results.Exported:
        counts = reader.survey.counts()
        total = sum(counts[key] for key in ("sessions", "purged", "active", "merged", "forgotten"))
        items = reader.items()
        if choice.context_filter or choice.collection:
            total, items = _chosen(reader, runtime.selection(reader, choice))
        written: Counter[type] = Counter()
        with file_errors(path), draft.open("wb") as file:
            file.write(f"{lines.HEADER}\n".encode())
            for done, item in enumerate(items, 1):
                file.writelines(lines.line_of(item))
                written[type(item)] += not isinstance(item, Purged) or item.uuid >= SUCCESSOR
                written[Dossier] -= isinstance(item, Dossier) and reader.parts.is_later(item.memory)
                progress(min(done, total), total)
            file.write(f"{lines.FOOTER}\n".encode())
        sessions, memories, purged = (written[kind] for kind in (Session, Dossier, Purged))
        return {"path": str(path), "sessions": sessions, "memories": memories, "purged": purged}

    runtime.save_accesses()
    with file_errors(path):
        if is_taken(path) and not (is_idle_file(path) and _HEADING in beginning(path)):
            raise in_the_way(path, "an earlier export")
        with replacing(path) as draft:
            return runtime.store.rescue(write)


def _chosen(reader: Reader, selection: Selection) -> tuple[int, Iterator[Item]]:
    """How many, and the items. Nothing forgotten or purged, which an import would act on."""
    seen = reader.finder(replace(selection, with_merged=True)).sightings()
    if not len(seen.ids):  # An empty export would take the place of an earlier one.
        raise ValidationError(
            f"Expected memories to export, found none in {selection.collection!r} that passes. "
            "Nothing was written. Is the collection or a path misspelt?"
        )
    ids, keys = reader.survey.with_what_they_need(set(seen.ids.tolist()))
    ids.update(reader.parts.with_all(ids))
    keys = (keys | set(seen.sessions.tolist())) - {0}
    sessions = {None, *reader.feed.session_ids(list(keys)).values()}
    return len(ids) + len(keys), (
        replace(item, sightings=tuple(s for s in item.sightings if s.session_id in sessions))
        if isinstance(item, Dossier)
        else item
        for item in reader.items(only={"memories": list(ids), "sessions": list(keys)})
    )
