SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA released_store;
CREATE FUNCTION released_store.as_halfvec(bytes bytea) RETURNS public.halfvec
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    RETURN (NULLIF(ARRAY(SELECT ((get_byte(bytes, generate_series(0, (length(bytes) - 1))) # 128) - 128)), '{}'::integer[]))::public.halfvec;
CREATE FUNCTION released_store.keep_totals() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION released_store.key_of(value jsonb, respellings jsonb) RETURNS jsonb
    LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
    AS $$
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
CREATE FUNCTION released_store.moment_of(written text) RETURNS text
    LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
    AS $_$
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
END $_$;
CREATE FUNCTION released_store.reach(value json, keys text[], used integer[], gaps_are_null boolean) RETURNS json[]
    LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
    AS $_$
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
END $_$;
CREATE FUNCTION released_store.seconds_of(digits text) RETURNS integer
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN (((("left"(digits, 2))::integer * 3600) + ((substr(digits, 3, 2))::integer * 60)) + ("right"(digits, 2))::integer);
CREATE FUNCTION released_store.terms(text_terms text, context_terms text) RETURNS text[]
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN (string_to_array(text_terms, ' '::text) || string_to_array(context_terms, ' '::text));
CREATE FUNCTION released_store.with_exact_floats(value json) RETURNS jsonb
    LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
    AS $$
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
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE released_store.accesses (
    memory_id bigint NOT NULL,
    period bigint NOT NULL,
    at bigint NOT NULL
);
CREATE TABLE released_store.decays (
    collection text NOT NULL COLLATE pg_catalog."C",
    as_of bigint NOT NULL,
    rate double precision NOT NULL,
    rate_set_at bigint DEFAULT 0 NOT NULL
);
CREATE TABLE released_store.events (
    memory_id bigint NOT NULL,
    at bigint NOT NULL,
    confidence double precision NOT NULL,
    uuid text NOT NULL COLLATE pg_catalog."C",
    action text NOT NULL,
    reason text,
    merged_into text,
    content text NOT NULL,
    context json NOT NULL,
    category text,
    tags text NOT NULL,
    dated bigint,
    chosen text,
    value text DEFAULT ''::text NOT NULL,
    revision bigint DEFAULT 0 NOT NULL
);
CREATE TABLE released_store.frame_vectors (
    memory_id bigint NOT NULL,
    encoder text NOT NULL,
    path text NOT NULL,
    first_step bigint NOT NULL,
    data bytea NOT NULL
);
ALTER TABLE ONLY released_store.frame_vectors ALTER COLUMN data SET STORAGE EXTERNAL;
CREATE UNLOGGED TABLE released_store.locks (
    key bigint NOT NULL
);
CREATE TABLE released_store.memories (
    id bigint NOT NULL,
    confidence double precision NOT NULL,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    accessed_at bigint NOT NULL,
    session_key bigint,
    "position" bigint NOT NULL,
    previous_id bigint,
    times_seen bigint DEFAULT 1 NOT NULL,
    revision bigint NOT NULL,
    edited bigint CONSTRAINT memories_edition_not_null NOT NULL,
    claim_key bigint,
    cause_key bigint NOT NULL,
    length integer NOT NULL,
    collection text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL,
    perception_type text,
    category text,
    uuid text NOT NULL COLLATE pg_catalog."C",
    merged_into text COLLATE pg_catalog."C",
    tags text NOT NULL,
    context json NOT NULL,
    text_terms text NOT NULL COLLATE pg_catalog."C",
    context_terms text NOT NULL COLLATE pg_catalog."C",
    content text NOT NULL,
    metadata text NOT NULL,
    reason text,
    chosen text,
    fact_key text,
    value text DEFAULT ''::text NOT NULL,
    first_value text DEFAULT ''::text NOT NULL,
    last_seen bigint DEFAULT 0 NOT NULL,
    pulled bigint DEFAULT 0 NOT NULL,
    frame_key bigint,
    topic_key bigint,
    rival_keys bytea,
    turn bigint DEFAULT 0 NOT NULL
);
ALTER TABLE released_store.memories ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME released_store.memories_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE released_store.payload_pieces (
    memory_id bigint NOT NULL,
    start bigint NOT NULL,
    size bigint NOT NULL,
    stride bigint NOT NULL,
    data bytea NOT NULL
);
ALTER TABLE ONLY released_store.payload_pieces ALTER COLUMN data SET STORAGE EXTERNAL;
CREATE TABLE released_store.payloads (
    memory_id bigint NOT NULL,
    data bytea NOT NULL
);
ALTER TABLE ONLY released_store.payloads ALTER COLUMN data SET STORAGE EXTERNAL;
CREATE TABLE released_store.pruned (
    name bigint NOT NULL,
    generation bigint NOT NULL
);
CREATE TABLE released_store.purged (
    memory_id bigint,
    revision bigint NOT NULL,
    uuid text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE released_store.receipts (
    writer uuid NOT NULL,
    serial bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL
)
WITH (fillfactor='20');
CREATE TABLE released_store.robotmem_format (
    version integer NOT NULL
);
CREATE TABLE released_store.sessions (
    key bigint NOT NULL,
    started_at bigint NOT NULL,
    ended_at bigint,
    outcome_score double precision,
    decay_rate double precision,
    entries bigint DEFAULT 0 NOT NULL,
    revision bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    collection text NOT NULL COLLATE pg_catalog."C",
    context json NOT NULL,
    result text,
    rate_set_at bigint DEFAULT 0 NOT NULL,
    stamps text DEFAULT '[[0,0],[0,0]]'::text NOT NULL,
    pulled bigint DEFAULT 0 NOT NULL
);
ALTER TABLE released_store.sessions ALTER COLUMN key ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME released_store.sessions_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE released_store.sightings (
    memory_id bigint NOT NULL,
    session_key bigint,
    "position" bigint NOT NULL,
    at bigint NOT NULL,
    revision bigint NOT NULL,
    uuid text NOT NULL COLLATE pg_catalog."C",
    value text DEFAULT ''::text NOT NULL,
    pulled bigint DEFAULT 0 NOT NULL
);
CREATE TABLE released_store.staged_vectors (
    memory_id bigint NOT NULL,
    vector bytea NOT NULL
);
CREATE TABLE released_store.store (
    uuid text NOT NULL,
    stamp_offset bigint DEFAULT 0 NOT NULL,
    home oid,
    model text,
    dimension integer,
    generation bigint DEFAULT 0 NOT NULL,
    staged_model text,
    version text,
    restores integer DEFAULT 0 NOT NULL,
    origin text,
    has_synced bigint DEFAULT 0 NOT NULL
);
CREATE TABLE released_store.syncs (
    revision bigint NOT NULL,
    token text NOT NULL COLLATE pg_catalog."C",
    cursor text NOT NULL
);
CREATE TABLE released_store.tallies (
    memory_id bigint NOT NULL,
    value text NOT NULL,
    sightings bigint NOT NULL
);
CREATE TABLE released_store.totals (
    collection text NOT NULL COLLATE pg_catalog."C",
    active bigint NOT NULL,
    length bigint NOT NULL
);
CREATE TABLE released_store.vectors (
    memory_id bigint NOT NULL,
    vector bytea,
    vector_half public.halfvec GENERATED ALWAYS AS (released_store.as_halfvec(vector)) STORED
);
INSERT INTO released_store.accesses VALUES (4, 684, 1773225300000000);
INSERT INTO released_store.accesses VALUES (5, 684, 1773225300000000);
INSERT INTO released_store.decays VALUES ('default', 1775822100000000, 0, 0);
INSERT INTO released_store.events VALUES (3, 1773225300000000, 0.8, '95f733b8-8366-4029-bb11-49a602c4caf8', 'created', NULL, NULL, 'the red cup slips from the gripper', '{}', 'observation', '["slip","gripper"]', 1773225300000000, '[]', '', 864);
INSERT INTO released_store.events VALUES (3, 1773225300000001, 0.8, '8a6565b8-3fda-4df8-bcf4-4d13023552e2', 'merged', NULL, '725b3095-8ea2-45f1-bb46-570a80a8e552', 'the red cup slips from the gripper', '{}', 'observation', '["slip","gripper"]', 1773225300000001, '[]', '', 864);
INSERT INTO released_store.events VALUES (5, 1773225300000000, 0.87, 'd447a39b-4604-495f-96e0-2f05c8ac6eaf', 'created', NULL, NULL, 'grip_force 12.5N holds the plates', '{"params":{"force":12.5,"big":1180591620717411303424,"tiny":5e-324},"at":[0.1,0.2]}', 'observation', '["grasping","force"]', 1773225300000000, '[]', '', 868);
INSERT INTO released_store.events VALUES (5, 1775817300000000, 0.87, '262d0344-f484-4230-805d-8fc05afe5fe8', 'updated', NULL, NULL, 'grip_force 11.0N holds the plates', '{"params":{"force":11.0}}', 'observation', '["grasping","force"]', 1775817300000000, '[]', '', 868);
INSERT INTO released_store.events VALUES (10, 1775820900000000, 0.8, '4e75e179-4403-44db-9b4d-1e4f9af58610', 'created', NULL, NULL, 'a "quoted"' || chr(13) || '
line withbreaks	\ and 🦾', '{}', 'observation', '[]', 1775820900000000, '[]', '', 876);
INSERT INTO released_store.events VALUES (10, 1775820900000001, 0.8, 'dc559541-d038-4d1f-be6a-0f5d92468198', 'forgotten', 'by mistake', NULL, 'a "quoted"' || chr(13) || '
line withbreaks	\ and 🦾', '{}', 'observation', '[]', 1775820900000001, '[]', '', 876);
INSERT INTO released_store.events VALUES (10, 1775820900000002, 0.8, '3704e323-4f11-4516-bcc4-6b9d2bab3c01', 'restored', NULL, NULL, 'a "quoted"' || chr(13) || '
line withbreaks	\ and 🦾', '{}', 'observation', '[]', 1775820900000002, '[]', '', 877);
INSERT INTO released_store.events VALUES (11, 1775820900000000, 0.8, '427a6f02-0364-4fb4-afc2-5754fee427ef', 'created', NULL, NULL, 'the lid is loose', '{}', 'observation', '[]', 1775820900000000, '[]', '', 878);
INSERT INTO released_store.events VALUES (11, 1775820900000001, 0.8, 'b8d13442-da53-4ca2-bbb3-dd65d2d15261', 'forgotten', '传感器误差', NULL, 'the lid is loose', '{}', 'observation', '[]', 1775820900000001, '[]', '', 878);
INSERT INTO released_store.events VALUES (19, 1775821200000000, 0.8, '22bf280d-6886-4902-b8da-1d59ea9923aa', 'created', NULL, NULL, 'The dock is in room A', '{}', 'observation', '["docking"]', 1775821200000000, '[]', '1efe17aa060efc99', 882);
INSERT INTO released_store.events VALUES (19, 1775821500000000, 0.8, '147ca611-ffde-45ca-b49c-292fb4b507a1', 'updated', NULL, NULL, 'The dock is in room B', '{}', 'observation', '["docking"]', 1775821500000000, '[]', '2c64479ddfa80210', 882);
INSERT INTO released_store.events VALUES (19, 1775821800000000, 0.8, '7ebf6b56-723e-4608-b31f-f8c9b6f42759', 'updated', NULL, NULL, 'The dock is in room A', '{}', 'observation', '["docking"]', 1775821800000000, '[]', '1efe17aa060efc99', 883);
INSERT INTO released_store.events VALUES (26, 1775822460000000, 0.8, '4bb5aafd-c8fc-41ab-be41-a23fa801e7bc', 'created', NULL, NULL, 'the knives are in the top drawer', '{}', 'observation', '["door"]', 1775822460000000, '[]', '', 896);
INSERT INTO released_store.events VALUES (26, 1775822460000001, 0.8, '00000000-dfd1-40d3-b8e4-571dbdd40ddc', 'twin', NULL, '1caed322-9fed-403f-af7d-8b9b7163c031', 'the knives are in the top drawer', '{}', 'observation', '["door"]', NULL, '[]', '', 896);
INSERT INTO released_store.events VALUES (27, 1775822520000000, 0.8, '1f797cde-026e-44e3-9822-85680b2a0429', 'created', NULL, NULL, 'The dock is in room C', '{}', 'observation', '["docking"]', 1775822520000000, '[]', '6873c67b330c880c', 896);
INSERT INTO released_store.events VALUES (27, 1775822520000001, 0.8, '00000000-6b2b-4672-b846-5b8d948891c6', 'twin', NULL, '22bf280d-6886-4902-b8da-1d59ea9923aa', 'The dock is in room C', '{}', 'observation', '["docking"]', NULL, '[]', '6873c67b330c880c', 896);
INSERT INTO released_store.events VALUES (19, 1775822520000000, 0.8, 'c5dd0a64-81af-5345-b7d1-82c21550c6d9', 'noted', NULL, NULL, 'The dock is in room C', '{}', 'observation', '["docking"]', 1775822520000000, '[]', '6873c67b330c880c', 896);
INSERT INTO released_store.events VALUES (19, 1775822520000001, 0.8, '00000000-2691-e959-d84f-5effb9b1bb38', 'updated', NULL, NULL, 'The dock is in room C', '{}', 'observation', '["docking"]', 1775822520000000, '[]', '6873c67b330c880c', 896);
INSERT INTO released_store.memories VALUES (6, 0.8, 1773225300000000, 1773225300000000, 1773225300000000, 3, 4, 5, 1, 863, 863, NULL, 0, 2, 'default', 'active', 'proprioceptive', NULL, '5a138fc5-d09b-4f0d-969c-f29629466a36', NULL, '["joint","orientation"]', '{}', 'joint angl', '', 'joint angles', '{"hz":100}', NULL, '[]', NULL, '', '', 1773225300000000, 0, NULL, NULL, NULL, 0);
INSERT INTO released_store.memories VALUES (3, 0.8, 1773225300000000, 1773225300000001, 1773225300000000, 3, 1, NULL, 1, 864, 864, 5066239349758491364, 0, 4, 'default', 'merged', NULL, 'observation', '95f733b8-8366-4029-bb11-49a602c4caf8', '725b3095-8ea2-45f1-bb46-570a80a8e552', '["slip","gripper"]', '{}', 'red cup slip gripper', '', 'the red cup slips from the gripper', '{}', NULL, '[]', NULL, '', '', 1773225300000000, 0, 3962086076155108388, 2219536491274578683, '\x241cbf524b28fc367f13e29774b91832d9c29cb3a570bb0591f9cd7822e50942a320a55c644ba542', 0);
INSERT INTO released_store.memories VALUES (4, 0.83, 1773225300000000, 1773225300000000, 1775817300000000, 3, 2, 3, 2, 866, 861, 5066239349758491364, 2684801495335243521, 6, 'default', 'active', NULL, 'observation', '725b3095-8ea2-45f1-bb46-570a80a8e552', NULL, '["slip","gripper","liquid"]', '{}', 'red cup slip gripper becaus wet', '', 'the red cup slips from the gripper because it is wet', '{}', NULL, '[]', NULL, '', '', 1775817300000000, 0, 3962086076155108388, 2219536491274578683, '\x241cbf524b28fc367f13e29774b91832d9c29cb3a570bb0591f9cd7822e50942a320a55c644ba5425810eabd9fcd8d1e', 0);
INSERT INTO released_store.memories VALUES (7, 0.84, 1775817300000000, 1775817300000000, 1775817300000000, 4, 2, NULL, 1, 867, 867, 3868027053889851435, 0, 4, 'default', 'active', NULL, 'constraint', '20e1bc9e-c232-43a8-9f44-3227bfcbc428', NULL, '["安全"]', '{}', 'never exceed 40 40n', '', 'never exceed 40N', '{}', NULL, '["category","tags"]', NULL, '', '', 1775817300000000, 0, 8812646121925350330, 1119209212347366203, '\xba9395dcf4ce4c7ae00b61783860b71d375ef383e7fe2143', 0);
INSERT INTO released_store.memories VALUES (5, 0.87, 1773225300000000, 1775817300000000, 1775817300000000, 3, 3, 4, 1, 868, 868, 704156548444084192, 0, 7, 'default', 'active', NULL, 'observation', 'd447a39b-4604-495f-96e0-2f05c8ac6eaf', NULL, '["grasping","force"]', '{"params":{"force":11.0}}', 'grip forc 11 11n hold plate', 'forc', 'grip_force 11.0N holds the plates', '{}', NULL, '[]', NULL, '', '', 1775817300000000, 0, 7277040745881828504, 3262713077997062146, '\x987c54c2003efd64c29c1ded7e669628636fbac24701b4566c69bb8ae160c7581db409ee9065a10635274b19c47ec5029dda74e415cf656f', 0);
INSERT INTO released_store.memories VALUES (8, 0.6, 1775820900000000, 1775820900000000, 1775820900000000, 5, 1, NULL, 1, 871, 871, 38695128387708690, 0, 13, '厨房', 'active', NULL, 'observation', '1ff4e9a6-110b-40e3-bb1b-4c4802d92db6', NULL, '["grasping"]', '{}', '用 ur5e 抓取 取红 红色 色杯 杯子 抓 取 红 色 杯 子', '', '用UR5e抓取红色杯子', '{}', NULL, '[]', NULL, '', '', 1775820900000000, 0, 7972816118088873480, 638342075696874957, '\x083632820422a56ee332d67c0a467a0009911f9b2e4ba25c29fb4332b7e6437d0a9221ef900ec3458400584c10076266c036e77eb7b1a733c5e6efe13917ff1e', 0);
INSERT INTO released_store.memories VALUES (9, 0.8, 1775820900000000, 1775820900000000, 1775820900000000, NULL, 0, NULL, 1, 872, 872, NULL, 0, 3, 'default', 'active', 'auditory', NULL, '60cc1fd6-f909-43b5-a20c-1f28c1076e4f', NULL, '[]', '{}', 'hum without data', '', 'a hum without data', '{}', NULL, '[]', NULL, '', '', 1775820900000000, 0, NULL, NULL, NULL, 0);
INSERT INTO released_store.memories VALUES (10, 0.8, 1775820900000000, 1775820900000002, 1775820900000000, NULL, 0, NULL, 1, 877, 877, 8545537262119428955, 0, 5, 'default', 'active', NULL, 'observation', '4e75e179-4403-44db-9b4d-1e4f9af58610', NULL, '[]', '{}', 'quot line break 🦾 a', '', 'a "quoted"' || chr(13) || '
line withbreaks	\ and 🦾', '{}', NULL, '[]', NULL, '', '', 1775820900000000, 0, 306996827478251163, 8250694003221254037, '\x9b5603f1fcab4204ec1e796bd979072cdfacbfc7db1a612e78674c4f21134a113fa3b1293c5d4264', 0);
INSERT INTO released_store.memories VALUES (11, 0.8, 1775820900000000, 1775820900000001, 1775820900000000, NULL, 0, NULL, 1, 878, 878, 5426994170773393221, 0, 2, 'default', 'forgotten', NULL, 'observation', '427a6f02-0364-4fb4-afc2-5754fee427ef', NULL, '[]', '{}', 'lid loos', '', 'the lid is loose', '{}', '传感器误差', '[]', NULL, '', '', 1775820900000000, 0, 5093620162833087382, 2811785569840639172, '\x96fb6e0a8d2cb046db0a192991493451cd09a81d7b45b075', 0);
INSERT INTO released_store.memories VALUES (13, 0.86, 1775820900000000, 1775820900000000, 1775820900000000, NULL, 0, NULL, 1, 880, 880, 5902818467607552680, 4725286506535558580, 15, 'default', 'active', NULL, 'observation', 'f18d4e16-58e2-4fcf-8558-4d1a40e33699', NULL, '["pushing","speed","pulling","wheel","slip"]', '{"task":{"name":"Pushing boxes","success":true,"步骤":["抓取",2.0]}}', 'push box slowli work better pull becaus wheel not slip', 'push box 抓取 抓 取', 'Pushing the boxes slowly works better than pulling them, because the wheels don''t slip', '{}', NULL, '[]', NULL, '', '', 1775820900000000, 0, 2616856247748294135, 6072069068375500077, '\xf7754c83e4f05024e0c812231bae571c9fdab8de3ea2875965d31d5aa24f7522532dce5ca40caf64a320a55c644ba542edbd1a263b301658da1e37549ed273759d7d98179a00ca0d59533a5ada34641a', 0);
INSERT INTO released_store.memories VALUES (14, 0.85, 1775820900000000, 1775820900000000, 1775820900000000, NULL, 0, NULL, 1, 880, 880, 3996522665473953936, 0, 13, 'default', 'active', NULL, 'constraint', 'c524671c-3d9e-4119-8aa0-66fcffe8ae7f', NULL, '["door"]', '{"task":{"name":"Pushing boxes","success":true,"步骤":["抓取",2.0]}}', 'not open left drawer befor close right one', 'push box 抓取 抓 取', 'Do not open the left drawer before closing the right one', '{}', NULL, '[]', NULL, '', '', 1775820900000000, 0, 5918834773832103690, 5289415125209573688, '\x0af77d12deec23524406fc19d942aa406c36b923d235b907df1a75b1a4a6e418b5d73ff19a45bb0c0e4f02e0d4470b31ba2fb21274155d16', 0);
INSERT INTO released_store.memories VALUES (15, 0.87, 1775820900000000, 1775820900000000, 1775820900000000, NULL, 0, NULL, 1, 880, 880, 4201601827949385936, 0, 12, 'default', 'active', NULL, 'observation', '36ce596e-14a7-4555-adb9-89012377b5e6', NULL, '["battery"]', '{"task":{"name":"Pushing boxes","success":true,"步骤":["抓取",2.0]}}', 'batteri below twenti percent charg 1.5 h', 'push box 抓取 抓 取', 'If the battery is below twenty percent, charge it for 1.5 h', '{}', NULL, '[]', NULL, '', '', 1775820900000000, 0, 5869781970632863707, 5375007215195246684, '\xdb6f90549aa77551ae869240829acd31674ed8972823a857215a47bc18f73b449c0c31b79217254a', 0);
INSERT INTO released_store.memories VALUES (16, 0.87, 1775820900000000, 1775820900000000, 1775820900000000, NULL, 0, NULL, 1, 880, 880, 7590006855321262473, 0, 24, 'default', 'active', NULL, 'observation', '31dda325-9d13-4e42-bfcf-90b7a66cad85', NULL, '["grasping","force"]', '{"task":{"name":"Pushing boxes","success":true,"步骤":["抓取",2.0]}}', 'arm 01 arm01 move 0.25 m along x 3 cm s grip forc gripforc grip forc 1 200 mn', 'push box 抓取 抓 取', 'arm-01 moved -0.25 m along +x at 3 cm/s; gripForce and grip_force were 1,200 mN', '{}', NULL, '[]', NULL, '', '', 1775820900000000, 0, 7143888158794478305, 5131487923928045719, '\xe17210346e3024639c9c91a7e9e3704b090d0c707c698d330361530726bb35672143e8a72e092c05ae391db9fa4f0b69cb45dbadf15e665b5eb3be5fc52a167c2590680660edb9169718f03a14b53647a42d0aa95c9aa6616c69bb8ae160c7586db3daf3e837f8171db409ee9065a10699cb4dc928bd6c3568cd3083990aa52796219d1f8a113e1157e72e39e43c9c2b46c34a01baa46406', 0);
INSERT INTO released_store.memories VALUES (17, 0.85, 1775820900000000, 1775820900000000, 1775820900000000, NULL, 0, NULL, 1, 880, 880, 1749388885174119763, 0, 15, 'default', 'active', NULL, 'observation', 'c36c71ad-a4fa-4a19-87bb-6a1126ecf6cd', NULL, '["software"]', '{"task":{"name":"Pushing boxes","success":true,"步骤":["抓取",2.0]}}', 'cafe robot c++ driver 2 log naiv uber long messag', 'push box 抓取 抓 取', 'Ｃafé robot''s C++ driver #2 logs naïve ÜBER-long messages', '{}', NULL, '[]', NULL, '', '', 1775820900000000, 0, 3190901711017706351, 668545783489769864, '\x6f836536335c482cb66f64159162f9269c9c91a7e9e3704b0330abfa3cb8231ba4a4419129950663f6aed6047980cc35eed8b0230a482c31dcd8b3ccf6c76517c5b32c8139545030faf6dd294956401152a0fc8cbbd04263e43e894a782c585b4e2f9025af9f414a', 0);
INSERT INTO released_store.memories VALUES (18, 0.9, 1775820900000000, 1775820900000000, 1775820900000000, NULL, 0, NULL, 1, 880, 880, 300717686409318111, 0, 53, 'default', 'active', NULL, 'constraint', '32bb6fa1-9279-4363-8009-e0b756abd032', NULL, '["placing"]', '{"task":{"name":"Pushing boxes","success":true,"步骤":["抓取",2.0]}}', '因为 为桌 桌面 面太 太滑 先把 把左 左边 边的 的两 两个 个杯 杯子 子放 放下 不要 要超 超过 过十 十二 二点 点五 五牛 因 为 桌 面 太 滑 先 把 左 边 两 个 杯 子 放 下 不 要 超 过 十 二 点 五 牛', 'push box 抓取 抓 取', '因为桌面太滑，先把左边的两个杯子放下，不要超过十二点五牛', '{}', NULL, '[]', NULL, '', '', 1775820900000000, 0, 5896342966391623095, 6503036360979202571, '\xb74da511b004d4511cf94db528d31d220330abfa3cb8231b6994e001a784db3656e88aec9b035a01a716bcc884eebf4a9b77c67d16d50968860dd2454fcb7d383017f9ca828c21371e592d1664a14a7f7b6e75d00e53a242f46be44b83aefa323fa835b9f3ed8d4cd5be4b1e1f27ac0c8ae62b2256460c3e84bb4ce063e7c2422074fac00dc42b366a7da9cb168c947f24267e67a4e8472dcbd847b842e09d10', 0);
INSERT INTO released_store.memories VALUES (27, 0.8, 1775822520000000, 1775822520000001, 1775822520000000, NULL, 0, NULL, 1, 896, 896, 6101568273728147768, 0, 3, 'default', 'twin', NULL, 'observation', '1f797cde-026e-44e3-9822-85680b2a0429', '22bf280d-6886-4902-b8da-1d59ea9923aa', '["docking"]', '{}', 'dock room c', '', 'The dock is in room C', '{}', NULL, '[]', 'dock', '6873c67b330c880c', '6873c67b330c880c', 1775822520000000, 1, 4465957896231775766, 2994073120473557063, '\x16eebe820b45fa3da4a4419129950663a3ae3d1895c24008f1a9e93b0ca49b78', 0);
INSERT INTO released_store.memories VALUES (21, 0.8, 1775821800000000, 1775821800000000, 1775821800000000, NULL, 0, NULL, 2, 887, 886, 434787139639205145, 0, 2, 'default', 'active', NULL, 'observation', '07a60b95-5f4d-43c3-9045-b4ee7686a783', NULL, '[]', '{}', 'mug shelf', '', 'There is a mug on the shelf', '{}', NULL, '[]', NULL, '', '', 1775821800000000, 0, 200393297236668660, 5358371744418440102, '\xf4302961a4f0c702fe952fd5430529345a61e11b0cdc3a6f', 0);
INSERT INTO released_store.memories VALUES (22, 0.8, 1775821800000000, 1775821800000000, 1775821800000000, NULL, 0, NULL, 1, 888, 888, 7705550687615332688, 0, 2, 'default', 'active', NULL, 'observation', '804dc38f-3bd4-4208-9228-006a120ce9bb', NULL, '[]', '{}', 'toolbox garag', '', 'The toolbox is in the garage', '{}', NULL, '[]', NULL, '', '', 1775821800000000, 0, 5078472480021323260, 6578349259734075367, '\xfc9d444dd05b7a46444a1ce4e471036e894c707112d39317', 0);
INSERT INTO released_store.memories VALUES (23, 0.8, 1775822100000000, 1775822100000000, 1775822100000000, NULL, 0, NULL, 1, 889, 889, 1549448582410445057, 0, 2, 'default', 'active', NULL, 'observation', 'a9dba183-f38c-42ce-9166-65dbf22494aa', NULL, '[]', '{}', 'toolbox cellar', '', 'The toolbox is in the cellar', '{}', NULL, '[]', NULL, '', '', 1775822100000000, 0, 5078472480021323260, 6578349259734075367, '\xfc9d444dd05b7a46ad26aece55ad4b6d894c707112d39317', 0);
INSERT INTO released_store.memories VALUES (24, 0.8, 1775822100000000, 1775822100000000, 1775822100000000, 6, 1, NULL, 1, 891, 891, NULL, 0, 1, 'default', 'active', 'procedural', NULL, 'b750acd6-6fd4-4cd2-bce6-f2e69f4088b2', NULL, '[]', '{}', 'reach', '', 'a reach', '{}', NULL, '[]', NULL, '', '', 1775822100000000, 0, NULL, NULL, NULL, 0);
INSERT INTO released_store.memories VALUES (26, 0.8, 1775822460000000, 1775822460000001, 1775822460000000, NULL, 0, NULL, 1, 896, 896, 4663434683938090888, 0, 3, 'default', 'twin', NULL, 'observation', '4bb5aafd-c8fc-41ab-be41-a23fa801e7bc', '1caed322-9fed-403f-af7d-8b9b7163c031', '["door"]', '{}', 'knife top drawer', '', 'the knives are in the top drawer', '{}', NULL, '[]', NULL, '', '', 1775822460000000, 1, 1862756793412133688, 9000110358930119559, '\x38a3462e6fd7d919df1a75b1a4a6e418a45226743601c962eb8fcbe3b374f363', 0);
INSERT INTO released_store.memories VALUES (25, 0.8, 1775822400000000, 1775822400000000, 1775822460000000, NULL, 0, NULL, 2, 896, 894, 4663434683938090888, 0, 3, 'default', 'active', NULL, 'observation', '1caed322-9fed-403f-af7d-8b9b7163c031', NULL, '["door"]', '{}', 'knife top drawer', '', 'the knives are in the top drawer', '{}', NULL, '[]', NULL, '', '', 1775822460000000, 0, 1862756793412133688, 9000110358930119559, '\x38a3462e6fd7d919df1a75b1a4a6e418a45226743601c962eb8fcbe3b374f363', 0);
INSERT INTO released_store.memories VALUES (19, 0.8, 1775821200000000, 1775822520000001, 1775822520000000, NULL, 0, NULL, 1, 896, 896, 6101568273728147768, 0, 3, 'default', 'active', NULL, 'observation', '22bf280d-6886-4902-b8da-1d59ea9923aa', NULL, '["docking"]', '{}', 'dock room c', '', 'The dock is in room C', '{}', NULL, '[]', 'dock', '6873c67b330c880c', '1efe17aa060efc99', 1775822520000000, 0, 4465957896231775766, 2994073120473557063, '\x16eebe820b45fa3da4a4419129950663a3ae3d1895c24008f1a9e93b0ca49b78', 0);
INSERT INTO released_store.payload_pieces VALUES (24, 198, 48, 0, '\x0000000000000000000000000000f03f0000000000000040000000000000084000000000000010400000000000001440');
INSERT INTO released_store.payload_pieces VALUES (24, 246, 36864, 3, '\x28b52ffd64008f2d010090000046464600bababa008c8c8c0074747400051000f98027f9f049bee1493e7cb25f792c837c3d85');
INSERT INTO released_store.payloads VALUES (6, '\xa30100007b2276616c7565223a7b226a6f696e7473223a6e756c6c2c22636f6e74616374223a6e756c6c2c226672616d65223a6e756c6c2c22706f7365223a5b312c322e352c6e756c6c5d2c226174223a5b22323032362d30332d30395431303a33303a30302b30303a3030222c22323032362d30332d3039225d7d2c227061727473223a5b7b2270617468223a5b226a6f696e7473225d2c2273697a65223a31362c226b696e64223a226172726179222c226474797065223a223c6634222c227368617065223a5b322c325d7d2c7b2270617468223a5b22636f6e74616374225d2c2273697a65223a312c226b696e64223a227363616c6172222c226474797065223a227c6231222c227368617065223a5b5d7d2c7b2270617468223a5b226672616d65225d2c2273697a65223a342c226b696e64223a226279746573227d2c7b2270617468223a5b22706f7365225d2c226b696e64223a227475706c65227d2c7b2270617468223a5b226174222c305d2c226b696e64223a226461746574696d65227d2c7b2270617468223a5b226174222c315d2c226b696e64223a2264617465227d5d7d0000003f0000c07f0000807f000000800100ff0d0a');
INSERT INTO released_store.payloads VALUES (24, '\xc20000007b2276616c7565223a7b2271223a6e756c6c2c2263616d657261223a6e756c6c7d2c227061727473223a5b7b2270617468223a5b2271225d2c2273697a65223a34382c226b696e64223a226172726179222c226474797065223a223c6638222c227368617065223a5b332c325d7d2c7b2270617468223a5b2263616d657261225d2c2273697a65223a33363836342c226b696e64223a226172726179222c226474797065223a227c7531222c227368617065223a5b332c36342c36342c335d7d5d7d');
INSERT INTO released_store.pruned VALUES (5876189046026137698, 2);
INSERT INTO released_store.pruned VALUES (3949235082237500131, 2);
INSERT INTO released_store.pruned VALUES (1593483674688838527, 2);
INSERT INTO released_store.purged VALUES (12, 879, '22fa4562-ce76-4eee-83a9-fb0b615ae646');
INSERT INTO released_store.purged VALUES (20, 885, 'e2eef154-6c5f-4e27-b418-09da67cbd66a');
INSERT INTO released_store.receipts VALUES ('52f627e5-9290-4904-881c-35ce54e58714', 53, '2027-01-02 13:45:16.976422+00');
INSERT INTO released_store.robotmem_format VALUES (2);
INSERT INTO released_store.sessions VALUES (2, 1773052260000000, 1773052260000000, NULL, 0.01, 1, 827, '1d898cfc-ef81-470b-a8ba-2b1550f42152', 'default', '{"robot":"arm-00"}', '{"summary":{"memory_count":1,"by_type":{"fact":1},"by_category":{"observation":1}},"consolidated":{"merged_groups":0,"superseded_count":0,"compression_ratio":0.0},"decayed_count":0,"related":[{"uuid":"52bba701-4e74-4c2b-9d88-fe9e952d8a35","confidence":0.8,"times_seen":1,"_rrf_score":1.0,"_similarity":-0.012562606300811203}]}', 0, '[[0,0],[0,0]]', 0);
INSERT INTO released_store.sessions VALUES (3, 1773225300000000, 1773225300000000, NULL, 0.01, 4, 864, '27ac39a6-3783-4b9a-8b50-02e96b6f768e', 'default', '{"robot":{"id":"arm-01"},"任务":"抓取"}', '{"summary":{"memory_count":4,"by_type":{"perception":1,"fact":3},"by_category":{"observation":3}},"consolidated":{"merged_groups":1,"superseded_count":1,"compression_ratio":0.25},"decayed_count":0,"related":[]}', 0, '[[0,0],[0,0]]', 0);
INSERT INTO released_store.sessions VALUES (4, 1775817300000000, 1775817300000000, 0.75, 0.01, 2, 869, '4a794a67-638b-4514-9f97-adcb014c3c40', 'default', '{}', '{"summary":{"memory_count":2,"by_type":{"fact":2},"by_category":{"constraint":1,"observation":1}},"consolidated":{"merged_groups":0,"superseded_count":0,"compression_ratio":0.0},"decayed_count":1,"related":[{"uuid":"725b3095-8ea2-45f1-bb46-570a80a8e552","confidence":0.83,"times_seen":2,"_rrf_score":1.0,"_similarity":0.6063351102344544},{"uuid":"d447a39b-4604-495f-96e0-2f05c8ac6eaf","confidence":0.87,"times_seen":1,"_rrf_score":0.11763143187543085,"_similarity":0.15700327452349874},{"uuid":"5a138fc5-d09b-4f0d-969c-f29629466a36","confidence":0.5917602987106242,"times_seen":1,"_rrf_score":0.0,"_similarity":-0.011572003866119148}]}', 0, '[[0,0],[0,0]]', 0);
INSERT INTO released_store.sessions VALUES (5, 1775820900000000, NULL, NULL, NULL, 1, 870, 'b0736d46-f8c6-4978-b1ed-54d3655245e4', '厨房', '{}', NULL, 0, '[[0,0],[0,0]]', 0);
INSERT INTO released_store.sessions VALUES (6, 1775822100000000, 1775822100000000, 0.25, 0.01, 1, 893, '5beddfd6-9633-4873-ab2d-3b72033f682a', 'default', '{"robot":"arm-03"}', '{"summary":{"memory_count":1,"by_type":{"perception":1},"by_category":{}},"consolidated":{"merged_groups":0,"superseded_count":0,"compression_ratio":0.0},"decayed_count":0,"related":[{"uuid":"07a60b95-5f4d-43c3-9045-b4ee7686a783","confidence":0.8,"times_seen":2,"_rrf_score":1.0,"_similarity":0.4402694123051965},{"uuid":"31dda325-9d13-4e42-bfcf-90b7a66cad85","confidence":0.87,"times_seen":1,"_rrf_score":0.9889304327373218,"_similarity":0.2780577313672721},{"uuid":"60cc1fd6-f909-43b5-a20c-1f28c1076e4f","confidence":0.8,"times_seen":1,"_rrf_score":0.9864925697408956,"_similarity":0.41219924105607514},{"uuid":"725b3095-8ea2-45f1-bb46-570a80a8e552","confidence":0.83,"times_seen":2,"_rrf_score":0.7321931511161841,"_similarity":0.2728818089465989},{"uuid":"36ce596e-14a7-4555-adb9-89012377b5e6","confidence":0.87,"times_seen":1,"_rrf_score":0.6982353024058269,"_similarity":0.2502932523059314}]}', 0, '[[0,1775822400000000],[0,1775822400000000]]', 0);
INSERT INTO released_store.sightings VALUES (4, 4, 1, 1775817300000000, 866, '87cf70eb-6634-445b-a60d-66b9def9f544', '', 0);
INSERT INTO released_store.sightings VALUES (19, NULL, 0, 1775821500000000, 882, '4cebb7d3-c150-4e80-92fb-4d77c8abdadc', '2c64479ddfa80210', 0);
INSERT INTO released_store.sightings VALUES (19, NULL, 0, 1775821800000000, 883, '8eaec853-501e-492f-b0a6-a74a75d8644d', '1efe17aa060efc99', 0);
INSERT INTO released_store.sightings VALUES (21, NULL, 0, 1775821800000000, 887, '01588367-7f96-4e1c-bf61-1a7dbfcdb94d', '', 0);
INSERT INTO released_store.sightings VALUES (25, NULL, 0, 1775822460000000, 896, '4bb5aafd-c8fc-41ab-be41-a23fa801e7bc', '', 1);
INSERT INTO released_store.sightings VALUES (19, NULL, 0, 1775822520000000, 896, '1f797cde-026e-44e3-9822-85680b2a0429', '6873c67b330c880c', 1);
INSERT INTO released_store.store VALUES ('43f71d76ea294627b91f37fc77ad4e66', 0, 21298, 'words', 16, 2, NULL, '2 203fb824ad88', 0, NULL, 1);
INSERT INTO released_store.syncs VALUES (897, '342a70e0-a0a7-448c-bba5-6d1227a76aae', '"897"');
INSERT INTO released_store.syncs VALUES (898, '1633afd4-b150-46b1-9aa3-73d100155b5d', 'null');
INSERT INTO released_store.tallies VALUES (19, '2c64479ddfa80210', 1);
INSERT INTO released_store.tallies VALUES (19, '1efe17aa060efc99', 1);
INSERT INTO released_store.tallies VALUES (19, '6873c67b330c880c', 1);
INSERT INTO released_store.totals VALUES ('default', 1, 2);
INSERT INTO released_store.totals VALUES ('default', 1, 2);
INSERT INTO released_store.totals VALUES ('default', -1, -2);
INSERT INTO released_store.totals VALUES ('default', -1, -2);
INSERT INTO released_store.totals VALUES ('default', 1, 4);
INSERT INTO released_store.totals VALUES ('default', 1, 6);
INSERT INTO released_store.totals VALUES ('default', 1, 9);
INSERT INTO released_store.totals VALUES ('default', 1, 2);
INSERT INTO released_store.totals VALUES ('default', -1, -4);
INSERT INTO released_store.totals VALUES ('default', 1, 4);
INSERT INTO released_store.totals VALUES ('default', -1, -9);
INSERT INTO released_store.totals VALUES ('default', 1, 7);
INSERT INTO released_store.totals VALUES ('厨房', 1, 13);
INSERT INTO released_store.totals VALUES ('default', 1, 3);
INSERT INTO released_store.totals VALUES ('default', 1, 5);
INSERT INTO released_store.totals VALUES ('default', 1, 2);
INSERT INTO released_store.totals VALUES ('default', 1, 2);
INSERT INTO released_store.totals VALUES ('default', -1, -5);
INSERT INTO released_store.totals VALUES ('default', 1, 5);
INSERT INTO released_store.totals VALUES ('default', -1, -2);
INSERT INTO released_store.totals VALUES ('default', -1, -2);
INSERT INTO released_store.totals VALUES ('default', 1, 15);
INSERT INTO released_store.totals VALUES ('default', 1, 13);
INSERT INTO released_store.totals VALUES ('default', 1, 12);
INSERT INTO released_store.totals VALUES ('default', 1, 24);
INSERT INTO released_store.totals VALUES ('default', 1, 15);
INSERT INTO released_store.totals VALUES ('default', 1, 53);
INSERT INTO released_store.totals VALUES ('default', 1, 3);
INSERT INTO released_store.totals VALUES ('default', -1, -3);
INSERT INTO released_store.totals VALUES ('default', 1, 3);
INSERT INTO released_store.totals VALUES ('default', -1, -3);
INSERT INTO released_store.totals VALUES ('default', 1, 3);
INSERT INTO released_store.totals VALUES ('default', 1, 2);
INSERT INTO released_store.totals VALUES ('default', -1, -2);
INSERT INTO released_store.totals VALUES ('default', 1, 2);
INSERT INTO released_store.totals VALUES ('default', 1, 2);
INSERT INTO released_store.totals VALUES ('default', 1, 2);
INSERT INTO released_store.totals VALUES ('default', 1, 1);
INSERT INTO released_store.totals VALUES ('default', 1, 3);
INSERT INTO released_store.totals VALUES ('default', -1, -3);
INSERT INTO released_store.totals VALUES ('default', 1, 3);
INSERT INTO released_store.totals VALUES ('default', -1, -3);
INSERT INTO released_store.totals VALUES ('default', 1, 3);
INSERT INTO released_store.vectors VALUES (3, '\x817017108bcccce8dba914ddf3f16d0a', DEFAULT);
INSERT INTO released_store.vectors VALUES (4, '\xca7be60385e0cffa018115dc00fc6b40', DEFAULT);
INSERT INTO released_store.vectors VALUES (6, '\x7052a4af6133d723c8fd32c48116d9c0', DEFAULT);
INSERT INTO released_store.vectors VALUES (7, '\x200e4cc94b2c38e92b17cc408381d04c', DEFAULT);
INSERT INTO released_store.vectors VALUES (5, '\x94420639fd122dd822170d6f2f8123a6', DEFAULT);
INSERT INTO released_store.vectors VALUES (8, '\xfc901df403d1e07fabd4f12308c40bff', DEFAULT);
INSERT INTO released_store.vectors VALUES (9, '\xdf24fb32bb0423dbdc4a030c0b0e7f21', DEFAULT);
INSERT INTO released_store.vectors VALUES (10, '\x5cd42ca83cb587b6d2f97f0a0e2526d1', DEFAULT);
INSERT INTO released_store.vectors VALUES (11, '\xeb2a6c0309e0c84723f28c117f60fb4a', DEFAULT);
INSERT INTO released_store.vectors VALUES (13, '\x087ffcca13c11931cd193917e0134622', DEFAULT);
INSERT INTO released_store.vectors VALUES (14, '\x1d4ef2a34de0eb4ecaee311547247f0a', DEFAULT);
INSERT INTO released_store.vectors VALUES (15, '\x135db71cb2643ba263eadd2f2f4df97f', DEFAULT);
INSERT INTO released_store.vectors VALUES (16, '\x5a7f149dec06aef904c9e70cc3ca2d4c', DEFAULT);
INSERT INTO released_store.vectors VALUES (17, '\xf508230ecd4c3cdecf351c7f3f532ee6', DEFAULT);
INSERT INTO released_store.vectors VALUES (18, '\xf6f7111520c321f92181d01122e2f9f6', DEFAULT);
INSERT INTO released_store.vectors VALUES (21, '\x3f5b5024f0c8e7af7fb3d2c475d87f19', DEFAULT);
INSERT INTO released_store.vectors VALUES (22, '\x0f4bd5d200d9f27011eaf3df0f347f0c', DEFAULT);
INSERT INTO released_store.vectors VALUES (23, '\xdd7af2c2ede8b3495ad5c9f047487f42', DEFAULT);
INSERT INTO released_store.vectors VALUES (24, '\x41370255d83ebb81fd2129c401bd3d0f', DEFAULT);
INSERT INTO released_store.vectors VALUES (25, '\xe545f6da3af32f30e6da1109e5e97f1d', DEFAULT);
INSERT INTO released_store.vectors VALUES (26, '\xe545f6da3af32f30e6da1109e5e97f1d', DEFAULT);
INSERT INTO released_store.vectors VALUES (27, '\xcc5a12e61506c32e121cda7ff71842f1', DEFAULT);
INSERT INTO released_store.vectors VALUES (19, '\xcc5a12e61506c32e121cda7ff71842f1', DEFAULT);
SELECT pg_catalog.setval('released_store.memories_id_seq', 27, true);
SELECT pg_catalog.setval('released_store.sessions_key_seq', 6, true);
ALTER TABLE ONLY released_store.accesses
    ADD CONSTRAINT accesses_pkey PRIMARY KEY (memory_id, period);
ALTER TABLE ONLY released_store.decays
    ADD CONSTRAINT decays_pkey PRIMARY KEY (collection);
ALTER TABLE ONLY released_store.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (memory_id, uuid);
ALTER TABLE ONLY released_store.frame_vectors
    ADD CONSTRAINT frame_vectors_pkey PRIMARY KEY (memory_id, encoder, path, first_step);
ALTER TABLE ONLY released_store.locks
    ADD CONSTRAINT locks_pkey PRIMARY KEY (key);
ALTER TABLE ONLY released_store.memories
    ADD CONSTRAINT memories_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_store.memories
    ADD CONSTRAINT memories_uuid_key UNIQUE (uuid);
ALTER TABLE ONLY released_store.payload_pieces
    ADD CONSTRAINT payload_pieces_pkey PRIMARY KEY (memory_id, start);
ALTER TABLE ONLY released_store.payloads
    ADD CONSTRAINT payloads_pkey PRIMARY KEY (memory_id);
ALTER TABLE ONLY released_store.pruned
    ADD CONSTRAINT pruned_pkey PRIMARY KEY (name);
ALTER TABLE ONLY released_store.purged
    ADD CONSTRAINT purged_pkey PRIMARY KEY (uuid);
ALTER TABLE ONLY released_store.receipts
    ADD CONSTRAINT receipts_pkey PRIMARY KEY (writer);
ALTER TABLE ONLY released_store.sessions
    ADD CONSTRAINT sessions_id_key UNIQUE (id);
ALTER TABLE ONLY released_store.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (key);
ALTER TABLE ONLY released_store.sightings
    ADD CONSTRAINT sightings_pkey PRIMARY KEY (memory_id, uuid);
ALTER TABLE ONLY released_store.staged_vectors
    ADD CONSTRAINT staged_vectors_pkey PRIMARY KEY (memory_id);
ALTER TABLE ONLY released_store.syncs
    ADD CONSTRAINT syncs_pkey PRIMARY KEY (token);
ALTER TABLE ONLY released_store.tallies
    ADD CONSTRAINT tallies_pkey PRIMARY KEY (memory_id, value);
ALTER TABLE ONLY released_store.vectors
    ADD CONSTRAINT vectors_pkey PRIMARY KEY (memory_id);
CREATE INDEX events_as_stored ON released_store.events USING btree (memory_id, revision);
CREATE INDEX events_by_value ON released_store.events USING btree (memory_id, value, at, uuid) WHERE (value <> ''::text);
CREATE INDEX events_in_order ON released_store.events USING btree (memory_id, at, uuid);
CREATE INDEX memories_by_claim ON released_store.memories USING btree (claim_key, cause_key, id) WHERE ((status = 'active'::text) AND (claim_key IS NOT NULL));
CREATE INDEX memories_by_frame ON released_store.memories USING btree (frame_key, last_seen, turn, id) WHERE ((status = 'active'::text) AND (frame_key IS NOT NULL));
CREATE INDEX memories_by_keeper ON released_store.memories USING btree (merged_into) WHERE (merged_into IS NOT NULL);
CREATE INDEX memories_by_last_seen ON released_store.memories USING btree (collection, last_seen, id) WHERE (status = 'active'::text);
CREATE INDEX memories_by_previous ON released_store.memories USING btree (previous_id) WHERE (previous_id IS NOT NULL);
CREATE INDEX memories_by_revision ON released_store.memories USING btree (revision);
CREATE INDEX memories_by_session ON released_store.memories USING btree (session_key, id) WHERE (session_key IS NOT NULL);
CREATE INDEX memories_by_term ON released_store.memories USING gin (released_store.terms(text_terms, context_terms)) WITH (gin_pending_list_limit='256') WHERE (status = 'active'::text);
CREATE INDEX memories_by_time ON released_store.memories USING btree (collection, created_at, id) WHERE (status = 'active'::text);
CREATE INDEX memories_by_time_of_day ON released_store.memories USING btree (collection, ((accessed_at % '86400000000'::bigint)), accessed_at) WHERE ((status = 'active'::text) AND (confidence > (0)::double precision));
CREATE INDEX memories_by_topic ON released_store.memories USING btree (topic_key, last_seen, turn, id) WHERE ((status = 'active'::text) AND (topic_key IS NOT NULL));
CREATE INDEX memories_forgotten ON released_store.memories USING btree (collection, updated_at) WHERE (status = 'forgotten'::text);
CREATE INDEX perceptions_by_id ON released_store.memories USING btree (collection, id) WHERE ((status = 'active'::text) AND (perception_type IS NOT NULL));
CREATE INDEX purged_by_revision ON released_store.purged USING btree (revision);
CREATE INDEX sessions_by_ending ON released_store.sessions USING btree (collection, ended_at, rate_set_at, decay_rate) WHERE (ended_at IS NOT NULL);
CREATE INDEX sessions_by_revision ON released_store.sessions USING btree (revision);
CREATE INDEX sessions_by_time ON released_store.sessions USING btree (collection, started_at, key);
CREATE INDEX sightings_as_stored ON released_store.sightings USING btree (memory_id, revision, uuid);
CREATE INDEX sightings_by_revision ON released_store.sightings USING btree (revision);
CREATE INDEX sightings_by_session ON released_store.sightings USING btree (session_key) WHERE (session_key IS NOT NULL);
CREATE INDEX sightings_by_value ON released_store.sightings USING btree (memory_id, value, at, uuid) WHERE (value <> ''::text);
CREATE INDEX sightings_in_order ON released_store.sightings USING btree (memory_id, at);
CREATE INDEX totals_by_collection ON released_store.totals USING btree (collection);
CREATE INDEX updates_by_time ON released_store.events USING btree (dated) WHERE (action = 'updated'::text);
CREATE INDEX updates_in_order ON released_store.events USING btree (memory_id, dated) WHERE (action = 'updated'::text);
CREATE INDEX vectors_missing ON released_store.vectors USING btree (memory_id) WHERE (vector IS NULL);
CREATE TRIGGER keep_totals AFTER INSERT OR DELETE OR UPDATE OF status, length ON released_store.memories FOR EACH ROW EXECUTE FUNCTION released_store.keep_totals();
ALTER TABLE ONLY released_store.accesses
    ADD CONSTRAINT accesses_memory_id_fkey FOREIGN KEY (memory_id) REFERENCES released_store.memories(id) ON DELETE CASCADE;
ALTER TABLE ONLY released_store.events
    ADD CONSTRAINT events_memory_id_fkey FOREIGN KEY (memory_id) REFERENCES released_store.memories(id) ON DELETE CASCADE;
ALTER TABLE ONLY released_store.frame_vectors
    ADD CONSTRAINT frame_vectors_memory_id_fkey FOREIGN KEY (memory_id) REFERENCES released_store.memories(id) ON DELETE CASCADE;
ALTER TABLE ONLY released_store.memories
    ADD CONSTRAINT memories_session_key_fkey FOREIGN KEY (session_key) REFERENCES released_store.sessions(key);
ALTER TABLE ONLY released_store.payload_pieces
    ADD CONSTRAINT payload_pieces_memory_id_fkey FOREIGN KEY (memory_id) REFERENCES released_store.memories(id) ON DELETE CASCADE;
ALTER TABLE ONLY released_store.payloads
    ADD CONSTRAINT payloads_memory_id_fkey FOREIGN KEY (memory_id) REFERENCES released_store.memories(id) ON DELETE CASCADE;
ALTER TABLE ONLY released_store.sightings
    ADD CONSTRAINT sightings_memory_id_fkey FOREIGN KEY (memory_id) REFERENCES released_store.memories(id) ON DELETE CASCADE;
ALTER TABLE ONLY released_store.sightings
    ADD CONSTRAINT sightings_session_key_fkey FOREIGN KEY (session_key) REFERENCES released_store.sessions(key);
ALTER TABLE ONLY released_store.staged_vectors
    ADD CONSTRAINT staged_vectors_memory_id_fkey FOREIGN KEY (memory_id) REFERENCES released_store.memories(id) ON DELETE CASCADE;
ALTER TABLE ONLY released_store.tallies
    ADD CONSTRAINT tallies_memory_id_fkey FOREIGN KEY (memory_id) REFERENCES released_store.memories(id) ON DELETE CASCADE;
ALTER TABLE ONLY released_store.vectors
    ADD CONSTRAINT vectors_memory_id_fkey FOREIGN KEY (memory_id) REFERENCES released_store.memories(id) ON DELETE CASCADE;
