import pytest

from robotmem.core.annotation import CATEGORIES, TAGS, annotate
from robotmem.core.wordlists import WordLists

TRIGGERS = list(WordLists("robotmem.core", "annotation.txt").rows("TRIGGERS"))
FULL_CONTEXT = {"params": {"force": 1}, "spatial": {"at": [0]}, "robot": {"id": 1}, "task": "push"}
EXAMPLES = {
    "constraint": [
        "Never exceed 40 N on the glass door",
        "the arm must stop at the line",
        "when the light is red, don't move",
        "Always home the arm first",
        "夹爪力不能超过40N",
        "禁止在坡道上停车",
        "别抓刀刃",
    ],
    "postmortem": [
        "the grasp failed because the force was too low",
        "Root cause: a loose cable",
        "Lesson learned: check the cable first",
        "抓取失败，因为夹爪力太小",
        "复盘：线缆松动",
    ],
    "gotcha": [
        "Watch out: the driver reports degrees",
        "the driver silently drops frames",
        "Warning: the gripper opens on reboot",
        "这里有个坑：驱动返回的是角度",
        "小心，夹爪重启后会张开",
    ],
    "decision": ["we decided to use suction for boxes", "决定改用吸盘"],
    "pattern": [
        "the wheels usually slip after rain",
        "it drifts every time",
        "每次下雨后轮子都打滑",
    ],
    "observation": [
        "grip_force=12.5N produces optimal grasp success rate for cylindrical objects",
        "suction does not work on the mesh bag",
        "soft pads do not scratch glass",
        "suction fails on mesh because air leaks",
        "the mug never slips",
        "the grasp failed",
        "the mustard is on the shelf",
        "the seal holds because the old pad failed",
        "吸盘不可以抓起纸箱",
        "相机能识别红色杯子",
        "机器人不得不绕行",
        "雨天定位不准",
        "小心地放下盘子",
    ],
}


@pytest.mark.parametrize(
    ("category", "text"), [(name, text) for name, texts in EXAMPLES.items() for text in texts]
)
def test_wording_decides_the_category(category, text):
    assert category in CATEGORIES
    assert annotate(text, FULL_CONTEXT).category == category


def test_confidence_rises_from_the_floor_with_each_kind_of_detail():
    scores = [
        annotate("the grasp holds", {}).confidence,
        annotate("the grasp holds at 9", {}).confidence,
        annotate("the grasp holds at 9 N", {}).confidence,
        annotate("the grasp holds at 9 N because the can is rigid", {}).confidence,
        annotate("the grasp holds at 9 N because the can is rigid", {"day": 1}).confidence,
        annotate("the grasp holds at 9 N because the can is rigid", FULL_CONTEXT).confidence,
    ]
    assert scores == [0.80, 0.82, 0.84, 0.87, 0.89, 0.93]


@pytest.mark.parametrize(
    ("note", "cause"),
    [
        ("the mug slips", " because it is wet"),
        ("the mug slips", " because it is wet, unless it is new"),
        ("the mug slips due to oil", " because the seal leaks"),
        ("it is wet, so it slips at 9 N, hence the pads", " because they are soft"),
        ("杯子在9牛时滑落", "，因为表面太湿"),
    ],
)
def test_adding_a_cause_raises_confidence_within_the_ceiling(note, cause):
    assert annotate(note, FULL_CONTEXT).confidence < annotate(note + cause, FULL_CONTEXT).confidence
    assert annotate(note + cause, FULL_CONTEXT).confidence <= 0.95


@pytest.mark.parametrize(
    ("text", "tags"),
    [
        ("Grabbing mugs drains the batteries", ("grasping", "battery")),
        ("抓取杯子很耗电量", ("grasping", "battery")),
        ("the alarm on the farm is enforced", ()),
        ("深度学习", ()),
        ("the dock was unsuccessful", ("docking", "failure")),
    ],
)
def test_tags_come_from_whole_words_in_order(text, tags):
    assert annotate(text, {}).tags == tags


def test_every_trigger_gives_its_own_tag():
    wrong = [
        (tag, trigger)
        for tag, triggers in TRIGGERS
        for trigger in triggers
        if tag and tag not in annotate(trigger, {}).tags
    ]
    assert wrong == []


def test_each_of_over_fifty_tags_has_triggers_in_both_languages():
    found = {(tag, word.isascii()) for tag, triggers in TRIGGERS for word in triggers if tag}
    assert len(TAGS) > 50
    assert found == {(tag, english) for tag in TAGS for english in (True, False)}
