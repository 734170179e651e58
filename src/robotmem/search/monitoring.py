"""How far a running episode is from good ones, and how far is too far."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robotmem.search import Floats
from robotmem.search.scaling import Scaling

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


class _GoodSteps:
    """Good episodes, each as the same number of steps, in units free of the task.

    A step has its `features` (its state, then its change), its `progress`, and what came next: the
    `rates` of progress and the `speeds` of movement.
    """

    def __init__(self, episodes: Sequence[Floats]) -> None:
        self._scaling = Scaling.of(episodes)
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
        size = min(max(lengths), max(_MOST_STEPS // len(episodes), 16))
        span, tables = max(int(np.median(lengths)) // 8, 2), []
        for state, change, move in zip(states, changes, moves, strict=True):
            # A pause makes no progress, and a leap no more than a usual step.
            travelled = (np.minimum(move, usual_move) + 1e-9).cumsum() - 1e-9
            progress = travelled / (travelled[-1] or 1)
            steps = np.linspace(0, len(state) - 1, size).round().astype(np.intp)
            rates = (progress.take(steps + span, mode="clip") - progress[steps]) / span
            features = np.hstack([state[steps], change[steps] / self.change_units])
            tables.append((features, progress[steps], rates, move.take(steps + 1, mode="clip")))
        self.features, progress, self.rates, self.speeds = map(np.array, zip(*tables, strict=True))
        self.progress = progress.astype(np.float32)
        points = self.features[..., : len(self.columns)].reshape(progress.size, -1)
        self._points = np.ascontiguousarray(points.T, np.float32)
        self._squares = np.square(self._points).sum(axis=0)

    def scaled(self, rows: Floats) -> Floats:
        """Observations as states. `columns` says where each of their numbers comes from."""
        with np.errstate(over="ignore"):
            fixed = (rows[..., self._fixed] - self._values) / self._tolerances
        return np.concatenate([self._scaling(rows), fixed.clip(-1e6, 1e6)], axis=-1)

    def squares_to(self, state: Floats) -> Floats:
        """The squared distance to each step of each episode."""
        point = state.astype(np.float32)
        squares: Floats = self._squares - (2 * point) @ self._points + point @ point
        return np.maximum(squares, 1e-4).reshape(self.progress.shape)


class Run:
    """One episode so far, beside all the good ones or all but one."""

    def __init__(self, good: _GoodSteps, without: int | None = None) -> None:
        self._good, self._without = good, without
        self._has_begun = False
        # The state now and at the furthest progress, and what the last change lacked of the usual.
        self.state = self.furthest_state = self.missed = np.zeros(len(good.columns))
        # For each feature, how badly the nearest steps have lately explained it.
        self.surprises = np.zeros(good.features.shape[2])
        # Two cumulative sums: of steps with too little movement, and of missing progress.
        self.stillness = self.lag = 0.0
        self.progress = self.furthest = 0.0
        # The squared distance to the nearest step, and how its like went on.
        self.square = self._rate = self._speed = 0.0

    def step(self, state: Floats) -> None:
        """Takes in the next state, as `scaled` gives it."""
        good = self._good
        change = state - (self.state if self._has_begun else state)
        squares = good.squares_to(state)
        if self._without is not None:
            squares[self._without] = np.inf
        # Where an episode passes one place twice, the match stays with the present passage.
        ahead = good.progress - np.float32(self.progress)
        costs = squares * (1 + np.maximum(_AHEAD * ahead, -_BEHIND * ahead))
        steps = costs.argmin(axis=1)
        costs = costs[np.arange(len(steps)), steps].astype(np.float64)
        episodes = costs.argsort()[: min(_NEIGHBOURS, len(costs) - 1)]
        near, costs = (episodes, steps[episodes]), costs[episodes]
        weights = np.exp(-costs / costs[: _CLOSEST + 1][-1])
        weights /= weights.sum()

        features = np.concatenate([state, change / good.change_units])
        neighbours = good.features[near]
        residuals = _unexplained(features, neighbours, weights)
        self.missed = weights @ neighbours[:, len(state) :] * good.change_units - change
        # The logarithm keeps a moment's jolt in a good episode from setting the limit.
        self.surprises = _KEPT * self.surprises + (1 - _KEPT) * np.log1p(10 * residuals**2)
        progress = float(weights @ good.progress[near])
        if self._has_begun:
            moved = math.sqrt(np.square(change * good.smoothness).sum())
            slowness = 1 - moved / (_SLOW * self._speed) if self._speed else -math.inf
            self.stillness = max(self.stillness + max(slowness, -3), 0)
            self.lag = max(self.lag + _LATE * self._rate - (progress - self.progress), 0)
        if progress >= self.furthest:
            self.furthest, self.furthest_state = progress, state
        is_under_way = progress < _DONE
        self._rate = is_under_way * float(weights @ good.rates[near])
        self._speed = is_under_way * float(weights @ good.speeds[near])
        self.state, self.progress, self.square = state, progress, float(squares[near].min())
        self._has_begun = True


def _unexplained(features: Floats, neighbours: Floats, weights: Floats) -> Floats:
    """What is left of `features` after a ridge regression on the neighbours' own differences.

    So a new place for an object is familiar, but not a hand that is away from it when it should
    be holding it. The fit has one unknown for each neighbour, however wide the features are.
    """
    centre = weights @ neighbours
    spread, offset = (neighbours - centre) * np.sqrt(weights)[:, None], features - centre
    mix = np.linalg.solve(spread @ spread.T + _RIDGE * np.eye(len(weights)), spread @ offset)
    residuals: Floats = offset - mix @ spread
    return residuals


class _Norm(NamedTuple):
    """The mean and deviation of the highest values that good episodes reach."""

    centre: Floats
    unit: Floats

    @classmethod
    def of(cls, peaks: Floats, least: Floats | float, without: int | None = None) -> "_Norm":
        peaks = peaks if without is None else np.delete(peaks, without, axis=0)
        return cls(peaks.mean(axis=0), np.hypot(peaks.std(axis=0), least))

    def __call__(self, values: Floats) -> Floats:
        return (values - self.centre) / self.unit


def episodes_needed(false_alarms: float) -> int:
    """A new episode is the worst of n + 1 with a chance of 1 / (n + 1), so no rate is lower."""
    return max(math.ceil(1 / false_alarms - 1e-9) - 1, 3)


class Judge:
    """Scores a run so that a share `false_alarms` of good episodes ever get above 0.

    This is conformal prediction: each good episode is run beside the others and scored by the
    others' norms, and the limit is a quantile of their highest scores.
    """

    def __init__(self, episodes: Sequence[Floats], false_alarms: float) -> None:
        self.good = _GoodSteps(episodes)
        # Where all columns are noise, there is no movement or progress to miss.
        self._trust = self.good.smoothness.max() ** 2
        count = min(len(episodes), max(_MOST_HELD_OUT, 4 * episodes_needed(false_alarms)))
        held_out = np.linspace(0, len(episodes) - 1, count).round().astype(np.intp)
        traces = [self._trace(episodes[i], i) for i in held_out]
        highest = np.array([trace.max(axis=0) for trace in traces])
        surprises, stalls, squares = np.split(highest, [-3, -1], axis=1)
        strangeness = [
            _strangeness(_Norm.of(surprises, _LEAST_SURPRISE, i)(trace[:, :-3])).max()
            for i, trace in enumerate(traces)
        ]
        signs, self._farthest = np.c_[strangeness, stalls], squares.max()
        self._surprises = _Norm.of(surprises, _LEAST_SURPRISE)
        self._signs = _Norm.of(signs, _LEAST_SIGNS)
        scores = [_Norm.of(signs, _LEAST_SIGNS, i)(own).max() for i, own in enumerate(signs)]
        rank = math.ceil((count + 1) * (1 - false_alarms) - 1e-9)
        # A little more, so that rounding raises no alarm where episodes are all alike.
        self._limit = sorted(scores)[min(max(rank, 1), count) - 1] + 0.01

    def scores(self, run: Run) -> Floats:
        """For an unfamiliar state, stillness and lag: by how many deviations each is too high."""
        strangeness = _strangeness(self._surprises(run.surprises))
        signs = np.array([strangeness, self._trust * run.stillness, self._trust * run.lag])
        scores: Floats = self._signs(signs) - self._limit
        return scores

    def explained(self, run: Run) -> tuple[str, list[int]]:
        """What is wrong with a run that has raised the alarm, and the columns that show it most."""
        is_far = run.square > 2 * self._farthest
        # A sign that good episodes seldom reach is named, though another may have raised the alarm.
        _, much_stillness, much_lag = self._signs.centre + self._signs.unit
        is_still = self._trust * run.stillness >= much_stillness
        sizes = self._surprises(run.surprises).reshape(2, -1).max(axis=0)
        if is_far:
            what = "Stalled in an unfamiliar state" if is_still else "Unfamiliar state"
        elif self._trust * (run.furthest - run.progress) > much_lag:
            what, sizes = "Fell back", np.abs(run.furthest_state - run.state)
        elif is_still or self.scores(run).argmax() > 0:
            what, sizes = "Stalled", np.abs(run.missed)
        else:
            what = "Unfamiliar state"
        order = np.argsort(-sizes, kind="stable")
        chosen = order[sizes[order] >= min(sizes.max(), sizes.max() / 2)]
        return what, list(dict.fromkeys(self.good.columns[chosen].tolist()))[:3]

    def _trace(self, episode: Floats, place: int) -> Floats:
        """For each step: its surprises, stillness, lag, and squared distance to the nearest."""
        run, rows = Run(self.good, place), []
        for state in self.good.scaled(episode):
            run.step(state)
            signs = self._trust * run.stillness, self._trust * run.lag, run.square
            rows.append(np.concatenate([run.surprises, signs]))
        return np.array(rows)


def _strangeness(surprises: Floats) -> Floats:
    """High if one column is far off, or if all are somewhat off."""
    strangeness: Floats = surprises.max(axis=-1) + surprises.mean(axis=-1)
    return strangeness
