"""A Chinese question as a list of words, each with its part of speech."""

import re
from collections.abc import Iterator

import rjieba

from robotmem.mia.structure.template import Word

# The segmenter's dictionary is in simplified characters. Names are masked whatever their script,
# so the characters that questions are built from are enough.
_SIMPLIFIED = str.maketrans(
    "誰麼嗎個幾時裡裏兒為與還會沒長遠歲錢關係聯舉辦當軍們這請問樣於從對國數積紀齡貴產發導",
    "谁么吗个几时里里儿为与还会没长远岁钱关系联举办当军们这请问样于从对国数积纪龄贵产发导",
)
_REWORDINGS = [
    (r"^(?:(?:[你您]好|请问?|麻烦你?|帮[我忙]|你知道|我想知道|告诉我|机器人,)[, ]*)+", ""),
    (r"^查(?:一下|[查询])|[呢啊呀吧]?[?!。. ]{0,9}$|一下|到底|究竟", ""),
    (r"啥", "什么"),
    (r"哪儿|什么地方|何处|哪$", "哪里"),
    (r"为何", "为什么"),
    (r"何时|什么时间", "什么时候"),
    (r"(?:应该|该|要)?(?:怎么样(?!$)|怎么(?!样|办)|怎样|如何)(?:才能)?", "如何"),
    (r"(?:怎么样|如何)$", "是什么样"),
    (r"几岁|多大(?:年纪|年龄|岁数)", "多少岁"),
    (r"叫什么(?:名字)?$|是哪位$", "是什么"),
    (r"的?那一?年", "那年"),
    (r"哪一", "哪"),
    (r"一?共有|总共有?", "有"),
    (r"之间", ""),
    (r"(?<![获取赢夺觉记懂])得(?=[了过])", "获得"),
    (r"^(.*?)(?:是否|是不是)(?=是|都是|比)(.*?)吗?$", r"\1\2吗"),
    (r"^(.*?)(?:(是)否|([是有能会])[不没]\3)(.*?)吗?$", r"\1\2\3\4吗"),
]
_GRAMMAR = {
    "wh": "谁 什么 哪 哪些 哪里 多少 几 多 如何 为什么 什么时候 什么样",
    "be": "是",
    "have": "有",
    "of": "的",
    "preposition": "在 从 到 于 由 被 把 给 对 用 向 往 离 距离 位于",
    "conjunction": "和 还是 或 或者 、",
    "than": "比",
    "negation": "不 没 没有 不是 未 别 不要 不能",
    "degree": "更 最 比较",
    "filler": "吗 了 过 都 也 还 又 得 地 着 所 能 会 可以 个 大约 大概 现在 目前",
    "then": "那年 当年 时候 时 期间 今年 去年 明年 今天 明天 昨天 之前 之后 以前 以后",
}
_KIND = {word: kind for kind, words in _GRAMMAR.items() for word in words.split()}
_SAME = {"跟": "和", "与": "和", "及": "和", "以及": "和", "同": "和", "比较": "更"}
GRAMMAR = frozenset(_GRAMMAR) | {"mark"}

_NUMERAL = "[0-9零一二两三四五六七八九十百千万亿]"
_MEASURES = "个位座条家部本支名种所只颗首辆款项届次场张件艘架间"
# What the segmenter joins and a template needs apart, such as 多少岁, 哪座 and 更甜.
_JOINED = re.compile(
    rf"(为什么|什么时候|什么样|什么|多少|哪里|哪些|哪|谁|第(?:{_NUMERAL}+|几)|^[更最]|^几(?!乎)|吗$"
    r"|^[是有](?=[多几谁哪什])|(?:^|(?<=有))多(?=[大高长远久重深宽快厚]$))"
)
_QUOTED = """《[^》]{1,200}》|「[^」]{1,200}」|"[^"]{1,200}\""""
_LATIN = r"[A-Za-z0-9](?:[A-Za-z0-9_+#]|[-./:@&' ](?=[A-Za-z0-9]))*"
_WHOLE = re.compile(f"({_QUOTED}|什么时候|什么样|那年|{_LATIN})")
_NAME_TAGS = ("nr", "ns", "nt", "nz", "j")


def words_of(question: str) -> list[Word]:
    text = question.translate(_SIMPLIFIED)
    for pattern, replacement in _REWORDINGS:
        text = re.sub(pattern, replacement, text) or text
    words: list[Word] = []
    for piece, tag in _tagged(text):
        piece = _SAME.get(piece, piece)
        counted = words and (words[-1].text in ("哪", "几", "多少") or words[-1].text[0] == "第")
        if not (counted and piece in _MEASURES):
            kind, quoted = _kind_of(piece, tag), tag == "quoted"
            words.append(Word(piece.lower(), kind, kind == "name" and tag == "eng", quoted))
    return words


def _tagged(text: str) -> Iterator[tuple[str, str]]:
    endings = "的有是过了" + ("高大小多贵快长重" if "比" in text else "")
    for place, part in enumerate(_WHOLE.split(text)):
        if place % 2:
            yield part, "quoted" if part[0] in '《「"' else "eng"
            continue
        for word, tag in rjieba.tag(part):
            pieces = [word] if tag.startswith(_NAME_TAGS) else _JOINED.split(word)
            # A guess at an unknown name may swallow the next word: 塔有, and 罗高 in 比C罗高.
            if word[1:] and word[-1] in endings and not rjieba.has_word(word):
                pieces = [*_JOINED.split(word[:-1]), word[-1]]
            for piece in filter(str.strip, pieces):
                yield piece, tag if piece == word else rjieba.tag(piece)[0][1]


def _kind_of(word: str, tag: str) -> str:
    if word in _KIND:
        return _KIND[word]
    if re.fullmatch(f"第(?:{_NUMERAL}*|几)", word):
        return "degree"
    if re.fullmatch(r"[\d.:/-]+", word) or (tag == "m" and re.match(_NUMERAL, word)):
        return "number"
    if tag in ("eng", "quoted") or tag.startswith(_NAME_TAGS) or word == "·":
        return "name"
    if not any(map(str.isalnum, word)):
        return "mark"
    return "verb" if tag in ("v", "vi") else "adjective" if tag in ("a", "ad") else "noun"
