import errno
import io
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from robotmem.mia.cli import main
from tests.mia.samples import LIU, OSLO, YAO, questions, read, trajectory

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(sys.executable).parent

pytestmark = pytest.mark.usefixtures("own_planner")


@pytest.fixture
def mia(capsys):
    def run(*arguments):
        status = main(arguments)
        out, err = capsys.readouterr()
        assert (status, err) == (0, "")
        return json.loads(out)

    return run


def test_memory_commands_of_the_specification(mia, tmp_path):
    record = json.dumps({"question": YAO, "plan": "1. 搜索", "execution": ["搜索"]})
    stored = mia("memory", "store", record)
    assert set(stored) == {"id", "action", "reason", "similarity", "old_score", "new_score"}
    found = mia("memory", "search", LIU)
    assert (found["found"], found["record"]["question"]) == (True, YAO)
    assert mia("memory", "list")["memories"][0]["efficiency_score"] == stored["new_score"]
    assert mia("memory", "list", "0")["count"] == 0
    assert questions(tmp_path / "memory" / "memory.jsonl") == [YAO]


def test_plan_commands_of_the_specification(mia, server):
    assert mia("plan", YAO, "--url", server.url)["steps"] == ["Search", "Answer"]
    assert mia("plan", YAO, "--url", server.url, "--reference", "- 历史")["reference_used"]


def test_feedback_commands_of_the_specification(mia):
    stored = mia("feedback", "store", "问题", "-40 °C", "good")
    assert (stored["success"], stored["record"]["result"]) == (True, "-40 °C")
    assert mia("feedback", "list", "1")["feedbacks"] == [stored["record"]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_record_comes_from_standard_input(mia, monkeypatch, tmp_path, encoding):
    data = json.dumps(trajectory(YAO), ensure_ascii=False, indent=2).encode(encoding)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    monkeypatch.setenv("MIA_MEMORY_FILE", "ignored.jsonl")
    mia("memory", "store", "-", "--file", "mine.jsonl")
    assert questions(tmp_path / "mine.jsonl") == [YAO]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["memory", "store", "{oops"], "broken JSON"),
        (["memory", "search"], "QUESTION"),
        (["memory", "search", ""], "question"),
        (["memory", "search", "caf\udce9"], "UTF-8"),
        (["memory", "search", "q", "--file", "."], "directory"),
        (["memory", "list", "-1"], "0 or more"),
        (["memory", "list", "all"], "integer"),
        (["memory"], "Missing command"),
        (["forget"], "No such command"),
        (["plan", "q", "--mode", "api"], "MIA_PLANNER_API_KEY"),
    ],
)
def test_an_error_is_json_on_standard_error_with_status_one(capsys, arguments, cause):
    assert main(arguments) == 1
    out, err = capsys.readouterr()
    assert out == ""
    assert cause in json.loads(err)["error"]


def test_a_torn_line_is_a_warning_on_standard_error(capsys, tmp_path):
    (tmp_path / "m.jsonl").write_text(json.dumps(trajectory()) + '\n{"quest')
    assert main(["memory", "search", OSLO, "--file", "m.jsonl"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["found"]
    assert "line 2" in json.loads(err)["warnings"][0]


@pytest.mark.slow
def test_ten_commands_at_once_lose_nothing(tmp_path):
    records = [trajectory(f"task{number}") for number in range(4)]
    records += [trajectory(YAO, searches=number) for number in range(4)]
    commands = [["memory", "store", json.dumps(record)] for record in records]
    commands += [["feedback", "store", LIU, "28", label] for label in ("good", "bad")]
    # Output is UTF-8 even where the locale is not.
    variables = {**os.environ, "ROBOTMEM_MODEL": "none", "PYTHONIOENCODING": "ascii"}
    running = [
        subprocess.Popen([PROGRAMS / "mia", *command], stdout=subprocess.PIPE, env=variables)
        for command in commands
    ]
    outputs = [json.loads(process.communicate()[0]) for process in running]
    assert outputs[-1]["record"]["question"] == LIU
    kept = read(tmp_path / "memory" / "memory.jsonl")
    assert len(kept) == 5
    assert [r["efficiency"]["search_count"] for r in kept if r["question"] == YAO] == [0]
    assert len(read(tmp_path / "memory" / "memory.archive.jsonl")) == 3
    assert len(read(tmp_path / "feedback" / "feedback.jsonl")) == 2


@pytest.mark.slow
def test_the_skill_has_front_matter_and_its_commands_run(server, tmp_path):
    skill = (ROOT / "skills" / "mia" / "SKILL.md").read_text(encoding="utf-8")
    assert re.match(r"---\nname: mia\ndescription: [^:\n]+\n", skill)
    script = "".join(re.findall(r"```bash\n(.*?)```", skill, re.DOTALL))
    path = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"
    variables = {**os.environ, "PATH": path, "MIA_PLANNER_URL": server.url}
    subprocess.run(["bash", "-ec", script], env=variables, check=True, capture_output=True)
    assert len(server.requests) == 2
    assert len(read(tmp_path / "memory" / "memory.jsonl")) == 1
    assert len(read(tmp_path / "feedback" / "feedback.jsonl")) == 1


def test_the_example_reuses_a_plan_for_the_second_question_of_a_structure(monkeypatch):
    monkeypatch.delenv("MIA_PLANNER_URL")  # It then plans by itself, and asks no server.
    command = [sys.executable, "-X", "utf8", ROOT / "examples" / "mia_loop.py"]
    output = subprocess.run(command, check=True, capture_output=True, encoding="utf-8").stdout
    assert re.findall("reused the plan of: (.*)", output) == [OSLO, "法国的首都是哪里？"]
    assert output.count("asked for feedback") == 3


@pytest.mark.parametrize(
    "arguments",
    [
        ["plan", "-h"],
        ["plan", "--api-key=sk-secret"],
        ["plan", OSLO, "--api-key", "sk-secret"],
        ["feedback", "store", OSLO, "Yes", "--good"],
    ],
)
def test_an_unknown_option_is_refused_and_is_neither_sent_stored_nor_shown(
    capsys, server, tmp_path, arguments
):
    assert main(arguments) == 1
    error = json.loads(capsys.readouterr().err)["error"]
    assert "No such option" in error
    assert "secret" not in error
    assert not server.requests
    assert not (tmp_path / "feedback").exists()


def test_a_text_that_looks_like_an_option_follows_two_dashes(mia):
    assert mia("feedback", "store", "--", OSLO, "--force", "good")["record"]["result"] == "--force"


def test_a_result_that_cannot_be_printed_is_an_error_in_json(capsys, monkeypatch):
    class Full(io.BytesIO):
        def write(self, data):
            if len(data):
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    with monkeypatch.context() as patch:
        patch.setattr("sys.stdout", io.TextIOWrapper(Full()))
        assert main(["feedback", "list"]) == 1
    assert "No space" in json.loads(capsys.readouterr().err)["error"]
