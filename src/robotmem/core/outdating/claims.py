"""What a text claims, and the keys under which a store files that claim.

"The charging dock is in room A" has the subject "charging dock", the value "room A", and a frame
that every other place of the charging dock has too. A frame is a set, so word order is free.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, Literal, TypeAlias

from robotmem.core.documents import Document, canonical, dumps
from robotmem.core.outdating.clauses import Timing, main_clause
from robotmem.core.outdating.values import Kind, value_of
from robotmem.core.outdating.words import (
    CHANGES,
    Word,
    alike,
    chinese,
    english,
    first,
    opposed,
    split,
)
from robotmem.core.sameness import tokens
from robotmem.core.wordlists import WordLists

# A longer text says too much for one other value to outdate it.
_MOST_CHARACTERS = 200
_MOST_WORDS = 40
_CONTENT = ("number", "unit", "time", "if", "un", "many", "leading", "bound")
_SAME = english.mapping("SAME") | chinese.mapping("SAME")

_Bearing: TypeAlias = Literal["subject", "trial", "reading"]
_CONTEXTS = WordLists(__name__, "contexts.txt")
_THINGS = tokens.english.LABELLED - _CONTEXTS.MEASURED | _CONTEXTS.THINGS
_LONGEST_REPEAT = 80
_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\x00-\x7f]+")
_INSTANT = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?|\d\d:\d\d:\d\d\S*")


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
    value = value_of(clause)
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
        is_attribute=bool(subject) and subject[-1].among(english.ATTRIBUTES),
        has_verb=bool(clause.predicate),
        wording=tuple(_stems(words)),
        mentions=_mentions(words) | {topic},
    )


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
            yield from _SAME[word.text].split() if word.text in _SAME else word.stems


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
    nouns = [word for word in words if word.role == "word" and not word.among(english.ATTRIBUTES)]
    return (nouns or words)[-1].stems[-1] if words else ""


def _mentions(words: Sequence[Word]) -> frozenset[str]:
    told = [word for word in words if word.role in ("word", "number") or word.is_chinese]
    stems = [stem for word in told if word.role != "of" for stem in word.stems]
    pairs = {a + b for a, b in pairwise(stems) if a >= "\u3400"}
    return frozenset(pairs | {stem for stem in stems if stem < "\u3400"})


@dataclass
class Filed:
    """A claim in its circumstances, and the keys by which a store finds its rivals.

    Rivals have one frame, or else one announces a change and each mentions the other's topic.
    Every key holds the collection and what the context says of the subject, so facts about two
    things never meet. A frame's key also holds the trial, which an announcement may lack.
    """

    claim: Claim
    subject: str
    trial: str

    def frame_key(self) -> int:
        return self._key(" ".join([self.trial, self.claim.slot, *sorted(self.claim.frame)]))

    def topic_key(self) -> int:
        return self._topic_key(self.claim.topic, announces=self.claim.change is not None)

    @cached_property
    def rival_keys(self) -> list[int]:
        """Its frame key, and then topic keys. A plain claim looks only for announcements."""
        sorts = (True, False) if self.claim.change else (True,)
        topics = sorted(self.claim.mentions)
        return [self.frame_key(), *(self._topic_key(t, each) for t in topics for each in sorts)]

    def _topic_key(self, topic: str, announces: bool) -> int:
        return self._key(f"{'!' if announces else '?'}{topic}")

    def _key(self, text: str) -> int:
        digest = hashlib.blake2b((self.subject + text).encode(), digest_size=8).digest()
        return int.from_bytes(digest, "big") >> 1


def filed(claim: Claim, collection: str, context: Document) -> Filed:
    kept: dict[str, list[str]] = {"subject": [collection], "trial": []}
    pending: list[tuple[tuple[str, ...], Any]] = [((), context)]
    for path, value in pending:
        if isinstance(value, dict):
            pending += [((*path, name), value[name]) for name in sorted(value)]
        elif (says := _bearing_of(path, value)) in kept and not _repeats(claim, path, value):
            kept[says].append(dumps(path) + canonical(value))
    return Filed(claim, dumps(kept["subject"]), dumps(kept["trial"]))


def _repeats(claim: Claim, path: tuple[str, ...], leaf: Any) -> bool:
    """Whether this part of a context only says the claim's value again."""
    if path[0] == "spatial" and path[-1] in ("x", "y", "z", "w"):
        leaf = [leaf]
    if isinstance(leaf, list):
        is_position = path[0] == "spatial" and all(isinstance(x, int | float) for x in leaf)
        return is_position and claim.kind == "place"
    if isinstance(leaf, bool):  # {"door_open": false}
        names = path[-1].lower().split("_")
        if claim.kind == "state":
            states = [word.text for word in claim.value]
            return any(alike(a, b) or opposed(a, b) for a in names for b in states)
        return claim.kind == "other" and claim.frame >= _stems_in(path[-1]) > set()
    if not claim.value or leaf is None or len(str(leaf)) > _LONGEST_REPEAT:
        return False
    # "12 N holds the cup" tells how a setting did, and "the force is 12 N" what it is.
    if path[0] == "params" and claim.kind == "number" and claim.frame - claim.subject:
        return False
    if isinstance(leaf, str):
        # As written too, for the "on" or "A" that has no stem by itself.
        is_word = any(word.text == leaf.lower() for word in claim.value)
        return is_word or stems_of(claim.value) >= _stems_in(leaf) > set()
    is_identity = path[0] == "robot" or path[-1].rpartition("_")[2] in _CONTEXTS.IDENTITIES
    if is_identity and _stems_in(path[-1]).isdisjoint(claim.frame):
        return False
    return any(word.role == "number" and _equals(word.text, leaf) for word in claim.value)


def _equals(text: str, number: float) -> bool:
    try:
        return float(text) == number
    except ValueError:
        return False


@lru_cache(maxsize=1 << 10)
def _stems_in(text: str) -> frozenset[str]:
    return stems_of(split(text.replace("_", " ")))


def _bearing_of(path: tuple[str, ...], leaf: Any) -> _Bearing:
    """What a part of a context says about a fact: whose it is, which trial it is from, or neither.

    A text names something, and a number or flag is a reading, unless its name says otherwise.
    """
    if isinstance(leaf, str) and leaf.lower() in _CONTEXTS.OUTCOMES:
        return "trial"
    if isinstance(leaf, str) and _INSTANT.fullmatch(leaf):
        return "reading"
    items = leaf if isinstance(leaf, list) else [leaf]
    return _bearing(path, any(isinstance(item, str) for item in items), type(leaf) is int)


@lru_cache(maxsize=1 << 10)
def _bearing(path: tuple[str, ...], is_text: bool, is_whole: bool) -> _Bearing:
    names = ["", "", *(name.lower() for key in path for name in _NAME.findall(key))]
    is_id = names[-1] in _CONTEXTS.IDS
    noun = names[-2] if is_id else names[-1]
    is_reading = noun in (_CONTEXTS.PASSING if is_id else _CONTEXTS.READINGS)
    if (is_reading or not _CONTEXTS.POSES.isdisjoint(names)) and path[0] != "params":
        return "reading"
    is_thing = noun in _THINGS or noun.endswith(tuple(_CONTEXTS.CHINESE_THINGS))
    if is_thing and (is_text or is_whole):
        return "subject"
    if not _CONTEXTS.TRIALS.isdisjoint(names):
        return "trial"
    if is_text or is_id:
        return "subject"
    # Two places may each have a door, so only an announcement reaches from one to the other.
    return "trial" if path[0] == "spatial" else "reading"
