"""One wording for each phrase: synonyms, comparisons, and openers that say nothing."""

from collections.abc import Iterator
from functools import cache

from robotmem.core.sameness import chinese, english, units
from robotmem.core.sameness.lexer import is_number
from robotmem.core.sameness.phrases import Phrases, Tokens, rewrites, rewritten
from robotmem.core.sameness.spelling import spell

_AFTER_AMOUNT = units.SYMBOLS | english.FUNCTION_WORDS | {"because", "times"}


@cache
def _synonyms() -> Phrases[Tokens]:
    return rewrites(english.REWRITES + chinese.REWRITES, spell)


@cache
def _comparisons() -> Phrases[Tokens]:
    return rewrites(english.BEFORE_NUMBER.rstrip() + chinese.BEFORE_NUMBER, spell)


@cache
def _openers() -> Phrases[bool]:
    openers = dict.fromkeys(english.OPENERS + chinese.OPENERS, True)
    lookalikes = dict.fromkeys(chinese.NOT_OPENERS, False)
    return Phrases(
        (reword(phrase.strip()), idle) for phrase, idle in (openers | lookalikes).items()
    )


def reword(text: str) -> list[str]:
    """The tokens of `text`, with each known phrase in its one wording."""
    tokens = spell(text)
    comparisons = [
        (start, end, symbol)
        for start, end, symbol in _comparisons().find(tokens)
        if _compares(tokens[start], tokens[end : end + 2])
    ]
    if comparisons:
        tokens = rewritten(tokens, comparisons)
    if "别" in tokens:
        tokens = rewritten(tokens, _prohibitions(tokens))
    if not english.MENTIONS.isdisjoint(tokens):
        return tokens
    return rewritten(tokens, _synonyms().find(tokens))


def _compares(word: str, following: Tokens) -> bool:
    """Whether `word` bounds a number. "Drive around 3 boxes" names a route."""
    number, after, *_ = *following, ".", "."
    if not is_number(number):
        return False
    counts_things = after.isalpha() and after not in _AFTER_AMOUNT
    return not (counts_things and word in english.ALSO_PLACES)


def _prohibitions(tokens: Tokens) -> Iterator[tuple[int, int, Tokens]]:
    padded = [".", *tokens, "."]
    for index, token in enumerate(tokens):
        before, after = padded[index], padded[index + 2]
        if token == "别" and before in chinese.BEFORE_DO_NOT and after not in "的人号名处":
            yield index, index + 1, ("不", "要")


def without_openers(sentence: list[str]) -> list[str]:
    """`sentence` from its first word that is part of the lesson."""
    start = 0
    while start < len(sentence):
        if sentence[start] in (",", ":", "•") or _is_bullet(sentence[start : start + 2]):
            start += 1
        elif (found := _openers().at(sentence, start)) and found[1] and found[0] < len(sentence):
            start = found[0]
        else:
            break
    return sentence[start:]


def _is_bullet(pair: Tokens) -> bool:
    return pair[0] == "-" and len(pair[-1]) > 1 and pair[-1].isalpha()
