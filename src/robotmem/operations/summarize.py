"""`summarize`."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from robotmem.core import inputs, results
from robotmem.core.clocks import EARLIEST
from robotmem.core.times import isos
from robotmem.operations.unknown_paths import doubtful_fields, unknown_paths
from robotmem.runtime import Runtime
from robotmem.search.cells import Cells
from robotmem.search.recency import half_lives
from robotmem.search.statistics import means
from robotmem.storage.contract import repeatable


@repeatable
def summarize(runtime: Runtime, asked: inputs.Summarizing, by_several: bool) -> results.Summarized:
    by = asked.by or ()
    with runtime.snapshot() as snapshot:
        selection = replace(runtime.selection(snapshot.reader, asked), with_merged=True)
        finder = snapshot.finder(selection)
        seen = finder.sightings()
        cells, *labels = (finder.cells(field, seen) for field in (asked.path, *by))
        empty = [
            f for f, c in zip((asked.path, *by), (cells, *labels), strict=True) if not c.codes.any()
        ]
        doubtful = doubtful_fields(selection.filter, has_passed=bool(len(seen.ids)))
        unknown = unknown_paths(runtime, snapshot, selection.collection, empty + doubtful, {})

        values = cells.numbers()
        is_counted = ~np.isnan(values)
        for label in labels:
            is_counted &= label.codes > 0
        counted = np.flatnonzero(is_counted)
        result: results.Summarized = {
            "groups": [],
            "left_out": len(values) - len(counted),
            "unknown_paths": unknown,
        }
        if not len(counted):
            return result
        groups, examples = _grouped(labels, counted)
        names = [label.values(examples) for label in labels]

    at = seen.at.take(counted)
    found = means(
        values.take(counted), groups, half_lives(at, asked.half_life, selection.decay.now)
    )
    latest = np.full(len(examples), EARLIEST)
    np.maximum.at(latest, groups, at)
    rows = zip(*(column.tolist() for column in found), isos(latest), *names, strict=True)
    result["groups"] = [
        {
            "by": name if by_several else name[0] if name else None,
            "count": count,
            "weight": weight,
            "mean": mean,
            "low": low if np.isfinite(low) else None,
            "high": high if np.isfinite(high) else None,
            "last_seen": last_seen,
        }
        for count, weight, mean, low, high, last_seen, *name in rows
    ]
    # Rounded, as the last bits of a sum must not decide between equals.
    result["groups"].sort(
        key=lambda g: (
            float(f"{g['mean']:.12g}"),
            round(g["weight"], 9),
            g["last_seen"],
            str(g["by"]),
        ),
        reverse=True,
    )
    return result


def _grouped(
    labels: list[Cells], counted: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The number of each counted sighting's group, and one sighting of each group."""
    groups = np.zeros(len(counted), np.intp)
    for codes, dictionary in labels:
        keys = groups * len(dictionary.values) + dictionary.groups.take(codes.take(counted))
        if keys.max() < 4 * len(keys):  # Counting is quicker than sorting.
            groups = (np.cumsum(np.bincount(keys) > 0) - 1).take(keys)
        else:
            groups = np.unique(keys, return_inverse=True)[1]
    examples = np.zeros(groups.max() + 1, np.intp)
    examples[groups] = counted
    return groups, examples
