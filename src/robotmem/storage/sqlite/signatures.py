"""Telling a file's own past from that of a copy, which has the same UUID and the same revisions.

A connection signs its first change with a random name. Copies can part only where one of them is
opened anew, so two that agree on the last signature up to a revision agree on all up to there.
"""

import apsw

# The first signature stands for all that came before it. A larger store keeps more of them, as
# losing the one that its index names costs more.
_SIGN = """
CREATE TABLE IF NOT EXISTS signatures (
    number INTEGER PRIMARY KEY, first_revision INTEGER NOT NULL, name BLOB NOT NULL
) STRICT;
INSERT INTO signatures (first_revision, name)
VALUES (iif(EXISTS (SELECT 1 FROM signatures), ?, 0), randomblob(12));
DELETE FROM signatures
WHERE number < last_insert_rowid() - 1000 - (SELECT coalesce(max(id), 0) / 20 FROM memories);
"""
_LAST = """
SELECT hex(name) FROM signatures WHERE first_revision <= ?1 AND ?1 <= (SELECT revision FROM store)
ORDER BY number DESC LIMIT 1
"""


def sign(db: apsw.Connection, first_revision: int) -> None:
    db.execute(_SIGN, (first_revision,)).fetchall()


def signature_at(db: apsw.Connection, revision: int) -> str | None:
    is_signed = db.execute("SELECT 1 FROM sqlite_schema WHERE name = 'signatures'").fetchall()
    return db.execute(_LAST, (revision,)).get if is_signed else None
