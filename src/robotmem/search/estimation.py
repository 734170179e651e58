"""From trials to an estimate at each target: which evidence counts there, and how much."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotmem.core.metric import EUCLIDEAN, Metric
from robotmem.search.evidence import Floats
from robotmem.search.local_model import NEIGHBOURS, Nearby, fitted
from robotmem.search.metric import flattened, squared_distances
from robotmem.search.space import FEW_TARGETS, nearest_to_each, smallest

# Trials older than so many half-lives are searched apart, so that they cannot crowd out the recent.
RECENT = 5
# Age counts from the newest evidence within this part of the way to the farthest. So a place that
# nobody has been near for long keeps its last value.
_VICINITY = 0.25
# Targets are fitted in batches of about this many numbers of evidence, which stay in the cache.
_BATCH_NUMBERS = 1 << 15

Indices = NDArray[np.integer[Any]]


class Trials(NamedTuple):
    """Trial `i` gave `values[rows[i]]` at `points[:, columns[i]]`, and is `ages[i]` half-lives old.

    What a trial refers to is finite, and has a distance under the metric. The rest may be anything.
    """

    points: Floats
    columns: Indices
    values: Floats
    rows: Indices
    ages: Floats | None = None

    @classmethod
    def of(cls, points: Floats, values: Floats, ages: Floats | None = None) -> "Trials":
        """One for each column of `points` and row of `values`."""
        return cls(points, np.arange(len(values)), values, np.arange(len(values)), ages)

    def only(self, kept: NDArray[np.bool_]) -> "Trials":
        if kept.all():
            return self
        at = np.flatnonzero(kept)
        ages = None if self.ages is None else self.ages.take(at)
        return self._replace(columns=self.columns.take(at), rows=self.rows.take(at), ages=ages)


class Estimated(NamedTuple):
    """A row for each target. `distances` are to the nearest trial."""

    values: Floats
    spread: Floats
    distances: Floats


class _Places(NamedTuple):
    """The trials at each distinct point. Weights are relative to its newest, which has `ages`."""

    points: Floats
    ages: Floats
    weights: Floats
    variances: Floats
    means: Floats
    scatter: Floats


def estimated(trials: Trials, targets: Floats, metric: Metric = EUCLIDEAN) -> Estimated:
    """`targets` are rows. A value may have any shape, and each of its numbers is fitted apart."""
    shape = (len(targets), *trials.values.shape[1:])
    values, spread = np.full(shape, np.nan), np.full(shape, np.inf)
    if not len(trials.rows) or not len(targets):
        return Estimated(values, spread, np.full(len(targets), np.inf))

    groups = list(_by_age(trials, targets, metric))
    used = np.concatenate([trials.values[np.unique(group.rows)] for group in groups])
    used = used.reshape(len(used), -1)
    is_flag = ((used == 0) | (used == 1)).all(axis=0)
    scale = np.exp2(np.frexp(np.abs(used).max(axis=0))[1] - 1.0)  # So that no square overflows.
    scale[~used.any(axis=0)] = 1
    pools = [_pooled(group, scale) for group in groups]
    chosen, distances = _nearest_places(pools, targets, metric)
    places = _Places(*map(np.concatenate, zip(*pools, strict=True)))
    places = places._replace(points=flattened(places.points.T, metric).T)
    flat_targets = flattened(targets.T, metric).T

    step = max(1, _BATCH_NUMBERS // (chosen.shape[1] * (flat_targets.shape[1] + len(scale))))
    for start in range(0, len(targets), step):
        batch = slice(start, start + step)
        with np.errstate(over="ignore", invalid="ignore"):
            found = fitted(_nearby(places, chosen[batch], flat_targets[batch]), is_flag)
            values[batch], spread[batch] = ((a * scale).reshape(-1, *shape[1:]) for a in found)
    spread[np.isnan(spread)] = np.inf
    return Estimated(values, spread, distances)


def _by_age(trials: Trials, targets: Floats, metric: Metric) -> Iterator[Trials]:
    """The recent trials and the older, without those that are too far off to matter."""
    groups = [trials]
    if trials.ages is not None:
        is_recent = trials.ages <= RECENT
        groups = [trials.only(kept) for kept in (is_recent, ~is_recent) if kept.any()]
    if len(targets) > FEW_TARGETS or len(trials.rows) <= NEIGHBOURS:
        yield from groups
        return
    kept = [np.zeros(len(group.rows), bool) for group in groups]
    for target in targets:
        squares = squared_distances(trials.points, target, metric)
        for group, is_near in zip(groups, kept, strict=True):
            is_near[_enough(squares.take(group.columns))] = True
    yield from map(Trials.only, groups, kept)


def _enough(squares: Floats) -> Indices:
    """The nearest trials, as many as surely hold the nearest places."""
    count = NEIGHBOURS
    while True:
        near = smallest(squares, count, np.inf)
        own = squares.take(near)
        if len(distinct := np.unique(own)) >= NEIGHBOURS:
            return near.compress(own <= distinct[NEIGHBOURS - 1])
        if len(near) < count:
            return near
        count = 8 * len(near)


def _pooled(trials: Trials, scale: Floats) -> _Places:
    """In an order that the points alone decide, so that ties fall alike on every backend."""
    columns, which = _distinct(trials.columns)
    points = np.ascontiguousarray(trials.points.take(columns, 1).T, np.float64) + 0.0  # No -0.0.
    _, examples, place_of = np.unique(_hashes(points), return_index=True, return_inverse=True)
    place_of = place_of.take(which)
    ages, shares = np.zeros(len(examples)), np.ones(len(place_of))
    if trials.ages is not None:
        ages[:] = np.inf
        np.minimum.at(ages, place_of, trials.ages)
        shares = np.exp2(ages.take(place_of) - trials.ages)
    weights: Any = np.bincount(place_of, shares)
    variances = np.bincount(place_of, np.square(shares)) / np.square(weights)

    # A memory may have been seen 50,000 times, and its value be long, so each is read once.
    pairs, pair_of = _distinct(place_of * len(trials.values) + trials.rows)
    place_of, rows = np.divmod(pairs, len(trials.values))
    summed = np.bincount(pair_of, shares)[:, None]
    values = trials.values[rows].reshape(len(rows), -1) / scale
    starts = place_of.searchsorted(np.arange(len(examples)))
    means = np.add.reduceat(summed * values, starts) / weights[:, None]
    scatter = np.add.reduceat(summed * np.square(values - means[place_of]), starts)
    return _Places(points[examples], ages, weights, variances, means, scatter)


def _distinct(keys: Indices) -> tuple[Indices, Indices]:
    """In rising order, and the place of each key among them."""
    if keys.max() > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    is_used = np.bincount(keys) > 0  # Counting is quicker than sorting.
    return np.flatnonzero(is_used), (is_used.cumsum() - 1).take(keys)


def _hashes(rows: Floats) -> NDArray[np.uint64]:
    """64 bits for each row, which sort far quicker than rows do. The mixing is SplitMix64's."""
    salts = np.arange(1, rows.shape[1] + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = rows.view(np.uint64) + salts
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    hashes: NDArray[np.uint64] = (bits ^ (bits >> np.uint64(31))).sum(axis=1)
    return hashes


def _nearest_places(
    pools: list[_Places], targets: Floats, metric: Metric
) -> tuple[Indices, Floats]:
    """For each target, the nearest of each pool, numbered through all, and the least distance."""
    chosen, least, first = [], np.full(len(targets), np.inf), 0
    for pool in pools:
        count, points = len(pool.points), np.ascontiguousarray(pool.points.T)
        numbers = np.arange(first, first + count)
        n = min(count, NEIGHBOURS)
        found, distances = nearest_to_each(numbers, points, targets, n, None, metric)
        chosen.append(found)
        least, first = np.minimum(least, distances[:, 0]), first + count
    return np.concatenate(chosen, axis=1), least


def _nearby(places: _Places, chosen: Indices, targets: Floats) -> Nearby:
    offsets = places.points[chosen] - targets[:, None]
    distances = np.sqrt(np.einsum("tpf,tpf->tp", offsets, offsets))
    order = np.arange(len(chosen))[:, None], distances.argsort(axis=1, kind="stable")
    chosen, distances = chosen[order], distances[order]
    vicinity = np.maximum(2 * distances[:, :1], _VICINITY * distances[:, -1:])
    ages = places.ages[chosen]
    newest = np.where(distances <= vicinity, ages, np.inf).min(axis=1, keepdims=True)
    fading = np.exp2((newest - ages).clip(-100, 0))
    return Nearby(
        offsets[order],
        distances,
        places.weights[chosen] * fading,
        places.variances[chosen],
        places.means[chosen],
        places.scatter[chosen] * fading[..., None],
    )
