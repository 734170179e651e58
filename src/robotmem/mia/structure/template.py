"""What is left of a question once its entities are masked."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

# Upper case, so that no word of a template, which is in lower case, can be taken for one.
ENTITY = "X"
NUMBER = "N"

Ask = Literal["thing", "person", "place", "time", "amount", "truth", "cause", "method", "task"]

# How the answer is reached: "the author of X" is direct, "the age of the author of X" is a chain,
# and "the author of both X and X" joins two look-ups.
Route = Literal["direct", "chain", "join"]

# The route is read from this many phrases, which keeps a very long question quick.
ROUTE_PHRASES = 60

# Here the words name the work to be done, so another word means another plan.
OPEN_ENDED: frozenset[Ask] = frozenset({"cause", "method", "task"})


class Template(NamedTuple):
    """For "Who wrote Dune?": "who wrote X", "QvX", "wrote", "thing", 1, "direct", False."""

    text: str
    # A letter for each phrase, as in `_LETTERS`. Q is the opening of an English question.
    skeleton: str
    # The stems of the words that carry meaning, in order, with spaces between them.
    terms: str
    asks: Ask
    entities: int
    route: Route
    negated: bool

    @property
    def frame(self) -> tuple[Ask, int, Route, bool]:
        """What two questions must agree on to be a match."""
        return self.asks, self.entities, self.route, self.negated


@dataclass
class Word:
    text: str  # in lower case
    kind: str
    capital: bool = False
    quoted: bool = False


EDGE = Word("", "edge")  # what stands before the first word and after the last

_LETTERS = {
    "name": "X",
    "number": "N",
    "noun": "n",
    "unknown": "n",
    "adjective": "n",
    "verb": "v",
    "be": "b",
    "do": "d",
    "have": "h",
    "of": "o",
    "possessive": "s",
    "preposition": "p",
    "wh": "r",
    "conjunction": "c",
    "than": "t",
    "degree": "g",
    "then": "w",
}


def letters_of(words: Iterable[Word]) -> str:
    return "".join(_LETTERS.get(word.kind, "") for word in words)
