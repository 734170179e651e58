"""When two lists or objects are equal."""

from collections.abc import Iterator
from typing import Any

from robotmem.core.documents import canonical
from robotmem.core.filters.floats import decimals, spellings
from robotmem.core.filters.moments import moment_of

# Unicode keeps this character for a program's own use.
TIME_MARK = "\uffff"


def key_of(value: Any) -> str:
    """One JSON text for all equal values."""
    return canonical(_respelled(value))


def respellings(value: Any) -> Iterator[tuple[float, float]]:
    """Each stored number that is spelled otherwise in a key, and would stand for one in `value`."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from respellings(item)
    elif isinstance(value, float):
        for stored in spellings(value):
            if (respelled := _respelled(stored)) != stored:
                yield stored, respelled


def _respelled(value: Any) -> Any:
    if isinstance(value, float):
        return found[0] if (found := decimals(value)) else value
    if isinstance(value, str):
        return TIME_MARK + moment if (moment := moment_of(value)) else value
    if isinstance(value, list):
        return list(map(_respelled, value))
    if isinstance(value, dict):
        return {key: _respelled(item) for key, item in value.items()}
    return value
