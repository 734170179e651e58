"""Text as search terms. Stored memories hold its output, so a change here is a new format."""

import re
import threading
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import Stemmer

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
_LETTERS = rf"[^\W_{_UNSPACED}]+"
_TOKEN = re.compile(
    rf"([{_UNSPACED}]+)"
    rf"|({_LETTERS}(?:[-_.'’]{_LETTERS})*(?:\+\+|#)?)"
    r"|([\u2600-\u27bf\U0001f300-\U0001faff])"
)
_JOINER = re.compile(r"[-_]|(?<!\d)\.|\.(?!\d)")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
_QUANTITY = re.compile(r"(\d+(?:\.\d+)?)([^\W\d]*)")
_CLITIC = re.compile(r"['’](?:s|d|m|ll|re|ve)$|['’]", re.IGNORECASE)
_LONGEST_TERM = 64

_STOP_WORDS = frozenset(
    """a about also am an and any are as at be been being but by can could did do does doing for
    from had has have having he her here hers him his how i if in into is it its just me my of on
    or our ours she should so some such than that the their theirs them then there these they this
    those to too us very was we were what when where which while who whom whose why will with would
    you your yours""".split()  # noqa: SIM905
)
_QUESTION_WORDS = re.compile("为什么|什么|怎么样|怎么|怎样|如何|哪里|哪些|哪个|多少|[哪谁吗呢]")
_PARTICLES = frozenset("的了是在和与及或也就都而之")

_stemmers = threading.local()


def terms(text: str) -> list[str]:
    """What is indexed: stems, identifiers, and for Chinese both characters and their pairs."""
    keywords, characters = split_terms(text)
    return keywords + characters


def split_terms(text: str) -> tuple[list[str], list[str]]:
    """The keywords of `text`, and the single characters inside its Chinese keywords."""
    keywords: list[str] = []
    characters: list[str] = []
    for run, word, symbol in _TOKEN.findall(unicodedata.normalize("NFKC", text)):
        if word:
            keywords += _word_terms(word)
        elif symbol:
            keywords.append(symbol)
        else:
            for piece in _QUESTION_WORDS.split(run):
                singles = [character for character in piece if character not in _PARTICLES]
                keywords += [piece[i : i + 2] for i in range(len(piece) - 1)] or singles
                characters += singles if len(piece) > 1 else ()
    return keywords, characters


def context_terms(context: dict[str, Any]) -> list[str]:
    """The words of a context's values, and the names of its parameters."""
    parameters = context.get("params")
    names = list(parameters) if isinstance(parameters, dict) else []
    return terms(" ".join([*names, *_strings(context)]))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _word_terms(word: str) -> tuple[str, ...]:
    return (_cached_terms if len(word) <= _LONGEST_TERM else _cached_terms.__wrapped__)(word)


@lru_cache(maxsize=1 << 14)
def _cached_terms(word: str) -> tuple[str, ...]:
    if word.lower().endswith(("n't", "n’t")):
        return ("not",)
    atoms = _JOINER.split(_CLITIC.sub("", word))
    found = [term for atom in atoms for term in _atom_terms(atom)]
    if len(atoms) > 1 and any(map(str.isdigit, word)):
        found.append(_fold("".join(atoms)))  # arm-01 is more than "arm" and "01".
    return tuple(term[:_LONGEST_TERM] for term in found if term)


def _atom_terms(atom: str) -> list[str]:
    if quantity := _QUANTITY.fullmatch(atom):
        number, unit = quantity.groups()
        number = number.rstrip("0").rstrip(".") if "." in number else number
        return [number, number + _fold(unit)] if unit else [number]
    humps = _HUMP.split(atom)
    words = map(_fold, [*humps, atom] if len(humps) > 1 else humps)
    return [_stem(word) for word in words if word not in _STOP_WORDS]


def _fold(word: str) -> str:
    if word.isascii():
        return word.lower()
    return "".join(filter(_is_kept, unicodedata.normalize("NFKD", word.casefold())))


def _is_kept(character: str) -> bool:
    """Accents go, so that "cafe" finds "café"."""
    return character.isalnum() or character in ".+#"


def _stem(word: str) -> str:
    if not word.isalpha():
        return word
    if not hasattr(_stemmers, "english"):
        _stemmers.english = Stemmer.Stemmer("english", 0)  # One is not safe to share.
    return str(_stemmers.english.stemWord(word))
