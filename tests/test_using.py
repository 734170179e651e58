import asyncio
import contextvars
import multiprocessing
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext

import pytest

import robotmem
from robotmem import RobotMemory, StorageError, default_memory, using
from robotmem.api import functions


@pytest.fixture
def stores(tmp_path, monkeypatch):
    """The default store, and two others."""
    monkeypatch.setattr(functions, "_program", functions._Program())
    with (
        robotmem.configure(tmp_path / "usual.db", embedder=None) as usual,
        RobotMemory(tmp_path / "a.db", embedder=None) as a,
        RobotMemory(tmp_path / "b.db", embedder=None) as b,
    ):
        yield usual, a, b
        assert default_memory() is usual


def texts(memory):
    return [found["content"] for found in memory.recall("*")["memories"]]


def test_each_task_writes_to_its_own_store_and_one_without_a_block_to_the_default(stores):
    usual, a, b = stores

    async def learn(text, pause):
        await asyncio.sleep(pause)
        robotmem.learn(text)

    async def learn_in(memory, text, pause):
        with using(memory):
            await learn(text, pause)
            assert await asyncio.to_thread(default_memory) is memory

    async def together():
        await asyncio.gather(learn_in(a, "a", 0.01), learn_in(b, "b", 0.02), learn("usual", 0))

    asyncio.run(together())
    assert (texts(usual), texts(a), texts(b)) == (["usual"], ["a"], ["b"])


def test_a_task_keeps_the_block_that_started_it(stores):
    async def ask():
        return default_memory()

    async def start_and_leave():
        with using(stores[1]):
            task = asyncio.create_task(ask())
        return await task

    assert asyncio.run(start_and_leave()) is stores[1]


def test_blocks_overlap_in_threads_and_leave_other_threads_alone(stores):
    usual, a, b = stores
    step = threading.Barrier(3, timeout=60)

    def first():
        with using(a):
            step.wait()
            seen = default_memory()
            step.wait()
        step.wait()
        return seen

    def second():
        with using(b):
            for _ in range(3):
                step.wait()
            return default_memory()

    with ThreadPoolExecutor(2) as pool:
        results = pool.submit(first), pool.submit(second)
        step.wait()
        assert default_memory() is usual
        step.wait()
        step.wait()
    assert [result.result() for result in results] == [a, b]


def test_a_new_thread_and_an_older_worker_find_the_only_store_with_blocks(stores):
    usual, a, _ = stores
    start = threading.Thread.start
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(default_memory).result() is usual
        for _ in range(2):
            with using(a):
                assert start_waiting(default_memory)() is a
                assert pool.submit(default_memory).result() is a
    assert threading.Thread.start is start


def start_waiting(work):
    """Returns a function that lets a new thread do `work`, and gives the outcome."""
    go, outcome = threading.Event(), Future()

    def run():
        go.wait(60)
        try:
            outcome.set_result(work())
        except StorageError as error:
            outcome.set_exception(error)

    threading.Thread(target=run).start()
    return lambda: go.set() or outcome.result(60)


def test_a_thread_keeps_the_block_that_started_it_until_another_store_has_one(stores):
    _, a, b = stores
    with using(a):
        alone, amid_another, after_another = (start_waiting(default_memory) for _ in range(3))
        parent = start_waiting(lambda: start_waiting(default_memory)())
    assert alone() is a
    with pytest.raises(StorageError, match="block that has ended"):
        parent()
    with using(b), pytest.raises(StorageError, match="several stores"):
        amid_another()
    with pytest.raises(StorageError, match="several stores"):
        after_another()


def test_a_thread_that_outlives_its_store_does_not_fall_back(stores):
    with RobotMemory(":memory:", embedder=None) as memory, using(memory):
        finish = start_waiting(lambda: robotmem.learn("too late"))
    with pytest.raises(StorageError, match="closed"):
        finish()
    assert stores[0].count() == 0


@pytest.mark.parametrize("is_older", [False, True])
@pytest.mark.parametrize("meanwhile", ["nothing", "another block", "a job with a block"])
def test_a_job_that_outlives_its_block_goes_to_no_other_store(stores, is_older, meanwhile):
    _, alice, bob = stores
    go = threading.Event()

    def work_for_bob():
        with using(bob):
            go.wait(60)

    with ThreadPoolExecutor(1) as pool:
        if is_older:
            pool.submit(int).result()
        with using(alice):
            pool.submit(work_for_bob if meanwhile == "a job with a block" else go.wait)
            job = pool.submit(robotmem.learn, "whose?")
            told = pool.submit(contextvars.copy_context().run, robotmem.learn, "Alice's")
        with using(bob) if meanwhile == "another block" else nullcontext():
            go.set()
            with pytest.raises(StorageError, match="Cannot tell which store"):
                job.result()
            told.result()
    assert [texts(store) for store in stores] == [[], ["Alice's"], []]


def test_threads_get_the_default_after_a_block_that_no_thread_outlived(stores, monkeypatch):
    with monkeypatch.context() as patch:  # Other tests may have left threads.
        patch.setattr(threading, "enumerate", lambda: [threading.main_thread()])
        with using(stores[1]):
            pass
    assert start_waiting(default_memory)() is stores[0]


def test_the_threads_of_test_after_test_find_its_store(stores):
    usual, a, b = stores
    with ThreadPoolExecutor(1) as pool:
        for store, other in [(a, b), (b, a)]:
            with functions.as_default(store):
                assert pool.submit(default_memory).result() is store
                assert start_waiting(default_memory)() is store
                left_running = start_waiting(default_memory)
                with using(other):
                    assert pool.submit(default_memory).result() is other
            assert left_running() is store
        assert pool.submit(default_memory).result() is usual


def test_a_context_from_before_a_fixtures_block_follows_it(stores):
    runner = contextvars.copy_context()
    with using(stores[1]):
        assert runner.run(default_memory) is stores[1]


def test_a_worker_between_two_blocks_does_not_guess(stores):
    async def hand_over(memory, both_open):
        with using(memory):
            await both_open.wait()
            with ThreadPoolExecutor(1) as pool, pytest.raises(StorageError, match="several stores"):
                pool.submit(robotmem.learn, "whose?").result()

    async def together():
        both_open = asyncio.Event()
        task = asyncio.create_task(hand_over(stores[1], both_open))

        async def other():
            with using(stores[2]):
                both_open.set()
                await task

        await asyncio.create_task(other())

    asyncio.run(together())
    assert [store.count() for store in stores] == [0, 0, 0]


def test_configure_inside_a_block_lasts_until_it_ends(stores):
    with using(stores[1]), robotmem.configure(":memory:", embedder=None) as other:
        assert default_memory() is other
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(default_memory).result() is other


def test_blocks_that_end_out_of_turn_leave_the_default(stores):
    first, second = using(stores[1]), using(stores[2])
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert default_memory() is stores[2]
    second.__exit__(None, None, None)
    assert default_memory() is stores[0]


def learn_here_and_in_a_thread():
    robotmem.learn("the door sticks")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(contextvars.copy_context().run, robotmem.learn, "the mug slips").result()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_keeps_its_block_and_not_those_of_other_threads(stores):
    _, a, b = stores
    step = threading.Barrier(2, timeout=60)

    def stay_in_a_block():
        with using(b):
            step.wait()
            step.wait()

    with ThreadPoolExecutor(1) as pool, using(a):
        pool.submit(stay_in_a_block)
        step.wait()
        child = multiprocessing.get_context("fork").Process(target=learn_here_and_in_a_thread)
        child.start()
        child.join(60)
        step.wait()
    assert [store.count() for store in stores] == [0, 2, 0]
