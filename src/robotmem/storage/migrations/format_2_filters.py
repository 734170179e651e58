"""The functions that format 2 gives PostgreSQL, each the twin of a rule in `core.filters`."""

FUNCTIONS = """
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
"""
