-- A new store. This never changes: the later formats lead on from it.

PRAGMA application_id = 1380795725;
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
    ON memories (collection, accessed_at % 86400000000, accessed_at, confidence, category)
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


CREATE VIRTUAL TABLE keywords USING fts5(
    text_terms, context_terms, content = '', tokenize = "ascii tokenchars '.+#'"
);
INSERT INTO keywords (keywords, rank) VALUES ('secure-delete', 1);

CREATE VIRTUAL TABLE keyword_counts USING fts5vocab(keywords, row);
CREATE VIRTUAL TABLE keyword_instances USING fts5vocab(keywords, instance);

CREATE TRIGGER memory_added AFTER INSERT ON memories BEGIN 
    INSERT INTO keywords (rowid, text_terms, context_terms)
    SELECT new.id, new.text_terms, new.context_terms WHERE new.status = 'active';
    INSERT INTO totals SELECT new.collection, 1, new.length WHERE new.status = 'active'
    ON CONFLICT DO UPDATE SET active = active + 1, length = length + excluded.length;
 END;
CREATE TRIGGER memory_deleted AFTER DELETE ON memories BEGIN 
    INSERT INTO keywords (keywords, rowid, text_terms, context_terms)
    SELECT 'delete', old.id, old.text_terms, old.context_terms WHERE old.status = 'active';
    UPDATE totals SET active = active - 1, length = length - old.length
    WHERE collection = old.collection AND old.status = 'active';
 END;
CREATE TRIGGER memory_changed AFTER UPDATE OF status, text_terms, context_terms, length ON memories
BEGIN 
    INSERT INTO keywords (keywords, rowid, text_terms, context_terms)
    SELECT 'delete', old.id, old.text_terms, old.context_terms WHERE old.status = 'active';
    UPDATE totals SET active = active - 1, length = length - old.length
    WHERE collection = old.collection AND old.status = 'active';
 
    INSERT INTO keywords (rowid, text_terms, context_terms)
    SELECT new.id, new.text_terms, new.context_terms WHERE new.status = 'active';
    INSERT INTO totals SELECT new.collection, 1, new.length WHERE new.status = 'active'
    ON CONFLICT DO UPDATE SET active = active + 1, length = length + excluded.length;
 END;
