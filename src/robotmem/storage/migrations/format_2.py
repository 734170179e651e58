"""From format 1 to format 2."""

from robotmem.storage.sql.connection import Connection

_BOTH = """
ALTER TABLE store ADD COLUMN version TEXT;
-- A process of format 1 that still has the store open now fails to write, as it must.
ALTER TABLE memories RENAME COLUMN edition TO edited;

UPDATE memories SET status = 'twin', reason = NULL WHERE status = 'merged' AND reason IS NOT NULL;
UPDATE events SET action = 'twin', reason = NULL WHERE action = 'merged' AND reason IS NOT NULL;
"""
_OWN = {"sqlite": "", "postgres": ""}


def migrate(db: Connection) -> None:
    db.advance_format(_BOTH + _OWN[db.dialect])
