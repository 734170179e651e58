import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robotmem.core.sameness import Statement, jaccard, statement

# Model-labelled. The rows marked `held_out` were written after the rules: tune no rule on them.
PAIRS = [
    json.loads(line)
    for line in Path(__file__).with_name("pairs.jsonl").read_text(encoding="utf-8").splitlines()
]
PIECES = [
    *("because", "since", "as", "it", "is", "the", "a", "A", "and", "not", "if", "then", "in"),
    *("put", "cups", "slowly", "5", "0.50", "-3", "mm", "force", "of", "minus", "note that"),
    *("caused by", "to", "off", "如果", "导致", "打开", *"把时就要先前后是"),
    *("因为", "所以", "百分之", *"的了在当里别一两十点负", *".,;:?!-()\"'\n%°/+ "),
]
seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)


def merged(a, b):
    return statement(a).covers(statement(b)) or statement(b).covers(statement(a))


def test_no_two_different_lessons_are_merged():
    different = [pair for pair in PAIRS if not pair["same"]]
    assert len(different) > 400
    assert [pair for pair in different if merged(pair["a"], pair["b"])] == []


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize(("held_out", "floor"), [(False, 0.9), (True, 0.75)])
def test_most_rewordings_are_merged(language, held_out, floor):
    results = [
        merged(pair["a"], pair["b"])
        for pair in PAIRS
        if pair["same"]
        and pair["kind"].startswith("zh ") == (language == "zh")
        and pair.get("held_out", False) == held_out
    ]
    print(f"{language}, held out: {held_out}: {sum(results)} of {len(results)} merged")
    assert sum(results) / len(results) >= floor


@pytest.mark.parametrize(
    ("note", "explained"),
    [
        ("a side grasp works for tall cans", "a side grasp works for tall cans as they are rigid"),
        ("drive slowly in the kitchen", "Because the floor is wet, drive slowly in the kitchen."),
        ("吸盘可以抓起纸箱", "吸盘可以抓起纸箱，因为表面平整"),
        ("在厨房要低速行驶", "因为地面湿滑所以在厨房要低速行驶"),
    ],
)
def test_a_note_with_its_cause_covers_the_note_and_not_the_reverse(note, explained):
    assert statement(explained).covers(statement(note))
    assert not statement(note).covers(statement(explained))
    assert 0.5 < jaccard(note, explained) < 1


def test_a_statement_does_not_cover_another_cause():
    assert not Statement("mug slip", "wet").covers(Statement("mug slip", "heavy"))


@pytest.mark.parametrize(
    "saved", ["\ufeff{}", "{}\r\n", "\n\n{}\n\n", "  {}\t", "{}\u200b", "{}。", "{} ."]
)
def test_how_a_text_was_saved_does_not_matter(saved):
    text = "Grip the café's mug at 12.5 N"
    assert statement(saved.format(text)) == statement(text)


def test_composed_and_decomposed_accents_are_the_same():
    assert statement("the cafe\u0301 is busy") == statement("the caf\u00e9 is busy")


def test_the_last_word_of_a_long_text_counts():
    start = "the arm moves, 机械臂移动. " * 4000
    assert not merged(start + "turn left", start + "turn right")


def test_jaccard_is_the_share_of_common_words():
    assert jaccard("red cups slip", "The blue cup slips.") == 2 / 4
    assert jaccard("红杯", "蓝杯") == 1 / 3
    assert jaccard("", "") == 1
    assert jaccard("...", "!!!") == 0


@seeded
@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=9).map(" ".join))
def test_any_text_covers_itself(text):
    assert statement(text).covers(statement(text))
    assert jaccard(text, text) == 1


@seeded
@given(
    st.sampled_from(["grip at {} N", "offset={}", "joint {} stalls", "偏移{}毫米"]),
    st.lists(st.decimals(-2000, 2000, places=2), min_size=2, max_size=2, unique=True),
)
def test_different_numbers_are_never_merged(template, numbers):
    assert not merged(*(template.format(number) for number in numbers))
