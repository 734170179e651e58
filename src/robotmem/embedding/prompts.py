"""What a model was trained to find in front of a query, and in front of a document."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple


class Prompts(NamedTuple):
    query: str | None = None
    document: str | None = None


_E5 = Prompts("query: ", "passage: ")
_E5_NAME = re.compile(r"\be5-(small|base|large)\b(?!.*instruct)", re.IGNORECASE)


def prompts_of(name: str, folder: Path, declared: Mapping[str, str | None]) -> Prompts:
    """Those that the model declares. The e5 family and its heirs state theirs only in prose."""
    document = next(filter(None, map(declared.get, ("document", "passage", "corpus"))), None)
    if declared.get("query") or document:
        return Prompts(declared.get("query") or None, document)
    card = folder / "README.md"
    prose = card.read_text("utf-8", "replace") if card.is_file() else ""
    quotes_both = all(re.search(f"[\"'`]{prompt}", prose) for prompt in _E5)
    return _E5 if quotes_both or _E5_NAME.search(name) else Prompts()
