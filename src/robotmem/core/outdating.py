"""When a later text surely outdates an earlier one, in English and Chinese.

A short sentence is read as a claim that its subject has one place, amount or state, or else as
true or denied. Words cannot tell "Tom is my son" and "Jack is my son" from a change, so only these
few forms are read. For the rest, a recall shows what came later, and the caller decides.
"""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias

from robotmem.core.documents import Document, canonical, dumps
from robotmem.core.sameness import tokens
from robotmem.core.wordlists import WordLists

_LISTS = WordLists(__name__, "outdating.txt")
# A longer text says too much for one other value to outdate it.
_MOST_CHARACTERS = 200
# By a state's words: its family, and its side in that.
_STATES = {
    tuple(tokens.lex(state.replace("_", " "))): (family, side)
    for family, line in enumerate(_LISTS.sections["STATES"])
    for side, states in enumerate(line.split("/"))
    for state in states.split()
}

Kind: TypeAlias = Literal["place", "amount", "state", "truth"]

# The forms match tokens that each have a space after them, as does an entry of a {LIST}.
# `sort` is what two values must share to exclude each other, unless a change is announced:
# "in the kitchen" and "on the table" may both hold, as may "5 kg" and "30 cm".
_SUBJECT = r"(?P<subject>(?:[^ ,.:]\S* ){1,12}?){IDLE}*"
_ADVERBS = r"(?:{IDLE}|(?P<denied>{DENIALS}))*"
_HAS = r"(?:has |have |was )?(?:been )?{IDLE}*"
_NOUNS = r"(?:the |{OWNERS})(?:(?!{AT})[\w'-]+ ){1,3}"
_PLACE = rf"(?P<value>{_NOUNS}|\w+ (?:\w|\w*\d\w*) |(?-i:[A-Z]\w+ ){{1,3}})"
_AMOUNT = r"(?P<value>(?:[$£€¥] )?(?:[-+]?\d[\d.,]* (?:- )?)+(?P<sort>(?:[^\d ,.:]+ ){0,4}?))"
_STATE = r"(?P<value>{STATES})(?:again |[着了的] )?"
_FORMS: list[tuple[Kind, str]] = [
    ("state", rf"(?:is |are |[:是] |(?![ -~])){_ADVERBS}{_STATE}"),
    ("amount", rf"{_HAS}(?P<change>{{CHANGED}})(?:from .+ )?(?:to |了 )?{_AMOUNT}(?:了 )?"),
    ("amount", rf"(?:is |[:=是为] ){_ADVERBS}{_AMOUNT}"),
    ("amount", rf"(?P<noun>{{AMOUNTS}}){_AMOUNT}"),
    ("place", rf"{_HAS}(?P<change>{{MOVED}})(?:from .+ )?to {_PLACE}"),
    ("place", rf"(?:is |(?P<several>are |(?P<home>lives? ))){_ADVERBS}(?P<sort>{{AT}}){_PLACE}"),
    ("place", r"(?P<change>{MOVED})(?<![a-z] )(?:了 )?(?P<value>(?:\w+ ){1,8}?)(?:了 )?"),
    ("place", rf"{_ADVERBS}(?P<several>住 )在 (?P<value>(?:\w+ ){{1,8}})"),
    ("place", rf"{_ADVERBS}(?:[放停] )?在 (?P<value>(?:\w+ ){{1,8}}(?P<sort>{{PLACE_ENDS}}))"),
]
_CLOCK = re.compile(r"(?:[ap]\.?m|o'clock|点)\b")
_CONTRACTED = {"ca": "can", "wo": "will"}


class Claim(NamedTuple):
    """Its words are in lower case."""

    kind: Kind
    # For a claim of truth, the whole sentence.
    subject: tuple[str, ...]
    value: tuple[str, ...] = ()
    sort: str = ""
    denied: bool = False
    # Whether it tells of a change, as "moved" does.
    announces: bool = False
    # Whether another value excludes it unannounced. Towels may be in two places.
    is_single: bool = True
    # What stands before a colon, as in "User: ".
    speaker: tuple[str, ...] = ()


def claim_of(text: str) -> Claim | None:
    """None for a text that asks, supposes, tells of an event or is too long."""
    return _claim_of(text) if len(text) <= _MOST_CHARACTERS else None


@lru_cache(maxsize=1 << 12)
def _claim_of(text: str) -> Claim | None:
    whole = _spaced(text)
    if _pattern(r"(?<!\S){UNSURE}").search(whole):
        return None
    *labels, said = whole.split(" : ")
    claim = _valued(said)
    # "Door code: 1234" has a subject, and "User: 1234" a speaker.
    has_subject = labels and not (labels[-1].isalpha() and labels[-1].istitle())
    if claim is None and has_subject and (claim := _valued(f"{labels[-1]} : {said}")):
        labels.pop()
    claim = claim or _truth(said)
    return claim and claim._replace(speaker=tuple(map(str.lower, labels)))


