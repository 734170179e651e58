"""The value of an English clause that has no amount."""

from collections.abc import Sequence

from robotmem.core.outdating import english
from robotmem.core.outdating.values import OTHER, Value, listed_states, phrase, place
from robotmem.core.outdating.words import PREPOSITIONS, Word, first, role_at
from robotmem.core.sameness.units import QUANTITIES

ATTRIBUTES = english.ATTRIBUTES | QUANTITIES
_ONE_OBJECT = english.SINGLE_VERBS | english.LEADING_VERBS | english.PLACING_VERBS
_LONGEST_NAME = 4


def english_value(subject: list[Word], copula: Word | None, rest: list[Word]) -> Value:
    """`rest` is what follows the copula, or else the verb and what follows it."""
    opening = rest[0]
    if subject and (subject[0].after == "a" or subject[0].text in ("if", "when")):
        return OTHER
    if opening.role == "leading" and _is_name(subject):
        return Value("name", "is", subject, subject=rest)
    if subject and (value := _state(rest, copula) or _whereabouts(rest, copula)):
        return value
    is_verb = opening.is_participle or opening.text.endswith("ing")
    if len(rest) == 1 and opening.is_participle and subject:
        return _complement(subject, copula, rest) if copula else Value("state", "is", rest)
    if copula and not (is_verb and len(rest) > 1 and not _head(subject).among(ATTRIBUTES)):
        return _complement(subject, copula, rest) if subject else OTHER
    if opening.role != "word" or len(rest) == 1:
        return OTHER
    if copula and opening.is_participle and rest[1].role == "word" and len(rest) <= 3:
        if _is_name(rest[1:]):  # "is codenamed Juniper"
            return Value("name", "is", rest[1:])
        if listed_states(rest[1:]) == len(rest) - 1:  # "is painted green"
            return Value("state", "is", rest[1:], idle=[opening])
    if rest[1].role in ("at", "link", "for"):
        return _after_preposition(subject, opening, rest[1], rest[2:], bool(copula))
    return _object(subject, opening, rest[1:])


def _state(rest: list[Word], copula: Word | None) -> Value | None:
    end = listed_states(rest)
    if not end:
        return None
    if end == len(rest):
        return Value("state", "is", rest)
    last, following = rest[end - 1], rest[end]
    if following.role == "if" or last.role == "and":
        return Value("state", "is", rest[:end], rest[end:] if last.role == "and" else ())
    if last.role != "word" or not (copula or last.is_participle):
        return None  # "on the shelf", "works for"
    if following.role == "for" or following.text in english.DEGREES:
        return Value("state", "is", rest[:end], rest[end:])
    # "Is open on Sundays", but not "is parked in", "is shipped to" or "is green tea".
    is_verb = last.is_participle or last.text.endswith("ing") or last.text in ("up", "down", "out")
    is_dated = any(word.role == "time" for word in rest)
    is_bound = following.role in ("at", "link") and (is_dated or not is_verb)
    return Value("state", "is", rest[:end]) if is_bound else None


def _whereabouts(rest: list[Word], copula: Word | None) -> Value | None:
    start = int(rest[0].text in ("up", "down", "out", "over") and role_at(rest, 1) == "at")
    opening, value = rest[start], place(rest[start + 1 :], rest[:start])
    if opening.text in english.PLACES:
        return place(rest)
    if opening.text in ("with", "by") and copula:
        return phrase("name", "is", rest[1:])
    if opening.role != "at" or not value.words:
        return None
    noun = value.words[-1]
    if noun.text in english.CONDITIONS:  # "in maintenance mode"
        return Value("state", "is", value.words[:-1] or [noun], idle=[noun])
    if noun.among(english.NO_PLACES):
        return OTHER
    if (
        len(value.words) == 1
        and not (noun.after or noun.capital)
        and noun.text in english.IN_STATES
    ):
        return Value("state", "is", value.words)
    return value


