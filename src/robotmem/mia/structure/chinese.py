"""The template of a Chinese request: its words, which of them are names, and what it asks."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, pairwise

import rjieba

from robotmem.core.dictionary import simplified
from robotmem.core.wordlists import WordLists
from robotmem.mia.structure import template
from robotmem.mia.structure.template import CONTENT, EDGE, Word, name, neighbours, section_of

_LISTS = WordLists(__name__, "chinese.txt")
_KIND, _SAME = _LISTS.mapping("GRAMMAR"), _LISTS.mapping("SAME")
_GRAMMAR = frozenset({*_KIND.values(), "mark"})
_REWORDINGS = template.rewordings(_LISTS)

_NUMERAL = "[0-9零一二两三四五六七八九十百千万亿]"
# What the segmenter joins and a template needs apart, such as 多少岁, 哪座 and 更甜.
_JOINED = re.compile(
    rf"(为什么|什么时候|什么样|什么|多少|哪里|哪些|哪|谁|第(?:{_NUMERAL}+|几)|^[更最]|^几(?!乎)|吗$"
    r"|^[是有](?=[多几谁哪什])|(?:^|(?<=有))多(?=[大高长远久重深宽快厚]$))"
)
_QUOTED = """《[^》]{1,200}》|「[^」]{1,200}」|"[^"]{1,200}\""""
_LATIN = r"[A-Za-z0-9](?:[A-Za-z0-9_+#]|[-./:@&' ](?=[A-Za-z0-9]))*"
_WHOLE = re.compile(f"({_QUOTED}|什么时候|什么样|那年|{_LATIN})")
_NAME_TAGS = ("nr", "ns", "nt", "nz", "j")

# The first that matches says what is asked for.
_ASKS: list[tuple[template.Ask, str]] = [
    ("cause", " 为什么 "),
    ("method", " 如何 | 怎么办 "),
    ("time", " 什么时候 | 哪 [年天] "),
    ("amount", " (?:多少|几|第几) | 多 [大高长远久重深宽快厚]"),
    ("place", " 哪里 "),
    ("thing", " (?:谁|什么|什么样|哪|哪些|还是) |^ 列[出举] "),
    ("truth", " 吗 $"),
]
_ENDING, _COUNTED = re.compile(_LISTS.pattern("ENDING")), re.compile(_LISTS.pattern("COUNTED"))
_HEADING = re.compile("([向往朝])([左右前后上下东西南北])(.+)")
_BEFORE_A_NOUN = ("of", "preposition", "number", "object")


def read(request: str) -> template.Template:
    words = _words_of(request)
    text = f" {' '.join(word.text for word in words if not word.quoted)} "
    matching = (asks for asks, pattern in _ASKS if re.search(pattern, text))
    asks: template.Ask = next(matching, "unknown")
    if asks in ("unknown", "method") and (work := _mark_work(words[words[0].text == "如何" :])):
        return template.instruction(work, "task" if asks == "unknown" else asks)
    said, personal = template.wording(words), template.is_personal(words)
    looks_up = asks not in template.OPEN_ENDED and not personal
    masked = _mask([replace(word) for word in words], looks_up=looks_up)
    # In 价格是多少 the topic is all that is asked, so only what is surely a name is masked.
    if not any(word.kind in (*CONTENT, "then", "degree") for word in masked):
        masked = _mask(words, looks_up=False)
    words = [word for word in masked if word.text not in "?.!,。"]
    if words[2:] and words[0].text in ("谁", "什么", "哪里") and words[1].kind == "be":
        words = [*words[2:], words[1], words[0]]  # 谁是X的作者 is X的作者是谁.
    phrases = _phrases(words)
    found = template.question(words, asks, phrases, _route(phrases))
    return found._replace(words=said, personal=personal)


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


def _route(phrases: list[str]) -> template.Route:
    if phrases.count("name") > 1 and ("conjunction" in phrases or "than" in phrases):
        return "join"
    return "chain" if "name" in phrases and "of" in phrases[phrases.index("name") :] else "direct"


def _words_of(question: str) -> list[Word]:
    text = simplified(question)  # as the segmenter's dictionary is
    for pattern, replacement in _REWORDINGS:
        text = re.sub(pattern, replacement, text) or text
    words: list[Word] = []
    for piece, tag in _tagged(text):
        kind = _kind_of(piece := _SAME.get(piece, piece), tag)
        words.append(Word(piece.lower(), kind, kind == "name" and tag == "eng", tag == "quoted"))
    return words


def _tagged(text: str) -> Iterator[tuple[str, str]]:
    for place, part in enumerate(_WHOLE.split(text)):
        if place % 2:
            yield part, "quoted" if part[0] in '《「"' else "eng"
            continue
        for word, tag in rjieba.tag(part):
            pieces = [word] if tag.startswith(_NAME_TAGS) else _JOINED.split(word)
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


def _mask(words: list[Word], *, looks_up: bool) -> list[Word]:
    """`words` with each entity as one word. Only a look-up has common nouns for entities.

    The segmenter knows many names. The rest show by their place: a question opens with its topic,
    both sides of 和 and 比 are entities, and what follows 的 is the thing asked about.
    """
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
        placeholder = {"name": template.ENTITY, "number": template.NUMBER}.get(kind)
        masked += [Word(placeholder, kind)] if placeholder else group
    return masked


def _placed(before: Word, run: list[Word], after: Word, asks_who: bool) -> list[Word]:
    """The words of a phrase that its place in the sentence shows to be a name."""
    opens, has_name = before.kind in ("edge", "mark"), any(word.kind == "name" for word in run)
    if before.kind == "than":  # What is compared ends the phrase: 比上海大.
        return run[:-1] or (run if after.kind in ("degree", "wh") else [])
    if after.kind in ("than", "conjunction") and (opens or before.kind == "conjunction"):
        return run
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
        len(word.text) > 1 or word.text in _LISTS.WORDS_OF_ONE
    )


def _mark_work(words: list[Word]) -> list[Word] | None:
    """`words` with the kinds "act", "state" and "quality". `None` if they give no instruction."""
    words = [piece for before, word, _ in neighbours(words) for piece in _pieces(before, word)]
    words = [word for word in words if word.text not in ("好", "过", "了")]
    for before, word, after in neighbours(words):
        section = section_of(word.text)
        describes = after.kind == "of"
        if before.text in ("向", "往", "朝") and word.text in ("上", "下", "后"):
            word.text = {"上": "up", "下": "down"}.get(word.text, word.text)
        elif word.text == "我" and describes:
            word.text, word.kind = "我的", "determiner"
        elif word.text in ("把", "将", "给", *_LISTS.MARKERS):
            word.text, word.kind = "", "object" if word.text in "把将给" else "filler"
        elif word.text == "去" and before.kind in ("name", "noun"):
            word.text, word.kind = "到", "preposition"
        elif section in ("actions", "states"):
            word.kind = "state" if describes or before.kind == "object" else "act"
        elif section == "relations":
            word.kind = "preposition"
        elif section not in (None, "others") or word.kind in _GRAMMAR:
            continue
        elif word.kind == "adjective" or (word.kind == "verb" and describes):
            word.kind = "noun" if section_of(word.text[0]) == "looks" else "quality"
        elif word.kind == "verb" and before.kind not in _BEFORE_A_NOUN:
            # After a verb comes its object, which the segmenter may take for another verb.
            word.kind = "noun" if before.kind == "act" and word.text[1:] else "act"
    acts = any(word.kind == "act" for word in words)
    opens = ("act", "object", "preposition", "negation", "filler")
    return words if acts and words[0].kind in opens else None


def _pieces(before: Word, word: Word) -> list[Word]:
    """The segmenter joins verbs to their neighbours (放进), and counts to nouns (两只手)."""
    text, known = word.text, _LISTS.MARKERS
    counted = _COUNTED.match(text)
    if counted and (counted[1] or (before.kind == "number" and not text[1:])):
        pieces = Word(counted[1].lstrip("这那"), "number"), Word(text[counted.end() :], "noun")
        return [piece for piece in pieces if piece.text]
    if heading := _HEADING.fullmatch(text):  # It takes 向左转 for a name.
        return [*map(Word, heading.groups(), ("preposition", "noun", "verb"))]
    if before.text in ("再", "然后", "并", "并且") and word.kind != "verb" and not section_of(text):
        for cut in range(len(text) - 1, 0, -1):  # A verb is due, and it takes 关上门 for a noun.
            if section_of(text[:cut]) in ("actions", "states"):
                return [Word(text[:cut], "verb"), Word(text[cut:], "noun")]
    if word.kind != "name" and not section_of(text) and text not in known and len(text) < 5:
        for head, tail in ((text[:cut], text[cut:]) for cut in range(1, len(text))):
            leads = section_of(head) in ("actions", "states", "directions", "relations")
            follows = section_of(tail) in ("relations", "directions") or tail in known
            is_object = section_of(before.text) and not follows  # 按开关
            is_verb = (word.kind == "verb" or tail == "好") and not is_object
            if (is_verb and follows) or (leads and (follows or (is_verb and section_of(tail)))):
                return [Word(head, "verb"), Word(tail, "verb")]
    return [Word(text, word.kind, word.capital)]
