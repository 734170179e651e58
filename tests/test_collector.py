import gc
import os

import pytest

from robotmem import RobotMemory, ValidationError
from robotmem.collector import uncollected


@pytest.mark.parametrize("is_on", [True, False])
def test_large_results_leave_the_collector_as_they_found_it(is_on):
    (gc.enable if is_on else gc.disable)()
    try:
        with RobotMemory(":memory:", embedder=None) as memory:
            memory.learn("the cup is wet")
            assert memory.recall("*", 100_000)["total"] == len(memory.table()["id"]) == 1
            with pytest.raises(ValidationError):
                memory.recall("*", 100_000, min_similarity=0.5)
        assert gc.isenabled() is is_on
    finally:
        gc.enable()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_that_is_forked_during_a_pause_collects():
    with uncollected():
        if not (child := os.fork()):
            os._exit(not gc.isenabled())
        assert not gc.isenabled()
    assert os.waitpid(child, 0)[1] == 0
