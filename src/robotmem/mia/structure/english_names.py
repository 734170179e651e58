"""Which words of an English question name its entities.

Capitals are the best evidence. Without them the lexicon tells names from common words, and a
phrase's place in the sentence tells the rest: "nice" in "is lyon bigger than nice" is a name.
"""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise

from robotmem.mia.structure import lexicon
from robotmem.mia.structure.english_words import GRAMMAR
from robotmem.mia.structure.template import EDGE, ENTITY, NUMBER, Word

_IN_PHRASE = frozenset({"noun", "adjective", "name", "unknown", "number"})
_BEFORE_A_NAME = frozenset({"of", "preposition", "conjunction", "be", "do", "verb", "than"})
_TIMES = frozenset({"year", "day", "time"})  # "the year Rome fell"
_INSIDE_A_NAME = frozenset(
    {"of", "of the", "for", "for the", "at the", "on the", "in the", "'s", ".", ":", "-", "&", ","}
    | {"de", "la", "del", "van", "von", "da", "du", "der", "'", "/", "!", ". ,"}
)
# Common nouns that are part of the name next to them: "austin college", "battle of hastings".
_NAME_PARTS = frozenset(
    """academy agency airlines airport airways army association avenue award band bank base battle
    bay beach bridge building castle cathedral cemetery center centre championship channel church
    city club college company corporation council county creek cup department district empire
    entertainment festival films force forest fort foundation games group gulf hall highway hill
    hospital hotel house institute international island islands journal kingdom lake league
    library magazine motors mount mountain mountains museum national navy network ocean order
    palace park party pictures press prize province railway records region republic river road
    route school sea season series society square stadium state states station street studios
    team television theatre tower union united university valley war""".split()  # noqa: SIM905
)
_NAMED_AFTER = frozenset(
    """bank battle bay church department duke empire gulf institute isle journal kingdom museum
    order republic siege society treaty university""".split()  # noqa: SIM905
)


def mask(words: list[Word], *, looks_up: bool) -> list[Word]:
    """`words` with each entity as one word. Only a look-up has common nouns for entities."""
    _doubt_capitals(words)
    cased = any(word.capital for word in words)
    _mark_names(words, cased, looks_up)
    if looks_up:
        _mark_main_verb(words)
        _widen_names(words, cased)
        _mark_compared(words)
        _mark_topic(words, cased)
    return _joined(words)


def _doubt_capitals(words: list[Word]) -> None:
    """In "What is the Capital of Peru" and "How to Open the Door", not all capitals are names."""
    if any(not word.capital and word.kind in ("noun", "verb", "adjective") for word in words):
        return
    for place, word in enumerate(words[1:], start=1):
        before, after = words[place - 1], words[place + 1 : place + 2]
        owned = before.kind == "possessive" or any(word.kind == "of" for word in after)
        leads = before.kind == "wh" or before.text in ("to", "i", "many")
        if word.kind == "verb" or (word.kind in ("noun", "adjective") and (owned or leads)):
            word.capital = False


def _mark_names(words: list[Word], cased: bool, looks_up: bool) -> None:
    for place, word in enumerate(words):
        if word.capital or (word.quoted and looks_up):
            word.kind = "name"
        elif word.kind in ("name", "unknown") and _is_asked_for(words, place):
            word.kind = "noun"
        # Beside names with capitals, an unknown word without one is a rare word or a slip.
        elif word.kind == "unknown" and looks_up and (not cased or place == 0):
            word.kind = "name"
    if looks_up and words[0].kind in ("noun", "adjective") and words[1:] and words[1].capital:
        words[0].kind = "name"


def _is_asked_for(words: list[Word], place: int) -> bool:
    """Whether the word stands where no name does: "which ___", "X's ___", "the ___ of"."""
    if not place or not words[place].text.isalpha():
        return False
    before, after = words[place - 1], words[place + 1] if place + 1 < len(words) else EDGE
    if before.text in ("i", "we", "you"):
        return True
    if before.text in ("which", "what", "whose", "many", "'s"):
        return after.kind not in ("noun", "name", "unknown")
    return before.kind == "article" and (
        after.kind == "of" or after.text in ("whose", "who", "which")
    )


def _mark_main_verb(words: list[Word]) -> None:
    """After "did" a verb must come, even if the lexicon knows it better as a noun."""
    start = next((place for place, word in enumerate(words) if word.kind == "do"), len(words))
    rest = words[start + 2 :]
    if not any(word.kind in ("verb", "have", "be") for word in rest):
        for word in reversed(rest):
            if word.kind in ("noun", "adjective") and lexicon.can_be_verb(word.text):
                word.kind = "verb"
                return


def _phrases(words: list[Word]) -> Iterator[tuple[Word, list[Word], Word]]:
    """Each noun phrase, with the word before it (articles aside) and the word after it."""
    before, place = EDGE, 0
    for inside, group in groupby(words, lambda word: word.kind in _IN_PHRASE):
        run = list(group)
        place += len(run)
        if inside:
            following = words[place] if place < len(words) else EDGE
            yield before, run, EDGE if following.text in "?.!" else following
        else:
            before = next((word for word in reversed(run) if word.kind != "article"), EDGE)


def _has_name(phrase: list[Word]) -> bool:
    return any(word.kind == "name" for word in phrase)


def _name(phrase: list[Word]) -> None:
    for word in phrase:
        word.kind = "name"


