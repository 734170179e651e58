import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import pytest

from robotmem import RobotMemory

pytest.importorskip("gymnasium_robotics", reason="needs the [sim] extra")

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples" / "fetch_slide.py"


def test_a_short_run_reports_every_control_and_draws_the_plot(tmp_path):
    options = ["--seeds", "1", "2", "--explore", "3", "--test", "1", "--json", "results/out.json"]
    subprocess.run([sys.executable, EXAMPLE, *options, "--workers", "1"], cwd=tmp_path, check=True)
    success = json.loads((tmp_path / "results" / "out.json").read_text("utf-8"))["success"]
    assert list(success) == ["memory", "trained", "none", "fixed", "random", "fit"]
    assert set(success.values()) <= {0, 0.5, 1}
    assert (tmp_path / "fetch_slide.png").read_bytes().startswith(b"\x89PNG")


def test_memory_beats_a_random_strike_and_learns_nothing_from_the_test(tmp_path):
    spec = importlib.util.spec_from_file_location("fetch_slide", EXAMPLE)
    example = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(example)
    db = tmp_path / "store.db"
    example.explore(db, 1, range(40))
    memory, none = (example.evaluate(db, 1, policy, 40, 12) for policy in ("memory", "none"))
    assert memory >= none + 0.2
    with RobotMemory(db, embedder=None) as store:
        assert (store.count({"$type": "fact"}), len(store.sessions())) == (40, 40)
