import asyncio
import contextvars
import multiprocessing
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

import robotmem
from robotmem import RobotMemory, StorageError, api, default_memory, using


@pytest.fixture
def stores(tmp_path, monkeypatch):
    """The default store, and two others."""
    monkeypatch.setattr(api._everywhere, "store", None)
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
            seen = [default_memory()]
            step.wait()
        seen.append(default_memory())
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
    assert [result.result() for result in results] == [[a, usual], b]


def test_a_new_thread_and_an_older_worker_follow_the_innermost_block(stores):
    usual, a, b = stores
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(default_memory).result() is usual
        with using(a):
            thread = threading.Thread(target=robotmem.learn, args=("from a thread",))
            thread.start()
            thread.join()
            with using(b):
                assert pool.submit(default_memory).result() is b
            assert pool.submit(default_memory).result() is a
        assert pool.submit(default_memory).result() is usual
    assert texts(a) == ["from a thread"]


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


def test_a_thread_and_those_it_starts_keep_the_block_that_started_it(stores):
    _, a, b = stores
    with using(a):
        alone, amid_another = start_waiting(default_memory), start_waiting(default_memory)
        parent = start_waiting(lambda: start_waiting(default_memory)())
    assert alone() is a
    assert parent() is a
    with using(b):
        assert amid_another() is a


def test_a_thread_that_outlives_its_store_does_not_fall_back(stores):
    with RobotMemory(":memory:", embedder=None) as memory, using(memory):
        finish = start_waiting(lambda: robotmem.learn("too late"))
    with pytest.raises(StorageError, match="closed"):
        finish()
    assert stores[0].count() == 0


def test_a_thread_started_beside_a_tasks_block_does_not_keep_it(stores):
    async def stay():
        with using(stores[1]):
            await asyncio.sleep(0)

    async def beside():
        return start_waiting(default_memory)

    async def together():
        return await asyncio.gather(stay(), beside())

    assert asyncio.run(together())[1]() is stores[0]


def test_workers_that_began_in_a_block_serve_later_work(stores):
    usual, a, b = stores
    with using(a):
        executor, pool = ThreadPoolExecutor(1), ThreadPool(1)
        assert executor.submit(default_memory).result() is a
    with executor, pool:
        assert executor.submit(default_memory).result() is pool.apply(default_memory) is usual
        with using(b):
            assert executor.submit(default_memory).result() is pool.apply(default_memory) is b


def test_a_context_from_before_a_fixtures_block_follows_it(stores):
    runner = contextvars.copy_context()
    with using(stores[1]):
        assert runner.run(default_memory) is stores[1]


def test_a_worker_between_two_blocks_does_not_guess(stores):
    async def hand_over(memory, both_open):
        with using(memory):
            await both_open.wait()
            with ThreadPoolExecutor(1) as pool, pytest.raises(StorageError, match="found 2"):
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
        pool.submit(robotmem.learn, "the mug slips").result()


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
