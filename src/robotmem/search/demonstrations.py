"""Demonstrations as one table of steps, the metrics that compare those, and imitating them."""

from collections import deque
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from robotmem.core.errors import ValidationError
from robotmem.search import Floats, Places
from robotmem.search.estimation import NEIGHBOURS, closeness, fitted_value, one_way, plane
from robotmem.search.space import smallest

MetricName: TypeAlias = Literal["plain", "scaled", "whitened", "learned"]

_TURNS = (2 * np.pi, 360.0)
# A number further from the median than so many times the width of its column's bulk is a glitch.
_GLITCH = 20
# No number is scaled to more than this, so that no square overflows.
_LARGEST = 1e6
# Of a wider observation, so many principal components are kept.
_MOST_COLUMNS = 64
# In deviations. A number further out says no more, and would outweigh all others.
_FARTHEST = 30
# A column of actions with at most so many values is a choice between them: of floats, of integers.
_FEW_FLOATS, _FEW_INTEGERS = 3, 32
# Learning a metric: how often it compares so many steps with so many others, and at what rate.
_ROUNDS, _ASKED, _COMPARED, _RATE = 80, 128, 1024, 0.3
# The cost of a feature's weight, which leaves most features with none.
_SPARSITY = 1e-3


class Scaling:
    """Observations as numbers free of units, made from episodes with a finite row for each step.

    Each column that varies has a mean of 0 and a deviation of 1. Constant ones are left out. A
    column that wraps round, in radians or degrees, is replaced by its cosine and its sine.
    """

    def __init__(self, episodes: Sequence[Floats]) -> None:
        rows = np.concatenate(episodes)
        turns = _turns(rows, np.concatenate([np.diff(each, axis=0) for each in episodes]))
        low, middle, high = np.quantile(rows, [0.01, 0.5, 0.99], axis=0)
        reach = np.where(high > low, _GLITCH * (high - low), np.inf)
        rows = np.where(np.abs(rows - middle) > reach, middle, rows)
        varies = np.ptp(rows, axis=0) > 1e-13 * np.abs(middle)
        plain, angles = np.flatnonzero(varies & (turns == 0)), np.flatnonzero(turns).repeat(2)
        # For each scaled number, the column that it comes from.
        self.columns: Places = np.r_[plain, angles]
        # For the last of them, which come from angles: radians for each unit, and what is added.
        self._rates = 2 * np.pi / turns[angles]
        self._phases = np.resize([np.pi / 2, 0], len(angles))
        rows = self._unwrapped(rows)
        unit = rows.std(axis=0)
        # An angle's circle stays round, also where the angle hardly leaves the seam.
        unit[len(plain) :] = np.hypot(*unit[len(plain) :].reshape(-1, 2).T).repeat(2) / np.sqrt(2)
        self._centre, self.unit = rows.mean(axis=0), np.where(unit > 0, unit, 1)

    def __call__(self, rows: Floats) -> Floats:
        """One row, or an array of them."""
        with np.errstate(over="ignore"):
            scaled: Floats = (self._unwrapped(rows) - self._centre) / self.unit
        return scaled.clip(-_LARGEST, _LARGEST)

    def _unwrapped(self, rows: Floats) -> Floats:
        taken = rows.take(self.columns, axis=-1)
        if count := len(self._rates):
            taken[..., -count:] = np.sin(taken[..., -count:] * self._rates + self._phases)
        return taken


def _turns(rows: Floats, changes: Floats) -> Floats:
    """By column, the size of a full turn if it wraps round, else 0.

    The bulk of such a column spans at most a turn. It jumps by about one, and else moves little.
    """
    turns, sizes = np.zeros(rows.shape[1]), np.abs(changes)
    spans = np.ptp(np.quantile(rows, [0.1, 0.9], axis=0), axis=0)
    for turn in _TURNS:
        jumps = (np.abs(sizes - turn) < 0.15 * turn).sum(axis=0)
        turns[(spans <= 1.001 * turn) & (2 * jumps > (sizes > 0.3 * turn).sum(axis=0))] = turn
    return turns


