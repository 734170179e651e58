"""Where things were seen, and how they went there. As in `summarize`, each sighting counts."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotmem.core import inputs, results
from robotmem.core.kinds import AnyField, ContextField, Count
from robotmem.operations.selected import doubtful_fields, unknown_paths
from robotmem.operations.viewing import changes
from robotmem.operations.views import MemoryViews
from robotmem.runtime import Runtime
from robotmem.search import Floats, Ids
from robotmem.storage.contract import repeatable
from robotmem.storage.sql.reader import Reader

PASS_MARK = 0.5


class Placing(inputs.Narrowing):
    field: ContextField
    dimension: Count | None
    success: AnyField | None
    # Whether `success` is an outcome, of which all may be failures.
    is_outcome: bool = False


class Places(NamedTuple):
    """A row for each memory that has a point of the chosen length, which is else the commonest."""

    ids: Ids
    points: Floats
    # Its sightings whose `success` is unknown, below `mark`, and not below it.
    tallies: NDArray[np.int64]
    # Their mean, for such as returns or small errors, which the pass mark does not suit.
    mark: float
    # The least and the greatest value, and whether all are 0 or 1.
    extent: tuple[float, float]
    are_flags: bool
    # How many memories have a point of each length. Those without any are under 0.
    lengths: dict[int, int]
    unknown_paths: list[str]


class LastPlaces:
    """A click asks for what its map was drawn from, which is slow to read without an index."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._last: tuple[tuple[Placing, Placing], str, Places] | None = None

    def of(self, asked: Placing) -> Places:
        if self._last:
            questions, since, found = self._last
            if asked in questions and not changes.has_changed(self._runtime, since):
                return found
        since, found = changes.mark(self._runtime), _places(self._runtime, asked)
        precise = asked.model_copy(update={"dimension": found.points.shape[1]})
        self._last = (asked, precise), since, found
        return found


@repeatable
def _places(runtime: Runtime, asked: Placing) -> Places:
    with runtime.snapshot() as snapshot:
        selection = replace(runtime.selection(snapshot.reader, asked), with_merged=True)
        finder = snapshot.finder(selection)
        seen = finder.sightings()
        ids, first, owners = np.unique(seen.ids, return_index=True, return_inverse=True)
        cells = {asked.field: (located := finder.column(asked.field, seen.take(first)))}
        values = np.full(len(owners), np.nan)
        if asked.success:
            cells[asked.success] = finder.column(asked.success, seen)
            values = cells[asked.success].numbers()
        kinds, rows, tables = located.dictionary.arrays
        empty = [field for field, found in cells.items() if not found.codes.any()]
        doubtful = doubtful_fields(selection.filter, has_passed=bool(len(ids)))
        unknown = unknown_paths(runtime, snapshot, selection.collection, empty + doubtful, {})

    kinds, rows = kinds.take(located.codes), rows.take(located.codes)
    # A number is a point too, and a matrix is none. The last is for the kind -1.
    sizes = np.array([table[0].size * (table.ndim <= 2) for table in tables] + [0]).take(kinds)
    lengths = Counter(
        dict(zip(*np.array(np.unique(sizes, return_counts=True)).tolist(), strict=True))
    )
    commonest = next((length for length, _ in lengths.most_common() if length), 1)
    dimension = asked.dimension if asked.dimension in lengths else commonest
    assert dimension
    is_drawn = sizes == dimension
    points = np.zeros((len(ids), dimension))
    for kind in np.unique(kinds[is_drawn]):
        points[kinds == kind] = tables[kind].reshape(-1, dimension)[rows[kinds == kind]]

    known = values[is_drawn.take(owners) & ~np.isnan(values)]
    extent = (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)
    mean = min(float((known / len(known)).sum()), extent[1])  # Rounding may lift it.
    are_flags = bool(((known == 0) | (known == 1)).all())
    is_score = asked.is_outcome or are_flags or extent[0] < PASS_MARK <= extent[1]
    mark = PASS_MARK if is_score and extent[0] >= 0 and extent[1] <= 1 else max(mean, extent[0])
    verdicts = np.where(np.isnan(values), 0, 1 + (values >= mark))
    tallies = np.bincount(3 * owners + verdicts, minlength=3 * len(ids)).reshape(-1, 3)
    drawn = ids[is_drawn], points[is_drawn], tallies[is_drawn]
    return Places(*drawn, mark, extent, are_flags, dict(lengths), unknown)


def views(runtime: Runtime, ids: list[int]) -> list[results.MemoryView]:
    """Those of one collection's memories that still exist, without their data."""

    def read(reader: Reader) -> list[results.MemoryView]:
        if not (memories := reader.memories(ids)):
            return []
        decay = reader.decay(memories[0].collection, runtime.now())
        return list(map(MemoryViews(reader, runtime.accesses, decay).memory, memories))

    return runtime.store.read(read)
