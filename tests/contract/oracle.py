"""What filters and spatial sorts mean, written out the slow way, apart from the product's code."""

import math
import operator
from fractions import Fraction

import numpy as np

ORDER = {"$lt": operator.lt, "$lte": operator.le, "$gt": operator.gt, "$gte": operator.ge}


# Each ISO time that the tests draw, with its seconds from noon UTC on 4 May 2026.
TIMES = {
    "2026-05-04T12:00:00Z": 0,
    "2026-05-04T12:00:00.000+00:00": 0,
    "2026-05-04 21:00+09:00": 0,
    "2026-05-04T12": 0,
    "20260504T063000-0530": 0,
    "2026-05-04T12:00:00,5z": Fraction(1, 2),
    "2026-05-04T12:00:00.500000": Fraction(1, 2),
    "2026-05-04T12:00:00.000000001Z": Fraction(1, 10**9),
    "2026-05-04T09:00:00-07:00": 4 * 3600,
    "2026-05-04T14:00:00+09": -7 * 3600,
    "2026-05-04": -12 * 3600,
    "2026-05-03t23:59:60Z": -12 * 3600,
    "2026-05-04_23:59:00 +23:59": -12 * 3600,
    "2026-05-04T24:00 UTC": 12 * 3600,
    "2026-05-04T12:00:00+00:19:32": -19 * 60 - 32,
    "2024-02-29T12:00Z": -795 * 86_400,
    "0001-01-01T00:00+01:00": -739_739 * 86_400 - 13 * 3600,
}


def is_number(value):
    return isinstance(value, int | float | np.floating) and not isinstance(value, bool)


def plain(number):
    return float(number) if isinstance(number, np.floating) else number


def prints_as(number):
    """As a float16 and as a float32, if it is one."""
    if isinstance(number, np.float16 | np.float32):
        return [float(str(number))]
    if (Fraction(number) * 16).denominator == 1 or abs(number) > 2**24:
        return []
    kinds = [np.float16] * (abs(number) < 65_000) + [np.float32]
    return [float(str(kind(number))) for kind in kinds if float(kind(number)) == number]


def equal(a, b):
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(equal, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(equal(a[key], b[key]) for key in a)
    if is_number(a) and is_number(b):
        return bool({plain(a), *prints_as(plain(a))} & {plain(b), *prints_as(b)})
    if isinstance(a, str) and isinstance(b, str):
        return TIMES.get(a, a) == TIMES.get(b, b)
    return type(a) is type(b) and a == b


def in_order(name, value, bound):
    if is_number(value) and is_number(bound):
        if equal(value, bound):
            return ORDER[name](0, 0)
        return ORDER[name](*([plain(n), *prints_as(n)][-1] for n in (plain(value), bound)))
    if not (isinstance(value, str) and isinstance(bound, str)):
        return False
    if value in TIMES and bound in TIMES:
        return ORDER[name](TIMES[value], TIMES[bound])
    return ORDER[name](value, bound)


def ends(value, path):
    """Where every way along `path` ends: at a value, in a list, or in a list with a gap."""
    if not path:
        return [("value", value)]
    found = []
    if isinstance(value, dict):
        for key, item in value.items():
            if f"{path}.".startswith(f"{key}."):
                found += ends(item, path[len(key) + 1 :])
    elif isinstance(value, list):
        first, _, rest = path.partition(".")
        in_objects = [ends(item, path) for item in value if isinstance(item, dict)]
        found += [end for each in in_objects for end in each]
        if not first.isdigit():
            found.append(("list" if all(in_objects) else "gap", None))
        elif int(first) < len(value):
            found += ends(value[int(first)], rest)
    return found


def holds(found, name, operand):
    values = [value for kind, value in found if kind == "value"]
    candidates = values + [item for v in values if isinstance(v, list) for item in v]
    match name:
        case "$eq":
            is_missing = not found or any(kind == "gap" for kind, _ in found)
            return any(equal(c, operand) for c in candidates) or (operand is None and is_missing)
        case "$ne":
            return not holds(found, "$eq", operand)
        case "$in":
            return any(holds(found, "$eq", one) for one in operand)
        case "$nin":
            return not holds(found, "$in", operand)
        case "$exists":
            return bool(values) == operand
    return any(in_order(name, c, operand) for c in candidates)


def matches(document, context_filter):
    for key, wanted in context_filter.items():
        if key in ("$and", "$or"):
            passes = (all if key == "$and" else any)(matches(document, part) for part in wanted)
        else:
            has_operators = isinstance(wanted, dict) and any(k.startswith("$") for k in wanted)
            tests = wanted if has_operators else {"$eq": wanted}
            passes = all(holds(ends(document, key), *test) for test in tests.items())
        if not passes:
            return False
    return True


def distance(point, target):
    point, target = map(as_list, (point, target))
    if isinstance(point, list) and len(point) == len(target) and all(map(is_number, point)):
        return math.dist(point, target)
    return None


def as_list(point):
    if isinstance(point, dict) and "".join(sorted(point)) in ("xy", "xyz", "wxyz"):
        return [point[axis] for axis in "xyzw" if axis in point]
    return [point] if is_number(point) else point
