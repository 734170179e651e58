import numpy as np
import pytest

from robotmem.index import bitplanes


@pytest.mark.parametrize("count", [1, 7, 100, 500])
def test_the_highest_rows_come_with_all_that_tie(count):
    random = np.random.default_rng(0)
    numbers, among = random.binomial(63, 0.5, 5000), random.random(5000) < 0.6
    digits = bitplanes.pack(numbers >> np.arange(6)[:, None] & 1 == 1)
    best, last = bitplanes.highest(digits, bitplanes.pack(among), count)
    enough = np.sort((numbers * among).reshape(-1, 8).max(axis=1))[-count]
    assert last == enough <= np.sort(numbers[among])[-count]
    assert bitplanes.rows_of(best).tolist() == np.flatnonzero(among & (numbers >= last)).tolist()
