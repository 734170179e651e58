"""The calls that search by distance: `nearest`, `estimate` and `match`.

A control loop repeats a call with other targets. That call is given `keep`: it prepares for any
targets, and leaves a shortcut with all that it had parsed, selected and read. This answers the next
calls until something that it rests on changes in the store.
"""

import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from robotmem.calls.runtime import Runtime
from robotmem.calls.selected import Selected, selecting
from robotmem.calls.series import SelectedSteps, selecting_steps, step_trials
from robotmem.core import inputs, limits, results
from robotmem.core.errors import too_many
from robotmem.core.kinds import as_rows
from robotmem.search import Floats, Ids
from robotmem.search.estimation import Estimator, Trials
from robotmem.search.motion import best_stretches
from robotmem.search.space import NO_ID, Scan, measurable, nearest_to_each, origin_near, shifted
from robotmem.search.statistics import half_lives
from robotmem.search.steps import nearest_steps
from robotmem.store.contract import Result, Version, repeatable
from robotmem.store.sql.connection import Cursor

_Asked: TypeAlias = inputs.Nearest | inputs.Estimating
# From targets to a result, or to None if they need the plain call.
_Answer: TypeAlias = Callable[[NDArray[Any]], Any]
_Keep: TypeAlias = Callable[..., None] | None

# The most that a shortcut over a series holds: beyond it, the search is most of a plain call. All
# shortcuts but the newest hold no more together.
_MOST_NUMBERS = 1 << 23
_MOST_CALLS = 64
# A shortcut costs about so many plain calls to make.
_PAYS_AFTER = 32
_LONGEST_WAIT = 512
_HOUR = 3_600_000_000


@dataclass
class _Shortcut:
    answer: _Answer
    # Whether the times that it rests on are still the same.
    is_timely: Callable[[], bool]
    numbers: int
    # Whether it holds for the store as it is now, given the cursor at which it last did.
    outlives: Callable[[Cursor], bool] = lambda cursor: False


@dataclass
class Repeat:
    """Each step is one operation on an attribute, or on the dict of these, so it needs no lock."""

    # How many plain calls are made before a shortcut is, and how many were since the last.
    wait: int = 2
    count: int = 0
    # With the version at which it last held.
    held: tuple[_Shortcut, Version] | None = None

    def shortcut(self, runtime: Runtime) -> _Shortcut | None:
        if not (held := self.held):
            return None
        (kept, then), now = held, runtime.store.version()
        if kept.is_timely() and (now == then or (now[0] == then[0] and kept.outlives(then[1]))):
            self.held = kept, now
            return kept
        self.held, self.wait, self.count = None, self.wait * (self.count < _PAYS_AFTER), 1
        return None


def repeated(
    runtime: Runtime, scope: Mapping[str, Any], model: type[_Asked], call: Callable[..., Result]
) -> Result:
    """`scope` is the `locals()` of the method. They are parsed only if there is no shortcut."""
    repeats, arguments = runtime.repeats, inputs.given(scope)
    try:
        targets = given if type(given := arguments["targets"]) is np.ndarray else as_rows(given)
        # These bytes are only compared. Unlike equality, they tell 1 from True.
        key = pickle.dumps({**arguments, "targets": (targets.shape, targets.dtype.char)})
    except Exception:  # noqa: BLE001  The plain call says what is wrong, if anything is.
        key = None
    if not (key and runtime.index):
        return call(runtime, model.parse(**arguments), None)
    known = repeats.pop(key, None)
    repeat = repeats[key] = known or Repeat()
    repeat.count += 1
    shortcut = repeat.shortcut(runtime)
    found: Result | None = shortcut.answer(targets) if shortcut else None
    if found:
        return found
    for oldest in list(repeats)[:-_MOST_CALLS]:
        repeats.pop(oldest, None)
    asked, is_due = model.parse(**arguments), not shortcut and repeat.count > repeat.wait
    return call(runtime, asked, _keeping(runtime, asked, repeat) if is_due else None)


