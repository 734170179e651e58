"""The tests of `core.filters` in PostgreSQL's JSON functions."""

from robotmem.core.documents import canonical, dumps
from robotmem.core.filters import COMPARISONS, Among, Compare, Exists, Field, Test
from robotmem.core.values import TIME_MARK, signs_of_dotted_keys
from robotmem.storage.sql.connection import Parameters

_RECORD_VALUES = {
    "type": "CASE WHEN m.perception_type IS NULL THEN '\"fact\"' ELSE '\"perception\"' END",
    "perception_type": "to_json(m.perception_type)::text",
    "category": "to_json(m.category)::text",
    "tags": "m.tags",
    # The server writes 1.0 as 1, which would be read as an integer.
    "outcome_score": "regexp_replace(s.outcome_score::text, '^(-*[01])$', '\\1.0')",
}
_OPERATORS = {"$lt": "<", "$lte": "<=", "$gt": ">", "$gte": ">="}


# In lax mode the second [*] gives the items of a list, and any other value as it is.
_ITEMS = "jsonb_path_query_array(found, 'lax $[*][*]')"


def reached(field: Field, bind: Parameters) -> str:
    missing = f"'{field.if_missing}'"
    if field.column != "context":
        return f"coalesce('[' || {_RECORD_VALUES[field.column]} || ']', {missing})"
    context = "s.context" if field.in_session else "m.context"
    keys = [f"{bind(key)}::text" for key in field.keys]
    *prefixes, whole = (" -> ".join([context, *keys[:n]]) for n in range(1, len(keys) + 1))
    # The arrows follow a path through objects. A function takes over for lists and dotted keys.
    crosses_list = " OR ".join(f"json_typeof({prefix}) = 'array'" for prefix in prefixes)
    signs = map(bind, signs_of_dotted_keys(field.keys))
    is_dotted = " OR ".join(f"strpos({context}::text, {sign}::text) > 0" for sign in signs)
    walk = f"reach({context}, ARRAY[{', '.join(keys)}], '{{0}}', {field.gaps_are_null})"
    walked = f"coalesce(array_to_json({walk})::text, {missing})"
    return f"""CASE WHEN {is_dotted or "FALSE"} THEN {walked}
        ELSE coalesce('[' || ({whole})::text || ']',
            CASE WHEN {crosses_list or "FALSE"} THEN {walked} ELSE {missing} END) END"""


def passes(test: Test, bind: Parameters) -> str:
    values = reached(test.field, bind)
    if isinstance(test, Exists):
        return f"({values} <> '[]')"
    holds = _among(test, bind) if isinstance(test, Among) else _beyond(test, bind)
    return f"(SELECT {holds} FROM with_exact_floats(({values})::json) AS found)"


def _among(test: Among, bind: Parameters) -> str:
    plain = [*map(canonical, test.numbers), *map(dumps, test.texts)]
    keys = [*test.keys, *(dumps(TIME_MARK + moment) for moment in test.moments)]

    def is_among(leaf: str, texts: list[str]) -> str:
        wanted = bind(f"[{','.join(texts)}]")
        return f"{leaf} IN (SELECT jsonb_array_elements({wanted}::jsonb))"

    if test.respellings or any(TIME_MARK in key for key in keys):
        pairs = bind(dumps([*test.respellings]))
        respellings = f"""(SELECT jsonb_object_agg(pair ->> 0, pair -> 1)
            FROM jsonb_array_elements({pairs}::jsonb) AS pair)"""
        holds = f"{is_among('leaf', plain)} OR {is_among(f'key_of(leaf, {respellings})', keys)}"
    else:
        holds = is_among("leaf", plain + keys)
    return f"EXISTS (SELECT FROM jsonb_array_elements(found || {_ITEMS}) AS leaf WHERE {holds})"


def _beyond(test: Compare, bind: Parameters) -> str:
    operator = _OPERATORS[test.operator]
    if test.moment:
        return f"""EXISTS (SELECT FROM jsonb_array_elements({_ITEMS}) AS leaf
            WHERE jsonb_typeof(leaf) = 'string' AND coalesce(
                moment_of(leaf #>> '{{}}') COLLATE "C" {operator} {bind(test.moment)}::text,
                (leaf #>> '{{}}') COLLATE "C" {operator} {bind(test.bound)}::text))"""
    compare = COMPARISONS[test.operator]
    but = [number for number in test.exceptions if compare(number, test.bound)]
    numbers = {"bound": test.bound, "but": but, "also": [*test.exceptions.difference(but)]}
    # In strict mode values of two types fail to compare, and strings go by code point.
    condition = f"@ {operator} $bound"
    if test.exceptions:
        condition = f"{condition} && !(@ == $but[*]) || @ == $also[*]"
    path = bind(f"strict $[*] ? ({condition})")
    return f"jsonb_path_exists({_ITEMS}, {path}::jsonpath, {bind(canonical(numbers))}::jsonb)"
