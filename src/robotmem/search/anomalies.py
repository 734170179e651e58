"""How unlike the others an episode is: a running one, or each stored one in an audit.

A running episode is judged beside good ones. In an audit, the bad ones are among those that set the
norm, so each limit comes from a median and the median deviation from it. A severity is the excess
over that median, as a share of what is allowed.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from robotmem.core.points import EUCLIDEAN
from robotmem.search import Floats, Places
from robotmem.search.demonstrations import Scaling
from robotmem.search.motion import best_in

# Long episodes are thinned to about so many steps in all, which bounds the cost of a call.
_MOST_STEPS = 16_384
# A step is compared with the nearest step of each of so many episodes, of which the first few count
# most. Any mix of those steps is familiar, unless it needs more than this variance allows.
_NEIGHBOURS, _CLOSEST, _RIDGE = 32, 8, 0.03
# How much further a step seems for being a whole episode ahead of the last match, and behind it.
_AHEAD, _BEHIND = 2, 5
# The share of each column's surprise that is kept from one step to the next.
_KEPT = 0.8
# Less than these shares of the usual movement and of the usual progress count towards a stall.
_SLOW, _LATE = 0.3, 0.5
# From this progress on, an episode may rest.
_DONE = 0.95
# The least deviation between episodes: of a column's surprise, and of each of the three signs.
_LEAST_SURPRISE, _LEAST_SIGNS = 0.1, np.array([0.05, 1, 0.05])
# So many episodes are left out in turn, unless the rate of false alarms needs more.
_MOST_HELD_OUT = 200
_RUNS_AT_ONCE = 16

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


class _GoodSteps:
    """Good episodes, each as the same number of steps, in units free of the task.

    A step has its `features` (its state, then its change), its `progress`, and what came next: the
    `rates` of progress and the `speeds` of movement.
    """

    def __init__(self, episodes: Sequence[Floats], most_steps: int) -> None:
        self._scaling = Scaling(episodes)
        # A column that never varied is watched too, to a thousandth of its value.
        self._fixed = np.setdiff1d(np.arange(episodes[0].shape[1]), self._scaling.columns)
        self._values = np.median(np.concatenate([e[:, self._fixed] for e in episodes]), axis=0)
        self._tolerances = 1e-3 * np.abs(self._values).clip(1e-2)
        self.columns = np.r_[self._scaling.columns, self._fixed]

        states = [self.scaled(episode) for episode in episodes]
        changes = [np.diff(each, axis=0, prepend=each[:1]) for each in states]
        squares = np.square(np.concatenate(changes)).mean(axis=0)
        self.change_units = np.where(squares > 0, 2 * np.sqrt(squares), 1)
        # By column, the correlation of a step with the next. Noise has none, and is no movement.
        within = np.concatenate([each - each.mean(axis=0) for each in states]).var(axis=0)
        self.smoothness = np.where(within > 1e-9, 1 - squares / (2 * within + 1e-9), 0).clip(0.05)
        moves = [np.linalg.norm(each * self.smoothness, axis=1) for each in changes]

        lengths, usual_move = list(map(len, episodes)), np.concatenate(moves).mean()
        size = min(max(lengths), max(most_steps // len(episodes), 16))
        span, tables = max(int(np.median(lengths)) // 8, 2), []
        for state, change, move in zip(states, changes, moves, strict=True):
            # A pause makes no progress, and a leap no more than a usual step.
            travelled = (np.minimum(move, usual_move) + 1e-9).cumsum() - 1e-9
            progress = travelled / (travelled[-1] or 1)
            steps = _evenly(len(state), size)
            rates = (progress.take(steps + span, mode="clip") - progress[steps]) / span
            features = np.hstack([state[steps], change[steps] / self.change_units])
            tables.append((features, progress[steps], rates, move.take(steps + 1, mode="clip")))
        self.features, progress, self.rates, self.speeds = map(np.array, zip(*tables, strict=True))
        self.progress = progress.astype(np.float32)
        points = self.features[..., : len(self.columns)].reshape(progress.size, -1)
        terms = np.c_[-2 * points, np.square(points).sum(axis=1), np.ones(len(points))]
        self._terms = np.ascontiguousarray(terms.T, np.float32)
        self._ahead, self._behind = 1 + _AHEAD * self.progress, 1 - _BEHIND * self.progress
        # Where all columns are noise, there is no movement or progress to miss.
        self.trust = self.smoothness.max() ** 2

    def scaled(self, rows: Floats) -> Floats:
        """Observations as states. `columns` says where each of their numbers comes from."""
        with np.errstate(over="ignore"):
            fixed = (rows[..., self._fixed] - self._values) / self._tolerances
        return np.concatenate([self._scaling(rows), fixed.clip(-1e6, 1e6)], axis=-1)

    def nearest(self, states: Floats, progress: Floats) -> tuple[Places, Floats, Floats]:
        """For each state and each episode: the matching step, its cost and its squared distance."""
        terms = np.ones((len(states), len(self._terms)), np.float32)
        terms[:, :-2], terms[:, -1] = states, np.square(states).sum(axis=1)
        squares = (terms @ self._terms).reshape(-1, *self.progress.shape)
        np.maximum(squares, 1e-4, out=squares)
        # Where an episode passes one place twice, the match stays with the present passage.
        now = progress.astype(np.float32)[:, None, None]
        costs = self._ahead - _AHEAD * now
        np.maximum(costs, self._behind + _BEHIND * now, out=costs)
        costs *= squares
        steps = costs.argmin(axis=2)
        cells = steps + np.arange(0, costs.size, costs.shape[2]).reshape(steps.shape)
        return steps, costs.take(cells).astype(np.float64), squares.take(cells)


class Runs:
    """Episodes so far, which advance together. Each array has a row for each of them.

    :param without: For each, the good episode that it is not compared with, or -1.
    """

    def __init__(self, good: _GoodSteps, without: Sequence[int] = (-1,)) -> None:
        self._good = good
        self._is_own = np.array(without)[:, None] == np.arange(len(good.progress))
        self.reset()

    def reset(self) -> None:
        good, count, self._has_begun = self._good, len(self._is_own), False
        # The state now and at the furthest progress, and what the last change lacked of the usual.
        self.state = self.furthest_state = self.missed = np.zeros((count, len(good.columns)))
        # For each feature, how badly the nearest steps have lately explained it.
        self.surprises = np.zeros((count, good.features.shape[2]))
        # Two cumulative sums: of steps with too little movement, and of missing progress.
        self.stillness = self.lag = self.progress = self.furthest = np.zeros(count)
        # How the nearest steps went on.
        self._rate = self._speed = np.zeros(count)

    def step(self, state: Floats) -> "Trace":
        """Takes in the next state of each, as `scaled` gives it."""
        good, each = self._good, np.arange(len(state))[:, None]
        change = state - (self.state if self._has_begun else state)
        steps, costs, squares = good.nearest(state, self.progress)
        costs[self._is_own] = np.inf
        episodes = costs.argsort(axis=1)[:, : min(_NEIGHBOURS, costs.shape[1] - 1)]
        near, costs = (episodes, steps[each, episodes]), costs[each, episodes]
        weights = np.exp(-costs / costs[:, : _CLOSEST + 1][:, -1:])
        weights /= weights.sum(axis=1, keepdims=True)

        features = np.concatenate([state, change / good.change_units], axis=1)
        centre, residuals = _unexplained(features, good.features[near], weights)
        self.missed = centre[:, state.shape[1] :] * good.change_units - change
        # The logarithm keeps a moment's jolt in a good episode from setting the limit.
        self.surprises = _KEPT * self.surprises + (1 - _KEPT) * np.log1p(10 * residuals**2)
        progress = (weights * good.progress[near]).sum(axis=1)
        if self._has_begun:
            moved = np.sqrt(np.square(change * good.smoothness).sum(axis=1))
            pace = np.full(len(state), np.inf)
            np.divide(moved, _SLOW * self._speed, out=pace, where=self._speed > 0)
            self.stillness = np.maximum(self.stillness + np.maximum(1 - pace, -3), 0)
            self.lag = np.maximum(self.lag + _LATE * self._rate - (progress - self.progress), 0)
        is_further = progress >= self.furthest
        self.furthest = np.maximum(progress, self.furthest)
        self.furthest_state = np.where(is_further[:, None], state, self.furthest_state)
        weights *= progress[:, None] < _DONE
        self._rate = (weights * good.rates[near]).sum(axis=1)
        self._speed = (weights * good.speeds[near]).sum(axis=1)
        self.state, self.progress, self._has_begun = state, progress, True
        stalls = good.trust * np.stack([self.stillness, self.lag], axis=1)
        return Trace(self.surprises, stalls, squares[each, episodes].min(axis=1), progress)


class Trace(NamedTuple):
    """A row for each step of one episode, or for each of `Runs` at one step."""

    surprises: Floats
    # Stillness and lag.
    stalls: Floats
    # The squared distance to the nearest step.
    squares: Floats
    progress: Floats


def _unexplained(features: Floats, neighbours: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The neighbours' mean, and what a ridge regression on their differences leaves of `features`.

    So a new place for an object is familiar, but not a hand that is away from it when it should
    be holding it. The fit has one unknown for each neighbour, however wide the features are.
    """
    centre = (weights[:, None] @ neighbours)[:, 0]
    spread, offset = (neighbours - centre[:, None]) * np.sqrt(weights)[..., None], features - centre
    gram = spread @ spread.swapaxes(1, 2) + _RIDGE * np.eye(weights.shape[1])
    mix = np.linalg.solve(gram, spread @ offset[..., None])
    return centre, offset - (mix.swapaxes(1, 2) @ spread)[:, 0]


