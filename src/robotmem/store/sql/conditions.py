"""A `Selection` as SQL over the memory `m`."""

from robotmem.core.decay import PROTECTED_FLOOR, Decay
from robotmem.core.filters import AllOf, AnyOf, Filter, Not, reads_session
from robotmem.core.history import REFINED
from robotmem.core.records import PROTECTED_CATEGORIES
from robotmem.core.times import DAY
from robotmem.search.finder import Selection
from robotmem.store.sql.connection import Connection, Parameters

PROTECTED = f"coalesce(m.category IN {PROTECTED_CATEGORIES}, FALSE)"
# A twin's keeper takes its place in every session.
REPLAYED = "m.status IN ('active', 'merged')"
TIMES_SEEN = """
    CASE WHEN m.value = '' THEN 1 + (SELECT count(*) FROM sightings WHERE memory_id = m.id)
    ELSE CAST(m.first_value = m.value AS INTEGER) + (SELECT count(*) FROM sightings g
        WHERE g.memory_id = m.id AND g.value = m.value AND g.value <> '') END"""


def selected(
    db: Connection, selection: Selection, bind: Parameters, status: str | None = None
) -> str:
    status = status or (REPLAYED if selection.with_merged else "m.status = 'active'")
    parts = [status, f"m.collection = {bind(selection.collection)}"]
    if selection.session_key is not None:
        parts.append(f"m.id IN (SELECT id FROM ({entries(bind(selection.session_key))}) AS e)")
    if selection.seen_outside is not None:
        parts.append(seen_outside(bind(selection.seen_outside)))
    if selection.since is not None:
        since = bind(selection.since)
        parts.append(f"m.last_seen >= {since} AND {seen_by(bind(selection.horizon))} >= {since}")
    if selection.until is not None:
        window = "BETWEEN {} AND {}".format(*map(bind, selection.window))
        parts.append(
            f"""(m.created_at {window}
            OR EXISTS (SELECT 1 FROM sightings WHERE memory_id = m.id AND at {window})
            OR EXISTS (SELECT 1 FROM events
                WHERE memory_id = m.id AND action = 'updated' AND dated {window})
            OR {seen_across(bind(selection.until))})"""
        )
    if selection.min_confidence:
        parts.append(f"{confidence(db, selection, bind)} >= {bind(selection.min_confidence)}")
    if selection.filter is not None:
        passing = passes(db, selection.filter, bind)
        if reads_session(selection.filter):  # In some sighting.
            passing = f"""EXISTS (SELECT 1 FROM (
                SELECT m.session_key AS key
                UNION ALL SELECT session_key FROM sightings WHERE memory_id = m.id
            ) AS seen LEFT JOIN sessions s ON s.key = seen.key WHERE {passing})"""
        parts.append(passing)
    return " AND ".join(parts)


def seen_across(at: str) -> str:
    """A thing that was seen before and after an instant. Its frames in between leave no record."""
    return f"""m.fact_key IS NOT NULL AND m.created_at <= {at} AND EXISTS (SELECT 1 FROM events
        WHERE memory_id = m.id AND action = 'updated' AND dated > {at} AND reason = '{REFINED}')"""


def entries(session_key: str) -> str:
    """A query for each sighting in a session: the memory's `id`, `position`, `at` and `value`."""
    return f"""
        SELECT id, position, created_at AS at, first_value AS value FROM memories
        WHERE session_key = {session_key}
        UNION ALL SELECT memory_id, position, at, value FROM sightings
        WHERE session_key = {session_key}
    """


def seen_outside(session_key: str) -> str:
    return f"""(coalesce(m.session_key, 0) <> {session_key} OR EXISTS (
        SELECT 1 FROM sightings
        WHERE memory_id = m.id AND coalesce(session_key, 0) <> {session_key}))"""


def confidence(db: Connection, selection: Selection, bind: Parameters) -> str:
    current = decayed(db, selection.decay, bind)
    if not selection.restored:
        return current
    restored = bind(list(selection.restored))
    return f"CASE WHEN m.id IN {restored} THEN m.confidence ELSE {current} END"


def accessed_by(horizon: str) -> str:
    """The latest access up to `horizon`. If there is none, one after it."""
    return f"""(CASE WHEN m.accessed_at <= {horizon} THEN m.accessed_at ELSE coalesce(
        (SELECT max(at) FROM accesses WHERE memory_id = m.id AND at <= {horizon}), m.accessed_at
    ) END)"""


def seen_by(horizon: str, otherwise: object = "m.last_seen") -> str:
    """`last_seen` without what is dated after `horizon`, or `otherwise` if that is all."""
    return f"""(CASE WHEN m.last_seen <= {horizon} THEN m.last_seen ELSE coalesce((
        SELECT max(at) FROM (
            SELECT m.created_at AS at
            UNION ALL SELECT max(at) FROM sightings WHERE memory_id = m.id AND at <= {horizon}
            UNION ALL SELECT max(dated) FROM events
            WHERE memory_id = m.id AND action = 'updated' AND dated <= {horizon}
        ) AS times WHERE at <= {horizon}), {otherwise}) END)"""


def decayed(db: Connection, decay: Decay, bind: Parameters) -> str:
    """`Decay.apply` in SQL."""
    if not decay.rate:
        return "m.confidence"
    as_of, first, last = map(bind, (decay.as_of, *decay.believed))
    at = accessed_by(last)
    faded = db.faded("m.confidence", 1.0 - decay.rate, f"(({as_of} - {at}) / {DAY})", bind)
    return f"""CASE
        WHEN {at} NOT BETWEEN {first} AND {as_of} - {DAY} THEN m.confidence
        WHEN NOT {PROTECTED} THEN {faded}
        WHEN m.confidence <= {PROTECTED_FLOOR} THEN m.confidence
        WHEN {faded} < {PROTECTED_FLOOR} THEN {PROTECTED_FLOOR}
        ELSE {faded} END"""


def passes(db: Connection, node: Filter, bind: Parameters) -> str:
    if isinstance(node, Not):
        return f"NOT ({passes(db, node.part, bind)})"
    if isinstance(node, AllOf | AnyOf):
        joiner, if_empty = (" AND ", "TRUE") if isinstance(node, AllOf) else (" OR ", "FALSE")
        return f"({joiner.join(passes(db, part, bind) for part in node.parts) or if_empty})"
    return db.passes(node, bind)
