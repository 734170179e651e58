"""The keys under which a store files a claim, and those under which it finds its rivals.

Rivals have one frame, or else one of them announces a change and each mentions the other's topic.
Every key holds the collection and what the context says of the subject, so facts about two things
never meet. A frame's key also holds what it says of the trial, which an announcement may lack.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from robotmem.core.documents import Document, canonical, dumps
from robotmem.core.outdating.claims import Claim, stems_of
from robotmem.core.outdating.contexts import bearing
from robotmem.core.outdating.states import alike, opposed
from robotmem.core.outdating.words import split
from robotmem.core.sameness.phrases import words

# A value at such a path tells who or when, even if the text happens to have the same number.
_IDENTITIES = words("id name robot serial trial attempt episode run step lap")
_LONGEST_REPEAT = 80


@dataclass
class Filed:
    """A claim in its circumstances."""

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
        elif (says := bearing(path, value)) in kept and not _repeats(claim, path, value):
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
        return claim.kind == "other" and claim.frame >= _stems(path[-1]) > set()
    if not claim.value or leaf is None or len(str(leaf)) > _LONGEST_REPEAT:
        return False
    # "12 N holds the cup" tells how a setting did, and "the force is 12 N" what it is.
    if path[0] == "params" and claim.kind == "number" and claim.frame - claim.subject:
        return False
    if isinstance(leaf, str):
        # As written too, for the "on" or "A" that has no stem by itself.
        is_word = any(word.text == leaf.lower() for word in claim.value)
        return is_word or stems_of(claim.value) >= _stems(leaf) > set()
    is_identity = path[0] == "robot" or path[-1].rpartition("_")[2] in _IDENTITIES
    if is_identity and _stems(path[-1]).isdisjoint(claim.frame):
        return False
    return any(word.role == "number" and _equals(word.text, leaf) for word in claim.value)


def _equals(text: str, number: float) -> bool:
    try:
        return float(text) == number
    except ValueError:
        return False


@lru_cache(maxsize=1 << 10)
def _stems(text: str) -> frozenset[str]:
    return stems_of(split(text.replace("_", " ")))
