"""Longest-match lookup of phrases in a list of tokens."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")
Tokens = Sequence[str]

_END = ""  # no token is empty


class Phrases(Generic[Value]):
    """A trie from phrases to values."""

    def __init__(self, entries: Iterable[tuple[Tokens, Value]]) -> None:
        self._root: dict[str, Any] = {}
        for phrase, value in entries:
            node = self._root
            for token in phrase:
                node = node.setdefault(token, {})
            node[_END] = value

    def at(self, tokens: Tokens, start: int) -> tuple[int, Value] | None:
        """The end and the value of the longest phrase that begins at `start`."""
        node, found = self._root, None
        for index in range(start, len(tokens)):
            if tokens[index] not in node:
                break
            node = node[tokens[index]]
            if _END in node:
                found = index + 1, node[_END]
        return found

    def find(self, tokens: Tokens) -> Iterator[tuple[int, int, Value]]:
        """The start, end and value of each phrase, from left to right and without overlap."""
        end, root = 0, self._root
        for start, token in enumerate(tokens):
            if token in root and start >= end and (found := self.at(tokens, start)):
                end, value = found
                yield start, end, value


def rows(table: str) -> Iterator[tuple[str, list[str]]]:
    """The lines of a table written as `name: phrase | phrase`."""
    for line in table.strip().splitlines():
        name, _, phrases = line.partition(":")
        yield name.strip(), [phrase.strip() for phrase in phrases.split("|")]


def rewrites(table: str, split: Callable[[str], Tokens]) -> Phrases[Tokens]:
    """A table whose phrases each stand for the name of their line."""
    return Phrases(
        (split(phrase), split(name)) for name, phrases in rows(table) for phrase in phrases
    )


def rewritten(tokens: Tokens, changes: Iterable[tuple[int, int, Tokens]]) -> list[str]:
    """`tokens` with each span from start to end replaced."""
    out: list[str] = []
    done = 0
    for start, end, replacement in changes:
        out += tokens[done:start]
        out += replacement
        done = end
    out += tokens[done:]
    return out


def words(text: str) -> frozenset[str]:
    """A word list, written with spaces between."""
    return frozenset(text.split())
