"""What is left of a question or an instruction, in either language, with its entities masked."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import groupby
from typing import Literal, NamedTuple

import Stemmer

from robotmem.core.wordlists import WordLists

# Upper case, so that no word of a template, which is in lower case, can be taken for one.
ENTITY, NUMBER = "X", "N"
# The kinds of word that are neither grammar nor entities.
CONTENT = ("noun", "verb", "adjective", "adverb", "unknown")

Ask = Literal[
    "thing", "person", "place", "time", "amount", "truth", "cause", "method", "task", "unknown"
]
# Here the words name the work to be done, so another word means another plan.
OPEN_ENDED: frozenset[Ask] = frozenset({"cause", "method", "task", "unknown"})

# How the answer is reached: "the author of X" is direct, "the age of the author of X" a chain, "the
# author of X and X" a join, "who is older, X or X" a choice, "who won more, X or X" a tally,
# and "how much older" a difference.
Route = Literal["direct", "chain", "join", "choice", "tally", "difference"]

# These turn a question round, so they count as terms although they are grammar.
_TELLING = "all before after above below over under up down off out since until without except"
TELLING = frozenset(_TELLING.split())
# "Who beat X", "who did X beat" and "who was beaten by X" have the same terms, in other roles.
_ROLES = "X N by from to or 被 从 还是"
# Whoever puts a cup away has gone to it, found it and taken it, whether that is said or not.
_IMPLIED = ("go", "find", "take")
_LIGHT = ("take", "make", "do", "get", "check", "run", "play", "做", "打")
_SPEAKERS = ("i", "me", "my", "we", "our", "you", "your", "我", "我的", "你")
_SEVERAL = f"{ENTITY} {ENTITY}"  # a plural
_THINGS = ("name", "noun", "unknown", "verb", "adjective")
_UNDOING = ("un", "dis", "de", "non", "不")
_Entries = dict[str, tuple[str, str]]


class Template(NamedTuple):
    """Four texts of words with spaces between them, shown for "Who wrote Dune?", and a frame."""

    text: str  # "who wrote X"
    skeleton: str  # "verb name": the kinds of phrase, or, if open-ended, the work to be done
    terms: str  # "wrote": the meanings of the words that have one
    gist: str  # "wrote X": equal for requests that ask the same thing about other entities
    asks: Ask
    entities: int = 0
    route: Route = "direct"
    negated: bool = False
    words: str = ""  # "wrote Xdune": those that say something, with X before a name or a number
    states: str = ""  # of a task: the part of its work that is no verb
    actions: str = ""  # of a task: its verbs that handle things
    personal: bool = False
    request: str = ""  # the meanings of `words`, names included

    @property
    def is_look_up(self) -> bool:
        """Whether it asks for a fact of the world, so that its plan follows from its structure."""
        return self.kind not in ("task", "unknown") and not self.personal

    @property
    def kind(self) -> Ask:
        """An order and "how do I" want the same plan."""
        return "task" if self.asks == "method" else self.asks

    @property
    def frame(self) -> tuple[Ask, int, Route, bool]:
        """What two requests must agree on to have the same structure."""
        return self.kind, self.entities, self.route, self.negated


@dataclass
class Word:
    text: str  # in lower case
    kind: str
    capital: bool = False
    quoted: bool = False


EDGE = Word("", "edge")  # what stands before the first word and after the last


def rewordings(lists: WordLists) -> list[tuple[str, str]]:
    """A language's regular expressions, in the order of their use, each with its replacement."""
    rules = (line.split(" =>") for line in lists.sections["REWORDINGS"])
    return [(pattern, replacement.strip()) for pattern, replacement in rules]


def name(words: list[Word]) -> None:
    for word in words:
        word.kind = "name"


def neighbours(words: list[Word]) -> list[tuple[Word, Word, Word]]:
    """Each word, between the one before it and the one after it."""
    return [*zip([EDGE, *words], words, [*words[1:], EDGE], strict=False)]


def question(words: list[Word], asks: Ask, phrases: list[str], route: Route) -> Template:
    """`words` have their entities masked, and `phrases` are the kinds of their phrases."""
    telling = {*CONTENT, "then", "degree", "mark"}
    if asks in OPEN_ENDED:
        telling |= {"preposition", "conjunction", "negation"}
    terms, gist = [], []
    for word in words:
        if word.kind in telling or word.text in TELLING:
            terms.append(meaning_of(word.text))
            gist.append(terms[-1])
        elif word.text in _ROLES.split():
            gist.append(word.text)
    text = " ".join(word.text for word in words)
    skeleton, route = (terms, "direct") if asks in OPEN_ENDED else (phrases, route)
    negated = any(word.kind == "negation" for word in words)
    parts = text, " ".join(skeleton), " ".join(terms), " ".join(gist)
    return Template(*parts, asks, phrases.count("name"), route, negated)


def is_personal(words: list[Word]) -> bool:
    """Whether a request is about who asks or who is asked. The "me" of "tell me" is a filler."""
    return any(w.text in _SPEAKERS and w.kind != "filler" and not w.capital for w in words)


def wording(words: list[Word]) -> str:
    """`Template.words`, from words that are not yet masked."""
    telling = (*_THINGS, "act", "state", "quality", "adverb", "number", "then", "degree")
    return " ".join(
        ENTITY * (word.capital or word.kind in ("name", "number")) + word.text.replace(" ", "_")
        for word in words
        if word.kind in telling or word.text in TELLING
    )


