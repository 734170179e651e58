import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def test_the_service_robot_answers_its_six_questions():
    example = Path(__file__).parents[1] / "examples" / "service_robot.py"
    lines = subprocess.check_output([sys.executable, example], text=True).splitlines()
    where, keys, shelf, changed, past, usual = (line.partition("?")[2].strip() for line in lines)
    assert (where, shelf, past) == ("red mug is at sink", "umbrella", "book is at desk")
    assert "gone from hall shelf" in keys
    assert "red mug is at sink" in changed
    assert keys in changed
    assert usual.startswith("kitchen table")
