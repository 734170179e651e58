"""The value of a Chinese clause that has no amount."""

from robotmem.core.outdating import chinese
from robotmem.core.outdating.values import OTHER, Value, listed_states, phrase, place
from robotmem.core.outdating.words import Word, first, joined, role_at

_LONGEST_STATE = 4


def chinese_value(
    subject: list[Word], copula: Word | None, rest: list[Word], passes: bool
) -> Value:
    """`passes` says that the clause has 还, 已 or the like, as one with a state has."""
    name = joined(subject)
    if not name:
        return OTHER
    if not (copula and copula.text in chinese.NAMING) and (state := _state(rest, copula, passes)):
        has_aspect = len(subject) > 3 and joined(subject[-2:]) in chinese.ASPECTS
        return state._replace(aside=subject[-2:]) if has_aspect else state
    if (
        name.endswith(chinese.SEVERAL)
        and not name.endswith(("男朋友", "女朋友"))
        and "最" not in name
    ):
        return OTHER
    if (where := _place(rest)) is not None:
        return where
    if rest[0].text in ("由", "归", "从") and len(rest) > 2:
        duty = 1 if len(rest[-1].text) > 1 or rest[-1].text == "管" else 2
        return phrase("name", "is", rest[1:-duty])
    if rest[0].role == "leading" and len(name) <= 3:
        return Value("name", "is", subject, subject=rest[1:])
    is_described = any(word.role == "of" or word.after for word in subject) or len(name) > 3
    if rest[0].role == "using":
        return phrase("name" if is_described else "sort", "is", rest[1:])
    if not copula or rest[0].after == "a" or rest[-1].role == "of":
        return OTHER
    if name.endswith(("位置", "地点", "地方")):
        return place(rest, subject[-2:])
    said = joined(rest)
    if any(word.role in ("can", "many", "helper") for word in rest):
        return OTHER
    if said.endswith(chinese.POSTS) and len(said) > 3 and not name.endswith(chinese.POSTS):
        return Value("name", "is", subject, subject=rest)  # 孙老师是我们的班主任
    is_single = name[-1] in chinese.ATTRIBUTES or copula.text in chinese.NAMING
    # 我家的猫是橘猫 describes the cat, and names none.
    if not is_single and said[-1] == name[-1]:
        return OTHER
    return phrase("name", "is", rest) if is_single or is_described else OTHER


def _state(rest: list[Word], copula: Word | None, passes: bool) -> Value | None:
    idle = [word for word in rest if word.role in ("done", "of") or word.text == "中"]
    words = [word for word in rest if word not in idle]
    if len(words) == 2 and words[0].text == "在" and listed_states(words[1:]):  # 在充电
        words = words[1:]
    is_listed = listed_states(words) == len(words)
    is_short = len(joined(words)) <= _LONGEST_STATE and all(w.role == "word" for w in words)
    passes = passes or (copula is not None and copula.text == "处于")
    return (
        Value("state", "is", words, idle=idle)
        if words and (is_listed or (passes and is_short))
        else None
    )


def _place(rest: list[Word]) -> Value | None:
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
        or text.endswith(chinese.NO_PLACES)
        or any(w.role in ("many", "can") for w in words)
    ):
        return OTHER
    if text[-1] in chinese.PLACE_ENDS or (is_put and has_preposition) or rest[0].text == "住":
        return place(words)
    # 在地毯上打滑 and 在学日语 tell what is done.
    is_doing = text[0] in chinese.ACTIVITIES or not chinese.SIDES.isdisjoint(
        text[2:-2] or text[1:-2]
    )
    return OTHER if is_doing or not has_preposition else place(words)
