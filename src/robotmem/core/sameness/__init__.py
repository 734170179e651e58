"""When two texts state the same lesson.

Each text is reduced to a canonical form, and forms are compared for equality, so a store can index
them. Words move only by a rule, and whatever no rule knows is kept as it was written: a missing
rule costs a spare memory, never a lost one.
"""

from functools import cache, lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

from robotmem.core.sameness.tokens import UNIT_SYMBOLS, chinese, english, is_number, reword, units
from robotmem.core.wordlists import Phrases, Tokens

_Parts = tuple[list[str], list[str]]

_STOPS = frozenset({".", "!", ";", "\n", "..."})
_PAUSES = frozenset({",", ":", "-", "--", "—"})
_MAYBE_IDLE = _PAUSES | english.ARTICLES | chinese.FINAL_PARTICLES | set(".的就面()")
_NEGATIONS = english.NEGATIONS | chinese.NEGATIONS
_SCOPED = _NEGATIONS | english.SUBORDINATORS | chinese.SUBORDINATORS
# These go with the clause on one side of a pause or the other: "open slowly, close".
_ADVERBS = english.MANNERS | english.DIRECTIONS | english.FOCUS
_FLOATING = _NEGATIONS | _ADVERBS | english.QUANTIFIERS | {"要", "行"}
_JOINTS = english.CONNECTIVES | {"再"}
_BREAKS = frozenset({",", ".", "?", ":", "-", "--", "—", "(", ")"})
_MARKERS = frozenset({"because", "since", "as", "因"})
_FRONTED = (english.PREPOSITIONS | english.SUBORDINATORS) - {"of", "off", "by"}
# With one of these in the main clause, a phrase at its end may belong to only a part of it.
_COMPOUND = english.CONNECTIVES | english.SUBORDINATORS | english.FOCUS | {",", "because", "that"}
# To put a thing onto a tray is to put it on the tray. To drive onto a ramp is not to drive on it.
_PUT_PLACES = {"onto": "on", "into": "in"}
_VERB_OF_PARTICLE = english.mapping("PARTICLES")


class Statement(NamedTuple):
    """What a text states, and the cause that it gives ("" if none), in canonical form."""

    claim: str
    cause: str

    def covers(self, other: "Statement") -> bool:
        """Whether nothing is lost by keeping this statement and dropping `other`."""
        return self.claim == other.claim and other.cause in ("", self.cause)


def statement(text: str) -> Statement:
    """The canonical form of `text`."""
    claim, cause, _ = read(text)
    # A text of punctuation or fillers alone stands for itself, or all of them would be one.
    return Statement(" ".join(claim) or text.strip(), " ".join(cause))


def jaccard(a: str, b: str) -> float:
    """The share of normalised words (in Chinese, characters) that two texts have in common."""
    left, right = ({*claim, *(set(cause) - english.GLUE)} for claim, cause, _ in map(read, (a, b)))
    either = left | right
    return len(left & right) / len(either) if either else float(a.strip() == b.strip())


# A learn reads its text three times: for its statement, its annotation and its Jaccard score.
@lru_cache(maxsize=8)
def read(text: str) -> tuple[Tokens, Tokens, Tokens]:
    """The canonical tokens of a text's claim and cause, and its claim with all punctuation."""
    tokens: list[str] = []
    for sentence in _sentences(reword(text)):
        if sentence := _without_openers(sentence):
            tokens += [*sentence, "."]
    claim, cause = _split_cause(tokens[:-1])
    ordered = [token for sentence in _sentences(claim) for token in (*_in_order(sentence), ".")]
    return _essential(ordered[:-1]), _essential(cause), tuple(claim)


def _sentences(tokens: list[str]) -> list[list[str]]:
    return [list(run) for is_stop, run in groupby(tokens, _STOPS.__contains__) if not is_stop]


