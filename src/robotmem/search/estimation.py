"""Locally weighted regression, for `estimate` and for a policy.

Surfaces are fitted over ever wider neighbourhoods. A wider one averages more noise away, and is
trusted for as long as it agrees with the narrower ones to within that noise (Lepski's method).

Axes are `t` for targets, `n` for neighbourhoods, `p` for places, `f` for the terms of a surface
and `v` for the numbers of a value, in that order.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotmem.core.points import EUCLIDEAN, Metric
from robotmem.search import Floats
from robotmem.search.distances import flattened, squared_distances
from robotmem.search.space import BLOCK, FEW_TARGETS, nearest_to_each, product, smallest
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
# Beyond a neighbourhood's edge, evidence loses weight with this power of its distance.
_FALL = 6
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
_STRAY = 20
# A direction with less than this part of the greatest deviation is no dimension.
_FLAT = 1e-4
# Two plans are different ways if their squared difference is so many times that of similar plans.
_OTHER_WAY = 8
_TINY = 1e-150

_Indices = NDArray[np.integer[Any]]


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
    """The trials at each distinct point. Weights are relative to its newest, which has `ages`."""

    points: Floats
    ages: Floats
    weights: Floats
    variances: Floats
    means: Floats
    scatter: Floats


class _Nearby(NamedTuple):
    """The places round each target, nearest first. Trials at one point are one place."""

    offsets: Floats
    distances: Floats
    # The sum of its trials' weights.
    weights: Floats
    # Of its mean, where that of one trial is 1.
    variances: Floats
    means: Floats
    # The weighted sum of its trials' squared differences from that mean.
    scatter: Floats


class _Fits(NamedTuple):
    """By target and neighbourhood. A fit's value is the sum of each place's share of its mean."""

    shares: Floats
    level: Floats
    squared_residuals: Floats
    freedom: Floats


def estimated(
    trials: Trials, targets: Floats, metric: Metric = EUCLIDEAN, are_plans: bool = False
) -> Estimated:
    """`targets` are rows. A value may have any shape, and each of its numbers is fitted apart.

    :param are_plans: The values are runs of steps, so that the mean of two may be neither.
    """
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
            near = _nearby(places, chosen[batch], flat_targets[batch])
            found = (_fitted_to_one_way if are_plans else _fitted)(near, is_flag)
            values[batch], spread[batch] = ((a * scale).reshape(-1, *shape[1:]) for a in found)
    spread[np.isnan(spread)] = np.inf
    return Estimated(values, spread, distances)


def fitted_value(offsets: Floats, values: Floats, weights: Floats) -> Floats:
    """As `estimated` at one target, from trials at these offsets from it, the nearest first."""
    distances = np.sqrt(np.einsum("pf,pf->p", offsets, offsets))
    near = offsets, distances, weights, np.ones(len(weights)), values, np.zeros(values.shape)
    with np.errstate(over="ignore", invalid="ignore"):
        found = _fitted(_Nearby(*(each[None] for each in near)), np.zeros(values.shape[1], bool))
    value: Floats = found[0][0]
    return value


def plane(
    offsets: Floats, values: Floats, weights: Floats, damping: float
) -> tuple[Floats, Floats]:
    """The value at the offset 0 and the slopes of one weighted plane, or of a stack of them.

    Slopes are damped in directions that have less than the part `damping` of the variance.
    """
    parts = (weights / weights.sum(axis=-1, keepdims=True))[..., None, :]
    centre = parts @ offsets
    weighted = parts * (offsets - centre).swapaxes(-1, -2)
    inverse = _damped_inverse(product(weighted, offsets - centre), damping)
    slopes = inverse @ product(weighted, values)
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


def _enough(squares: Floats) -> _Indices:
    """The nearest trials, as many as surely hold the nearest places."""
    count = NEIGHBOURS
    while True:
        near = smallest(squares, count, np.inf)
        own = squares.take(near)
        if len(levels := np.unique(own)) >= NEIGHBOURS:
            return near.compress(own <= levels[NEIGHBOURS - 1])
        if len(near) < count:
            return near
        count = 8 * len(near)


def _pooled(trials: Trials, scale: Floats) -> _Places:
    """In an order that the points alone decide, so that ties fall alike on every backend."""
    columns, which = distinct(trials.columns)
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
    pairs, pair_of = distinct(place_of * len(trials.values) + trials.rows)
    place_of, rows = np.divmod(pairs, len(trials.values))
    summed = np.bincount(pair_of, shares)[:, None]
    values = trials.values[rows].reshape(len(rows), -1) / scale
    starts = place_of.searchsorted(np.arange(len(examples)))
    means = np.add.reduceat(summed * values, starts) / weights[:, None]
    scatter = np.add.reduceat(summed * np.square(values - means[place_of]), starts)
    return _Places(points[examples], ages, weights, variances, means, scatter)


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
) -> tuple[_Indices, Floats]:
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


def _nearby(places: _Places, chosen: _Indices, targets: Floats) -> _Nearby:
    offsets = places.points[chosen] - targets[:, None]
    distances = np.sqrt(np.einsum("tpf,tpf->tp", offsets, offsets))
    order = np.arange(len(chosen))[:, None], distances.argsort(axis=1, kind="stable")
    # A stray would set the scale of all others. The last true neighbour stands in, with no weight.
    is_near = distances[order] <= _STRAY * distances[order][:, distances.shape[1] // 2, None]
    lasts = np.minimum(np.arange(chosen.shape[1]), is_near.sum(axis=1, keepdims=True) - 1)
    order = order[0], order[1][order[0], lasts]
    chosen, distances = chosen[order], distances[order]
    vicinity = np.maximum(2 * distances[:, :1], _VICINITY * distances[:, -1:])
    ages = places.ages[chosen]
    newest = np.where(distances <= vicinity, ages, np.inf).min(axis=1, keepdims=True)
    fading = np.exp2((newest - ages).clip(-100, 0)) * is_near
    return _Nearby(
        offsets[order],
        distances,
        places.weights[chosen] * fading,
        places.variances[chosen],
        places.means[chosen],
        places.scatter[chosen] * fading[..., None],
    )


def _fitted_to_one_way(near: _Nearby, is_flag: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """Where the plans go two ways, only one counts. The value stays within their range."""
    kept = np.ones(near.weights.shape)
    for target, own in enumerate(map(_Nearby._make, zip(*near, strict=True))):
        weights = own.weights * closeness(np.square(own.distances)) ** 2 + _TINY
        offsets = _scaled(own.offsets[None])[0]
        expected = offsets @ plane(offsets, own.means, weights, 0.1)[1]
        same_way = one_way(own.offsets, own.means, expected, weights, np.arange(len(weights)))[0]
        if weights @ same_way < 0.9 * weights.sum() and not is_flag.all():
            kept[target] = same_way
    near = near._replace(weights=near.weights * kept, scatter=near.scatter * kept[..., None])
    value, spread = _fitted(near, is_flag)
    return value.clip(near.means.min(axis=1), near.means.max(axis=1)), spread


def _fitted(near: _Nearby, is_flag: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """The value at each target, and the standard deviation of a new trial round that.

    `is_flag` marks the numbers of a value that are only ever 0 or 1.
    """
    remoteness, found = _remoteness(near)[:, None], np.empty((2, *near.means[:, 0].shape))
    for own, offsets in _by_dimensions(_scaled(near.offsets)):
        alike = _Nearby(offsets, *(each[own] for each in near[1:]))
        found[:, own] = _fitted_alike(alike, remoteness[own], is_flag)
    return found[0], found[1]


def _by_dimensions(offsets: Floats) -> Iterator[tuple[_Indices, Floats]]:
    """Targets whose places vary in equally many directions, and their offsets along those.

    A number that never changes, or that repeats another, is no dimension.
    """
    shifts = offsets - offsets[:, :1]
    sizes = np.einsum("tpf,tpf->tf", shifts, shifts)
    varies = sizes > _FLAT**2 * sizes.max(axis=1, keepdims=True)
    counts = np.maximum(varies.sum(axis=1), 1)
    for count in np.unique(counts).tolist():
        own = np.flatnonzero(counts == count)
        columns = np.argsort(~varies[own], axis=1, kind="stable")[:, :count]
        kept = np.stack([offsets[t].take(at, axis=1) for t, at in zip(own, columns, strict=True)])
        if not _FEW_DIMENSIONS < count <= min(2 * _FEW_DIMENSIONS, offsets.shape[1] // 2):
            yield own, kept
            continue
        moved = kept - kept[:, :1]
        squares, axes = np.linalg.eigh(moved.swapaxes(1, 2) @ moved)
        is_flat = squares[:, -1 - _FEW_DIMENSIONS] < _FLAT**2 * squares[:, -1]
        for which, along in ((is_flat, kept @ axes[..., -_FEW_DIMENSIONS:]), (~is_flat, kept)):
            if which.any():
                yield own[which], along[which]


def _fitted_alike(
    near: _Nearby, remoteness: Floats, is_flag: NDArray[np.bool_]
) -> tuple[Floats, Floats]:
    base = near.means[:, 0]
    near = near._replace(means=near.means - base[:, None])
    variety, agreement = _variety(near), _AGREEMENT
    if near.offsets.shape[2] > _FEW_DIMENSIONS:
        near, agreement = _stretched(near, variety), _AGREEMENT_IN_MANY
    fits = _fits(near)
    values = fits.shares @ near.means
    covariance = (fits.shares * near.variances[:, None]) @ fits.shares.swapaxes(1, 2)

    is_enough = fits.freedom >= np.minimum(_FREEDOM, fits.freedom.max(axis=1, keepdims=True))
    judged = np.arange(len(base)), is_enough.argmax(axis=1)
    freedom = fits.freedom[judged][:, None]
    noise = fits.squared_residuals[judged] / (freedom + _TINY)
    of_flags = _noise_of_flags(
        base + fits.level[judged], np.einsum("tnn->tn", covariance)[judged][:, None]
    )
    noise = np.where(is_flag, of_flags, noise)
    trust = _trust(values, covariance, agreement**2 * noise)
    value = (trust * values).sum(axis=1)
    doubt = (trust * (covariance @ trust)).sum(axis=1)
    discord = (trust * np.square(values - value[:, None])).sum(axis=1)

    # A slope that is mostly noise must not carry the value far from the level of the evidence.
    excess = noise * doubt / (variety * (1 + np.minimum(remoteness, 1e6) ** 2) + _TINY)
    value = base + fits.level[judged] + (value - fits.level[judged]) / (1 + np.square(excess))

    # Few degrees of freedom understate the noise about as Student's t says, and none hide it.
    noise = np.where(freedom > 1e-9, noise * (1 + 2 / (freedom + _TINY)), np.inf)
    value = np.where(is_flag, value.clip(0, 1), value)
    noise = np.where(is_flag, _noise_of_flags(value, doubt), noise)
    # Evidence that never varies has only its size to say by how much it might.
    variety = np.where(variety > 0, variety, np.where(base == 0, 1, np.square(base)))
    return value, np.sqrt(noise * (1 + doubt) + discord + variety * np.square(remoteness))


def _fits(near: _Nearby) -> _Fits:
    offsets, slopes = near.offsets, near.offsets.shape[2]
    bends = slopes * (slopes + 1) // 2
    bends *= slopes <= _FEW_DIMENSIONS and offsets.shape[1] > slopes + bends + 1
    edges = _edges(near, min(slopes + bends + _SPARE_PLACES, _MOST_PLACES))[..., None]
    misfit = np.minimum(near.distances[:, None] / edges, 1e9) ** _FALL
    weights, variances = near.weights[:, None], near.variances[:, None]
    # More trials take noise out of a place's mean, but bring it no nearer.
    pull = weights / (1 + misfit * np.maximum(weights, 1))
    parts = pull / pull.sum(axis=2, keepdims=True)

    centre = parts @ offsets
    terms, target = offsets[:, None] - centre[:, :, None], -centre
    if bends:
        terms, target = _with_bends(terms, target, parts)
    weighted = (parts[..., None] * terms).swapaxes(2, 3)
    levers = product(terms, _damped_inverse(product(weighted, terms), _RIDGE))

    level = parts @ near.means
    deviations = near.means[:, None] - level[:, :, None]
    residuals = deviations - product(levers, product(weighted, deviations))
    leverage = parts * (1 + np.einsum("tnpf,tnpf->tnp", levers, terms))
    nearness = 1 / (1 + misfit)
    freedom = pull * variances * (1 - leverage) + nearness * weights * (1 - variances)
    return _Fits(
        parts * (1 + np.einsum("tnpf,tnf->tnp", levers, target)),
        level,
        np.einsum("tnp,tnpv->tnv", pull, np.square(residuals)) + nearness @ near.scatter,
        np.maximum(freedom.sum(axis=2), 0),
    )


def _scaled(offsets: Floats) -> Floats:
    """Free of units. Of very many dimensions, only those remain that the nearest places span."""
    shifts = offsets - offsets[:, :1]
    deviation = shifts.std(axis=1, keepdims=True)
    unit = deviation + _FLOOR * deviation.max(axis=2, keepdims=True)
    unit[unit == 0] = np.inf
    offsets = offsets / unit
    if offsets.shape[2] > BLOCK:
        offsets = product(offsets, np.linalg.qr(offsets[:, :BLOCK].swapaxes(1, 2))[0])
    return offsets


def _stretched(near: _Nearby, variety: Floats) -> _Nearby:
    """With distances half by the metric, and half by how far a rough plane has the value change.

    Whether a gripper is 2 cm or 8 cm above its object matters more than where on the table it is.
    """
    values = near.means / np.sqrt(variety + _TINY)[:, None]
    slopes = plane(near.offsets, values, np.minimum(near.weights, 1), _ROUGH_RIDGE)[1]
    changes = np.square(product(near.offsets, slopes)).sum(axis=2)
    halves = (changes, np.square(near.distances))
    distances = np.sqrt(sum(h / (h.mean(axis=1, keepdims=True) + _TINY) for h in halves))
    order = np.arange(len(distances))[:, None], distances.argsort(axis=1, kind="stable")
    return _Nearby(*(each[order] for each in near._replace(distances=distances)))


def _damped_inverse(moments: Floats, part: float) -> Floats:
    ridge = part * np.einsum("...ff->...", moments) + 1e-12
    damped = moments + ridge[..., None, None] * np.eye(moments.shape[-1])
    return np.linalg.inv(damped).astype(np.float64, copy=False)


def _edges(near: _Nearby, narrowest: int) -> Floats:
    """How far each neighbourhood reaches. Each holds twice the evidence of the one before."""
    sizes = narrowest * 2 ** np.arange((2 * NEIGHBOURS // narrowest).bit_length())
    # However often it was tried, one place shows no slope.
    held = np.minimum(near.weights, narrowest / 2).cumsum(axis=1)
    lasts = (held[:, None, :-1] < sizes[:, None]).sum(axis=2)
    edges: Floats = np.take_along_axis(near.distances, lasts, axis=1)
    edges[:, -1] *= 2
    return edges + _TINY


def _with_bends(terms: Floats, target: Floats, parts: Floats) -> tuple[Floats, Floats]:
    """Adds the products of each two terms. Beyond the places, the surface goes on straight."""
    one, other = np.nonzero(np.tri(terms.shape[3]))
    squared_size = np.einsum("tnp,tnpf,tnpf->tn", parts, terms, terms)[..., None] + _TINY
    factor = _BEND / np.sqrt(squared_size)
    bends = terms[..., one] * terms[..., other] * factor[..., None]
    mean = parts[:, :, None] @ bends
    beyond = np.maximum(np.square(target).sum(axis=2, keepdims=True) / (9 * squared_size), 1)
    at_target = target[..., one] * target[..., other] * factor / beyond - mean[:, :, 0]
    return np.concatenate([terms, bends - mean], axis=3), np.concatenate([target, at_target], 2)


def _trust(values: Floats, covariance: Floats, tolerance: Floats) -> Floats:
    """For each fit, the chance that it is the widest that agrees with all narrower ones."""
    own = np.einsum("tnn->tn", covariance)
    apart = np.maximum(own[:, :, None] + own[:, None] - 2 * covariance, 1e-9)
    gaps = np.square(values[:, :, None] - values[:, None]) * np.tri(own.shape[1])[..., None]
    allowed = apart[..., None] * tolerance[:, None, None] + _TINY
    holds = (1 / (1 + np.minimum(gaps / allowed, 1e9).max(axis=2) ** 4)).cumprod(axis=1)
    holds[:, :-1] -= holds[:, 1:].copy()
    trust: Floats = holds
    return trust


def _noise_of_flags(rate: Floats, doubt: Floats) -> Floats:
    """With one more of each outcome, as three successes do not make a fourth certain."""
    rate = (rate + doubt) / (1 + 2 * doubt)
    return rate * (1 - rate)


def _variety(near: _Nearby) -> Floats:
    """The variance of all the trials."""
    weights = near.weights[:, None]
    total = weights.sum(axis=2, keepdims=True)
    squares = weights @ np.square(near.means - weights @ near.means / total)
    variety: Floats = (squares[:, 0] + near.scatter.sum(axis=1)) / total[:, 0]
    return variety


def _remoteness(near: _Nearby) -> Floats:
    """How much further off the nearest place is than its own neighbours are, in their extent."""
    shifts = near.offsets - near.offsets[:, :1]
    squares = np.sort(np.einsum("tpf,tpf->tp", shifts, shifts), axis=1)
    gap = np.maximum(near.distances[:, 0] - np.sqrt(squares[:, :3][:, -1]), 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(gap > 0, gap / np.sqrt(squares.mean(axis=1) / 2), 0)
