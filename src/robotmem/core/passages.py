"""A long text in parts, each of which gets a vector. One for the whole would blur them.

Sizes are in bytes of UTF-8, which hold about as much in Chinese as in English.
"""

import re
from collections.abc import Iterator

from robotmem.core.dictionary import is_chinese

_LONG = 400
_SIZE = 160
_DEFAULT_MODEL_OF_FORMAT_1 = "Xenova/all-MiniLM-L6-v2"
_SENTENCE = re.compile(r"(?:[^.!?;\n。！？；]|[.!?;](?=\S))+[.!?;\n。！？；]*")
_PIECE = re.compile(r"\s*\S{1,24}")


def is_long(text: str) -> bool:
    return 4 * len(text) > _LONG and _size(text) > _LONG


def passages(text: str, most: int) -> list[str]:
    """Whole sentences where they fit. A short text has none."""
    if not is_long(text) or most < 2:
        return []
    size = max(_SIZE, _size(text) // most)
    while len(found := list(_packed(text, size))) > most:
        size += size // 8
    return found


def was_embedded_otherwise(text: str, model_name: str) -> bool:
    """In format 1, long texts had no vectors for their passages, and Chinese was not glossed."""
    return is_long(text) or (model_name == _DEFAULT_MODEL_OF_FORMAT_1 and is_chinese(text))


def _packed(text: str, size: int) -> Iterator[str]:
    passage, filled = "", 0
    for sentence in _SENTENCE.findall(text):
        for piece in [sentence] if _size(sentence) <= 1.5 * size else _PIECE.findall(sentence):
            if filled + _size(piece) > size and passage.strip():
                yield passage.strip()
                passage, filled = "", 0
            passage, filled = passage + piece, filled + _size(piece)
    if passage.strip():
        yield passage.strip()


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))