def _spaced(text: str) -> str:
    """Each token with a space after it, and "not" as a word of its own."""
    spaced = " ".join(tokens.lex(text)).rstrip(".! \n") + " "
    return _pattern(r"\b(\w+?)(?:n't|(?<=can)not) ").sub(
        lambda found: f"{_CONTRACTED.get(found[1].lower(), found[1])} not ", spaced
    )


@cache
def _pattern(template: str) -> re.Pattern[str]:
    def any_of(name: re.Match[str]) -> str:
        entries = map(" ".join, _STATES) if name[1] == "STATES" else _LISTS.entries(name[1])
        phrases = (" ".join(tokens.lex(entry.replace("_", " "))) + " " for entry in entries)
        return f"(?:{'|'.join(map(re.escape, phrases))})"

    return re.compile(re.sub(r"\{([A-Z_]+)\}", any_of, template), re.IGNORECASE)


def _is_vague(sentence: str) -> bool:
    return bool(_pattern("{VAGUE}|{ASKING}|there ").match(sentence))


def _valued(sentence: str) -> Claim | None:
    """The claim of a sentence that has one of the forms."""
    if _is_vague(sentence):
        return None
    for kind, form in _FORMS:
        # The first test is quick, and most sentences fail it.
        has_ending = _pattern(rf" {form}$").search(sentence)
        if has_ending and (found := _pattern(_SUBJECT + form).fullmatch(sentence)):
            return _read(kind, {name: part.lower() for name, part in found.groupdict("").items()})
    return None


def _read(kind: Kind, parts: dict[str, str]) -> Claim | None:
    named, value, sort = parts["subject"] + parts.get("noun", ""), parts["value"], parts.get("sort")
    if _pattern(r"(?<!\S){SEVERAL}$").search(named):
        return None
    if kind == "amount" and _CLOCK.match(sort or ""):  # Pills are taken at 8 and at 20 o'clock.
        return None
    if kind == "place" and not _LISTS.NO_PLACES.isdisjoint(value.split()):
        return None
    # One who is in the choir may be in the army too, and may move to Leeds.
    is_thing = bool(_pattern(r"^the |[^a-z' -]").search(named))
    if kind == "place" and not (is_thing or parts.get("home") or parts.get("change")):
        return None
    return Claim(
        kind,
        subject=_words(named),
        value=_words(value),
        sort=sort or "",
        denied=bool(parts.get("denied")),
        announces=bool(parts.get("change")),
        is_single=kind != "place" or (is_thing and not parts.get("several")),
    )


def _words(spaced: str) -> tuple[str, ...]:
    return tuple(word for word in spaced.lower().split() if word != "the")


def _truth(sentence: str) -> Claim | None:
    """A sentence as the same with and without its denial: "eats fish", "does not eat fish"."""
    plain, denials = _pattern(r"(?<= )(?:do |does )?{DENIALS}").subn("", sentence)
    if denials > 1 or _is_vague(sentence) or _pattern(" (?:[,.]|was|were|had) ").search(sentence):
        return None
    words = ("have" if word == "has" else word for word in _words(plain) if word != "anymore")
    stems = tuple(word.removesuffix("s") if len(word) > 3 else word for word in words)
    return Claim("truth", stems, denied=bool(denials)) if len(stems) > 1 else None


def outdates(later: Claim, earlier: Claim) -> bool:
    """Whether the two claims cannot both be current."""
    if later.kind != earlier.kind or not _same_subject(later, earlier):
        return False
    if later.kind == "state":
        new, old = _STATES[later.value], _STATES[earlier.value]
        is_same, is_other = new == old, new[0] == old[0] and new != old
    else:
        new_words, old_words = set(later.value), set(earlier.value)
        is_same = later.value == earlier.value
        # "In the kitchen drawer" only adds to "in the kitchen".
        is_other = not (new_words <= old_words or old_words <= new_words)
        if later.kind == "amount" or not (later.announces or earlier.announces):
            is_other &= later.sort == earlier.sort
        is_other &= later.announces or (later.is_single and earlier.is_single)
    # "Not in A" and "in B" agree.
    return is_same if later.denied != earlier.denied else is_other and not later.denied


def _same_subject(a: Claim, b: Claim) -> bool:
    if any(x != y for x, y in zip(a.speaker[::-1], b.speaker[::-1], strict=False)):
        return False
    short, full = sorted((a, b), key=lambda claim: len(claim.subject))
    cut = len(full.subject) - len(short.subject)
    # "The dock moved" is about the charging dock, but not about Ann's dock or the light of a dock.
    describes = short.kind == "place" and short.announces and cut == 1
    is_plain = cut == 0 or (describes and full.subject[0].isascii() and full.subject[0].isalpha())
    return is_plain and full.subject[cut:] == short.subject


