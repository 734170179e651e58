"""Each test is a user's project, run by pytest in a process of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

from robotmem import RobotMemory


@pytest.fixture
def run_pytest(tmp_path, monkeypatch):
    # This file also runs without conftest.py, under ROS 2 Humble's pytest.
    monkeypatch.setenv("ROBOTMEM_DB", str(tmp_path / "users-own.db"))

    def run(source, *options):
        (tmp_path / "test_user.py").write_text(dedent(source), "utf-8")
        command = [sys.executable, "-m", "pytest", "-q", "--strict-markers", *options]
        # LangGraph and zarr bring plugins of their own, which import pydantic and numpy.
        command += [
            "-p",
            "no:langsmith_plugin",
            "-p",
            "no:zarr",
            "--basetemp",
            str(tmp_path / "temp"),
        ]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    return run


@pytest.mark.slow
def test_every_way_to_the_default_store_leads_to_a_fresh_one_under_xdist(run_pytest):
    source = """
        import subprocess, sys, pytest, robotmem

        @pytest.mark.robot_memory(embedder=None)
        @pytest.mark.parametrize("again", range(3))
        def test_fresh(robot_memory, again):
            robotmem.learn("one")
            robotmem.RobotMemory(embedder=None).learn("two")
            script = "import robotmem; robotmem.RobotMemory(embedder=None).learn('three')"
            subprocess.run([sys.executable, "-c", script], check=True)
            assert robot_memory.count() == 3
    """
    assert "3 passed" in run_pytest(source, "-n", "2")
    assert not Path(os.environ["ROBOTMEM_DB"]).exists()


def test_a_test_that_undoes_its_patches_still_has_the_fresh_store(run_pytest):
    source = """
        import os, pytest, robotmem

        before = os.environ["ROBOTMEM_DB"]

        @pytest.mark.robot_memory(embedder=None)
        def test_undo(monkeypatch, robot_memory):
            monkeypatch.undo()
            robotmem.RobotMemory(embedder=None).learn("one")
            assert robot_memory.count() == 1

        def test_afterwards():
            assert os.environ["ROBOTMEM_DB"] == before
    """
    assert "2 passed" in run_pytest(source)
    assert not Path(os.environ["ROBOTMEM_DB"]).exists()


@pytest.mark.slow
def test_the_model_loads_once_and_the_former_default_comes_back(run_pytest):
    source = """
        import onnxruntime, pytest, robotmem

        own = robotmem.configure(":memory:", embedder=None)
        loads, load = [], onnxruntime.InferenceSession
        onnxruntime.InferenceSession = lambda *a, **k: loads.append(1) or load(*a, **k)

        @pytest.mark.parametrize("again", range(3))
        def test_hybrid(robot_memory, again):
            assert robotmem.learn("The mug slips")["has_embedding"]

        def test_afterwards():
            assert (len(loads), robotmem.default_memory(), own.count()) == (1, own, 0)
    """
    assert "4 passed" in run_pytest(source)


def test_a_copy_has_the_latest_writes_and_leaves_the_saved_store_alone(run_pytest, tmp_path):
    source = """
        import pytest, robotmem

        pytestmark = pytest.mark.robot_memory(copy_of="saved.db", embedder=None)

        @pytest.mark.parametrize("again", range(2))
        def test_copy(robot_memory, again):
            robotmem.learn("new")
            assert robot_memory.count() == 2

        @pytest.mark.robot_memory(copy_of=None, read_only=True)
        def test_the_nearest_marker_wins(robot_memory):
            assert robot_memory.count() == 0

        @pytest.mark.robot_memory(copy_of="typo.db")
        def test_missing(robot_memory): ...

        @pytest.mark.robot_memory("saved.db")
        def test_unnamed(robot_memory): ...
    """
    with RobotMemory(tmp_path / "saved.db", embedder=None) as saved:
        saved.learn("still in the write-ahead log")
        output = run_pytest(source)
        assert saved.count() == 1
    assert "3 passed, 2 errors" in output
    assert "typo.db, found no file" in output
    assert "expected copy_of=PATH" in output
    assert not (tmp_path / "typo.db").exists()


def test_loading_the_plugin_imports_nothing_heavy(run_pytest):
    source = """
        import sys

        def test_other_project():
            ours = {name for name in sys.modules if name.startswith("robotmem")}
            assert "robotmem.integrations.pytest_plugin" in ours
            assert "robotmem.api.memory" not in ours
            assert not {"numpy", "pydantic", "apsw", "onnxruntime"} & set(sys.modules)
    """
    assert "1 passed" in run_pytest(source)


@pytest.mark.slow
def test_the_tests_in_the_manual_pass(run_pytest):
    page = (Path(__file__).parents[2] / "docs" / "pytest.md").read_text("utf-8")
    source = "\n".join(re.findall(r"^```python\n(.*?)^```", page, re.S | re.M))
    assert f"{source.count('def test_')} passed" in run_pytest(source)
