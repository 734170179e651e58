import io
import json
import sys
from typing import NamedTuple

import pytest

from robotmem.cli import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def error(self):
        """The one line of a run that failed and printed no result."""
        assert self.status != 0
        assert self.out == ""
        (line,) = self.err.splitlines()
        assert line.startswith("Error: ")
        return line


@pytest.fixture
def cli(request, capsys, monkeypatch, tmp_path):
    """Runs the command in this process, on the test's `db` if it has one."""
    if "db" in request.fixturenames:
        monkeypatch.setenv("ROBOTMEM_DB", request.getfixturevalue("db"))
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    monkeypatch.chdir(tmp_path)

    def run(*arguments, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        status = main([str(argument) for argument in arguments])
        return Ran(status, *capsys.readouterr())

    return run


@pytest.fixture
def out(cli):
    """What a command that must succeed prints."""

    def run(*arguments, **options):
        ran = cli(*arguments, **options)
        assert (ran.status, ran.err) == (0, "")
        return ran.out

    return run


@pytest.fixture
def result(out):
    """What a command prints with --json, which must be strict JSON."""
    return lambda *arguments, **options: json.loads(
        out("--json", *arguments, **options), parse_constant=pytest.fail
    )
