import numpy as np
import pytest

from robotmem.search.space import NO_ID, nearest_to_each

# Whole numbers, so that distances are exact in any order of addition.
CLOUDS = {
    "spread out": lambda random: random.integers(10_000, size=(3, 5001)),
    "on a small grid": lambda random: random.integers(12, size=(3, 5001)),
    "in a few heaps": lambda random: random.integers(3, size=(1, 9001)),
    "all in one place": lambda random: np.ones((2, 3000)),
    "in many dimensions": lambda random: random.integers(50, size=(24, 3001)),
    "along a path": lambda random: random.integers(-9, 10, size=(7, 9001)).cumsum(axis=1),
    "with an outlier": lambda random: np.c_[random.integers(99, size=(2, 999)), [10**7, 0]],
    "in clusters far apart": lambda random: (
        random.integers(20, size=(8, 9001)) + 10**9 * random.integers(2, size=(1, 9001))
    ),
    "with ties in many dimensions": lambda random: random.integers(2, size=(16, 9001)),
    "very few": lambda random: random.integers(9, size=(3, 2)),
}


@pytest.mark.parametrize("n", [1, 3, 200])
@pytest.mark.parametrize("cloud", CLOUDS)
def test_many_targets_get_the_nearest_points_and_of_equals_the_newer(cloud, n):
    random = np.random.default_rng(0)
    points = CLOUDS[cloud](random).astype(float)
    ids = random.permutation(points.shape[1]) + 1
    shifts = random.integers(-2, 3, (60, len(points))) * random.choice([0, 1, 5000], (60, 1))
    targets = random.choice(points.T, 60) + shifts

    found, distances = nearest_to_each(ids, points, targets, n, None)

    for target, row, far in zip(targets, found, distances, strict=True):
        every = np.linalg.norm(points.T - target, axis=1)
        best = np.lexsort((-ids, every))[:n]
        assert row.tolist() == ids[best].tolist() + [NO_ID] * (n - len(best))
        assert far.tolist() == every[best].tolist() + [np.inf] * (n - len(best))


@pytest.mark.parametrize("scale", [1e-160, 1e-9, 1e100, 1e153])
def test_in_many_dimensions_a_batch_finds_what_each_target_finds_alone(scale):
    random = np.random.default_rng(0)
    points, targets = random.random((9, 6000)) * scale, random.random((40, 9)) * scale
    ids = np.arange(1, 6001)
    alone = [nearest_to_each(ids, points, target[None], 4, None)[0][0] for target in targets]
    assert np.array_equal(nearest_to_each(ids, points, targets, 4, None)[0], alone)


def test_targets_keep_their_rows_across_batches():
    points = np.random.default_rng(0).random((3, 5000))
    ids = np.arange(1, 5001)
    found, _ = nearest_to_each(ids, points, points.T, 1, None)
    assert found[:, 0].tolist() == ids.tolist()