def _complement(subject: list[Word], copula: Word, rest: list[Word]) -> Value:
    """What follows "is" or a colon."""
    head, noun = _head(subject), _head(rest)
    is_post = any(word.after in ("the", "whose") for word in rest[:3]) or noun.among(english.POSTS)
    if is_post and _is_name(subject) and rest[0].after != "a" and not head.among(ATTRIBUTES):
        is_single = not _is_several(noun, rest) and not all(word.capital for word in rest)
        return Value("name", "is", subject, subject=rest) if is_single else OTHER
    value = phrase("name", "is", rest)
    words = value.words
    if not words or _is_several(head, subject) or len(words) > _LONGEST_NAME:
        return OTHER
    if head.text in ("location", "position", "place", "spot"):
        return place(rest, [head])
    if head.among(ATTRIBUTES) or copula.text in english.NAMING:
        return value
    if words[0].role != "word" or role_at(rest, 1) in (*PREPOSITIONS, "of"):
        return OTHER  # "is from Peru", "is afraid of dogs"
    if copula.role == "colon" and (len(subject) == 1 or _is_name(subject)):
        return OTHER  # a speaker, or a heading
    if words[0].after == "a":
        return value._replace(kind="sort")
    if is_lasting(words[-1]):
        return OTHER
    is_name = words[-1].capital or words[0].after or not words[-1].text.replace("-", "").isalpha()
    if _is_name(subject) and (is_name or len(words) > 1):
        return OTHER
    return value if is_name else value._replace(kind="state")


def is_lasting(word: Word) -> bool:
    """Whether it is a quality such as "heavy" or "Italian", which holds beside any state."""
    endings = english.NATIONAL_ENDS if word.capital else english.ADJECTIVE_ENDS
    return word.text in english.QUALITIES or (len(word.text) > 5 and word.text.endswith(endings))


def _after_preposition(
    subject: list[Word], verb: Word, preposition: Word, rest: list[Word], is_passive: bool
) -> Value:
    is_place = preposition.role == "at" and not (is_passive and preposition.text == "by_the")
    if not subject and verb.after != "we":
        return OTHER  # an order
    if preposition.role == "at" and verb.among(english.PLACING_VERBS):
        return place(rest, [verb] if subject else [])
    if preposition.text == "with":
        is_single = verb.among(english.WITH_ONE)
    elif preposition.text == "for":
        is_single = verb.among(english.WITH_ONE | {"work", "play"}) and _is_name(rest)
    elif preposition.text.startswith("by"):
        is_single = verb.among(_ONE_OBJECT) or not verb.among(english.MANY_VERBS)
    elif is_passive and verb.is_participle:
        is_single = not verb.among(english.MANY_VERBS) and verb.text != "trained"
    else:
        # "Works at the mill" is a job, and "works in fog" one of several conditions.
        is_single = verb.among(_ONE_OBJECT) and (verb.stems, preposition.text) != (("work",), "in")
    if not is_single or role_at(rest, 0) == "time":
        return OTHER
    slot = "is" if preposition.text.startswith("by") else preposition.text
    return place(rest) if is_place else phrase("name", slot, rest)


def _object(subject: list[Word], verb: Word, rest: list[Word]) -> Value:
    at = first(rest, lambda word: word.role == "at")
    if verb.among(english.KEEPING_VERBS) and not verb.is_participle and at < len(rest) - 1:
        # "We keep the key in the safe" is about the key.
        return place(rest[at + 1 :], [verb])._replace(subject=subject + rest[:at])
    if verb.among(english.LEADING_VERBS) and _is_name(subject) and rest[0].after != "a":
        is_duty = rest[0].after or len(rest) > 1 or not verb.among(english.MANY_VERBS)
        if is_duty and not _is_name(rest):
            return Value("name", "is", subject, subject=rest)
    if verb.among(english.USING_VERBS):
        purpose = first(rest, lambda word: word.role == "for")
        if purpose < len(rest):
            return phrase("name", "is", rest, [verb])._replace(
                subject=subject + rest[purpose + 1 :]
            )
        return phrase("sort", "is", rest, [verb]) if subject else OTHER
    if verb.among(english.SINGLE_VERBS | {"run"}) and subject:
        return phrase("name" if rest[-1].capital else "sort", "object", rest)
    # "We buy our flour from Millers"
    link = len(rest) - first(rest[::-1], lambda word: word.role in ("at", "link"))
    source = rest[link:]
    is_ours = verb.after == "we" and not verb.among(english.MANY_VERBS)
    if link > 1 and source and source[0].capital and (is_ours or verb.among(english.TRADING_VERBS)):
        return Value("name", rest[link - 1].text, source, subject=subject + rest[: link - 1])
    return OTHER


def _head(words: Sequence[Word]) -> Word:
    """The noun that the others describe."""
    if not words:
        return Word("", "idle", ("",))
    return words[first(words, lambda word: word.role in ("of", *PREPOSITIONS), start=1) - 1]


def _is_name(words: Sequence[Word]) -> bool:
    return 0 < len(words) <= 3 and all(word.capital and not word.after for word in words)


def _is_several(head: Word, words: Sequence[Word]) -> bool:
    is_chosen = any(
        word.text in ("best", "main", "current", "favourite", "favorite") for word in words
    )
    return head.among(english.SEVERAL) and not is_chosen
