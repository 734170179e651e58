"""Which words of an English question name its entities.

Capitals are the best evidence. Without them the lexicon tells names from common words, and a
phrase's place in the sentence tells the rest: "nice" in "is lyon bigger than nice" is a name.
"""

from collections.abc import Callable
from itertools import groupby, pairwise, takewhile

from robotmem.mia.structure import lexicon
from robotmem.mia.structure.template import CONTENT, EDGE, ENTITY, NUMBER, Word, name, neighbours

Phrase = tuple[Word, list[Word], Word]  # with the word before it, articles aside, and the one after

_IN_PHRASE = ("noun", "adjective", "name", "unknown", "number")
_BEFORE_A_NAME = ("of", "preposition", "conjunction", "be", "do", "verb", "than")
# Like comparatives, these are never part of the name beside them: "the year Rome fell".
_APART = "first second third last top other same common year day time"
_INSIDE_A_NAME = "of|of the|for|for the|at the|on the|in the|'s|.|:|-|&|,|de|la|van|von|'|/|!|. ,"


def mask(words: list[Word], *, looks_up: bool) -> list[Word]:
    """`words` with each entity as one word. Only a look-up has common nouns for entities."""
    # In "What is the Capital of Peru" and "How to Open the Door", not all capitals are names.
    doubted = all(word.capital for word in words if word.kind in ("noun", "verb", "adjective"))
    cased = any(word.capital for word in words)
    for before, word, after in neighbours(words):
        asked_for = _is_asked_for(before, word, after)
        if word.capital and not (
            doubted and word.kind in CONTENT and (asked_for or word.kind == "verb")
        ):
            word.kind = "name"
        elif word.kind in ("name", "unknown") and asked_for:
            word.kind = "noun"
        # Beside names with capitals, an unknown word without one is a rare word or a slip.
        elif looks_up and (
            word.quoted or (word.kind == "unknown" and (not cased or before is EDGE))
        ):
            word.kind = "name"
    if looks_up:
        _mark_main_verb(words)
        _mark_options(words)
        _mark_phrases(words, cased)
    return _joined(words)


def _is_asked_for(before: Word, word: Word, after: Word) -> bool:
    """Whether the word stands where no name does: "which ___", "X's ___", "the ___ of"."""
    if before.text in ("which", "what", "whose", "many", "'s"):
        return word.text.isalpha() and after.kind not in ("noun", "name", "unknown")
    described = before.kind == "article" and after.text in ("of", "whose", "who", "which")
    return described or before.text in ("i", "we", "you")


def _mark_main_verb(words: list[Word]) -> None:
    """After "did" a verb must come, even if the lexicon knows it better as a noun."""
    rest = words[next((at for at, word in enumerate(words) if word.kind == "do"), len(words)) + 2 :]
    if not any(word.kind in ("verb", "have", "be") for word in rest):
        for word in [w for w in rest if w.kind in CONTENT and lexicon.can_be_verb(w.text)][-1:]:
            word.kind = "verb"


def _mark_options(words: list[Word]) -> None:
    """In "which came first, the fall of Rome or the first pope", each option is one entity."""
    for before, clause, _ in _runs(words, lambda word: word.text not in (",", ":", "?")):
        if before is not EDGE and any(word.text == "or" for word in clause[1:]):
            name([word for word in clause if word.text != "or"])


def _mark_phrases(words: list[Word], cased: bool) -> None:
    phrases = _runs(words, lambda word: word.kind in _IN_PHRASE)
    for before, phrase, after in phrases:
        # A name takes in what describes it: "the novel Dune", "new york", "austin college".
        if places := [place for place, word in enumerate(phrase) if word.kind == "name"]:
            # In "what is the weather Oslo" the words before the name are all that is asked.
            all_that_is_asked = before.kind == "be" and words[0].kind == "wh" and after is EDGE
            if before.kind in _BEFORE_A_NAME and not all_that_is_asked:
                name([*takewhile(_may_join, reversed(phrase[: places[0]]))])
            if not cased and (before.kind not in ("be", "wh", "edge") or after.kind == "verb"):
                name([*takewhile(_may_join, phrase[places[0] :])])
    # Both sides of "A is bigger than B" and "A and B" are entities, if either is.
    for (_, left, joint), (before, right, after) in pairwise(phrases):
        if before.kind == "than" and right[0].kind != "number":
            name(right)
        elif joint is before and joint.kind == "conjunction" and _has_name([left[-1], right[0]]):
            name([left[-1], *(_subject(right) if after.kind != "of" else [])])
    # What a yes-or-no question opens with, or else the last thing that it speaks of, is its topic.
    for before, phrase, after in phrases[:1]:
        if before is words[0] and before.kind in ("be", "do") and after.kind != "of":
            name([] if _has_name(phrase) else _subject(phrase))
    said = sum(word.kind in CONTENT for word in words)
    for before, phrase, _ in reversed(phrases):
        is_topic = (
            before.kind in _BEFORE_A_NAME and said > len(phrase) and phrase[0].kind != "number"
        )
        if is_topic and all(map(_may_join, phrase)) and not _has_name(words):
            name(_subject(phrase))


def _runs(words: list[Word], inside: Callable[[Word], bool]) -> list[Phrase]:
    """Each run of words that are `inside`."""
    runs = [[EDGE], *([*run] for _, run in groupby(words, inside)), [EDGE]]
    return [
        (_last_of(before), run, EDGE if after[0].text in "?.!" else after[0])
        for before, run, after in zip(runs, runs[1:], runs[2:], strict=False)
        if inside(run[0])
    ]


def _last_of(words: list[Word]) -> Word:
    return next((word for word in reversed(words) if word.kind != "article"), EDGE)


def _has_name(words: list[Word]) -> bool:
    return any(word.kind == "name" for word in words)


def _may_join(word: Word) -> bool:
    graded = word.text in _APART.split() or lexicon.tag_of(word.text) in (
        "JJR",
        "RBR",
        "JJS",
        "RBS",
    )
    return word.kind == "name" or not graded


def _subject(phrase: list[Word]) -> list[Word]:
    """`phrase` without what is said of it: "gold" of "gold heavier"."""
    subject = [phrase[0], *takewhile(_may_join, phrase[1:])]
    return subject[:-1] if subject[1:] and subject[-1].kind == "adjective" else subject


def _joined(words: list[Word]) -> list[Word]:
    masked: list[Word] = []
    gap: list[Word] = []  # since the last name
    for before, word, after in neighbours(words):
        if word.kind == "name" or (word.kind == "number" and _has_name([before, after])):
            joint = " ".join(word.text for word in gap)
            # The comma of "A, B and C" is not that of "Paris, Texas".
            listed = joint == "," and after.kind == "conjunction"
            if not masked or listed or (gap and joint not in _INSIDE_A_NAME.split("|")):
                masked += [*(gap[:-1] if before.kind == "article" else gap), Word(ENTITY, "name")]
            gap = []
        else:
            gap.append(Word(NUMBER, "number") if word.kind == "number" else word)
    return masked + gap
