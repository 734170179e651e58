import re
import sys
from pathlib import Path

import pytest

import robotmem
from robotmem.core.wordlists import WordLists

SOURCE = Path(robotmem.__file__).parent
SAMPLE = """\
# A comment, and then a list in which # is a word.
[SIZES]
big # 小

[PHRASES]
very {SIZES} | a lot
of course

[TABLE]
large: big | very big
    | huge
: please
too {SIZES}: over {SIZES}
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_is_read_as_the_loader_describes(tmp_path, monkeypatch, newline):
    (tmp_path / "lists_owner.py").touch()
    (tmp_path / "sample.txt").write_text(SAMPLE, "utf-8", newline=newline)
    monkeypatch.syspath_prepend(tmp_path)
    lists = WordLists("lists_owner", "sample.txt")
    del sys.modules["lists_owner"]
    assert sorted(lists.SIZES) == ["#", "big", "小"]
    assert lists.entries("PHRASES") == ["very big", "very #", "very 小", "a lot", "of course"]
    assert lists.mapping("TABLE") == {
        **{"big": "large", "very big": "large", "huge": "large", "please": ""},
        **{"over big": "too big", "over #": "too #", "over 小": "too 小"},
    }
    with pytest.raises(AttributeError, match="COLOURS"):
        _ = lists.COLOURS


def test_every_list_that_the_code_names_is_there():
    """A type checker cannot tell, and a rule that seldom applies would fail late."""
    named = {
        found
        for file in (SOURCE / "core/sameness").glob("*.py")
        for found in re.findall(r"\b_?(\w+)\.([A-Z][A-Z_]+)\b", file.read_text("utf-8"))
    }
    assert len(named) > 40
    for file, name in named:
        if file != "re":
            assert name in WordLists("robotmem.core.sameness", f"{file.lower()}.txt").sections
