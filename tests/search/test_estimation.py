import numpy as np
import pytest

from robotmem.core.points import parse_metric
from robotmem.search.estimation import Estimator, Trials

pytestmark = pytest.mark.filterwarnings("error")


def estimate(points, values, targets, ages=None, metric=None):
    points, targets = (np.array(each, float).reshape(len(each), -1) for each in (points, targets))
    trials = Trials.of(points.T, np.array(values, float), ages)
    return Estimator(trials, parse_metric(metric), False, targets)(targets)


def wave(points):
    return np.sin(6 * points[:, 0]) * np.cos(4 * points[:, 1:].sum(axis=1))


# A function, its dimensions and trials, and the noise at a point.
NOISY = {
    "a wave": (wave, 1, 300, lambda points: 0.2),
    "a wave, densely": (wave, 1, 5000, lambda points: 0.2),
    "noise that grows": (wave, 1, 1000, lambda points: 0.02 + points[:, 0]),
    "a surface": (wave, 2, 600, lambda points: 0.1),
    "a plane in 8 dimensions": (lambda points: points.sum(axis=1), 8, 500, lambda points: 0.2),
}


@pytest.mark.parametrize("case", NOISY)
def test_noise_is_averaged_away_and_the_spread_is_that_of_a_new_trial(case):
    truth, dimension, count, noise = NOISY[case]
    random = np.random.default_rng(1)
    points, targets = random.random((count, dimension)), random.random((1000, dimension))
    old, new = (truth(p) + noise(p) * random.normal(size=len(p)) for p in (points, targets))

    found = estimate(points, old, targets)

    assert np.abs((found.values - truth(targets)) / noise(targets)).mean() < 0.4
    misses = np.abs(new - found.values) / found.spread
    assert 0.62 < (misses < 1).mean() < 0.78
    assert 0.92 < (misses < 2).mean() < 0.99


def test_successes_and_failures_give_a_rate_between_0_and_1():
    random = np.random.default_rng(0)
    forces = random.uniform(3, 25, 1000)
    held = random.random(1000) < np.where(abs(forces - 15) < 3, 0.9, 0)
    found = estimate(forces, held, [15, 6, *range(-50, 80)])
    assert found.values[:2] == pytest.approx([0.9, 0], abs=0.08)
    assert found.spread[0] == pytest.approx(0.3, abs=0.1)
    assert 0 <= found.values.min() <= found.values.max() <= 1
    assert found.spread.min() > 0


@pytest.mark.parametrize(("slope", "noise"), [(2, 0.1), (2, 0), (0, 0.1), (0, 0)])
def test_the_spread_grows_away_from_the_evidence(slope, noise):
    random = np.random.default_rng(0)
    points = random.random(100)
    values = 5 + slope * points + noise * random.normal(size=100)
    found = estimate(points, values, [0.5, 1.3, 2, 5, 50])
    assert (np.diff(found.spread) > 0).all()
    assert found.spread[3] > 10 * found.spread[0]
    assert found.distances[-1] == 50 - points.max()


@pytest.mark.parametrize("dimension", [1, 3, 39, 200])
def test_a_linear_law_is_found_in_any_number_of_dimensions(dimension):
    random = np.random.default_rng(0)
    causes = random.normal(size=(320, 3))[:, : min(dimension, 3)]
    points = causes @ random.normal(size=(causes.shape[1], dimension))
    values = np.stack([causes.sum(axis=1), 7 - causes[:, 0]], axis=1)
    found = estimate(points[20:], values[20:], points[:20])
    assert found.values == pytest.approx(values[:20], abs=0.05)


def test_two_trials_give_a_line_and_one_gives_no_spread():
    assert estimate([0, 10], [3, 5], [2.5]).values == pytest.approx([3.5], abs=0.01)
    found = estimate([4], [7], [4, 9])
    assert (found.values.tolist(), found.spread.tolist()) == ([7, 7], [np.inf, np.inf])


def test_one_place_of_many_numbers_gives_its_mean():
    assert estimate(np.ones((2, 9)), [3, 5], np.eye(9)).values.tolist() == [4] * 9


def test_a_place_that_was_often_tried_speaks_for_itself_and_hides_no_other():
    forces = np.repeat([10, 11, 12, 13], 1000)
    held = np.arange(4000) % 10 < np.where(forces == 12, 9, 1)
    found = estimate(forces, held, [11, 12, 11.5])
    assert found.values[:2] == pytest.approx([0.1, 0.9], abs=0.01)
    assert 0.3 < found.values[2] < 0.7


