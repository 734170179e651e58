"""A LangGraph store: a namespace is a collection, and an item is a memory with a key."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import Any

from robotmem.core.errors import MissingExtraError, NotFoundError

try:
    from langgraph.store import base
    from langgraph.store.memory import InMemoryStore
except ImportError as error:
    raise MissingExtraError.of("The LangGraph store", "langgraph") from error

from robotmem.api.memory import RobotMemory
from robotmem.calls import items
from robotmem.core import limits
from robotmem.core.documents import dumps, parse_document, refusal
from robotmem.core.filters import COMPARISONS
from robotmem.core.records import Memory
from robotmem.core.times import iso
from robotmem.core.values import leaves

# The tag of every item, and that of an item that a query is not to find.
_ITEM, _UNINDEXED = "langgraph", "unindexed"


class RobotMemoryStore(base.BaseStore):
    """Long-term memory for a graph: `builder.compile(store=RobotMemoryStore(memory))`.

    :param memory: The store that keeps the items. Its model answers queries.
    :param fields: The paths of a value that a query searches, as in LangGraph's `index`. By
        default all of its text.
    """

    def __init__(self, memory: RobotMemory, *, fields: Sequence[str] | None = None) -> None:
        if not isinstance(memory, RobotMemory):
            raise refusal(("memory",), "a RobotMemory", memory)
        self.memory = memory
        self.fields = [fields] if isinstance(fields, str) else fields

    def batch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        """As in `InMemoryStore`, reads do not see the batch's writes, and an item's last wins."""
        ops = list(ops)
        puts = {(_collection(op.namespace), op.key): op for op in ops if isinstance(op, base.PutOp)}
        results = list(map(self._read, ops))
        if lessons := [self._lesson(op) for op in puts.values() if op.value is not None]:
            self.memory.learn_many(lessons)
        for item, op in puts.items():
            if op.value is None and (found := items.with_key(self.memory._runtime, *item, _ITEM)):
                with suppress(NotFoundError):  # Someone else has just deleted it.
                    self.memory.purge([found.id])
        return results

    async def abatch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _lesson(self, op: base.PutOp) -> dict[str, Any]:
        value = parse_document(op.value, "value")
        paths = self.fields if op.index is None else op.index or []
        if paths is None:
            texts = [leaf if isinstance(leaf, str) else dumps(leaf) for _, leaf in leaves(value)]
        else:
            texts = [text for path in paths for text in base.get_text_at_path(value, path)]
        text = "\n".join(texts).strip()[: limits.TEXT_CHARACTERS]
        return {
            "insight": text or op.key,
            "context": value,
            "collection": _collection(op.namespace),
            "key": op.key,
            "tags": [_ITEM] if text else [_ITEM, _UNINDEXED],
        }

    def _read(self, op: base.Op) -> base.Result:
        if isinstance(op, base.GetOp):
            found = items.with_key(self.memory._runtime, _collection(op.namespace), op.key, _ITEM)
            return base.Item(**_fields(found)) if found else None
        if isinstance(op, base.SearchOp):
            return list(islice(self._search(op), op.offset, op.offset + op.limit))
        if isinstance(op, base.ListNamespacesOp):
            names = items.collections_with(self.memory._runtime, _ITEM)
            # LangGraph's own store applies the conditions, to an empty item in each namespace.
            outline = InMemoryStore()
            outline.batch([base.PutOp(_namespace(name), "", {}) for name in names])
            return outline.batch([op])[0]
        if isinstance(op, base.PutOp):
            return None
        raise refusal(("ops",), "LangGraph's operations on a store", op)

    def _search(self, op: base.SearchOp) -> Iterator[base.SearchItem]:
        runtime, prefix = self.memory._runtime, tuple(op.namespace_prefix)
        names = items.collections_with(runtime, _ITEM, _collection(prefix))
        names = [name for name in names if _namespace(name)[: len(prefix)] == prefix]
        scores, unranked = items.ranked(runtime, names, _ITEM, op.query), []
        for memory in items.each_of(runtime, list(scores)):
            value = memory.version.context
            if all(_passes(value.get(name), wanted) for name, wanted in (op.filter or {}).items()):
                if op.query and _UNINDEXED in memory.version.tags:
                    unranked.append(memory)
                else:
                    yield base.SearchItem(**_fields(memory), score=scores[memory.id])
        for memory in sorted(unranked, key=lambda each: each.id):
            yield base.SearchItem(**_fields(memory))


def _collection(namespace: Sequence[str]) -> str:
    """A label with a dot would reach another namespace's items. `batch` has not checked that."""
    if not all(isinstance(label, str) and label and "." not in label for label in namespace):
        raise base.InvalidNamespaceError(
            f"Expected labels that are text, not empty and without dots, found {namespace!r}."
        )
    return ".".join(namespace)


def _namespace(collection: str) -> tuple[str, ...]:
    return tuple(collection.split("."))


def _fields(memory: Memory) -> dict[str, Any]:
    return {
        "namespace": _namespace(memory.collection),
        "key": memory.key,
        "value": memory.version.context,
        "created_at": datetime.fromisoformat(iso(memory.created_at)),
        "updated_at": datetime.fromisoformat(iso(memory.last_seen)),
    }


def _passes(value: Any, wanted: Any) -> bool:
    """LangGraph's filters are not ours: a list must be equal, and an object need only be within."""
    if isinstance(wanted, Mapping):
        if any(name.startswith("$") for name in wanted):
            return all(_holds(value, name, operand) for name, operand in wanted.items())
        return isinstance(value, dict) and all(_passes(value.get(k), v) for k, v in wanted.items())
    if isinstance(wanted, list | tuple):
        is_alike = isinstance(value, list) and len(value) == len(wanted)
        return is_alike and all(map(_passes, value, wanted))
    return bool(value == wanted)


def _holds(value: Any, name: str, operand: Any) -> bool:
    if name in ("$eq", "$ne"):
        return bool(value == operand) == (name == "$eq")
    if name not in COMPARISONS:
        raise refusal(("filter",), f"one of the operators $eq, $ne, {', '.join(COMPARISONS)}", name)
    with suppress(TypeError, ValueError):
        return bool(COMPARISONS[name](float(value), float(operand)))
    # Where `InMemoryStore` would raise, texts such as dates compare, and a missing value fails.
    return type(value) is type(operand) is str and bool(COMPARISONS[name](value, operand))
