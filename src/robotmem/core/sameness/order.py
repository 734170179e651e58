"""One place for the parts of a sentence that can move without changing what it says."""

from robotmem.core.sameness import chinese, english, units
from robotmem.core.sameness.lexer import is_number

_FRONTED = (english.PREPOSITIONS | english.SUBORDINATORS) - {"of", "off", "by"}
# With one of these in the main clause, a phrase at its end may belong to only a part of it.
_COMPOUND = english.CONNECTIVES | english.SUBORDINATORS | english.FOCUS | {",", "because", "that"}
# To put a thing onto a tray is to put it on the tray. To drive onto a ramp is not to drive on it.
_PUT_PLACES = {"onto": "on", "into": "in"}


def in_order(sentence: list[str]) -> list[str]:
    """`sentence` with a fronted phrase or adverb at its end, and a particle beside its verb."""
    if not units.QUANTITIES.isdisjoint(sentence):
        sentence = _amounts_after_their_names(sentence)
    if sentence[0] > "\u3400":
        return _chinese(sentence)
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
            if is_number(number) and unit in units.SYMBOLS:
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
    elif clause[-1] in english.PARTICLES.get(first, ()):
        thing = clause[1:-1]
        if english.FUNCTION_WORDS.intersection(thing) <= english.ARTICLES and "," not in thing:
            return [first, clause[-1], *thing]
    return clause


def _chinese(sentence: list[str]) -> list[str]:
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
