import numpy as np
import pytest

from robotmem.core.points import parse_metric
from robotmem.search.space import (
    NO_ID,
    flat_reach,
    flattened,
    nearest_to_each,
    squared_between,
    squared_distances,
)
from tests.metrics import METRICS, distance

CLOUDS = {
    "spread out": lambda random, count: random.normal(0, 4, (7, count)),
    "with ties and zeros": lambda random, count: random.integers(-1, 2, (7, count)) * np.pi,
    "on a curve": lambda random, count: np.sin(np.outer(range(1, 8), random.random(count))) * 9,
}


@pytest.mark.parametrize("cloud", CLOUDS)
@pytest.mark.parametrize("name", METRICS)
def test_a_scan_and_the_tree_find_the_nearest_under_each_metric(name, cloud):
    random, metric = np.random.default_rng(0), parse_metric(METRICS[name])
    points, targets = CLOUDS[cloud](random, 1300), CLOUDS[cloud](random, 40).T
    targets = targets[targets[:, 3:].any(axis=1)]
    ids = np.arange(1, 1301)

    found, distances = nearest_to_each(ids, points, targets, 5, None, metric)

    for row, target in enumerate(targets[:12]):
        every = np.array([distance(p, target.tolist(), METRICS[name]) for p in points.T.tolist()])
        assert distances[row] == pytest.approx(np.sort(every)[:5], abs=1e-7)
        assert distances[row] == pytest.approx(every[found[row] - 1], abs=1e-7)
        _, scanned = nearest_to_each(ids, points, target[None], 5, None, metric)
        assert distances[row] == pytest.approx(scanned[0], abs=1e-12)


@pytest.mark.parametrize("name", METRICS)
def test_flattening_never_parts_points_and_keeps_the_distance_of_near_ones(name):
    random, metric = np.random.default_rng(0), parse_metric(METRICS[name])
    points, steps = random.normal(0, 4, (2, 7, 500))
    for others, least in ((steps, 0), (points + 1e-4 * steps, 0.999)):
        flat = np.square(flattened(points, metric) - flattened(others, metric)).sum(axis=0)
        ratio = flat / flat_reach(squared_between(points, others, metric), metric)
        assert least <= ratio.min() <= ratio.max() <= 1 + 1e-6


@pytest.mark.parametrize("scale", [-1, 1e-200, -1e200])
def test_any_multiple_of_a_quaternion_is_the_same_rotation(scale):
    quarter_turn = np.array([[0.0], [0], [1], [1]])
    metric = parse_metric({"quaternions": [[0, 1, 2, 3]]})
    squares = squared_distances(scale * quarter_turn, [0, 0, 0, 1], metric)
    assert np.sqrt(squares) == pytest.approx([np.pi / 2])


@pytest.mark.parametrize("targets", [1, 30])
def test_points_without_a_direction_are_near_nothing(targets):
    ids, metric = np.arange(1, 4), parse_metric("cosine")
    found, _ = nearest_to_each(ids, np.zeros((2, 3)), np.ones((targets, 2)), 2, None, metric)
    assert (found == NO_ID).all()
