"""What a query's word may have meant, if the store lacks it."""

import string
from collections.abc import Callable
from functools import lru_cache
from itertools import chain

from robotmem.core.text import stems
from robotmem.search.finder import Finder

SHORTEST_START = 6
SHORTEST_IDENTIFIER = 10
_MOST_SPELLINGS = 3
_MOST_IDENTIFIERS = 8
# A spelling that is this many times rarer than another is hardly meant.
_RARER = 4
_ALPHABETS = (
    string.ascii_lowercase,
    "абвгдежзийклмнопрстуфхцчшщъыьэюя",
    "αβγδεζηθικλμνξοπρστυφχψω",
)


def spellings(finder: Finder, word: str) -> dict[str, list[str]]:
    """The store's terms for words one slip from `word`, commonest first, each with those words.

    Slips are tried and looked up, which costs the same whatever the size of the vocabulary.
    """
    slips = _slips(word)
    counted = zip(finder.corpus(list(slips)).frequency.tolist(), slips, strict=True)
    found = sorted((-count, term) for count, term in counted if count)[:_MOST_SPELLINGS]
    return {term: slips[term] for count, term in found if _RARER * count <= found[0][0]}


def commonest(word: str, commonness: Callable[[str], float]) -> str | None:
    """Of the real words one slip from `word`."""
    best = max(chain.from_iterable(_slips(word).values()), key=commonness)
    return best if commonness(best) else None


def identifiers(finder: Finder, start: str) -> list[str]:
    """The long identifiers that begin so. One more digit makes another name, not a longer one."""
    if len(start) < SHORTEST_START:
        return []
    found = [t for t in finder.terms_from(start) if is_identifier(t) and len(t) > len(start) + 1]
    return sorted(found)[:_MOST_IDENTIFIERS]


def is_identifier(term: str) -> bool:
    is_long = len(term) >= SHORTEST_IDENTIFIER and not term.isalpha()
    return is_long and any(map(str.isalpha, term)) and any(map(str.isdigit, term))


@lru_cache(maxsize=64)
def _slips(word: str) -> dict[str, list[str]]:
    """By term, the words with a letter less, more or other, or with two exchanged."""
    letters = next((each for each in _ALPHABETS if not set(each).isdisjoint(word)), "")
    cuts = [(word[:place], word[place:]) for place in range(len(word) + 1)]
    words = [head + tail[1::-1] + tail[2:] for head, tail in cuts[:-2]]
    words += [head + tail[1:] for head, tail in cuts[:-1]]
    for head, tail in cuts:
        words += [head + letter + rest for rest in (tail, tail[1:]) for letter in letters]
    slips: dict[str, list[str]] = {}
    for slip, term in zip(words, stems(words), strict=True):
        slips.setdefault(term, []).append(slip)
    return slips
