"""Keeping the log short. By itself, SQLite starts it afresh only at a moment when nobody reads."""

from contextlib import suppress

import apsw

from robotmem.storage.sqlite.opening import LOG_BYTES, Database, Patience

_LONGEST_WAIT_FOR_READERS = 0.5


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

    def enforce(self, db: Database, log_bytes: int, timeout: float) -> None:
        """No read is waited for twice."""
        if log_bytes > LOG_BYTES:
            # A disk that is too full for this is for the write to report.
            with suppress(apsw.BusyError, apsw.FullError, apsw.IOError):
                if _copy_what_is_free(db) != self._held_at:
                    seconds = min(timeout, _LONGEST_WAIT_FOR_READERS)
                    is_empty = empty_the_log(db, seconds, apsw.SQLITE_CHECKPOINT_RESTART)
                    self._held_at = None if is_empty else _copy_what_is_free(db)


def _copy_what_is_free(db: Database) -> int:
    return db.wal_checkpoint("main", apsw.SQLITE_CHECKPOINT_PASSIVE)[1]
