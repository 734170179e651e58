"""The template of an English question."""

import re

import Stemmer

from robotmem.mia.structure.english_names import mask
from robotmem.mia.structure.english_words import GRAMMAR, words_of
from robotmem.mia.structure.template import (
    OPEN_ENDED,
    ROUTE_PHRASES,
    Ask,
    Route,
    Template,
    Word,
    letters_of,
)

_COURTESY = re.compile(
    r"^(?:(?:please|hey|hi|hello|ok|okay|so)\b[, ]*|(?:can|could|would) you (?:please )?"
    r"|(?:do you know|tell me|i (?:want|need|would like) to know|find out),? (?=wh|how))+",
    re.IGNORECASE,
)
_REQUEST = (
    r"(?:list|name|give|tell|show|find|enlist|identify|estimate|enumerate)\b"
    r"(?: (?:me|us|down|out)\b)?"
)
_COUNT = (
    r"(?:^count|^(?:what (?:is|are|was)|" + _REQUEST + r")(?: the| a)? (?:total )?(?:count|number)"
    r" of)\b(?: me\b)?(?: the (?:total )?number of\b)?"
)
# The first that matches says what is asked for.
_ASKS: list[tuple[Ask, re.Pattern[str]]] = [
    ("cause", re.compile(r"^(?:why|how come)\b")),
    # "Find the cup and bring it here" opens like a look-up.
    ("task", re.compile(rf"^{_REQUEST}.*\b(?:and|then) \w+ (?:it|them)\b|^give the .* to ")),
    ("amount", re.compile(rf"\bhow (?:many|much)\b|{_COUNT}")),
    (
        "method",
        re.compile(r"^how (?:to|do|does|did|can|could|should|would|will|is|are|was|were)\b"),
    ),
    ("method", re.compile(r"^(?:what|which)\b.{0,40}\b(?:should (?:i|we)|(?:way|steps) to)\b")),
    ("amount", re.compile(r"^how\b")),
    (
        "truth",
        re.compile(r"^(?:is|are|was|were|am|do|does|did|has|have|had|can|could|will|should)\b"),
    ),
    ("time", re.compile(r"^(?:\w+ )?when\b|^(?:\w+ )?(?:what|which) (?:year|date|day)\b")),
    ("place", re.compile(r"^(?:\w+ )?where\b")),
    ("thing", re.compile(rf"^{_REQUEST}|^(?:\w+ )?(?:what|which|who|whom|whose)\b")),
]
# Words that only carry the sentence: "where is X located" asks no more than "where is X".
_LIGHT = frozenset(
    """located situated called named total different various famous notable important well
    kind kinds type types sort exist exists due""".split()  # noqa: SIM905
)
_ANYTHING = frozenset("everything everyone something someone anyone anything those ones".split())  # noqa: SIM905
# These turn a question round, so they count as terms although they are grammar.
_TELLING = frozenset("before after above below up down off out since until".split())  # noqa: SIM905


def read(question: str) -> Template:
    words = words_of(_COURTESY.sub("", question) or question)
    asks, opening = _ask_of(words)
    for word in words[:opening]:
        if word.kind not in GRAMMAR:
            word.kind, word.capital = "filler", False
    open_ended = asks in OPEN_ENDED
    words = mask(words, looks_up=not open_ended)
    spoken = [word for word in words if word.kind != "mark" or word.text not in "?.!,"]
    terms = [word.text for word in spoken if _is_term(word, open_ended)]
    if asks == "thing" and not terms and words[0].text == "who":
        # Usually "who" may stand for "what". Here it is all that is asked.
        asks = "person"
    skeleton = _skeleton(spoken, asks)
    text = " ".join(word.text for word in spoken)
    return Template(
        text=text,
        skeleton=skeleton,
        terms=" ".join(Stemmer.Stemmer("english", 0).stemWords(terms)),
        asks=asks,
        entities=skeleton.count("X"),
        route="direct" if asks == "truth" or open_ended else _route(skeleton, text),
        negated=any(word.kind == "negation" for word in spoken),
    )


def _ask_of(words: list[Word]) -> tuple[Ask, int]:
    """What is asked for, and how many opening words do no more than ask."""
    text = " ".join(word.text for word in words)
    for asks, pattern in _ASKS:
        if match := pattern.search(text):
            requests = asks != "task" and re.match(rf"{_COUNT}|{_REQUEST}", text)
            return asks, len(requests.group().split()) if requests and not match.start() else 0
    if re.search(r"\b(?:what|which|who|whom)\b", text) and words[0].kind != "verb":
        return "thing", 0
    return "task", 0


def _is_term(word: Word, open_ended: bool) -> bool:
    if word.kind in ("name", "number"):
        return False
    if word.kind in GRAMMAR:
        directs = word.kind in ("preposition", "conjunction", "negation") or word.text == "all"
        return word.text in _TELLING or (open_ended and directs)
    return open_ended or word.text not in _LIGHT


def _skeleton(words: list[Word], asks: Ask) -> str:
    letters = letters_of(
        Word(word.text, "noun") if word.text in _ANYTHING else word
        for word in words
        if word.text not in _LIGHT
    )
    letters = re.sub(r"([nv])\1+", r"\1", letters)
    if asks != "truth":
        # "What are the", "name the" and "in which" open the same question.
        letters = re.sub(r"^(?:p?r)?(?:b(?=n))?o?", "Q", letters)
    # "Films that were made by X" are "films made by X".
    return re.sub(r"(?<=n)r?h?b?(?=v)", "", letters)


def _route(skeleton: str, text: str) -> Route:
    skeleton, text = skeleton[:ROUTE_PHRASES], text[: 10 * ROUTE_PHRASES]
    if re.search("X.*[ct].*[Xnv]|[nv]c.*[vbh].*X|X.*bnoX", skeleton) or re.search(
        r"X.* also .*X|\b(?:is|was|and) also the\b|\bcommon\b.* and ", text
    ):
        return "join"
    # A name in front of a noun only describes it, and "X in X" is one place.
    plain = re.sub("X(?:[po]?[XN])+", "X", skeleton)
    if plain.count("X") > 1:
        plain = re.sub("n?Xn(?=.*X)", "n", plain)
    if re.search(r"\b(?:other|also)\b|\bone of\b|^in wh\w+ \w+ (?:is|are) the .* of X", text):
        return "chain"
    if plain.count("X") > 1:
        return "join"
    # Two phrases can be a kind and one relation, as in "films directed by X". More are a chain.
    if len(re.findall("[nv]", plain.replace("Xn", "X"))) > 2:
        return "chain"
    through_a_noun = "n[op]n|n[op]X.*[vp]|v.*noX|nbnpX|nb?dn|Xs?n.*v|Qdn|[rs]nbpX"
    through_a_plural = r"\b(?:of|by|in|for|to|at)(?: some)? X (?:\w+ )?\w+[^s]s$"
    chained = re.search(through_a_noun, plain) or re.search(through_a_plural, text)
    return "chain" if chained else "direct"