def _essential(tokens: list[str]) -> tuple[str, ...]:
    """`tokens` without the articles, particles and punctuation that change nothing."""
    scoped = not _SCOPED.isdisjoint(tokens)
    # A condition in the middle of a text reaches as far as the next pause.
    conditional = not english.SUBORDINATORS.isdisjoint(tokens[1:])
    padded = [".", ".", *tokens, "."]

    def is_idle(index: int) -> bool:
        earlier, before, token, after = padded[index : index + 4]
        if token in english.ARTICLES:
            return _idle_article(before, token, after)
        if token == "的":
            return _idle_de(earlier, before, after)
        if token == "就":
            return before == "," and after not in "近位绪算"
        if token == "面":
            return before in "上下里" and _ends_noun(earlier)
        if token in chinese.FINAL_PARTICLES:
            return after in (",", ".") and before not in "酒网水"
        if token in "()":
            return _around_amount(tokens, index)
        return not (token == "." and scoped) and _idle_pause(before, token, after, conditional)

    return tuple(t for i, t in enumerate(tokens) if not (t in _MAYBE_IDLE and is_idle(i)))


def _idle_article(before: str, article: str, after: str) -> bool:
    if f"{before} {after}" in english.BOUND_BETWEEN:
        return False
    bound = english.AFTER_BOUND_A if article == "a" else english.AFTER_BOUND_THE
    return after not in bound and after != "."


def _around_amount(tokens: list[str], index: int) -> bool:
    start = index if tokens[index] == "(" else max(index - 3, 0)
    match tokens[start : start + 4]:
        case ["(", number, unit, ")"]:
            return is_number(number) and unit in UNIT_SYMBOLS
    return False


def _ends_noun(character: str) -> bool:
    return character in chinese.NOUN_ENDS and character not in chinese.ALSO_VERBS


def _idle_de(earlier: str, before: str, after: str) -> bool:
    if after in ("确", "士") or after in _PAUSES or after == ".":
        return False
    if before in chinese.PLACE_SUFFIXES:
        return _ends_noun(earlier)
    if earlier in chinese.BEFORE_RESULT and before in chinese.ADJECTIVES:
        return False
    if before.isascii():
        return before.isalnum() and not is_number(before)
    return before in UNIT_SYMBOLS or before in chinese.ADJECTIVES or before in chinese.NOUN_ENDS


def _idle_pause(before: str, pause: str, after: str, conditional: bool) -> bool:
    if pause == "-" and not (len(before) > 1 < len(after) and (before + after).isalpha()):
        return False  # a minus
    if pause == "-" and not units.QUANTITIES.isdisjoint((before, after)):
        return False
    if after in _JOINTS:
        return not (conditional and after != "then")
    if after in english.SUBORDINATORS and pause == ",":
        return True
    if conditional or before in _FLOATING or after in ("which", "who"):
        return False
    return not (is_number(after) or (is_number(before) and after > "\u3400"))


@cache
def _openers() -> Phrases[bool]:
    openers = dict.fromkeys(english.entries("OPENERS") + chinese.entries("OPENERS"), True)
    lookalikes = dict.fromkeys(chinese.NOT_OPENERS, False)
    return Phrases((reword(phrase), idle) for phrase, idle in (openers | lookalikes).items())


def _without_openers(sentence: list[str]) -> list[str]:
    """`sentence` from its first word that is part of the lesson."""
    start = 0
    while start < len(sentence):
        if sentence[start] in (",", ":", "•") or _is_bullet(sentence[start : start + 2]):
            start += 1
        elif (found := _openers().at(sentence, start)) and found[1] and found[0] < len(sentence):
            start = found[0]
        else:
            break
    return sentence[start:]


def _is_bullet(pair: Tokens) -> bool:
    return pair[0] == "-" and len(pair[-1]) > 1 and pair[-1].isalpha()


def _split_cause(tokens: list[str]) -> _Parts:
    """The claim and the cause. If they cannot be parted safely, all of `tokens` is the claim.

    A text with a cause replaces the bare claim, so a sentence is parted only when the claim holds
    without the cause, and the cause holds nothing else.
    """
    if _MARKERS.isdisjoint(tokens) or "?" in tokens or "吗" in tokens:
        return tokens, []
    marks = [index for index in range(len(tokens)) if _is_marker(tokens, index)]
    if len(marks) != 1:
        return tokens, []
    start = marks[0]
    marker = tokens[start]
    before, after = tokens[:start], tokens[start + (2 if marker == "因" else 1) :]
    if before:
        if before[-1] == "(" and after[-1:] == [")"]:
            after.pop()
        set_off = before[-1] in _BREAKS
        claim, cause = before[:-1] if set_off else before, after
    else:
        set_off, (claim, cause) = True, _after_fronted_cause(after)
    if not (claim and cause and _BREAKS.isdisjoint(cause)):
        return tokens, []
    if marker == "因":
        safe = _chinese_parts(claim, cause, set_off)
    else:
        is_reason = marker == "because" or _is_timeless(marker, claim, cause)
        safe = is_reason and _english_parts(claim, cause, set_off)
    return (claim, cause) if safe else (tokens, [])


