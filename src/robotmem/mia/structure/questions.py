"""The template of a question, in either language."""

from robotmem.mia.structure.template import CONTENT, OPEN_ENDED, Ask, Route, Template, Word
from robotmem.mia.structure.vocabulary import meaning_of

# These turn a question round, so they count as terms although they are grammar.
_TELLING = "all before after above below over under up down off out since until without except"
# "Who beat X", "who did X beat" and "who was beaten by X" have the same terms, in other roles.
_ROLES = "X N by from to or 被 从 还是"


def question(words: list[Word], asks: Ask, phrases: list[str], route: Route) -> Template:
    """`words` have their entities masked, and `phrases` are the kinds of their phrases."""
    telling = {*CONTENT, "then", "degree", "mark"}
    if asks in OPEN_ENDED:
        telling |= {"preposition", "conjunction", "negation"}
    terms, gist = [], []
    for word in words:
        if word.kind in telling or word.text in _TELLING.split():
            terms.append(meaning_of(word.text))
            gist.append(terms[-1])
        elif word.text in _ROLES.split():
            gist.append(word.text)
    text = " ".join(word.text for word in words)
    skeleton, route = (terms, "direct") if asks in OPEN_ENDED else (phrases, route)
    negated = any(word.kind == "negation" for word in words)
    parts = text, " ".join(skeleton), " ".join(terms), " ".join(gist)
    return Template(*parts, asks, phrases.count("name"), route, negated)
