import numpy as np
import pytest

from robotmem.core.vectors import cosines, inverse_norms


@pytest.mark.parametrize("dimension", [3, 384, 1024, 1100, 4096])
def test_products_are_exact_even_of_the_largest_numbers(dimension):
    vectors = np.random.default_rng(0).integers(124, 128, (50, dimension)).astype(np.int8)
    vectors[1] = -128
    query, whole = vectors[0], vectors.astype(np.int64)
    scales = 1 / np.sqrt((whole * whole).sum(axis=1))
    assert inverse_norms(vectors).tolist() == scales.tolist()
    assert inverse_norms(query) == scales[0]
    assert cosines(vectors, query).tolist() == (whole @ whole[0] * scales * scales[0]).tolist()
