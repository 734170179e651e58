"""When a later text outdates an earlier one, in English and Chinese.

A text is read as a claim with one value. Two claims are rivals if all but that value is the same,
or if one announces a change to what the other says. A missing rule costs an order, never a memory.
"""

from collections.abc import Sequence
from functools import cache
from itertools import takewhile

from robotmem.core.outdating.claims import Claim, Filed, claim_of, filed, stems_of
from robotmem.core.outdating.words import (
    STATES,
    Word,
    alike,
    chinese,
    english,
    first,
    joined,
    opposed,
    split,
)

__all__ = ["Claim", "Filed", "claim_of", "filed", "names_only", "outdates"]

_HANDING = english.HANDING | chinese.HANDING
_MEASURES = english.mapping("MEASURES")
_LONGEST_LOOSE = 22
_SHORTEST_THING, _LONGEST_STATE = 3, 4  # in Chinese characters


def outdates(later: Claim, earlier: Claim) -> bool:
    """Whether the two claims cannot both be current."""
    if later == earlier:
        return False
    if (later.frame, later.slot) == (earlier.frame, earlier.slot):
        asides_agree = not (later.aside and earlier.aside) or later.aside == earlier.aside
        if (asides_agree or later.change or later.kind == "place") and _differ_once(later, earlier):
            return True
    return bool(later.change or earlier.change) and _is_announced(later, earlier)


def _differ_once(later: Claim, earlier: Claim) -> bool:
    """Whether they differ in the value or in a denial. "Not in A" and "in B" agree."""
    if later.denied == earlier.denied:
        return not later.denied and _excludes(later, earlier)
    # Frames have no order, but "A blocks B" is not "B blocks A".
    if later.subject and earlier.subject and later.subject.isdisjoint(earlier.subject):
        return False
    if later.kind == earlier.kind == "state":
        return any(alike(new.text, old.text) for new in later.value for old in earlier.value)
    return stems_of(later.value) == stems_of(earlier.value)


def _excludes(later: Claim, earlier: Claim) -> bool:
    kinds = {later.kind, earlier.kind}
    if kinds == {"number"}:
        return _one_other_amount(later.value, earlier.value)
    if kinds == {"state"} and any(
        opposed(a.text, b.text) for a in later.value for b in earlier.value
    ):
        return True
    new, old = stems_of(later.value), stems_of(earlier.value)
    # "In the kitchen drawer" only adds to "in the kitchen".
    if new <= old or old <= new:
        return False
    if kinds == {"state"}:
        return _has_passed(later, earlier)
    if kinds in ({"place"}, {"name"}):
        return True
    if kinds <= {"name", "sort"}:
        is_choice = "prefer" in later.frame and len(later.value) == len(earlier.value)
        same_noun = later.value[-1].stems == earlier.value[-1].stems
        are_names = (
            later.kind == earlier.kind and later.value[-1].capital and earlier.value[-1].capital
        )
        return (
            same_noun
            or is_choice
            or (are_names and later.value[0].after == "a")
            or later.change is not None
        )
    return kinds == {"name", "state"} and later.is_attribute


def _one_other_amount(new: Sequence[Word], old: Sequence[Word]) -> bool:
    """With two other amounts they are two cases: "2 m at 1 m/s" and "5 m at 2 m/s"."""
    new_measures, old_measures = _measures(new), _measures(old)
    if new_measures and old_measures and not new_measures & old_measures:
        return False
    ours, theirs = _amounts(new), _amounts(old)
    if len(ours) != len(theirs):
        return not (set(ours) <= set(theirs) or set(theirs) <= set(ours))
    return sum(a != b for a, b in zip(ours, theirs, strict=True)) == 1


def _measures(value: Sequence[Word]) -> set[str]:
    return {_MEASURES.get(word.text, word.text) for word in value if word.role == "unit"}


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


def _has_passed(later: Claim, earlier: Claim) -> bool:
    """Of two states that are not listed as opposites. A robot can be charging and online."""
    values = [[word.text for word in claim.value] for claim in (later, earlier)]
    listed = [all(text in STATES or text == "and" for text in value) for value in values]
    if all(listed) or any(
        opposed(text, "pink") or text == "pink" for each in values for text in each
    ):
        return False
    if earlier.timing != "still" and any(
        text in english.QUALITIES for each in values for text in each
    ):
        return False
    # 已签字 and 已盖章, or "sealed" and "labelled", are two things that were done.
    if later.timing == earlier.timing == "already":
        return False
    are_done = later.value[-1].is_participle and earlier.value[-1].is_participle
    return not are_done or later.change is not None or earlier.timing == "still"


