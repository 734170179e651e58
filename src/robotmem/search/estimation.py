"""Locally weighted regression, for `estimate` and for a policy.

Surfaces are fitted over ever wider neighbourhoods. A wider one averages more noise away, and is
trusted for as long as it agrees with the narrower ones to within that noise (Lepski's method).

Axes are `t` for targets, `n` for neighbourhoods, `f` for the terms of a surface or `v` for the
numbers of a value, and `p` for places, in that order. numpy is quickest if the longest is last.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotmem.core.points import EUCLIDEAN, Metric
from robotmem.search import Floats, Ids
from robotmem.search.space import (
    BLOCK,
    FEW_TARGETS,
    Scan,
    flattened,
    nearest_to_each,
    product,
    rings,
    squared_distances,
)
from robotmem.search.statistics import distinct

# Trials older than so many half-lives are searched apart, so that they cannot crowd out the recent.
RECENT = 5
# Age counts from the newest evidence within this part of the way to the farthest. So a place that
# nobody has been near for long keeps its last value.
_VICINITY = 0.25
# Targets are fitted in batches of about this many numbers of evidence, which stay in the cache.
_BATCH_NUMBERS = 1 << 15

# How many places a fit may use.
NEIGHBOURS = 256
# The narrowest neighbourhood has so many places more than a surface has terms, up to a limit:
# points of many numbers, such as a robot's states, seldom vary in as many directions.
_SPARE_PLACES, _MOST_PLACES = 3, 14
# Up to this many dimensions, a surface may bend. With more, distances are stretched instead.
_FEW_DIMENSIONS = 4
# Bends are so much smaller than slopes, and so are damped first.
_BEND = 0.1
# Slopes are damped in directions that have less than this part of the places' variance.
_RIDGE, _ROUGH_RIDGE = 1e-4, 1e-3
# Each dimension is divided by its deviation plus this part of the greatest one.
_FLOOR = 0.3
# Two fits that differ by this many standard errors are as likely to agree as not. In many
# dimensions, much of what looks like noise is a plane's misfit, which no wider plane averages away.
_AGREEMENT, _AGREEMENT_IN_MANY = 2.0, 1.5
# Noise is judged in the narrowest neighbourhood that leaves this many degrees of freedom.
_FREEDOM = 6
# A place that is so many times further off than the middle one is no neighbour, but a glitch.
# Nor is one that lies so much further off than the narrowest neighbourhood, however many do.
_STRAY, _ELSEWHERE = 20, 1e5
# A direction with less than this part of the greatest deviation is no dimension.
_FLAT = 1e-4
# Two plans are different ways if their squared difference is so many times that of similar plans.
_OTHER_WAY = 8
_TINY = 1e-150

_Indices = NDArray[np.integer[Any]]
_below_diagonal = cache(np.tri)


class Trials(NamedTuple):
    """Trial `i` gave `values[rows[i]]` at `points[:, columns[i]]`, and is `ages[i]` half-lives old.

    What a trial refers to is finite, and has a distance under the metric. The rest may be anything.
    """

    points: Floats
    columns: _Indices
    values: Floats
    rows: _Indices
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
    """A row for the trials at each distinct point. Weights are relative to its newest."""

    points: Floats
    # Of its newest trial.
    ages: Floats
    # The sum of its trials' weights.
    weights: Floats
    # Of its mean, where that of one trial is 1.
    variances: Floats
    means: Floats
    # The root of the weighted sum of its trials' squared differences from that mean.
    scatter: Floats
    # Which numbers of the value were only ever 0 or 1.
    is_flag: NDArray[Any]


class _Nearby(NamedTuple):
    """The places round each target, nearest first. Values are scaled, lest a square overflow."""

    offsets: Floats
    distances: Floats
    weights: Floats
    variances: Floats
    means: Floats
    # Squared.
    scatter: Floats
    is_flag: NDArray[Any]


class Estimator:
    """Trials pooled by place: those that matter to `targets`, or else all, for many calls.

    Targets are rows. A value may have any shape, and each of its numbers is fitted apart.

    :param are_plans: The values are runs of steps, so that the mean of two may be neither.
    """

    def __init__(
        self, trials: Trials, metric: Metric, are_plans: bool, targets: Floats | None = None
    ) -> None:
        self._metric, self._shape = metric, trials.values.shape[1:]
        self._fit = _fitted_to_one_way if are_plans else _fitted
        self._has_ages = trials.ages is not None
        pools = [_pooled(g) for g in _by_age(trials, targets, metric) if len(g.rows)]
        # For each pool, its places' numbers among all, their points, and a scan of those.
        self._pools: list[tuple[Ids, Floats, Scan | None]] = []
        first = 0
        for points in (pool.points.T for pool in pools):
            numbers, first = first + np.arange(points.shape[1]), first + points.shape[1]
            self._pools.append((numbers, points, Scan(points, metric) if targets is None else None))
        # How many it holds.
        self.numbers = 2 * sum(pool.points.size + pool.means.size for pool in pools)
        if pools:
            places = _Places(*map(np.concatenate, zip(*pools, strict=True)))
            flat = np.ascontiguousarray(flattened(places.points.T, metric).T)
            self._places = places._replace(points=flat)

    def __call__(self, targets: Floats) -> Estimated:
        values, spread = np.full((2, len(targets), math.prod(self._shape)), np.nan)
        least = np.full(len(targets), np.inf)
        if found := [
            nearest_to_each(ids, points, targets, min(len(ids), NEIGHBOURS), None, self._metric, s)
            for ids, points, s in self._pools
        ]:
            chosen, distances = (np.concatenate(each, 1) for each in zip(*found, strict=True))
            least, flat = distances.min(axis=1), flattened(targets.T, self._metric).T
            step = max(1, _BATCH_NUMBERS // (chosen.shape[1] * (flat.shape[1] + values.shape[1])))
            with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
                for batch in (slice(first, first + step) for first in range(0, len(flat), step)):
                    near, scale = self._nearby(chosen[batch], distances[batch], flat[batch])
                    values[batch], spread[batch] = (each * scale for each in self._fit(near))
        shape = (len(targets), *self._shape)
        return Estimated(values.reshape(shape), np.fmin(spread, np.inf).reshape(shape), least)

    def _nearby(self, chosen: Ids, distances: Floats, targets: Floats) -> tuple[_Nearby, Floats]:
        """With the scale of each number of the value."""
        places = self._places
        if len(self._pools) > 1 or self._metric != EUCLIDEAN:
            distances = np.linalg.norm(places.points.take(chosen, 0) - targets[:, None], axis=2)
            chosen, distances = _along(distances.argsort(kind="stable"), chosen, distances)
        # A stray would set the scale of all others. The last true neighbour stands in, unweighted.
        middle, few = distances[:, chosen.shape[1] // 2], distances[:, : _MOST_PLACES + 1][:, -1]
        fading: Any = distances <= np.minimum(_STRAY * middle, _ELSEWHERE * few)[:, None]
        if not fading.all():
            lasts = np.minimum(np.arange(chosen.shape[1]), fading.sum(axis=1, keepdims=True) - 1)
            chosen, distances = _along(lasts, chosen, distances)
        if self._has_ages:
            vicinity = np.maximum(2 * distances[:, :1], _VICINITY * distances[:, -1:])
            ages = places.ages.take(chosen)
            newest = np.where(distances <= vicinity, ages, np.inf).min(axis=1, keepdims=True)
            fading = np.exp2((newest - ages).clip(-100, 0)) * fading
        points, means, scatter, flags = (
            each.take(chosen, 0).swapaxes(1, 2).copy()
            for each in (places.points, places.means, places.scatter, places.is_flag)
        )
        is_flag: Any = flags.all(axis=2)
        scale = _scale_of(np.maximum(np.abs(means), scatter).max(axis=2) * ~is_flag)[..., None]
        offsets, squares = points - targets[..., None], np.square(scatter / scale) * fading[:, None]
        weights, variances = places.weights.take(chosen) * fading, places.variances.take(chosen)
        near = _Nearby(offsets, distances, weights, variances, means / scale, squares, is_flag)
        return near, scale[..., 0]


def _along(places: _Indices, *arrays: NDArray[Any]) -> list[NDArray[Any]]:
    """From each row of each array, what is at that row's `places`."""
    flat = places + np.arange(0, arrays[0].size, arrays[0].shape[1])[:, None]
    return [each.take(flat) for each in arrays]


