"""An erasure that waits for the next sync, to be repeated on the fleet.

Tombstones cover only the records that a store holds. The fleet may have more of the same user:
those that this store has pruned, or never received. So the store keeps the request itself, with a
salted digest in the place of each word. The fleet finds the words again among its own.
"""

import re
import secrets
from collections.abc import Callable, Iterator
from functools import cache, partial
from hashlib import blake2b
from typing import Any

from robotmem.core.documents import Document, dumps, loads, loads_each
from robotmem.core.errors import ValidationError
from robotmem.core.filters import AllOf, AnyOf, Compare, Exists, Filter, Not, parse_filter, tests_in
from robotmem.core.values import key_of, moment_of
from robotmem.store.sql.reader import Reader

_KEY, _VALUE = re.compile(r"#(\w{32})"), re.compile(r'"=(\w{32})"')
_INDEX = re.compile(r"\d{1,3}")


def request(collection: str, wanted: Filter | None) -> str:
    """One line of JSON."""
    digest = partial(_digest, salt := secrets.token_hex(16))
    return dumps([salt, digest(collection), wanted and _hidden(wanted, digest)])


def understood(line: str, reader: Reader) -> tuple[str | None, Filter | None]:
    """The collection and the filter of a request. No collection if this store has none such."""
    salt, name, hidden = loads(line)
    digest = cache(partial(_digest, salt))
    collection = next((c for c in reader.survey.collection_names() if digest(c) == name), None)
    if not (collection and hidden):
        return collection, None
    text = dumps(hidden)

    def words(value: Any) -> Iterator[Any]:
        """All along the filter's paths."""
        yield value
        if isinstance(value, dict):
            value = [each for pair in value.items() if digest(pair[0]) in text for each in pair]
        for item in value if isinstance(value, list) else ():
            yield from words(item)

    found = {dumps(word) for labels in reader.purger.labels(collection) for word in words(labels)}
    known = {_digest(salt, loads(word)): word for word in found}
    # A digest that is left in place matches nothing, as its word would not.
    keyed = _KEY.sub(lambda key: known.get(key[1], f'"{key[0]}"')[1:-1], text)
    return collection, parse_filter(loads(_VALUE.sub(lambda v: known.get(v[1], v[0]), keyed)))


def _hidden(node: Filter, digest: Callable[[object], str]) -> Document:
    """As a user would write it. Bounds, indices and the names of built-in paths are no words."""
    if isinstance(node, AllOf | AnyOf):
        parts = [_hidden(part, digest) for part in node.parts]
        return {"$and" if isinstance(node, AllOf) else "$or": parts}
    (test,), is_negated = tests_in(node), isinstance(node, Not)
    field = test.field
    if field.column == "id":
        raise ValidationError("it has $id, and each store numbers its memories by itself")
    keys = ".".join(key if _INDEX.fullmatch(key) else f"#{digest(key)}" for key in field.keys)
    path = "$session." * field.in_session + keys if keys else field.name
    if isinstance(test, Exists):
        return {path: {"$exists": not is_negated}}
    if isinstance(test, Compare):
        if isinstance(test.bound, str) and not test.moment:
            raise ValidationError("it compares with a text, which could not be kept as a digest")
        return {path: {test.operator: test.bound}}
    values = [*test.numbers, *test.texts, *test.moments, *loads_each(test.keys)]
    if field.column in ("context", "tags", "category"):
        values = [f"={digest(value)}" for value in values]
    return {path: {"$nin" if is_negated else "$in": values}}


def _digest(salt: str, word: object) -> str:
    text = key_of((isinstance(word, str) and moment_of(word)) or word)
    return blake2b(text.encode(), digest_size=16, key=salt.encode()).hexdigest()