def _after_fronted_cause(tokens: list[str]) -> _Parts:
    if "." in tokens:
        return [], []
    for index, pair in enumerate(pairwise(tokens)):
        if pair == ("所", "以"):
            cause = tokens[:index]
            return tokens[index + 2 :], cause[:-1] if cause[-1:] == [","] else cause
    if tokens.count(",") != 1:  # with more clauses, where the cause ends is a guess
        return [], []
    comma = tokens.index(",")
    return tokens[comma + 1 :], tokens[:comma]


def _is_marker(tokens: list[str], index: int) -> bool:
    token, after = tokens[index], tokens[index + 1 : index + 2]
    if token == "as":
        return after in (["it"], ["they"])
    return token in _MARKERS and (token != "因" or after == ["为"])


def _english_parts(claim: list[str], cause: list[str], set_off: bool) -> bool:
    last = claim[-1]
    if last in english.QUALIFIERS or last in english.CONNECTIVES or last in ("is", "was", "not"):
        return False
    if not english.BEYOND_CAUSE.isdisjoint(cause):
        return False
    if "and" in cause and not _describes(cause[cause.index("and") + 1 :]):
        return False
    if set_off:
        return True
    # "Stop if it slips because of oil" names a narrower condition, not a cause for stopping.
    narrowed = not english.CONDITIONS.isdisjoint(claim[1:]) and last not in english.PROPERTIES
    if narrowed and (claim[0] not in english.ARTICLES or cause[0] == "of"):
        return False
    return all(
        _negation_ends_before_cause(claim, index, cause)
        for index, word in enumerate(claim)
        if word in english.NEGATIONS and word != "without"
    )


def _negation_ends_before_cause(claim: list[str], index: int, cause: list[str]) -> bool:
    before = claim[index - 1] if index else ""
    verb = claim[index + 1 : index + 2]
    if before == "can" or (before == "do" and not english.NEGATED_ABILITIES.isdisjoint(verb)):
        return True
    command = (index, claim[index]) == (0, "never") or (index, before) == (1, "do")
    forbids = command or before in ("must", "should")
    return forbids and cause[0] != "of" and english.REACTIONS.isdisjoint(verb)


def _describes(words: list[str]) -> bool:
    """Whether what follows "and" in a cause is more of the cause, and not an instruction."""
    if "and" in words:
        return False
    subject = words[:1] in (["the"], ["it"], ["they"])
    return english.PROPERTIES.issuperset(words) or (subject and "is" in words)


def _is_timeless(marker: str, claim: list[str], cause: list[str]) -> bool:
    """Whether "since" or "as" gives a reason, and not a time as in "since it was dropped"."""
    if "have" in claim or "had" in claim or claim[-1] == "ever" or "as" in claim:
        return False
    if any(word in english.IRREGULAR_PASTS or word.endswith(("ed", "ing")) for word in cause):
        return False
    if marker == "as":  # not "as it is", "as it is lifted" or "as it moves"
        return cause[1:2] == ["is"] and cause[-1] in english.PROPERTIES
    return "is" in cause or cause[0] in english.PRONOUNS


def _chinese_parts(claim: list[str], cause: list[str], set_off: bool) -> bool:
    stated, reason = "".join(claim), "".join(cause)
    for word in chinese.entries("NOT_BEYOND_CAUSE"):
        reason = reason.replace(word, "")
    is_qualified = stated.endswith(tuple(chinese.QUALIFIERS))
    if is_qualified or any(word in reason for word in chinese.BEYOND_CAUSE):
        return False
    # Within a clause, 因为 comes before the verb (杯子因为太滑而掉落), or under a negation.
    is_plain = chinese.NEGATIONS.isdisjoint(claim) and "如果" not in stated and "而" not in cause
    return set_off or (len(claim) > 3 and is_plain)


