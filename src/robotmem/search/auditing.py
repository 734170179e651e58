"""Which episodes are unlike the others of their task, and in what way.

The bad ones are among those that set the norm, so each limit comes from a median and the median
deviation from it. A severity is the excess over that median, as a share of what is allowed.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from robotmem.core.points import EUCLIDEAN
from robotmem.search import Floats
from robotmem.search.demonstrations import Scaling
from robotmem.search.monitoring import Judge, evenly
from robotmem.search.motion import best_in

_FLAGS = ("idle", "truncated", "jerky", "duplicate", "outlier")
_MEASURES = ("idle_steps", "progress", "jerk", "duplicate_of", "outlier_score", "missing_steps")
# The fewest episodes that make a norm, a task of their own, and a monitor.
_FEWEST, _FEWEST_OF_A_TASK, _FEWEST_MONITORED = 3, 5, 8
# The monitor knows so many episodes and steps, and a usual episode is thinned to so many steps.
_KNOWN_EPISODES, _KNOWN_STEPS, _WATCHED_STEPS = 150, 6000, 80
_SKETCH_STEPS, _MATCHED_STEPS, _AT_ONCE = 16, 400, 256
# A stretch is still if it has less than this share of the usual variance in so many steps.
_STILL = 0.005
# A duplicate is nearer to its original than this share of the usual distance between neighbours.
_SAME = 0.12
# The monitor's surprise at a column that is off by half its deviation.
_SURPRISING = 1.25
# Some sensors say "no reading" with the largest float.
_NO_READING = 1e38


@dataclass(eq=False)
class Audited:
    """An episode, and what is found of it. `rows` may have NaN."""

    id: int
    task: str
    rows: Floats
    start: int = 0
    stop: int = 0
    measures: dict[str, Any] = field(default_factory=lambda: dict.fromkeys(_MEASURES))
    severities: dict[str, float] = field(default_factory=lambda: dict.fromkeys(_FLAGS, 0.0))
    # The monitor's, for each step. A step that it did not watch has that of one nearby.
    scores: Floats | None = None
    # Its least familiar step and column, unless it is more at fault for where it ends.
    strangest: tuple[int, int] | None = None

    @property
    def flags(self) -> list[str]:
        return [flag for flag, severity in self.severities.items() if severity > 1]


def audit(episodes: Sequence[Audited]) -> None:
    """Fills in what it finds. All have the same columns, or all are empty."""
    if not episodes[0].rows.size:
        _note(episodes, truncated=[10.0] * len(episodes))
        return
    for each in episodes:
        has = np.abs(each.rows) < _NO_READING
        each.measures["missing_steps"] = int((~has).any(axis=1).sum())
        each.stop, each.rows = len(each.rows), np.where(has, each.rows, 0)
        for column in np.flatnonzero(has.any(axis=0) & ~has.all(axis=0)):  # Its gaps are bridged.
            at = np.flatnonzero(has[:, column])
            each.rows[:, column] = np.interp(np.arange(each.stop), at, each.rows[at, column])
    for task in _tasks(episodes):
        states = dict(zip(task, _scaled(task), strict=True))
        _note(task, outlier=_excess([each.measures["missing_steps"] for each in task], 5, 0.5))
        _audit_movement(states)
        _audit_copies({each: rows[each.start : each.stop] for each, rows in states.items()})
        _audit_course(task)


def _note(episodes: Sequence[Audited], **found: Any) -> None:
    """For each episode: a measure, or a flag's severity, of which the highest counts."""
    for name, values in found.items():
        for each, value in zip(episodes, np.asarray(values).tolist(), strict=True):
            if name in _FLAGS:
                each.severities[name] = max(each.severities[name], value)
            else:
                each.measures[name] = value


def _excess(values: Any, deviations: float, least: float, known: int | None = None) -> Floats:
    """It is 1 at so many deviations above the median of the first `known`, or `least` if more."""
    offsets: Floats = values - np.median(values[:known])
    # Few episodes show the deviation badly.
    deviation = 1.48 * float(np.median(np.abs(offsets[:known]))) * (1 + 8 / len(offsets))
    return offsets / max(deviations * deviation, least) * (len(offsets) >= _FEWEST)


