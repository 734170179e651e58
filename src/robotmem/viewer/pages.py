"""One page of a long list."""

from collections.abc import Mapping, Sequence
from typing import Any

from robotmem.viewer.contexts import in_brief


def page(records: Sequence[Mapping[str, Any]], offset: int, size: int) -> dict[str, Any]:
    """`records` start at `offset`. One more than `size` shows that another page follows."""
    return {
        "items": list(map(in_brief, records[:size])),
        "offset": offset,
        "page_size": size,
        "has_more": len(records) > size,
    }


def counted_page(
    records: Sequence[Mapping[str, Any]], offset: int, size: int, total: int
) -> dict[str, Any]:
    return page(records, offset, size) | {"has_more": offset + size < total, "total": total}