def instruction(words: list[Word], asks: Ask) -> Template:
    """Its verbs, states, counts and directions are the work, and so are nouns that are no entities.

    In `words`, the language's reader has marked each "act", "state" and "quality".
    """
    verbs = [meaning_of(word.text) for word in words if word.kind == "act"]
    work = {verb for verb in verbs if verb not in _IMPLIED} or {verbs[-1]}
    if work == {"take"} and any(word.text in ("to", "到") for word in words[1:]):
        work = {"put"}
    states = {verb for verb in work if section_of(verb) == "states"}
    nouns_tell = not _handles_things(words, work)
    said: list[str] = []
    of_place = False  # Past a preposition, words describe a place and not the object.
    for before, word, after in neighbours(words):
        meaning, section, is_work = meaning_of(word.text), section_of(word.text), False
        if word.kind == "act":
            of_place = False
        elif word.kind == "negation":
            meaning, is_work = "not", True
        elif word.kind == "number" or section == "counts":
            # Neither a measure (5 cm) nor a label (room 5) is a count.
            counts = section_of(after.text) != "units" and after.kind not in ("edge", "mark")
            meaning = NUMBER if not counts else "" if meaning == "1" else meaning
            is_work = counts and not of_place
        elif section == "directions":
            # "Push it to the left" is work. "The left drawer" and "left of the sink" are places.
            is_work = not of_place or after.kind not in (*_THINGS, "of")
        elif section == "relations" or word.kind == "preposition":
            # "A bowl with a spoon in it" is two things to handle.
            is_work = "put" in work and (meaning == "under" or (meaning == "with" and not of_place))
            of_place = True
        elif section == "states" or word.kind in ("state", "quality"):
            # To wash the dirty cup is to wash the cup.
            is_work = not of_place and not opposites_of(meaning).intersection(verbs)
        elif word.text in ("and", "和") and {before.kind, after.kind} <= {*_THINGS, "article"}:
            is_work = not of_place
        elif word.kind in _THINGS and section not in ("quantities", "ends"):
            # Without a capital, a name is a guess, and only a place makes it a good one.
            is_name = word.capital or (word.kind == "name" and of_place)
            if nouns_tell and not is_name and section not in ("units", "looks"):
                work.add(meaning)
            else:
                several = not of_place and re.search("[^su]s$", word.text) and not word.capital
                meaning = _SEVERAL if several else ENTITY
        elif word.kind != "adverb" and section not in ("quantities", "ends"):
            continue
        said += [meaning] if meaning else []
        if is_work and meaning:
            (work if word.kind == "quality" and section != "states" else states).add(meaning)
    text = " ".join(meaning for meaning, _ in groupby(said))
    gist = " ".join(meaning for meaning in said if meaning not in (ENTITY, _SEVERAL))
    acts = {verb for verb in work if verb in verbs and section_of(verb) == "actions"}
    skeleton, state, act = (" ".join(sorted(part)) for part in (work | states, states, acts))
    template = Template(text, skeleton, text, gist, asks, negated="not" in said)
    return template._replace(words=wording(words), states=state, actions=act)


def _handles_things(words: list[Word], work: set[str]) -> bool:
    """Whether the work is the same for any object, as it is when that is moved or washed.

    In "cancel my order", "set an alarm" and "make the bed", the noun says what to do.
    """
    place, owned, sections = False, False, {section_of(verb) for verb in work}
    for _, word, after in neighbours(words):
        section = section_of(word.text)
        leads = section == "relations" and word.text != "with" and after.kind != "number"
        # Other verbs than the listed ones need a clear place: "pour it into the jug".
        clear = None not in sections or after.kind == "article" or not word.text.isascii()
        if section == "directions" or (leads and clear):
            place, owned = True, False  # "My keys" are a thing, if they go on the table.
        owned |= word.text in _SPEAKERS and word.kind == "determiner"
    acts = [word.text for word in words if word.kind == "act"]
    if "bring" in work:
        return True
    if owned or "others" in sections or (acts[0] in _LIGHT and not acts[1:] and "put" not in work):
        return False
    return place or (None not in sections and work != {"put"})


def meaning_of(word: str) -> str:
    """One spelling for a word, its inflections and its synonyms in `vocabulary.txt`."""
    return _entry(word)[0]


def section_of(word: str) -> str | None:
    return _entry(word)[1]


def opposites_of(meaning: str) -> set[str]:
    undone = {meaning.removeprefix(prefix) for prefix in _UNDOING} - {meaning}
    return {*_tables()[2].get(meaning, ()), *undone, *(prefix + meaning for prefix in _UNDOING)}


@lru_cache(65536)
def _entry(word: str) -> tuple[str, str | None]:
    words, stems, _ = _tables()
    # A stem alone would make the refrigerator cold.
    inflected = word.partition("_")[0].endswith(("s", "ed", "ing"))
    return words.get(word) or (inflected and stems.get(_stem(word))) or (_stem(word), None)


def _stem(word: str) -> str:
    verb, joint, particle = word.partition("_")
    return f"{Stemmer.Stemmer('english', 0).stemWord(verb)}{joint}{particle}"


@cache
def _tables() -> tuple[_Entries, _Entries, dict[str, list[str]]]:
    entries: _Entries = {}
    opposites = {}
    for section, lines in WordLists(__name__, "vocabulary.txt").sections.items():
        for line in lines:
            sides = [side.split() for side in line.split("/")]
            for side in sides:
                opposites[side[0]] = [other[0] for other in sides if other is not side]
                entries |= dict.fromkeys(side, (side[0], section))
    return entries, {_stem(word): entry for word, entry in entries.items()}, opposites
