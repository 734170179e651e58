"""A new store on each backend. This never changes: the later formats lead on from it.

On PostgreSQL, documents are `json`, which keeps their text. `jsonb` would reorder keys and rewrite
numbers.
"""

from robotmem.core.times import DAY

APPLICATION_ID = 0x524D454D  # "RMEM"

KEYWORD_TABLES = """
CREATE VIRTUAL TABLE keywords USING fts5(
    text_terms, context_terms, content = '', tokenize = "ascii tokenchars '.+#'"
);
INSERT INTO keywords (keywords, rank) VALUES ('secure-delete', 1);
"""

_ENTER = """
    INSERT INTO keywords (rowid, text_terms, context_terms)
    SELECT new.id, new.text_terms, new.context_terms WHERE new.status = 'active';
    INSERT INTO totals SELECT new.collection, 1, new.length WHERE new.status = 'active'
    ON CONFLICT DO UPDATE SET active = active + 1, length = length + excluded.length;
"""
_LEAVE = """
    INSERT INTO keywords (keywords, rowid, text_terms, context_terms)
    SELECT 'delete', old.id, old.text_terms, old.context_terms WHERE old.status = 'active';
    UPDATE totals SET active = active - 1, length = length - old.length
    WHERE collection = old.collection AND old.status = 'active';
"""

SQLITE = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = 1;

CREATE TABLE store (
    uuid TEXT NOT NULL,
    revision INTEGER NOT NULL DEFAULT 0,
    model TEXT,
    dimension INTEGER,
    generation INTEGER NOT NULL DEFAULT 0,
    staged_model TEXT
) STRICT;
INSERT INTO store (uuid) VALUES (lower(hex(randomblob(16))));