def _scale_of(largest: Floats) -> Floats:
    """A power of two, as to divide by one loses nothing."""
    return np.where(largest > 0, np.ldexp(0.5, np.frexp(largest)[1]), 1.0)


def fitted_value(offsets: Floats, values: Floats, weights: Floats) -> Floats:
    """As an `Estimator` at one target, from trials at these offsets from it, the nearest first."""
    distances, means = np.sqrt(np.einsum("pf,pf->p", offsets, offsets)), values.T.copy()
    near = offsets.T.copy(), distances, weights, np.ones(len(weights)), means, np.zeros(means.shape)
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        found = _fitted(_Nearby(*(each[None] for each in (*near, np.zeros(len(means), bool)))))
    return found[0].ravel()


def plane(
    offsets: Floats, values: Floats, weights: Floats, damping: float
) -> tuple[Floats, Floats]:
    """The value at the offset 0 and the slopes of one weighted plane, or of a stack of them.

    Slopes are damped in directions that have less than the part `damping` of the variance.
    """
    parts = (weights / weights.sum(axis=-1, keepdims=True))[..., None, :]
    centre = parts @ offsets
    terms = offsets - centre
    weighted = parts * terms.swapaxes(-1, -2)
    slopes = _damped_inverse(product(weighted, terms), damping) @ product(weighted, values)
    return (parts @ values - centre @ slopes)[..., 0, :], slopes


