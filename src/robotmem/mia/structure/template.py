"""What is left of a request once its entities are masked."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

# Upper case, so that no word of a template, which is in lower case, can be taken for one.
ENTITY, NUMBER = "X", "N"
# The kinds of word that are neither grammar nor entities.
CONTENT = ("noun", "verb", "adjective", "adverb", "unknown")

Ask = Literal[
    "thing", "person", "place", "time", "amount", "truth", "cause", "method", "task", "unknown"
]
# Here the words name the work to be done, so another word means another plan.
OPEN_ENDED: frozenset[Ask] = frozenset({"cause", "method", "task", "unknown"})

# How the answer is reached: "the author of X" is direct, "the age of the author of X" a chain, "the
# author of X and X" a join, "who is older, X or X" a choice, "who won more, X or X" a tally,
# and "how much older" a difference.
Route = Literal["direct", "chain", "join", "choice", "tally", "difference"]


class Template(NamedTuple):
    """Four texts of words with spaces between them, shown for "Who wrote Dune?", and a frame."""

    text: str  # "who wrote X"
    skeleton: str  # "verb name": the kinds of phrase, or, if open-ended, the work to be done
    terms: str  # "wrote": the meanings of the words that have one
    gist: str  # "wrote X": equal for requests that ask the same thing about other entities
    asks: Ask
    entities: int = 0
    route: Route = "direct"
    negated: bool = False

    @property
    def frame(self) -> tuple[Ask, int, Route, bool]:
        """What two requests must agree on to be a match."""
        return self.asks, self.entities, self.route, self.negated


@dataclass
class Word:
    text: str  # in lower case
    kind: str
    capital: bool = False
    quoted: bool = False


EDGE = Word("", "edge")  # what stands before the first word and after the last


def name(words: list[Word]) -> None:
    for word in words:
        word.kind = "name"


def neighbours(words: list[Word]) -> list[tuple[Word, Word, Word]]:
    """Each word, between the one before it and the one after it."""
    return [*zip([EDGE, *words], words, [*words[1:], EDGE], strict=False)]
