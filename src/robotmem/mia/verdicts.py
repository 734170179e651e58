"""Whether a label, in the words that people use, calls an answer good or bad."""

import re
import unicodedata

_GOOD = (
    r"\b(?:good|great|correct|right|ok|okay|fine|perfect|excellent|nice|helpful|useful|accurate|true"
    r"|works?|worked|success(?:ful)?|pass(?:ed)?|positive|thumbs.?up|^y(?:es|ep)?)\b|^\+1$|[👍✅✓✔]"
    r"|好(?![像久难慢])|对(?![不于比])|正确|(?<![标批水])准(?!备)|完美"
    r"|满意|[有能]用|有帮助|成功|可以|(?<!还)行|棒|赞|^是的?$"
)
_BAD = (
    r"\b(?:bad|wrong|incorrect|inaccurate|false|poor|terrible|awful|useless|unhelpful"
    r"|fail(?:ed|ure|s)?|unsuccessful|errors?|mistakes?|problems?|negative|thumbs.?down"
    r"|^n(?:o|ope)?(?! \w))\b|^-1$|[👎❌✗]"
    r"|差(?!不多)|错|坏|糟|烂|失败|[没无难]用|答非所问|有误|问题|^否$|^不是?$"
)
_NOT = (
    r"(?:\b(?:not|no|never|nothing|cannot|hardly|far from"
    r"|(?:did|does|do|is|was|are|ca|wo)nt)|n['’]t) "
    r"(?:(?:think|believe|sure) )?(?:[\w'’]+ ){0,2}?"
    r"|(?:不|没有?|未|无法?)(?:是|太|很|怎么|够|完全|什么|[能算会]|觉得|认为|回?答|[做说猜找弄]){0,3}"
)
# Whoever gives the right answer says that this one was not.
_CORRECTION = (
    r"\b(?:right|correct) (?:answer|one) (?:is|was|should|would)\b|\bnot what i\b"
    r"|(?:正确|标准)的?答案[是为应]"
)
_OPINION = re.compile(f"{_CORRECTION}|(?P<denied>{_NOT})?(?:(?P<good>{_GOOD})|{_BAD})")


def verdict_of(label: str) -> bool | None:
    """True for "good" and 不错, False for "not right" and 差, `None` if it says neither.

    Any complaint outweighs praise: "nice, but wrong" is bad.
    """
    plain = unicodedata.normalize("NFKC", label).casefold().strip(" \t\n.!。")
    opinions = [bool(m["good"]) != bool(m["denied"]) for m in _OPINION.finditer(plain)]
    return all(opinions) if opinions else None
