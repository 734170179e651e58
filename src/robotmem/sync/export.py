"""`export`. It streams."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from robotmem.calls.runtime import Runtime
from robotmem.core import inputs, results
from robotmem.core.errors import ValidationError
from robotmem.core.progress import Progress
from robotmem.core.records import Dossier, Item, Purged, Session
from robotmem.core.tombstones import SUCCESSOR
from robotmem.files import replacing
from robotmem.search.finder import Selection
from robotmem.store.sql.reader import Reader
from robotmem.sync import lines
from robotmem.sync.paths import beginning, file_errors, in_the_way, is_idle_file, is_taken


def export(
    runtime: Runtime, path: Path, choice: inputs.Narrowing, progress: Progress
) -> results.Exported:
    def write_to(draft: Path, reader: Reader) -> Counter[type]:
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
                progress(min(done, total), total)
            file.write(f"{lines.FOOTER}\n".encode())
        return written

    runtime.save_accesses()
    with file_errors(path):
        if is_taken(path) and not _is_export(path):
            raise in_the_way(path, "an earlier export")
        with replacing(path) as draft:
            written = runtime.store.rescue(lambda reader: write_to(draft, reader))
    return {
        "path": str(path),
        "sessions": written[Session],
        "memories": written[Dossier],
        "purged": written[Purged],
    }


def _chosen(reader: Reader, selection: Selection) -> tuple[int, Iterator[Item]]:
    """How many, and the items. Nothing forgotten or purged, which an import would act on."""
    seen = reader.finder(replace(selection, with_merged=True)).sightings()
    if not len(seen.ids):  # An empty export would take the place of an earlier one.
        raise ValidationError(
            f"Expected memories to export, found none in {selection.collection!r} that passes. "
            "Nothing was written. Is the collection or a path misspelt?"
        )
    ids, keys = reader.survey.with_what_they_need(set(seen.ids.tolist()))
    keys = (keys | set(seen.sessions.tolist())) - {0}
    sessions = {None, *reader.feed.session_ids(list(keys)).values()}
    return len(ids) + len(keys), (
        replace(item, sightings=tuple(s for s in item.sightings if s.session_id in sessions))
        if isinstance(item, Dossier)
        else item
        for item in reader.items(only={"memories": list(ids), "sessions": list(keys)})
    )


def _is_export(path: Path) -> bool:
    return is_idle_file(path) and b'"robotmem-export"' in beginning(path)