def one_way(
    offsets: Floats, plans: Floats, expected: Floats, weights: Floats, sources: _Indices
) -> tuple[Floats, Floats]:
    """For each plan, whether it goes the way of the best supported one, and how like that it is.

    Both are from 0 to 1. The nearest plan comes first. What is `expected` of a plan from its place
    alone is no difference. Plans with the same source do not show how much similar plans differ.
    """
    slight = 0.01 * plans.var(axis=0).sum() + _TINY
    own = plans - expected
    own -= own[weights.argmax()].copy()
    likely = np.argsort(-weights, kind="stable")[:BLOCK]
    sizes = np.einsum("pv,pv->p", own, own)
    gaps = (sizes[likely, None] + sizes - 2 * product(own[likely], own.T)).clip(0)
    likeness = np.exp(gaps / -(_part_way(gaps[::4], 0.5) + slight))
    best = (weights[likely] * (likeness @ weights)).argmax()
    order = gaps[best].argsort()
    others = np.where(sources == sources[likely[best]], 0, weights)[order].cumsum()
    similar = gaps[best, order[others.searchsorted(others[-1] / 4)]] + slight
    excess = np.maximum(gaps[best] / similar, _forking(offsets, plans, sources, likely[best]))
    return 1 / (1 + np.minimum(excess / _OTHER_WAY, 1e3) ** 3), likeness[best]


def _forking(offsets: Floats, plans: Floats, sources: _Indices, leader: int) -> Floats:
    """For each plan, how many times more its source differs from the leader's than it should.

    Sources are compared at their nearest plans, which should differ by noise and by distance only.
    This finds a fork also among so few sources that most neighbours are far from it.
    """
    _, firsts, source_of = np.unique(sources, return_index=True, return_inverse=True)
    first = firsts[source_of[leader]]
    gaps, squares = (np.square(each - each[first]).sum(axis=1) for each in (plans, offsets))
    noise = _part_way(gaps[np.sort(firsts)[:16]], 0.25) + 1e-3 * gaps.mean() + _TINY
    steepness = _part_way(gaps / (squares + 1e-9 * squares.max() + _TINY), 0.25)
    excess: Floats = (gaps / (noise + steepness * squares))[firsts][source_of]
    return excess


