import pytest

from robotmem.core.passages import passages


def test_a_short_text_has_no_passages():
    assert passages("The cup slipped. It was wet.", 40) == []


def test_passages_end_with_sentences_and_not_within_numbers():
    found = passages("The gripper held the cup with 12.5N and lifted it. " * 20, 40)
    assert {passage[-10:] for passage in found} == {"lifted it."}


@pytest.mark.parametrize("piece", ["word ", "x", "杯子滑落。", "one two three.\n"])
@pytest.mark.parametrize("length", [500, 100_000])
def test_any_long_text_is_covered_by_a_limited_number(piece, length):
    text = piece * (length // len(piece))
    found = passages(text, 40)
    assert 1 < len(found) <= 40
    assert "".join("".join(found).split()) == "".join(text.split())
