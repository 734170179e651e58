import io

import pytest

from tests.datasets.sources import lerobot

pytestmark = pytest.mark.any_store


@pytest.mark.parametrize(("is_terminal", "quiet_seconds"), [(True, 0), (True, 1000), (False, 0)])
def test_only_long_work_on_a_terminal_shows_a_bar(
    memory, tmp_path, monkeypatch, is_terminal, quiet_seconds
):
    screen = type("Screen", (io.StringIO,), {"isatty": lambda _: is_terminal})()
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setattr("robotmem.core.progress._QUIET_SECONDS", quiet_seconds)
    memory.import_(root := lerobot(tmp_path / "cups", "v2.1"))
    memory.export(tmp_path / "out", format="lerobot")
    shown = screen.getvalue()
    lines = [line.strip() for line in shown.split("\r")]
    if is_terminal and not quiet_seconds:
        assert "Importing  33% [######              ]" in lines
        assert "Exporting" in shown
        assert lines[-2:] == ["", ""]
    else:
        assert not shown
    memory.import_(root, progress=lambda done, total: None)
    assert screen.getvalue() == shown