def _part_way(values: Floats, part: float) -> float:
    """A quantile, several times quicker than numpy's for few values."""
    rank = int(part * values.size)
    return float(np.partition(values, rank, axis=None)[rank])


def closeness(squares: Floats, part: float = 0.5) -> Floats:
    """Weights for these squared distances. The nearest has 1, and the one at `part` about 0.2."""
    weights: Floats = np.exp(-2 * (squares - squares.min()) / (_part_way(squares, part) + _TINY))
    return weights


def _by_age(trials: Trials, targets: Floats | None, metric: Metric) -> Iterator[Trials]:
    """The recent trials and the older, without those that are too far off to matter."""
    groups = [trials]
    if trials.ages is not None:
        is_recent = trials.ages <= RECENT
        groups = [trials.only(kept) for kept in (is_recent, ~is_recent) if kept.any()]
    if targets is None or len(targets) > FEW_TARGETS or len(trials.rows) <= NEIGHBOURS:
        yield from groups
        return
    kept = [np.zeros(len(group.rows), bool) for group in groups]
    for target in targets:
        squares = squared_distances(trials.points, target, metric)
        for group, is_near in zip(groups, kept, strict=True):
            own, places = squares.take(group.columns), 0
            for ring in rings(own, NEIGHBOURS + NEIGHBOURS // 4, np.inf):
                levels = np.unique(own.take(ring))[: NEIGHBOURS - places]
                is_near[ring[own.take(ring) <= levels.max(initial=0)]] = True
                if (places := places + len(levels)) == NEIGHBOURS:
                    break
    yield from map(Trials.only, groups, kept)


def _pooled(trials: Trials) -> _Places:
    """In an order that the points alone decide, so that ties fall alike on every backend."""
    columns, which = distinct(trials.columns)
    points = np.ascontiguousarray(trials.points.T[columns], np.float64) + 0.0  # No -0.0.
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
    pairs, pair_of = distinct(place_of * len(trials.values) + trials.rows)
    place_of, rows = np.divmod(pairs, len(trials.values))
    summed = np.bincount(pair_of, shares)[:, None]
    values = trials.values[rows].reshape(len(rows), -1).astype(np.float64, copy=False)
    means, scatter, is_flag = values, np.zeros(values.shape), (values == 0) | (values == 1)
    if len(rows) > len(examples):
        starts = place_of.searchsorted(np.arange(len(examples)))
        scale = _scale_of(np.maximum.reduceat(np.abs(values), starts))
        values = values / scale.take(place_of, 0)
        means = np.add.reduceat(summed * values, starts) / weights[:, None]
        scatter = np.add.reduceat(summed * np.square(values - means.take(place_of, 0)), starts)
        means, scatter = means * scale, np.sqrt(scatter) * scale
        is_flag = np.logical_and.reduceat(is_flag, starts)
    return _Places(points.take(examples, 0), ages, weights, variances, means, scatter, is_flag)


def _hashes(rows: Floats) -> NDArray[np.uint64]:
    """64 bits for each row, which sort far quicker than rows do. The mixing is SplitMix64's."""
    salts = np.arange(1, rows.shape[1] + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = rows.view(np.uint64) + salts
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    hashes: NDArray[np.uint64] = (bits ^ (bits >> np.uint64(31))).sum(axis=1)
    return hashes


def _fitted_to_one_way(near: _Nearby) -> tuple[Floats, Floats]:
    """Where the plans go two ways, only one counts. The value stays within their range."""
    kept = np.ones(near.weights.shape)
    for target, own in enumerate(map(_Nearby._make, zip(*near, strict=True))):
        weights = own.weights * closeness(np.square(own.distances)) ** 2 + _TINY
        offsets, plans = _scaled(own.offsets[None])[0].T, own.means.T
        expected = (plane(offsets, plans, weights, 0.1)[1].T @ offsets.T).T
        same_way = one_way(own.offsets.T, plans, expected, weights, np.arange(len(weights)))[0]
        if weights @ same_way < 0.9 * weights.sum() and not own.is_flag.all():
            kept[target] = same_way
    near = near._replace(weights=near.weights * kept, scatter=near.scatter * kept[:, None])
    value, spread = _fitted(near)
    return value.clip(near.means.min(axis=2), near.means.max(axis=2)), spread


def _fitted(near: _Nearby) -> tuple[Floats, Floats]:
    """The value at each target, and the standard deviation of a new trial round that."""
    remoteness, found = _remoteness(near)[:, None], np.empty((2, *near.is_flag.shape))
    for own, offsets in _by_dimensions(_scaled(near.offsets)):
        alike = _Nearby(offsets, *(each[own] for each in near[1:]))
        found[0, own], found[1, own] = _fitted_alike(alike, remoteness[own])
    return found[0], found[1]


def _by_dimensions(offsets: Floats) -> Iterator[tuple[_Indices | slice, Floats]]:
    """Targets whose places vary in equally many directions, and their offsets along those.

    A number that never changes, or that repeats another, is no dimension.
    """
    shifts = offsets - offsets[..., :1]
    sizes = np.einsum("tfp,tfp->tf", shifts, shifts)
    varies = sizes > _FLAT**2 * sizes.max(axis=1, keepdims=True)
    counts = np.maximum(varies.sum(axis=1), 1)
    for count in set(counts.tolist()):
        own, kept, moved = (counts == count).nonzero()[0], offsets, shifts
        if len(own) < len(counts) or count < offsets.shape[1]:
            cells = own[:, None], np.argsort(~varies[own], axis=1, kind="stable")[:, :count]
            kept, moved = offsets[cells], shifts[cells]
        if _FEW_DIMENSIONS < count <= min(2 * _FEW_DIMENSIONS, offsets.shape[2] // 2):
            squares = np.linalg.eigvalsh(moments := moved @ moved.swapaxes(1, 2))
            if (is_flat := squares[:, -1 - _FEW_DIMENSIONS] < _FLAT**2 * squares[:, -1]).any():
                axes = np.linalg.eigh(moments[is_flat])[1][..., -_FEW_DIMENSIONS:]
                yield own[is_flat], axes.swapaxes(1, 2) @ kept[is_flat]
                own, kept = own[~is_flat], kept[~is_flat]
        if len(own):
            yield own if len(own) < len(counts) else slice(None), kept


def _fitted_alike(near: _Nearby, remoteness: Floats) -> tuple[Floats, Floats]:
    base = near.means[..., 0]
    near = near._replace(means=near.means - base[..., None])
    variety, is_many = _variety(near), near.offsets.shape[1] > _FEW_DIMENSIONS
    shares, level, doubt, noise, freedom = _fits(_stretched(near, variety) if is_many else near)
    values = shares @ near.means.swapaxes(1, 2)
    covariance = (shares * near.variances[:, None]) @ shares.swapaxes(1, 2)
    if has_flags := near.is_flag.any():
        noise = np.where(near.is_flag, _noise_of_flags(base + level, doubt), noise)
    trust = _trust(values, covariance, (_AGREEMENT_IN_MANY if is_many else _AGREEMENT) ** 2 * noise)
    value = (trust * values).sum(axis=1)
    doubt = (trust * (covariance @ trust)).sum(axis=1)
    discord = (trust * np.square(values - value[:, None])).sum(axis=1)

    # A slope that is mostly noise must not carry the value far from the level of the evidence.
    excess = noise * doubt / (variety * (1 + np.minimum(remoteness, 1e6) ** 2) + _TINY)
    value = base + level + (value - level) / (1 + np.square(excess))

    # Few degrees of freedom understate the noise about as Student's t says, and none hide it.
    noise = np.where(freedom > 1e-9, noise * (1 + 2 / freedom), np.inf)
    if has_flags:
        value = np.where(near.is_flag, value.clip(0, 1), value)
        noise = np.where(near.is_flag, _noise_of_flags(value, doubt), noise)
    # Evidence that never varies has only its size to say by how much it might.
    variety = np.where(variety > 0, variety, np.square(base) + (base == 0))
    return value, np.sqrt(noise * (1 + doubt) + discord + variety * np.square(remoteness))


def _fits(near: _Nearby) -> tuple[Floats, ...]:
    """Each place's share in each neighbourhood's fit, and level, doubt, noise and freedom.

    The last four are of the neighbourhood that the noise is judged in.
    """
    offsets, slopes = near.offsets, near.offsets.shape[1]
    bends = slopes * (slopes + 1) // 2
    bends *= slopes <= _FEW_DIMENSIONS and offsets.shape[2] > slopes + bends + 1
    edges = _edges(near, min(slopes + bends + _SPARE_PLACES, _MOST_PLACES))[..., None]
    # Beyond a neighbourhood's edge, evidence loses weight with the sixth power of its distance.
    beyond = np.square(np.minimum(near.distances[:, None] / edges, 1e9))
    misfit, weights = beyond * beyond * beyond, near.weights[:, None]
    # More trials take noise out of a place's mean, but bring it no nearer.
    pull = weights / (1 + misfit * np.maximum(weights, 1))
    parts = pull / pull.sum(axis=2, keepdims=True)

    target = -(parts @ offsets.swapaxes(1, 2))
    terms = offsets[:, None] + target[..., None]
    if bends:
        terms, target = _with_bends(terms, target, parts)
    weighted = parts[:, :, None] * terms
    levers = product(_damped_inverse(product(weighted, terms.swapaxes(2, 3)), _RIDGE), terms)
    shares = parts * (1 + (target[:, :, None] @ levers)[:, :, 0])

    leverage = parts + np.einsum("tnfp,tnfp->tnp", levers, weighted)
    nearness, variances = 1 / (1 + misfit), near.variances[..., None]
    freedom = (pull * (1 - leverage)) @ variances
    freedom = np.maximum(freedom + nearness @ (near.weights[..., None] * (1 - variances)), 0)
    is_enough = freedom >= np.minimum(_FREEDOM, freedom.max(axis=1, keepdims=True))
    judged = np.arange(len(parts)), is_enough[..., 0].argmax(axis=1)
    level, freedom = near.means @ parts[judged][..., None], freedom[judged]
    residuals = near.means - level
    residuals -= product(product(residuals, weighted[judged].swapaxes(1, 2)), levers[judged])
    squares = np.square(residuals) @ pull[judged][..., None]
    squares += near.scatter @ nearness[judged][..., None]
    doubt = (np.square(shares) @ variances)[judged]
    return shares, level[..., 0], doubt, squares[..., 0] / (freedom + _TINY), freedom


def _scaled(offsets: Floats) -> Floats:
    """Free of units. Of very many dimensions, only those remain that the nearest places span."""
    shifts = offsets - offsets[..., :1]
    shifts -= shifts.sum(axis=2, keepdims=True) / shifts.shape[2]
    deviation = np.sqrt(np.einsum("tfp,tfp->tf", shifts, shifts) / shifts.shape[2])
    unit = deviation + _FLOOR * deviation.max(axis=1, keepdims=True)
    unit[unit == 0] = np.inf
    offsets = offsets / unit[..., None]
    if offsets.shape[1] > BLOCK:
        offsets = product(np.linalg.qr(offsets[..., :BLOCK])[0].swapaxes(1, 2), offsets)
    return offsets


def _stretched(near: _Nearby, variety: Floats) -> _Nearby:
    """With distances half by the metric, and half by how far a rough plane has the value change.

    Whether a gripper is 2 cm or 8 cm above its object matters more than where on the table it is.
    """
    offsets, values = near.offsets.swapaxes(1, 2), near.means.swapaxes(1, 2)
    slopes = plane(offsets, values, np.minimum(near.weights, 1), _ROUGH_RIDGE)[1]
    slopes *= np.where(variety > 0, variety + _TINY, np.inf)[:, None] ** -0.5
    changes = product(slopes.swapaxes(1, 2), near.offsets)
    halves = np.array([np.einsum("tvp,tvp->tp", changes, changes), np.square(near.distances)])
    halves /= halves.sum(axis=2, keepdims=True) / halves.shape[2] + _TINY
    return near._replace(distances=np.sqrt(halves[0] + halves[1]))


def _damped_inverse(moments: Floats, part: float) -> Floats:
    """It changes `moments`."""
    diagonal = np.einsum("...ff->...f", moments)
    diagonal += part * diagonal.sum(axis=-1, keepdims=True) + 1e-12
    return np.linalg.inv(moments).astype(np.float64, copy=False)


def _edges(near: _Nearby, narrowest: int) -> Floats:
    """How far each neighbourhood reaches. Each holds twice the evidence of the one before."""
    sizes = narrowest << np.arange((2 * NEIGHBOURS // narrowest).bit_length())
    distances, weights = _along(near.distances.argsort(kind="stable"), near.distances, near.weights)
    # However often it was tried, one place shows no slope.
    held = np.minimum(weights, narrowest / 2).cumsum(axis=1)
    edges: Floats = _along((held[:, None, :-1] < sizes[:, None]).sum(axis=2), distances)[0]
    edges[:, -1] *= 2
    return edges + _TINY


def _with_bends(terms: Floats, target: Floats, parts: Floats) -> tuple[Floats, Floats]:
    """Adds the products of each two terms. Beyond the places, the surface goes on straight."""
    one, other = _below_diagonal(terms.shape[2]).nonzero()
    squared_size = (np.square(terms) @ parts[..., None]).sum(axis=2) + _TINY
    factor = _BEND / np.sqrt(squared_size)
    bends = terms.take(one, 2) * (terms * factor[..., None]).take(other, 2)
    mean = bends @ parts[..., None]
    beyond = np.maximum(np.square(target).sum(axis=2, keepdims=True) / (9 * squared_size), 1)
    at_target = target.take(one, 2) * target.take(other, 2) * factor / beyond - mean[..., 0]
    return np.concatenate([terms, bends - mean], 2), np.concatenate([target, at_target], 2)


def _trust(values: Floats, covariance: Floats, tolerance: Floats) -> Floats:
    """For each fit, the chance that it is the widest that agrees with all narrower ones."""
    own = covariance.diagonal(axis1=1, axis2=2)
    apart = np.maximum(own[:, :, None] + own[:, None] - 2 * covariance, 1e-9)
    gaps = np.square(values[:, :, None] - values[:, None])
    gaps *= _below_diagonal(own.shape[1])[..., None]
    worst = (gaps / (apart[..., None] * tolerance[:, None, None] + _TINY)).max(axis=2)
    holds: Floats = (1 / (1 + np.minimum(worst, 1e9) ** 4)).cumprod(axis=1)
    holds[:, :-1] -= holds[:, 1:].copy()
    return holds


def _noise_of_flags(rate: Floats, doubt: Floats) -> Floats:
    """With one more of each outcome, as three successes do not make a fourth certain."""
    rate = (rate + doubt) / (1 + 2 * doubt)
    return rate * (1 - rate)


def _variety(near: _Nearby) -> Floats:
    """The variance of all the trials."""
    weights, total = near.weights[..., None], near.weights.sum(axis=1, keepdims=True)
    squares = np.square(near.means - near.means @ weights / total[..., None]) @ weights
    variety: Floats = (squares[..., 0] + near.scatter.sum(axis=2)) / total
    return variety


def _remoteness(near: _Nearby) -> Floats:
    """How much further off the nearest place is than its own neighbours are, in their extent."""
    shifts = near.offsets - near.offsets[..., :1]
    squares, third = np.einsum("tfp,tfp->tp", shifts, shifts), min(2, shifts.shape[2] - 1)
    squares.partition(third)
    gap = near.distances[:, 0] - np.sqrt(squares[:, third])
    remoteness: Floats = np.fmax(gap / np.sqrt(squares.sum(axis=1) / (2 * shifts.shape[2])), 0)
    return remoteness