def _scaled(episodes: Sequence[Audited]) -> list[Floats]:
    scaling = Scaling([each.rows for each in episodes])
    return [scaling(each.rows) if len(scaling.columns) else 0 * each.rows for each in episodes]


def _distances(states: Sequence[Floats]) -> Iterator[Floats]:
    """From each episode to every other: roughly the root mean square a step, as in `match`."""
    sketches = np.array([rows[evenly(len(rows), _SKETCH_STEPS)].ravel() for rows in states])
    squares = np.square(sketches).sum(axis=1)
    for first in range(0, len(sketches), _AT_ONCE):
        for place, products in enumerate(sketches[first : first + _AT_ONCE] @ sketches.T, first):
            products[place] = -np.inf
            yield np.sqrt((squares + squares[place] - 2 * products).clip(0) / _SKETCH_STEPS)


def _tasks(episodes: Sequence[Audited]) -> list[list[Audited]]:
    """Episodes with one description are a task if their nearest neighbours are mostly each other.

    Those that are left may be one too. Otherwise each joins the task of its nearest.
    """
    names = np.unique([each.task for each in episodes], return_inverse=True)[1]
    if names.any():
        states = _scaled(episodes)
        nearest = [row.argmin() for row in _distances(states)]
        for _ in range(2):
            sizes, agreeing = Counter(names), Counter(names[names == names[nearest]])
            apart = [n for n in sizes if agreeing[n] >= max(0.8 * sizes[n], _FEWEST_OF_A_TASK)]
            names[strays := ~np.isin(names, apart)] = -1
        hosts = [np.where(strays, np.inf, row).argmin() for row in _distances(states)]
        names = np.where(strays, names[hosts], names)
    return [list(compress(episodes, names == name)) for name in np.unique(names)]


