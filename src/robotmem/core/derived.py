"""What is stored beside a memory to find it by. All of it can be worked out again."""

import hashlib
import zlib
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from robotmem.core.documents import canonical
from robotmem.core.outdating import Claim, claim_of, filed
from robotmem.core.records import Memory, Version
from robotmem.core.sameness import Statement, statement
from robotmem.core.text import context_terms, terms

# A digest of the word lists and of what `derive` gives for fixed texts, which
# tests/formats/test_rules.py computes. A store that notes another is derived again when opened.
RULES = "e2da37a27e6f"


class Derived(NamedTuple):
    text_terms: str
    context_terms: str
    length: int
    # Facts that may stand for each other have one `claim_key`, as have the values of one key.
    # Perceptions have none.
    claim_key: int | None
    cause_key: int
    # By these the facts that may outdate it find it: see `filed`. The topic of one that announces
    # a change is negative. A text that claims nothing has neither.
    frame_key: int | None = None
    topic_key: int | None = None
    # Of the other fields and what they were derived from, so that `check` need not derive again.
    checksum: int = 0


class Wording(NamedTuple):
    """The slow part of deriving, which needs nothing from a store."""

    in_text: list[str]
    in_context: list[str]
    said: Statement | None
    claim: Claim | None


def wording(version: Version, is_fact: bool) -> Wording:
    said = _statement(version.content) if is_fact else None
    claim = claim_of(version.content) if is_fact else None
    return Wording(terms(version.content), context_terms(version.context), said, claim)


def derive(memory: Memory, worded: Wording | None = None) -> Derived:
    in_text, in_context, said, claim = worded or wording(memory.version, memory.type == "fact")
    words = " ".join(in_text), " ".join(in_context), len(in_text) + len(in_context)
    claim_key, cause_key, frame_key, topic_key = None, 0, None, None
    if said and memory.key is not None:
        claim_key = key_digest(memory.collection, memory.key)
    elif said:
        claim_key = digest(canonical([memory.collection, memory.version.context, said.claim]))
        cause_key = digest(said.cause) if said.cause else 0
    if claim:
        frame, topic = filed(claim, memory.collection, memory.version.context)
        frame_key = digest(frame)
        topic_key = digest(topic) * (-1 if claim.announces else 1) if topic else None
    derived = Derived(*words, claim_key, cause_key, frame_key, topic_key)
    return derived._replace(checksum=checksum(memory, derived))


def checksum(memory: Memory, derived: Derived) -> int:
    source = memory.type, memory.collection, memory.key, memory.version.content
    return zlib.crc32(ascii((source, memory.version.context, derived[:-1])).encode())


def key_digest(collection: str, key: str) -> int:
    """The `claim_key` of the memory that holds `key`."""
    return digest(canonical([collection, key]))


def valued(version: Version) -> Version:
    """As a value of a key. Rewordings are one value."""
    said = _statement(version.content)
    value = digest(canonical([version.context, said.claim, said.cause]))
    return replace(version, value=f"{value:x}")


def stands_for(keeper: Memory, other: Memory) -> bool:
    """Whether nothing is lost if `keeper` stands for `other`."""
    return (
        keeper.type == other.type == "fact"
        and keeper.collection == other.collection
        and canonical(keeper.version.context) == canonical(other.version.context)
        and _statement(keeper.version.content).covers(_statement(other.version.content))
    )


_statement = lru_cache(maxsize=64)(statement)


def digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "big") >> 1
