"""From a request to its structure: a template with the entities masked, and six features."""

import re
import unicodedata

from robotmem.mia.structure import english
from robotmem.mia.structure.features import FEATURES, features_of
from robotmem.mia.structure.template import OPEN_ENDED, Template

__all__ = ["FEATURES", "Template", "features_of", "is_chinese", "spelling_of", "template_of"]

_TYPOGRAPHY = str.maketrans("‘’“”–—", "''\"\"--", "\u200b\u200e\u200f\u2060\ufeff")
_HAN = re.compile("[\u3400-\u9fff]")
_KANA = re.compile("[\u3040-\u30ff]")
_ENGLISH_OPENING = re.compile(
    r"\s*(?:who|whose|what|which|where|when|why|how|is|are|was|were|do|does|did|can|list|name)"
    r"(?:['’]s)? ",
    re.IGNORECASE,
)
_CHINESE_ENDING = re.compile(r"(?:是[谁什哪多]|[在有][哪多])\w{0,4}[?？。]?\s*$")


def spelling_of(question: str) -> str:
    """Equal for two typings of one question, whatever their case, spaces and final mark."""
    plain = _plain(question).casefold()
    return re.sub(r"(?<![a-z0-9]) | (?![a-z0-9])", "", plain.rstrip("?!.。 ") or plain)


def template_of(question: str) -> Template:
    text = _plain(question)
    if is_chinese(text):
        # The segmenter takes a fifth of a second to load, which English need not pay.
        from robotmem.mia.structure import chinese

        template = chinese.read(text)
    else:
        template = english.read(text)
    if template.terms or template.asks not in OPEN_ENDED:
        return template
    # Nothing but names: masking them would make all such questions one.
    spelling = spelling_of(text)
    return Template(text.lower(), spelling, spelling, spelling, template.asks)


def _plain(question: str) -> str:
    text = unicodedata.normalize("NFKC", question).translate(_TYPOGRAPHY)
    return " ".join(text.split())


def is_chinese(text: str) -> bool:
    """Either language may hold names in the other's script."""
    if not _HAN.search(text) or _KANA.search(text):
        return False
    return not _ENGLISH_OPENING.match(text) or bool(_CHINESE_ENDING.search(text[-20:]))
