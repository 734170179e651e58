-- From format 1 to format 2. This never changes.

ALTER TABLE store ADD COLUMN version TEXT;
-- How often it went back to a backup, and the other store, if any, whose backup it began as.
ALTER TABLE store ADD COLUMN restores INTEGER NOT NULL DEFAULT 0;
ALTER TABLE store ADD COLUMN origin TEXT;
-- A process of format 1 that still has the store open now fails to write, as it must.
ALTER TABLE memories RENAME COLUMN edition TO edited;

UPDATE memories SET status = 'twin', reason = NULL WHERE status = 'merged' AND reason IS NOT NULL;
UPDATE events SET action = 'twin', reason = NULL WHERE action = 'merged' AND reason IS NOT NULL;

ALTER TABLE events ADD COLUMN dated bigint;
UPDATE events SET dated = at;

ALTER TABLE decays ADD COLUMN rate_set_at bigint NOT NULL DEFAULT 0;
UPDATE decays SET rate_set_at = as_of;
ALTER TABLE sessions ADD COLUMN rate_set_at bigint NOT NULL DEFAULT 0;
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
ALTER TABLE events ADD COLUMN revision bigint NOT NULL DEFAULT 0;
UPDATE events SET revision = (SELECT edited FROM memories WHERE id = events.memory_id);
CREATE INDEX events_in_order ON events (memory_id, at, uuid);
CREATE INDEX events_as_stored ON events (memory_id, revision);
CREATE INDEX events_by_value ON events (memory_id, value, at, uuid) WHERE value <> '';
CREATE INDEX updates_in_order ON events (memory_id, dated) WHERE action = 'updated';
CREATE INDEX sightings_in_order ON sightings (memory_id, at);
CREATE INDEX sightings_as_stored ON sightings (memory_id, revision, uuid);
-- How many sightings each value of a key has.
CREATE TABLE tallies (
    memory_id bigint NOT NULL REFERENCES memories ON DELETE CASCADE,
    value TEXT NOT NULL,
    sightings bigint NOT NULL,
    PRIMARY KEY (memory_id, value)
) ;

ALTER TABLE memories ADD COLUMN last_seen bigint NOT NULL DEFAULT 0;
UPDATE memories SET last_seen = (SELECT max(at) FROM (
    SELECT memories.created_at AS at
    UNION ALL SELECT at FROM sightings WHERE memory_id = memories.id
    UNION ALL SELECT at FROM events WHERE memory_id = memories.id AND action = 'updated'
) AS seen);
CREATE INDEX memories_by_last_seen ON memories (collection, last_seen, id) WHERE status = 'active';
CREATE INDEX updates_by_time ON events (dated) WHERE action = 'updated';

ALTER TABLE store ADD COLUMN has_synced bigint NOT NULL DEFAULT 0;
UPDATE store SET has_synced = 1 WHERE EXISTS (SELECT 1 FROM syncs);
-- 1 while a row is as a pull brought it, so that the other store is known to have it.
ALTER TABLE memories ADD COLUMN pulled bigint NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN pulled bigint NOT NULL DEFAULT 0;
ALTER TABLE sightings ADD COLUMN pulled bigint NOT NULL DEFAULT 0;
-- Digests of the names of pruned memories and sessions.
CREATE TABLE pruned (name bigint PRIMARY KEY, generation bigint NOT NULL) ;

ALTER TABLE memories ADD COLUMN frame_key bigint;
ALTER TABLE memories ADD COLUMN topic_key bigint;
ALTER TABLE memories ADD COLUMN rival_keys bytea;
ALTER TABLE memories ADD COLUMN turn bigint NOT NULL DEFAULT 0;
CREATE INDEX memories_by_frame ON memories (frame_key, last_seen, turn, id)
    WHERE status = 'active' AND frame_key IS NOT NULL;
CREATE INDEX memories_by_topic ON memories (topic_key, last_seen, turn, id)
    WHERE status = 'active' AND topic_key IS NOT NULL;

CREATE TABLE accesses (
    memory_id bigint NOT NULL REFERENCES memories ON DELETE CASCADE,
    period bigint NOT NULL,
    at bigint NOT NULL,
    PRIMARY KEY (memory_id, period)
) ;

CREATE INDEX perceptions_by_id ON memories (collection, id)
    WHERE status = 'active' AND perception_type IS NOT NULL;
CREATE TABLE payload_pieces (
    memory_id bigint NOT NULL REFERENCES memories ON DELETE CASCADE,
    start bigint NOT NULL,
    size bigint NOT NULL,
    stride bigint NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (memory_id, start)
) ;
CREATE TABLE frame_vectors (
    memory_id bigint NOT NULL REFERENCES memories ON DELETE CASCADE,
    encoder TEXT NOT NULL,
    path TEXT NOT NULL,
    first_step bigint NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (memory_id, encoder, path, first_step)
) ;

ALTER TABLE payload_pieces ALTER data SET STORAGE EXTERNAL;
ALTER TABLE frame_vectors ALTER data SET STORAGE EXTERNAL;

-- Each of these functions is the twin of a rule in `core.filters` or `core.values`.
DROP FUNCTION reach(json, text[]);

