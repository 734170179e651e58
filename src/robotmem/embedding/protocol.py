"""What robotmem asks of a model."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from numpy.typing import ArrayLike

DEFAULT_RELEVANCE_THRESHOLD = 0.25


@runtime_checkable
class Embedder(Protocol):
    """A named function from texts to vectors.

    It may also have `covers(text) -> bool` and `relevance_threshold: float`.
    """

    @property
    def name(self) -> str:
        """Recorded in the store. Two models whose vectors differ must differ in name."""

    def embed(self, texts: Sequence[str]) -> ArrayLike:
        """One row for each text. Raises `EmbeddingError` while the model cannot be had."""


def covers(embedder: Embedder, text: str) -> bool:
    """Whether the model understands the script that `text` is written in."""
    check = getattr(embedder, "covers", None)
    return check is None or bool(check(text))


def relevance_threshold(embedder: Embedder) -> float:
    """The cosine from which two texts are about the same thing."""
    return float(getattr(embedder, "relevance_threshold", DEFAULT_RELEVANCE_THRESHOLD))


def is_mostly_latin(text: str) -> bool:
    """Whether an English-only model can read `text`."""
    if text.isascii():
        return True
    letters = [letter for letter in text if letter.isalpha()]
    foreign = sum(letter > "\u024f" for letter in letters)
    # One Chinese character says about as much as four Latin letters.
    return 4 * foreign <= len(letters) - foreign
