"""Parting a sentence into its claim and its cause.

A text with a cause replaces the bare claim, so a sentence is parted only when the claim holds
without the cause, and the cause holds nothing else.
"""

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
    elif "," in after and "." not in after:
        set_off, comma = True, after.index(",")
        claim, cause = after[comma + 1 :], after[:comma]
        claim = claim[2:] if claim[:2] == ["所", "以"] else claim
        if "," in claim:  # which of the clauses is the cause's last is anyone's guess
            return tokens, []
    else:
        return tokens, []
    if not (claim and cause and _BREAKS.isdisjoint(cause)):
        return tokens, []
    if marker == "因":
        safe = _chinese_parts(claim, cause, set_off)
    else:
        safe = _english_parts(claim, cause, set_off) and (
            marker == "because" or _is_timeless(claim, cause)
        )
    return (claim, cause) if safe else (tokens, [])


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
    if "and" in cause and not english.PROPERTIES.issuperset(cause[cause.index("and") + 1 :]):
        return False
    if set_off:
        return True
    # "Stop if it slips because of oil" names a narrower condition, not a cause for stopping.
    if not english.CONDITIONS.isdisjoint(claim):
        return False
    return all(
        _negation_ends_before_cause(claim, index)
        for index, word in enumerate(claim)
        if word in english.NEGATIONS and word != "without"
    )


def _negation_ends_before_cause(claim: list[str], index: int) -> bool:
    before = claim[index - 1] if index else ""
    if (index, claim[index]) == (0, "never") or (index, before) == (1, "do"):
        return True
    able = not english.NEGATED_ABILITIES.isdisjoint(claim[index + 1 : index + 2])
    return before in ("can", "must", "should") or (before == "do" and able)


def _is_timeless(claim: list[str], cause: list[str]) -> bool:
    """Whether "since" or "as" gives a reason, and not a time as in "since it was dropped"."""
    if "have" in claim or "had" in claim or claim[-1] == "ever" or "as" in claim:
        return False
    return "is" in cause and cause[-1] in english.PROPERTIES


def _chinese_parts(claim: list[str], cause: list[str], set_off: bool) -> bool:
    stated, reason = "".join(claim), "".join(cause)
    if stated.endswith(chinese.QUALIFIERS) or any(word in reason for word in chinese.BEYOND_CAUSE):
        return False
    # Within a clause, 因为 comes before the verb (杯子因为太滑而掉落), or under a negation.
    return set_off or (
        len(claim) > 4
        and chinese.NEGATIONS.isdisjoint(claim)
        and "如果" not in stated
        and "而" not in cause
    )
