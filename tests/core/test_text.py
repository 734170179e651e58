import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from robotmem.core.limits import TEXT_CHARACTERS
from robotmem.core.text import context_terms, split_terms, terms

TRICKY = "aAİıßǅ¼²℃㎏ﬁ'’\"-_.+#*%:^()0159 \t\n\u0301\u200b\u3000\x85\x00杯的什么ｶﾞ한ำ🤖"


def keywords(text):
    return split_terms(text)[0]


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("The gripper slipped", "grippers slipping"),
        ("The mug fell and broke", "falls breaking"),
        ("Knives go on the shelves", "knife shelf"),
        ("grip_force", "grip force"),
        ("AlarmClock", "alarm clock"),
        ("AlarmClock", "alarmclock"),
        ("arm-01", "ARM01"),
        ("arm_01", "arm-01"),
        ("12.50N", "12.5 "),
        ("12.50N", "12.5n"),
        ("ＵＲ５ｅ", "ur5e"),
        ("Café", "cafe"),
        ("cafe\u0301s", "cafe"),
        ("the robot’s arm", "robot"),
        ("doesn't fit", "not fit"),
        ("cannot fit", "not fit"),
        ("用UR5e抓取红色杯子", "杯子 杯 UR5e"),
        ("杯子放在哪里", "什么杯子"),
        ("done ✅", "✅"),
    ],
)
def test_a_text_has_the_terms_of_another_spelling(text, query):
    assert terms(query)
    assert set(terms(query)) <= set(terms(text))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("arm-01", "arm-10"),
        ("bay-1-12", "bay-11-2"),
        ("12.5N", "21.5N"),
        ("12.5N", "125N"),
        ("12.5N", "12.5kg"),
        ("100N", "10N"),
        ("v2.4.1", "v2.41"),
        ("c++", "c#"),
        ("c++", "c"),
        ("move up", "move down"),
        ("does not fit", "does fit"),
        ("turn on the lamp", "turn off the lamp"),
        ("the pump is on", "the pump is off"),
        ("lamp on at night", "lamp off at night"),
        ("bin A is full", "bin B is full"),
        ("arm-a slipped", "arm-b slipped"),
        ("A区", "B区"),
        ("lift the soda can", "lift the soda"),
        ("🤖", "🦾"),
    ],
)
def test_a_text_has_a_keyword_that_its_look_alike_lacks(one, other):
    assert set(keywords(one)) - set(keywords(other))


def test_stop_words_are_left_out():
    assert terms("A cup is on a table. How can I lift it?") == ["cup", "tabl", "lift"]


@pytest.mark.parametrize("text", ["The Who", "it's on", "to-do", "为什么", "的"])
def test_a_text_of_stop_words_alone_keeps_them(text):
    assert keywords(text)
    assert keywords(text) == keywords(f"{text.upper()}?")


def test_chinese_gives_pairs_as_keywords_and_then_characters():
    assert split_terms("红色杯子") == (["红色", "色杯", "杯子"], ["红", "色", "杯", "子"])
    assert split_terms("杯") == (["杯"], [])


def test_a_context_gives_its_strings_and_the_names_of_its_parameters():
    context = {"params": {"grip_force": 12.5}, "task": {"objects": ["RedCup"], "success": True}}
    assert context_terms(context) == ["grip", "forc", "red", "cup", "redcup"]


@given(st.text() | st.text(TRICKY))
@example("the-" * 100 + "it's")
@example("x" * 1000)
def test_terms_hold_nothing_that_a_backend_would_split_or_read_as_syntax(text):
    for term in terms(text):
        assert re.fullmatch(r"(?:[a-z0-9.+#]|[^\x00-\x7f\s]){1,64}", term)


@pytest.mark.slow
def test_every_character_gives_terms_that_a_backend_keeps_whole():
    characters = [chr(code) for code in range(0x20000) if not 0xD800 <= code < 0xE000]
    assert not re.search(r"[^a-z0-9.+#\x80-\U0010ffff]|\s", "".join(terms(" ".join(characters))))


@pytest.mark.parametrize("unit", ["a", "1", "1.", "a-", "aB", "on ", "杯", "\u0301\u0316", "'"])
def test_the_last_word_of_the_longest_text_is_a_term(unit):
    assert "zirconium" in terms(unit * (TEXT_CHARACTERS // len(unit)) + " zirconium")
