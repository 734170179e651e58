"""Which words of a clause are its value: the part that another memory may state otherwise."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from robotmem.core.outdating.states import STATES
from robotmem.core.outdating.words import Word, first

# Of a number, a place or a name there is one at a time. A state excludes others that pass as it
# does, and a sort ("uses the suction gripper") those of its noun. Of all else, many hold at once.
Kind: TypeAlias = Literal["number", "place", "name", "state", "sort", "other"]


class Value(NamedTuple):
    kind: Kind
    # Claims with the same other words are compared only if their values fill the same slot.
    slot: str
    words: Sequence[Word]
    # Words that one of two rivals may leave out: "closed for cleaning".
    aside: Sequence[Word] = ()
    # Words that the kind says already, as "is kept" before a place.
    idle: Sequence[Word] = ()
    # If it is not that of the clause: "Ann is the night nurse".
    subject: Sequence[Word] = ()


OTHER = Value("other", "", ())


def phrase(kind: Kind, slot: str, words: Sequence[Word], idle: Sequence[Word] = ()) -> Value:
    """A value that reaches as far as a purpose or a condition, which stay in the frame."""
    end = first(words, lambda word: word.role in ("for", "if", "time"), start=1)
    aside = words[end:] if words[end:] and words[end].text in ("since", "until") else ()
    value = [word for word in words[:end] if word.role not in ("done", "of")]
    return Value(kind, slot, value, aside, idle) if value else OTHER


def place(words: Sequence[Word], idle: Sequence[Word] = ()) -> Value:
    return phrase("place", "place", words, idle)


def listed_states(words: Sequence[Word]) -> int:
    """How many of `words`, from the first on, are known states: "awake and alert"."""
    return first(words, lambda word: (word.text not in STATES or word.after) and word.role != "and")