-- `paths.reach`. `used` has the numbers of keys that the ways to `value` have used up. The result
-- is NULL where that has a gap, unless the gap is in a list: then it is a null among the values.
CREATE FUNCTION reach(value json, keys text[], used integer[], gaps_are_null boolean) RETURNS json[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    hits json[];
    unfinished integer[];
    expects_name boolean := FALSE;
    onward integer[];
    start integer;
    stop integer;
    name text;
    item json;
    place integer := 0;
BEGIN
    -- Most steps are through an object with one way on, and need no query.
    WHILE cardinality(used) = 1 AND json_typeof(value) = 'object'
        AND strpos(value::text, left(to_json(keys[used[1] + 1])::text, -1) || '.') = 0
    LOOP
        value := value -> keys[used[1] + 1];
        used := ARRAY[used[1] + 1];
    END LOOP;
    unfinished := array_remove(used, cardinality(keys));
    IF unfinished <> used AND value IS NOT NULL THEN
        hits := ARRAY[value];
    END IF;
    IF unfinished = '{}' THEN
        RETURN hits;
    ELSIF json_typeof(value) = 'object' THEN
        FOR name, item IN SELECT * FROM json_each(value) AS pair
        WHERE split_part(pair.key, '.', 1) = ANY (keys) LOOP
            onward := '{}';
            FOREACH start IN ARRAY unfinished LOOP
                stop := start + cardinality(string_to_array(name, '.'));
                IF keys[start + 1:stop] = string_to_array(name, '.') THEN
                    onward := onward || stop;
                END IF;
            END LOOP;
            hits := hits || reach(item, keys, onward, gaps_are_null);
        END LOOP;
    ELSIF json_typeof(value) = 'array' THEN
        FOREACH start IN ARRAY unfinished LOOP
            expects_name := expects_name OR keys[start + 1] COLLATE "C" !~ '^[0-9]{1,9}$';
        END LOOP;
        IF expects_name THEN
            hits := coalesce(hits, '{}');
        END IF;
        FOR item IN SELECT json_array_elements(value) LOOP
            onward := CASE WHEN json_typeof(item) = 'object' THEN unfinished ELSE '{}' END;
            FOREACH start IN ARRAY unfinished LOOP
                IF length(keys[start + 1]) < 10 AND start + 1 <> ALL (onward)
                    AND ltrim(keys[start + 1], '0') = ltrim(place::text, '0')
                THEN
                    onward := onward || start + 1;
                END IF;
            END LOOP;
            IF onward <> '{}' THEN
                hits := hits || coalesce(reach(item, keys, onward, gaps_are_null), CASE
                    WHEN gaps_are_null AND expects_name AND json_typeof(item) = 'object'
                    THEN ARRAY['null'::json] END);
            END IF;
            place := place + 1;
        END LOOP;
    END IF;
    RETURN hits;
END $$;

-- `moments.moment_of`. Casting would round to microseconds, refuse some offsets and obey TimeZone.
CREATE FUNCTION moment_of(written text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    width integer := CASE WHEN substr(written, 5, 1) = '-' THEN 10 ELSE 8 END;
    day text;
    first date;
    clock text;
    zone text;
BEGIN
    IF written COLLATE "C" !~ (
        '^(?!0000)(?=[0-9]{4}-..-|[0-9]{8}[Tt])[0-9]{4}-?(0[1-9]|1[0-2])-?(0[1-9]|[1-3][0-9])'
        '(([Tt]|[ _](?=..:))([01][0-9]|2[0-4])(:?[0-5][0-9](:?([0-5][0-9]|60)([.,][0-9]+)?)?)?'
        '( ?([Zz]|UTC|[+-]([01][0-9]|2[0-3])(:?[0-5][0-9]){0,2}))?)?$'
    ) THEN
        RETURN NULL;
    END IF;
    day := replace(left(written, width), '-', '');
    first := make_date(left(day, 4)::integer, substr(day, 5, 2)::integer, 1);
    IF first + right(day, 2)::integer > first + interval '1 month' THEN
        RETURN NULL;
    END IF;
    clock := translate(substr(written, width + 2), ',+:ZzUTC ', '.-');
    zone := rpad(split_part(clock, '-', 2), 6, '0');
    clock := split_part(clock, '-', 1);
    RETURN lpad((
        (first - date '0001-01-01' + right(day, 2)::bigint) * 86400
        + seconds_of(rpad(clock, 6, '0'))
        + seconds_of(zone) * CASE WHEN strpos(written, '+') > 0 THEN -1 ELSE 1 END
    )::text, 12, '0') || '.' || rtrim(split_part(clock, '.', 2), '0');
END $$;

CREATE FUNCTION seconds_of(digits text) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN left(digits, 2)::integer * 3600 + substr(digits, 3, 2)::integer * 60
    + right(digits, 2)::integer;

-- `equality.key_of`, as far as the numbers in `respellings`.
CREATE FUNCTION key_of(value jsonb, respellings jsonb) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    CASE jsonb_typeof(value)
    WHEN 'string' THEN
        RETURN coalesce(to_jsonb(chr(65535) || moment_of(value #>> '{}')), value);
    WHEN 'number' THEN
        RETURN coalesce(respellings -> value::text, value);
    WHEN 'array' THEN
        RETURN (SELECT coalesce(jsonb_agg(key_of(item, respellings) ORDER BY place), '[]')
            FROM jsonb_array_elements(value) WITH ORDINALITY AS items (item, place));
    WHEN 'object' THEN
        RETURN (SELECT coalesce(jsonb_object_agg(name, key_of(item, respellings)), '{}')
            FROM jsonb_each(value) AS items (name, item));
    ELSE
        RETURN value;
    END CASE;
END $$;
