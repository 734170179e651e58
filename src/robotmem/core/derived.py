"""What is stored beside a memory to find it by. All of it can be worked out again."""

import hashlib
from functools import lru_cache
from typing import NamedTuple

from robotmem.core.documents import canonical
from robotmem.core.records import Memory
from robotmem.core.sameness import statement
from robotmem.core.text import context_terms, terms

# A digest of the code that derives. A store that notes another is derived again when it is opened.
RULES = "847bac8c4e90"


class Derived(NamedTuple):
    text_terms: str
    context_terms: str
    length: int
    # Facts that may stand for each other have one `claim_key`. Perceptions have none.
    claim_key: int | None
    cause_key: int


def derive(memory: Memory) -> Derived:
    version = memory.version
    in_text, in_context = terms(version.content), context_terms(version.context)
    words = " ".join(in_text), " ".join(in_context), len(in_text) + len(in_context)
    if memory.type == "perception":
        return Derived(*words, None, 0)
    said = _statement(version.content)
    claim_key = _key(canonical([memory.collection, version.context, said.claim]))
    return Derived(*words, claim_key, _key(said.cause) if said.cause else 0)


def stands_for(keeper: Memory, other: Memory) -> bool:
    """Whether nothing is lost if `keeper` stands for `other`."""
    return (
        keeper.type == other.type == "fact"
        and keeper.collection == other.collection
        and canonical(keeper.version.context) == canonical(other.version.context)
        and _statement(keeper.version.content).covers(_statement(other.version.content))
    )


_statement = lru_cache(maxsize=64)(statement)


def _key(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "big") >> 1
