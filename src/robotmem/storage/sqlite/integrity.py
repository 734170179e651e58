"""Checking the file and the indexes that SQLite keeps for us."""

from typing import Any

import apsw

from robotmem.storage.sqlite.schema import KEYWORD_TABLES

_TOTALS = """
    SELECT collection, count(*), sum(length) FROM memories WHERE status = 'active' GROUP BY 1
"""
_DEPENDENT_TABLES = ("vectors", "staged_vectors")


def problems(db: apsw.Connection) -> list[str]:
    try:
        found = [
            f"file: {row[0]}" for row in db.execute("PRAGMA integrity_check") if row[0] != "ok"
        ]
        orphans = {row[0] for row in db.execute("PRAGMA foreign_key_check")}
        found += [f"{table}: some rows refer to a record that is gone" for table in sorted(orphans)]
        if _fingerprint_of_keywords(db) != _fingerprint_of_memories(db):
            found.append("keywords: the index does not agree with the memories")
        if set(db.execute(_TOTALS)) != set(db.execute("SELECT * FROM totals WHERE active <> 0")):
            found.append("totals: the counts do not agree with the memories")
    except (apsw.CorruptError, apsw.SQLError) as error:
        return [f"file: {error}"]
    return found


def rebuild(db: apsw.Connection) -> None:
    db.execute(
        f"""DROP TABLE IF EXISTS keywords;
        {KEYWORD_TABLES}
        INSERT INTO keywords (rowid, text_terms, context_terms)
        SELECT id, text_terms, context_terms FROM memories WHERE status = 'active';
        DELETE FROM totals;
        INSERT INTO totals {_TOTALS};
        REINDEX;"""
    )
    for table in _DEPENDENT_TABLES:
        db.execute(f"DELETE FROM {table} WHERE memory_id NOT IN (SELECT id FROM memories)")


def _fingerprint_of_keywords(db: apsw.Connection) -> int:
    return sum(map(hash, db.execute("SELECT term, doc FROM keyword_instances")))


def _fingerprint_of_memories(db: apsw.Connection) -> int:
    rows: Any = db.execute(
        "SELECT id, text_terms || ' ' || context_terms FROM memories WHERE status = 'active'"
    )
    return sum(hash((term, memory_id)) for memory_id, terms in rows for term in terms.split())
