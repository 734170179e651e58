"""When two texts state the same lesson.

Each text is reduced to a canonical form, and forms are compared for equality, so a store can index
them. Words move only by a rule, and whatever no rule knows is kept as it was written: a missing
rule costs a spare memory, never a lost one.
"""

from dataclasses import dataclass

from robotmem.core.sameness.canonical import read
from robotmem.core.sameness.english import GLUE

__all__ = ["Statement", "jaccard", "statement"]


@dataclass(frozen=True, slots=True)
class Statement:
    """What a text states, and the cause that it gives ("" if none), in canonical form."""

    claim: str
    cause: str

    def covers(self, other: "Statement") -> bool:
        """Whether nothing is lost by keeping this statement and dropping `other`."""
        return self.claim == other.claim and other.cause in ("", self.cause)


def statement(text: str) -> Statement:
    """The canonical form of `text`."""
    claim, cause, _ = read(text)
    # A text of punctuation or fillers alone stands for itself, or all of them would be one.
    return Statement(" ".join(claim) or text.strip(), " ".join(cause))


def jaccard(a: str, b: str) -> float:
    """The share of normalised words (in Chinese, characters) that two texts have in common."""
    left, right = _content(a), _content(b)
    either = left | right
    return len(left & right) / len(either) if either else float(a.strip() == b.strip())


def _content(text: str) -> set[str]:
    claim, cause, _ = read(text)
    return {*claim, *(word for word in cause if word not in GLUE)}
