"""The template of a Chinese request."""

import re
from dataclasses import replace
from itertools import groupby

from robotmem.mia.structure.chinese_names import mask
from robotmem.mia.structure.chinese_tasks import mark_work
from robotmem.mia.structure.chinese_words import words_of
from robotmem.mia.structure.questions import question
from robotmem.mia.structure.tasks import instruction
from robotmem.mia.structure.template import (
    CONTENT,
    OPEN_ENDED,
    Ask,
    Route,
    Template,
    Word,
    neighbours,
)

# The first that matches says what is asked for.
_ASKS: list[tuple[Ask, str]] = [
    ("cause", " 为什么 "),
    ("method", " 如何 | 怎么办 "),
    ("time", " 什么时候 | 哪 [年天] "),
    ("amount", " (?:多少|几|第几) | 多 [大高长远久重深宽快厚]"),
    ("place", " 哪里 "),
    ("thing", " (?:谁|什么|什么样|哪|哪些|还是) |^ 列[出举] "),
    ("truth", " 吗 $"),
]


def read(request: str) -> Template:
    words = words_of(request)
    text = f" {' '.join(word.text for word in words if not word.quoted)} "
    asks: Ask = next((asks for asks, pattern in _ASKS if re.search(pattern, text)), "unknown")
    if asks == "unknown" and (work := mark_work(words)):
        return instruction(work)
    masked = mask([replace(word) for word in words], looks_up=asks not in OPEN_ENDED)
    # In 价格是多少 the topic is all that is asked, so only what is surely a name is masked.
    if not any(word.kind in (*CONTENT, "then", "degree") for word in masked):
        masked = mask(words, looks_up=False)
    words = [word for word in masked if word.text not in "?.!,。"]
    if words[2:] and words[0].text in ("谁", "什么", "哪里") and words[1].kind == "be":
        words = [*words[2:], words[1], words[0]]  # 谁是X的作者 is X的作者是谁.
    phrases = _phrases(words)
    return question(words, asks, phrases, _route(phrases))


def _phrases(words: list[Word]) -> list[str]:
    # One word is a noun, a verb or an adjective by turns, so the segmenter's choice says little.
    kinds = [
        "noun" if word.kind in ("verb", "adjective") else word.kind
        for before, word, after in neighbours(words)
        # 是, 有, the 在 of 在哪里 and the 的 of 是……的 or X的人口 can all be left out.
        if word.kind not in ("be", "have", "filler", "negation", "mark")
        and (word.kind, after.kind) not in (("preposition", "wh"), ("of", "edge"))
        and (before.kind, word.kind) != ("name", "of")
    ]
    return [kind for kind, _ in groupby(kinds)]


def _route(phrases: list[str]) -> Route:
    if phrases.count("name") > 1 and ("conjunction" in phrases or "than" in phrases):
        return "join"
    return "chain" if "name" in phrases and "of" in phrases[phrases.index("name") :] else "direct"
