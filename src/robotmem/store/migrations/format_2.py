"""From format 1 to format 2: its SQL, and then what SQL cannot do."""

from contextlib import suppress

from robotmem.core.errors import ValidationError
from robotmem.core.passages import was_embedded_otherwise
from robotmem.core.payloads import UNCUT_BYTES, pieces, refusing_damage
from robotmem.store.sql.connection import Connection
from robotmem.store.sql.payloads import Payloads
from robotmem.store.sql.tables import memory_pages, statements_of


def migrate(db: Connection) -> None:
    db.advance_format(statements_of(2, db.dialect))
    _cut_payloads(db)
    _drop_outdated_vectors(db)


def _cut_payloads(db: Connection) -> None:
    payloads = Payloads(db)
    sql = "SELECT memory_id FROM payloads WHERE memory_id BETWEEN ? AND ? AND length(data) > ?"
    for ids in memory_pages(db, "payloads"):
        for (memory_id,) in db.rows(sql, (ids[0], ids[-1], UNCUT_BYTES)):
            payload = payloads.whole(memory_id) or b""
            if _has_cuts(payload):
                db.rows("DELETE FROM payloads WHERE memory_id = ?", (memory_id,))
                payloads.add(memory_id, payload)


def _has_cuts(payload: bytes | bytearray) -> bool:
    """A damaged one stays as it is, for `check` to report."""
    with suppress(ValidationError), refusing_damage():
        return bool(pieces(payload))
    return False


def _drop_outdated_vectors(db: Connection) -> None:
    """The first process with the store's model fills them in, as it does any that are missing."""
    db.rows("DELETE FROM staged_vectors")
    if model := db.rows("SELECT model FROM store")[0][0]:
        for ids in memory_pages(db, "vectors"):
            sql = "SELECT id, content FROM memories WHERE id BETWEEN ? AND ?"
            texts = db.rows(sql, (ids[0], ids[-1]))
            stale = [(i,) for i, text in texts if was_embedded_otherwise(text, model)]
            db.run_many("UPDATE vectors SET vector = NULL WHERE memory_id = ?", stale)
