"""Values as short, readable text."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any

_ITEMS_SHOWN = 8
# `json.dumps` would make an encoder for each value.
json_text = json.JSONEncoder(ensure_ascii=False).encode


def counted(count: int, noun: str) -> str:
    """Such as "1 memory" and "2,000 memories"."""
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def clipped(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 3]}..."


def local_time(iso: str, form: str = "%Y-%m-%d %H:%M") -> str:
    return datetime.fromisoformat(iso).astimezone().strftime(form)


def size(byte_count: int) -> str:
    from rich.filesize import decimal

    return decimal(byte_count)


def paths(value: Any, prefix: str = "", *, whole: bool = False) -> Iterator[str]:
    """`path=value` for each leaf, with the paths that a filter takes."""
    if isinstance(value, dict) and (value or not prefix):
        for key, item in value.items():
            yield from paths(item, f"{prefix}.{key}" if prefix else key, whole=whole)
    else:
        shown = json_text(value) if whole else _summary(value)
        yield f"{prefix}={shown}" if prefix else shown


def _summary(value: Any) -> str:
    if value is None or isinstance(value, str | bool):
        return json_text(value)
    if isinstance(value, list | tuple):
        if len(value) > _ITEMS_SHOWN:
            return f"<list of {len(value):,}>"
        return f"[{','.join(map(_summary, value))}]"
    if isinstance(value, dict):
        return f"{{{' '.join(paths(value))}}}"
    if isinstance(value, bytes):
        return f"<{counted(len(value), 'byte')}>"
    if getattr(value, "ndim", 0):
        return f"<{value.dtype} array {'x'.join(map(str, value.shape))}>"
    return str(value)
