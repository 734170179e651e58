"""What part of speech an English word usually is, and whether it is a name."""

import gzip
from functools import cache
from pathlib import Path

_KINDS = {"NN": "noun", "VB": "verb", "JJ": "adjective", "RB": "adverb", "CD": "number"}


def kind_of(word: str) -> str:
    """noun, verb, adjective, adverb, number, name or unknown, for a word in lower case."""
    forms = word, word.capitalize(), word.upper(), word.removesuffix("s"), word.split("-")[-1]
    if tag := next(filter(None, map(tag_of, forms)), None):
        return "name" if tag.startswith("NNP") else _KINDS.get(tag[:2], "noun")
    return "verb" if word.endswith("ed") else "unknown"


def can_be_verb(word: str) -> bool:
    """Whether a word that is mostly something else, such as "work", is also conjugated."""
    stem = word.removesuffix("e")
    forms = (stem + "ed", stem + "ing", word + word[-1:] + "ed", word[:-1] + "ied")
    return any(tag_of(form).startswith("VB") for form in forms)


def tag_of(word: str) -> str:
    return _tags().get(word, "")


@cache
def _tags() -> dict[str, str]:
    """Brill's lexicon. `lexicon-licence.txt` has its sources and their terms."""
    text = gzip.decompress(Path(__file__).with_name("lexicon.txt.gz").read_bytes()).decode()
    words = text[text.rindex(";;;") :].partition("\n")[2].split()
    return dict(zip(words[::2], words[1::2], strict=True))