class _Norm:
    """The mean and deviation of the highest values that good episodes reach."""

    def __init__(self, peaks: Sequence[Floats] | Floats, least: Floats | float) -> None:
        self._peaks, self._least = np.asarray(peaks), least
        self.centre, self.unit = np.mean(peaks, axis=0), np.hypot(np.std(peaks, axis=0), least)

    def __call__(self, values: Floats, without: int | None = None) -> Any:
        own = self if without is None else _Norm(np.delete(self._peaks, without, 0), self._least)
        return (values - own.centre) / own.unit


def episodes_needed(false_alarms: float) -> int:
    """A new episode is the worst of n + 1 with a chance of 1 / (n + 1), so no rate is lower."""
    return max(math.ceil(1 / false_alarms - 1e-9) - 1, 3)


class Judge:
    """Scores a run so that a share `false_alarms` of good episodes ever get above 0.

    This is conformal prediction: each good episode is run beside the others and scored by the
    others' norms, and the limit is a quantile of their highest scores.
    """

    def __init__(
        self, episodes: Sequence[Floats], false_alarms: float, most_steps: int = _MOST_STEPS
    ) -> None:
        self.good = _GoodSteps(episodes, most_steps)
        count = min(len(episodes), max(_MOST_HELD_OUT, 4 * episodes_needed(false_alarms)))
        held_out = _evenly(len(episodes), count).tolist()
        # Of the episodes that were left out in turn, which are all unless there are hundreds.
        self.traces = self.traced([episodes[i] for i in held_out], held_out)
        self._surprises = _Norm([t.surprises.max(axis=0) for t in self.traces], _LEAST_SURPRISE)
        highest = [self._signs(trace, i).max(axis=0) for i, trace in enumerate(self.traces)]
        self._norm = _Norm(highest, _LEAST_SIGNS)
        self._farthest = max(trace.squares.max() for trace in self.traces)
        self._limit = 0.0
        scores = [self.scores(trace, i).max() for i, trace in enumerate(self.traces)]
        rank = math.ceil((count + 1) * (1 - false_alarms) - 1e-9)
        # A little more, so that rounding raises no alarm where episodes are all alike.
        self._limit = sorted(scores)[min(max(rank, 1), count) - 1] + 0.01

    def traced(self, episodes: Sequence[Floats], without: Sequence[int] = ()) -> list[Trace]:
        """Whole episodes are run several at a time, which spreads the cost of numpy's calls."""
        traces, order = {}, sorted(range(len(episodes)), key=lambda i: len(episodes[i]))
        for first in range(0, len(order), _RUNS_AT_ONCE):
            some = order[first : first + _RUNS_AT_ONCE]
            runs = Runs(self.good, [without[i] if without else -1 for i in some])
            steps = np.arange(len(episodes[some[-1]]))
            rows = np.stack([episodes[i].take(steps, axis=0, mode="clip") for i in some], axis=1)
            parts = list(map(np.array, zip(*map(runs.step, self.good.scaled(rows)), strict=True)))
            for place, i in enumerate(some):
                traces[i] = Trace(*(part[: len(episodes[i]), place] for part in parts))
        return [traces[i] for i in range(len(episodes))]

    def scores(self, trace: Trace, without: int | None = None) -> Floats:
        """For an unfamiliar state, stillness and lag: by how many deviations each is too high.

        :param without: The place of `trace` in `traces`, which then has no say in the norms.
        """
        scores: Floats = self._norm(self._signs(trace, without), without) - self._limit
        return scores

    def explained(self, run: Runs, now: Trace) -> tuple[str, list[int]]:
        """What is wrong with one run that has raised the alarm, and the columns that show it."""
        is_far = now.squares[0] > 2 * self._farthest
        # A sign that good episodes seldom reach is named, though another may have raised the alarm.
        _, much_stillness, much_lag = self._norm.centre + self._norm.unit
        is_still = now.stalls[0, 0] >= much_stillness
        sizes = self._surprises(now.surprises).reshape(2, -1).max(axis=0)
        if is_far:
            what = "Stalled in an unfamiliar state" if is_still else "Unfamiliar state"
        elif self.good.trust * (run.furthest - run.progress)[0] > much_lag:
            what, sizes = "Fell back", np.abs(run.furthest_state - run.state)[0]
        elif is_still or self.scores(now).argmax() > 0:
            what, sizes = "Stalled", np.abs(run.missed[0])
        else:
            what = "Unfamiliar state"
        order = np.argsort(-sizes, kind="stable")
        chosen = order[sizes[order] >= min(sizes.max(), sizes.max() / 2)]
        return what, list(dict.fromkeys(self.good.columns[chosen].tolist()))[:3]

    def strangest(self, surprises: Floats) -> int:
        """The column that these surprises of one step point to most."""
        return int(self.good.columns[self._surprises(surprises).argmax() % len(self.good.columns)])

    def _signs(self, trace: Trace, without: int | None) -> Floats:
        """Strangeness is high if one column is far off, or if all are somewhat off."""
        surprises = self._surprises(trace.surprises, without)
        return np.column_stack([surprises.max(axis=1) + surprises.mean(axis=1), trace.stalls])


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


def _evenly(size: int, count: int) -> Places:
    return np.linspace(0, size - 1, count).round().astype(np.intp)


def _distances(states: Sequence[Floats]) -> Iterator[Floats]:
    """From each episode to every other: roughly the root mean square a step, as in `match`."""
    sketches = np.array([rows[_evenly(len(rows), _SKETCH_STEPS)].ravel() for rows in states])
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
        sound = [sound[i] for i in _evenly(len(sound), min(len(sound), _KNOWN_EPISODES))]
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
