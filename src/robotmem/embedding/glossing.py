"""Chinese put into English word by word, which is enough for an English model to place it.

Stores hold vectors of its output, so a change here needs a migration that renews them.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from robotmem.core import dictionary
from robotmem.core.wordlists import WordLists
from robotmem.process import no_fork

_RUN = re.compile(f"[{dictionary.HAN}]+")
_PUNCTUATION = str.maketrans(
    {chr(ord(narrow) + 0xFEE0): narrow for narrow in map(chr, range(0x21, 0x7F))}  # Full width
    | {"。": ".", "、": ","}
    | dict.fromkeys("“”《》「」『』【】·", " ")
)
_ASIDE = re.compile(r"\([^()]*\)|\[[^\]]*\]|\{[^}]*\}|\b(?:sb|sth|lit|fig|esp|etc)\b(?:'s|\.)?")
_NO_MEANING = re.compile(
    r"CL:|surname |(?:\w+ )?variant of|see |also (?:written|pr)|used in|classifier|abbr|Taiwan pr"
)
_PROPER_NAME = ("nr", "ns", "nrt", "nrfg")
_LONGEST_WORD = 6
_LETTERS_PER_PLACE = 4

_LISTS = WordLists(__name__, "glossing.txt")
_CHOSEN = dict.fromkeys(_LISTS.UNSAID, "") | dict(
    pair.replace("_", " ").split("=") for pair in _LISTS.entries("USUAL")
)


def glossed(text: str) -> str:
    """`text` with English for its Chinese words. What the dictionary lacks stays as it is."""
    return _glossed(text) if dictionary.is_chinese(text) else text


@lru_cache(maxsize=1024)
def _glossed(text: str) -> str:
    plain = dictionary.simplified(text).translate(_PUNCTUATION)
    english = _RUN.sub(lambda run: f" {' '.join(_glosses(run[0]))} ", plain)
    return " ".join(english.split()) if any(map(str.isalnum, english)) else text


def _glosses(run: str) -> Iterator[str]:
    with no_fork:  # A child that was forked in the middle of an import could never finish it.
        import rjieba

    word, is_name = "", False
    for following, tag in rjieba.tag(run):
        joined = word + following
        if word and (joined in _CHOSEN or (len(joined) > 2 and dictionary.readings(joined))):
            word = joined
        else:
            yield _gloss(word, is_name)
            word, is_name = following, tag in _PROPER_NAME
    yield _gloss(word, is_name)


@lru_cache(maxsize=1 << 14)
def _gloss(word: str, is_name: bool) -> str:
    if word in _CHOSEN:
        return _CHOSEN[word]
    if lines := dictionary.readings(word):
        return _meaning(lines)
    pieces = list(_pieces(word))
    if is_name and len(word) > 2 and len(pieces) == len(word):
        each = list(filter(None, map(dictionary.readings, pieces)))
        if len(each) == len(pieces):
            return "".join(map(_sound, each))
    return word if pieces == [word] else " ".join(_gloss(piece, False) for piece in pieces)


def _pieces(word: str) -> Iterator[str]:
    """The longest known words in it, from the left."""
    while word:
        starts = (word[:length] for length in range(_LONGEST_WORD, 1, -1))
        piece = next((s for s in starts if s in _CHOSEN or dictionary.readings(s)), word[0])
        yield piece
        word = word[len(piece) :]


def _meaning(lines: str) -> str:
    """Of a word's readings, a common noun comes before a name, and then the richest is usual."""
    readings = [(line[1].islower(), _senses(line)) for line in lines.splitlines()]
    _, senses = max(readings, key=lambda r: (bool(r[1]), r[0], len(r[1])))
    # The earlier senses are the commoner, and a long one is an explanation or a rare word.
    costs = [len(sense) + _LETTERS_PER_PLACE * place for place, sense in enumerate(senses)]
    return senses[costs.index(min(costs))] if senses else _sound(lines)


def _senses(line: str) -> list[str]:
    senses = (sense.strip() for sense in re.split("[/;]", _ASIDE.sub("", line)))
    heads = (_RUN.split(s.partition(",")[0])[0] for s in senses if not _NO_MEANING.match(s))
    return [head.removeprefix("to ").removeprefix("be ").strip(" ?!.") for head in heads if head]


def _sound(lines: str) -> str:
    return "".join(filter(str.isalpha, lines[: lines.index("]")])).lower()
