"""The template of an English request: its words, which of them are names, and what it asks."""

import gzip
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import groupby, pairwise, takewhile
from pathlib import Path

from robotmem.core.wordlists import WordLists
from robotmem.mia.structure import template
from robotmem.mia.structure.template import CONTENT, EDGE, Word, name, neighbours, section_of

_LISTS = WordLists(__name__, "english.txt")
_KIND = _LISTS.mapping("GRAMMAR")
_GRAMMAR = frozenset(_KIND.values())
_OPENS_A_CLAUSE = _LISTS.OPENS_A_CLAUSE | {EDGE.text}
_KIND_OF_TAG = {"NN": "noun", "VB": "verb", "JJ": "adjective", "RB": "adverb", "CD": "number"}

_REWORDINGS = template.rewordings(_LISTS)
_TOKEN = re.compile(
    r"""(?P<quoted>"[^"]{1,200}"|`[^`]{1,200}`|《[^》]{1,200}》|(?<!\S)'[^']{2,200}'(?!\w))
       |(?P<name>(?<!\S)(?:https?://|~?/|[A-Za-z]:\\)\S*[\w/])
       |(?P<word>'[sS]\b|\w+(?:(?:[-.&/@]|'(?![sS]\b)|(?<=\d)[,:](?=\d))\w+)*(?:(?<!\d)[+\#]+(?!\w))?)
       |(?P<mark>\S)""",
    re.VERBOSE,
)

