"""Rewriting a sentence by frames, such as `^ there is {thing} {place} => {thing} is {place}`.

`(a | b c)` is a choice, `[a | b]` an optional one, and `^` and `$` are the ends of the sentence.
`{name}` is one of a language's `slots`; a digit after the name tells two of a kind apart.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from robotmem.core.sameness import units
from robotmem.core.sameness.lexer import is_number
from robotmem.core.sameness.phrases import Tokens

# No token is whitespace, so no text has these.
_ENDS = {"^": "\t", "$": "\f"}
_BOUNDS = frozenset({"~", "<", ">", "<=", ">="})
_PART = re.compile(r"\{\w+\}|\([^)]*\)|\[[^]]*\]|[$^]|[^{(\[$^\s][^{(\[$^]*")

Phrase: TypeAlias = tuple[str, ...]


class Run(NamedTuple):
    """From one to `longest` tokens, of which none is `barred`."""

    longest: int
    barred: frozenset[str]


class Amount:
    """A number, with its bound and its unit if it has them."""


# Or phrases, with what is written for each.
Slot: TypeAlias = Run | Amount | Mapping[str, str]


class _Choice:
    def __init__(self, written: Mapping[Phrase, Phrase]) -> None:
        self.written = written
        self.lengths = sorted({len(phrase) for phrase in written}, reverse=True)
        self.starts = frozenset(phrase[0] for phrase in written if phrase)


_Part: TypeAlias = Run | Amount | _Choice


class _Frame(NamedTuple):
    parts: list[tuple[str, _Part]]
    # A slot's name, or words.
    result: list[str | Phrase]
    # A sentence needs a token from each of these, which is quick to rule out.
    needs: list[frozenset[str]]


class Frames:
    """A table with a frame on each line. They apply in order, each wherever it fits."""

    def __init__(self, table: str, slots: Mapping[str, Slot], split: Callable[[str], Tokens]):
        self._split = split
        self._slots = {
            name: slot if isinstance(slot, Run | Amount) else self._choice(slot)
            for name, slot in slots.items()
        }
        lines = [line for line in table.splitlines() if line and not line.startswith("#")]
        self._frames = [self._frame(*line.split("=>")) for line in lines]

    def applied(self, sentence: Tokens) -> list[str]:
        tokens = (_ENDS["^"], *sentence, _ENDS["$"])
        present = set(tokens)
        for frame in self._frames:
            if not any(map(present.isdisjoint, frame.needs)):
                tokens = tuple(_rewritten(frame, tokens))
                present = set(tokens)
        return list(tokens[1:-1])

    def _phrase(self, text: str) -> Phrase:
        text = text.strip()
        return (_ENDS[text],) if text in _ENDS else tuple(self._split(text))

    def _choice(self, written: Mapping[str, str]) -> _Choice:
        return _Choice({self._phrase(found): self._phrase(new) for found, new in written.items()})

    def _frame(self, pattern: str, result: str) -> _Frame:
        parts: list[tuple[str, _Part]] = []
        for part in _PART.findall(pattern):
            if part[0] == "{":
                parts.append((part, self._slots[part.strip("{}0123456789")]))
            else:
                phrases = part.strip("()[]").split("|") + [""] * (part[0] == "[")
                parts.append(("", self._choice(kept(*phrases))))
        needs = [p.starts for _, p in parts if isinstance(p, _Choice) and 0 not in p.lengths]
        written = [part if part[0] == "{" else self._phrase(part) for part in _PART.findall(result)]
        return _Frame(parts, written, sorted(needs, key=lambda s: (_ENDS["^"] in s, len(s))))


def kept(*phrases: str) -> dict[str, str]:
    """A slot whose phrases are written as they were found."""
    return {phrase: phrase for phrase in phrases}


def _rewritten(frame: _Frame, tokens: Phrase) -> Iterator[str]:
    start, first = 0, frame.parts[0][1]
    starts = first.starts if isinstance(first, _Choice) and 0 not in first.lengths else None
    while start < len(tokens):
        may_fit = starts is None or tokens[start] in starts
        if may_fit and (found := _match(frame.parts, tokens, start)):
            end, filled = found
            written = [t for p in frame.result for t in (filled[p] if isinstance(p, str) else p)]
            # The ends stay where they are, whichever part took them.
            yield from tokens[:1] * (start == 0)
            yield from (token for token in written if token not in _ENDS.values())
            yield from tokens[-1:] * (end == len(tokens))
            start = end
        else:
            yield tokens[start]
            start += 1


def _match(
    parts: Sequence[tuple[str, _Part]], tokens: Phrase, start: int
) -> tuple[int, dict[str, Phrase]] | None:
    if not parts:
        return start, {}
    name, part = parts[0]
    for end, written in _fits(part, tokens, start):
        if found := _match(parts[1:], tokens, end):
            found[1][name] = written
            return found
    return None


def _fits(part: _Part, tokens: Phrase, start: int) -> Iterator[tuple[int, Phrase]]:
    """The longest phrase first, and the shortest run."""
    if isinstance(part, Run):
        for end in range(start, min(start + part.longest, len(tokens) - 1)):
            if end == 0 or tokens[end] in part.barred:
                return
            yield end + 1, tokens[start : end + 1]
    elif isinstance(part, Amount):
        end = start + (not _BOUNDS.isdisjoint(tokens[start : start + 1]))
        if end < len(tokens) and is_number(tokens[end]):
            end += 1 + (tokens[end + 1] in units.SYMBOLS)
            yield end, tokens[start:end]
    else:
        for end in (start + length for length in part.lengths):
            if end <= len(tokens) and tokens[start:end] in part.written:
                yield end, part.written[tokens[start:end]]
