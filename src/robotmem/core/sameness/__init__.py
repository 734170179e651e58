"""When two texts state the same lesson.

Each text is reduced to a canonical form, and forms are compared for equality, so a store can index
them. Words move only by a rule, and whatever no rule knows is kept as it was written: a missing
rule costs a spare memory, never a lost one.
"""

from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from robotmem.core.sameness.clauses import in_order, split_cause, without_openers
from robotmem.core.sameness.tokens import UNIT_SYMBOLS, chinese, english, is_number, reword, units
from robotmem.core.wordlists import Tokens

_STOPS = frozenset({".", "!", ";", "\n", "..."})
_PAUSES = frozenset({",", ":", "-", "--", "—"})
_MAYBE_IDLE = _PAUSES | english.ARTICLES | chinese.FINAL_PARTICLES | set(".的就面()")
_NEGATIONS = english.NEGATIONS | chinese.NEGATIONS
_SCOPED = _NEGATIONS | english.SUBORDINATORS | chinese.SUBORDINATORS
# These go with the clause on one side of a pause or the other: "open slowly, close".
_ADVERBS = english.MANNERS | english.DIRECTIONS | english.FOCUS
_FLOATING = _NEGATIONS | _ADVERBS | english.QUANTIFIERS | {"要", "行"}
_JOINTS = english.CONNECTIVES | {"再"}


class Statement(NamedTuple):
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
    return {*claim, *(word for word in cause if word not in english.GLUE)}


# A learn reads its text three times: for its statement, its annotation and its Jaccard score.
@lru_cache(maxsize=8)
def read(text: str) -> tuple[Tokens, Tokens, Tokens]:
    """The canonical tokens of a text's claim and cause, and its claim with all punctuation."""
    tokens: list[str] = []
    for sentence in _sentences(reword(text)):
        if sentence := without_openers(sentence):
            tokens += [*sentence, "."]
    claim, cause = split_cause(tokens[:-1])
    ordered = [token for sentence in _sentences(claim) for token in (*in_order(sentence), ".")]
    return _essential(ordered[:-1]), _essential(cause), tuple(claim)


def _sentences(tokens: list[str]) -> list[list[str]]:
    return [list(run) for is_stop, run in groupby(tokens, _STOPS.__contains__) if not is_stop]


def _essential(tokens: list[str]) -> tuple[str, ...]:
    """`tokens` without the articles, particles and punctuation that change nothing."""
    scoped = not _SCOPED.isdisjoint(tokens)
    # A condition in the middle of a text reaches as far as the next pause.
    conditional = not english.SUBORDINATORS.isdisjoint(tokens[1:])
    padded = [".", ".", *tokens, "."]

    def is_idle(index: int) -> bool:
        earlier, before, token, after = padded[index : index + 4]
        if token in english.ARTICLES:
            return _idle_article(before, token, after)
        if token == "的":
            return _idle_de(earlier, before, after)
        if token == "就":
            return before == "," and after not in "近位绪算"
        if token == "面":
            return before in "上下里" and _ends_noun(earlier)
        if token in chinese.FINAL_PARTICLES:
            return after in (",", ".") and before not in "酒网水"
        if token in "()":
            return _around_amount(tokens, index)
        return not (token == "." and scoped) and _idle_pause(before, token, after, conditional)

    return tuple(t for i, t in enumerate(tokens) if not (t in _MAYBE_IDLE and is_idle(i)))


def _idle_article(before: str, article: str, after: str) -> bool:
    if f"{before} {after}" in english.BOUND_BETWEEN:
        return False
    bound = english.AFTER_BOUND_A if article == "a" else english.AFTER_BOUND_THE
    return after not in bound and after != "."


def _around_amount(tokens: list[str], index: int) -> bool:
    start = index if tokens[index] == "(" else max(index - 3, 0)
    match tokens[start : start + 4]:
        case ["(", number, unit, ")"]:
            return is_number(number) and unit in UNIT_SYMBOLS
    return False


def _ends_noun(character: str) -> bool:
    return character in chinese.NOUN_ENDS and character not in chinese.ALSO_VERBS


def _idle_de(earlier: str, before: str, after: str) -> bool:
    if after in ("确", "士") or after in _PAUSES or after == ".":
        return False
    if before in chinese.PLACE_SUFFIXES:
        return _ends_noun(earlier)
    if earlier in chinese.BEFORE_RESULT and before in chinese.ADJECTIVES:
        return False
    if before.isascii():
        return before.isalnum() and not is_number(before)
    return before in UNIT_SYMBOLS or before in chinese.ADJECTIVES or before in chinese.NOUN_ENDS


def _idle_pause(before: str, pause: str, after: str, conditional: bool) -> bool:
    if pause == "-" and not (len(before) > 1 < len(after) and (before + after).isalpha()):
        return False  # a minus
    if pause == "-" and not units.QUANTITIES.isdisjoint((before, after)):
        return False
    if after in _JOINTS:
        return not (conditional and after != "then")
    if after in english.SUBORDINATORS and pause == ",":
        return True
    if conditional or before in _FLOATING or after in ("which", "who"):
        return False
    return not (is_number(after) or (is_number(before) and after > "\u3400"))
