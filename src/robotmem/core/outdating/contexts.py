"""What a part of a context says about a fact: whose it is, which trial it is from, or neither.

A text names something, and a number or flag is a reading, unless its name says otherwise.
"""

import re
from functools import lru_cache
from typing import Any, Literal, TypeAlias

from robotmem.core.outdating import english
from robotmem.core.sameness.phrases import words

Bearing: TypeAlias = Literal["subject", "trial", "reading"]

_IDS = words("id name serial number no")
_MEASURED = words(
    "position point level step phase stage mode task test trial policy strategy method"
)
_THINGS = english.LABELLED - _MEASURED | words("object item user patient customer map")
_CHINESE_THINGS = ("号", "房间", "楼层", "机器人")
_OUTCOMES = words("success succeeded failure failed outcome result reward score 结果 成功 失败")
_TRIALS = _OUTCOMES | words("""
    params parameters settings config task trial attempt episode run lap seed experiment mode policy
    strategy method force torque speed gain mass weight payload load friction 参数
""")
# As the last word of a path, or before "id".
_PASSING = words("frame message msg request trace")
_READINGS = _PASSING | words("""
    time timestamp stamp ts date datetime at clock uptime elapsed duration battery status state
    source note 时间 时间戳 电量 状态 来源 备注
""")
_POSES = words("pose odom odometry heading")
_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\x00-\x7f]+")
_INSTANT = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?|\d\d:\d\d:\d\d\S*")


def bearing(path: tuple[str, ...], leaf: Any) -> Bearing:
    if isinstance(leaf, str) and leaf.lower() in _OUTCOMES:
        return "trial"
    if isinstance(leaf, str) and _INSTANT.fullmatch(leaf):
        return "reading"
    items = leaf if isinstance(leaf, list) else [leaf]
    return _bearing(path, any(isinstance(item, str) for item in items), type(leaf) is int)


@lru_cache(maxsize=1 << 10)
def _bearing(path: tuple[str, ...], is_text: bool, is_whole: bool) -> Bearing:
    names = ["", "", *(name.lower() for key in path for name in _NAME.findall(key))]
    is_id = names[-1] in _IDS
    noun = names[-2] if is_id else names[-1]
    is_reading = noun in (_PASSING if is_id else _READINGS) or not _POSES.isdisjoint(names)
    if is_reading and path[0] != "params":
        return "reading"
    if (is_text or is_whole) and (noun in _THINGS or noun.endswith(_CHINESE_THINGS)):
        return "subject"
    if not _TRIALS.isdisjoint(names):
        return "trial"
    if is_text or is_id:
        return "subject"
    # Two places may each have a door, so only an announcement reaches from one to the other.
    return "trial" if path[0] == "spatial" else "reading"
