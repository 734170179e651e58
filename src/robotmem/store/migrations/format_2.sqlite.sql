-- From format 1 to format 2. This never changes.

ALTER TABLE store ADD COLUMN version TEXT;
-- How often it went back to a backup, and the other store, if any, whose backup it began as.
ALTER TABLE store ADD COLUMN restores INTEGER NOT NULL DEFAULT 0;
ALTER TABLE store ADD COLUMN origin TEXT;
-- A process of format 1 that still has the store open now fails to write, as it must.
ALTER TABLE memories RENAME COLUMN edition TO edited;

UPDATE memories SET status = 'twin', reason = NULL WHERE status = 'merged' AND reason IS NOT NULL;
UPDATE events SET action = 'twin', reason = NULL WHERE action = 'merged' AND reason IS NOT NULL;

ALTER TABLE events ADD COLUMN dated INTEGER;
UPDATE events SET dated = at;

ALTER TABLE decays ADD COLUMN rate_set_at INTEGER NOT NULL DEFAULT 0;
UPDATE decays SET rate_set_at = as_of;
ALTER TABLE sessions ADD COLUMN rate_set_at INTEGER NOT NULL DEFAULT 0;
UPDATE sessions SET rate_set_at = ended_at WHERE ended_at IS NOT NULL;
ALTER TABLE sessions ADD COLUMN stamps TEXT NOT NULL DEFAULT '[[0,0],[0,0]]';
CREATE INDEX sessions_by_ending ON sessions (collection, ended_at, rate_set_at, decay_rate)
    WHERE ended_at IS NOT NULL;

ALTER TABLE memories ADD COLUMN chosen TEXT;
ALTER TABLE events ADD COLUMN chosen TEXT;

ALTER TABLE memories ADD COLUMN fact_key TEXT;
ALTER TABLE memories ADD COLUMN value TEXT NOT NULL DEFAULT '';
ALTER TABLE memories ADD COLUMN first_value TEXT NOT NULL DEFAULT '';
ALTER TABLE events ADD COLUMN value TEXT NOT NULL DEFAULT '';
ALTER TABLE sightings ADD COLUMN value TEXT NOT NULL DEFAULT '';
CREATE INDEX sightings_by_value ON sightings (memory_id, value, at, uuid) WHERE value <> '';

-- So that no call reads a long history for the sake of its end.
ALTER TABLE events ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
UPDATE events SET revision = (SELECT edited FROM memories WHERE id = events.memory_id);
CREATE INDEX events_in_order ON events (memory_id, at, uuid);
CREATE INDEX events_as_stored ON events (memory_id, revision);
CREATE INDEX events_by_value ON events (memory_id, value, at, uuid) WHERE value <> '';
CREATE INDEX updates_in_order ON events (memory_id, dated) WHERE action = 'updated';
CREATE INDEX sightings_in_order ON sightings (memory_id, at);
CREATE INDEX sightings_as_stored ON sightings (memory_id, revision, uuid);
-- How many sightings each value of a key has.
CREATE TABLE tallies (
    memory_id INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    value TEXT NOT NULL,
    sightings INTEGER NOT NULL,
    PRIMARY KEY (memory_id, value)
) STRICT, WITHOUT ROWID;

ALTER TABLE memories ADD COLUMN last_seen INTEGER NOT NULL DEFAULT 0;
UPDATE memories SET last_seen = (SELECT max(at) FROM (
    SELECT memories.created_at AS at
    UNION ALL SELECT at FROM sightings WHERE memory_id = memories.id
    UNION ALL SELECT at FROM events WHERE memory_id = memories.id AND action = 'updated'
) AS seen);
CREATE INDEX memories_by_last_seen ON memories (collection, last_seen, id) WHERE status = 'active';
CREATE INDEX updates_by_time ON events (dated) WHERE action = 'updated';

ALTER TABLE store ADD COLUMN has_synced INTEGER NOT NULL DEFAULT 0;
UPDATE store SET has_synced = 1 WHERE EXISTS (SELECT 1 FROM syncs);
-- 1 while a row is as a pull brought it, so that the other store is known to have it.
ALTER TABLE memories ADD COLUMN pulled INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN pulled INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sightings ADD COLUMN pulled INTEGER NOT NULL DEFAULT 0;
-- Digests of the names of pruned memories and sessions.
CREATE TABLE pruned (name INTEGER PRIMARY KEY, generation INTEGER NOT NULL) STRICT, WITHOUT ROWID;

ALTER TABLE memories ADD COLUMN frame_key INTEGER;
ALTER TABLE memories ADD COLUMN topic_key INTEGER;
ALTER TABLE memories ADD COLUMN rival_keys BLOB;
ALTER TABLE memories ADD COLUMN turn INTEGER NOT NULL DEFAULT 0;
CREATE INDEX memories_by_frame ON memories (frame_key, last_seen, turn, id)
    WHERE status = 'active' AND frame_key IS NOT NULL;
CREATE INDEX memories_by_topic ON memories (topic_key, last_seen, turn, id)
    WHERE status = 'active' AND topic_key IS NOT NULL;

CREATE TABLE accesses (
    memory_id INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    period INTEGER NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (memory_id, period)
) STRICT, WITHOUT ROWID;

CREATE INDEX perceptions_by_id ON memories (collection, id)
    WHERE status = 'active' AND perception_type IS NOT NULL;
CREATE TABLE payload_pieces (
    memory_id INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    start INTEGER NOT NULL,
    size INTEGER NOT NULL,
    stride INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (memory_id, start)
) STRICT;
CREATE TABLE frame_vectors (
    memory_id INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    encoder TEXT NOT NULL,
    path TEXT NOT NULL,
    first_step INTEGER NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (memory_id, encoder, path, first_step)
) STRICT;
