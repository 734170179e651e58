import pytest

from robotmem.mia.planner import steps_of


@pytest.mark.parametrize(
    "form",
    [
        *["{}. {}", "{}.{}", "{}、{}", "{}) {}", "（{}）{}", "Step {}: {}", "STEP {} - {}"],
        *["步骤{}：{}", "第{}步，{}", "- {1}", "* {1}", "• {1}", "  {}. {}", "### {}. {}"],
        *["**Step {}:** {}", "**步骤{}**：{}", "**{}.** {}", "- Step {}: {}"],
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\n\n"])
def test_every_numbering_gives_the_same_steps(form, newline):
    lines = ["Here is the plan:", form.format(1, "Search"), form.format(2, "比较")]
    assert steps_of(newline.join(lines)) == ["Search", "比较"]


@pytest.mark.parametrize(
    ("plan", "steps"),
    [
        ("1. **Search** the web\n2. Answer", ["**Search** the web", "Answer"]),
        ("**1. Search** the web", ["**Search** the web"]),
        ("**Plan**\n1. Walk\n3.5 km north\n2. 3.5 km more", ["Walk\n3.5 km north", "3.5 km more"]),
        ("1. Search\n   - Oslo\n   - Bergen\n2. Go", ["Search\n   - Oslo\n   - Bergen", "Go"]),
        ("1. Search\n- Oslo\n2. Go", ["Search\n- Oslo", "Go"]),
        ("1. Search\n   1. Oslo\n2. Go", ["Search\n   1. Oslo", "Go"]),
        ("- Search\n    1. Oslo\n- Go", ["Search\n    1. Oslo", "Go"]),
        ("Step 1: Search\n1. Oslo\nStep 2: Go", ["Search\n1. Oslo", "Go"]),
        ("## Step 1\n\nSearch\n\n## Step 2\n\nGo", ["Search", "Go"]),
        ("1. Run\n```\n2. not a step\n```\n2. Go", ["Run\n```\n2. not a step\n```", "Go"]),
        ("```\n1. Search\n2. Go\n```", ["Search", "Go"]),
        ("1. Search\n2. Go\n\nI hope this helps!", ["Search", "Go"]),
        ("一、搜索\n二、回答", ["搜索", "回答"]),
        ("1.2008年的冠军\n2.回答", ["2008年的冠军", "回答"]),
        ("1. 搜索姚明 2. 计算年龄 3. 回答", ["搜索姚明", "计算年龄", "回答"]),
        ("步骤1：搜索；步骤2：回答", ["搜索；", "回答"]),
        ("1. Walk 2.5 km to gate 3. Then wait", ["Walk 2.5 km to gate 3. Then wait"]),
        ("3.5 km is the distance.\n\nWalk it.", ["3.5 km is the distance.", "Walk it."]),
    ],
)
def test_bold_marks_details_and_decimals_stay_intact(plan, steps):
    assert steps_of(plan) == steps


@pytest.mark.parametrize("form", ["- ", "* ", "{}、", "{}.", "步骤{}：", "Step {}:", "{}: "])
def test_bold_text_right_after_the_marker_keeps_both_its_marks(form):
    plan = f"{form.format(1)}**Search**: A\n{form.format(2)}**Compare** them"
    assert steps_of(plan) == ["**Search**: A", "**Compare** them"]


@pytest.mark.parametrize(
    "plan",
    [
        "1. a\nStep 2: b\n3、c",
        "步骤1：a\n2) b\n3. c",
        "① a\n② b\n③ c",
        "1. a\n2. b\n3. c\n\nStep 2 matters most.",
        "## Search\n1. a\n2. b\n## Answer\n3. c",
        "1. a\n\n---\n\n2. b\n3. c\n***",
    ],
)
def test_no_step_is_lost_to_another_style_and_none_takes_in_a_divider(plan):
    assert steps_of(plan) == ["a", "b", "c"]


def test_a_comment_in_a_steps_code_is_not_a_heading():
    assert steps_of("1. Run\n```\n# all\nls\n```\n2. Read") == ["Run\n```\n# all\nls\n```", "Read"]
