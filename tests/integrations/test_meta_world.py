import json
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("metaworld", reason="needs the [sim] extra, and Python 3.11")

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples" / "meta_world.py"


def run(folder, *options):
    command = [sys.executable, EXAMPLE, *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_memory_reaches_new_goals_that_a_replay_misses(tmp_path):
    options = ["--seeds", "7", "--tasks", "reach-v3", "--test", "5", "--json", "results/out.json"]
    ran = run(tmp_path, *options)
    assert ran.returncode == 0, ran.stderr
    results = json.loads((tmp_path / "results" / "out.json").read_text("utf-8"))
    success = results["success"]
    assert list(success) == ["memory", "estimate", "network", "nearest", "replay", "script"]
    assert success["memory"] >= 0.8 > success["replay"]
    assert list(results["by_demonstrations"]["memory"]) == ["2", "5", "10"]
    assert "Seed 7, reach-v3: memory" in ran.stderr
    assert (tmp_path / "meta_world.png").read_bytes().startswith(b"\x89PNG")


def test_no_goal_can_be_both_demonstrated_and_tested(tmp_path):
    ran = run(tmp_path, "--demonstrations", "30", "--test", "21")
    assert (ran.returncode, "a sum up to 50" in ran.stderr) == (2, True)
