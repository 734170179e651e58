"""The tests of `core.filters` in PostgreSQL's JSON functions."""

from robotmem.core.documents import canonical, dumps
from robotmem.core.filters import Among, Exists, Field, Test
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


def reached(field: Field, bind: Parameters) -> str:
    if field.column != "context":
        return f"coalesce('[' || {_RECORD_VALUES[field.column]} || ']', '[]')"
    context = "s.context" if field.in_session else "m.context"
    keys = [f"{bind(key)}::text" for key in field.keys]
    *prefixes, whole = (" -> ".join([context, *keys[:n]]) for n in range(1, len(keys) + 1))
    # The arrows follow a path through objects. A function takes over where a list is on the way.
    crosses_list = " OR ".join(f"json_typeof({prefix}) = 'array'" for prefix in prefixes)
    through_lists = f"array_to_json(reach({context}, ARRAY[{', '.join(keys)}]))::text"
    return f"""coalesce('[' || ({whole})::text || ']',
        CASE WHEN {crosses_list or "FALSE"} THEN {through_lists} ELSE '[]' END)"""


def passes(test: Test, bind: Parameters) -> str:
    values = reached(test.field, bind)
    if isinstance(test, Exists):
        return f"({values} <> '[]')"
    # In lax mode the second [*] gives the items of a list, and any other value as it is.
    items = "jsonb_path_query_array(found, 'lax $[*][*]')"
    if isinstance(test, Among):
        wanted = bind(f"[{','.join(test.values)}]")
        holds = f"""EXISTS (SELECT FROM jsonb_array_elements(found || {items}) AS leaf
            WHERE leaf IN (SELECT jsonb_array_elements({wanted}::jsonb)))"""
    else:
        # In strict mode values of two types fail to compare, and strings go by code point.
        path = bind(f"strict $[*] ? (@ {_OPERATORS[test.operator]} $bound)")
        bound = bind(f"{{{dumps('bound')}:{canonical(test.bound)}}}")
        holds = f"jsonb_path_exists({items}, {path}::jsonpath, {bound}::jsonb)"
    return f"(SELECT {holds} FROM with_exact_floats({values}::json) AS found)"