class ActionCoding:
    """Actions as numbers free of units. A choice has a number for each of its values."""

    def __init__(self, actions: NDArray[Any]) -> None:
        self._dtype, self._low, self._high = actions.dtype, actions.min(0), actions.max(0)
        most = _FEW_FLOATS if actions.dtype.kind == "f" else _FEW_INTEGERS
        values = dict(enumerate(map(np.unique, actions.T)))
        self.choices = {place: own for place, own in values.items() if len(own) <= most}
        self._plain = [place for place in values if place not in self.choices]
        self.is_all_choices = not self._plain
        plain = actions[:, self._plain].astype(np.float64)
        self._centre, deviations = plain.mean(axis=0), plain.std(axis=0)
        # What varies only by rounding must not be blown up to the size of the rest.
        self._unit = deviations + 1e-5 * np.abs(self._centre) + 1e-9 * deviations.max(initial=0)

    def encoded(self, actions: NDArray[Any]) -> Floats:
        chosen = [np.sqrt(2) * (actions[:, [at]] == own) for at, own in self.choices.items()]
        return np.hstack([(actions[:, self._plain] - self._centre) / self._unit, *chosen])

    def decoded(self, codes: Floats) -> NDArray[Any]:
        """Actions of the stored type, within the stored range."""
        actions, first = np.empty((len(codes), len(self._low)), self._dtype), len(self._plain)
        plain = codes[:, :first] * self._unit + self._centre
        plain = plain.clip(self._low[self._plain], self._high[self._plain])
        actions[:, self._plain] = plain if self._dtype.kind == "f" else plain.round()
        for place, own in self.choices.items():
            actions[:, place] = own[codes[:, first : first + len(own)].argmax(axis=1)]
            first += len(own)
        return actions


