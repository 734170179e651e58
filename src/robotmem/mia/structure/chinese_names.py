"""Which words of a Chinese question name its entities.

The segmenter knows many names. The rest show by their place: a question opens with its topic, both
sides of 和 and 比 are entities, and what follows 的 is the thing asked about.
"""

import re
from itertools import groupby, pairwise

from robotmem.mia.structure.template import CONTENT, EDGE, ENTITY, NUMBER, Word, name

# Common nouns that end a name (苹果公司, 2010年世博会), and measures that end a number.
_ENDING = re.compile(
    "(?:公司|集团|[大中]学|学院|银行|医院|机场|车站|大[桥厦]|广场|公园|博物馆|乐队|俱乐部|汽车|手机"
    "|王朝|帝国|战争|革命|[联标]赛|[运博奥]会|[杯奖队塔山峰河江湖海岛省市县号年月日届瓶碗个台])$"
)
# Single characters that say something of a name. Any other is a piece that the segmenter cut off.
_WORDS_OF_ONE = "人语话菜币歌书写演唱画建造生死住叫属教娶嫁说吃卖买拍当高矮长短大小多少重轻贵远近"


def mask(words: list[Word], *, looks_up: bool) -> list[Word]:
    """`words` with each entity as one word. Only a look-up has common nouns for entities."""
    grouped = groupby(words, lambda word: word.kind in (*CONTENT, "name", "number"))
    runs = [[EDGE], *([*run] for _, run in grouped), [EDGE]]
    for (*_, before), run, (after, *_) in zip(runs, runs[1:], runs[2:], strict=False):
        if run[0].kind not in (*CONTENT, "name", "number"):
            continue
        # The segmenter takes 山峰 for a name, and 美国的GDP asks for the GDP.
        asked_for = before.kind in ("of", "degree", "wh") and before.text not in ("谁", "为什么")
        if asked_for and run[0].kind == "name" and (before.kind == "of" or not run[0].capital):
            run[0].kind = "name" if run[0].quoted else "noun"
        if looks_up:
            name(_placed(before, run, after, any(word.text == "谁" for word in words[:2])))
        for last, word in pairwise(run):
            is_piece = word.kind != "verb" and not _says_something(word) and last.kind == "name"
            if last.kind in ("name", "number") and (is_piece or _ENDING.search(word.text)):
                name([last, word] if last.kind == "name" or word.text[1:] else [])
                word.kind = last.kind
            elif word.kind == "name" and last.kind in ("noun", "number") and not asked_for:
                name([last] if last is run[0] or not _says_something(last) else [])
    masked: list[Word] = []
    for kind, group in groupby(words, lambda word: word.kind):
        placeholder = {"name": ENTITY, "number": NUMBER}.get(kind)
        masked += [Word(placeholder, kind)] if placeholder else group
    return masked


def _placed(before: Word, run: list[Word], after: Word, asks_who: bool) -> list[Word]:
    """The words of a phrase that its place in the sentence shows to be a name."""
    opens, has_name = before.kind in ("edge", "mark"), any(word.kind == "name" for word in run)
    if before.kind == "than":  # What is compared ends the phrase: 比上海大.
        return run[:-1] or (run if after.kind in ("degree", "wh") else [])
    if after.kind in ("than", "conjunction") and (opens or before.kind == "conjunction"):
        return run
    if before.kind == "conjunction" and after.kind != "of":
        return run[: next((at for at, w in enumerate(run) if at and _says_something(w)), None)]
    if has_name:
        return []
    # 从学校到……, 谁发明了电话, and the topic: all of 流浪地球的, and 咖啡 of 咖啡价格.
    follows = before.text in ("离", "距离", "从", "到") or before.kind == "conjunction"
    if follows or (asks_who and before.text in ("了", "是")):
        return run
    verb = next((at for at, word in enumerate(run) if at and word.kind == "verb"), None)
    is_end = _ENDING.search(run[-1].text) or not _says_something(run[-1])
    whole = is_end or after.kind == "of" or (run[0].kind == "number" and not run[2:])
    return (run[: verb or (None if whole else -1)] or run) if opens else []


def _says_something(word: Word) -> bool:
    return word.kind not in ("name", "number") and (
        len(word.text) > 1 or word.text in _WORDS_OF_ONE
    )
