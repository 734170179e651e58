"""`table`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from robotmem.core import inputs, limits, results
from robotmem.core.documents import Document
from robotmem.core.errors import ValidationError
from robotmem.core.times import isos
from robotmem.operations.unknown_paths import doubtful_fields, unknown_paths
from robotmem.runtime import Runtime
from robotmem.storage.contract import repeatable
from robotmem.storage.sql.reader import Reader

_OWN_COLUMNS = ("id", "at", "session_id")
_PAGE = 1000


@repeatable
def table(runtime: Runtime, asked: inputs.Tabling) -> results.Table:
    with runtime.snapshot() as snapshot:
        reader = snapshot.reader
        selection = replace(runtime.selection(reader, asked), with_merged=True)
        finder = snapshot.finder(selection)
        seen = finder.sightings()
        own, order = {"id": seen.ids, "at": seen.at}, asked.order_by or ()
        fields = [*(asked.paths or ()), *(field for field, _ in order if field.name not in own)]
        _require_room(len(seen.ids), len(fields))
        cells = {field: finder.cells(field, seen) for field in fields}
        ranks = [
            own[field.name] * (1 - 2 * down) if field.name in own else cells[field].ranks(down)
            for field, down in order
        ]
        rows = np.lexsort((seen.sessions, seen.ids, seen.at, *ranks[::-1]))[: asked.n]

        ids, keys, at = seen.take(rows)
        session_ids = reader.feed.session_ids(np.unique(keys).tolist())
        result = results.Table(
            id=ids.tolist(), at=isos(at), session_id=list(map(session_ids.get, keys.tolist()))
        )
        if asked.paths is None:
            columns = _all_values(reader, result["id"])
        else:
            columns = {field.name: cells[field].values(rows) for field in asked.paths}
        for name, column in columns.items():
            result[f"context.{name}" if name in _OWN_COLUMNS else name] = column
        empty = [field for field, found in cells.items() if not found.codes.any()]
        doubtful = doubtful_fields(selection.filter, has_passed=bool(len(ids)))
        result.unknown_paths = unknown_paths(
            runtime, snapshot, selection.collection, empty + doubtful, {}
        )
    return result


def _all_values(reader: Reader, ids: list[int]) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {}
    for start in range(0, len(ids), _PAGE):
        page = ids[start : start + _PAGE]
        contexts = {m.id: m.version.context for m in reader.memories(list(set(page)))}
        for row, memory_id in enumerate(page, start):
            for path, value in _leaves(contexts[memory_id], ""):
                if path not in columns:
                    _require_room(len(ids), len(columns) + 1)
                    columns[path] = [None] * len(ids)
                columns[path][row] = value
    return columns


def _leaves(document: Document, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in document.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _require_room(rows: int, columns: int) -> None:
    if rows * columns > limits.TABLE_CELLS:
        raise ValidationError(
            f"paths: expected at most {limits.TABLE_CELLS:,} values, found {columns:,} or more "
            f"for each of {rows:,} sightings. Name fewer paths, or filter."
        )
