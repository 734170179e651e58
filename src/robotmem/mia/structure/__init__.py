"""From a request to its structure: a template with the entities masked, and six features."""

import re
import unicodedata
from collections.abc import Mapping
from types import MappingProxyType

from robotmem.core import dictionary
from robotmem.core.wordlists import WordLists
from robotmem.mia.structure import english
from robotmem.mia.structure.template import ENTITY, OPEN_ENDED, Template, meaning_of

_LISTS = WordLists(__name__, "features.txt")
FEATURES: Mapping[str, str] = MappingProxyType({n: _LISTS.pattern(n) for n in _LISTS.sections})
_PATTERNS = [re.compile(pattern) for pattern in FEATURES.values()]

_TYPOGRAPHY = str.maketrans("‘’“”–—", "''\"\"--", "\u200b\u200e\u200f\u2060\ufeff")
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
    spelling = spelling_of(text)
    if not template.terms and template.asks in OPEN_ENDED:
        # Nothing but names: masking them would make all such questions one.
        return Template(text.lower(), spelling, spelling, spelling, template.asks, request=spelling)
    meanings = (meaning_of(word.removeprefix(ENTITY)) for word in template.words.split())
    return template._replace(request=" ".join(meanings) or spelling)


def features_of(template: str) -> int:
    """A bit for each of `FEATURES` that `template` shows."""
    return sum(1 << bit for bit, pattern in enumerate(_PATTERNS) if pattern.search(template))


def _plain(question: str) -> str:
    text = unicodedata.normalize("NFKC", question).translate(_TYPOGRAPHY)
    return " ".join(text.split())


def is_chinese(text: str) -> bool:
    """Either language may hold names in the other's script."""
    if not dictionary.is_chinese(text):
        return False
    return not _ENGLISH_OPENING.match(text) or bool(_CHINESE_ENDING.search(text[-20:]))
