import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import click
import pytest

from robotmem.cli import robotmem

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("name", robotmem.commands)
def test_every_command_is_documented_with_its_options(name):
    page = (DOCS / "cli.md").read_text(encoding="utf-8")
    row = re.search(rf"^\| `robotmem {name}[` ].*", page, re.M)
    assert row, f"docs/cli.md has no row for `robotmem {name}`"
    command = robotmem.commands[name]
    for option in command.get_params(click.Context(command, help_option_names=[])):
        if isinstance(option, click.Option):
            place = row[0] if option.expose_value else page
            assert any(f"`{spelling}`" in place for spelling in option.opts), option.opts


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("sh"), reason="needs the program sh")
@pytest.mark.parametrize("page", ["cli.md", "mcp.md"])
def test_the_shell_examples_run(page, tmp_path):
    blocks = re.findall(r"```sh\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.S)
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    ran = subprocess.run(
        ["sh", "-eu", "-c", "".join(blocks)],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert (ran.returncode, ran.stderr) == (0, "")
    assert "robotmem" in ran.stdout