CREATE TABLE decays (
    collection TEXT PRIMARY KEY,
    as_of INTEGER NOT NULL,
    rate REAL NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE sessions (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    collection TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    ended_at INTEGER,
    outcome_score REAL,
    decay_rate REAL,
    entries INTEGER NOT NULL DEFAULT 0,
    revision INTEGER NOT NULL,
    context TEXT NOT NULL,
    result TEXT
) STRICT;
CREATE INDEX sessions_by_time ON sessions (collection, started_at);
CREATE INDEX sessions_by_revision ON sessions (revision);

CREATE TABLE memories (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    collection TEXT NOT NULL,
    status TEXT NOT NULL,
    perception_type TEXT,
    category TEXT,
    confidence REAL NOT NULL,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    accessed_at INTEGER NOT NULL,
    session_key INTEGER REFERENCES sessions,
    position INTEGER NOT NULL,
    previous_id INTEGER,
    times_seen INTEGER NOT NULL DEFAULT 1,
    revision INTEGER NOT NULL,
    edition INTEGER NOT NULL,
    claim_key INTEGER,
    cause_key INTEGER NOT NULL,
    length INTEGER NOT NULL,
    uuid TEXT NOT NULL UNIQUE,
    merged_into TEXT,
    tags TEXT NOT NULL,
    context TEXT NOT NULL,
    text_terms TEXT NOT NULL,
    context_terms TEXT NOT NULL,
    content TEXT NOT NULL,
    metadata TEXT NOT NULL,
    reason TEXT
) STRICT;
CREATE INDEX memories_by_time ON memories (collection, created_at) WHERE status = 'active';
CREATE INDEX memories_by_claim ON memories (claim_key, cause_key)
    WHERE status = 'active' AND claim_key IS NOT NULL;
CREATE INDEX memories_by_time_of_day
    ON memories (collection, accessed_at % {DAY}, accessed_at, confidence, category)
    WHERE status = 'active' AND confidence > 0;
CREATE INDEX memories_by_session ON memories (session_key) WHERE session_key IS NOT NULL;
CREATE INDEX memories_by_previous ON memories (previous_id) WHERE previous_id IS NOT NULL;
CREATE INDEX memories_by_keeper ON memories (merged_into) WHERE merged_into IS NOT NULL;
CREATE INDEX memories_forgotten ON memories (collection, updated_at) WHERE status = 'forgotten';
CREATE INDEX memories_by_revision ON memories (revision);

CREATE TABLE vectors (
    memory_id INTEGER PRIMARY KEY REFERENCES memories ON DELETE CASCADE,
    vector BLOB
) STRICT;
CREATE INDEX vectors_missing ON vectors (memory_id) WHERE vector IS NULL;

CREATE TABLE staged_vectors (
    memory_id INTEGER PRIMARY KEY REFERENCES memories ON DELETE CASCADE,
    vector BLOB NOT NULL
) STRICT;

CREATE TABLE payloads (
    memory_id INTEGER PRIMARY KEY REFERENCES memories ON DELETE CASCADE,
    data BLOB NOT NULL
) STRICT;

CREATE TABLE sightings (
    memory_id INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    uuid TEXT NOT NULL,
    session_key INTEGER REFERENCES sessions,
    position INTEGER NOT NULL,
    at INTEGER NOT NULL,
    revision INTEGER NOT NULL,
    PRIMARY KEY (memory_id, uuid)
) STRICT, WITHOUT ROWID;
CREATE INDEX sightings_by_session ON sightings (session_key) WHERE session_key IS NOT NULL;
CREATE INDEX sightings_by_revision ON sightings (revision);

CREATE TABLE events (
    memory_id INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    uuid TEXT NOT NULL,
    action TEXT NOT NULL,
    at INTEGER NOT NULL,
    reason TEXT,
    merged_into TEXT,
    content TEXT NOT NULL,
    context TEXT NOT NULL,
    category TEXT,
    tags TEXT NOT NULL,
    confidence REAL NOT NULL,
    UNIQUE (memory_id, uuid)
) STRICT;

CREATE TABLE purged (
    uuid TEXT PRIMARY KEY,
    memory_id INTEGER,
    revision INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX purged_by_revision ON purged (revision);

CREATE TABLE syncs (
    token TEXT PRIMARY KEY,
    cursor TEXT NOT NULL,
    revision INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE totals (
    collection TEXT PRIMARY KEY,
    active INTEGER NOT NULL,
    length INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

{KEYWORD_TABLES}
CREATE VIRTUAL TABLE keyword_counts USING fts5vocab(keywords, row);
CREATE VIRTUAL TABLE keyword_instances USING fts5vocab(keywords, instance);

CREATE TRIGGER memory_added AFTER INSERT ON memories BEGIN {_ENTER} END;
CREATE TRIGGER memory_deleted AFTER DELETE ON memories BEGIN {_LEAVE} END;
CREATE TRIGGER memory_changed AFTER UPDATE OF status, text_terms, context_terms, length ON memories
BEGIN {_LEAVE} {_ENTER} END;
"""
# Sorts by code point, as Python and SQLite do, whatever the database's locale.
_NAME = 'text COLLATE "C"'

_FUNCTIONS = """
CREATE FUNCTION terms(text_terms text, context_terms text) RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN string_to_array(text_terms, ' ') || string_to_array(context_terms, ' ');

CREATE FUNCTION as_halfvec(bytes bytea) RETURNS halfvec
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN nullif(
    ARRAY(SELECT (get_byte(bytes, generate_series(0, length(bytes) - 1)) # 128) - 128), '{}'
)::halfvec;

-- `filters.reach`, for a path with a list on its way.
CREATE FUNCTION reach(value json, keys text[]) RETURNS json[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    hits json[] := '{}';
    item json;
BEGIN
    IF value IS NULL THEN
        RETURN hits;
    ELSIF cardinality(keys) = 0 THEN
        RETURN ARRAY[value];
    ELSIF json_typeof(value) <> 'array' THEN
        RETURN reach(value -> keys[1], keys[2:]);
    END IF;
    FOR item IN SELECT json_array_elements(value) LOOP
        hits := hits || reach(item -> keys[1], keys[2:]);
    END LOOP;
    IF keys[1] COLLATE "C" ~ '^[0-9]{1,9}$' THEN
        hits := hits || reach(value -> keys[1]::integer, keys[2:]);
    END IF;
    RETURN hits;
END $$;

-- The float 1e+23 is 99999999999999991611392, and Python compares it with integers as such.
CREATE FUNCTION with_exact_floats(value json) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    number float8;
    exponent integer;
BEGIN
    IF strpos(value::text, 'e+') = 0 OR json_typeof(value) = 'string' THEN
        RETURN value::jsonb;
    ELSIF json_typeof(value) = 'array' THEN
        RETURN (SELECT jsonb_agg(with_exact_floats(item) ORDER BY place)
            FROM json_array_elements(value) WITH ORDINALITY AS items (item, place));
    ELSIF json_typeof(value) = 'object' THEN
        RETURN (SELECT jsonb_object_agg(name, with_exact_floats(item))
            FROM json_each(value) AS items (name, item));
    END IF;
    number := value::text::float8;
    exponent := greatest(floor(ln(abs(number)) / ln(2)) - 56, 0);
    RETURN to_jsonb((number / 2::float8 ^ exponent)::bigint * trunc(2::numeric ^ exponent));
END $$;
"""

# One row of totals for all writers would make them queue. Each adds its own, and now and then one
# of them folds the rows that nobody else is folding.
_TOTALS = """
CREATE FUNCTION keep_totals() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    name text := coalesce(new.collection, old.collection);
BEGIN
    IF old.status = 'active' THEN
        INSERT INTO totals VALUES (name, -1, -old.length);
    END IF;
    IF new.status = 'active' THEN
        INSERT INTO totals VALUES (name, 1, new.length);
    END IF;
    IF random() < 0.01 THEN
        WITH folded AS (
            DELETE FROM totals WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM totals WHERE collection = name FOR UPDATE SKIP LOCKED
            )) RETURNING *
        )
        INSERT INTO totals SELECT collection, sum(active), sum(length) FROM folded GROUP BY 1;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER keep_totals AFTER INSERT OR DELETE OR UPDATE OF status, length ON memories
FOR EACH ROW EXECUTE FUNCTION keep_totals();
"""

POSTGRES = f"""
{_FUNCTIONS}

CREATE TABLE robotmem_format (version integer NOT NULL);
INSERT INTO robotmem_format VALUES (1);

CREATE TABLE store (
    uuid text NOT NULL,
    -- A stamp is a transaction's id plus this offset, which was set for the table with this oid.
    stamp_offset bigint NOT NULL DEFAULT 0,
    home oid,
    model text,
    dimension integer,
    generation bigint NOT NULL DEFAULT 0,
    staged_model text
);
INSERT INTO store (uuid) VALUES (replace(gen_random_uuid()::text, '-', ''));
UPDATE store SET home = tableoid;

CREATE TABLE decays (
    collection {_NAME} PRIMARY KEY,
    as_of bigint NOT NULL,
    rate float8 NOT NULL
);

CREATE TABLE sessions (
    key bigint GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY,
    started_at bigint NOT NULL,
    ended_at bigint,
    outcome_score float8,
    decay_rate float8,
    entries bigint NOT NULL DEFAULT 0,
    revision bigint NOT NULL,
    id {_NAME} NOT NULL UNIQUE,
    collection {_NAME} NOT NULL,
    context json NOT NULL,
    result text
);
CREATE INDEX sessions_by_time ON sessions (collection, started_at, key);
CREATE INDEX sessions_by_revision ON sessions (revision);

CREATE TABLE memories (
    id bigint GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY,
    confidence float8 NOT NULL,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    accessed_at bigint NOT NULL,
    session_key bigint REFERENCES sessions,
    position bigint NOT NULL,
    previous_id bigint,
    times_seen bigint NOT NULL DEFAULT 1,
    revision bigint NOT NULL,
    edition bigint NOT NULL,
    claim_key bigint,
    cause_key bigint NOT NULL,
    length integer NOT NULL,
    collection {_NAME} NOT NULL,
    status text NOT NULL,
    perception_type text,
    category text,
    uuid {_NAME} NOT NULL UNIQUE,
    merged_into {_NAME},
    tags text NOT NULL,
    context json NOT NULL,
    text_terms {_NAME} NOT NULL,
    context_terms {_NAME} NOT NULL,
    content text NOT NULL,
    metadata text NOT NULL,
    reason text
);
CREATE INDEX memories_by_time ON memories (collection, created_at, id) WHERE status = 'active';
CREATE INDEX memories_by_claim ON memories (claim_key, cause_key, id)
    WHERE status = 'active' AND claim_key IS NOT NULL;
CREATE INDEX memories_by_time_of_day ON memories (collection, (accessed_at % {DAY}), accessed_at)
    WHERE status = 'active' AND confidence > 0;
CREATE INDEX memories_by_session ON memories (session_key, id) WHERE session_key IS NOT NULL;
CREATE INDEX memories_by_previous ON memories (previous_id) WHERE previous_id IS NOT NULL;
CREATE INDEX memories_by_keeper ON memories (merged_into) WHERE merged_into IS NOT NULL;
CREATE INDEX memories_forgotten ON memories (collection, updated_at) WHERE status = 'forgotten';
CREATE INDEX memories_by_revision ON memories (revision);
CREATE INDEX memories_by_term ON memories USING gin (terms(text_terms, context_terms))
    WITH (gin_pending_list_limit = 256) WHERE status = 'active';

CREATE TABLE vectors (
    memory_id bigint PRIMARY KEY REFERENCES memories ON DELETE CASCADE,
    vector bytea,
    vector_half halfvec GENERATED ALWAYS AS (as_halfvec(vector)) STORED
);
CREATE INDEX vectors_missing ON vectors (memory_id) WHERE vector IS NULL;

CREATE TABLE staged_vectors (
    memory_id bigint PRIMARY KEY REFERENCES memories ON DELETE CASCADE,
    vector bytea NOT NULL
);

CREATE TABLE payloads (
    memory_id bigint PRIMARY KEY REFERENCES memories ON DELETE CASCADE,
    data bytea NOT NULL
);
-- Trying to compress sensor data costs more than it saves.
ALTER TABLE payloads ALTER data SET STORAGE EXTERNAL;

CREATE TABLE sightings (
    memory_id bigint NOT NULL REFERENCES memories ON DELETE CASCADE,
    session_key bigint REFERENCES sessions,
    position bigint NOT NULL,
    at bigint NOT NULL,
    revision bigint NOT NULL,
    uuid {_NAME} NOT NULL,
    PRIMARY KEY (memory_id, uuid)
);
CREATE INDEX sightings_by_session ON sightings (session_key) WHERE session_key IS NOT NULL;
CREATE INDEX sightings_by_revision ON sightings (revision);

CREATE TABLE events (
    memory_id bigint NOT NULL REFERENCES memories ON DELETE CASCADE,
    at bigint NOT NULL,
    confidence float8 NOT NULL,
    uuid {_NAME} NOT NULL,
    action text NOT NULL,
    reason text,
    merged_into text,
    content text NOT NULL,
    context json NOT NULL,
    category text,
    tags text NOT NULL,
    PRIMARY KEY (memory_id, uuid)
);

CREATE TABLE purged (
    memory_id bigint,
    revision bigint NOT NULL,
    uuid {_NAME} PRIMARY KEY
);
CREATE INDEX purged_by_revision ON purged (revision);

CREATE TABLE syncs (
    revision bigint NOT NULL,
    token {_NAME} PRIMARY KEY,
    cursor text NOT NULL
);

CREATE TABLE totals (
    collection {_NAME} NOT NULL,
    active bigint NOT NULL,
    length bigint NOT NULL
);
CREATE INDEX totals_by_collection ON totals (collection);
{_TOTALS}

-- The last write of each connection, by which a client that lost it learns whether it committed.
CREATE TABLE receipts (
    writer uuid PRIMARY KEY,
    serial bigint NOT NULL,
    at timestamptz NOT NULL DEFAULT now()
) WITH (fillfactor = 20);

-- A row lives only inside the transaction that holds it. A batch may hold any number, which it
-- could not of advisory locks.
CREATE UNLOGGED TABLE locks (key bigint PRIMARY KEY);
"""
