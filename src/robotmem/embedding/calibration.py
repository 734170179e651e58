"""What a model scores for texts that have nothing to do with each other.

Models differ widely: MiniLM gives such texts a cosine near 0, and e5 one near 0.75.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Embed: TypeAlias = Callable[[Sequence[str]], NDArray[np.float32]]

# Each note is unrelated to every query. They are what one robot might record and be asked, since
# texts of one walk of life lie closer than any two texts do.
_NOTES = (
    "The pallet was wrapped in foil",
    "Nurse Okafor works the night shift",
    "Tomatoes in row 7 are not ripe yet",
    "The lift is out of service until Monday",
    "Tighten the M6 bolts to 9 Nm",
    "Fog delayed the take-off",
    "The customer prefers tea without sugar",
    "Towels are folded in thirds and go on the top shelf",
    "Self-test passed",
    "The barcode on parcel 5512 could not be read",
    "A child left toys on the stairs",
    "Paint needs four hours to dry",
    "The compass drifts next to steel beams",
    "Trial 31 timed out",
    "Recycling is collected on Thursdays",
    "The suction pad leaks air because its rim is torn",
)
_QUERIES = (
    "how to slice bread",
    "welding seam quality",
    "where are the spare keys",
    "microphone noise",
    "reset the password",
    "feeding the fish",
    "what happened in the car park?",
    "plug in a USB cable",
    "smoke alarm",
    "the knee bends too far when walking",
    "mow the lawn",
    "who borrowed the ladder",
    "disk is full",
    "throw a ball",
    "water pressure too low",
    "close the curtains at dusk",
)
_CHINESE_NOTES = (
    "托盘已经用薄膜包好",
    "第七排的番茄还没熟",
    "电梯停运到周一",
    "大雾推迟了起飞",
    "顾客喝茶不加糖",
    "毛巾叠好后放在最上层",
    "自检通过",
    "包裹上的条码无法识别",
    "油漆需要四小时才能干",
    "每周四回收废品",
)
_CHINESE_QUERIES = (
    "怎么切面包",
    "焊缝质量",
    "备用钥匙在哪里",
    "麦克风有杂音",
    "重置密码",
    "给鱼喂食",
    "烟雾报警",
    "谁借了梯子",
    "磁盘已满",
    "水压太低",
)
_DEVIATIONS = 2.5


class Scale(NamedTuple):
    """The mean cosine of unrelated texts, and one that few of them reach."""

    unrelated: float
    threshold: float


def calibrate(embed_queries: Embed, embed: Embed, covers: Callable[[str], bool]) -> Scale:
    """The functions give vectors of length 1."""
    cosines = [embed_queries(_QUERIES) @ embed(_NOTES).T]
    if covers(_CHINESE_NOTES[0]):
        chinese = embed_queries(_CHINESE_QUERIES) @ embed(_CHINESE_NOTES).T
        # A model may have the tokens and yet see little difference. English must not suffer then.
        if 1 - chinese.mean() > (1 - cosines[0].mean()) * 2 / 3:
            cosines.append(chinese)
    # Each language counts alike.
    mean = float(np.mean([each.mean() for each in cosines]))
    deviation = float(np.sqrt(np.mean([np.square(each - mean).mean() for each in cosines])))
    return Scale(round(mean, 3), round(mean + _DEVIATIONS * deviation, 3))
