import asyncio
import threading

from robotmem.viewer.lull import Lull


def test_background_work_waits_until_a_request_is_answered(monkeypatch):
    monkeypatch.setattr("robotmem.viewer.lull._SECONDS", 0.001)
    lull, was_waiting = Lull(), []
    worker = threading.Thread(target=lull.wait, daemon=True)

    async def answer(*_):
        worker.start()
        worker.join(0.1)
        was_waiting.append(worker.is_alive())

    asyncio.run(lull.watching(answer)({}, None, None))
    worker.join(30)
    assert (was_waiting, worker.is_alive()) == ([True], False)
