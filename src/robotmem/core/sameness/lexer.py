"""Text to raw tokens: numbers, words, quotations, and single characters for all the rest."""

import re
import unicodedata
from functools import cache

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
    """The tokens of `text`, in their own letter case. Only spacing and width are lost."""
    if not text.isascii():
        # In pieces, as normalising takes quadratic time in a run of combining marks.
        pieces = (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))
        text = "".join(unicodedata.normalize("NFC", piece) for piece in pieces)
        text = text.translate(_PLAIN_FORMS)
    return _pattern().findall(text)


def is_number(token: str) -> bool:
    """Whether `token` is a number in digits, with or without a sign."""
    return "0" <= token[-1:] <= "9" and "0" <= token.lstrip("+-.")[0] <= "9"
