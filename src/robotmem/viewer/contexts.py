"""Contexts as the page shows them.

Values go as JSON text: JavaScript would round a timestamp in nanoseconds, and turn 1.0 into 1.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from robotmem.core.documents import Document

_BRIEF_FIELDS = 12
_BRIEF_CHARACTERS = 120
_BRIEF_CONTENT = 600
_PARTS_OF_CONTEXT = ("params", "spatial", "robot", "task")


def leaves(document: Document, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each dotted path, with its value. A list is one value."""
    for key, value in document.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def as_text(value: object, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


def rows(document: Document) -> list[tuple[str, str]]:
    return [(path, as_text(value)) for path, value in leaves(document)]


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[:longest] + "…"


def in_full(record: Mapping[str, Any]) -> dict[str, Any]:
    """A memory, a version or a session, with rows in place of its context."""
    kept = {key: value for key, value in record.items() if key not in _PARTS_OF_CONTEXT}
    return kept | {"context": rows(record["context"])}


def in_brief(record: Mapping[str, Any]) -> dict[str, Any]:
    """A memory or a session as one entry of a list."""
    brief = in_full(record)
    fields = brief["context"]
    brief["context"] = [(p, shortened(v, _BRIEF_CHARACTERS)) for p, v in fields[:_BRIEF_FIELDS]]
    brief["more_fields"] = len(fields[_BRIEF_FIELDS:])
    if "content" in brief:
        brief["content"] = shortened(brief["content"], _BRIEF_CONTENT)
    return brief
