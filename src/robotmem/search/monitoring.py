"""How far a running episode is from good ones, and how far is too far."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from robotmem.search import Floats, Places
from robotmem.search.demonstrations import Scaling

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


def evenly(size: int, count: int) -> Places:
    return np.linspace(0, size - 1, count).round().astype(np.intp)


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
            steps = evenly(len(state), size)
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
        held_out = evenly(len(episodes), count).tolist()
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