def restates(new: str, old: str) -> bool:
    """Whether an edit says something else, and does not only mend a typo."""
    a, b = claim_of(new), claim_of(old)
    if not (a and b and a.kind == b.kind):
        return SequenceMatcher(None, new, old).quick_ratio() < 0.9
    # In a place's name a letter may be a slip, but not in its label, an amount or a state.
    slips = {w for w in a.value + b.value if a.kind == "place" and w.isalpha() and len(w) > 3}
    pairs = (a.subject, b.subject), (a.value, b.value)
    is_alike = all(SequenceMatcher(None, " ".join(x), " ".join(y)).ratio() >= 0.8 for x, y in pairs)
    return not (is_alike and a.denied == b.denied and {*a.value} ^ {*b.value} <= slips)


def names_only(query: str, earlier: Claim, later: Claim) -> bool:
    """Whether `query` names a value that `earlier` has and `later` has not.

    "Is the door open?" names none: it asks for the door's state, whichever that is.
    """
    asked = _spaced(query)
    is_question = bool(_pattern(r"^{ASKING}|[?吗] ").search(asked))
    if earlier.denied:
        return not is_question and bool(_pattern(" {DENIALS}").search(asked))
    if earlier.kind == "state" and is_question:
        return False
    words, old, new = set(_words(asked)), set(earlier.value), set(later.value)
    if earlier.kind == "place":  # "Which room" names no room, and "a dock" not room A.
        return " ".join(earlier.value) in " ".join(_words(asked)) and not new <= words
    return set() < old - new <= words and not set() < new - old <= words


_Bearing: TypeAlias = Literal["subject", "trial", "reading"]
_THINGS = tokens.english.LABELLED - _LISTS.MEASURED | _LISTS.THINGS
_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\x00-\x7f]+")
_INSTANT = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?|\d\d:\d\d:\d\d\S*")


def filed(claim: Claim, collection: str, context: Document) -> tuple[str, str | None]:
    """The frame and the topic of a claim, by which a store finds its rivals.

    Rivals have one frame, or else one topic if either announces a change. Both hold the collection
    and what the context says of the subject, so facts about two things never meet. A frame also
    holds the trial, which an announcement may lack.
    """
    kept: dict[str, list[str]] = {"subject": [collection, claim.kind], "trial": [*claim.subject]}
    for path, leaf in _leaves(context):
        if (says := _bearing_of(path, leaf)) in kept and not _repeats(claim, path, leaf):
            kept[says].append(dumps(path) + canonical(leaf))
    head = claim.subject[-1:] if claim.subject[-1].isascii() else claim.subject
    return dumps(kept), None if claim.kind == "truth" else dumps([kept["subject"], head])


def _leaves(context: Document) -> Iterator[tuple[tuple[str, ...], Any]]:
    pending: list[tuple[tuple[str, ...], Any]] = [((), context)]
    for path, value in pending:
        if isinstance(value, dict):
            pending += [((*path, name), value[name]) for name in sorted(value)]
        else:
            yield path, value


def _repeats(claim: Claim, path: tuple[str, ...], leaf: Any) -> bool:
    """Whether this part of a context only says the claim's value again."""
    if isinstance(leaf, str):
        return len(leaf) <= _MOST_CHARACTERS and set() < {*_words(_spaced(leaf))} <= {*claim.value}
    if path[0] == "spatial" and (isinstance(leaf, list) or path[-1] in ("x", "y", "z", "w")):
        return claim.kind == "place"
    if path[0] == "robot" or path[-1].rpartition("_")[2] in _LISTS.IDENTITIES:
        return False
    return isinstance(leaf, int | float) and str(leaf).removesuffix(".0") in claim.value


def _bearing_of(path: tuple[str, ...], leaf: Any) -> _Bearing:
    """What a part of a context says about a fact: whose it is, which trial it is from, or neither.

    A text names something, and a number or flag is a reading, unless its name says otherwise.
    """
    if isinstance(leaf, str) and leaf.lower() in _LISTS.OUTCOMES:
        return "trial"
    if isinstance(leaf, str) and _INSTANT.fullmatch(leaf):
        return "reading"
    items = leaf if isinstance(leaf, list) else [leaf]
    return _bearing(path, any(isinstance(item, str) for item in items), type(leaf) is int)


@lru_cache(maxsize=1 << 10)
def _bearing(path: tuple[str, ...], is_text: bool, is_whole: bool) -> _Bearing:
    names = ["", "", *(name.lower() for key in path for name in _NAME.findall(key))]
    is_id = names[-1] in _LISTS.IDS
    noun = names[-2] if is_id else names[-1]
    is_reading = noun in (_LISTS.PASSING if is_id else _LISTS.READINGS)
    if (is_reading or not _LISTS.POSES.isdisjoint(names)) and path[0] != "params":
        return "reading"
    is_thing = noun in _THINGS or noun.endswith(tuple(_LISTS.CHINESE_THINGS))
    if is_thing and (is_text or is_whole):
        return "subject"
    if not _LISTS.TRIALS.isdisjoint(names):
        return "trial"
    if is_text or is_id:
        return "subject"
    # Two places may each have a door, so only an announcement reaches from one to the other.
    return "trial" if path[0] == "spatial" else "reading"
