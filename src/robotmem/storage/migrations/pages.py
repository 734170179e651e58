"""Going through all memories in a migration, in little memory, and saying how far it is."""

import logging
import time
from collections.abc import Iterator

from robotmem.storage.sql.connection import Connection

_PAGE = 500
_REPORT_SECONDS = 2.0


def memory_pages(db: Connection, subject: str) -> Iterator[list[int]]:
    """Ids in order. Progress is logged as warnings, which Python shows with no set-up."""
    total, done, last = db.rows("SELECT count(*) FROM memories")[0][0], 0, 0
    reported = time.monotonic()
    sql = f"SELECT id FROM memories WHERE id > ? ORDER BY id LIMIT {_PAGE}"
    while ids := [row[0] for row in db.rows(sql, (last,))]:
        yield ids
        done, last = done + len(ids), ids[-1]
        if time.monotonic() - reported >= _REPORT_SECONDS:
            reported = time.monotonic()
            message = f"Upgrading a robotmem store: {subject} of {done:,} of {total:,} memories"
            logging.getLogger("robotmem").warning(message)
