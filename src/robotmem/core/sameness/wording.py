"""One wording for each phrase: synonyms, comparisons, and openers that say nothing."""

from functools import cache

from robotmem.core.sameness import chinese, english
from robotmem.core.sameness.lexer import is_number
from robotmem.core.sameness.phrases import Phrases, Tokens, rewrites
from robotmem.core.sameness.spelling import spell


@cache
def _synonyms() -> Phrases[Tokens]:
    return rewrites(english.REWRITES + chinese.REWRITES, spell)


@cache
def _comparisons() -> Phrases[Tokens]:
    return rewrites(english.BEFORE_NUMBER.rstrip() + chinese.BEFORE_NUMBER, spell)


@cache
def _openers() -> Phrases[None]:
    return Phrases((reword(opener), None) for opener in english.OPENERS + chinese.OPENERS)


def reword(text: str) -> list[str]:
    """The tokens of `text`, with each known phrase in its one wording."""
    tokens = spell(text)
    for start, end, symbol in reversed(list(_comparisons().find(tokens))):
        if end < len(tokens) and is_number(tokens[end]):
            tokens[start:end] = symbol
    out: list[str] = []
    done = 0
    for start, end, wording in _synonyms().find(tokens):
        out += tokens[done:start]
        out += wording
        done = end
    return out + tokens[done:]


def without_openers(sentence: list[str]) -> list[str]:
    """`sentence` from its first word that is part of the lesson."""
    start = 0
    while start < len(sentence):
        if sentence[start] in (",", ":", "-", "•"):
            start += 1
        elif (found := _openers().at(sentence, start)) and found[0] < len(sentence):
            start = found[0]
        else:
            break
    return sentence[start:]
