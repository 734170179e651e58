"""One spelling for each word."""

from functools import lru_cache

from robotmem.core.sameness import english, numerals, units
from robotmem.core.sameness.lexer import is_number, lex
from robotmem.core.sameness.phrases import Tokens, words
from robotmem.core.sameness.quantities import add_quantity

# Near one of these, a value is typed into a machine, where its letter case counts.
_LITERAL = words("password passcode passphrase token ssid variable 密")
_SENTENCE_START = frozenset(".!?:;\n,")
_COMMAND_START = _SENTENCE_START | words("then and to please not never always must should")
_OBJECT_END = (english.FUNCTION_WORDS | _SENTENCE_START | {"that"}) - english.ARTICLES
_LONGEST_CACHED = 40


def spell(text: str) -> list[str]:
    """The tokens of `text`, with case, plurals, contractions, numbers and units made uniform."""
    raw = lex(text)
    lowered = [token.lower() for token in raw]
    literal = not _LITERAL.isdisjoint(lowered)
    headline = _is_headline(text)
    out: list[str] = []
    end = 0
    for index, token in enumerate(raw):
        if index < end:
            continue
        low = lowered[index]
        if low in numerals.STARTS and (found := numerals.spelled_number(lowered, index)):
            end = add_quantity(out, found[1], raw, lowered, found[0])
        elif token[-1] <= "9" and is_number(token):
            end = add_quantity(out, token, raw, lowered, index + 1)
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
    return (headline or before in _SENTENCE_START) and not (
        vowel or after in english.LABELLED_AFTER
    )


@lru_cache(maxsize=4096)
def _word(token: str) -> tuple[str, ...]:
    low = token.lower()
    if low in english.CONTRACTIONS:
        return tuple(_singular(word) for word in english.CONTRACTIONS[low].split())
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
    if word[-1] != "s" or len(word) < 4 or word in english.IRREGULAR:
        return english.IRREGULAR.get(word, word)
    if word in english.NOT_PLURAL or word.endswith(("ss", "us", "is", "ics")):
        return word
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    return word[:-2] if word.endswith(("sses", "xes", "ches", "shes", "zzes")) else word[:-1]
