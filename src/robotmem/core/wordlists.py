"""Word lists, which are `.txt` files beside the code that uses them, and finding their phrases.

A file has lists and tables, each under its `[NAME]`:

    # A comment takes a whole line.
    [SIZES]
    big small
    [REWRITES]
    large: big | very big
        | enormous
    too {SIZES}: overly {SIZES}

Entries have spaces between them, unless their list or table uses `|`. A table's line begins with a
name and a colon, and an indented line continues the one above. An entry or a table's line that has
`{SIZES}` stands for one with each entry of that list.
"""

import pkgutil
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Generic, TypeVar

_Value = TypeVar("_Value")
Tokens = Sequence[str]


class WordLists:
    """The file `name` beside `module`."""

    def __init__(self, module: str, name: str) -> None:
        self.sections: dict[str, list[str]] = {}
        lines: list[str] = []
        for line in (pkgutil.get_data(module, name) or b"").decode().splitlines():
            if line.startswith("["):
                lines = self.sections[line.strip("[] ")] = []
            elif line.startswith(" "):
                lines[-1] += line
            elif line and not line.startswith("#"):
                lines.append(line)

    def __getattr__(self, name: str) -> frozenset[str]:
        """A list as a set, which is made on first use."""
        if name not in self.sections:
            raise AttributeError(f"There is no word list [{name}].")
        setattr(self, name, found := frozenset(self.entries(name)))
        return found

    def entries(self, name: str) -> list[str]:
        """A list, in its order."""
        separator = self._separator(name)
        written = (entry for line in self.sections[name] for entry in line.split(separator))
        return [entry.strip() for entry in self._expanded(written)]

    def rows(self, name: str) -> Iterator[tuple[str, list[str]]]:
        """The name and the entries of each line of a table."""
        separator = self._separator(name)
        for line in self._expanded(self.sections[name]):
            head, _, entries = line.partition(":")
            yield head.strip(), [entry.strip() for entry in entries.split(separator)]

    def mapping(self, name: str) -> dict[str, str]:
        """Each entry of a table, with the name of the last line that has it."""
        return {entry: head for head, entries in self.rows(name) for entry in entries}

    def texts(self, name: str) -> dict[str, str]:
        """A table whose lines each have one text, such as a prompt. Braces mean nothing in it."""
        lines = (line.split(":", 1) for line in self.sections[name])
        return {head: " ".join(text.split()) for head, text in lines}

    def pattern(self, name: str) -> str:
        """A regular expression, which may take several lines."""
        return "".join(self.sections[name])

    def _separator(self, name: str) -> str | None:
        return "|" if any("|" in line for line in self.sections[name]) else None

    def _expanded(self, texts: Iterable[str]) -> Iterator[str]:
        for text in texts:
            if "{" in text and (slot := re.search(r"\{(\w+)\}", text)):
                entries = self.entries(slot[1])
                yield from self._expanded(text.replace(slot[0], entry) for entry in entries)
            else:
                yield text


class Phrases(Generic[_Value]):
    """Phrases, each with a value."""

    def __init__(self, entries: Iterable[tuple[Tokens, _Value]]) -> None:
        self._values = {tuple(phrase): value for phrase, value in entries if phrase}
        # By first token, the length of the longest.
        self._longest = {phrase[0]: len(phrase) for phrase in sorted(self._values, key=len)}

    def at(self, tokens: Tokens, start: int) -> tuple[int, _Value] | None:
        """The end and the value of the longest phrase that begins at `start`."""
        longest = self._longest.get(tokens[start], 0) if start < len(tokens) else 0
        phrase = tuple(tokens[start : start + longest])
        while phrase and phrase not in self._values:
            phrase = phrase[:-1]
        return (start + len(phrase), self._values[phrase]) if phrase else None

    def find(self, tokens: Tokens) -> Iterator[tuple[int, int, _Value]]:
        """The start, end and value of each phrase, from left to right and without overlap."""
        end, firsts = 0, self._longest
        for start, token in enumerate(tokens):
            if token in firsts and start >= end and (found := self.at(tokens, start)):
                end, value = found
                yield start, end, value