def _keeping(runtime: Runtime, asked: _Asked, repeat: Repeat) -> _Keep:
    """For a shortcut that takes checked rows, counted from an origin."""
    repeat.wait, repeat.count = min(4 * repeat.wait + 2, _LONGEST_WAIT), 0
    # What these select may change at any moment, with no write.
    if asked.min_confidence or any(at and at.span for at in (asked.since, asked.until)):
        return None
    metric, is_timed = asked.metric, asked.since or asked.until or getattr(asked, "half_life", None)

    def times() -> object:
        """The hour, since what is dated ahead of now may be judged differently later."""
        return is_timed and (asked.bounds(now := runtime.now()), now // _HOUR)

    def keep(origin: Floats, answer: _Answer, *rest: Any) -> None:
        def checked(given: NDArray[Any]) -> Any:
            rows = given.reshape(-1, len(origin))
            rows = shifted(rows, origin) if is_shifted else rows.astype(np.float64, copy=False)
            if not np.vdot(rows, rows) < 2.0**106:  # Not finite, or for another origin.
                return None
            if metric.is_cosine or metric.quaternions:
                metric.check(rows)
            return answer(rows)

        is_shifted, numbers = origin.any(), 0
        for other in reversed(list(runtime.repeats.values())):
            if (held := other.held) and (numbers := numbers + held[0].numbers) > _MOST_NUMBERS:
                other.held = None
        repeat.held = _Shortcut(checked, lambda: times() == then, *rest), version

    version, then = runtime.store.version(), times()
    return keep


@repeatable
def nearest(runtime: Runtime, asked: inputs.Nearest, keep: _Keep) -> results.NearestMemories:
    wanted = asked.n, asked.max_distance, asked.metric
    if asked.field.in_data:
        with selecting_steps(runtime, asked, asked.targets) as series:
            _require_room(len(series.targets), asked)
            ids, steps, distances = nearest_steps(series.steps, series.targets, *wanted)
            found: results.NearestMemories = {
                "ids": ids,
                "steps": steps,
                "distances": distances,
                "times_seen": _times_seen(series.selected, ids),
                "values": series.arrays(asked.values, ids, steps, asked.horizon),
                "unknown_paths": series.unknown_paths(),
            }
            if keep and 0 < (numbers := series.numbers(asked)) <= _MOST_NUMBERS:
                answer = _from_a_table(series, asked, found["unknown_paths"])
                keep(series.origin, answer, numbers, series.outlives(asked, found["unknown_paths"]))
            return found

    def described(selected: Selected, targets: Floats) -> results.NearestMemories:
        found, distances = nearest_to_each(ids, points, targets, *wanted, scan)
        return {
            "ids": found,
            "distances": distances,
            "times_seen": _times_seen(selected, found),
            "values": selected.arrays(asked.values, found),
            "unknown_paths": selected.unknown_paths(len(ids) > 0),
        }

    @repeatable
    def again(targets: Floats) -> results.NearestMemories | None:
        with selecting(runtime, asked) as selected:
            return described(selected, targets) if selected.reader.cursor() == cursor else None

    _require_room(len(asked.targets), asked)
    origin, scan = origin_near(asked.targets, asked.metric), None
    with selecting(runtime, asked) as selected:
        ids, points = selected.points(asked.field, len(origin), origin)
        if not ids.all():
            ids, points = ids[ids > 0], points.compress(ids, 1)
        if keep and len(ids):
            scan, cursor = Scan(points, asked.metric), selected.reader.cursor()
            keep(origin, again, points.size)
        return described(selected, shifted(asked.targets, origin))


def _from_a_table(series: SelectedSteps, asked: inputs.Nearest, unknown: list[str]) -> _Answer:
    """It has a row of the result for each step, and a last one for none."""
    places = series.steps.places_in(series.steps.blocks)
    ids, steps = series.steps.located(places)
    order = np.lexsort((-steps, ids))  # Of two equally near rows, the later comes first.
    points, rows = series.steps.points(places.take(order)), np.arange(len(order))
    ids, steps = np.append(ids.take(order), NO_ID), np.append(steps.take(order), NO_ID)
    times_seen, scan = _times_seen(series.selected, ids), Scan(points, asked.metric)
    tables = series.arrays(asked.values, ids, steps, asked.horizon)
    wanted = asked.n, asked.max_distance, asked.metric, scan
    # The dtype and shape of a result depend on the values in it, unless they are all of one kind.
    is_mixed = any(
        table.dtype == object and not set(map(type, table.flat)) <= {str, type(None)}
        for table in tables.values()
    )

    def answer(targets: Floats) -> results.NearestMemories | None:
        found, distances = nearest_to_each(rows, points, targets, *wanted)
        values = {name: table.take(found, 0) for name, table in tables.items()}
        for each in values.values():
            if is_mixed or (not each.any() if each.dtype == object else np.isnan(each).all()):
                return None
        return {
            "ids": ids.take(found),
            "steps": steps.take(found),
            "distances": distances,
            "times_seen": times_seen.take(found),
            "values": values,
            "unknown_paths": unknown[:],
        }

    return answer


def _times_seen(selected: Selected, ids: Ids) -> Ids:
    """In the shape of `ids`, with 0 for an id of -1."""
    unique = np.unique(ids)
    counts: Ids = np.array(selected.reader.feed.times_seen(unique.tolist()), np.int64)
    return counts.take(unique.searchsorted(ids))


def _require_room(targets: int, asked: _Asked) -> None:
    if isinstance(asked, inputs.Estimating):
        if targets > limits.ESTIMATE_TARGETS:
            raise too_many("targets", limits.ESTIMATE_TARGETS, "points", targets)
    elif targets * (each := asked.n * (asked.horizon or 1)) > limits.NEAREST_RESULTS:
        advice = f"That is {each:,} for each of {targets:,} targets."
        raise too_many("n", limits.NEAREST_RESULTS, "results in all", targets * each, advice)


@repeatable
def estimate(runtime: Runtime, asked: inputs.Estimating, keep: _Keep) -> results.Estimates:
    if asked.field.in_data:
        with selecting_steps(runtime, asked, asked.targets) as series:
            _require_room(len(targets := series.targets), asked)
            keep = keep if keep and 0 < 2 * series.numbers(asked) <= _MOST_NUMBERS else None
            trials, used = step_trials(series, asked, is_whole=keep is not None)
            total = len(series.selected.sightings().ids)
            unknown, origin = series.unknown_paths(), series.origin
            holds = series.outlives(asked, unknown) if keep else None
    else:
        _require_room(len(asked.targets), asked)
        targets = shifted(asked.targets, origin := origin_near(asked.targets, asked.metric))
        with selecting(runtime, asked, with_merged=True) as selected:
            trials, total = _trials(selected, asked, origin), len(selected.sightings().ids)
            used = {name: len(each.rows) for name, each in trials.items()}
            unknown, holds = selected.unknown_paths(total > 0), None
    plans = {field.name for field in asked.values if field.in_data and (asked.horizon or 1) > 1}
    estimators = {
        name: Estimator(each, asked.metric, name in plans, None if keep else targets)
        for name, each in trials.items()
    }

    def answer(targets: Floats) -> results.Estimates:
        found = {name: estimator(targets) for name, estimator in estimators.items()}
        # A path without evidence says so itself, and must not hide how near the others' is.
        known = [each.distances for name, each in found.items() if estimators[name].numbers]
        return {
            "values": {name: each.values for name, each in found.items()},
            "spread": {name: each.spread for name, each in found.items()},
            "distances": np.maximum.reduce(known) if known else np.full(len(targets), np.inf),
            "left_out": {name: total - count for name, count in used.items()},
            "unknown_paths": unknown[:],
        }

    @repeatable
    def outlives(cursor: Cursor) -> bool:
        """Any new memory without the series is one more that is left out."""
        nonlocal total
        if not (holds and holds(cursor)):
            return False
        with selecting(runtime, asked) as selected:
            total = len(selected.sightings().ids)
        return True

    if keep:
        keep(origin, answer, sum(each.numbers for each in estimators.values()), outlives)
    return answer(targets)


def _trials(selected: Selected, asked: inputs.Estimating, origin: Floats) -> dict[str, Trials]:
    """For each path, the sightings that have both a point and a value."""
    seen, now = selected.sightings(), selected.selection.decay.now
    ids, places = selected.points(asked.field, len(origin), origin)
    column_of = np.full(max(seen.ids.max(initial=0), ids.max(initial=0)) + 1, -1)
    column_of[ids * measurable(places, asked.metric)] = np.arange(len(ids))
    columns, trials = column_of.take(seen.ids), {}
    for field in asked.values:
        values, rows = selected.column(field).arrays(is_placed := columns >= 0)
        counted = Trials(places, columns, values, rows).only(is_counted := is_placed & (rows >= 0))
        if asked.half_life is not None:
            counted = counted._replace(ages=half_lives(seen.at[is_counted], asked.half_life, now))
        trials[field.name] = counted
    return trials


@repeatable
def match(runtime: Runtime, asked: inputs.Match) -> results.Matched:
    with selecting_steps(runtime, asked, asked.motion, is_motion=True) as series:
        unknown = series.unknown_paths()
    # Steps never change, so other threads need not wait for the index while these are searched.
    found = best_stretches(series.steps, series.targets, asked.n, asked.max_distance, asked.metric)
    return {
        "ids": np.array([each.id for each in found], np.int64),
        "starts": np.array([each.start for each in found], np.int64),
        "stops": np.array([each.stop for each in found], np.int64),
        "distances": np.array([each.distance for each in found], np.float64),
        "path": asked.field.name,
        "unknown_paths": unknown,
    }
