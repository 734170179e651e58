"""Chinese put into English word by word, which is enough for an English model to place it.

Stores hold vectors of its output, so a change here needs a migration that renews them.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from robotmem.core import dictionary
from robotmem.process import no_fork

_RUN = re.compile(f"[{dictionary.HAN}]+")
_PUNCTUATION = str.maketrans(
    {chr(ord(narrow) + 0xFEE0): narrow for narrow in map(chr, range(0x21, 0x7F))}  # Full width
    | {"。": ".", "、": ","}
    | dict.fromkeys("“”《》「」『』【】·", " ")
)
_ASIDE = re.compile(r"\([^()]*\)|\[[^\]]*\]|\{[^}]*\}|\b(?:sb|sth|lit|fig|esp|etc)\b(?:'s|\.)?")
_NO_MEANING = re.compile(
    r"CL:|surname |(?:\w+ )?variant of|see |also (?:written|pr)|used in|classifier|abbr|Taiwan pr"
)
_PROPER_NAME = ("nr", "ns", "nrt", "nrfg")
_LONGEST_WORD = 6
_LETTERS_PER_PLACE = 4

_UNSAID = "的地得了着过吗呢吧啊呀嘛之所把将被个只件些就都也还又而则其以于对请们"
# A dictionary lists the oldest sense first. These are the usual ones of grammar, and of machines.
_USUAL = """是=is 在=in 有=has 和=and 与=and 及=and 为=as 会=will 能=can 要=need 从=from 到=to
向=toward 给=give 由=by 用=use 让=let 后=after 前=before 时=when 里=inside 中=in 上=on 下=under
不=not 没=not 没有=no 未=not 别=don't 不要=don't 太=too 很=very 快=fast 长=long 年=year 月=month
日=day 号=number 次=times 米=meters 度=degrees 点=point 他=he 她=she 它=it 我=I 该=this 这=this
那=that 多少=how_many 哪=which 哪里=where 哪儿=where
怎么=how 为什么=why 什么时候=when 怎么办=what_to_do 掉=drop 坏=broken
关=close 开=open 门=door 灯=light 放=put 拿=take 抓=grasp 滑=slippery 倒=fall 撞=hit 卡=stuck
电=electricity 力=force 抓取=grasp 夹爪=gripper 夹具=gripper 机械臂=robot_arm 充电桩=charging_dock
充电座=charging_dock 电量=battery_level 没电=out_of_power 电机=motor 关节=joint 打滑=slip 滑落=slip
卡住=stuck 标定=calibration 里程计=odometry 底盘=chassis 力矩=torque 货架=shelf 托盘=tray 地面=floor
故障=fault 避障=obstacle_avoidance 建图=mapping 位姿=pose 工件=workpiece 相机=camera 镜头=lens
岁=years_old 分=points 秒=seconds 楼=floor 层=level 称=called 丢=lose 换=replace"""
_CHOSEN = dict.fromkeys(_UNSAID, "") | {
    word: gloss.replace("_", " ") for word, gloss in (pair.split("=") for pair in _USUAL.split())
}


def glossed(text: str) -> str:
    """`text` with English for its Chinese words. What the dictionary lacks stays as it is."""
    return _glossed(text) if dictionary.is_chinese(text) else text


@lru_cache(maxsize=1024)
def _glossed(text: str) -> str:
    plain = dictionary.simplified(text).translate(_PUNCTUATION)
    english = _RUN.sub(lambda run: f" {' '.join(_glosses(run[0]))} ", plain)
    return " ".join(english.split()) if any(map(str.isalnum, english)) else text


def _glosses(run: str) -> Iterator[str]:
    with no_fork:  # A child that was forked in the middle of an import could never finish it.
        import rjieba

    word, is_name = "", False
    for following, tag in rjieba.tag(run):
        joined = word + following
        if word and (joined in _CHOSEN or (len(joined) > 2 and dictionary.readings(joined))):
            word = joined
        else:
            yield _gloss(word, is_name)
            word, is_name = following, tag in _PROPER_NAME
    yield _gloss(word, is_name)


@lru_cache(maxsize=1 << 14)
def _gloss(word: str, is_name: bool) -> str:
    if word in _CHOSEN:
        return _CHOSEN[word]
    if lines := dictionary.readings(word):
        return _meaning(lines)
    pieces = list(_pieces(word))
    if is_name and len(word) > 2 and len(pieces) == len(word):
        each = list(filter(None, map(dictionary.readings, pieces)))
        if len(each) == len(pieces):
            return "".join(map(_sound, each))
    return word if pieces == [word] else " ".join(_gloss(piece, False) for piece in pieces)


def _pieces(word: str) -> Iterator[str]:
    """The longest known words in it, from the left."""
    while word:
        starts = (word[:length] for length in range(_LONGEST_WORD, 1, -1))
        piece = next((s for s in starts if s in _CHOSEN or dictionary.readings(s)), word[0])
        yield piece
        word = word[len(piece) :]


def _meaning(lines: str) -> str:
    """Of a word's readings, a common noun comes before a name, and then the richest is usual."""
    readings = [(line[1].islower(), _senses(line)) for line in lines.splitlines()]
    _, senses = max(readings, key=lambda r: (bool(r[1]), r[0], len(r[1])))
    # The earlier senses are the commoner, and a long one is an explanation or a rare word.
    costs = [len(sense) + _LETTERS_PER_PLACE * place for place, sense in enumerate(senses)]
    return senses[costs.index(min(costs))] if senses else _sound(lines)


def _senses(line: str) -> list[str]:
    senses = (sense.strip() for sense in re.split("[/;]", _ASIDE.sub("", line)))
    heads = (_RUN.split(s.partition(",")[0])[0] for s in senses if not _NO_MEANING.match(s))
    return [head.removeprefix("to ").removeprefix("be ").strip(" ?!.") for head in heads if head]


def _sound(lines: str) -> str:
    return "".join(filter(str.isalpha, lines[: lines.index("]")])).lower()
