"""Numbers written in words, English or Chinese, as digits."""

from collections.abc import Iterator
from functools import cache

from robotmem.core.sameness.lexer import is_number
from robotmem.core.sameness.phrases import Phrases, Tokens, words

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_DIGITS = "零一二三四五六七八九"
_CHINESE = frozenset(_DIGITS + "两十百千万亿")
_SCALES = words("hundred thousand million billion")
# Words that only look like numbers: "very", "the same", "no one".
_IDIOMS = {("十", "分"), ("一", "样"), ("一", "定"), ("一", "直"), ("一", "般"), ("一", "旦")}


def _english() -> Iterator[tuple[str, int]]:
    small = _SMALL.split()
    yield from ((word, value) for value, word in enumerate(small))
    for tens, word in enumerate(_TENS.split(), 2):
        yield word, tens * 10
        for ones in range(1, 10):
            yield f"{word} {small[ones]}", tens * 10 + ones
            yield f"{word}-{small[ones]}", tens * 10 + ones


@cache
def _english_numbers() -> Phrases[int]:
    below_100 = list(_english())
    scaled = [
        (f"{word} {scale}", value * factor)
        for word, value in [*below_100[1:11], ("a", 1)]
        for scale, factor in (("hundred", 100), ("thousand", 1000))
    ]
    return Phrases((phrase.split(), value) for phrase, value in below_100 + scaled)


@cache
def _chinese_numbers() -> dict[str, int]:
    """Full spellings only: 三四 (three or four) and 一百五 (150) stay as they are."""
    numbers = {digit: value for value, digit in enumerate(_DIGITS)}
    for value in range(10, 1000):
        hundreds, tens, ones = value // 100, value // 10 % 10, value % 10
        middle = _DIGITS[tens] + "十" if tens else "零" if ones else ""
        rest = middle + (_DIGITS[ones] if ones else "")
        numbers[f"{_DIGITS[hundreds]}百{rest}" if hundreds else rest.removeprefix("一")] = value
    for thousands in range(1, 10):
        numbers[f"{_DIGITS[thousands]}千"] = thousands * 1000
        for hundreds in range(1, 10):
            spelling = f"{_DIGITS[thousands]}千{_DIGITS[hundreds]}百"
            numbers[spelling] = thousands * 1000 + hundreds * 100
    return numbers


def _chinese_run(tokens: Tokens, start: int) -> str:
    end = start
    while end < len(tokens) and tokens[end] in _CHINESE:
        end += 1
    return "".join(tokens[start:end])


def _chinese(tokens: Tokens, start: int) -> tuple[int, str] | None:
    if start and (tokens[start - 1] in _CHINESE or is_number(tokens[start - 1])):
        return None
    if tuple(tokens[start : start + 2]) in _IDIOMS and "钟" not in tokens[start + 2 : start + 3]:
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
        and not fraction.strip(_DIGITS)
        and {"分", "刻"}.isdisjoint(tokens[after : after + 1])
    ):
        return after, f"{value}." + "".join(str(_DIGITS.index(digit)) for digit in fraction)
    return end, str(value)


STARTS = _CHINESE | {phrase.split()[0] for phrase, _ in _english()} | {"a"}


def spelled_number(lowered: Tokens, start: int) -> tuple[int, str] | None:
    """The end and the digits of the number that is spelled out at `start`, if there is one."""
    if lowered[start] in _CHINESE:
        return _chinese(lowered, start)
    found = _english_numbers().at(lowered, start)
    if found is None or not _SCALES.isdisjoint(lowered[found[0] : found[0] + 1]):
        return None
    return found[0], str(found[1])
