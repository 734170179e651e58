"""Which words of a Chinese instruction are its verbs and states."""

import re

from robotmem.mia.structure.chinese_words import GRAMMAR
from robotmem.mia.structure.template import Word, neighbours
from robotmem.mia.structure.vocabulary import section_of

_COUNTED = re.compile(
    "([这那一两二三四五六七八九十每]*)[个只本张把支瓶杯块条件台辆盒份封双根颗位间袋箱碗些]"
)
_HEADING = re.compile("([向往朝])([左右前后上下东西南北])(.+)")
# They mark a place or a finished act, and say nothing themselves.
_MARKERS = "我 它 它们 好 掉 起 上 里 中 内 上面 里面 一点 然后 再 并 并且 先 来 起来 后"
_BEFORE_A_NOUN = ("of", "preposition", "number", "object")


def mark_work(words: list[Word]) -> list[Word] | None:
    """`words` with the kinds "act", "state" and "quality". `None` if they give no instruction."""
    words = [piece for before, word, _ in neighbours(words) for piece in _pieces(before, word)]
    words = [word for word in words if word.text not in ("好", "过", "了")]
    for before, word, after in neighbours(words):
        section = section_of(word.text)
        describes = after.kind == "of"
        if before.text in ("向", "往", "朝") and word.text in ("上", "下", "后"):
            word.text = {"上": "up", "下": "down"}.get(word.text, word.text)
        elif word.text in ("把", "将", "给", *_MARKERS.split()):
            word.text, word.kind = "", "object" if word.text in "把将给" else "filler"
        elif word.text == "去" and before.kind in ("name", "noun"):
            word.text, word.kind = "到", "preposition"
        elif section in ("actions", "states"):
            word.kind = "state" if describes or before.kind == "object" else "act"
        elif section == "relations":
            word.kind = "preposition"
        elif section or word.kind in GRAMMAR:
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
    text, known = word.text, _MARKERS.split()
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
