"""From demonstrations to actions, and the choice of the settings for that."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotmem.search import Floats, Places
from robotmem.search.demonstrations import Demonstrations, MetricName
from robotmem.search.estimation import NEIGHBOURS, closeness, fitted_value, one_way, plane
from robotmem.search.space import smallest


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

    def _plan(
        self, point: Floats, count: int, without: int | None = None
    ) -> tuple[Floats, Places, Floats]:
        """So many coded actions, the steps that they come from, and the weights of those."""
        shown, settings = self.shown, self.settings
        rough = self._halves - point.astype(np.float32) @ self._columns
        if without is not None:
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
