"""Text as tokens: one spelling for each number, unit and word, and one wording for each phrase."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import product

from robotmem.core.wordlists import Phrases, Tokens, WordLists

english = WordLists(__name__, "english.txt")
chinese = WordLists(__name__, "chinese.txt")
units = WordLists(__name__, "units.txt")

_UNIT_SPELLINGS = units.mapping("SPELLINGS")
UNIT_SYMBOLS = units.CASED | units.OTHER_SYMBOLS | {*_UNIT_SPELLINGS.values()}

_CONTRACTIONS = english.mapping("CONTRACTIONS")
_IRREGULAR = english.mapping("IRREGULAR")
_SENTENCE_START = frozenset(".!?:;\n,")
_COMMAND_START = _SENTENCE_START | english.BEFORE_COMMAND
_OBJECT_END = (english.FUNCTION_WORDS | _SENTENCE_START | {"that"}) - english.ARTICLES
_AFTER_AMOUNT = UNIT_SYMBOLS | english.FUNCTION_WORDS | {"because", "times"}
_LONGEST_CACHED = 40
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


def _english_numbers() -> Iterator[tuple[Tokens, int]]:
    small = english.entries("BELOW_20")
    yield from (([word], value) for value, word in enumerate(small))
    for tens, word in enumerate(english.entries("TENS"), 2):
        yield [word], tens * 10
        for ones in range(1, 10):
            yield [word, small[ones]], tens * 10 + ones
            yield [f"{word}-{small[ones]}"], tens * 10 + ones
    for value, word in [*enumerate(small[1:11], 1), (1, "a")]:
        yield [word, "hundred"], value * 100
        yield [word, "thousand"], value * 1000


_ENGLISH_NUMBERS = Phrases(_english_numbers())
_NUMBER_STARTS = _CHINESE_NUMERALS | {phrase[0] for phrase, _ in _english_numbers()}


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
    is_time = not {"分", "刻"}.isdisjoint(tokens[after : after + 1])
    if fraction and not fraction.strip(_CHINESE_DIGITS) and not is_time:
        return after, f"{value}." + "".join(str(_CHINESE_DIGITS.index(digit)) for digit in fraction)
    return end, str(value)


def _spelled_number(lowered: Tokens, start: int) -> tuple[int, str] | None:
    """The end and the digits of the number that is spelled out at `start`, if there is one."""
    if lowered[start] in _CHINESE_NUMERALS:
        return _chinese_number(lowered, start)
    found = _ENGLISH_NUMBERS.at(lowered, start)
    if found is None or not english.SCALES.isdisjoint(lowered[found[0] : found[0] + 1]):
        return None
    return found[0], str(found[1])


@cache
def _units() -> Phrases[str]:
    return Phrases((lex(each), symbol) for each, symbol in _UNIT_SPELLINGS.items())


def _add_quantity(out: list[str], number: str, raw: Tokens, lowered: Tokens, end: int) -> int:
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
    is_operator = is_number(earlier) or earlier in ("or", "正")
    return last in ("minus", "negative", "负") and not is_operator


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


def spell(text: str) -> list[str]:
    """The tokens of `text`, with case, plurals, contractions, numbers and units made uniform."""
    raw = lex(text)
    lowered = [token.lower() for token in raw]
    literal = not english.LITERAL.isdisjoint(lowered)
    headline = _is_headline(text)
    out: list[str] = []
    end = 0
    for index, token in enumerate(raw):
        if index < end:
            continue
        low = lowered[index]
        if low in _NUMBER_STARTS and (found := _spelled_number(lowered, index)):
            end = _add_quantity(out, found[1], raw, lowered, found[0])
        elif token[-1] <= "9" and is_number(token):
            end = _add_quantity(out, token, raw, lowered, index + 1)
        elif low.endswith("'s") and not english.AFTER_IS.isdisjoint(lowered[index + 1 : index + 2]):
            out += [low[:-2], "is"]
        elif low == "a":
            out.append("a" if _is_article(raw, lowered, index, headline) else "A")
        elif len(token) == 1:
            out.append(_letter(token, out) if token < "\u3400" else token)
        elif token in units.CASED or len(token) > _LONGEST_CACHED or (literal and out):
            out.append(token)
        else:
            plain = token != low and (headline or not out or out[-1] in _SENTENCE_START)
            if low[-1] == "s" and _is_object_of_command(out) and token.isalpha():
                out.append(low)
            else:
                out += _word(low if plain and token.isalpha() else token)
    return out


def _is_headline(text: str) -> bool:
    """Whether capitals are a style here, and mark no names."""
    if text[1:].islower():
        return False
    capitals = [word[0].isupper() for word in text.split(maxsplit=40) if len(word) > 3]
    return 2 * sum(capitals) > len(capitals)


def _is_object_of_command(before: Tokens) -> bool:
    """Whether a plural here counts things: "remove the screws" asks more than "the screw"."""
    for index in range(len(before) - 1, max(len(before) - 6, -1), -1):
        word = before[index]
        if word in english.HANDLING and (index == 0 or before[index - 1] in _COMMAND_START):
            return True
        if word in _OBJECT_END or is_number(word):
            break
    return False


def _letter(token: str, before: Tokens) -> str:
    """A lone letter keeps its case (gain K, gain k), unless it names an axis or a place."""
    if token in "XYZI":
        return token.lower()
    named = token.isascii() and before and before[-1] in english.LABELLED
    return token.upper() if named and token not in "xyzi" else token


def _is_article(raw: Tokens, lowered: Tokens, index: int, headline: bool) -> bool:
    before = lowered[index - 1] if index else "."
    after = lowered[index + 1] if index + 1 < len(raw) else "."
    if not (after[0].isascii() and after[0].isalnum()):
        return False
    if after in english.FUNCTION_WORDS and (after, raw[index]) != ("can", "a"):
        return False
    if before in english.LABELLED or after != _singular(after):
        return False
    if raw[index] == "a":
        return True
    vowel = after[0] in "aeio" and not after.startswith(("one", "eu"))
    is_label = vowel or after in english.LABELLED_AFTER
    return (headline or before in _SENTENCE_START) and not is_label


@lru_cache(maxsize=4096)
def _word(token: str) -> tuple[str, ...]:
    low = token.lower()
    if low in _CONTRACTIONS:
        return tuple(_singular(word) for word in _CONTRACTIONS[low].split())
    if token.isalpha():
        if not token.isascii():
            return (low if token[1:].islower() and len(token) > 3 else token,)
        # A capital marks a name or an acronym, whose s is its own: Adams, GNSS.
        return (low if token != low and (token.istitle() or len(token) < 5) else _singular(low),)
    if token[0] == "'":
        return (f'"{token[1:-1]}"',)
    if not token[0].isalpha() or "/" in token or "." in token:
        return (token,)  # a path, a flag, a file name or a quotation
    parts = low.replace("_", "-").split("-")
    if all(len(part) > 1 and part.isalpha() for part in parts):
        if "_" not in token:
            return (*parts[:-1], _singular(parts[-1]))
        # `grip_force` is the grip force, but other names in code are exact.
        return tuple(parts) if parts[-1] in units.QUANTITIES else (low,)
    if len(parts) == 2 and parts[0] in "xyz" and parts[1] in ("axis", "offset", "direction"):
        return tuple(parts)
    return (low,)


def _singular(word: str) -> str:
    """`word` without the s of a plural or a third person. Tenses stay: charged is not charging."""
    if word[-1] != "s" or len(word) < 4 or word in _IRREGULAR:
        return _IRREGULAR.get(word, word)
    if word in english.NOT_PLURAL or word.endswith(("ss", "us", "is", "ics")):
        return word
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    return word[:-2] if word.endswith(("sses", "xes", "ches", "shes", "zzes")) else word[:-1]


@cache
def _rewrites(table: str) -> Phrases[Tokens]:
    """That table of both languages. Each phrase stands for the name of its line."""
    return Phrases(
        (spell(phrase), spell(name))
        for language in (english, chinese)
        for name, phrases in language.rows(table)
        for phrase in phrases
    )


def reword(text: str) -> list[str]:
    """The tokens of `text`, with each known phrase in its one wording."""
    tokens = spell(text)
    comparisons = [
        (start, end, symbol)
        for start, end, symbol in _rewrites("BEFORE_NUMBER").find(tokens)
        if _compares(tokens[start], tokens[end : end + 2])
    ]
    tokens = _rewritten(tokens, comparisons)
    if "别" in tokens:
        tokens = _rewritten(tokens, _prohibitions(tokens))
    if not english.MENTIONS.isdisjoint(tokens):
        return tokens
    return _rewritten(tokens, _rewrites("REWRITES").find(tokens))


def _rewritten(tokens: Tokens, changes: Iterable[tuple[int, int, Tokens]]) -> list[str]:
    """`tokens` with each span from start to end replaced."""
    out = list(tokens)
    for start, end, replacement in reversed(list(changes)):
        out[start:end] = replacement
    return out


def _compares(word: str, following: Tokens) -> bool:
    """Whether `word` bounds a number. "Drive around 3 boxes" names a route."""
    number, after, *_ = *following, ".", "."
    if not is_number(number):
        return False
    counts_things = after.isalpha() and after not in _AFTER_AMOUNT
    return not (counts_things and word in english.ALSO_PLACES)


def _prohibitions(tokens: Tokens) -> Iterator[tuple[int, int, Tokens]]:
    padded = [".", *tokens, "."]
    for index, token in enumerate(tokens):
        before, after = padded[index], padded[index + 2]
        if token == "别" and before in chinese.BEFORE_DO_NOT and after not in "的人号名处":
            yield index, index + 1, ("不", "要")
