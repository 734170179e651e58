"""Synonyms and opposites in both languages, as `vocabulary.txt` lists them."""

from functools import cache
from pathlib import Path

import Stemmer

_Entries = dict[str, tuple[str, str]]
_UNDOING = ("un", "dis", "de", "non", "不")


def meaning_of(word: str) -> str:
    """One spelling for a word, its inflections and its synonyms."""
    return _entry(word)[0]


def section_of(word: str) -> str | None:
    return _entry(word)[1]


def opposites_of(meaning: str) -> set[str]:
    undone = {meaning.removeprefix(prefix) for prefix in _UNDOING} - {meaning}
    return {*_tables()[2].get(meaning, ()), *undone, *(prefix + meaning for prefix in _UNDOING)}


def _entry(word: str) -> tuple[str, str | None]:
    words, stems, _ = _tables()
    # A stem alone would make the refrigerator cold.
    inflected = word.partition("_")[0].endswith(("s", "ed", "ing"))
    return words.get(word) or (inflected and stems.get(_stem(word))) or (_stem(word), None)


def _stem(word: str) -> str:
    verb, joint, particle = word.partition("_")
    return f"{Stemmer.Stemmer('english', 0).stemWord(verb)}{joint}{particle}"


@cache
def _tables() -> tuple[_Entries, _Entries, dict[str, list[str]]]:
    entries: _Entries = {}
    opposites, section = {}, ""
    for line in Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines():
        if line.startswith(("[", "#")):
            section = line.strip("[]")
            continue
        sides = [side.split() for side in line.split("/")]
        for side in sides:
            opposites[side[0]] = [other[0] for other in sides if other is not side]
            entries |= dict.fromkeys(side, (side[0], section))
    return entries, {_stem(word): entry for word, entry in entries.items()}, opposites
