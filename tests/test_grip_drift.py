import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def test_recent_evidence_recovers_from_wear_and_the_top_hit_does_not():
    example = Path(__file__).parents[1] / "examples" / "grip_drift.py"
    found = json.loads(subprocess.check_output([sys.executable, example, "--seeds", "2", "--json"]))
    assert min(found["recent evidence"].values()) >= 0.8
    assert found["top hit of a recall"]["after"] < 0.5
