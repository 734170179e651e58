"""One spelling for each word, and then one wording for each phrase."""

from collections.abc import Iterable, Iterator
from functools import cache, lru_cache

from robotmem.core.sameness.tokens import (
    NUMBER_STARTS,
    UNIT_SYMBOLS,
    add_quantity,
    chinese,
    english,
    is_number,
    lex,
    spelled_number,
    units,
)
from robotmem.core.wordlists import Phrases, Tokens

CONTRACTIONS = english.mapping("CONTRACTIONS")

_IRREGULAR = english.mapping("IRREGULAR")
_SENTENCE_START = frozenset(".!?:;\n,")
_COMMAND_START = _SENTENCE_START | english.BEFORE_COMMAND
_OBJECT_END = (english.FUNCTION_WORDS | _SENTENCE_START | {"that"}) - english.ARTICLES
_AFTER_AMOUNT = UNIT_SYMBOLS | english.FUNCTION_WORDS | {"because", "times"}
_LONGEST_CACHED = 40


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
        if low in NUMBER_STARTS and (found := spelled_number(lowered, index)):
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
    if low in CONTRACTIONS:
        return tuple(_singular(word) for word in CONTRACTIONS[low].split())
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


@cache
def _openers() -> Phrases[bool]:
    openers = dict.fromkeys(english.entries("OPENERS") + chinese.entries("OPENERS"), True)
    lookalikes = dict.fromkeys(chinese.NOT_OPENERS, False)
    return Phrases((reword(phrase), idle) for phrase, idle in (openers | lookalikes).items())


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
    out: list[str] = []
    done = 0
    for start, end, replacement in changes:
        out += tokens[done:start]
        out += replacement
        done = end
    out += tokens[done:]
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


def without_openers(sentence: list[str]) -> list[str]:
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
