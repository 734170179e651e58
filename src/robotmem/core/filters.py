"""`context_filter` as data, and what each test in it means."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from robotmem.core import limits
from robotmem.core.documents import Document, Path, canonical, parse_document, refusal
from robotmem.core.errors import ValidationError

COMPARISONS = {"$lt": operator.lt, "$lte": operator.le, "$gt": operator.gt, "$gte": operator.ge}
RECORD_FIELDS = ("category", "type", "perception_type", "tags")


@dataclass(frozen=True, slots=True)
class Field:
    """A path into a memory's context, its session's context, or a column of either."""

    name: str
    in_session: bool
    column: Literal["context", "outcome_score", "category", "type", "perception_type", "tags"]
    keys: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Exists:
    field: Field

    def holds(self, reached: list[Any]) -> bool:
        return bool(reached)


@dataclass(frozen=True, slots=True)
class Among:
    """Equal to one of `values`, each given as its canonical JSON."""

    field: Field
    values: frozenset[str]

    def holds(self, reached: list[Any]) -> bool:
        return any(canonical(leaf) in self.values for leaf in leaves(reached))


@dataclass(frozen=True, slots=True)
class Compare:
    """Numbers compare with numbers, strings with strings, and anything else fails."""

    field: Field
    operator: str
    bound: float | str

    def holds(self, reached: list[Any]) -> bool:
        kinds = (str,) if isinstance(self.bound, str) else (int, float)
        compare = COMPARISONS[self.operator]
        return any(type(leaf) in kinds and compare(leaf, self.bound) for leaf in leaves(reached))


@dataclass(frozen=True, slots=True)
class Not:
    part: "Filter"


@dataclass(frozen=True, slots=True)
class AllOf:
    parts: tuple["Filter", ...]


@dataclass(frozen=True, slots=True)
class AnyOf:
    parts: tuple["Filter", ...]


Test: TypeAlias = Exists | Among | Compare
Filter: TypeAlias = Test | Not | AllOf | AnyOf


def reach(value: Any, keys: Sequence[str]) -> list[Any]:
    """The values at a path. A list on the way is indexed by a number, and searched by any key."""
    if not keys:
        return [value]
    key, rest = keys[0], keys[1:]
    if isinstance(value, dict):
        return reach(value[key], rest) if key in value else []
    if not isinstance(value, list):
        return []
    found = [hit for item in value if isinstance(item, dict) for hit in reach(item, keys)]
    if key.isascii() and key.isdigit() and len(key) < 10 and int(key) < len(value):
        found += reach(value[int(key)], rest)
    return found


def leaves(reached: list[Any]) -> Iterator[Any]:
    """A test on a list passes for the list itself or for any of its items."""
    for value in reached:
        yield value
        if isinstance(value, list):
            yield from value


def tests_in(node: Filter | None) -> list[Test]:
    if node is None:
        return []
    if isinstance(node, Not):
        return tests_in(node.part)
    if isinstance(node, AllOf | AnyOf):
        return [test for part in node.parts for test in tests_in(part)]
    return [node]


def reads_session(node: Filter | None) -> bool:
    return any(test.field.in_session for test in tests_in(node))


def parse_filter(value: object) -> Filter | None:
    document = parse_document(value, "context_filter")
    if not document:
        return None
    node = _parse_clauses(document, ("context_filter",), 1)
    if (found := len(tests_in(node))) > limits.FILTER_TESTS:
        raise ValidationError(
            f"context_filter: expected at most {limits.FILTER_TESTS} conditions, found {found}. "
            "Use $in for many values of one path."
        )
    return node


def parse_field(name: str, path: Path) -> Field:
    if name == "$session.outcome_score":
        return Field(name, True, "outcome_score")
    if name.startswith("$") and name[1:] in RECORD_FIELDS:
        return Field(name, False, name[1:])  # type: ignore[arg-type]
    in_session = name.startswith("$session.")
    if name.startswith("$") and not in_session:
        known = ", ".join(f"${field}" for field in RECORD_FIELDS)
        raise refusal(path, f"a dotted path, $and, $or, $session.<path>, {known}", name)
    keys = tuple(name.removeprefix("$session.").split("."))
    if "" in keys or len(keys) > limits.DOCUMENT_DEPTH:
        expected = f'a path of 1 to {limits.DOCUMENT_DEPTH} keys, such as "task.success"'
        raise refusal(path, expected, name)
    return Field(name, in_session, "context", keys)


def _parse_clauses(clauses: Document, path: Path, depth: int) -> Filter:
    if depth > limits.FILTER_DEPTH:
        raise ValidationError(
            f"context_filter: expected at most {limits.FILTER_DEPTH} levels of $and and $or, "
            "found more."
        )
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
            parts += [_parse_test(field, name, operand, here) for name, operand in value.items()]
        else:
            parts.append(_among(field, [value]))
    return parts[0] if len(parts) == 1 else AllOf(tuple(parts))


def _parse_test(field: Field, name: str, operand: Any, path: Path) -> Filter:
    if name in ("$eq", "$ne", "$in", "$nin"):
        if name in ("$in", "$nin") and not isinstance(operand, list):
            raise refusal((*path, name), "a list", operand)
        among = _among(field, operand if name in ("$in", "$nin") else [operand])
        return Not(among) if name in ("$ne", "$nin") else among
    if name in COMPARISONS:
        if type(operand) not in (int, float, str):
            raise refusal((*path, name), "a number, a string or a datetime", operand)
        return Compare(field, name, operand)
    if name == "$exists":
        if operand not in (True, False):
            raise refusal((*path, name), "true or false", operand)
        return Exists(field) if operand else Not(Exists(field))
    raise ValidationError(
        f'context_filter["{field.name}"]: unknown operator "{name}". '
        "Use $eq, $ne, $lt, $lte, $gt, $gte, $in, $nin or $exists."
    )


def _among(field: Field, values: list[Any]) -> Filter:
    among = Among(field, frozenset(map(canonical, values)))
    # As in MongoDB, null also stands for a missing value.
    return AnyOf((among, Not(Exists(field)))) if "null" in among.values else among
