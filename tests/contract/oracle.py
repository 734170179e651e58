"""What filters and spatial sorts mean, written out the slow way, apart from the product's code."""

import math
import operator

ORDER = {"$lt": operator.lt, "$lte": operator.le, "$gt": operator.gt, "$gte": operator.ge}


def is_number(value):
    return isinstance(value, int | float) and not isinstance(value, bool)


def equal(a, b):
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(equal, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(equal(a[key], b[key]) for key in a)
    return (type(a) is type(b) or (is_number(a) and is_number(b))) and a == b


def values_at(document, path):
    values = [document]
    for key in path.split("."):
        objects = [v for v in values if isinstance(v, dict)]
        lists = [v for v in values if isinstance(v, list)]
        objects += [item for items in lists for item in items if isinstance(item, dict)]
        values = [o[key] for o in objects if key in o]
        values += [items[int(key)] for items in lists if key.isdigit() and int(key) < len(items)]
    return values


def holds(values, name, operand):
    candidates = values + [item for v in values if isinstance(v, list) for item in v]
    match name:
        case "$eq":
            return any(equal(c, operand) for c in candidates) or (operand is None and not values)
        case "$ne":
            return not holds(values, "$eq", operand)
        case "$in":
            return any(holds(values, "$eq", one) for one in operand)
        case "$nin":
            return not holds(values, "$in", operand)
        case "$exists":
            return bool(values) == operand
    fits = is_number if is_number(operand) else lambda value: isinstance(value, str)
    return any(fits(c) and ORDER[name](c, operand) for c in candidates)


def matches(document, context_filter):
    for key, wanted in context_filter.items():
        if key in ("$and", "$or"):
            passes = (all if key == "$and" else any)(matches(document, part) for part in wanted)
        else:
            has_operators = isinstance(wanted, dict) and any(k.startswith("$") for k in wanted)
            tests = wanted if has_operators else {"$eq": wanted}
            passes = all(holds(values_at(document, key), *test) for test in tests.items())
        if not passes:
            return False
    return True


def distance(point, target):
    if isinstance(point, list) and len(point) == len(target) and all(map(is_number, point)):
        return math.dist(point, target)
    return None
