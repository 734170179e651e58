"""How often something worked for each value of a parameter, over all time and of late."""

from typing import Annotated, Any

import numpy as np
import pydantic
from numpy.typing import NDArray

from robotmem.api.viewing import display
from robotmem.api.viewing.handles import Handles
from robotmem.api.viewing.sessions import SessionPaths
from robotmem.calls.numbers import GroupedTrials, grouped, groups_of, ranking, trials_of
from robotmem.calls.runtime import Runtime
from robotmem.core import inputs, results
from robotmem.core.times import DAY
from robotmem.search.finder import Sightings
from robotmem.store.contract import repeatable

_PAGE = 50
_MOST_CHARTED = 1000
# A parameter with more numbers than this is continuous, and each would have a trial or two.
_MOST_NUMBERS = 40
_FEWEST_RANGES, _MOST_RANGES = 4, 20
_SECOND = 1_000_000
_UNITS = {"d": DAY, "h": 3600 * _SECOND, "min": 60 * _SECOND, "s": _SECOND}


def evidence(
    store: Handles,
    ranges: Annotated[int, pydantic.Field(ge=0, le=_MOST_CHARTED)] | None = None,
    offset: pydantic.NonNegativeInt = 0,
    **summarizing: str,
) -> dict[str, Any]:
    """A page of the groups, the best supported first. Those that are numbers are also charted.

    With `ranges` of 0, each number is a group.
    """
    asked = inputs.Summarizing.parse(**{"by": None, "half_life": None} | summarizing)
    assert asked.path
    found = trials = (_episodes if asked.path.in_session else trials_of)(store.runtime, asked)
    told = {"left_out": trials.left_out, "unknown_paths": trials.unknown_paths}
    if not len(trials.values):
        return told
    if asked.by and ranges != 0:
        trials = _in_ranges(trials, ranges)
    is_ranged = trials is not found
    if asked.path.in_session:
        trials = _once_each(trials)
    chosen, half_life = _half_life(trials.at)
    both = (groups_of(trials, span, False) for span in (None, asked.half_life or half_life))
    rank = ranking(trials, has_half_life=True)
    pairs = sorted(zip(*both, strict=True), key=lambda pair: rank(pair[1]), reverse=True)
    rows, pager = display.page(offset, _PAGE, len(pairs))
    numeric = [pair for pair in pairs if type(pair[0]["by"]) in (int, float, tuple)]
    is_share = asked.path.column == "outcome_score" or set(trials.values.tolist()) <= {0, 1}
    return {
        **told,
        **pager,
        "items": [_shown(*pair) for pair in pairs[rows]],
        "numbers": len(numeric),
        "charted": [_shown(*pair) for pair in numeric] if len(numeric) <= _MOST_CHARTED else [],
        "trials": len(trials.values),
        "is_ranged": is_ranged,
        "is_share": is_share,
        "half_life": summarizing.get("half_life", chosen),
    }


def _shown(ever: results.Group, lately: results.Group) -> dict[str, Any]:
    by = ever["by"]
    least, middle, greatest = by if isinstance(by, tuple) else (by, by, by)
    return {
        "from": display.as_text(least),
        "to": display.as_text(greatest),
        "at": middle if type(middle) in (int, float) else None,
        "ever": ever | {"by": None},
        "lately": lately | {"by": None},
    }


@repeatable
def _episodes(runtime: Runtime, asked: inputs.Summarizing) -> GroupedTrials:
    """The trials of a session's value. A session counts with or without memories."""
    assert asked.path
    trials, by = trials_of(runtime, asked), asked.by or ()
    with runtime.snapshot() as snapshot:
        paths = SessionPaths(snapshot, asked.collection or runtime.settings.collection)
        rows = paths.passing(asked.context_filter)
        if not all(field.in_session for field in by):
            return trials._replace(left_out=len(rows) - len(np.unique(trials.sessions)))
        values, labels = paths.cells(asked.path, rows).numbers(), [paths.cells(f, rows) for f in by]
        unknown = [p for p in trials.unknown_paths if not (rows and p.startswith("$session."))]
    keys, at = np.array([row[:2] for row in rows], np.int64).reshape(-1, 2).T
    return grouped(values, Sightings(keys, keys, at), labels, trials.now, unknown)


def _in_ranges(trials: GroupedTrials, count: int | None) -> GroupedTrials:
    """Each range has about as many trials, and is named by its least, median and greatest value.

    What is no number stays a group of its own.
    """
    (names,) = trials.names
    numeric = [i for i, name in enumerate(names) if type(name) in (int, float)]
    if len(numeric) <= (count or _MOST_NUMBERS):
        return trials
    numeric.sort(key=names.__getitem__)
    sizes = np.bincount(trials.groups)[numeric]
    count = count or int(np.clip(np.sqrt(sizes.sum() / 3), _FEWEST_RANGES, _MOST_RANGES))
    middles = np.cumsum(sizes) - sizes / 2
    starts = np.flatnonzero(np.diff((middles * count / sizes.sum()).astype(int))) + 1
    leaders, renamed = np.arange(len(names)), list(names)
    for members in np.split(np.array(numeric), starts):
        leaders[members] = members[0]
        renamed[members[0]] = tuple(names[members[place]] for place in (0, len(members) // 2, -1))
    kept, groups = np.unique(leaders.take(trials.groups), return_inverse=True)
    return trials._replace(groups=groups, names=[[renamed[leader] for leader in kept]])


def _once_each(trials: GroupedTrials) -> GroupedTrials:
    """The latest sighting of each session in each group."""
    order = np.argsort(-trials.at)
    pairs = trials.sessions * (trials.groups.max() + 1) + trials.groups
    kept = order[np.unique(pairs[order], return_index=True)[1]]
    columns = {name: getattr(trials, name)[kept] for name in ("values", "at", "sessions", "groups")}
    return trials._replace(**columns)


def _half_life(at: NDArray[np.int64]) -> tuple[str, int]:
    """About the time that a tenth of the trials took of late, whatever a few wrong clocks say."""
    early, late = np.quantile(at, [0.85, 0.95])
    span = max(late - early or np.ptp(at) / 10 or DAY, 1000)
    unit = next((name for name, size in _UNITS.items() if span >= size), "s")
    amount = float(f"{span / _UNITS[unit]:.1g}")
    return f"{amount:g}{unit}", round(amount * _UNITS[unit])
