"""The template of an English request."""

import re
from itertools import groupby, pairwise

from robotmem.mia.structure import lexicon
from robotmem.mia.structure.english_names import mask
from robotmem.mia.structure.english_tasks import mark_work
from robotmem.mia.structure.english_words import words_of
from robotmem.mia.structure.questions import question
from robotmem.mia.structure.tasks import instruction
from robotmem.mia.structure.template import OPEN_ENDED, Ask, Route, Template, Word

_COURTESY = re.compile(
    r"^(?:(?:please|hey|hi|hello|ok|okay|so|now|first(?= \w+ the|,)|robot(?=,))\b[, ]*"
    r"|(?:can|could|would) you (?:please )?"
    r"|(?:do you know|tell me|i (?:want|need|would like) to know|find out),? (?=wh|how)"
    r"|i (?:want|need|would like)(?: you)? to )+",
    re.IGNORECASE,
)
_REQUEST = r"(?:list|name|give|tell|show|find|identify)\b(?: (?:me|us|down|out)\b)?"
_NUMBER_OF = r"(?:the |a )?(?:total )?(?:count|number) of\b"
# The first that matches says what is asked for. Words in the group do no more than ask.
_ASKS: list[tuple[Ask, str]] = [
    ("cause", r"^(?:why|how come)\b"),
    # "Find the cup and bring it here" opens like a look-up.
    ("task", r"^(?:find|give)\b.*\b(?:and|then|,) \w+ (?:it|them)\b|^give the .* to "),
    ("amount", rf"^((?:count|what (?:is|are|was)|{_REQUEST}) {_NUMBER_OF}|count\b)"),
    ("amount", r"\bhow (?:many|much)\b"),
    ("method", r"^how (?:to|do|does|did|can|could|should|would|will|is|are|was|were)\b"),
    ("method", r"^(?:what|which)\b.{0,40}\b(?:should (?:i|we)|(?:way|steps) to)\b"),
    ("amount", r"^how\b"),
    ("task", r"^do not\b"),
    ("truth", r"^(?:is|are|was|were|am|do|does|did|has|have|had|can|could|will|should)\b"),
    ("time", r"^(?:\w+ )?when\b|^((?:\w+ )?(?:what|which) (?:year|date|day))\b"),
    ("place", r"^(?:\w+ )?where\b|\bwhere \?$"),
    ("thing", rf"^({_REQUEST})|^(?:\w+ )?(?:what|which|who|whom|whose)\b"),
]
# Words that only carry the sentence: "where is X located" asks no more than "where is X".
_LIGHT = "located situated called named total different various famous kind kinds type types"
_NOUN_LIKE = ("noun", "unknown", "adjective")
_UNSPOKEN = ("article", "determiner", "pronoun", "filler", "adverb", "negation", "mark")


def read(request: str) -> Template:
    words = words_of(_COURTESY.sub("", request) or request)
    asks = _ask_of(words)
    if asks in ("task", "unknown"):
        asks = "thing" if {"what", "which", "who"} & {word.text for word in words} else "unknown"
        if not (asks == "thing" and request.endswith("?")) and (work := mark_work(words)):
            return instruction(work)
    masked = mask(words, looks_up=asks not in OPEN_ENDED)
    light = ["?", ".", "!", ",", *([] if asks in OPEN_ENDED else _LIGHT.split())]
    words = [word for word in masked if word.text not in light]
    phrases = _phrases(words)
    template = question(words, asks, phrases, _route(asks, words, phrases))
    # Usually "who" may stand for "what". Here it is all that is asked.
    who_is = not template.terms and template.text.startswith("who ")
    return template._replace(asks="person") if who_is else template


def _ask_of(words: list[Word]) -> Ask:
    text = " ".join(word.text for word in words)
    for asks, pattern in _ASKS:
        if match := re.search(pattern, text):
            for word in words[: len((match[1] or "").split()) if match.lastindex else 0]:
                word.kind, word.capital = "filler", False
            return asks
    return "unknown"


def _phrases(words: list[Word]) -> list[str]:
    """The kind of each phrase, without what one wording has and the next leaves out."""
    kinds = ["noun" if w.kind in _NOUN_LIKE else w.kind for w in words if w.kind not in _UNSPOKEN]
    phrases: list[str] = []
    for kind, _ in groupby(kinds):
        # "Films that were made by X" are "films made by X".
        while kind == "verb" and phrases[1:] and phrases[-1] in ("wh", "have", "be"):
            phrases.pop()
        phrases.append(kind)
    # "What are the", "name the" and "in which" open the same question.
    for opening in (["preposition", "wh"], ["wh", "be", "noun"], ["wh"]):
        if phrases[: len(opening)] == opening:
            del phrases[: min(len(opening), 2)]
    return phrases


def _route(asks: Ask, words: list[Word], phrases: list[str]) -> Route:
    said = {word.text for word in words}
    # "Longer than 5 yards" sets a bound, and compares no two things.
    bounded = any(a.text == "than" and b.kind == "number" for a, b in pairwise(words))
    compares = not bounded and (
        "than" in said or bool({"JJR", "RBR"} & {*map(lexicon.tag_of, said)})
    )
    if asks == "amount" and (compares or said & {"difference", "between", "after", "before"}):
        return "difference"
    if "or" in said:
        return "tally" if said & {"more", "fewer", "less"} and "recently" not in said else "choice"
    if asks == "truth":
        return "direct"
    if phrases.count("name") > 1:
        return "join"
    # Each noun or verb is a look-up, except an opening noun that only says what sort of thing the
    # answer is: "which films did X direct", but "the director of X".
    look_ups = phrases.count("noun") + phrases.count("verb")
    look_ups -= phrases[:1] == ["noun"] and phrases[1:2] != ["of"]
    look_ups -= phrases[-3:] == ["preposition", "name", "noun"]  # "in the C language"
    return "chain" if look_ups > 1 or said & {"other", "also"} else "direct"
