"""The command as a process of its own."""

import os
import subprocess
import sys

import pytest

COMMAND = [sys.executable, "-m", "robotmem"]


def run(*arguments, **variables):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=120,
    )


def on_a_terminal(*arguments, columns=80):
    """All that the command sends to a terminal, escape codes included."""
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    variables = {"TERM": "xterm-256color", "COLUMNS": str(columns), "PYTHONUTF8": "1"}
    with subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        env=os.environ | variables,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
    ) as process:
        os.close(theirs)
        sent = b""
        try:
            while chunk := os.read(ours, 65536):
                sent += chunk
        except OSError:  # How Linux says that the other end has closed.
            pass
    os.close(ours)
    assert process.returncode == 0, sent
    return sent.decode()
