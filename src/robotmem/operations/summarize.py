"""`summarize`."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotmem.core import inputs, results
from robotmem.core.clocks import EARLIEST
from robotmem.core.times import isos
from robotmem.operations.unknown_paths import doubtful_fields, unknown_paths
from robotmem.runtime import Runtime
from robotmem.search.cells import Cells
from robotmem.search.evidence import Floats, Ids
from robotmem.search.recency import half_lives
from robotmem.search.statistics import means
from robotmem.storage.contract import repeatable


class Trials(NamedTuple):
    """The sightings that count, each with its value, time, session's key and group's number."""

    values: Floats
    at: NDArray[np.int64]
    sessions: Ids
    groups: NDArray[np.intp]
    # For each path of `by`, each group's value.
    names: list[list[Any]]
    now: int
    left_out: int
    unknown_paths: list[str]


def summarize(runtime: Runtime, asked: inputs.Summarizing, by_several: bool) -> results.Summarized:
    trials = trials_of(runtime, asked)
    groups = groups_of(trials, asked.half_life, by_several) if len(trials.values) else []
    # Rounded, as the last bits of a sum must not decide between equals.
    groups.sort(
        key=lambda g: (
            float(f"{g['mean']:.12g}"),
            round(g["weight"], 9),
            g["last_seen"],
            str(g["by"]),
        ),
        reverse=True,
    )
    return {"groups": groups, "left_out": trials.left_out, "unknown_paths": trials.unknown_paths}


@repeatable
def trials_of(runtime: Runtime, asked: inputs.Summarizing) -> Trials:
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
        groups, examples = _grouped(labels, counted) if len(counted) else (counted, counted)
        names = [label.values(examples) for label in labels]
    left_out, now = len(values) - len(counted), selection.decay.now
    return Trials(
        values.take(counted),
        seen.at.take(counted),
        seen.sessions.take(counted),
        groups,
        names,
        now,
        left_out,
        unknown,
    )


def groups_of(trials: Trials, half_life: int | None, by_several: bool) -> list[results.Group]:
    """In the order of their numbers. There must be a trial."""
    found = means(trials.values, trials.groups, half_lives(trials.at, half_life, trials.now))
    latest = np.full(len(found.size), EARLIEST)
    np.maximum.at(latest, trials.groups, trials.at)
    rows = zip(*(column.tolist() for column in found), isos(latest), *trials.names, strict=True)
    return [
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
