"""The category, confidence and tags of a lesson, inferred from its text and context."""

from functools import cache
from itertools import pairwise
from typing import Literal, get_args

from robotmem.core.documents import Document
from robotmem.core.records import Version
from robotmem.core.sameness import read
from robotmem.core.sameness.tokens import UNIT_SYMBOLS, is_number, reword, spell
from robotmem.core.wordlists import Phrases, WordLists

_LISTS = WordLists(__name__, "annotation.txt")

# When a text has the cues of several, the first wins.
Category = Literal["postmortem", "constraint", "gotcha", "decision", "pattern", "observation"]
CATEGORIES: tuple[str, ...] = get_args(Category)
TAGS: tuple[str, ...] = tuple(dict.fromkeys(tag for tag, _ in _LISTS.rows("TRIGGERS") if tag))

_LABELS = _LISTS.mapping("LABELS")
_MOST_TAGS = 8


def annotate(text: str, context: Document) -> Version:
    """Infer the category, a confidence from 0.80 to 0.95, and the tags in order of appearance."""
    claim, cause, punctuated = read(text)
    tokens = (*claim, ".", *cause)
    found = [cue for _, _, cue in _phrases("CUES").find((".", *punctuated, "."))]
    # The parted cause is counted on top, so that a text always outscores the claim that it covers.
    causes = min(2, found.count("cause")) + bool(cause)
    tags = dict.fromkeys(tag for _, _, tag in _phrases("TRIGGERS").find(tokens) if tag)
    category = _category(text, set(found), explained=causes > 0)
    after_numbers = [after for token, after in pairwise((*tokens, "")) if is_number(token)]
    for_numbers = 2 * bool(after_numbers) + 2 * (not UNIT_SYMBOLS.isdisjoint(after_numbers))
    sections = sum(name in context for name in ("params", "spatial", "robot", "task"))
    points = 80 + for_numbers + (0, 3, 4, 5)[causes] + (2 + sections if context else 0)
    return Version(text, context, category, tuple(tags)[:_MOST_TAGS], points / 100)


@cache
def _phrases(table: str) -> Phrases[str]:
    """A table of phrases, reworded as the text is, so that each stands for its synonyms too."""
    return Phrases(
        (form, name)
        for name, phrases in _LISTS.rows(table)
        for phrase in phrases
        for form in (spell(phrase), reword(phrase))
    )


def _category(text: str, found: set[str], explained: bool) -> str:
    if "failure" in found and explained:
        return "postmortem"
    # Openers such as "lesson learned:" are no part of the claim, but they do name a category.
    opening = text[:24].lstrip().lower()
    found.update(name for label, name in _LABELS.items() if opening.startswith(label))
    return next((name for name in CATEGORIES if name in found), "observation")
