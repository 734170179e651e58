"""Parting a sentence into its claim and its cause.

A text with a cause replaces the bare claim, so a sentence is parted only when the claim holds
without the cause, and the cause holds nothing else.
"""

from itertools import pairwise

from robotmem.core.sameness import chinese, english

Parts = tuple[list[str], list[str]]

_BREAKS = frozenset({",", ".", "?", ":", "-", "--", "—", "(", ")"})
_MARKERS = frozenset({"because", "since", "as", "因"})


def split_cause(tokens: list[str]) -> Parts:
    """The claim and the cause. If they cannot be parted safely, all of `tokens` is the claim."""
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
        safe = _english_parts(claim, cause, set_off) and (
            marker == "because" or _is_timeless(marker, claim, cause)
        )
    return (claim, cause) if safe else (tokens, [])


def _after_fronted_cause(tokens: list[str]) -> Parts:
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
    for word in chinese.NOT_BEYOND_CAUSE:
        reason = reason.replace(word, "")
    if stated.endswith(chinese.QUALIFIERS) or any(word in reason for word in chinese.BEYOND_CAUSE):
        return False
    # Within a clause, 因为 comes before the verb (杯子因为太滑而掉落), or under a negation.
    return set_off or (
        len(claim) > 3
        and chinese.NEGATIONS.isdisjoint(claim)
        and "如果" not in stated
        and "而" not in cause
    )
