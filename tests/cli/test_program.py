import os
import re
import signal
import subprocess
import sys
from importlib.metadata import version
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import pytest

from robotmem.cli import robotmem
from tests.cli import processes

pytestmark = pytest.mark.any_store


def test_help_lists_every_command_and_loads_nothing_heavy():
    ran = processes.run("--help", PYTHONPROFILEIMPORTTIME="1")
    loaded = set(re.findall(r"\| +(\w+)", ran.stderr.decode()))
    assert set(re.findall(r"^  ([a-z-]+)  ", ran.stdout.decode(), re.M)) >= set(robotmem.commands)
    assert "click" in loaded
    assert not loaded & {"numpy", "pydantic", "rich", "apsw", "mcp", "starlette", "onnxruntime"}


def test_version_is_the_packages(out):
    assert out("--version") == f"robotmem {version('robotmem')}\n"


def test_no_command_shows_the_help(cli):
    ran = cli()
    assert ran.status == 2
    assert "Start here:" in ran.err


@pytest.mark.parametrize(
    ("line", "cause"),
    [("recal", "recal"), ("learn", "TEXT"), ("get one", "integer"), ("recall --jsno", "--json")],
)
def test_misuse_is_one_line_that_points_to_the_help(cli, line, cause):
    ran = cli(*line.split())
    assert ran.status == 2
    assert cause in ran.error
    assert ran.error.endswith("--help`.")


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://arm:sesame_9@fleet.invalid/db",
        "postgres://arm:a@b/sesame@fleet.invalid/db",
        "postgresql://arm:open sesame@fleet.invalid/db",
        "postgresql://fleet.invalid/db?password=sesame&user=arm",
        "postgresql:/arm:sesame@fleet.invalid/db",
        "host=fleet.invalid password='open sesame'",
        "arm:sesame@fleet.invalid/db",
    ],
)
@pytest.mark.parametrize(
    "line",
    [
        "{}",
        "stats {}",
        "get {}",
        "--db={} stats --wrong",
        "stats --db{}",
        "stats --json={}",
        "export {}",
        "backup {}",
        "import {}",
        "sessions --status {}",
        "end-session {}",
    ],
)
def test_a_url_in_the_wrong_place_keeps_its_password(cli, out, tmp_path, line, url):
    out("start-session")
    assert "sesame" not in cli(*(word.format(url) for word in line.split())).error
    assert not list(tmp_path.glob("postgres*"))


@pytest.mark.parametrize("new_db", ["postgres"], indirect=True)
def test_no_output_has_the_password_of_a_real_server(cli, db):
    password = urlsplit(db).password
    wrong = db.replace(password, f"{password}-wrong")
    runs = [
        cli("count"),
        cli("learn", "Mugs slip", "--model", "none"),
        cli("stats"),
        cli("stats", "--json"),
        cli("stats", "--db", wrong),
        cli("sync", wrong, "--db", "robot.db"),
        cli("sync", db, "--db", "robot.db"),
        cli("copy", wrong),
    ]
    assert [ran.status for ran in runs] == [1, 0, 0, 0, 1, 1, 0, 1]
    assert password not in repr(runs)
    assert "authentication failed" in runs[4].error


@pytest.mark.slow
def test_a_closed_pipe_ends_the_command_quietly(db, memory):
    memory.learn("Mugs slip")
    reading, writing = os.pipe()
    os.close(reading)
    for form in ([], ["--json"]):
        command = [*processes.COMMAND, "recall", "--db", db, *form]
        ran = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
        assert (ran.returncode, ran.stderr) == (1, b"")
    os.close(writing)


def test_a_closed_standard_output_does_not_fail_a_write(cli, monkeypatch):
    with monkeypatch.context() as closed:
        closed.setattr("sys.stdout", None)
        assert cli("learn", "Mugs slip").status == 0
    assert cli("count").out == "1\n"


def test_ctrl_c_is_one_word_and_status_130(cli, memory, monkeypatch):
    monkeypatch.setattr(
        "robotmem.RobotMemory.stats", lambda self: signal.raise_signal(signal.SIGINT)
    )
    ran = cli("stats")
    assert (ran.status, ran.err.strip()) == (130, "Interrupted.")


@pytest.mark.slow
def test_view_serves_a_store_of_any_model_until_ctrl_c(db, open_memory):
    open_memory().learn("Mugs slip")
    command = [*processes.COMMAND, "view", "--db", db, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            address = re.search(r"http://127\.0\.0\.1:\S+", process.stdout.readline().decode())[0]
            with build_opener(ProxyHandler({})).open(address, timeout=60) as response:
                assert b"robotmem" in response.read()
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (0, b"")


_SERVES_GARBAGE = """
import sys, weakref
import robotmem.{package}
from robotmem.cli import main

class Request:
    pass

def serve(*arguments, **options):
    requests = weakref.WeakSet()
    for _ in range(50_000):
        request = Request()
        request.cycle = request
        requests.add(request)
    print(len(requests))

robotmem.{package}.serve = serve
sys.exit(main())
"""


@pytest.mark.slow
@pytest.mark.parametrize(("command", "package"), [("mcp", "mcp"), ("view", "viewer")])
def test_a_server_does_not_pile_up_garbage(command, package, tmp_path):
    pytest.importorskip({"mcp": "mcp", "view": "starlette"}[command])
    store = ["--db", str(tmp_path / "served.db"), "--model", "none"]
    assert processes.run("learn", "Mugs slip", *store).returncode == 0
    script = _SERVES_GARBAGE.format(package=package)
    left = subprocess.check_output([sys.executable, "-c", script, command, *store], timeout=120)
    assert int(left) < 10_000
