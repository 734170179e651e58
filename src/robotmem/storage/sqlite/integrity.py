"""Checking and remaking what SQLite keeps for us: pages, indexes and triggers."""

from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

import apsw

from robotmem.storage.sqlite import schema

SCHEMA = "SELECT name, type, sql FROM sqlite_schema"
_TOTALS = """
    SELECT collection, count(*), sum(length) FROM memories WHERE status = 'active' GROUP BY 1
"""
_DERIVED_TABLES = ("vectors", "staged_vectors")


def problems(db: apsw.Connection, expected: list[Any]) -> list[str]:
    """`expected` is the `SCHEMA` of a new store."""
    found = [f"schema: the {kind} {name} is missing" for name, kind, _ in _missing(db, expected)]
    for part, check in {
        "file": _page_problems,
        "references": _reference_problems,
        "keywords": _keyword_problems,
        "totals": _total_problems,
    }.items():
        try:
            found += [f"{part}: {problem}" for problem in check(db)]
        except (apsw.CorruptError, apsw.SQLError) as error:
            found.append(f"{part}: {error}")
    return found


def rebuild(db: apsw.Connection, expected: list[Any]) -> None:
    for _, kind, sql in _missing(db, expected):
        if kind in ("index", "trigger"):
            db.execute(sql)
    _rebuild_keywords(db)
    db.execute(f"DELETE FROM totals; INSERT INTO totals {_TOTALS}; REINDEX")
    for table in _DERIVED_TABLES:
        db.execute(f"DELETE FROM {table} WHERE memory_id NOT IN (SELECT id FROM memories)")


def drop_traces_of_words(db: apsw.Connection) -> None:
    """FTS5 labels each page with the start of its first word, and keeps that when the word goes."""
    stale_labels = """
        SELECT 1 FROM (SELECT substr(term, 2) AS label FROM keywords_idx WHERE length(term) > 1)
        WHERE label IS NOT (
            SELECT substr(CAST(term AS BLOB), 1, length(label)) FROM keyword_instances
            WHERE term >= CAST(label AS TEXT) LIMIT 1
        ) LIMIT 1"""
    if db.execute(stale_labels).fetchall():
        db.execute("BEGIN IMMEDIATE")
        _rebuild_keywords(db)
        db.execute("COMMIT")


def _rebuild_keywords(db: apsw.Connection) -> None:
    db.execute(
        f"""DROP TABLE IF EXISTS keywords;
        {schema.KEYWORD_TABLES}
        INSERT INTO keywords (rowid, text_terms, context_terms)
        SELECT id, text_terms, context_terms FROM memories WHERE status = 'active';
        INSERT INTO keywords (keywords) VALUES ('optimize');"""
    )


def _page_problems(db: apsw.Connection) -> list[str]:
    # FTS5's check trusts what this connection last saw of the index. A search makes it look again.
    with suppress(apsw.CorruptError, apsw.SQLError):
        db.execute("SELECT 1 FROM keywords WHERE keywords MATCH 'robot' LIMIT 1").fetchall()
    rows = db.execute("PRAGMA integrity_check(10)").fetchall()
    return [str(row[0]) for row in rows if row[0] != "ok"]


def _missing(db: apsw.Connection, expected: list[Any]) -> list[Any]:
    present = {row[0] for row in db.execute(SCHEMA).fetchall()}
    return [row for row in expected if row[0] not in present]


def _reference_problems(db: apsw.Connection) -> list[str]:
    tables = db.execute('SELECT DISTINCT "table" FROM pragma_foreign_key_check').fetchall()
    return [f"some rows of {row[0]} refer to a record that is gone" for row in tables]


def _keyword_problems(db: apsw.Connection) -> Iterator[str]:
    # Sums of hashes compare the two in constant memory.
    with closing(db.execute("SELECT term, doc FROM keyword_instances")) as instances:
        indexed = sum(map(hash, instances))
    sql = "SELECT id, text_terms || ' ' || context_terms FROM memories WHERE status = 'active'"
    rows: Any
    with closing(db.execute(sql)) as rows:
        stored = sum(hash((term, memory_id)) for memory_id, terms in rows for term in terms.split())
    if indexed != stored:
        yield "the index does not agree with the memories"


def _total_problems(db: apsw.Connection) -> Iterator[str]:
    kept = db.execute("SELECT * FROM totals WHERE active <> 0").fetchall()
    if set(kept) != set(db.execute(_TOTALS).fetchall()):
        yield "the counts do not agree with the memories"
