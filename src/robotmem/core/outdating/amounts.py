"""The numbers and times that a clause gives as its value, and whether two such values differ."""

from collections.abc import Sequence

from robotmem.core.outdating import chinese, english
from robotmem.core.outdating.states import STATES
from robotmem.core.outdating.words import Word, first, is_glue, role_at
from robotmem.core.sameness.phrases import words as listed
from robotmem.core.sameness.units import QUANTITIES

_MEASURED = english.AMOUNTS | QUANTITIES
_SCHEDULING = english.SINGLE_VERBS | english.LIGHT_VERBS
_MEASURES = [
    listed("s ms min h day week month year"),
    listed("mm cm m km μm inch ft"),
    listed("g kg mg lb 斤 吨"),
    listed("L mL"),
    listed("N kN"),
    listed("W kW mW"),
    listed("Hz kHz MHz GHz"),
    listed("KB kB MB GB TB"),
    listed("m/s mm/s cm/s km/h"),
    listed("° °C °F"),
    listed("am pm 点 分"),
    listed("$ £ € ¥ 毛 角"),
]


def amounts_in(subject: list[Word], predicate: list[Word]) -> list[Word]:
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
    return role_at(words, index + 1) != "unit" or words[index + 1].text in listed("am pm 点 号 日")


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
    is_letter = unit is not None and len(unit.text) == 1 and before.among(english.LABELLED)
    is_verb = before.among(english.LIGHT_VERBS) or (before.is_participle and index > verb)
    return (unit is not None and not is_letter) or is_verb


def one_other_amount(new: Sequence[Word], old: Sequence[Word]) -> bool:
    """With two other amounts they are two cases: "2 m at 1 m/s" and "5 m at 2 m/s"."""
    new_measures, old_measures = _measures(new), _measures(old)
    if new_measures and old_measures and not new_measures & old_measures:
        return False
    ours, theirs = _amounts(new), _amounts(old)
    if len(ours) != len(theirs):
        return not (set(ours) <= set(theirs) or set(theirs) <= set(ours))
    return sum(a != b for a, b in zip(ours, theirs, strict=True)) == 1


def _measures(value: Sequence[Word]) -> set[frozenset[str]]:
    units = [word.text for word in value if word.role == "unit"]
    return {next((m for m in _MEASURES if unit in m), frozenset([unit])) for unit in units}


def _amounts(value: Sequence[Word]) -> list[tuple[str, ...]]:
    """The numbers of each amount. 两块八 and "Friday 3 pm" are one."""
    amounts: list[tuple[str, ...]] = []
    last = None
    for word in value:
        goes_on = last is not None and word.place == last.place + 1
        if not goes_on or (last and last.role == "unit" and _starts_anew(last, word, value)):
            amounts.append(())
        if word.role != "unit":
            amounts[-1] += word.stems
        last = word
    return amounts


def _starts_anew(unit: Word, number: Word, value: Sequence[Word]) -> bool:
    """Whether `number` has a unit of another measure than the one before it: "12 N 3 s"."""
    own = [word for word in value if word.place == number.place + 1 and word.role == "unit"]
    return bool(own) and not unit.is_chinese and _measures(own) != _measures([unit])
