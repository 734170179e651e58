"""The template of a Chinese question."""

import re
from dataclasses import replace

from robotmem.mia.structure.chinese_names import mask
from robotmem.mia.structure.chinese_words import GRAMMAR, words_of
from robotmem.mia.structure.template import (
    OPEN_ENDED,
    ROUTE_PHRASES,
    Ask,
    Route,
    Template,
    Word,
    letters_of,
)

# The first that matches says what is asked for.
_ASKS: list[tuple[Ask, re.Pattern[str]]] = [
    ("cause", re.compile(" 为什么 ")),
    ("method", re.compile(" 如何 | 怎么办 ")),
    ("time", re.compile(" 什么时候 | 哪 [年天] ")),
    ("amount", re.compile(" (?:多少|几|第几) | 多 [大高长远久重深宽快厚]")),
    ("place", re.compile(" 哪里 ")),
    ("thing", re.compile(" (?:谁|什么|什么样|哪|哪些|还是) |^ 列[出举] ")),
    ("truth", re.compile(" 吗 $")),
]


def read(question: str) -> Template:
    words = words_of(question)
    asks = _ask_of(words)
    open_ended = asks in OPEN_ENDED
    masked = mask([replace(word) for word in words], looks_up=not open_ended)
    # In 价格是多少 the topic is all that is asked, so only what is surely a name is masked.
    says_something = any(_is_term(word, open_ended) for word in masked if word.kind != "mark")
    words = masked if says_something else mask(words, looks_up=False)
    spoken = [word for word in _plain_order(words) if word.text not in "?.!,。"]
    skeleton = _skeleton(spoken)
    return Template(
        text=" ".join(word.text for word in spoken),
        skeleton=skeleton,
        terms=" ".join(word.text for word in spoken if _is_term(word, open_ended)),
        asks=asks,
        entities=skeleton.count("X"),
        route="direct" if open_ended else _route(skeleton[:ROUTE_PHRASES]),
        negated=any(word.kind == "negation" for word in spoken),
    )


def _ask_of(words: list[Word]) -> Ask:
    text = f" {' '.join(word.text for word in words if not word.quoted)} "
    return next((asks for asks, pattern in _ASKS if pattern.search(text)), "task")


def _plain_order(words: list[Word]) -> list[Word]:
    """谁是X的作者 is X的作者是谁."""
    if len(words) > 2 and words[0].text in ("谁", "什么", "哪里") and words[1].kind == "be":
        return [*words[2:], words[1], words[0]]
    return words


def _is_term(word: Word, open_ended: bool) -> bool:
    if word.kind in GRAMMAR:
        directs = word.kind in ("preposition", "conjunction", "negation")
        return word.kind in ("then", "degree", "mark") or (open_ended and directs)
    return word.kind not in ("name", "number")


def _skeleton(words: list[Word]) -> str:
    # One word is a noun, a verb or an adjective by turns, so the segmenter's choice says little.
    letters = re.sub("[nv]+", "n", letters_of(words))
    # 是, 有, the 在 of 在哪里 and the 的 of 是……的 or X的人口 can all be left out.
    return re.sub("[bh]|p(?=r)|o$|(?<=X)o", "", letters)


def _route(skeleton: str) -> Route:
    if re.search("X.*[ct].*X", skeleton):
        return "join"
    return "chain" if re.search("Xn.*on|Xn.*X", skeleton) else "direct"