def _widen_names(words: list[Word], cased: bool) -> None:
    """Take in what describes a name: "the novel Dune", "new york", "austin college"."""
    for before, phrase, after in _phrases(words):
        if not cased:
            _mark_plain_name(before, phrase, after)
        places = [place for place, word in enumerate(phrase) if word.kind == "name"]
        if not places:
            continue
        first, last = places[0], places[-1]
        # In "what is the weather Oslo" the words before the name are all that is asked.
        all_that_is_asked = words[0].kind == "wh" and before is words[1] and after is EDGE
        if before.kind in _BEFORE_A_NAME and not (all_that_is_asked and before.kind == "be"):
            while first and not _grades(phrase[first - 1]) and phrase[first - 1].text not in _TIMES:
                first -= 1
        if not cased and (before.kind in ("of", "conjunction", "preposition", "do")):
            last = max(place for place, word in enumerate(phrase) if word.kind != "adjective")
        if not cased and before.kind == "be" and after.kind == "verb" and words[0].kind == "wh":
            last = len(phrase) - 1
        last = max([last, *(at for at, word in enumerate(phrase) if word.text in _NAME_PARTS)])
        if not any(map(_grades, phrase[first : last + 1])):
            _name(phrase[first : last + 1])


def _mark_plain_name(before: Word, phrase: list[Word], after: Word) -> None:
    """Mark a name made of common words alone: "the north sea", "the battle of ..."."""
    if after.kind == "of" and phrase[-1].text in _NAMED_AFTER:
        _name(phrase[-1:])
    elif len(phrase) > 1 and not any(map(_grades, phrase)):
        ends_clause = after.kind in ("edge", "conjunction", "mark") or before.kind == "of"
        named = ends_clause and before.kind in _BEFORE_A_NAME and phrase[-1].text in _NAME_PARTS
        if named or re.fullmatch(r"(?:1[89]|20)\d\d", phrase[0].text):
            _name(phrase)


def _grades(word: Word) -> bool:
    return word.kind != "name" and (
        word.text in ("first", "second", "third", "last", "top", "other", "same", "common")
        or lexicon.is_comparative(word.text)
        or lexicon.is_superlative(word.text)
    )


def _mark_compared(words: list[Word]) -> None:
    """Both sides of "A is bigger than B", "between A and B" and "A or B" are entities."""
    phrases = list(_phrases(words))
    for (opening, left, joint), (before, right, after) in pairwise(phrases):
        if before.kind == "than" and not any(word.kind == "number" for word in right):
            _name(right)
            if opening.kind in ("be", "do") and words[0] is opening:
                _name(_subject(left))
        elif joint is before and joint.kind == "conjunction":
            paired = opening.text in ("between", "both") or joint.text not in ("and", "but")
            beside_a_name = (
                _has_name(left) and (after.kind in ("edge", "verb") or after.text == "both")
            ) or (_has_name(right) and opening.kind in ("of", "do", "be"))
            if paired or beside_a_name:
                for side in (left, right):
                    if not _has_name(side):
                        _name(side)


def _subject(phrase: list[Word]) -> list[Word]:
    """`phrase` without what is said of it: "gold" of "gold heavier"."""
    end = next((at for at, word in enumerate(phrase) if at and _grades(word)), len(phrase))
    while end > 1 and phrase[end - 1].kind == "adjective":
        end -= 1
    return phrase[:end]


def _mark_topic(words: list[Word], cased: bool) -> None:
    """A question that names nothing is still about something: "the boiling point of water"."""
    phrases = [
        (before, phrase, after)
        for before, phrase, after in _phrases(words)
        if any(word.kind != "number" for word in phrase)
    ]
    if phrases and words[0].kind in ("be", "do") and phrases[0][0] is words[0]:
        _, subject, after = phrases[0]
        if not _has_name(subject) and after.kind != "of" and (len(phrases) > 1 or not cased):
            _name(_subject(subject))
    if _has_name(words):
        return
    said = sum(word.kind not in GRAMMAR and word.kind != "mark" for word in words)
    for before, phrase, _ in reversed(phrases):
        placed = before.kind in ("of", "preposition", "be", "do", "verb")
        if placed and said > len(phrase) and not any(map(_grades, phrase)):
            _name(_subject(phrase))
            return


def _joined(words: list[Word]) -> list[Word]:
    masked: list[Word] = []
    last_name = None  # its place in `masked`
    aside = False
    for place, word in enumerate(words):
        beside = words[max(place - 1, 0) : place + 2]
        if aside or (word.text == "(" and last_name == len(masked) - 1):
            # "Mercury (planet)" is one name. A bracket that never closes is not an aside.
            aside = word.text != ")" and any(w.text == ")" for w in words[place : place + 8])
        elif word.kind == "name" or (word.kind == "number" and _has_name(beside)):
            gap: list[str] = (
                [] if last_name is None else [w.text for w in masked[last_name + 1 : last_name + 4]]
            )
            listed = gap == [","] and _list_goes_on(words[place : place + 6])
            if (
                last_name is not None
                and (not gap or " ".join(gap) in _INSIDE_A_NAME)
                and not listed
            ):
                del masked[last_name + 1 :]
            else:
                if masked and masked[-1].kind == "article":
                    masked.pop()
                last_name = len(masked)
                masked.append(Word(ENTITY, "name"))
        else:
            masked.append(Word(NUMBER, "number") if word.kind == "number" else word)
    return masked


def _list_goes_on(words: list[Word]) -> bool:
    """Whether the comma before `words` is that of "A, B and C" and not of "Paris, Texas"."""
    rest = [word for word in words if word.text != ","]
    for place, word in enumerate(rest[:-1]):
        if word.kind != "name":
            return word.kind == "conjunction" and rest[place + 1].kind == "name"
    return False
