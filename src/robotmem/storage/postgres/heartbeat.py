"""Telling the server that a writer is still there, however long its own work takes.

A robot that is switched off or out of range stops doing so, and the server then frees its locks.
"""

import threading
import weakref
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus


class Heartbeat:
    def __init__(self, db: psycopg.Connection[Any], seconds: float) -> None:
        self._db, self._seconds = db, seconds
        # Held for each statement, and by each beat.
        self.turn = threading.RLock()
        self.is_wanted = False
        self._failure: psycopg.Error | None = None
        self._stopped = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        self.is_wanted = True
        if self._thread is None:
            arguments = weakref.ref(self), self._stopped, self._seconds
            thread = threading.Thread(None, _keep_beating, "robotmem-beat", arguments, daemon=True)
            with suppress(RuntimeError):  # No thread can start while Python exits.
                thread.start()
                self._thread = thread

    def stop(self) -> None:
        self._stopped.set()
        if self._thread and self._thread is not threading.current_thread():
            self._thread.join()

    def raise_failure(self) -> None:
        """A beat that failed has ended the transaction, whose COMMIT must not seem to succeed."""
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def beat(self) -> None:
        if self.turn.acquire(blocking=False):
            try:
                if self.is_wanted and self._db.info.transaction_status == TransactionStatus.INTRANS:
                    self._db.execute(b"SELECT", prepare=False)
            except psycopg.Error as error:
                self._failure = error
            finally:
                self.turn.release()


def _keep_beating(
    owner: "weakref.ref[Heartbeat]", stopped: threading.Event, seconds: float
) -> None:
    """It ends too if Ctrl-C made a call drop its connection, which must not keep its locks."""
    while not stopped.wait(seconds) and (heartbeat := owner()):
        heartbeat.beat()
        del heartbeat
