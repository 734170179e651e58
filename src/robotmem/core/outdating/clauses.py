"""The main clause of a text, parted into its subject and what is said of it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from robotmem.core.outdating.words import (
    CHANGE_VERBS,
    CHANGES,
    PREPOSITIONS,
    STATES,
    Word,
    chinese,
    english,
    first,
    joined,
    role_at,
)

# As one says of a state that passes.
Timing: TypeAlias = Literal["still", "already"] | None

_MOST_CLAUSES = 3
_TIMINGS = ("no longer", "ended", "now", "still", "already")
_FINITE = ("is", "helper", "can", "no longer", "formerly", "leading", *CHANGE_VERBS)
_KNOWN_VERBS = (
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


class Clause(NamedTuple):
    subject: list[Word]
    # From the verb on, as if it were not denied.
    predicate: list[Word]
    denied: bool
    timing: Timing
    # The other clauses.
    aside: list[Word]


def main_clause(words: list[Word]) -> Clause | None:
    """None unless the text says how something is, or how it has changed."""
    if role_at(words, 1) == "colon" and words[0].text in english.HEADINGS and len(words) > 3:
        words = words[2:]
    if _is_speech(words):
        return None
    words = words[: first(words, lambda word: word.role == "because", start=1)]
    roles = {word.role for word in words}
    if not words or "asks" in roles or "also" in roles or _is_step(words):
        return None
    if "event" in roles and not _lasts(words):
        return None
    announces = not roles.isdisjoint(CHANGES)
    clauses = _clauses(words)
    chosen = _announcing(clauses) if announces else clauses[0]
    if announces and _is_unreal(chosen):
        return None
    clause = _affirmed(chosen)
    if not clause or len(clauses) > _MOST_CLAUSES or clause[0].role == "link":
        return None
    verb = _verb_of(clause)
    subject, predicate = [word for word in clause[:verb] if word.role != "now"], clause[verb:]
    if not announces and ("formerly" in roles or _is_past(subject, predicate)):
        return None
    if chosen is not clauses[0] and not any(word.role == "word" for word in subject):
        subject = clauses[0][: _verb_of(clauses[0])]
    if predicate and predicate[0].role in CHANGE_VERBS:
        subject, predicate = _around_change(subject, predicate)

    denials = [word for word in chosen if word.role in ("not", "un")]
    naming = [word for word in denials if _tells_which(word, clause, verb)]
    endings = [word for word in predicate if word.role in ("no longer", "ended")]
    return Clause(
        [*(word._replace(role="word") for word in naming), *subject],
        [word for word in predicate if word.role not in _TIMINGS],
        (len(denials) - len(naming) + len(endings)) % 2 == 1,
        _timing(clause),
        [word for each in clauses if each is not chosen for word in each],
    )


def _is_speech(words: Sequence[Word]) -> bool:
    """Whether it is a line of a dialogue, which opens with a speaker and no subject."""
    colon = first(words[:3], lambda word: word.text == ":")
    if role_at(words, colon) != "colon" or colon > 2 or words[0].is_chinese:
        return False
    if colon == 2 and not (words[0].capital and words[1].capital):
        return False
    said = words[colon + 1 :]
    is_sentence = any(w.after == "we" or w.role in ("is", "stop", "because") for w in said[:-1])
    return is_sentence or len(said) > 4


def _is_step(words: Sequence[Word]) -> bool:
    """Whether it is an order such as "turn left", or a log's line such as "Moved to the sink"."""
    opening, following = words[0], words[min(1, len(words) - 1)]
    if opening.is_chinese:
        text = "把" * (opening.after == "the") + joined(words[:2])
        return text.startswith(tuple(chinese.STEPS)) and not any(
            w.role in CHANGE_VERBS for w in words
        )
    moved = first(words, lambda word: word.role == "moved")
    if moved + 1 < len(words) and words[moved + 1].text in english.DIRECTIONS:
        return True
    if opening.role == "moved":
        return following.role != "word" and opening.after is None
    if opening.role == "now":
        return len(words) > 1 and _is_step(words[1:])
    if opening.text not in english.STEP_VERBS or opening.after:
        return False
    # "Drive speed is 2 m/s" opens with a noun.
    is_noun = following.role == "word" and not following.after
    return not (is_noun and any(word.role in ("is", "colon") for word in words))


def _is_unreal(clause: Sequence[Word]) -> bool:
    """Whether its change is only possible, planned or asked about. "Can now" is a real one."""
    if len(clause) > 1 and clause[0].text in english.ASKING and clause[1].after:
        return True
    verb = first(clause, lambda word: word.role in CHANGE_VERBS)
    if not 0 < verb < len(clause):
        return False
    before = clause[:verb]
    if clause[verb].is_chinese:
        # 例会改到周五 and 计划改到周五 are about a meeting and a plan.
        is_noun = before[-1].role == "word" and (len(before[-1].text) > 1 or verb <= 2)
        is_done = role_at(clause, verb + 1) == "done" or clause[-1].role == "done"
        is_meant = joined(before).endswith(tuple(chinese.UNREAL)) and not (is_noun or is_done)
        return is_meant or any(word.text == "如果" for word in before)
    if before[-1].text == "to":  # "is going to be moved", but not "had to be moved"
        return not any(word.text == "had" for word in before)
    # With a capital, Will and May are names.
    return any(w.text in english.UNREAL and (w.role == "if" or not w.capital) for w in before)


def _lasts(words: Sequence[Word]) -> bool:
    """Whether a text in the past tense gives the state since: "was moved", "was approved"."""
    if any(word.text in english.VERDICTS for word in words[-2:]):
        return True
    return any(w.role in CHANGES and w.text not in ("again", "又", "重新") for w in words)


