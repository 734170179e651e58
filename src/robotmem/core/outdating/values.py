"""Which words of a clause are its value: the part that another memory may state otherwise."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from robotmem.core.outdating.clauses import Clause, Timing
from robotmem.core.outdating.words import (
    CHANGE_VERBS,
    PREPOSITIONS,
    STATES,
    Word,
    chinese,
    english,
    first,
    is_glue,
    joined,
    role_at,
)
from robotmem.core.sameness import tokens

# Of a number, a place or a name there is one at a time. A state excludes others that pass as it
# does, and a sort ("uses the suction gripper") those of its noun. Of all else, many hold at once.
Kind: TypeAlias = Literal["number", "place", "name", "state", "sort", "other"]

_MEASURED = english.AMOUNTS | tokens.units.QUANTITIES
_LABELLED = tokens.english.LABELLED - {"version"}
_SCHEDULING = english.SINGLE_VERBS | english.LIGHT_VERBS
_ONE_OBJECT = english.SINGLE_VERBS | english.LEADING_VERBS | english.PLACING_VERBS
_IDLE_BESIDE_AMOUNT = english.IDLE_BESIDE_AMOUNT | chinese.IDLE_BESIDE_AMOUNT
_CLOCK_UNITS = ("am", "pm", "点", "号", "日")
_LONGEST_NAME = 4  # in words
_LONGEST_STATE = 4  # in Chinese characters


class Value(NamedTuple):
    kind: Kind
    # Claims with the same other words are compared only if their values fill the same slot.
    slot: str
    words: Sequence[Word]
    # Words that one of two rivals may leave out: "closed for cleaning".
    aside: Sequence[Word] = ()
    # Words that the kind says already, as "is kept" before a place.
    idle: Sequence[Word] = ()
    # If it is not that of the clause: "Ann is the night nurse".
    subject: Sequence[Word] = ()


_OTHER = Value("other", "", ())


def value_of(clause: Clause) -> Value:
    """Its amounts if it has any, and else the state, place or name that it gives."""
    subject, predicate = clause.subject, clause.predicate
    # The "from room A" of "moved from room A to room B".
    start = first(predicate, lambda word: word.text == "from")
    end = first(predicate, lambda word: word.text in ("to", "into"), start)
    former = predicate[start:end] if predicate and predicate[0].role in CHANGE_VERBS else []
    predicate = [word for word in predicate if word not in former]
    if amounts := _amounts_in(subject, predicate):
        idle = [word for word in subject + predicate if word.text in _IDLE_BESIDE_AMOUNT]
        return Value("number", "number", amounts, idle=former + idle)
    value = _said(subject, predicate, clause.timing)
    return value._replace(idle=[*former, *value.idle])


def _said(subject: list[Word], predicate: list[Word], timing: Timing) -> Value:
    start = first(predicate, lambda word: word.role not in ("is", "colon", "helper", "done"))
    copula = next((word for word in predicate[:start] if word.role in ("is", "colon")), None)
    rest = predicate[start:]
    if len(rest) > 1 and rest[0].text in english.BEFORE_PARTICIPLE and rest[1].is_participle:
        copula, rest = (rest[0] if rest[0].stems == ("get",) else copula), rest[1:]
    if not rest:
        return _OTHER
    if rest[0].role in CHANGE_VERBS:
        return _after_change(rest[0], rest[1:])
    if any(word.is_chinese for word in subject + rest):
        return _chinese_value(subject, copula, rest, passes=timing is not None)
    return _english_value(subject, copula, rest)


def _after_change(verb: Word, rest: list[Word]) -> Value:
    rest = [word for word in rest if word.role != "done"]
    start = first(rest, lambda word: not is_glue(word))
    if verb.role == "moved":
        return _place(rest[start:])
    if rest[start:] and _listed_states(rest[start:]) == len(rest) - start:
        return Value("state", "is", rest[start:])
    return _phrase("name", "is", rest[start:])


def _phrase(kind: Kind, slot: str, words: Sequence[Word], idle: Sequence[Word] = ()) -> Value:
    """A value that reaches as far as a purpose or a condition, which stay in the frame."""
    end = first(words, lambda word: word.role in ("for", "if", "time"), start=1)
    aside = words[end:] if words[end:] and words[end].text in ("since", "until") else ()
    value = [word for word in words[:end] if word.role not in ("done", "of")]
    return Value(kind, slot, value, aside, idle) if value else _OTHER


def _place(words: Sequence[Word], idle: Sequence[Word] = ()) -> Value:
    return _phrase("place", "place", words, idle)


def _listed_states(words: Sequence[Word]) -> int:
    """How many of `words`, from the first on, are known states: "awake and alert"."""
    return first(words, lambda word: (word.text not in STATES or word.after) and word.role != "and")


def _amounts_in(subject: list[Word], predicate: list[Word]) -> list[Word]:
    """The numbers and times that are the value, with their units."""
    words, verb = subject + predicate, len(subject)
    if not any(word.role in ("number", "time") for word in words):
        return []
    end = first(words, lambda word: word.role == "if" and not word.is_chinese, start=verb + 1)
    if end < len(words) and words[end].text in ("after", "when", "once", "if"):
        # "Expires after 20 minutes", "alert when usage exceeds 80%"
        end = end if any(word.role == "number" for word in words[:end]) else len(words)
    places = [i for i in range(end) if words[i].role == "number" and _is_amount(words, i, verb)]
    # Beside a number in the predicate, one in the subject tells which thing is meant.
    places = [i for i in places if i >= verb] or places
    times = [i for i in range(1, end) if words[i].role == "time" and (i >= verb or not predicate)]
    if places:
        # 周一早上8点 and "14 March" are one value, and "at 9 on Monday" is 9.
        times = [i for i in times if i + 1 in places or i - 1 in places or i + 1 in times]
        times = [i for i in times if words[i].text not in english.RATES]
        times = times if any(_is_clock(words, i) for i in places) else []
    elif not times or not all(map(_schedules, words[verb : times[0]])):
        return []
    elif not predicate and times[-1] < len(words) - 1:
        return []  # 张医生周一出诊 may hold for Thursdays too.
    units = [i + side for i in places for side in (-1, 1) if role_at(words, i + side) == "unit"]
    units = [i for i in units if i - 1 in places or words[i].text in "$£€¥"]
    return [words[i] for i in sorted({*places, *times, *units})]


def _is_clock(words: Sequence[Word], index: int) -> bool:
    return role_at(words, index + 1) != "unit" or words[index + 1].text in _CLOCK_UNITS


def _schedules(word: Word) -> bool:
    """Whether a time after this word is the only one: "is due on", but not "is closed on"."""
    if word.role != "word":
        return is_glue(word)
    if word.text in STATES and word.text != "due":
        return False
    return word.among(_SCHEDULING) or (word.is_participle and not word.among(english.MANY_VERBS))


def _is_amount(words: Sequence[Word], index: int, verb: int) -> bool:
    """Whether this number says how much, and not which: "5 kg", but not "arm 5"."""
    before = words[index - 1] if index else None
    unit = words[index + 1] if role_at(words, index + 1) == "unit" else None
    following = index + 1 + (unit is not None)
    in_subject = index < verb < len(words)
    if before and (before.text == "第" or (before.among(english.OCCASIONS) and not unit)):
        return False
    if unit and unit.text in chinese.NAMING_COUNTERS:
        in_place = any(word.role in ("at", "moved", "sending") for word in words[:index])
        return not (in_place or in_subject or index == 0 or role_at(words, following) == "word")
    if in_subject:
        if words[verb].is_chinese and words[verb].role not in ("is", "at", "using"):
            return bool(unit and before)
        # "12 N holds the cup" gives an amount, and "the 5 kg box is here" names a box.
        names_thing = following < verb and not any(w.among(_MEASURED) for w in words[:verb])
        return unit is not None and not names_thing and (before is None or before.role == "word")
    if before is None:
        return unit is not None and not unit.is_chinese and unit.text not in ("year", "month")
    may_name = before.role == "word" and not unit and index != verb + 1
    if may_name and any(word.role == "number" for word in words[index + 2 :]):
        return False  # "battery 2 at 80%"
    if before.role != "word" or before.among(_MEASURED) or before.is_chinese or index == verb + 1:
        return role_at(words, following) != "colon"
    is_letter = unit is not None and len(unit.text) == 1 and before.among(_LABELLED)
    is_verb = before.among(english.LIGHT_VERBS) or (before.is_participle and index > verb)
    return (unit is not None and not is_letter) or is_verb


def _english_value(subject: list[Word], copula: Word | None, rest: list[Word]) -> Value:
    """`rest` is what follows the copula, or else the verb and what follows it."""
    opening = rest[0]
    if subject and (subject[0].after == "a" or subject[0].text in ("if", "when")):
        return _OTHER
    if opening.role == "leading" and _is_name(subject):
        return Value("name", "is", subject, subject=rest)
    if subject and (value := _english_state(rest, copula) or _english_place(rest, copula)):
        return value
    is_verb = opening.is_participle or opening.text.endswith("ing")
    if len(rest) == 1 and opening.is_participle and subject:
        return _complement(subject, copula, rest) if copula else Value("state", "is", rest)
    if copula and not (is_verb and len(rest) > 1 and not _head(subject).among(english.ATTRIBUTES)):
        return _complement(subject, copula, rest) if subject else _OTHER
    if opening.role != "word" or len(rest) == 1:
        return _OTHER
    if copula and opening.is_participle and rest[1].role == "word" and len(rest) <= 3:
        if _is_name(rest[1:]):  # "is codenamed Juniper"
            return Value("name", "is", rest[1:])
        if _listed_states(rest[1:]) == len(rest) - 1:  # "is painted green"
            return Value("state", "is", rest[1:], idle=[opening])
    if rest[1].role in ("at", "link", "for"):
        return _after_preposition(subject, opening, rest[1], rest[2:], bool(copula))
    return _object(subject, opening, rest[1:])


def _english_state(rest: list[Word], copula: Word | None) -> Value | None:
    end = _listed_states(rest)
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


def _english_place(rest: list[Word], copula: Word | None) -> Value | None:
    start = int(rest[0].text in ("up", "down", "out", "over") and role_at(rest, 1) == "at")
    opening, value = rest[start], _place(rest[start + 1 :], rest[:start])
    if opening.text in english.PLACES:
        return _place(rest)
    if opening.text in ("with", "by") and copula:
        return _phrase("name", "is", rest[1:])
    if opening.role != "at" or not value.words:
        return None
    noun = value.words[-1]
    if noun.text in english.CONDITIONS:  # "in maintenance mode"
        return Value("state", "is", value.words[:-1] or [noun], idle=[noun])
    if noun.among(english.NO_PLACES):
        return _OTHER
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
    if (
        is_post
        and _is_name(subject)
        and rest[0].after != "a"
        and not head.among(english.ATTRIBUTES)
    ):
        is_single = not _is_several(noun, rest) and not all(word.capital for word in rest)
        return Value("name", "is", subject, subject=rest) if is_single else _OTHER
    value = _phrase("name", "is", rest)
    words = value.words
    if not words or _is_several(head, subject) or len(words) > _LONGEST_NAME:
        return _OTHER
    if head.text in ("location", "position", "place", "spot"):
        return _place(rest, [head])
    if head.among(english.ATTRIBUTES) or copula.text in english.NAMING:
        return value
    if words[0].role != "word" or role_at(rest, 1) in (*PREPOSITIONS, "of"):
        return _OTHER  # "is from Peru", "is afraid of dogs"
    if copula.role == "colon" and (len(subject) == 1 or _is_name(subject)):
        return _OTHER  # a speaker, or a heading
    if words[0].after == "a":
        return value._replace(kind="sort")
    if _is_lasting(words[-1]):
        return _OTHER
    is_name = words[-1].capital or words[0].after or not words[-1].text.replace("-", "").isalpha()
    if _is_name(subject) and (is_name or len(words) > 1):
        return _OTHER
    return value if is_name else value._replace(kind="state")


def _is_lasting(word: Word) -> bool:
    """Whether it is a quality such as "heavy" or "Italian", which holds beside any state."""
    endings = english.NATIONAL_ENDS if word.capital else english.ADJECTIVE_ENDS
    has_ending = len(word.text) > 5 and word.text.endswith(tuple(endings))
    return has_ending or word.text in english.QUALITIES


def _after_preposition(
    subject: list[Word], verb: Word, preposition: Word, rest: list[Word], is_passive: bool
) -> Value:
    is_place = preposition.role == "at" and not (is_passive and preposition.text == "by_the")
    if not subject and verb.after != "we":
        return _OTHER  # an order
    if preposition.role == "at" and verb.among(english.PLACING_VERBS):
        return _place(rest, [verb] if subject else [])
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
        return _OTHER
    slot = "is" if preposition.text.startswith("by") else preposition.text
    return _place(rest) if is_place else _phrase("name", slot, rest)


def _object(subject: list[Word], verb: Word, rest: list[Word]) -> Value:
    at = first(rest, lambda word: word.role == "at")
    if verb.among(english.KEEPING_VERBS) and not verb.is_participle and at < len(rest) - 1:
        # "We keep the key in the safe" is about the key.
        return _place(rest[at + 1 :], [verb])._replace(subject=subject + rest[:at])
    if verb.among(english.LEADING_VERBS) and _is_name(subject) and rest[0].after != "a":
        is_duty = rest[0].after or len(rest) > 1 or not verb.among(english.MANY_VERBS)
        if is_duty and not _is_name(rest):
            return Value("name", "is", subject, subject=rest)
    if verb.among(english.USING_VERBS):
        purpose = first(rest, lambda word: word.role == "for")
        if purpose < len(rest):
            return _phrase("name", "is", rest, [verb])._replace(
                subject=subject + rest[purpose + 1 :]
            )
        return _phrase("sort", "is", rest, [verb]) if subject else _OTHER
    if verb.among(english.SINGLE_VERBS | {"run"}) and subject:
        return _phrase("name" if rest[-1].capital else "sort", "object", rest)
    # "We buy our flour from Millers"
    link = len(rest) - first(rest[::-1], lambda word: word.role in ("at", "link"))
    source = rest[link:]
    is_ours = verb.after == "we" and not verb.among(english.MANY_VERBS)
    if link > 1 and source and source[0].capital and (is_ours or verb.among(english.TRADING_VERBS)):
        return Value("name", rest[link - 1].text, source, subject=subject + rest[: link - 1])
    return _OTHER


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


def _chinese_value(
    subject: list[Word], copula: Word | None, rest: list[Word], passes: bool
) -> Value:
    """`passes` says that the clause has 还, 已 or the like, as one with a state has."""
    name = joined(subject)
    if not name:
        return _OTHER
    if not (copula and copula.text in chinese.NAMING) and (
        state := _chinese_state(rest, copula, passes)
    ):
        has_aspect = len(subject) > 3 and joined(subject[-2:]) in chinese.ASPECTS
        return state._replace(aside=subject[-2:]) if has_aspect else state
    if (
        name.endswith(tuple(chinese.SEVERAL))
        and not name.endswith(("男朋友", "女朋友"))
        and "最" not in name
    ):
        return _OTHER
    if (where := _chinese_place(rest)) is not None:
        return where
    if rest[0].text in ("由", "归", "从") and len(rest) > 2:
        duty = 1 if len(rest[-1].text) > 1 or rest[-1].text == "管" else 2
        return _phrase("name", "is", rest[1:-duty])
    if rest[0].role == "leading" and len(name) <= 3:
        return Value("name", "is", subject, subject=rest[1:])
    is_described = any(word.role == "of" or word.after for word in subject) or len(name) > 3
    if rest[0].role == "using":
        return _phrase("name" if is_described else "sort", "is", rest[1:])
    if not copula or rest[0].after == "a" or rest[-1].role == "of":
        return _OTHER
    if name.endswith(("位置", "地点", "地方")):
        return _place(rest, subject[-2:])
    said = joined(rest)
    if any(word.role in ("can", "many", "helper") for word in rest):
        return _OTHER
    posts = tuple(chinese.POSTS)
    if said.endswith(posts) and len(said) > 3 and not name.endswith(posts):
        return Value("name", "is", subject, subject=rest)  # 孙老师是我们的班主任
    is_single = name[-1] in chinese.ATTRIBUTES or copula.text in chinese.NAMING
    # 我家的猫是橘猫 describes the cat, and names none.
    if not is_single and said[-1] == name[-1]:
        return _OTHER
    return _phrase("name", "is", rest) if is_single or is_described else _OTHER


def _chinese_state(rest: list[Word], copula: Word | None, passes: bool) -> Value | None:
    idle = [word for word in rest if word.role in ("done", "of") or word.text == "中"]
    words = [word for word in rest if word not in idle]
    if len(words) == 2 and words[0].text == "在" and _listed_states(words[1:]):  # 在充电
        words = words[1:]
    is_listed = _listed_states(words) == len(words)
    is_short = len(joined(words)) <= _LONGEST_STATE and all(w.role == "word" for w in words)
    passes = passes or (copula is not None and copula.text == "处于")
    return (
        Value("state", "is", words, idle=idle)
        if words and (is_listed or (passes and is_short))
        else None
    )


def _chinese_place(rest: list[Word]) -> Value | None:
    start = first(rest, lambda word: word.role != "placing")
    role, is_put = role_at(rest, start), start > 0
    has_preposition = role in ("at", "sending") or (is_put and role == "link")
    if not (has_preposition or is_put):
        return None
    words = [word for word in rest[start + has_preposition :] if word.role != "done"]
    doings = (n for n in (2, 1) if len(words) > n and joined(words[-n:]) in chinese.DOINGS)
    words = words[: len(words) - next(doings, 0)]
    text = joined(words)
    if (
        not text
        or text.endswith(tuple(chinese.NO_PLACES))
        or any(w.role in ("many", "can") for w in words)
    ):
        return _OTHER
    if text[-1] in chinese.PLACE_ENDS or (is_put and has_preposition) or rest[0].text == "住":
        return _place(words)
    # 在地毯上打滑 and 在学日语 tell what is done.
    is_doing = text[0] in chinese.ACTIVITIES or not chinese.SIDES.isdisjoint(
        text[2:-2] or text[1:-2]
    )
    return _OTHER if is_doing or not has_preposition else _place(words)
