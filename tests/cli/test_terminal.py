import json
import re

import pytest

from tests.cli import processes

pytestmark = pytest.mark.any_store

ODD = "[red]a[/b] :smile: \x1b]0;title\x07\x1b[2J\x9b1m\u202eb\u2066\r\nc\U000e0041"
SHOWN = r"[red]a[/b] :smile: \x1b]0;title\x07\x1b[2J\x9b1m\u202eb\u2066\r\nc\U000e0041"
OBEYED = re.compile("[\x1b\x07\x9b\u202e\u2066\r\U000e0041]")
COLOURS = re.compile(r"\x1b\[[\d;]*m")


@pytest.fixture
def odd(open_memory):
    """A store with `ODD` in every place that takes text."""
    memory = open_memory(collection=ODD, embedder=None)
    with memory.session({ODD: ODD}) as episode:
        episode.learn(ODD, {ODD: ODD}, tags=[ODD])
        episode.save_perception(ODD, data={ODD: ODD}, metadata={ODD: ODD})
    memory.forget(2, ODD)
    return memory


@pytest.mark.parametrize(
    "arguments",
    [
        ["recall"],
        ["recall", "--filter", json.dumps({ODD + "x": 1})],
        ["get", 1],
        ["get", 2],
        ["history", 2],
        ["sessions"],
        ["forgotten"],
        ["collections"],
        ["update", 1, "plain"],
        ["learn", "plain", "--tag", ODD],
        ["purge", 1],
        ["stats", "--db", ODD],
        ["stats", ODD],
    ],
    ids=lambda arguments: arguments[0],
)
def test_markup_and_control_codes_show_as_text(cli, odd, arguments):
    ran = cli(*arguments, "--collection", ODD, "--model", "none")
    assert SHOWN in ran.out + ran.err
    assert not OBEYED.search(ran.out + ran.err)


def test_json_escapes_control_codes_and_loses_nothing(out, odd):
    printed = out("get", 2, "--json")
    assert not OBEYED.search(printed)
    assert json.loads(printed) == odd.get(2)


def test_a_real_terminal_gets_colours_and_no_other_code(db, odd):
    sent = processes.on_a_terminal("get", 1, "--db", db, columns=200)
    assert COLOURS.search(sent)
    assert SHOWN in sent
    assert not OBEYED.search(COLOURS.sub("", sent).replace("\r\n", ""))


@pytest.mark.slow
@pytest.mark.parametrize("columns", [30, 80])
def test_a_narrow_terminal_wraps_and_drops_nothing(db, open_memory, columns):
    open_memory().learn("杯" * 90)
    sent = COLOURS.sub("", processes.on_a_terminal("recall", "--db", db, columns=columns))
    assert sent.count("杯") == 90
    assert max(len(line) + line.count("杯") for line in sent.splitlines()) <= columns


@pytest.mark.slow
def test_long_work_shows_a_bar_on_a_terminal(db, odd, tmp_path):
    sent = processes.on_a_terminal("export", tmp_path / "all.jsonl", "--db", db)
    assert "Exporting" in sent
    assert "100%" in sent


@pytest.mark.slow
def test_a_terminal_without_utf8_gets_escapes(db, open_memory):
    open_memory().learn("café 杯")
    table = processes.run("recall", "--db", db, PYTHONIOENCODING="latin-1")
    printed = processes.run("get", 1, "--json", "--db", db, PYTHONIOENCODING="latin-1")
    assert r"café \u676f" in table.stdout.decode("latin-1")
    assert json.loads(printed.stdout)["content"] == "café 杯"
