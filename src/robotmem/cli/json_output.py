"""Results as strict JSON, also when a payload holds what JSON lacks."""

import base64
import json
import math
import re
import sys
from datetime import date
from typing import Any

from robotmem.cli.terminal import UNSAFE_IN_JSON

# JSON escapes only the lowest control codes, and a terminal obeys others too.
_UNSAFE = re.compile(f"[{UNSAFE_IN_JSON}]")


def to_json(result: object) -> str:
    is_utf8 = (sys.stdout.encoding or "").lower() == "utf-8"
    text = json.dumps(_plain(result), ensure_ascii=not is_utf8, indent=2, allow_nan=False)
    return _UNSAFE.sub(lambda found: _escaped(found[0]), text)


def _escaped(character: str) -> str:
    return f"\\u{ord(character):04x}" if character <= "\uffff" else json.dumps(character)[1:-1]


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        return {"base64": base64.b64encode(value).decode()}
    from robotmem.core.video import Video  # It brings numpy, which `--help` must not wait for.

    if isinstance(value, Video):
        return _plain({"mp4": value.data, "shape": value.shape, "fps": value.fps})
    if isinstance(value, complex):
        return _plain([value.real, value.imag])
    if isinstance(value, date):
        return value.isoformat()
    return _plain(_from_numpy(value))


def _from_numpy(value: Any) -> Any:
    if value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    # `tolist` would make bare integers of times, and leave long doubles as they are.
    python_type = {"M": str, "m": str, "f": float, "c": complex}.get(value.dtype.kind)
    return (value.astype(python_type) if python_type else value).tolist()
