"""Writing batches from a process of their own.

A writing thread and the loop would share the interpreter lock. The loop would wake late, and a
loop that never sleeps would make the thread wait 5 ms for each SQL statement.
"""

import os
import signal
import subprocess
import sys
import warnings
from contextlib import suppress
from copy import copy
from multiprocessing.connection import Connection, Pipe

from robotmem.core.errors import RobotMemError, RobotMemWarning
from robotmem.core.times import system_clock
from robotmem.embedding import OnnxEmbedder
from robotmem.process import no_fork
from robotmem.recorder import entries
from robotmem.recorder.entries import Batch
from robotmem.runtime import Runtime
from robotmem.storage import IN_MEMORY, open_store
from robotmem.storage.contract import Access

_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class BatchWriter:
    """Writes through the process where it can, and else in the calling thread."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._encoder = runtime.encoder
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._gave_up = False

    def write(self, batch: Batch, caller_waits: bool) -> None:
        """A caller that waits runs no loop, so no process is started for it."""
        if self._encoder is not self._runtime.encoder:
            self.close()
            self._encoder = self._runtime.encoder
        if not (self._child or caller_waits or self._gave_up) and self._can_be_shared():
            try:
                self._start()
            except (EOFError, OSError):
                self._give_up("could not be started")
        if self._child:
            try:
                return _ask(self._child[1], batch)
            except (EOFError, OSError):
                self._give_up("was killed")
        # As in the process: a signal handler may be waiting for us while its thread has the index.
        unindexed = copy(self._runtime)
        unindexed.index = None
        return entries.write(unindexed, batch)

    def close(self) -> None:
        if self._child:
            (process, connection), self._child = self._child, None
            # A fork may hold our end too, so closing it is not enough.
            with connection, suppress(OSError):
                connection.send(None)
            process.wait()

    def _can_be_shared(self) -> bool:
        """Any other model is an object of this process, and may be too large to load twice."""
        return (
            os.name == "posix"
            and bool(sys.executable)
            and not getattr(sys, "frozen", False)
            and self._runtime.store.address != IN_MEMORY
            and (self._encoder is None or type(self._encoder.embedder) is OnnxEmbedder)
        )

    def _start(self) -> None:
        # A service manager signals all processes at once, and what the loop recorded is still due.
        # The process inherits this thread's mask, so it is deaf from its first instruction.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        with no_fork:  # A child that held the pipes open would keep us waiting.
            ours, theirs = Pipe()
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-c", _PROGRAM, *map(str, sys.path)],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    start_new_session=True,  # The terminal's signals are for the loop.
                )
        self._child = process, ours
        runtime, embedder = self._runtime, self._encoder and self._encoder.embedder
        try:
            _ask(ours, (runtime.store.address, runtime.store.identity, embedder, runtime.settings))
            # A backup that was moved here would have passed for the store.
            runtime.store.require_writable()
        except RobotMemError:
            self.close()
            raise

    def _give_up(self, what_happened: str) -> None:
        self.close()
        self._gave_up = True
        warnings.warn(
            f"The recorder's writing process {what_happened}. A thread writes from now on.",
            RobotMemWarning,
            stacklevel=1,
        )


def _ask(connection: Connection, request: object) -> None:
    connection.send(request)
    if error := connection.recv():
        raise error


def serve() -> None:
    """The process. It answers each request with None or an error, and ends with its parent."""
    with Connection(sys.stdin.fileno()) as parent, suppress(EOFError, ConnectionError):
        address, identity, embedder, settings = parent.recv()
        try:
            store = open_store(address, Access(False, settings.durable, settings.timeout, identity))
            unindexed = settings.model_copy(update={"index": False})
            runtime = Runtime(store, embedder, unindexed, system_clock)
        except RobotMemError as error:
            parent.send(error)
            return
        try:
            parent.send(None)
            while batch := parent.recv():
                parent.send(_error_of_writing(runtime, batch))
        finally:
            runtime.close()


def _error_of_writing(runtime: Runtime, batch: Batch) -> RobotMemError | None:
    try:
        entries.write(runtime, batch)
    except RobotMemError as error:
        return error
    return None
