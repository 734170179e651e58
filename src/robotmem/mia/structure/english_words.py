"""An English question as a list of words, each with its part of speech."""

import re

from robotmem.mia.structure import lexicon
from robotmem.mia.structure.template import Word, neighbours

_GRAMMAR = {
    "wh": "what which who whom whose where when why how that whether",
    "be": "is are was were be been being am",
    "do": "do does did can could will would shall should must may might",
    "have": "has have had having",
    "article": "the a an",
    "determiner": "some any all every each this these those its his her their my our your few",
    "pronoun": "i me we us you he him she it they them there one ones",
    "of": "of",
    "possessive": "'s",
    "preposition": "in on at by for from to with as into onto about through during among amongst "
    "between under over above below before after near inside outside within around across against "
    "up down off out per via like since until",
    "conjunction": "and or but vs versus",
    "than": "than",
    "negation": "not no never without except neither nor",
    "filler": "also both too please currently now ever still once just really exactly actually "
    "many much so then",
}
_KIND = {word: kind for kind, words in _GRAMMAR.items() for word in words.split()}
GRAMMAR = frozenset(_GRAMMAR)
_BEFORE_A_NOUN = "the a an 's of than whose some many my your its his their our"
# Written in capitals, yet they say what is asked: the CEO of X is not the GDP of X.
_NOT_NAMES = frozenset({"tv", "ceo", "cfo", "cto", "gdp", "pm", "mp", "id", "url", "ip", "isbn"})

_REWORDINGS = [
    (r"\b(what|who|where|when|how|why|that|there|it)'s\b|\b(what|who|where)s\b", r"\1\2 is"),
    (r"\b(can)(?:'t|not)\b", r"\1 not"),
    (r"^how to\b", "how do I"),
    (r"\bwon't\b", "will not"),
    (r"\b(do|does|did|is|are|was|were|has|have|had|could|should|would)n'?t\b", r"\1 not"),
    (r"(?-i:(\b[A-Z]\w{0,40})) \([^()]{1,60}\)", r"\1"),  # "Mercury (planet)" is one name
    (r"(?<=\w)'re\b", " are"),
    (r"(?<=\w)'ve\b", " have"),
    (r"(?<=s)'(?= )(?![^']*\w'(?!\w))", "'s"),
]
_TOKEN = re.compile(
    r"""(?P<quoted>"[^"]{1,200}"|`[^`]{1,200}`|《[^》]{1,200}》|(?<!\S)'[^']{2,200}'(?!\w))
       |(?P<name>(?<!\S)(?:https?://|~?/|[A-Za-z]:\\)\S*[\w/])
       |(?P<word>'[sS]\b|\w+(?:(?:[-.&/@]|'(?![sS]\b)|(?<=\d)[,:](?=\d))\w+)*(?:(?<!\d)[+\#]+(?!\w))?)
       |(?P<mark>\S)""",
    re.VERBOSE,
)


def words_of(question: str) -> list[Word]:
    """`capital` is set only where the writer chose it, so it is evidence of a name."""
    for pattern, replacement in _REWORDINGS:
        question = re.sub(pattern, replacement, question, flags=re.IGNORECASE)
    tokens = [(match.lastgroup, match.group()) for match in _TOKEN.finditer(question)]
    # In a headline, or with caps lock on, capitals say nothing.
    headline = question.isupper() or (
        question.istitle() and any(text.lower() in _KIND for _, text in tokens[1:])
    )
    words: list[Word] = []
    for group, text in tokens:
        lower = text.lower()
        if group == "word":
            opens = not words or (words[-1].text in ".?!" and _KIND.get(lower) in ("wh", "do"))
            capital = not (text == lower or text == "I" or opens or headline)
            words.append(Word(lower, _kind_of(lower), capital and lower not in _NOT_NAMES))
        elif group == "quoted":
            words.append(Word(lower, "unknown", text[0] == "《" or text[1].isupper(), quoted=True))
        else:
            words.append(Word(lower, str(group)))
    # "The resting place" holds no verb, and neither does "which shows are".
    for before, word, after in neighbours(words):
        is_subject = word.text.endswith("s") and after.kind in ("be", "do", "have", "verb", "of")
        if word.kind == "verb" and (before.text in _BEFORE_A_NOUN.split() or is_subject):
            word.kind = "adjective" if after.kind == "noun" else "noun"
    return words


def _kind_of(word: str) -> str:
    if word in _KIND:
        return _KIND[word]
    if re.fullmatch(r"\d+(?:[-.,:/]\d+)*(?:-[a-z]+)?", word):
        return "number"
    if re.fullmatch(r"\d+(?:st|nd|rd|th)", word):
        return "adjective"
    if re.search(r"[\d_.&@+#]", word) or len(word) == 1:
        return "name"
    return "noun" if word in _NOT_NAMES else lexicon.kind_of(word)