def _is_past(subject: Sequence[Word], predicate: Sequence[Word]) -> bool:
    """Whether it tells what happened. "Brake released" and 门关了 tell how things are."""
    words = [*subject, *predicate]
    if (done := first(words, lambda word: word.role == "done")) < len(words) - 1:
        return role_at(words, done - 1) != "placing"  # 装了监控 lasts.
    if len(predicate) < 2 or not predicate[0].is_participle:
        return False
    verb, following = predicate[:2]
    if verb.text in STATES and following.role == "for":
        return False
    is_place = verb.among(english.PLACING_VERBS) and following.role == "at"
    return not (is_place or verb.text in english.SETTINGS)


def _clauses(words: Sequence[Word]) -> list[list[Word]]:
    """A stop ends a clause that has a verb, unless a condition is on either side of it."""
    clauses: list[list[Word]] = [[]]
    part: list[Word] = []
    for index, word in enumerate(words):
        if word.role != "stop":
            part.append(word)
            continue
        clauses[-1] += part
        is_open = not part or part[0].role in PREPOSITIONS or part[-1].role == "if"
        goes_on = index + 1 == len(words) or words[index + 1].role in PREPOSITIONS
        if not (is_open or goes_on) and (part[-1].role == "done" or _verb_of(part) < len(part)):
            clauses.append([])
        part = []
    clauses[-1] += part
    return [clause for clause in clauses if clause] or [[]]


def _announcing(clauses: list[list[Word]]) -> list[Word]:
    """The clause that says what is new, or else the one that says what has ended."""
    for signs in (("moved", "changed", "took over", "now"), CHANGES):
        for clause in clauses:
            roles = {word.role for word in clause}
            if "formerly" not in roles and not roles.isdisjoint(signs):
                return clause
    return clauses[-1]


def _affirmed(clause: Sequence[Word]) -> list[Word]:
    """The clause without its denials, so that "does not eat" reads just as "eats" does."""
    kept: list[Word] = []
    ending = ""
    for index, word in enumerate(clause):
        if word.text == "does":
            ending = "s"
        elif word.text in ("has", "have") and role_at(clause, index + 1) in CHANGES:
            continue
        elif word.role not in ("not", "un", "event") and word.text != "do":
            is_verb = ending and word.role == "word"
            kept.append(word._replace(text=word.text + ending) if is_verb else word)
            ending = ""
    return kept


def _tells_which(denial: Word, clause: Sequence[Word], verb: int) -> bool:
    """Whether it is part of the subject or of a condition: "unused parts", "if it is not on"."""
    if any(w.role == "if" and not w.is_chinese and w.place < denial.place for w in clause[1:]):
        return True
    is_sure = 0 < verb < len(clause) and clause[verb].role in ("is", "at", "placing", "colon")
    return is_sure and denial.place < clause[verb - 1].place and denial.text not in ("no", "not")


def _timing(clause: Sequence[Word]) -> Timing:
    if clause[-1].text == "中" or any(word.role == "still" for word in clause):
        return "still"
    return "already" if any(word.role in ("already", "done") for word in clause) else None


def _around_change(subject: list[Word], predicate: list[Word]) -> tuple[list[Word], list[Word]]:
    """What changed comes first: "Ann moved the dock to B" is about the dock."""
    verb, rest = predicate[0], predicate[1:]
    if not rest:
        return subject, predicate
    end = first(rest, lambda word: word.text in english.AFTER_CHANGED)
    if (post := first(rest, lambda word: word.text == "as") + 1) < len(rest) and subject:
        return rest[post:], [verb, *subject]  # "Phil replaced Dana as treasurer"
    if verb.role == "took over":
        return rest[:end], [verb, *subject]
    has_object = rest[0].role == "word" and (rest[0].after or not rest[0].text.endswith("ing"))
    if verb.is_chinese or not has_object or rest[0].text in english.PLACES:
        return subject, predicate
    if not subject and len(rest) == end > 1 and rest[-1].text in STATES:
        end -= 1  # "We repainted the door yellow"
    if subject and (end == len(rest) or verb.role == "ended"):
        return subject, predicate
    owner = subject if rest[0].after == "whose" else []
    return owner + rest[:end], [verb, *rest[end:]]


def _verb_of(clause: Sequence[Word]) -> int:
    """The place of the main verb, or the end if none is found. The surest sign of a verb wins."""
    is_chinese = any(word.is_chinese for word in clause)
    return _chinese_verb(clause) if is_chinese else _english_verb(clause)


def _english_verb(clause: Sequence[Word]) -> int:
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
    if not word.among(_KNOWN_VERBS) or word.text.endswith("ing") or index == len(clause) - 1:
        return False
    following = clause[index + 1]
    if following.role == "of" or (following.text in _KNOWN_VERBS and word.text.endswith("s")):
        return False  # "rehearsals happen"
    if index == 0:
        return word.text in ("use", "keep", "store", "set") or bool(following.after)
    before = clause[index - 1]
    if word.is_participle and any(_is_known_verb(clause, i) for i in range(index + 1, len(clause))):
        return False
    agrees = word.text not in _KNOWN_VERBS or before.text.endswith("s") or before.role != "word"
    return agrees and before.role not in (*PREPOSITIONS, "of")


def _looks_like_verb(clause: Sequence[Word], index: int) -> bool:
    word, later = clause[index], clause[index + 1 :]
    if word.is_participle:
        return index > 0 or bool(later and (later[0].after or later[0].role != "word"))
    third_person = word.text.endswith("s") and not word.text.endswith(("ss", "us", "is"))
    follows_noun = index > 0 and clause[index - 1].role in ("word", "number", "unit", "now")
    return third_person and follows_noun and bool(later) and not word.capital


def _chinese_verb(clause: Sequence[Word]) -> int:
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