def test_a_few_recent_trials_outweigh_a_crowd_of_old_ones():
    points = np.r_[np.linspace(0, 1, 5000), np.linspace(0, 1, 12)]
    ages = np.r_[np.full(5000, 40.0), np.zeros(12)]
    found = estimate(points, points + 5 * (ages == 0), [0.32, 0.5], ages)
    assert found.values == pytest.approx([5.32, 5.5], abs=0.02)


def test_a_place_far_from_all_recent_trials_keeps_its_old_value():
    found = estimate([0, 0, 10, 10], [3, 3, 8, 8], [0, 10], np.array([5000.0, 5001, 0, 1]))
    assert found.values == pytest.approx([3, 8], abs=0.05)


@pytest.mark.parametrize("aged", [False, True])
def test_neither_other_targets_nor_the_order_of_trials_change_an_estimate(aged):
    random = np.random.default_rng(0)
    points, values = random.integers(40, size=(3000, 2)), random.normal(size=3000)
    ages, order = random.uniform(0, 12, 3000), random.permutation(3000)
    targets = random.integers(40, size=(30, 2))
    together = estimate(points, values, targets, ages if aged else None)
    for row in range(5):
        alone = estimate(
            points[order], values[order], targets[[row]], ages[order] if aged else None
        )
        assert np.ravel(alone) == pytest.approx(np.array(together)[:, row])


@pytest.mark.parametrize(("length", "size"), [(1e-9, 1e300), (1e12, 1e-200)])
def test_units_do_not_matter(length, size):
    random = np.random.default_rng(0)
    points, values, targets = random.random((99, 2)), random.random(99), random.random((5, 2))
    plain = estimate(points, values, targets)
    scaled = estimate(points * length, values * size, targets * length)
    assert scaled.values / size == pytest.approx(plain.values)
    assert scaled.spread / size == pytest.approx(plain.spread)


def test_evidence_reaches_across_the_seam_of_an_angle_and_the_sign_of_a_quaternion():
    angles = np.linspace(-3.1, 0, 40)
    found = estimate(angles, np.cos(angles), [3.14], metric={"angles": [0]})
    assert (found.values[0], found.distances[0]) == pytest.approx((-1, 0.043), abs=0.01)
    turns = np.stack([0 * angles, 0 * angles, np.sin(angles / 2), np.cos(angles / 2)], axis=1)
    target = [0, 0, 3 * np.sin(0.5), -3 * np.cos(0.5)]
    found = estimate(turns, angles, [target], metric={"quaternions": [[0, 1, 2, 3]]})
    assert found.values == pytest.approx([-1], abs=0.01)


@pytest.mark.parametrize(
    ("extra", "tolerance"),
    [
        (lambda points: np.full((len(points), 1), 7.0), 1e-9),
        (lambda points: np.zeros((len(points), 30)), 1e-9),
        (lambda points: 1.7e9 + np.zeros((len(points), 1)), 1e-9),
        (lambda points: 3 + 1e-9 * np.sin(99 * points[:, :1]), 1e-6),
        (lambda points: 0.1 * points[:, :1], 0.02),
    ],
    ids=["constant", "many", "large", "jittering", "repeated"],
)
def test_a_coordinate_that_says_nothing_changes_nothing(extra, tolerance):
    random = np.random.default_rng(0)
    points, targets = random.random((40, 4)), random.random((100, 4))
    bowl = np.square(points - 0.5).sum(axis=1)
    wider = estimate(np.c_[points, extra(points)], bowl, np.c_[targets, extra(targets)])
    assert np.abs(wider.values - estimate(points, bowl, targets).values).mean() < tolerance


@pytest.mark.parametrize("count", [30, 200, 2000])
@pytest.mark.parametrize(
    "glitches", [[[1e9, 1e9]], [[0.5, -1e9]], [[999, 0], [0, 1e30], [-1e4, 1]]]
)
def test_glitches_far_from_all_other_points_change_nothing(count, glitches):
    random = np.random.default_rng(0)
    points, targets = random.random((count, 2)), random.random((50, 2))
    values, truth = (np.square(each).sum(axis=1) for each in (points, targets))
    clean = estimate(points, values, targets)
    found = estimate(np.r_[points, glitches], np.r_[values, [1e9] * len(glitches)], targets)
    assert np.abs(found.values - truth).mean() < 1.2 * np.abs(clean.values - truth).mean()
    assert found.spread.mean() < 1.2 * clean.spread.mean()
