"""Bringing a store up to date, in one transaction. A backend makes a new one in format 1.

A released migration never changes. It leaves revisions alone, as every copy of a store migrates
by itself, and none has news for another.

Private: any release may change it.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from robotmem.core.derived import Derived, derive
from robotmem.core.errors import ValidationError
from robotmem.core.passages import was_embedded_otherwise
from robotmem.core.payloads import UNCUT_BYTES, pieces, refusing_damage
from robotmem.store.sql.connection import Connection
from robotmem.store.sql.feed import Feed, in_pages
from robotmem.store.sql.parts import may_follow
from robotmem.store.sql.payloads import Payloads
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.tables import FORMAT, SESSION_COLUMNS, VERSION, session_from, statements_of
from robotmem.store.sql.writer import Writer

_REPORT_SECONDS = 2.0
# {integer} stands for each backend's own word.
_FORMAT_3 = """
-- The store that must have a record before `prune` takes it, and the tokens shared with that one.
-- An empty name is for a fleet that is not known yet. The next sync that shares a token tells.
ALTER TABLE store ADD COLUMN fleet TEXT;
ALTER TABLE store ADD COLUMN fleet_uuid TEXT;
ALTER TABLE store ADD COLUMN fleet_place TEXT;
-- How far the fleet had come at the last sync, and the erasures that it is yet to repeat.
ALTER TABLE store ADD COLUMN fleet_horizon TEXT;
ALTER TABLE store ADD COLUMN fleet_erasures TEXT NOT NULL DEFAULT '';
ALTER TABLE syncs ADD COLUMN with_fleet {integer} NOT NULL DEFAULT 0;
UPDATE store SET fleet = '' WHERE has_synced = 1;
UPDATE syncs SET with_fleet = 1 WHERE (SELECT has_synced FROM store) = 1;

ALTER TABLE decays DROP COLUMN as_of;

-- The UUIDs that a version replaces, with spaces between them, and a table to find them by.
ALTER TABLE memories ADD COLUMN replaces TEXT NOT NULL DEFAULT '';
ALTER TABLE events ADD COLUMN replaces TEXT NOT NULL DEFAULT '';
CREATE TABLE replacements (
    memory_id {integer} NOT NULL REFERENCES memories ON DELETE CASCADE,
    replaced TEXT NOT NULL,
    PRIMARY KEY (memory_id, replaced)
);
CREATE INDEX replacements_by_replaced ON replacements (replaced);
ALTER TABLE memories DROP COLUMN rival_keys;
ALTER TABLE memories ADD COLUMN checksum {integer} NOT NULL DEFAULT 0;

-- For the latest generations that an index can follow: the memories that it must read again.
CREATE TABLE generations (generation {integer} PRIMARY KEY, memory_ids TEXT NOT NULL);

-- For a later part of an episode, the id of its first part. See `store.sql.parts`.
ALTER TABLE memories ADD COLUMN part_of {integer};
CREATE INDEX parts_by_episode ON memories (part_of, session_key) WHERE part_of IS NOT NULL;

CREATE INDEX keys_by_last_seen ON memories (collection, last_seen) WHERE fact_key IS NOT NULL;
"""


def _to_format_2(db: Connection) -> None:
    db.advance_format(statements_of(2, db.dialect))
    db.rows("DELETE FROM staged_vectors")
    payloads, model = Payloads(db), db.value("SELECT model FROM store")
    for ids in _memory_pages(db, "payloads and vectors"):
        sql = "SELECT memory_id FROM payloads WHERE memory_id IN ? AND length(data) > ?"
        for memory_id in db.column(sql, (ids, UNCUT_BYTES)):
            if _has_cuts(payload := payloads.whole(memory_id) or b""):
                payloads.replace(memory_id, payload)
        # The first process with the store's model fills these in, as it does any that are missing.
        texts = db.rows("SELECT id, content FROM memories WHERE id IN ?", (ids,))
        stale = [i for i, text in texts if model and was_embedded_otherwise(text, model)]
        db.rows("UPDATE vectors SET vector = NULL WHERE memory_id IN ?", (stale,))


def _has_cuts(payload: bytes | bytearray) -> bool:
    """A damaged one stays as it is, for `check` to report."""
    with suppress(ValidationError), refusing_damage():
        return bool(pieces(payload))
    return False


def _to_format_3(db: Connection) -> None:
    db.advance_format(_FORMAT_3.format(integer="INTEGER" if db.dialect == "sqlite" else "bigint"))


# By the format that each leads to.
MIGRATIONS: dict[int, Callable[[Connection], None]] = {2: _to_format_2, 3: _to_format_3}


def is_outdated(reader: Reader) -> bool:
    return reader.db.format() < FORMAT or reader.state().version != VERSION


def migrate(db: Connection, goal: int) -> None:
    for reached in range(db.format() + 1, goal + 1):
        MIGRATIONS[reached](db)


def upgrade(db: Connection) -> None:
    if is_outdated(reader := Reader(db)):  # Another process may have been first.
        was = db.format()
        migrate(db, FORMAT)
        _derive_again(db)
        db.rows("UPDATE store SET version = ?", (VERSION,))
        if was == 2:  # There, a relabelled score left the success flags as they were.
            sql = f"SELECT {SESSION_COLUMNS} FROM sessions s WHERE s.stamps NOT LIKE ?"
            for session in map(session_from, db.rows(sql, ("%[0,0]]",))):
                if any(session.score_stamp):
                    Writer(db).follow_score(session)
        if was < 3:  # The parts of an episode were not linked.
            sql = "SELECT id FROM memories WHERE perception_type IS NOT NULL"
            for page in in_pages(db.column(sql)):
                ids = [memory.id for memory in reader.readable_memories(page) if may_follow(memory)]
                db.rows("UPDATE memories SET part_of = 0 WHERE id IN ?", (ids,))
                reader.parts.link(reader.readable_memories(reader.parts.around(ids)))


def _derive_again(db: Connection) -> None:
    reader = Reader(db)
    sql = f"UPDATE memories SET {', '.join(f'{name} = ?' for name in Derived._fields)} WHERE id = ?"
    for ids in _memory_pages(db, "keywords"):
        stored = reader.survey.derived(ids)
        derived = {memory.id: derive(memory) for memory in reader.readable_memories(ids)}
        db.run_many(sql, ((*new, i) for i, new in derived.items() if new[:-1] != stored[i][:-1]))
        # By itself, as to set a memory's terms indexes them again.
        sums = ((new.checksum, i) for i, new in derived.items() if new != stored[i])
        db.run_many("UPDATE memories SET checksum = ? WHERE id = ?", sums)


def _memory_pages(db: Connection, subject: str) -> Iterator[list[int]]:
    """Ids in order. It logs progress as warnings, which need no set-up."""
    total, done, reported = db.value("SELECT count(*) FROM memories"), 0, time.monotonic()
    for ids in Feed(db).pages("memories", "id"):
        yield ids
        done += len(ids)
        if time.monotonic() - reported >= _REPORT_SECONDS:
            reported = time.monotonic()
            message = f"Upgrading a robotmem store: {subject} of {done:,} of {total:,} memories"
            logging.getLogger("robotmem").warning(message)