def _audit_movement(states: dict[Audited, Floats]) -> None:
    task, length = list(states), float(np.median([len(rows) for rows in states.values()]))
    window = max(int(length) // 20, 4)
    spreads = [_spreads(rows, window) for rows in states.values()]
    usual = np.median([spread.mean() for spread, _ in spreads])
    idle, travel, jerks = [], [], []
    for (each, rows), (spread, noise) in zip(states.items(), spreads, strict=True):
        # A sensor's noise is no movement, unless it is nearly as large.
        is_still = spread - np.minimum(1.5 * noise, 0.1 * usual) <= _STILL * usual + 1e-9
        moves = np.flatnonzero(np.convolve(is_still, np.ones(window - 1))[: len(rows) - 1] == 0)
        if len(moves):
            each.start, each.stop = int(moves[0]), int(moves[-1]) + 2
        longest = np.diff(np.r_[-1, moves, len(rows) - 1]).max() - 1
        idle.append(max(longest, each.start + len(rows) - each.stop))
        travel.append(np.sqrt((spread - noise).clip(0)).sum() + 1e-3 * np.sqrt(usual) + 1e-3)
        changes = np.diff(rows[each.start : each.stop], 3, axis=0)
        jerks.append(np.sqrt(np.square(changes).sum(axis=0) / max(len(changes), 1)))
    # Each column counts by its own usual jerk, so that a rough one does not drown the others.
    units = np.quantile(jerks, 0.75, axis=0)
    units += 0.03 * units.mean() + 1e-3 * np.sqrt(usual) / window + 1e-9
    jerk = np.linalg.norm(np.array(jerks) / units, 4, axis=1) + 0.1
    _note(task, idle_steps=idle, idle=_excess(idle, 4, max(0.13 * length, window)))
    _note(task, jerk=jerk / np.median(jerk), jerky=_excess(np.log2(jerk), 4, 1))
    _note(task, truncated=_excess(-np.log(travel), 4, 0.6))


def _spreads(rows: Floats, window: int) -> tuple[Floats, Floats]:
    """For each stretch of so many steps: its variance, and the part that white noise explains."""

    def means(values: Floats, count: int) -> Floats:
        sums: Floats = np.concatenate([0 * values[:1], values.cumsum(axis=0)])
        return (sums[count:] - sums[:-count]) / count

    rows = rows.take(np.arange(max(len(rows), window)), axis=0, mode="clip")
    spread = (means(rows**2, window) - means(rows, window) ** 2).sum(axis=1)
    return spread.clip(0), means(np.diff(rows, axis=0) ** 2, window - 1).sum(axis=1) / 2


def _audit_copies(states: dict[Audited, Floats]) -> None:
    """Of two that are the same, the original is the one without a flag, or else the older."""
    task = sorted(states, key=lambda each: bool(each.flags))
    pairs, neighbours = [], [0.0]
    for place, row in enumerate(_distances([states[each] for each in task])):
        if place:
            pairs.append((task[place], task[row[:place].argmin()], row[:place].min()))
            neighbours.append(np.sort(row)[min(3, len(row) - 2)])
    usual = float(np.median(neighbours)) + 1e-5
    for copy, original, _ in (pair for pair in pairs if pair[2] < 0.7 * usual):
        motion, points = sorted((states[copy], states[original]), key=len)
        stride = 1 + len(motion) // _MATCHED_STEPS
        found = best_in(points[::stride], 0, motion[::stride], EUCLIDEAN)
        if found and (share := found[2] / (_SAME * usual)) < 1:
            first = original.measures["duplicate_of"] or original.id
            _note([copy], duplicate=[2 - share], duplicate_of=[first])


def _audit_course(task: list[Audited]) -> None:
    """The monitor watches each episode beside the sound ones, less those that it doubts itself."""
    stride = max(round(np.median([each.stop - each.start for each in task]) / _WATCHED_STEPS), 1)
    sound = [each for each in task if not each.flags]
    if len(sound) >= _FEWEST_MONITORED:
        sound = [sound[i] for i in evenly(len(sound), min(len(sound), _KNOWN_EPISODES))]
        found = _watched(sound, len(sound), stride)
        kept = list(compress(sound, np.maximum(found["truncated"], found["outlier"]) <= 1))
        sound = kept if len(kept) >= _FEWEST_MONITORED else sound
        task = list(dict.fromkeys(sound + task))
        _note(task, **_watched(task, len(sound), stride))


def _watched(episodes: list[Audited], known: int, stride: int) -> dict[str, Floats]:
    """The monitor is made from the first `known`, and leaves each of those out in turn."""
    thinned, signs = [each.rows[each.start : each.stop : stride] for each in episodes], []
    judge = Judge(thinned[:known], 0.05, _KNOWN_STEPS)
    for place, trace in enumerate(judge.traces + judge.traced(thinned[known:])):
        each, scores = episodes[place], judge.scores(trace, place if place < known else None)
        steps = (np.arange(len(each.rows)) - each.start) // stride
        each.scores = scores.max(axis=1).take(steps, mode="clip")
        strangeness, _, lag = scores.T
        # An idle episode stalls, which needs no second flag.
        peak = (strangeness if "idle" in each.flags else np.maximum(strangeness, lag)).max()
        course = trace.progress[-1], trace.progress.max(), each.stop - each.start
        at = int(strangeness.argmax())
        each.strangest = each.start + at * stride, judge.strangest(trace.surprises[at])
        raw = trace.surprises.max(), np.log(trace.squares).mean()
        signs.append((scores.max(), strangeness.mean(), peak, *raw, *course))
    highest, means, peaks, surprises, distances, progress, furthest, lengths = np.transpose(signs)
    # A short episode needs less evidence. One that is long or has gone back was not cut short.
    shortness = np.median(lengths) / lengths
    is_cut = (shortness > 1.3) | ((shortness > 0.9) & (furthest - progress < 0.3))
    unfinished = _excess(-progress, 5, 0.25, known) * shortness.clip(0.7, 1.5)
    unusual = np.maximum(_excess(means, 5.5, 1, known), _excess(peaks, 8, 3, known))
    # Where most episodes are explained almost perfectly, one at their edge is unusual but not odd.
    evident = np.maximum(surprises / _SURPRISING, _excess(distances, 5, 0.5, known))
    odd = [np.minimum(unusual, evident), unfinished * ~is_cut]
    for each in compress(episodes, odd[1] > odd[0]):
        each.strangest = None
    measures = {"outlier_score": highest, "progress": progress.clip(0, 1)}
    return measures | {"truncated": unfinished * is_cut, "outlier": np.max(odd, axis=0)}
