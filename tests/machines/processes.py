"""Real processes that start quickly and report their result."""

import multiprocessing
import traceback
from contextlib import suppress

context = multiprocessing.get_context("forkserver")
context.set_forkserver_preload(["pytest", "numpy.random", "robotmem.api.memory"])

PATIENCE_SECONDS = 60


class Child:
    def __init__(self, target, *arguments):
        self._results, sender = context.Pipe(duplex=False)
        self._process = context.Process(target=_report, args=(sender, target, arguments))
        self._process.start()
        sender.close()

    def result(self, timeout=PATIENCE_SECONDS):
        assert self._results.poll(timeout), "the process hangs"
        failure, result = self._results.recv()
        self._process.join()
        assert not failure, failure
        return result

    def kill(self):
        """SIGKILL. Raises if the process had failed by itself before."""
        self._process.kill()
        self._process.join()
        with suppress(EOFError):
            if self._results.poll():
                failure, _ = self._results.recv()
                assert not failure, failure


def _report(sender, target, arguments):
    try:
        sender.send((None, target(*arguments)))
    except BaseException:
        sender.send((traceback.format_exc(), None))
        raise
