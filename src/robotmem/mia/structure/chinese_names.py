"""Which words of a Chinese question name its entities.

The segmenter knows many names. The rest show by their place: a question opens with its topic, both
sides of 和 and 比 are entities, and what follows 的 is the thing asked about.
"""

import re
from itertools import groupby, takewhile

from robotmem.mia.structure.chinese_words import GRAMMAR
from robotmem.mia.structure.template import EDGE, ENTITY, NUMBER, Word

# Common nouns that end a name: 苹果公司, 2010年世博会.
_NAME_ENDING = re.compile(
    "(?:公司|集团|大学|学院|中学|银行|医院|机场|车站|大桥|大厦|广场|公园|博物馆|铁路|高铁|乐队|俱乐部"
    "|汽车|手机|王朝|帝国|共和国|战争|革命|战役|联赛|锦标赛|[运博奥]会|[杯奖队塔山峰河江湖海岛省市县号])$"
)
# Single characters that say something of a name. Any other is a piece that the segmenter cut off.
_WORDS_OF_ONE = frozenset("人语话菜币歌书写演唱画建造生死住叫属教娶嫁说吃卖买拍当高长大小多重贵远")
_MEASURED = re.compile("[杯瓶碗个只张台辆部本斤件份条头]|公斤|[年月日届]")


def mask(words: list[Word], *, looks_up: bool) -> list[Word]:
    """`words` with each entity as one word. Only a look-up has common nouns for entities."""
    runs = [list(run) for _, run in groupby(words, lambda word: word.kind in GRAMMAR)]
    for place, run in enumerate(runs):
        if run[0].kind in GRAMMAR:
            continue
        before = runs[place - 1][-1] if place else EDGE
        after = runs[place + 1][0] if place + 1 < len(runs) else EDGE
        _doubt_names(before, run, looks_up)
        if looks_up:
            _mark_by_place(before, run, after)
        _widen_names(run)
    if looks_up and not any(word.kind == "name" for word in words):
        _mark_object(words)
    masked: list[Word] = []
    for kind, group in groupby(words, lambda word: word.kind):
        placeholder = {"name": ENTITY, "number": NUMBER}.get(kind)
        masked += [Word(placeholder, kind)] if placeholder else group
    return masked


def _doubt_names(before: Word, run: list[Word], looks_up: bool) -> None:
    """The segmenter takes 山峰 and 张开 for names. No name follows 的, 哪 or 如何."""
    asked_for = before.kind in ("of", "degree") or (
        before.kind == "wh" and before.text not in ("谁", "为什么")
    )
    opens_task = before is EDGE and not looks_up and len(run[0].text) < 3 and len(run) > 1
    # Latin letters are a name, except as the thing asked about: 美国的GDP.
    certain = run[0].quoted or (run[0].text.isascii() and before.kind != "of")
    if run[0].kind == "name" and not certain and (asked_for or opens_task):
        run[0].kind = "noun"


def _mark_by_place(before: Word, run: list[Word], after: Word) -> None:
    opens = before is EDGE or before.kind == "mark"
    end_of_a_way = before.text in ("离", "距离", "从", "到") or (
        opens and after.text in ("到", "离")
    )
    if end_of_a_way and len(run) == 1:
        _name(run)
    elif before.kind == "than":
        # What is compared ends the phrase: 比上海大.
        _name(run[:-1] or (run if after.kind in ("degree", "wh") else []))
    elif after.kind in ("than", "conjunction") and (opens or before.kind == "conjunction"):
        _name(run)
    elif before.kind == "conjunction":
        ends = [place for place, word in enumerate(run) if place and _says_something(word)]
        _name(run[: ends[0]] if ends and after.kind != "of" else run)
    elif opens and not any(word.kind == "name" for word in run):
        _name(_topic(run, after))


def _says_something(word: Word) -> bool:
    return word.kind != "name" and (len(word.text) > 1 or word.text in _WORDS_OF_ONE)


def _topic(run: list[Word], after: Word) -> list[Word]:
    """The entity in an opening phrase with no known name: 咖啡 of 咖啡价格, all of 流浪地球的."""
    if len(run) == 1:
        return run
    if after.kind == "of" and run[-1].kind != "verb":
        return run
    verbs = [place for place, word in enumerate(run) if place and word.kind == "verb"]
    if verbs:
        return run[: verbs[0]]
    counted = run[0].kind == "number" and len(run) < 3
    whole = counted or _NAME_ENDING.search(run[-1].text) or not _says_something(run[-1])
    return run if whole or len(run[0].text) == 1 == len(run) - 1 else run[:-1]


def _name(words: list[Word]) -> None:
    for word in words:
        word.kind = "name"


def _widen_names(run: list[Word]) -> None:
    """Take in a name's year, its ending, and the pieces that the segmenter cut off it."""
    for place in range(1, len(run)):
        word, last = run[place], run[place - 1]
        if last.kind == "number" and _MEASURED.fullmatch(word.text):
            word.kind = "number"
        elif last.kind in ("name", "number") and _NAME_ENDING.search(word.text):
            word.kind = "name"
        elif last.kind == "name" and not last.quoted and word.kind != "verb":
            word.kind = word.kind if _says_something(word) else "name"
    for place in reversed(range(len(run) - 1)):
        word = run[place]
        piece = word.kind == "noun" and (place == 0 or not _says_something(word))
        if run[place + 1].kind == "name" and (word.kind == "number" or piece):
            word.kind = "name"


def _mark_object(words: list[Word]) -> None:
    """In 谁发明了电话 the entity comes last."""
    for place, word in enumerate(words[:-1]):
        if word.text == "了" or (word.kind == "be" and words[0].text == "谁"):
            _name(list(takewhile(lambda word: word.kind not in GRAMMAR, words[place + 1 :])))
            return