_COURTESY = re.compile(_LISTS.pattern("COURTESY"), re.IGNORECASE)
_REQUEST = r"(?:list|name|give|tell|show|find|identify)\b(?: (?:me|us|down|out)\b)?"
_NUMBER_OF = r"(?:the |a )?(?:total )?(?:count|number) of\b"
# The first that matches says what is asked for. Words in the group do no more than ask.
_ASKS: list[tuple[template.Ask, str]] = [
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
_NOUN_LIKE = ("noun", "unknown", "adjective")
_UNSPOKEN = ("article", "determiner", "pronoun", "filler", "adverb", "negation", "mark")

# With the word before it, articles aside, and the one after.
_Phrase = tuple[Word, list[Word], Word]
_IN_PHRASE = ("noun", "adjective", "name", "unknown", "number")
_BEFORE_A_NAME = ("of", "preposition", "conjunction", "be", "do", "verb", "than")


def read(request: str) -> template.Template:
    words = _words_of(_COURTESY.sub("", request) or request)
    asks = _ask_of(words)
    if asks in ("task", "unknown"):
        asks = "thing" if {"what", "which", "who"} & {word.text for word in words} else "unknown"
        if not (asks == "thing" and request.endswith("?")) and (work := _mark_work(words)):
            # "Let me know why" is worded as an order, and may ask for anything.
            asking = any(word.kind == "wh" and word.text != "that" for word in words[:5])
            return template.instruction(work, "unknown" if asking else "task")
    # "How do I reset it" is read as "reset it" is.
    asks_how = asks == "method" and [word.kind for word in words[:3]] == ["wh", "do", "pronoun"]
    if asks_how and (work := _mark_work(words[3:])):
        return template.instruction(work, asks)
    said, personal = template.wording(words), template.is_personal(words)
    masked = _mask(words, looks_up=asks not in template.OPEN_ENDED and not personal)
    light = ["?", ".", "!", ",", *([] if asks in template.OPEN_ENDED else _LISTS.LIGHT)]
    words = [word for word in masked if word.text not in light]
    phrases = _phrases(words)
    found = template.question(words, asks, phrases, _route(asks, words, phrases))
    # Usually "who" may stand for "what". Here it is all that is asked.
    who_is = not found.terms and found.text.startswith("who ")
    return found._replace(asks="person" if who_is else asks, words=said, personal=personal)


def _ask_of(words: list[Word]) -> template.Ask:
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


def _route(asks: template.Ask, words: list[Word], phrases: list[str]) -> template.Route:
    said = {word.text for word in words}
    # "Longer than 5 yards" sets a bound, and compares no two things.
    bounded = any(a.text == "than" and b.kind == "number" for a, b in pairwise(words))
    compares = not bounded and ("than" in said or bool({"JJR", "RBR"} & {*map(_tag_of, said)}))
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


def _words_of(question: str) -> list[Word]:
    """`capital` is set only where the writer chose it, so it is evidence of a name."""
    for pattern, replacement in _REWORDINGS:
        question = re.sub(pattern, replacement, question, flags=re.IGNORECASE)
    tokens = [(match.lastgroup, match.group()) for match in _TOKEN.finditer(question)]
    # In a headline, or with caps lock on, capitals say nothing.
    headline = question.isupper() or (
        question.istitle() and any(text.lower() in _KIND for _, text in tokens[1:])
    )
    words: list[Word] = []
    for group, text in tokens:
        lower = text.lower()
        if group == "word":
            opens = not words or (words[-1].text in ".?!" and _KIND.get(lower) in ("wh", "do"))
            capital = not (text == lower or text == "I" or opens or headline)
            words.append(Word(lower, _kind_of(lower), capital and lower not in _LISTS.NOT_NAMES))
        elif group == "quoted":
            words.append(Word(lower, "unknown", text[0] == "《" or text[1].isupper(), quoted=True))
        else:
            words.append(Word(lower, str(group)))
    # "The resting place" holds no verb, and neither does "which shows are".
    for before, word, after in neighbours(words):
        is_subject = word.text.endswith("s") and after.kind in ("be", "do", "have", "verb", "of")
        if word.kind == "verb" and (before.text in _LISTS.BEFORE_A_NOUN or is_subject):
            word.kind = "adjective" if after.kind == "noun" else "noun"
    return words


def _kind_of(word: str) -> str:
    if word in _KIND:
        return _KIND[word]
    if re.fullmatch(r"\d+(?:[-.,:/]\d+)*(?:-[a-z]+)?", word):
        return "number"
    if re.fullmatch(r"\d+(?:st|nd|rd|th)", word):
        return "adjective"
    if re.search(r"[\d_.&@+#]", word) or len(word) == 1:
        return "name"
    return "noun" if word in _LISTS.NOT_NAMES else _listed_kind(word)


def _listed_kind(word: str) -> str:
    """noun, verb, adjective, adverb, number, name or unknown, for a word in lower case."""
    forms = word, word.capitalize(), word.upper(), word.removesuffix("s"), word.split("-")[-1]
    if tag := next(filter(None, map(_tag_of, forms)), None):
        return "name" if tag.startswith("NNP") else _KIND_OF_TAG.get(tag[:2], "noun")
    return "verb" if word.endswith("ed") else "unknown"


def _can_be_verb(word: str) -> bool:
    """Whether a word that is mostly something else, such as "work", is also conjugated."""
    stem = word.removesuffix("e")
    forms = (stem + "ed", stem + "ing", word + word[-1:] + "ed", word[:-1] + "ied")
    return any(_tag_of(form).startswith("VB") for form in forms)


def _tag_of(word: str) -> str:
    return _tags().get(word, "")


@cache
def _tags() -> dict[str, str]:
    """Brill's lexicon. `lexicon-licence.txt` has its sources and their terms."""
    text = gzip.decompress(Path(__file__).with_name("lexicon.txt.gz").read_bytes()).decode()
    words = text[text.rindex(";;;") :].partition("\n")[2].split()
    return dict(zip(words[::2], words[1::2], strict=True))


def _mask(words: list[Word], *, looks_up: bool) -> list[Word]:
    """`words` with each entity as one word. Only a look-up has common nouns for entities.

    Capitals are the best evidence. Without them the lexicon tells names from common words, and a
    phrase's place in the sentence tells the rest: "nice" in "is lyon bigger than nice" is a name.
    """
    # In "What is the Capital of Peru" and "How to Open the Door", not all capitals are names.
    doubted = all(word.capital for word in words if word.kind in ("noun", "verb", "adjective"))
    cased = any(word.capital for word in words)
    for before, word, after in neighbours(words):
        asked_for = _is_asked_for(before, word, after)
        if word.capital and not (
            doubted and word.kind in CONTENT and (asked_for or word.kind == "verb")
        ):
            word.kind = "name"
        elif word.kind in ("name", "unknown") and asked_for:
            word.kind = "noun"
        # Beside names with capitals, an unknown word without one is a rare word or a slip.
        elif looks_up and (
            word.quoted or (word.kind == "unknown" and (not cased or before is EDGE))
        ):
            word.kind = "name"
    if looks_up:
        # In "which came first, the fall of Rome or the first pope", each option is one entity.
        for before, clause, _ in _runs(words, lambda word: word.text not in (",", ":", "?")):
            if before is not EDGE and any(word.text == "or" for word in clause[1:]):
                name([word for word in clause if word.text != "or"])
        _mark_phrases(words, cased)
    return _joined(words)


def _is_asked_for(before: Word, word: Word, after: Word) -> bool:
    """Whether the word stands where no name does: "which ___", "X's ___", "the ___ of"."""
    if before.text in ("which", "what", "whose", "many", "'s"):
        return word.text.isalpha() and after.kind not in ("noun", "name", "unknown")
    described = before.kind == "article" and after.text in ("of", "whose", "who", "which")
    return described or before.text in ("i", "we", "you")


def _mark_phrases(words: list[Word], cased: bool) -> None:
    phrases = _runs(words, lambda word: word.kind in _IN_PHRASE)
    for before, phrase, after in phrases:
        # A name takes in what describes it: "the novel Dune", "new york", "austin college".
        if places := [place for place, word in enumerate(phrase) if word.kind == "name"]:
            # In "what is the weather Oslo" the words before the name are all that is asked.
            all_that_is_asked = before.kind == "be" and words[0].kind == "wh" and after is EDGE
            if before.kind in _BEFORE_A_NAME and not all_that_is_asked:
                name([*takewhile(_may_join, reversed(phrase[: places[0]]))])
            if not cased and (before.kind not in ("be", "wh", "edge") or after.kind == "verb"):
                name([*takewhile(_may_join, phrase[places[0] :])])
    # Both sides of "A is bigger than B" and "A and B" are entities, if either is.
    for (_, left, joint), (before, right, after) in pairwise(phrases):
        if before.kind == "than" and right[0].kind != "number":
            name(right)
        elif joint is before and joint.kind == "conjunction" and _has_name([left[-1], right[0]]):
            name([left[-1], *(_subject(right) if after.kind != "of" else [])])
    # What a yes-or-no question opens with, or else the last thing that it speaks of, is its topic.
    for before, phrase, after in phrases[:1]:
        if before is words[0] and before.kind in ("be", "do") and after.kind != "of":
            name([] if _has_name(phrase) else _subject(phrase))
    said = sum(word.kind in CONTENT for word in words)
    for before, phrase, _ in reversed(phrases):
        is_topic = (
            before.kind in _BEFORE_A_NAME and said > len(phrase) and phrase[0].kind != "number"
        )
        if is_topic and all(map(_may_join, phrase)) and not _has_name(words):
            name(_subject(phrase))


def _runs(words: list[Word], inside: Callable[[Word], bool]) -> list[_Phrase]:
    """Each run of words that are `inside`."""
    runs = [[EDGE], *([*run] for _, run in groupby(words, inside)), [EDGE]]
    lasts = (next((w for w in reversed(run) if w.kind != "article"), EDGE) for run in runs)
    return [
        (before, run, EDGE if after[0].text in "?.!" else after[0])
        for before, run, after in zip(lasts, runs[1:], runs[2:], strict=False)
        if inside(run[0])
    ]


def _has_name(words: list[Word]) -> bool:
    return any(word.kind == "name" for word in words)


def _may_join(word: Word) -> bool:
    graded = word.text in _LISTS.APART or _tag_of(word.text) in ("JJR", "RBR", "JJS", "RBS")
    return word.kind == "name" or not graded


def _subject(phrase: list[Word]) -> list[Word]:
    """`phrase` without what is said of it: "gold" of "gold heavier"."""
    subject = [phrase[0], *takewhile(_may_join, phrase[1:])]
    return subject[:-1] if subject[1:] and subject[-1].kind == "adjective" else subject


def _joined(words: list[Word]) -> list[Word]:
    masked: list[Word] = []
    gap: list[Word] = []  # since the last name
    for before, word, after in neighbours(words):
        if word.kind == "name" or (word.kind == "number" and _has_name([before, after])):
            joint = " ".join(word.text for word in gap)
            # The comma of "A, B and C" is not that of "Paris, Texas".
            listed = joint == "," and after.kind == "conjunction"
            if not masked or listed or (gap and joint not in _LISTS.INSIDE_A_NAME):
                masked += gap[:-1] if before.kind == "article" else gap
                masked.append(Word(template.ENTITY, "name"))
            gap = []
        else:
            gap.append(Word(template.NUMBER, "number") if word.kind == "number" else word)
    return masked + gap


def _mark_work(words: list[Word]) -> list[Word] | None:
    """`words` with the kinds "act", "state" and "quality". `None` if they give no instruction."""
    # In "Cancel my Order" and "Cancel Order", the capital makes no name.
    titled = all(word.capital for word in words[1:] if word.kind != "mark")
    words = [
        replace(word, capital=False)
        if word.kind == "noun" and (titled or before.kind in ("article", "determiner"))
        else replace(word)
        for before, word, _ in neighbours(words)
    ]
    verb = EDGE
    for before, word, after in neighbours(words):
        ends_clause = after.kind in ("edge", "mark", "conjunction")
        is_noun = before.kind == "article" and (ends_clause or after.kind in _GRAMMAR)  # "the safe"
        if (before is verb or ends_clause) and section_of(joined := f"{verb.text}_{word.text}"):
            verb.text, word.text, word.kind = joined, "-", "particle"
        elif word.text in ("up", "down", "off", "back") and _is_idle(verb, before):
            word.text, word.kind = "-", "particle"
        elif ends_clause and word.text in ("on", "off", "in", "out", "away"):
            word.kind = "state"
        elif word.text in ("containing", "holding") and before.kind == "noun":
            word.text, word.kind = "with", "preposition"
        elif word.capital or word.kind in _GRAMMAR or word.kind in ("mark", "number"):
            continue
        elif before.text in _OPENS_A_CLAUSE and _acts(before, word, after):
            verb, word.kind = word, "act"
        elif word.kind == "verb" and word.text.endswith("ed"):
            word.kind = "state"
        elif _listed_kind(word.text) == "adjective" and not is_noun:
            # Colour and size only tell one thing from another, so they are part of its name.
            word.kind = "adjective" if section_of(word.text) in ("looks", "ends") else "quality"
    opens = ("act", "preposition", "do", "negation", "adverb")
    return words if verb is not EDGE and words[0].kind in opens else None


def _is_idle(verb: Word, before: Word) -> bool:
    """To heat up is to heat, and to put back is to put."""
    puts = template.meaning_of(verb.text) == "put" and verb.text != "move"
    return (puts and before.kind != "article") or section_of(before.text) == "states"


def _acts(before: Word, word: Word, after: Word) -> bool:
    listed = section_of(word.text) in ("actions", "states")
    if before is EDGE:
        verb_like = word.kind == "verb" or _can_be_verb(word.text)
        return listed or after.kind == "article" or (verb_like and after.kind != "of")
    has_object = after.kind in ("article", "determiner", "pronoun")
    return has_object or word.kind == "verb" or (listed and after.kind != "edge")