class Demonstrations:
    """All steps but the pauses, episode after episode.

    A step has its `states`, its `moves` since the step before, its coded `actions`, the number of
    its episode in `sources`, and in `lasts` the place of that episode's last step.
    """

    def __init__(self, observations: Sequence[Floats], actions: Sequence[NDArray[Any]]) -> None:
        self._scaling, self._components = Scaling(observations), None
        self._units = self._scaling.unit
        if not len(self._units):
            raise ValidationError("Expected observations that vary, found the same at every step.")
        rows, acted = np.concatenate(observations), _joined(actions)
        if len(self._units) > _MOST_COLUMNS:
            variances, axes = np.linalg.eigh(np.cov(self.scaled(rows).T))
            variances = variances[-_MOST_COLUMNS:].clip(1e-6 * variances[-1])
            self._units = np.sqrt(variances)
            self._components = axes[:, -_MOST_COLUMNS:] / self._units
        states = self.scaled(rows)
        sources = np.repeat(np.arange(len(actions)), list(map(len, actions)))
        self.coding = ActionCoding(acted)
        kept = ~_pauses(states, acted.astype(np.float64), sources, list(self.coding.choices))
        self.states, self.sources = states[kept], sources[kept]
        self.moves = _changes(self.states, self.sources)
        self.lasts = self.sources.searchsorted(self.sources, "right") - 1
        self.actions = self.coding.encoded(acted[kept])
        self._metrics: dict[MetricName, Floats] = {}

    def scaled(self, rows: Floats) -> Floats:
        """Observations as `states`."""
        states = self._scaling(rows).clip(-_FARTHEST, _FARTHEST)
        return states if self._components is None else states @ self._components

    def plans(self, steps: Places, horizon: int) -> Floats:
        """A row for each step, of so many actions from it on. An episode's last is repeated."""
        later = np.minimum(steps[:, None] + np.arange(horizon), self.lasts[steps, None])
        plans: Floats = self.actions.take(later, axis=0).reshape(len(steps), -1)
        return plans

    def metric(self, name: MetricName) -> Floats:
        """The matrix that turns states into points, which have a total variance of 1."""
        if name not in self._metrics:
            covariance = np.atleast_2d(np.cov(self.states.T))
            if name == "learned":
                matrix = self._learned(covariance)
            elif name == "whitened":
                variances, axes = np.linalg.eigh(covariance)
                matrix = axes / np.sqrt(variances + 1e-3)
            elif name == "plain":
                matrix = np.diag(self._units / self._units.max())
            else:
                matrix = np.eye(len(covariance))
            size = np.sqrt(np.trace(matrix.T @ covariance @ matrix))
            self._metrics[name] = matrix / (size or 1)
        return self._metrics[name]

    def _learned(self, covariance: Floats) -> Floats:
        """Weighs features so that the nearest steps of other episodes predict a step's actions.

        The loss is that of metric learning for kernel regression (Weinberger and Tesauro, 2007).
        Only a weight for each feature is learned, by Adam, so that a few episodes are enough.
        """
        features, width = _features(covariance, self._units), len(covariance)
        pairs = len(features) - width
        logs = np.log(np.r_[np.full(width, 2 / width), np.full(pairs, 2 / max(pairs, 1))])
        states, plans = self.states.astype(np.float32), self.plans(np.arange(len(self.states)), 2)
        plans = (plans / np.sqrt(plans.var(axis=0).sum() + 1e-12)).astype(np.float32)
        random, (mean, square) = np.random.default_rng(0), np.zeros((2, len(features)))
        for done in range(_ROUNDS):
            asked = random.integers(len(states), size=_ASKED)
            compared = random.choice(len(states), min(_COMPARED, len(states)), replace=False)
            ours, theirs, weights = states[asked], states[compared], np.exp(logs)
            stretched = theirs @ ((features.T * weights) @ features).astype(np.float32)
            nearness = 2 * ours @ stretched.T - (stretched * theirs).sum(axis=1)
            nearness[self.sources[asked, None] == self.sources[compared]] = -1e9
            shares = np.exp((nearness - nearness.max(axis=1, keepdims=True)).clip(-30))
            shares /= shares.sum(axis=1, keepdims=True)
            guesses = shares @ plans[compared]
            misses = guesses - plans[asked]
            misses /= _ASKED * np.sqrt(np.square(misses).sum(axis=1, keepdims=True) + 0.01)
            # How the loss changes with each squared distance, and so with each feature's weight.
            pulls = shares * ((misses * guesses).sum(axis=1)[:, None] - misses @ plans[compared].T)
            moments = (theirs.T * pulls.sum(axis=0) - 2 * ours.T @ pulls) @ theirs
            slope = ((features @ moments) * features).sum(axis=1) * weights
            slope += _SPARSITY * np.sqrt(weights)
            mean, square = 0.8 * mean + 0.2 * slope, 0.95 * square + 0.05 * slope**2
            size = np.sqrt(square / (1 - 0.95 ** (done + 1)))
            logs -= _RATE * min(1, 2 - 2 * done / _ROUNDS) * mean / (size + 0.3 * size.mean())
        squares, axes = np.linalg.eigh((features.T * np.exp(logs)) @ features)
        matrix: Floats = axes * np.sqrt(squares.clip(0))
        return matrix


