"""Dicts and tuples of series, in which `Dict` and `Tuple` spaces keep their steps."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any


def mapped(change: Callable[[Any], Any], nested: Any) -> Any:
    if isinstance(nested, Mapping):
        return {key: mapped(change, inner) for key, inner in nested.items()}
    if isinstance(nested, tuple):
        return tuple(mapped(change, inner) for inner in nested)
    return change(nested)


def leaves(nested: Any) -> Iterator[Any]:
    if isinstance(nested, Mapping | tuple):
        for inner in nested.values() if isinstance(nested, Mapping) else nested:
            yield from leaves(inner)
    else:
        yield nested