def _in_order(sentence: list[str]) -> list[str]:
    """`sentence` with a fronted phrase or adverb at its end, and a particle beside its verb."""
    if not units.QUANTITIES.isdisjoint(sentence):
        sentence = _amounts_after_their_names(sentence)
    if sentence[0] > "\u3400":
        return _chinese_order(sentence)
    if sentence[0] not in _FRONTED:
        return _simple_clause(sentence)
    fronted, main = _fronted(sentence)
    if fronted[0] in ("if", "when") and main[:1] == ["then"]:
        main = main[1:]
    if not main or not _COMPOUND.isdisjoint(main):
        return sentence
    if not (english.NEGATIONS.isdisjoint(main) or english.QUANTIFIERS.isdisjoint(sentence)):
        return sentence  # "in all rooms, it does not work" is not "it does not work in all rooms"
    if fronted[0] in english.SUBORDINATORS and main[0] in english.PRONOUNS and "is" in fronted[2:]:
        # "When the mug is wet, it slips" names its subject first either way round.
        verb = fronted.index("is", 2)
        state = fronted[verb + 1 :]
        subject = [] if english.PROPERTIES.issuperset(state[:1]) else [main[0], "is"]
        return [*fronted[1:verb], *main[1:], fronted[0], *subject, *state]
    return _simple_clause(main) + fronted


def _amounts_after_their_names(sentence: list[str]) -> list[str]:
    """A "5 mm clearance" as "a clearance 5 mm", which is also what "a clearance of 5 mm" became."""
    out = sentence.copy()
    for index in range(3, len(out)):
        if out[index] in units.QUANTITIES and out[index - 3] in english.ARTICLES:
            number, unit, name = out[index - 2 : index + 1]
            if is_number(number) and unit in UNIT_SYMBOLS:
                out[index - 2 : index + 1] = name, number, unit
    return out


def _fronted(sentence: list[str]) -> tuple[list[str], list[str]]:
    if "," in sentence:
        comma = sentence.index(",")
        return sentence[:comma], sentence[comma + 1 :]
    if sentence[0] in ("in", "on", "at", "near", "for", "with") and "the" in sentence[2:5]:
        subject = sentence.index("the", 2)
        last = sentence[subject - 1]
        if last not in english.FUNCTION_WORDS and not last.endswith("ing"):
            return sentence[:subject], sentence[subject:]
    return sentence, []


def _simple_clause(clause: list[str]) -> list[str]:
    first = clause[0]
    if first == "put":
        clause = [_PUT_PLACES.get(word, word) for word in clause]
    if first in english.MANNERS and len(clause) > 1:
        rest = clause[2:] if clause[1] == "," else clause[1:]
        if rest and _COMPOUND.isdisjoint(rest) and english.NEGATIONS.isdisjoint(rest):
            return [*rest, first]
    elif _VERB_OF_PARTICLE.get(clause[-1]) == first:
        thing = clause[1:-1]
        if english.FUNCTION_WORDS.intersection(thing) <= english.ARTICLES and "," not in thing:
            return [first, clause[-1], *thing]
    return clause


def _chinese_order(sentence: list[str]) -> list[str]:
    """Without the 在 or 当 that opens a place or a time, and with a place before its subject."""
    if sentence[0] == "在" and not chinese.PLACE_ENDS.isdisjoint(sentence):
        return sentence[1:]
    if sentence[0] == "当" and "时" in sentence[3:] and sentence[1] not in "前心天地场":
        return sentence[1:]
    if "在" in sentence[2:7] and "," not in sentence:
        start = sentence.index("在")
        for end in range(start + 3, min(start + 8, len(sentence))):
            placed = sentence[end - 1] in "里上近旁" and sentence[end] in "很会易"
            if placed and chinese.VERBS.isdisjoint(sentence[:start]):
                return sentence[start + 1 : end] + sentence[:start] + sentence[end:]
    return sentence
