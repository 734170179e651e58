"""Bringing a store up to date, in one transaction. A backend makes a new one in format 1.

A released migration never changes. It leaves revisions alone, as every copy of a store migrates
by itself, and none has news for another.

Private: any release may change it.
"""

from collections.abc import Callable

from robotmem.core.derived import Derived, derive
from robotmem.store.migrations import format_2, format_3
from robotmem.store.sql.connection import Connection
from robotmem.store.sql.feed import in_pages
from robotmem.store.sql.outcomes import follow_score
from robotmem.store.sql.parts import may_follow
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.tables import FORMAT, SESSION_COLUMNS, VERSION, memory_pages, session_from
from robotmem.store.sql.writer import Writer

# By the format that each leads to.
MIGRATIONS: dict[int, Callable[[Connection], None]] = {2: format_2.migrate, 3: format_3.migrate}


def is_outdated(reader: Reader) -> bool:
    return reader.db.format() < FORMAT or reader.state().version != VERSION


def migrate(db: Connection, goal: int) -> None:
    for reached in range(db.format() + 1, goal + 1):
        MIGRATIONS[reached](db)


def upgrade(db: Connection) -> None:
    if is_outdated(Reader(db)):  # Another process may have been first.
        was = db.format()
        migrate(db, FORMAT)
        _derive_again(db)
        db.rows("UPDATE store SET version = ?", (VERSION,))
        if was == 2:  # There, a relabelled score left the success flags as they were.
            sql = f"SELECT {SESSION_COLUMNS} FROM sessions s WHERE s.stamps NOT LIKE ?"
            for session in map(session_from, db.rows(sql, ("%[0,0]]",))):
                if any(session.score_stamp):
                    follow_score(Writer(db), session)
        if was < 3:
            _link_parts(db)


def _link_parts(db: Connection) -> None:
    reader = Reader(db)
    sql = "SELECT id FROM memories WHERE perception_type IS NOT NULL"
    for page in in_pages(db.column(sql)):
        ids = [memory.id for memory in reader.readable_memories(page) if may_follow(memory)]
        db.rows("UPDATE memories SET part_of = 0 WHERE id IN ?", (ids,))
        reader.parts.link(reader.readable_memories(reader.parts.around(ids)))


def _derive_again(db: Connection) -> None:
    reader = Reader(db)
    sql = f"UPDATE memories SET {', '.join(f'{name} = ?' for name in Derived._fields)} WHERE id = ?"
    for ids in memory_pages(db, "keywords"):
        stored = reader.survey.derived_after(ids[0] - 1, len(ids))
        derived = {memory.id: derive(memory) for memory in reader.readable_memories(ids)}
        db.run_many(sql, ((*new, i) for i, new in derived.items() if new[:-1] != stored[i][:-1]))
        # By itself, as to set a memory's terms indexes them again.
        sums = ((new.checksum, i) for i, new in derived.items() if new != stored[i])
        db.run_many("UPDATE memories SET checksum = ? WHERE id = ?", sums)
