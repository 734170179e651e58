"""Text as search terms. Stores hold its output, so a change here changes `derived.RULES`."""

import re
import threading
import unicodedata
from functools import lru_cache
from itertools import chain
from typing import Any

import Stemmer

from robotmem.core.dictionary import simplified
from robotmem.core.documents import of_type
from robotmem.core.wordlists import WordLists

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
# The vowel signs of Devanagari and Tamil are marks, and so no letters to `re`.
_VOWEL_SIGNS = "\u0900-\u0903\u093a-\u094f\u0bbe-\u0bcd"
_VOWEL_SIGN = re.compile(f"[{_VOWEL_SIGNS}]")
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[{_VOWEL_SIGNS}])"
_TOKEN = re.compile(
    rf"([{_UNSPACED}]+)"
    rf"|({_LETTER}+(?:[-_.'’]{_LETTER}+)*(?:\+\+|#)?)"
    r"|([\u2300-\u23ff\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff])"
)
_JOINER = re.compile(r"[-_]|(?<!\d)\.|\.(?!\d)")
_JOINER_OF_NUMBERS = re.compile(r"(?<=\d)[-_](?=\d)")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])")
_QUANTITY = re.compile(r"(\d+(?:\.\d+)?)([^\W\d]*)")
_CLITIC = re.compile(r"['’](?:s|d|m|ll|re|ve)$|['’]", re.IGNORECASE)
_LONGEST_TERM = 64
# Normalising sorts each run of combining marks, in time that grows with its square.
_RUN_OF_MARKS = re.compile(r"[\W\uff9e\uff9f]{32}")

_LISTS = WordLists(__name__, "text.txt")
_STOP_WORDS, _PARTICLES = _LISTS.STOP_WORDS, _LISTS.PARTICLES
_IRREGULAR = _LISTS.mapping("IRREGULAR")
# Where a stop word says something: "bin A", "the soda can", "turn on the lamp", "the pump is on".
_STOP_WORD_WITH_MEANING = re.compile(
    rf"""(?=[AaCcOoTtSsPp])(?<!{_LETTER})(?<!['’])(?:
        ( (?<=\w[ ])A | (?<=[-_])[Aa] | [Aa](?![ ]+\w) )
      | (?i: (can) (?![ ](?:i|we|you|he|she|it|they|be|not)\b) )
      | (?i: (?:turn|switch|power)[a-z]{{0,3}}[ _-](on) )
      | (?i: (on) (?![ _-]+(?!(?:a[st]|after|and|before|but|for|in|or|until|when|while)\b)\w) )
    )(?!{_LETTER}|['’]t)""",
    re.VERBOSE,
)
_QUESTION_WORDS = re.compile("为什么|什么|怎么样|怎么|怎样|如何|哪里|哪些|哪个|多少|[哪谁吗呢]")

# By script, its commonest language that has a stemmer.
_LANGUAGES = {
    "ARABIC": "arabic",
    "ARMENIAN": "armenian",
    "CYRILLIC": "russian",
    "DEVANAGARI": "hindi",
    "GREEK": "greek",
    "TAMIL": "tamil",
}

_stemmers = threading.local()


def terms(text: str) -> list[str]:
    """What is indexed: stems, identifiers, and for Chinese both characters and their pairs."""
    keywords, characters = split_terms(text)
    return keywords + characters


def split_terms(text: str) -> tuple[list[str], list[str]]:
    """The keywords of `text`, and the single characters inside its Chinese keywords."""
    if not text.isascii():
        text = simplified(unicodedata.normalize("NFKC", _RUN_OF_MARKS.sub(r"\g<0> ", text)))
    tokens = _TOKEN.findall(text)
    keywords: list[str] = []
    characters: list[str] = []
    for run, word, symbol in tokens:
        if word:
            terms_of = _word_terms if len(word) <= _LONGEST_TERM else _word_terms.__wrapped__
            keywords += terms_of(word)
        elif symbol:
            keywords.append(symbol)
        else:
            for piece in _QUESTION_WORDS.split(run):
                singles = [character for character in piece if character not in _PARTICLES]
                keywords += _pairs(piece) or singles
                characters += singles if len(piece) > 1 else ()
    if not keywords:
        return [term for run, word, _ in tokens for term in _stop_terms(run, word)], []
    keywords += map(str.lower, map("".join, _STOP_WORD_WITH_MEANING.findall(text)))
    return keywords, characters


def context_terms(context: dict[str, Any]) -> list[str]:
    """The words of a context's values, and the names of its parameters."""
    parameters = context.get("params")
    names = list(parameters) if isinstance(parameters, dict) else []
    return terms(", ".join([*names, *of_type(str, context)]))


def stems(words: list[str]) -> list[str]:
    """The term of each of many plain words in lower case."""
    if not "".join(words).isascii():
        return list(map(_stem, words))
    return list(_stemmer("english").stemWords(map(_IRREGULAR.get, words, words)))


def _pairs(run: str) -> list[str]:
    return [run[i : i + 2] for i in range(len(run) - 1)]


def _stop_terms(run: str, word: str) -> list[str]:
    """A text of stop words alone has no other way to be found."""
    found = _pairs(run) or [run] if run else map(_fold, _JOINER.split(word))
    return [term[:_LONGEST_TERM] for term in found if term]


@lru_cache(maxsize=1 << 14)
def _word_terms(word: str) -> tuple[str, ...]:
    if word.lower().endswith(("n't", "n’t")):
        return ("not",)
    word = _CLITIC.sub("", word)
    atoms = _JOINER.split(word)
    found = list(chain.from_iterable(map(_atom_terms, atoms)))
    if len(atoms) > 1 and any(map(str.isdigit, word)):
        # arm-01 is more than "arm" and "01", and bay-1-12 is not bay-11-2.
        found.append(_fold(_JOINER.sub("", _JOINER_OF_NUMBERS.sub("#", word))))
    return tuple(term[:_LONGEST_TERM] for term in found if term)


def _atom_terms(atom: str) -> list[str]:
    if quantity := _QUANTITY.fullmatch(atom):
        number, unit = quantity.groups()
        number = number.rstrip("0").rstrip(".") if "." in number else number
        return [number, number + _fold(unit)] if unit else [number]
    humps = _HUMP.split(atom)
    words = [*humps, atom] if len(humps) > 1 else humps
    return [_stem(word) for word in words if _fold(word) not in _STOP_WORDS]


def _fold(word: str) -> str:
    if word.isascii() and word.isalnum():
        return word.lower()
    return "".join(filter(_is_kept, unicodedata.normalize("NFKD", word.casefold())))


def _is_kept(character: str) -> bool:
    """Accents go, so that "cafe" finds "café"."""
    return character.isalnum() or character in ".+#" or bool(_VOWEL_SIGN.match(character))


def _stem(word: str) -> str:
    script = "LATIN" if word.isascii() else unicodedata.name(word[-1], "").partition(" ")[0]
    if language := _LANGUAGES.get(script):  # Its endings are spelled with their accents.
        return _fold(_stemmer(language).stemWord(word.casefold()) or word)
    word = _fold(word)
    return str(_stemmer("english").stemWord(_IRREGULAR.get(word, word))) if word.isalpha() else word


def _stemmer(language: str) -> Any:
    if not hasattr(_stemmers, language):
        setattr(_stemmers, language, Stemmer.Stemmer(language, 0))  # One is not safe to share.
    return getattr(_stemmers, language)
