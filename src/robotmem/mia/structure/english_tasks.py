"""Which words of an English instruction are its verbs and states."""

from robotmem.mia.structure import lexicon
from robotmem.mia.structure.english_words import GRAMMAR
from robotmem.mia.structure.template import EDGE, Word, neighbours
from robotmem.mia.structure.vocabulary import meaning_of, section_of

_OPENS_A_CLAUSE = ("", ",", ".", ";", "and", "then", "to", "while", "before", "after", "not", "be")


def mark_work(words: list[Word]) -> list[Word] | None:
    """`words` with the kinds "act", "state" and "quality". `None` if they give no instruction."""
    words = [Word(word.text, word.kind, word.capital and word.kind != "noun") for word in words]
    verb = EDGE
    for before, word, after in neighbours(words):
        ends_clause = after.kind in ("edge", "mark", "conjunction")
        is_noun = before.kind == "article" and (ends_clause or after.kind in GRAMMAR)  # "the safe"
        if (before is verb or ends_clause) and section_of(joined := f"{verb.text}_{word.text}"):
            verb.text, word.text, word.kind = joined, "-", "particle"
        elif word.text in ("up", "down", "off", "back") and _is_idle(verb, before):
            word.text, word.kind = "-", "particle"
        elif ends_clause and word.text in ("on", "off", "in", "out", "away"):
            word.kind = "state"
        elif word.text in ("containing", "holding") and before.kind == "noun":
            word.text, word.kind = "with", "preposition"
        elif word.text == "can" and before is not EDGE:
            word.kind = "noun"
        elif word.capital or word.kind in GRAMMAR or word.kind in ("mark", "number"):
            continue
        elif before.text in _OPENS_A_CLAUSE and _acts(before, word, after):
            verb, word.kind = word, "act"
        elif word.kind == "verb" and word.text.endswith("ed"):
            word.kind = "state"
        elif lexicon.kind_of(word.text) == "adjective" and not is_noun:
            # Colour and size only tell one thing from another, so they are part of its name.
            word.kind = "adjective" if section_of(word.text) in ("looks", "ends") else "quality"
    opens = ("act", "preposition", "do", "negation", "adverb")
    return words if verb is not EDGE and words[0].kind in opens else None


def _is_idle(verb: Word, before: Word) -> bool:
    """To heat up is to heat, and to put back is to put."""
    puts = meaning_of(verb.text) == "put" and verb.text != "move" and before.kind != "article"
    return puts or section_of(before.text) == "states"


def _acts(before: Word, word: Word, after: Word) -> bool:
    listed = section_of(word.text) in ("actions", "states")
    if before is EDGE:
        verb_like = word.kind == "verb" or lexicon.can_be_verb(word.text)
        return listed or after.kind == "article" or (verb_like and after.kind != "of")
    has_object = after.kind in ("article", "determiner", "pronoun")
    return has_object or word.kind == "verb" or (listed and after.kind != "edge")
