"""One wording for sentences that differ in words which carry no fact.

This comes after the reading that categories and tags use, since it drops words that they go by.
"""

from functools import cache
from types import ModuleType

from robotmem.core.sameness.english import ARTICLES, MENTIONS
from robotmem.core.sameness.paraphrase import chinese, english
from robotmem.core.sameness.paraphrase.frames import Frames
from robotmem.core.sameness.phrases import Phrases, Tokens, rewrites, rewritten
from robotmem.core.sameness.wording import reword

# Frames know clauses, and a longer sentence is too far from one for them to be trusted.
_LONGEST = 60
_UNASKED = frozenset({"?", "吗"})


def paraphrased(sentence: list[str]) -> list[str]:
    """`sentence` with listed synonyms and constructions in their one form."""
    if not MENTIONS.isdisjoint(sentence):
        return sentence
    language = chinese if any("\u3400" <= token <= "\u9fff" for token in sentence) else english
    synonyms, frames = _rules(language)
    sentence = rewritten(sentence, synonyms.find(sentence))
    if len(sentence) > _LONGEST or not _UNASKED.isdisjoint(sentence):
        return sentence
    return frames.applied(english.without_possessives(sentence))


@cache
def _rules(language: ModuleType) -> tuple[Phrases[Tokens], Frames]:
    synonyms = rewrites(language.SYNONYMS, _tokens)

    @cache  # The frames share most of their phrases.
    def split(phrase: str) -> Tokens:
        tokens = _tokens(phrase)
        return rewritten(tokens, synonyms.find(tokens))

    return synonyms, Frames(language.FRAMES, language.SLOTS, split)


def _tokens(phrase: str) -> Tokens:
    """As a text would have them. At the end of a phrase, "a" would be read as a name."""
    return [token.lower() if token.lower() in ARTICLES else token for token in reword(phrase)]
