"""What the evidence round a target says of the value there: locally weighted regression.

Surfaces are fitted over ever wider neighbourhoods. A wider one averages more noise away, and is
trusted for as long as it agrees with the narrower ones to within that noise (Lepski's method).

Axes are `t` for targets, `n` for neighbourhoods, `p` for places, `f` for the terms of a surface
and `v` for the numbers of a value, in that order.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotmem.search.evidence import Floats
from robotmem.search.products import BLOCK, product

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
_TINY = 1e-150


class Nearby(NamedTuple):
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


def fitted(near: Nearby, is_flag: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """The value at each target, and the standard deviation of a new trial round that.

    `is_flag` marks the numbers of a value that are only ever 0 or 1.
    """
    base = near.means[:, 0]
    near = near._replace(means=near.means - base[:, None])
    variety, remoteness = _variety(near), _remoteness(near)[:, None]
    near = near._replace(offsets=_scaled(near.offsets))
    agreement, dimensions = _AGREEMENT, near.offsets.shape[2]
    if dimensions > _FEW_DIMENSIONS:
        # A state has many numbers that never change. They would add nothing but time.
        near = near._replace(offsets=near.offsets.compress(near.offsets.any(axis=(0, 1)), axis=2))
        near, agreement = _stretched(near, variety), _AGREEMENT_IN_MANY
    fits = _fits(near, dimensions)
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


def _fits(near: Nearby, slopes: int) -> _Fits:
    offsets = near.offsets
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
    closeness = 1 / (1 + misfit)
    freedom = pull * variances * (1 - leverage) + closeness * weights * (1 - variances)
    return _Fits(
        parts * (1 + np.einsum("tnpf,tnf->tnp", levers, target)),
        level,
        np.einsum("tnp,tnpv->tnv", pull, np.square(residuals)) + closeness @ near.scatter,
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


def _stretched(near: Nearby, variety: Floats) -> Nearby:
    """With distances half by the metric, and half by how far a rough plane has the value change.

    Whether a gripper is 2 cm or 8 cm above its object matters more than where on the table it is.
    """
    parts = np.minimum(near.weights, 1)[:, None]
    parts /= parts.sum(axis=2, keepdims=True)
    terms = near.offsets - np.einsum("tnp,tpf->tnf", parts, near.offsets)
    weighted = parts * terms.swapaxes(1, 2)
    pulls = product(weighted, near.means / np.sqrt(variety + _TINY)[:, None])
    slopes = _damped_inverse(product(weighted, terms), _ROUGH_RIDGE) @ pulls
    changes = np.square(product(near.offsets, slopes)).sum(axis=2)
    halves = (changes, np.square(near.distances))
    distances = np.sqrt(sum(h / (h.mean(axis=1, keepdims=True) + _TINY) for h in halves))
    order = np.arange(len(distances))[:, None], distances.argsort(axis=1, kind="stable")
    return Nearby(*(each[order] for each in near._replace(distances=distances)))


def _damped_inverse(moments: Floats, part: float) -> Floats:
    ridge = part * np.einsum("...ff->...", moments) + 1e-12
    damped = moments + ridge[..., None, None] * np.eye(moments.shape[-1])
    return np.linalg.inv(damped).astype(np.float64, copy=False)


def _edges(near: Nearby, narrowest: int) -> Floats:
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


def _variety(near: Nearby) -> Floats:
    """The variance of all the trials."""
    weights = near.weights[:, None]
    total = weights.sum(axis=2, keepdims=True)
    squares = weights @ np.square(near.means - weights @ near.means / total)
    variety: Floats = (squares[:, 0] + near.scatter.sum(axis=1)) / total[:, 0]
    return variety


def _remoteness(near: Nearby) -> Floats:
    """How much further off the nearest place is than its own neighbours are, in their extent."""
    shifts = near.offsets - near.offsets[:, :1]
    squares = np.sort(np.einsum("tpf,tpf->tp", shifts, shifts), axis=1)
    gap = np.maximum(near.distances[:, 0] - np.sqrt(squares[:, :3][:, -1]), 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(gap > 0, gap / np.sqrt(squares.mean(axis=1) / 2), 0)
