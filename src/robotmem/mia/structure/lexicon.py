"""What part of speech an English word usually is, and whether it is a name."""

import gzip
from functools import cache
from pathlib import Path

_KINDS = {"NN": "noun", "VB": "verb", "JJ": "adjective", "RB": "adverb", "CD": "number"}


def kind_of(word: str) -> str:
    """noun, verb, adjective, adverb, number, name or unknown, for a word in lower case."""
    tags = _tags()
    tag = tags.get(word)
    if tag is not None:
        return "name" if tag.startswith("NNP") else _KINDS.get(tag[:2], "noun")
    if "-" in word:
        kinds = [kind_of(part) for part in word.split("-") if part]
        return next((kind for kind in ("name", "unknown") if kind in kinds), "noun")
    tag = tags.get(word.capitalize()) or tags.get(word.upper())
    if tag is not None:
        return "name" if tag.startswith("NNP") else _KINDS.get(tag[:2], "noun")
    if word.endswith("s") and word[:-1] in tags:
        return _KINDS.get(tags[word[:-1]][:2], "noun")
    if word.endswith("ed") and (word[:-1] in tags or word[:-2] in tags):
        return "verb"
    return "unknown"


def can_be_verb(word: str) -> bool:
    """Whether a word that is mostly something else, such as "work", is also conjugated."""
    stem = word.removesuffix("e")
    forms = (stem + "ed", stem + "ing", word + word[-1] + "ed", word[:-1] + "ied")
    return any(_tags().get(form, "").startswith("VB") for form in forms)


def is_comparative(word: str) -> bool:
    return _tags().get(word) in ("JJR", "RBR")


def is_superlative(word: str) -> bool:
    return _tags().get(word) in ("JJS", "RBS")


@cache
def _tags() -> dict[str, str]:
    """Brill's lexicon. `lexicon-licence.txt` has its sources and their terms."""
    text = gzip.decompress(Path(__file__).with_name("lexicon.txt.gz").read_bytes()).decode()
    words = text[text.rindex(";;;") :].partition("\n")[2].split()
    return dict(zip(words[::2], words[1::2], strict=True))