def _is_announced(later: Claim, earlier: Claim) -> bool:
    """Whether one of them announces a change to what the other says, in other words."""
    if later.topic not in earlier.mentions or earlier.topic not in later.mentions:
        return False
    told, plain = (later, earlier) if later.change else (earlier, later)
    if told.change and told.change.role in ("already", "done"):
        return told is later and _is_next_state(later, earlier)
    # "The dock's cable moved" is not about the dock, nor "the dock moved" about dock 2.
    if told.subject - {*plain.wording} - _general() or _has_label(plain.subject - {*told.wording}):
        return False
    if later.conditions and later.conditions != earlier.conditions:
        return False
    if later.kind == earlier.kind and later.kind in ("number", "place", "state"):
        says_more = later.kind != "place" and told.frame - plain.frame - _general()
        same_case = later.conditions == earlier.conditions
        return same_case and not says_more and _differ_once(later, earlier)
    return told is later and _replaces(later, earlier)


def _replaces(later: Claim, earlier: Claim) -> bool:
    """Whether `later` takes up something that `earlier` says of their subject."""
    if max(len(later.wording), len(earlier.wording)) > _LONGEST_LOOSE:
        return False  # Long texts share a word by chance.
    if earlier.has_verb:
        subject = later.subject & earlier.subject
    else:
        subject = later.subject & {*_common_opening(later, earlier)}
    shared = ({*later.wording} & {*earlier.wording}) - subject - _general()
    if later.denied or earlier.denied:
        return later.denied != earlier.denied and bool(shared)
    assert later.change
    if later.change.role == "now" and {*earlier.wording} <= {*later.wording}:
        return False
    if shared:
        return earlier.kind == "other" or stems_of(later.value) != stems_of(earlier.value)
    is_handed = later.change.role == "took over" or later.change.text in _HANDING
    if later.kind == earlier.kind == "name" and (is_handed or later.subject & _general()):
        return _excludes(later, earlier)
    # 门禁刷卡进, then 门禁改成人脸识别: no verb tells where the earlier's subject ends.
    is_whole = not earlier.has_verb and earlier.kind == "other" and len(later.subject) > 3
    return is_whole and later.change.text in chinese.REPLACING


def _is_next_state(later: Claim, earlier: Claim) -> bool:
    """急停按钮按下, then 急停按钮已复位: one thing, and a short word on how it is."""
    thing = len(_common_opening(later, earlier))
    rests = [len(claim.wording) - thing for claim in (later, earlier)]
    is_short = thing >= _SHORTEST_THING and all(0 < rest <= _LONGEST_STATE for rest in rests)
    is_plain = earlier.kind == "other" and not earlier.has_verb and earlier.timing != "already"
    is_state = later.kind in ("state", "other") and later.denied == earlier.denied
    return is_short and is_plain and is_state and not _has_label({*later.wording[thing:]})


def _common_opening(a: Claim, b: Claim) -> list[str]:
    pairs = zip(a.wording, b.wording, strict=False)
    return [stem for stem, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]


def _has_label(stems: frozenset[str] | set[str]) -> bool:
    return any(stem.isascii() and (len(stem) == 1 or not stem.isalpha()) for stem in stems)


def names_only(query: str, earlier: Claim, later: Claim) -> bool:
    """Whether `query` names a value that `earlier` has and `later` has not.

    "Is the door open?" names none: it asks for the door's state, whichever that is.
    """
    asked = split(query)
    is_question = any(word.role == "asks" for word in asked) or any(
        word.role in ("is", "helper", "can") for word in asked[:1]
    )
    if earlier.denied and not later.denied:
        return not is_question and any(word.role in ("not", "un") for word in asked)
    if earlier.kind == "state":
        own = {word.text for word in earlier.value} - {word.text for word in later.value}
        return not is_question and any(word.text in own for word in asked)
    # "Which room" and 什么手机 name a sort of thing.
    start = first(asked, lambda word: word.text in ("which", "what", "哪", "么", "几")) + 1
    sort = asked[start : start + (1 if joined(asked).isascii() else 3)]
    stems = stems_of(word for word in asked if word not in sort)
    if not earlier.value:
        own = {*earlier.wording} - {*later.wording}
        return not is_question and bool(own) and stems >= {*earlier.wording}
    return _names(stems, earlier, later) and not _names(stems, later, earlier)


def _names(stems: frozenset[str], claim: Claim, other: Claim) -> bool:
    value = [word for word in claim.value if word.role != "unit"]
    own = stems_of(value) - stems_of(other.value) - other.frame
    named = own & stems
    # One Chinese character of several is chance.
    return len(named) >= min(2, len(own)) > 0 or any(stem.isascii() for stem in named)


@cache
def _general() -> frozenset[str]:
    return stems_of(split(" ".join(english.entries("GENERAL") + chinese.entries("GENERAL"))))
