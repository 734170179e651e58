"""One spelling for a number with its sign, range and unit."""

from functools import cache

from robotmem.core.sameness import english, units
from robotmem.core.sameness.lexer import is_number, lex
from robotmem.core.sameness.phrases import Phrases, Tokens, rows, words

_RANGE = words("- ~ to 到 至")
_EQUALS = words("= : of is 为 是")


@cache
def _units() -> Phrases[str]:
    return Phrases(
        (lex(spelling), symbol)
        for symbol, spellings in rows(units.SPELLINGS)
        for spelling in spellings
    )


def add_quantity(out: list[str], number: str, raw: Tokens, lowered: Tokens, end: int) -> int:
    """Append `number` and the unit at `end`, if any. Returns the index after them."""
    if out[-3:] == ["百", "分", "之"]:
        out[-3:] = [_digits(number, measured=True), "%"]
        return end
    end, unit = _unit(raw, lowered, end)
    measured = unit in units.SYMBOLS
    if measured and len(out) > 1 and out[-1] in _RANGE and is_number(out[-2]):
        out[-2:] = [_digits(out[-2], measured=True), "to"]
    elif number[0].isdigit() and _ends_in_minus_sign(out):
        out.pop()
        number = f"-{number}"
    if len(out) > 1 and out[-1] in _EQUALS and out[-2] in units.QUANTITIES:
        out.pop()
    out.append(_digits(number, measured or not units.QUANTITIES.isdisjoint(out[-3:])))
    if unit:
        out.append(unit)
    return end


def _ends_in_minus_sign(tokens: Tokens) -> bool:
    """Whether the last token is a sign in words, and not a subtraction or "plus or minus"."""
    *_, earlier, last = ".", ".", *tokens[-2:]
    return last in ("minus", "negative", "负") and not (
        is_number(earlier) or earlier in ("or", "正")
    )


def _unit(raw: Tokens, lowered: Tokens, start: int) -> tuple[int, str | None]:
    if start == len(raw):
        return start, None
    token = raw[start]
    hyphenated = token == "-"  # "a 5-mm gap"
    if token not in units.CASED and (found := _units().at(lowered, start + hyphenated)):
        return found
    token = units.CASE_VARIANTS.get(token, token)
    short = len(token) <= 3 and lowered[start] not in english.FUNCTION_WORDS
    mixed_case = token != lowered[start] and not (token.istitle() or token.isupper())
    if token in units.SYMBOLS or mixed_case or (short and token != lowered[start]):
        return start + 1, token
    return start, None


def _digits(number: str, measured: bool) -> str:
    """`number` without idle zeros. Unless it is `measured` it may be a version: 3.10, not 3.1."""
    if number.isdigit():
        return number
    sign = number[0] if number[0] in "+-" else ""
    whole, _, fraction = number[len(sign) :].partition(".")
    first, *groups = whole.split(",")
    if groups and 0 < len(first) <= 3 and first[0] != "0" and all(len(g) == 3 for g in groups):
        whole = "".join([first, *groups]) if measured or groups[-1] == "000" else whole
    if fraction.isdigit() and (measured or fraction == "0"):
        fraction = fraction.rstrip("0")
    return sign + (whole or "0") + (f".{fraction}" if fraction else "")
