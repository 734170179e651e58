"""A policy in the same process keeps the threads that it was given."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

pytestmark = pytest.mark.slow

SCRIPT = """
import numpy, threadpoolctl, torch

def counts():
    pools = threadpoolctl.threadpool_info()
    return {"torch": torch.get_num_threads()} | {p["filepath"]: p["num_threads"] for p in pools}

torch.set_num_threads(3)
threadpoolctl.threadpool_limits(3)
before = counts()
assert any(pool["user_api"] == "openmp" for pool in threadpoolctl.threadpool_info())

from robotmem import RobotMemory

for index in (True, False):
    with RobotMemory(":memory:", index=index) as memory:
        for place, thing in enumerate(["mug", "cup", "bowl"]):
            memory.learn(f"The {thing} slips", {"at": [place, 0]})
        memory.wait_until_ready()
        assert memory.recall("a slippery glass")["mode"] == "hybrid"
        memory.nearest("at", numpy.zeros((100, 2)))
        memory.estimate("at", [0.5, 0], ["at"])
assert before.items() <= counts().items(), (before, counts())
"""


@pytest.mark.skipif(not find_spec("torch"), reason="needs torch, of the [sb3] extra")
def test_a_recall_leaves_the_thread_counts_of_torch_openmp_and_blas_alone():
    ran = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
