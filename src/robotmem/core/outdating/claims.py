"""What a text claims: a subject, the one value that it gives, and the frame around that value.

"The charging dock is in room A" has the subject "charging dock", the place "room A", and a frame
that every other place of the charging dock has too. A frame is a set, so word order is free.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from robotmem.core.outdating import chinese, english
from robotmem.core.outdating.amounts import amounts_in
from robotmem.core.outdating.chinese_values import chinese_value
from robotmem.core.outdating.clauses import Clause, Timing, main_clause
from robotmem.core.outdating.english_values import ATTRIBUTES, english_value
from robotmem.core.outdating.values import OTHER, Kind, Value, listed_states, phrase, place
from robotmem.core.outdating.words import (
    CHANGE_VERBS,
    CHANGES,
    Word,
    first,
    is_glue,
    split,
)

# A longer text says too much for one other value to outdate it.
_MOST_CHARACTERS = 200
_MOST_WORDS = 40
_CONTENT = ("number", "unit", "time", "if", "un", "many", "leading", "bound")
_SAME = english.SAME | chinese.SAME


@dataclass(frozen=True, slots=True)
class Claim:
    """Its sets hold stems."""

    subject: frozenset[str]
    # The stem, or the two characters, that the subject is looked up by.
    topic: str
    frame: frozenset[str]
    slot: str
    kind: Kind
    value: tuple[Word, ...]
    denied: bool
    aside: frozenset[str]
    conditions: frozenset[str]
    # The word that announces a change, such as "moved" or "now".
    change: Word | None
    timing: Timing
    # Whether the subject is something of which there is one, such as a status.
    is_attribute: bool
    has_verb: bool
    # The stems of the whole text, in order.
    wording: tuple[str, ...]
    # All that the topic of a claim about the same thing may be.
    mentions: frozenset[str]


def claim_of(text: str) -> Claim | None:
    """None for a text that tells of an event, asks, or is too long."""
    return _claim_of(text) if len(text) <= _MOST_CHARACTERS else None


@lru_cache(maxsize=1 << 12)
def _claim_of(text: str) -> Claim | None:
    words = split(text)
    clause = main_clause(words) if len(words) <= _MOST_WORDS else None
    if clause is None:
        return None
    value = _value(clause)
    taken = {word.place for word in (*value.words, *value.aside, *value.idle)}
    framing = [word for word in clause.subject + clause.predicate if word.place not in taken]
    frame = stems_of(framing) | _origins(framing)
    if not frame:
        return None
    subject = value.subject or clause.subject
    if (
        not subject
        and clause.predicate[0].role in ("is", "colon")
        and value.kind not in ("number", "other")
    ):
        return None  # "It is open"
    topic = _topic(subject or framing)
    change = next((word for word in words if word.role in CHANGES), None)
    return Claim(
        subject=stems_of(word for word in subject if word not in value.words),
        topic=topic,
        frame=frame,
        slot=value.slot,
        kind=value.kind,
        value=tuple(value.words),
        denied=clause.denied,
        aside=stems_of([*value.aside, *clause.aside]),
        conditions=stems_of(framing[first(framing, lambda word: word.role == "if") :]),
        change=change or next((word for word in words if word.role in ("already", "done")), None),
        timing=clause.timing,
        is_attribute=bool(subject) and subject[-1].among(ATTRIBUTES),
        has_verb=bool(clause.predicate),
        wording=tuple(_stems(words)),
        mentions=_mentions(words) | {topic},
    )


def _value(clause: Clause) -> Value:
    subject, predicate = clause.subject, clause.predicate
    # The "from room A" of "moved from room A to room B".
    start = first(predicate, lambda word: word.text == "from")
    end = first(predicate, lambda word: word.text in ("to", "into"), start)
    former = predicate[start:end] if predicate and predicate[0].role in CHANGE_VERBS else []
    predicate = [word for word in predicate if word not in former]
    if amounts := amounts_in(subject, predicate):
        idle = [word for word in subject + predicate if word.text in _IDLE_BESIDE_AMOUNT]
        return Value("number", "number", amounts, idle=former + idle)
    value = _said(subject, predicate, clause.timing)
    return value._replace(idle=[*former, *value.idle])


_IDLE_BESIDE_AMOUNT = english.IDLE_BESIDE_AMOUNT | chinese.IDLE_BESIDE_AMOUNT


def _said(subject: list[Word], predicate: list[Word], timing: Timing) -> Value:
    start = first(predicate, lambda word: word.role not in ("is", "colon", "helper", "done"))
    copula = next((word for word in predicate[:start] if word.role in ("is", "colon")), None)
    rest = predicate[start:]
    if len(rest) > 1 and rest[0].text in english.BEFORE_PARTICIPLE and rest[1].is_participle:
        copula, rest = (rest[0] if rest[0].stems == ("get",) else copula), rest[1:]
    if not rest:
        return OTHER
    if rest[0].role in CHANGE_VERBS:
        return _after_change(rest[0], rest[1:])
    if any(word.is_chinese for word in subject + rest):
        return chinese_value(subject, copula, rest, passes=timing is not None)
    return english_value(subject, copula, rest)


def _after_change(verb: Word, rest: list[Word]) -> Value:
    rest = [word for word in rest if word.role != "done"]
    start = first(rest, lambda word: not is_glue(word))
    if verb.role == "moved":
        return place(rest[start:])
    if rest[start:] and listed_states(rest[start:]) == len(rest) - start:
        return Value("state", "is", rest[start:])
    return phrase("name", "is", rest[start:])


def stems_of(words: Iterable[Word]) -> frozenset[str]:
    """Those that carry meaning."""
    return frozenset(_stems(words))


def _stems(words: Iterable[Word]) -> Iterable[str]:
    for word in words:
        if word.role == "word":
            is_noun = word.after in ("the", "whose") or word.text == "last"
            has_content = is_noun or not word.among(english.LIGHT_VERBS)
        else:
            has_content = word.role in _CONTENT
        if has_content:
            yield from _SAME.get(word.text, word.stems)


def _origins(words: Sequence[Word]) -> set[str]:
    """The way from A to B is not the way from B to A."""
    pairs = pairwise(words)
    found = {f"from {after.text}" for word, after in pairs if word.text in ("from", "从")}
    return found if found and any(word.text in ("to", "到") for word in words) else set()


def _topic(subject: Sequence[Word]) -> str:
    """In English the noun that the others describe, and in Chinese how the subject begins."""
    start = first(subject, lambda word: word.role in ("word", "number"))
    ends = ("at", "link", "for", "if", "colon")
    if any(word.is_chinese for word in subject):
        stems = [stem for word in subject[start:] if word.role != "of" for stem in word.stems]
        return "".join(stems[:2] if stems and stems[0] >= "\u3400" else stems[:1])
    words = subject[start : first(subject, lambda word: word.role in (*ends, "of"), start)]
    nouns = [word for word in words if word.role == "word" and not word.among(ATTRIBUTES)]
    return (nouns or words)[-1].stems[-1] if words else ""


def _mentions(words: Sequence[Word]) -> frozenset[str]:
    told = [word for word in words if word.role in ("word", "number") or word.is_chinese]
    stems = [stem for word in told if word.role != "of" for stem in word.stems]
    pairs = {a + b for a, b in pairwise(stems) if a >= "\u3400"}
    return frozenset(pairs | {stem for stem in stems if stem < "\u3400"})
