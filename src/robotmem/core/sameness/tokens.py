"""Text as tokens, with one spelling for each number, in digits or in words, and for its unit."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from itertools import product

from robotmem.core.wordlists import Phrases, Tokens, WordLists

english = WordLists(__name__, "english.txt")
chinese = WordLists(__name__, "chinese.txt")
units = WordLists(__name__, "units.txt")

UNIT_SPELLINGS = units.mapping("SPELLINGS")
UNIT_SYMBOLS = units.CASED | units.OTHER_SYMBOLS | {*UNIT_SPELLINGS.values()}

_CASE_VARIANTS = {"MM": "mm", "ml": "mL"}
_CHINESE_DIGITS = "零一二三四五六七八九"
_CHINESE_NUMERALS = frozenset(_CHINESE_DIGITS + "两十百千万亿")
_PIECE = 500
# NFKC would also do this, but it turns 10² into 102.
_PLAIN_FORMS: dict[int, str] = {
    **{code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)},
    **{ord(sign): unicodedata.normalize("NFKC", sign) for sign in "µ℃℉㎜㎝㎞㎎㎏㎐㎡ﬁﬂ"},
    **{ord(quote): '"' for quote in "“”「」"},
    **{ord(quote): "'" for quote in "‘’"},
    **{ord(dash): "-" for dash in "−–‐‑"},
    **{ord(invisible): "" for invisible in "\ufeff\u200b\u00ad\r"},
    # The space keeps "100，200" from being read as one number.
    **{ord(comma): ", " for comma in "，、"},
    ord("。"): ". ",
    ord("…"): "...",
    ord("〜"): "~",
    ord("≤"): "<=",
    ord("≥"): ">=",
    ord("≠"): "!=",
}


@cache
def _pattern() -> re.Pattern[str]:
    # Compiled on first use: the range of Chinese characters takes milliseconds.
    letter = r"[^\W\u3400-\u9fff]"
    return re.compile(
        rf"""
          (?:(?<![0-9A-Za-z%°)])[-+])?
          (?:[0-9]+|(?<![0-9A-Za-z.])(?=\.[0-9]))(?:[.,:][0-9]+)*(?:[eE][-+]?[0-9]+)?
        | (?:(?:(?<![0-9A-Za-z-])(?:--?|!)|[/.])(?=[A-Za-z]))?{letter}+(?:[-./']{letter}+)*
        | `[^`\n]{{1,200}}` | "[^"\n]{{1,200}}" | (?<![A-Za-z])'[^'\n]{{1,200}}'(?![A-Za-z])
        | [<>!=]= | \.\.+ | -- | [\S\n]
        """,
        re.VERBOSE,
    )


def lex(text: str) -> list[str]:
    """Numbers, words, quotations, and single characters for all the rest.

    They keep their letter case. Only spacing and width are lost.
    """
    if not text.isascii():
        # In pieces, as normalising takes quadratic time in a run of combining marks.
        pieces = (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))
        text = "".join(unicodedata.normalize("NFC", piece) for piece in pieces)
        text = text.translate(_PLAIN_FORMS)
    return _pattern().findall(text)


def is_number(token: str) -> bool:
    """Whether `token` is a number in digits, with or without a sign."""
    return "0" <= token[-1:] <= "9" and "0" <= token.lstrip("+-.")[0] <= "9"


def _english_below_100() -> Iterator[tuple[str, int]]:
    small = english.entries("BELOW_20")
    yield from ((word, value) for value, word in enumerate(small))
    for tens, word in enumerate(english.entries("TENS"), 2):
        yield word, tens * 10
        for ones in range(1, 10):
            yield f"{word} {small[ones]}", tens * 10 + ones
            yield f"{word}-{small[ones]}", tens * 10 + ones


@cache
def _english_numbers() -> Phrases[int]:
    below_100 = list(_english_below_100())
    scaled = [
        (f"{word} {scale}", value * factor)
        for word, value in [*below_100[1:11], ("a", 1)]
        for scale, factor in (("hundred", 100), ("thousand", 1000))
    ]
    return Phrases((phrase.split(), value) for phrase, value in below_100 + scaled)


@cache
def _chinese_numbers() -> dict[str, int]:
    """Full spellings only: 三四 (three or four) and 一百五 (150) stay as they are."""
    numbers = {digit: value for value, digit in enumerate(_CHINESE_DIGITS)}
    for value in range(10, 1000):
        hundreds, tens, ones = value // 100, value // 10 % 10, value % 10
        middle = _CHINESE_DIGITS[tens] + "十" if tens else "零" if ones else ""
        rest = middle + (_CHINESE_DIGITS[ones] if ones else "")
        spelling = f"{_CHINESE_DIGITS[hundreds]}百{rest}" if hundreds else rest.removeprefix("一")
        numbers[spelling] = value
    for thousands, hundreds in product(range(1, 10), range(10)):
        rest = f"{_CHINESE_DIGITS[hundreds]}百" if hundreds else ""
        numbers[f"{_CHINESE_DIGITS[thousands]}千{rest}"] = thousands * 1000 + hundreds * 100
    return numbers


def _chinese_run(tokens: Tokens, start: int) -> str:
    end = start
    while end < len(tokens) and tokens[end] in _CHINESE_NUMERALS:
        end += 1
    return "".join(tokens[start:end])


def _chinese_number(tokens: Tokens, start: int) -> tuple[int, str] | None:
    if start and (tokens[start - 1] in _CHINESE_NUMERALS or is_number(tokens[start - 1])):
        return None
    is_idiom = " ".join(tokens[start : start + 2]) in chinese.IDIOMS
    if is_idiom and "钟" not in tokens[start + 2 : start + 3]:
        return None
    run = _chinese_run(tokens, start)
    value = _chinese_numbers().get(run.replace("两", "二"))
    if value is None:
        return None
    end = start + len(run)
    fraction = _chinese_run(tokens, end + 1) if "点" in tokens[end : end + 1] else ""
    after = end + 1 + len(fraction)
    # 三点五分 and 三点一刻 are times of day.
    if (
        fraction
        and not fraction.strip(_CHINESE_DIGITS)
        and {"分", "刻"}.isdisjoint(tokens[after : after + 1])
    ):
        return after, f"{value}." + "".join(str(_CHINESE_DIGITS.index(digit)) for digit in fraction)
    return end, str(value)


NUMBER_STARTS = (
    _CHINESE_NUMERALS | {phrase.split()[0] for phrase, _ in _english_below_100()} | {"a"}
)


def spelled_number(lowered: Tokens, start: int) -> tuple[int, str] | None:
    """The end and the digits of the number that is spelled out at `start`, if there is one."""
    if lowered[start] in _CHINESE_NUMERALS:
        return _chinese_number(lowered, start)
    found = _english_numbers().at(lowered, start)
    if found is None or not english.SCALES.isdisjoint(lowered[found[0] : found[0] + 1]):
        return None
    return found[0], str(found[1])


@cache
def _units() -> Phrases[str]:
    return Phrases((lex(each), symbol) for each, symbol in UNIT_SPELLINGS.items())


def add_quantity(out: list[str], number: str, raw: Tokens, lowered: Tokens, end: int) -> int:
    """Append `number` and the unit at `end`, if any. Returns the index after them."""
    if out[-3:] == ["百", "分", "之"]:
        out[-3:] = [_digits(number, measured=True), "%"]
        return end
    end, unit = _unit(raw, lowered, end)
    measured = unit in UNIT_SYMBOLS
    if measured and len(out) > 1 and out[-1] in units.RANGE and is_number(out[-2]):
        out[-2:] = [_digits(out[-2], measured=True), "to"]
    elif number[0].isdigit() and _ends_in_minus_sign(out):
        out.pop()
        number = f"-{number}"
    if len(out) > 1 and out[-1] in units.EQUALS and out[-2] in units.QUANTITIES:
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
    token = _CASE_VARIANTS.get(token, token)
    short = len(token) <= 3 and lowered[start] not in english.FUNCTION_WORDS
    mixed_case = token != lowered[start] and not (token.istitle() or token.isupper())
    if token in UNIT_SYMBOLS or mixed_case or (short and token != lowered[start]):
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
