"""Keeping the log short. By itself, SQLite starts it afresh only at a moment when nobody reads."""

from contextlib import suppress

import apsw

from robotmem.storage.sqlite.opening import LOG_BYTES, Database, Patience

_FIRST_WAIT, _LONGEST_WAIT = 0.5, 4.0


def empty_the_log(
    db: Database, seconds: float, mode: int = apsw.SQLITE_CHECKPOINT_TRUNCATE
) -> bool:
    """It waits only for the reads in flight. Later ones find all in the file, and need no log."""
    patience = Patience(seconds)
    while True:
        # Writers wait while this waits for readers, so each attempt is short.
        db.set_busy_handler(Patience(0.05))
        with suppress(apsw.BusyError):
            db.wal_checkpoint(mode=mode)
            return True
        if not patience():
            return False


class LogLimit:
    def __init__(self) -> None:
        # How far the log could be copied when a read last outlasted the wait, as an export does.
        self._held_at: int | None = None
        self._wait = _FIRST_WAIT

    def enforce(self, db: Database, log_bytes: int, timeout: float) -> None:
        """No read is waited for twice. While slow reads follow each other, the wait doubles."""
        if log_bytes > LOG_BYTES:
            # A disk that is too full for this is for the write to report.
            with suppress(apsw.BusyError, apsw.FullError, apsw.IOError):
                if _copy_what_is_free(db) != self._held_at:
                    seconds = min(timeout, self._wait)
                    is_empty = empty_the_log(db, seconds, apsw.SQLITE_CHECKPOINT_RESTART)
                    self._held_at = None if is_empty else _copy_what_is_free(db)
                    self._wait = _FIRST_WAIT if is_empty else min(2 * self._wait, _LONGEST_WAIT)


def _copy_what_is_free(db: Database) -> int:
    return db.wal_checkpoint("main", apsw.SQLITE_CHECKPOINT_PASSIVE)[1]
