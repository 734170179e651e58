"""From format 2 to format 3."""

from robotmem.store.sql.connection import Connection

# {integer} stands for each backend's own word.
_BOTH = """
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
_WORDS = {"sqlite": {"integer": "INTEGER"}, "postgres": {"integer": "bigint"}}


def migrate(db: Connection) -> None:
    db.advance_format(_BOTH.format_map(_WORDS[db.dialect]))
