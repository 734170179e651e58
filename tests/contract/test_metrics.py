import math

import numpy as np
import pytest

from robotmem import ValidationError
from tests.metrics import METRICS, distance


@pytest.mark.parametrize("name", METRICS)
def test_nearest_and_a_spatial_sort_equal_a_brute_force_search(store, name):
    random, metric = np.random.default_rng(0), METRICS[name]
    points = [*random.normal(0, 3, (60, 7)).tolist(), [0] * 7]
    learned = store.learn_many({"insight": "pose", "context": {"at": point}} for point in points)
    places = {each["memory_id"]: point for each, point in zip(learned, points, strict=True)}
    store.wait_until_ready()
    targets = random.normal(0, 3, (20, 7)).tolist()

    found = store.nearest("at", targets, 61, metric=metric)

    for row, target in enumerate(targets):
        every = [(distance(point, target, metric), i) for i, point in places.items()]
        far, ids = zip(*sorted(pair for pair in every if not math.isnan(pair[0])), strict=True)
        assert found["ids"][row].tolist() == [*ids, -1][:61]
        assert found["distances"][row, : len(ids)] == pytest.approx(far)
        limit = (far[4] + far[5]) / 2
        sort = {"field": "at", "target": target, "metric": metric, "max_distance": limit}
        recalled = store.recall(n=9, spatial_sort=sort)["memories"]
        assert [memory["id"] for memory in recalled] == list(ids[:5])
        assert [memory["_spatial_distance"] for memory in recalled] == pytest.approx(far[:5])


@pytest.mark.any_store
@pytest.mark.parametrize(
    ("metric", "cause"),
    [
        ("manhattan", '"euclidean", "cosine", or a dict'),
        (math.dist, '"euclidean", "cosine", or a dict'),
        ({"angle": [2]}, "only .* found 'angle'"),
        ({"weights": [1, 1]}, "each of a target's 5 numbers, found 2"),
        ({"weights": [1, 1, 1, 1, -1]}, "finite numbers from 0"),
        ({"weights": ["1"] * 5}, "finite numbers from 0"),
        ({"weights": [0] * 5}, "at least one above 0"),
        ({"angles": 2}, "a list of places"),
        ({"angles": [0.5]}, "a list of places"),
        ({"angles": [5]}, "from 0 to 4, as in a target, found 5"),
        ({"quaternions": [1, 2, 3, 4]}, "lists of four places"),
        ({"quaternions": [[1, 2, 3, 4], [0]]}, "lists of four places"),
        ({"angles": [1], "quaternions": [[1, 2, 3, 4]]}, "each place once"),
        ({"weights": [1, 1, 1, 1, 2], "quaternions": [[1, 2, 3, 4]]}, "the same for all four"),
        ({"quaternions": [[1, 2, 3, 4]]}, "a rotation .* found zeros"),
        ("cosine", "a direction, found zeros"),
    ],
)
def test_a_bad_metric_is_refused_with_its_cause(memory, metric, cause):
    with pytest.raises(ValidationError, match=f"metric.*{cause}"):
        memory.nearest("at", [[0] * 5], metric=metric)
    with pytest.raises(ValidationError, match="metric"):
        memory.recall(spatial_sort={"field": "at", "target": [0] * 5, "metric": metric})
