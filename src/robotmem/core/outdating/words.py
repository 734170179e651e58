"""A text as words, each with its role in the sentence, and the states that words name."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Literal, NamedTuple, TypeAlias, cast

from robotmem.core.sameness import tokens
from robotmem.core.sameness.tokens import (
    NUMBER_STARTS,
    UNIT_SPELLINGS,
    UNIT_SYMBOLS,
    is_number,
    lex,
    spelled_number,
)
from robotmem.core.sameness.wording import CONTRACTIONS
from robotmem.core.text import terms
from robotmem.core.wordlists import Phrases, Tokens, WordLists

english = WordLists(__name__, "english.txt", sameness=tokens.english, units=tokens.units)
chinese = WordLists(__name__, "chinese.txt")

# fmt: off
Role: TypeAlias = Literal[
    "word", "number", "unit", "time", "bound",  # what a text is about
    "idle", "we", "the", "a", "whose", "of", "and",  # what it could do without
    "still", "already",  # signs of a state that passes
    "is", "colon", "helper", "can", "not",  # what ends its subject
    "un",  # the denial in "unlocked"
    "placing", "sending", "using", "leading", "many",  # verbs that cannot be nouns
    "at", "link", "for", "if",  # what opens a place, an object, a purpose or a condition
    "stop", "because",  # what ends a clause
    "also", "asks", "event", "done", "formerly",  # signs of other than the one present value
    "now", "no longer", "moved", "changed", "took over", "ended",  # signs of a change
]
# fmt: on
CHANGE_VERBS = ("moved", "changed", "took over", "ended")
CHANGES = (*CHANGE_VERBS, "now", "no longer")
PREPOSITIONS = ("at", "link", "for", "if")
_AMBIGUOUS = english.BOUNDS | {"stopped", "started", "began", "开始", "1", "不"}


class Word(NamedTuple):
    """`text` is as written, in lower case. `stems` compare: in Chinese they are the characters."""

    text: str
    role: Role
    stems: tuple[str, ...]
    capital: bool = False
    # The article, possessive or pronoun before it.
    after: Role | None = None
    place: int = 0

    @property
    def is_chinese(self) -> bool:
        return self.text >= "\u3400"

    @property
    def is_participle(self) -> bool:
        regular = len(self.text) > 4 and self.text.endswith("ed") and self.text[-3] != "e"
        return self.role == "word" and (regular or self.text in english.PARTICIPLES)

    def among(self, vocabulary: frozenset[str]) -> bool:
        """Whether it is one of these words, in any form."""
        return self.role == "word" and self.stems[-1] in _stems_of_all(vocabulary)


def _sides() -> dict[str, frozenset[tuple[int, int]]]:
    found = defaultdict(set)
    for family, line in enumerate(WordLists(__name__, "states.txt").sections["FAMILIES"]):
        for side, states in enumerate(line.split("/")):
            for state in states.split():
                found[state].add((family, side))
    return {state: frozenset(sides) for state, sides in found.items()}


# Each state's families, with its side in each. The sides of a family exclude each other.
STATES = _sides()


def alike(a: str, b: str) -> bool:
    return a == b or not STATES.get(a, frozenset()).isdisjoint(STATES.get(b, ()))


def opposed(a: str, b: str) -> bool:
    families = {family for family, _ in STATES.get(a, ())}
    return not alike(a, b) and any(family in families for family, _ in STATES.get(b, ()))


def split(text: str) -> list[Word]:
    """The words of `text`. Idle ones are left out, and an article is noted on its noun."""
    found: list[Word] = []
    article: Role | None = None
    for word in _words(list(_tokens(text))):
        if word.role in ("the", "a", "whose", "we"):
            article = word.role
        elif word.role != "idle":
            found.append(Word(word.text, word.role, word.stems, word.capital, article, len(found)))
            article = "the" if word.text.endswith("_the") else None
    for index, word in enumerate(found):
        if word.text in _AMBIGUOUS or word.role in ("changed", "now"):
            found[index] = word._replace(role=_role_among(found, index))
    return found


def first(words: Sequence[Word], test: Callable[[Word], object], start: int = 0) -> int:
    """The place of the first word that passes `test`, or else the end."""
    for index in range(start, len(words)):
        if test(words[index]):
            return index
    return len(words)


def role_at(words: Sequence[Word], index: int) -> Role | None:
    return words[index].role if 0 <= index < len(words) else None


def joined(words: Sequence[Word]) -> str:
    return "".join(word.text for word in words)


def is_glue(word: Word) -> bool:
    return word.role in ("is", "colon", "helper", "at", "link", "done", "for", *CHANGE_VERBS)


def _role_among(words: Sequence[Word], index: int) -> Role:
    """The role of a word that only its neighbours settle."""
    word, following = words[index], role_at(words, index + 1)
    is_last = following in (None, "stop")
    if word.text in english.BOUNDS:
        return "bound" if following in ("number", "unit") else word.role
    if word.text in ("stopped", "started", "began"):
        if not is_last and words[index + 1].text.endswith("ing"):
            return "ended" if word.text == "stopped" else "changed"
    elif word.text == "开始":
        return "word" if is_last or following in ("number", "is", "colon") else "now"
    elif word.text == "不":
        # 不吃辣了 is 不再吃辣.
        last = first(words, lambda later: later.role == "stop", index) - 1
        return "no longer" if words[last].role == "done" else "not"
    elif word.text == "1":
        # 一天两次 is 每天两次.
        is_rate = following == "unit" and words[index + 1].text in chinese.RATES
        return (
            "idle" if is_rate and any(w.role == "number" for w in words[index + 2 :]) else "number"
        )
    elif is_last and word.text in STATES:
        return "word"  # "The gate is raised"
    return word.role


def _tokens(text: str) -> Iterator[str]:
    raw = lex(text)
    for index, token in enumerate(raw):
        low = token.lower()
        if low == "s" and index and raw[index - 1] == "'":  # "locker 12's"
            yield "its"
        elif len(token) > 2 and token[0] in "\"'`":
            # What is quoted is a name, whatever its words would mean.
            yield token[1:-1].title()
        elif low in CONTRACTIONS:
            yield from CONTRACTIONS[low].split()
        elif low.endswith("'s"):
            following = "".join(raw[index + 1 : index + 2]).lower()
            ends = index + 2 >= len(raw) or raw[index + 2] == "."
            is_verb = (
                following in english.AFTER_IS
                or following in ("moved", "changed")
                or (ends and following in STATES)
            )
            yield from (token[:-2], "is" if is_verb else "its")
        elif token == "'" and index and raw[index - 1].endswith("s"):
            yield "its"
        elif not (token == "." and index and raw[index - 1].lower() in english.TITLES):
            yield "." if token == "\n" else token


def _words(raw: Tokens) -> Iterator[Word]:
    lowered = [token.lower() for token in raw]
    index = 0
    while index < len(raw):
        token, low = raw[index], lowered[index]
        if number := _number(lowered, index):
            index, digits = number
            if lowered[index : index + 1] in (["st"], ["nd"], ["rd"], ["th"]):
                index += 1
                yield Word(f"{digits}th", "word", (f"{digits}th",))
                continue
            yield Word(digits, "number", (digits,))
            if unit := _unit(raw, lowered, index):
                index, symbol = unit
                yield Word(symbol, "unit", (symbol,))
        elif low == "a" and _is_letter(raw, index):
            index += 1
            yield Word(low, "word", (low,), capital=True)
        elif known := _lexicon().at(lowered, index):
            index, meant = known
            yield from (w._replace(capital=True) for w in meant) if token != low else meant
        else:
            index += 1
            yield from _unlisted(token)


def _is_letter(raw: Tokens, index: int) -> bool:
    """Whether this is the A of "room A", and no article."""
    following = raw[index + 1] if index + 1 < len(raw) else "."
    if not (following.isascii() and following[0].isalnum()):
        return following not in "$£€"
    return index > 0 and raw[index] == "A" and raw[index - 1] not in ".:"


def _is_digits(token: str) -> bool:
    return token[-1] <= "9" and is_number(token)


def _number(lowered: Tokens, start: int) -> tuple[int, str] | None:
    token = lowered[start]
    if _is_digits(token):
        end = start + 1  # 3-5 and 555-0134 are one value.
        while end + 1 < len(lowered) and lowered[end] in "-~/" and _is_digits(lowered[end + 1]):
            end += 2
        return end, "".join(lowered[start:end]).replace(",", "").removesuffix(".0")
    if token in ("a", "an") and start and lowered[start - 1] in english.BEFORE_ONE:
        return (start + 1, "1") if _unit(lowered, lowered, start + 1) else None  # "takes an hour"
    if token[0] == "v" and token[1:].replace(".", "").isdigit():  # a version
        return start + 1, token[1:]
    if token not in chinese.NUMERALS:
        return spelled_number(lowered, start) if token in NUMBER_STARTS else None
    end = start
    while end < len(lowered) and lowered[end] in chinese.NUMERALS:
        end += 1
    # 七点半
    follows_unit = token == "半" and start and lowered[start - 1] in chinese.COUNTERS
    counts = follows_unit or end - start > 1 or _unit(lowered, lowered, end) or end == len(lowered)
    if not counts or ((known := _lexicon().at(lowered, start)) and known[0] > end):
        return None
    return spelled_number(lowered, start) or (end, "".join(lowered[start:end]))


def _unit(raw: Tokens, lowered: Tokens, start: int) -> tuple[int, str] | None:
    if start == len(raw) or raw[start] == "a":
        return None
    if known := _units().at(lowered, start):
        return known
    is_unit = raw[start] in UNIT_SYMBOLS or raw[start] in chinese.COUNTERS
    return (start + 1, raw[start]) if is_unit else None


@lru_cache(maxsize=1 << 13)
def _unlisted(token: str) -> tuple[Word, ...]:
    low = token.lower()
    for prefix in ("un", "non-", "in", "im", "dis", "de"):
        rest = low.removeprefix(prefix)
        is_adjective = rest in STATES or rest.endswith(("ed", "able", "ible"))
        denies = rest in english.DENIED or (prefix[0] in "un" and is_adjective)
        if denies and rest != low and not low.startswith(("under", "united")):
            return Word(prefix, "un", ("un",)), Word(rest, "word", _stems(rest))
    if low.replace("-", "_") in STATES:
        low = low.replace("-", "_")
    return (Word(low, "word", _stems(low), capital=token != token.lower()),)


def _stems(text: str) -> tuple[str, ...]:
    if text >= "\u3400":
        return tuple(text)
    if not text.isalpha():
        parts = text.replace("_", "-").split("-")
        # "Check-in" is two words, and "arm-01" one name.
        is_compound = len(parts) > 1 and all(map(str.isalpha, parts))
        return tuple(stem for part in parts for stem in _stems(part)) if is_compound else (text,)
    return tuple(terms(text)[:1]) or (text,)


@cache
def _stems_of_all(vocabulary: frozenset[str]) -> frozenset[str]:
    return frozenset(_stems(word)[-1] for word in vocabulary)


@cache
def _lexicon() -> Phrases[tuple[Word, ...]]:
    roles = dict.fromkeys(STATES, "word") | english.mapping("ROLES") | chinese.mapping("ROLES")
    meant: dict[str, tuple[Word, ...]] = {
        phrase: (Word(phrase, cast(Role, role), _stems(phrase)),) for phrase, role in roles.items()
    }
    for phrase, verb in (english.mapping("DENIALS") | chinese.mapping("DENIALS")).items():
        meant[phrase] = meant["not" if phrase.isascii() else "不"] + (
            meant.get(verb) or _unlisted(verb)
        )
    return Phrases((lex(phrase.replace("_", " ")), each) for phrase, each in meant.items())


@cache
def _units() -> Phrases[str]:
    spellings = UNIT_SPELLINGS | english.mapping("UNITS")
    return Phrases((lex(each), symbol) for each, symbol in spellings.items())
