"""`context_filter` as data, and what each test in it means.

An operator is a row of `_OPERATORS`. One that combines the tests below needs nothing else. A new
kind of test is a class in `Test`, whose `holds` is false where the path is missing. SQLite runs
that. `store/postgres/connection.py` says the same in SQL, and `index/columns.py` in numpy.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from robotmem.core import limits
from robotmem.core.documents import Document, Narrow, Path, dumps, loads, parse_document, refusal
from robotmem.core.errors import ValidationError, too_many
from robotmem.core.records import frozen
from robotmem.core.values import key_of, moment_of, ranked, respellings, rounded, spellings

COMPARISONS = {"$lt": operator.lt, "$lte": operator.le, "$gt": operator.gt, "$gte": operator.ge}
RECORD_FIELDS = ("id", "category", "type", "perception_type", "tags")


@frozen
class Field:
    """A path into a memory's context, its session's context, or a column of either."""

    name: str
    in_session: bool
    # "context", "data", "outcome_score", "session_id", or one of `RECORD_FIELDS`.
    column: str
    keys: tuple[str, ...] = ()
    # For a test of equality with null, which as in MongoDB also stands for a missing value.
    gaps_are_null: bool = False

    @property
    def in_data(self) -> bool:
        """Such a path is searched, and no filter reads it."""
        return self.column == "data"

    @property
    def if_missing(self) -> str:
        """What a record without the path gives, as the text of a JSON list."""
        return "[null]" if self.gaps_are_null else "[]"


@frozen
class Exists:
    field: Field

    def holds(self, reached: list[Any]) -> bool:
        return bool(reached)


@frozen
class Among:
    """Equal to one of some values, which are kept by their kind."""

    field: Field
    numbers: frozenset[float]
    texts: frozenset[str]
    moments: frozenset[str]
    # The `key_of` each list, object, boolean and null, and the `respellings` within them.
    keys: frozenset[str]
    respellings: frozenset[tuple[float, float]]

    def holds(self, reached: list[Any]) -> bool:
        return any(map(self.passes, leaves(reached)))

    def passes(self, leaf: Any) -> bool:
        if type(leaf) is str:
            return leaf in self.texts or (bool(self.moments) and moment_of(leaf) in self.moments)
        if type(leaf) in (int, float):
            return leaf in self.numbers
        return bool(self.keys) and key_of(leaf) in self.keys


@frozen
class Compare:
    """Numbers compare with numbers, strings with strings, and anything else fails."""

    field: Field
    operator: str
    bound: float | str
    # If the bound is a time. Two times compare as instants, and any other two strings as text.
    moment: str | None = None
    # Numbers near the bound that stand for a decimal, and so get the opposite of the plain verdict.
    exceptions: frozenset[float] = frozenset()

    def holds(self, reached: list[Any]) -> bool:
        return any(map(self.passes, leaves(reached)))

    def passes(self, leaf: Any) -> bool:
        if type(leaf) not in ((str,) if type(self.bound) is str else (int, float)):
            return False
        compare = COMPARISONS[self.operator]
        if self.moment and (moment := moment_of(leaf)):
            return bool(compare(moment, self.moment))
        return bool(compare(leaf, self.bound)) != (leaf in self.exceptions)


@frozen
class Not:
    part: "Filter"


@frozen
class AllOf:
    parts: tuple["Filter", ...]


@frozen
class AnyOf:
    parts: tuple["Filter", ...]


Test: TypeAlias = Exists | Among | Compare
Filter: TypeAlias = Test | Not | AllOf | AnyOf


def leaves(reached: list[Any]) -> Iterator[Any]:
    """A test on a list passes for the list itself or for any of its items."""
    for value in reached:
        yield value
        if isinstance(value, list):
            yield from value


def tests_in(node: Filter | None) -> list[Test]:
    if isinstance(node, Not):
        return tests_in(node.part)
    if isinstance(node, AllOf | AnyOf):
        return [test for part in node.parts for test in tests_in(part)]
    return [] if node is None else [node]


def with_tests(node: Filter, change: Callable[[Test], Filter]) -> Filter:
    if isinstance(node, Not):
        return Not(with_tests(node.part, change))
    if isinstance(node, AllOf | AnyOf):
        return type(node)(tuple(with_tests(part, change) for part in node.parts))
    return change(node)


def with_fields(node: Filter, change: Callable[[Field], Field]) -> Filter:
    return with_tests(node, lambda test: replace(test, field=change(test.field)))


def with_ids(ids: Iterable[int]) -> Filter:
    return _among(Field("$id", False, "id"), list(ids), ())


def reads_session(node: Filter | None) -> bool:
    return any(test.field.in_session for test in tests_in(node))


def parse_filter(value: object) -> Filter | None:
    document = value is not None and parse_document(value, "context_filter", marks_narrow=True)
    if not document:
        return None
    node = _parse_clauses(document, ("context_filter",), 1)
    if (found := len(tests_in(node))) > limits.FILTER_TESTS:
        advice = "Use $in for many values of one path."
        raise too_many("context_filter", limits.FILTER_TESTS, "conditions", found, advice)
    return node


def parse_field(name: str, path: Path) -> Field:
    if name == "$session.outcome_score":
        return Field(name, True, "outcome_score")
    if name == "$session.id":
        return Field(name, True, "session_id")
    in_session = name.startswith("$session.")
    if name.startswith("$") and not in_session:
        if name[1:] in RECORD_FIELDS:
            return Field(name, False, name[1:])
        known = ", ".join(f"${field}" for field in RECORD_FIELDS)
        raise refusal(path, f"a dotted path, $and, $or, $session.<path>, {known}", name)
    keys = tuple(name.removeprefix("$session.").split("."))
    if "" in keys or len(keys) > limits.DOCUMENT_DEPTH:
        expected = f'a path of 1 to {limits.DOCUMENT_DEPTH} keys, such as "task.success"'
        raise refusal(path, expected, name)
    return Field(name, in_session, "context", keys)


def _parse_clauses(clauses: Document, path: Path, depth: int) -> Filter:
    if depth > limits.FILTER_DEPTH:
        raise too_many("context_filter", limits.FILTER_DEPTH, "levels of $and and $or")
    parts: list[Filter] = []
    for key, value in clauses.items():
        here = (*path, key)
        if key in ("$and", "$or"):
            filters = isinstance(value, list) and all(type(v) is dict and v for v in value)
            if not (filters and value):
                raise refusal(here, "a list of one or more filters, none of them empty", value)
            inner = tuple(_parse_clauses(v, (*here, i), depth + 1) for i, v in enumerate(value))
            parts.append(AllOf(inner) if key == "$and" else AnyOf(inner))
            continue
        field = parse_field(key, path)
        if isinstance(value, dict) and any(name.startswith("$") for name in value):
            for name, operand in value.items():
                if name not in _OPERATORS:
                    *others, last = _OPERATORS
                    raise ValidationError(
                        f'context_filter["{key}"]: unknown operator "{name}". '
                        f"Use {', '.join(others)} or {last}."
                    )
                parts.append(_OPERATORS[name](field, operand, (*here, name)))
        else:
            parts.append(_among(field, [value], here))
    return parts[0] if len(parts) == 1 else AllOf(tuple(parts))


def _exists(field: Field, operand: Any, path: Path) -> Filter:
    if operand not in (True, False):
        raise refusal(path, "true or false", operand)
    return Exists(field) if operand else Not(Exists(field))


def _among(field: Field, values: Any, path: Path) -> Among:
    if not isinstance(values, list):
        raise refusal(path, "a list", values)
    numbers: set[float] = set()
    respelled: set[tuple[float, float]] = set()
    keys: set[str] = set()
    texts, moments = set(), set()
    for value in values:
        if type(value) in (int, float, Narrow):
            numbers |= spellings(value)
        elif type(value) is not str:
            # A float32 in it is also taken as it would be stored, without its type.
            forms = [value, loads(dumps(value))] if type(value) in (list, dict) else [value]
            keys.update(map(key_of, forms))
            respelled.update(respellings(forms))
        elif moment := moment_of(value):
            moments.add(moment)
        else:
            texts.add(value)
    field = replace(field, gaps_are_null=True) if "null" in keys else field
    by_kind: list[set[Any]] = [numbers, texts, moments, keys, respelled]
    return Among(field, *map(frozenset, by_kind))


def _compare(name: str, field: Field, operand: Any, path: Path) -> Compare:
    if type(operand) not in (int, float, Narrow, str):
        raise refusal(path, "a number, a string or a datetime", operand)
    if isinstance(operand, str):
        return Compare(field, name, operand, moment_of(operand))
    compare, bound = COMPARISONS[name], ranked(operand)
    # A number and its decimal can lie on two sides of the bound only if the bound rounds to it.
    standing = {near: printed[-1] for near, printed in rounded(bound).items() if printed}
    standing |= dict.fromkeys(spellings(operand), bound)
    exceptions = [n for n, rank in standing.items() if compare(n, bound) != compare(rank, bound)]
    return Compare(field, name, bound, None, frozenset(exceptions))


# Each makes a filter from the field, the operand, and the operand's place for an error to name.
_OPERATORS: dict[str, Callable[[Field, Any, Path], Filter]] = {
    "$eq": lambda field, operand, path: _among(field, [operand], path),
    "$ne": lambda field, operand, path: Not(_among(field, [operand], path)),
    **{name: partial(_compare, name) for name in COMPARISONS},
    "$in": _among,
    "$nin": lambda field, operand, path: Not(_among(field, operand, path)),
    "$exists": _exists,
}
