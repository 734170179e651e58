import runpy
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "ask_for_help.py"))


def test_corrections_where_the_monitor_asks_raise_success():
    success, corrections = EXAMPLE["run"](0, rounds=2)
    assert 0 < sum(corrections) <= 2 * EXAMPLE["SHIFT"]
    assert success[-1] > success[0] + 0.1
    control, as_many = EXAMPLE["run"](0, corrections, rounds=2)
    assert (control[0], as_many) == (success[0], corrections)
