"""Where the subject of a clause ends. With no tagger, the surest sign of a verb wins."""

from collections.abc import Sequence

from robotmem.core.outdating import english
from robotmem.core.outdating.states import STATES
from robotmem.core.outdating.words import CHANGE_VERBS, CHANGES, PREPOSITIONS, Word, first

_FINITE = ("is", "helper", "can", "no longer", "formerly", "leading", *CHANGE_VERBS)
_KNOWN = (
    english.LIGHT_VERBS
    | english.PLACING_VERBS
    | english.SINGLE_VERBS
    | english.USING_VERBS
    | english.LEADING_VERBS
    | english.MANY_VERBS
)
# Roles and words.
_CHINESE_SIGNS = (
    CHANGES,
    ("is", "colon"),
    ("helper", "can", "at", "using", "leading", "many", "still", "already", "由", "归", "从"),
    ("sending", "住", "保存", "存放", "放", "搁"),
)


def verb_of(clause: Sequence[Word]) -> int:
    """The place of the main verb in `clause`, or its length if none is found."""
    return _chinese(clause) if any(word.is_chinese for word in clause) else _english(clause)


def _english(clause: Sequence[Word]) -> int:
    end = len(clause)
    # The verb of a condition is not the main one.
    reach = first(clause, lambda word: word.role == "if", start=1)
    finite = first(clause[:reach], lambda word: word.role in _FINITE and word.after in (None, "we"))
    has_object = end > 1 and clause[1].after in ("the", "a")
    if clause[0].role == "word" and (clause[0].after == "we" or has_object):
        return 0
    if finite < reach:
        return finite - (finite > 0 and clause[finite - 1].text == "now")
    if (colon := first(clause, lambda word: word.role == "colon", start=1)) < reach:
        return colon
    for is_verb in (_is_known_verb, _looks_like_verb):
        for index in range(reach):
            if clause[index].role == "word" and not clause[index].after and is_verb(clause, index):
                return index
    if clause[0].text in english.ORDERS:
        return 0
    if (at := first(clause, lambda word: word.role == "at", start=1)) < reach:
        return at
    ends_in_state = reach == end > 1 and clause[-1].text in STATES and not clause[-1].after
    return end - 1 if ends_in_state else end


def _is_known_verb(clause: Sequence[Word], index: int) -> bool:
    word = clause[index]
    if not word.among(_KNOWN) or word.text.endswith("ing") or index == len(clause) - 1:
        return False
    following = clause[index + 1]
    if following.role == "of" or (following.text in _KNOWN and word.text.endswith("s")):
        return False  # "rehearsals happen"
    if index == 0:
        return word.text in ("use", "keep", "store", "set") or bool(following.after)
    before = clause[index - 1]
    if word.is_participle and any(_is_known_verb(clause, i) for i in range(index + 1, len(clause))):
        return False
    agrees = word.text not in _KNOWN or before.text.endswith("s") or before.role != "word"
    return agrees and before.role not in (*PREPOSITIONS, "of")


def _looks_like_verb(clause: Sequence[Word], index: int) -> bool:
    word, later = clause[index], clause[index + 1 :]
    if word.is_participle:
        return index > 0 or bool(later and (later[0].after or later[0].role != "word"))
    third_person = word.text.endswith("s") and not word.text.endswith(("ss", "us", "is"))
    follows_noun = index > 0 and clause[index - 1].role in ("word", "number", "unit", "now")
    return third_person and follows_noun and bool(later) and not word.capital


def _chinese(clause: Sequence[Word]) -> int:
    end = len(clause)
    if clause[0].role in CHANGES or (
        clause[0].after == "we" and clause[0].role not in ("word", "of")
    ):
        return 0
    for signs in _CHINESE_SIGNS:
        found = next((i for i in range(1, end) if {*clause[i][:2]}.intersection(signs)), end)
        if found < end:
            while found > 1 and clause[found - 1].role in ("still", "already", "placing", "helper"):
                found -= 1
            return found
    # Without a verb, a state ends the sentence: 电梯故障, 发电机运行中, 机床运行正常.
    last = end - first(clause[::-1], lambda w: w.role not in ("done", "of") and w.text != "中")
    if last < 2 or clause[last - 1].text not in STATES:
        return end
    before = clause[last - 2].text
    is_pair = before in STATES and (len(before) > 1 or clause[last - 1].text == "好")
    return last - 2 if last > 2 and is_pair else last - 1
