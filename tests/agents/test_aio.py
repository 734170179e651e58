import asyncio
import inspect
import threading

import pytest

import robotmem
from robotmem import NotFoundError, RobotMemory
from tests.doubles import Clock


class Gate(Clock):
    """Once shut, it holds each call of the store until the event loop lets it go on."""

    def __init__(self):
        super().__init__()
        self.reached, self.open = threading.Event(), threading.Event()
        self.open.set()

    def __call__(self):
        self.reached.set()
        assert self.open.wait(60), "the event loop was blocked"
        return super().__call__()

    def shut(self):
        self.open.clear()
        self.reached.clear()


def test_every_call_has_an_awaitable_form_with_its_signature(open_memory):
    memory = open_memory()
    for name, _ in inspect.getmembers(RobotMemory, inspect.isfunction):
        if not name.startswith("_"):
            call = getattr(memory.aio, name)
            assert inspect.signature(call) == inspect.signature(getattr(memory, name))
            assert inspect.iscoroutinefunction(call) or name in ("session", "recorder")


def test_calls_run_together_and_raise_as_usual(open_memory):
    async def main(aio):
        await asyncio.gather(*(asyncio.create_task(aio.learn(f"Belt {i} jams")) for i in range(8)))
        with pytest.raises(NotFoundError):
            await aio.get(99)
        async with aio.recorder() as recorder, recorder.session() as episode:
            await episode.learn("Mugs slip")
        return await aio.count()

    assert asyncio.run(main(open_memory().aio)) == 9


def test_an_episode_starts_and_ends_without_blocking_the_loop(open_memory):
    gate = Gate()
    memory = open_memory(clock=gate)

    def pass_when_the_loop_runs():
        gate.shut()
        asyncio.get_running_loop().call_soon(gate.open.set)

    async def main():
        pass_when_the_loop_runs()
        async with memory.aio.session({"task": "pour"}) as episode:
            await episode.learn("Mugs slip")
            assert (await episode.recall("mugs"))["total"] == 1
            episode.outcome_score = 0.5
            pass_when_the_loop_runs()
        return episode.result

    ended = asyncio.run(main())
    assert (ended["outcome_score"], ended["summary"]["memory_count"]) == (0.5, 1)


@pytest.mark.parametrize("while_starting", [True, False])
def test_a_cancelled_task_leaves_no_session_open(open_memory, while_starting):
    gate = Gate()
    memory = open_memory(clock=gate)

    async def main():
        inside = asyncio.Event()

        async def work():
            async with memory.aio.session():
                inside.set()
                await asyncio.Event().wait()

        if while_starting:
            gate.shut()
        task = asyncio.create_task(work())
        await (asyncio.to_thread(gate.reached.wait) if while_starting else inside.wait())
        task.cancel()
        gate.open.set()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert [session["status"] for session in memory.sessions()] == ["ended"]


def test_a_call_stays_in_its_tasks_using_block(open_memory, new_db):
    def lessons():
        yield {"insight": f"In {robotmem.default_memory().collection}"}

    async def work(memory):
        with robotmem.using(memory):
            await asyncio.sleep(0)
            await memory.aio.learn_many(lessons())
        return (await memory.aio.get(1))["content"]

    async def main():
        return await asyncio.gather(*(work(open_memory(new_db(), collection=c)) for c in "xy"))

    assert asyncio.run(main()) == ["In x", "In y"]
