"""From format 2 to format 3."""

from robotmem.store.migrations.format_2 import WORDS
from robotmem.store.sql.connection import Connection

# {integer}, {blob}, {strict} and {compact} stand for each backend's own words.
_BOTH = """
-- The store that must have a record before `prune` takes it, and the tokens shared with that one.
-- An empty name is for a fleet that is not known yet. The next sync that shares a token tells.
ALTER TABLE store ADD COLUMN fleet TEXT;
ALTER TABLE store ADD COLUMN fleet_uuid TEXT;
ALTER TABLE store ADD COLUMN fleet_place TEXT;
ALTER TABLE syncs ADD COLUMN with_fleet {integer} NOT NULL DEFAULT 0;
UPDATE store SET fleet = '' WHERE has_synced = 1;
UPDATE syncs SET with_fleet = 1 WHERE (SELECT has_synced FROM store) = 1;
"""
_OWN = {"sqlite": "", "postgres": ""}


def migrate(db: Connection) -> None:
    db.advance_format(_BOTH.format_map(WORDS[db.dialect]) + _OWN[db.dialect])
