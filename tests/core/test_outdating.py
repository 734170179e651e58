"""Which later texts outdate which earlier ones."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from robotmem.core.outdating import _LISTS, claim_of, filed, names_only, outdates

LINES = Path(__file__).with_name("outdating.txt").read_text("utf-8").splitlines()
PAIRS = {sign: [line[2:].split(" | ") for line in LINES if line[:1] == sign] for sign in "+-"}


def is_outdated(old, new):
    earlier, later = claim_of(old), claim_of(new)
    return bool(earlier and later and outdates(later, earlier))


def test_another_value_outdates():
    assert [pair for pair in PAIRS["+"] if not is_outdated(*pair)] == []


def test_what_holds_together_does_not():
    assert [pair for pair in PAIRS["-"] if is_outdated(*pair)] == []


def test_no_text_outdates_itself():
    texts = [text for pairs in PAIRS.values() for pair in pairs for text in pair]
    assert [text for text in texts if is_outdated(text, text)] == []


def test_rivals_find_each_other_by_their_keys():
    for pair in PAIRS["+"]:
        a, b = (filed(claim_of(text), "default", {}) for text in pair)
        is_announced = any(claim_of(text).announces for text in pair)
        assert a[0] == b[0] or (is_announced and a[1] == b[1]), pair


@pytest.mark.parametrize("speaker", ["User: ", "用户："])
def test_a_speaker_makes_no_difference(speaker):
    pairs = [pair for pair in PAIRS["+"] + PAIRS["-"] if not any("User" in text for text in pair)]
    spoken = [pair for pair in pairs if is_outdated(*(speaker + text for text in pair))]
    assert spoken == [pair for pair in pairs if pair in PAIRS["+"]]


@pytest.mark.parametrize(
    ("old", "new", "query", "named"),
    [
        ("The charging dock is in room A", "The dock moved to room B", "charging dock", False),
        ("The charging dock is in room A", "The dock moved to room B", "what is in room A", True),
        ("The charging dock is in room A", "The dock moved to room B", "dock in room a", True),
        ("The dock is in room A", "The dock moved to the hall", "which room has the dock", False),
        ("The force is 12 N", "The force is 15 N", "force in N", False),
        ("The force is 12 N", "The force is 15 N", "12N", True),
        ("The force is 12 N", "The force is 15 N", "is the force 12 N or 15 N?", False),
        ("The lift is not working", "The lift is working", "lift not working", True),
        ("用户住在北京", "用户上个月搬到了上海", "用户住在哪里", False),
        ("用户住在北京", "用户上个月搬到了上海", "谁住在北京", True),
        ("门开着", "门关着", "门开着吗", False),
    ],
)
def test_a_query_names_the_earlier_only_by_its_value(old, new, query, named):
    assert names_only(query, claim_of(old), claim_of(new)) == named


_LISTED = [
    "is",
    "the",
    "to",
    ":",
    "在",
    *_LISTS.MOVED,
    *_LISTS.CHANGED,
    *_LISTS.DENIALS,
    *_LISTS.AT,
]
_LISTED.sort()
_OTHERS = [
    "dock",
    "Ann",
    "uses",
    "kept",
    "open",
    "5",
    "kg",
    "门",
    "开",
    "三",
    "'s",
    "-",
    "\n",
    '""',
]
_WORDS = st.one_of(st.sampled_from(_LISTED), st.sampled_from(_OTHERS), st.text(max_size=3))
_TEXTS = st.lists(_WORDS, max_size=7).map(lambda words: " ".join(words).replace("_", " "))


@given(_TEXTS, _TEXTS)
def test_any_texts_can_be_compared(old, new):
    assert not is_outdated(old, old)
    is_outdated(old, new)
    if (earlier := claim_of(old)) and (later := claim_of(new)):
        assert not names_only("", earlier, later)