def _joined(actions: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """In the oldest episode's type if that holds them all, as a correction often has another."""
    joined: NDArray[Any] = np.concatenate(actions)
    with np.errstate(all="ignore"):
        alike: NDArray[Any] = joined.astype(actions[0].dtype)
        is_held = np.allclose(alike, joined, rtol=1e-7 * (alike.dtype.kind == "f"), atol=1e-37)
    return alike if is_held else joined


def _features(covariance: Floats, units: Floats) -> Floats:
    """A row for each column, and one for the difference of each two that are of a similar size.

    What a robot should do seldom depends on where its hand is, and often on where that is from
    something else.
    """
    columns, (one, other) = np.eye(len(units)), np.triu_indices(len(units), 1)
    is_similar = (units[one] < 8 * units[other]) & (units[other] < 8 * units[one])
    one, other = one[is_similar], other[is_similar]
    differences = columns[one] - columns[other] * (units[other] / units[one])[:, None]
    variances = ((differences @ covariance) * differences).sum(axis=1)
    varies = variances > 1e-6
    return np.vstack([columns, differences[varies] / np.sqrt(variances[varies, None])])


def _changes(rows: Floats, sources: Places) -> Floats:
    """Since the step before. An episode's first step has none."""
    changes: Floats = np.diff(rows, axis=0, prepend=rows[:1])
    changes[np.diff(sources, prepend=-1) != 0] = 0
    return changes


def _pauses(
    states: Floats, actions: Floats, sources: Places, choices: list[int]
) -> NDArray[np.bool_]:
    """Steps that hold the action while nothing moves, or that command nothing while little does.

    An episode's last step is no pause, so that a policy learns to rest at the goal.
    """
    changes = _changes(states, sources)
    # A column that is mostly noise or speed says little of whether anything got anywhere.
    smoothness = (1 - 2 * changes.var(axis=0)).clip(0.05)
    moved = np.linalg.norm(np.roll(changes, -1, axis=0) * smoothness, axis=1)
    turns, slight = np.abs(_changes(actions, sources)), 0.03 * actions.std(axis=0)
    is_held = turns <= slight
    # Such as a gripper's command, which stays on through a pause.
    is_switch = (turns == 0).mean(axis=0) > 0.8
    is_switch[choices] = True
    is_idle = np.where(is_switch, is_held, np.abs(actions) <= slight).all(axis=1)
    pauses: NDArray[np.bool_] = is_held.all(axis=1) & (moved < 0.05 * moved.mean())
    pauses |= is_idle & (moved < 1.5 * moved.mean()) & ~is_switch.all()
    pauses &= np.diff(sources, append=-1) == 0
    return pauses


class Settings(NamedTuple):
    """See `RobotMemory.policy`."""

    metric: MetricName
    movement: float
    neighbours: int
    damping: float
    horizon: int = 16
    chunk: int = 1


# A small gain in held-out error says little about acting. So each candidate has a handicap, by
# which its error is multiplied, and a delicate one must be clearly better than a robust one.
_CANDIDATES = {
    Settings("whitened", 0.3, 64, 0.005): 1.0,
    Settings("learned", 0.0, 128, 0.015): 1.0,
    Settings("learned", 0.3, 128, 0.015): 1.3,
    Settings("plain", 0.0, NEIGHBOURS, 0.0): 1.1,
    Settings("scaled", 0.0, NEIGHBOURS, 0.0): 1.2,
    Settings("learned", 0.0, NEIGHBOURS, 0.0): 1.2,
}
_HELD_OUT_STEPS = 160


class Imitator:
    """Acts as the demonstrations do, one episode at a time."""

    def __init__(self, shown: Demonstrations, settings: Settings) -> None:
        self.shown, self.settings = shown, settings
        self._metric = shown.metric(settings.metric)
        self._points = shown.states @ self._metric
        if settings.movement:
            moves = shown.moves @ self._metric
            self._pace = settings.movement / (np.sqrt(moves.var(axis=0).sum()) or 1)
            self._points = np.hstack([self._points, self._pace * moves])
        self._columns = np.ascontiguousarray(self._points.T, np.float32)
        self._halves = np.square(self._columns).sum(axis=0) / 2
        # A plane through all steps, along which a neighbour's plan is carried to the present state.
        some = np.arange(0, len(self._points), 1 + len(self._points) // 4096)
        plans = shown.plans(some, settings.horizon)
        self._trend = plane(self._points[some], plans, np.ones(len(some)), 1e-3)[1]
        self.reset()

    def reset(self) -> None:
        self._previous: Floats | None = None
        self._actions: deque[NDArray[Any]] = deque()
        # How much each step has been followed in this episode, and what is still to be added.
        self._followed = np.zeros(len(self._points))
        self._lately: deque[tuple[Places, Floats]] = deque()

    def act(self, observation: Floats) -> NDArray[Any]:
        point = self.shown.scaled(observation) @ self._metric
        previous, self._previous = self._previous, point
        if not self._actions:
            if self.settings.movement:
                moved = point - (point if previous is None else previous)
                point = np.concatenate([point, self._pace * moved])
            plan, steps, weights = self._plan(point, self.settings.chunk)
            self._actions.extend(self.shown.coding.decoded(plan))
            # A step that is followed again after its plan should have ended has led nowhere.
            self._lately.append((steps, weights))
            if len(self._lately) * self.settings.chunk >= self.settings.horizon:
                steps, weights = self._lately.popleft()
                self._followed[steps] += weights
        return self._actions.popleft()

    def held_out_errors(self, steps: Places) -> Floats:
        """For each step and each of its next actions, the error without the step's own episode."""
        horizon = self.settings.horizon
        plans = [self._plan(self._points[i], horizon, self.shown.sources[i])[0] for i in steps]
        misses = plans - self.shown.plans(steps, horizon).reshape(len(steps), horizon, -1)
        errors: Floats = np.linalg.norm(misses, axis=2)
        return errors

    def _plan(self, point: Floats, count: int, without: int = -1) -> tuple[Floats, Places, Floats]:
        """So many coded actions, the steps that they come from, and the weights of those."""
        shown, settings = self.shown, self.settings
        rough = self._halves - point.astype(np.float32) @ self._columns
        if without >= 0:
            rough[shown.sources == without] = np.nan
        steps = smallest(rough, settings.neighbours)
        offsets = self._points.take(steps, axis=0) - point
        squares = np.einsum("pf,pf->p", offsets, offsets)
        # Of equally near steps the newest come first, as they may be corrections.
        order = np.lexsort((-steps, squares))[: settings.neighbours]
        steps, offsets, squares = steps[order], offsets[order], squares[order]

        plans, width = shown.plans(steps, settings.horizon), count * shown.actions.shape[1]
        expected, followed = offsets @ self._trend, self._followed[steps]
        fresh = np.exp((followed.min() - followed).clip(-12))
        # Among few demonstrations, most of the neighbours are not near.
        weights = fresh * closeness(squares, min(0.5, (4 + len(rough) / 16) / len(steps)))
        same_way, likeness = one_way(offsets, plans, expected, weights, shown.sources[steps])
        if settings.damping:
            weights *= same_way * likeness
            plan = plane(offsets, (plans - expected)[:, :width], weights, settings.damping)[0]
        else:
            weights *= same_way
            counts = fresh * same_way
            plan = fitted_value(offsets, plans[:, :width], counts / counts.max())
        return plan.reshape(count, -1), steps, weights / weights.max()


def chosen_settings(shown: Demonstrations, given: dict[str, Any]) -> Settings:
    """`given`, and for the rest what best predicts the actions of episodes that are left out."""
    length = int(np.median(np.bincount(shown.sources)))
    steps = np.unique(np.linspace(0, len(shown.states) - 1, _HELD_OUT_STEPS).astype(np.intp))
    longest = {"horizon": max(min(16, length // 2), given.get("chunk", 1))}
    handicaps = {each._replace(**longest | given): cost for each, cost in _CANDIDATES.items()}
    errors = {each: Imitator(shown, each).held_out_errors(steps) for each in handicaps}
    blind = np.linalg.norm(shown.actions - shown.actions.mean(axis=0), axis=1).mean()

    def cost(candidate: Settings) -> float:
        error = errors[candidate][:, :4].mean()
        # The fit without damping is the best where demonstrations are precise, and only there.
        is_precise = not candidate.damping and error < 0.35 * blind
        return float(error * handicaps[candidate] * (0.75 if is_precise else 1))

    best = min(errors, key=cost)
    # Plans are compared over half as many steps if their ends cannot be predicted.
    horizon = best.horizon // (2 if errors[best][:, -1].mean() > 0.45 * blind else 1)
    horizon = given.get("horizon", max(horizon, given.get("chunk", 1)))
    # Actions are not played blind if they are precise, or hard to foresee even by one step.
    by_step = errors[best].mean(axis=0)
    is_fickle = by_step[:2].max() > 2 * by_step[0] + 0.05 * blind or shown.coding.is_all_choices
    chunk = given.get("chunk", max(horizon // 4, 1) if best.damping and not is_fickle else 1)
    return best._replace(horizon=horizon, chunk=chunk)
