import pytest

from robotmem.cli.invocation import Invocation
from tests.doubles import WordEmbedder

pytestmark = pytest.mark.any_store

WITHOUT_A_MODEL = [
    "recall",
    "get 1",
    "history 1",
    "count",
    "sessions",
    "forgotten",
    "collections",
    "stats",
    "check",
    "check --repair",
    "backup b.db",
    "export e.jsonl",
    "copy c.db",
    "compact",
    "forget 1 stale",
    "restore 1",
    "purge 1 --yes",
]
WITH_A_MODEL = [
    "recall cup",
    "update 1 text",
    "end-session s",
    "learn text --session s",
    "save-perception text --session s",
    "reembed default",
    "view --no-browser",
]


@pytest.mark.parametrize("line", WITHOUT_A_MODEL + WITH_A_MODEL)
def test_a_mistyped_store_is_an_error_and_is_not_created(cli, tmp_path, line):
    assert "typo" in cli(*line.split(), "--db", "typo/store.db").error
    assert list(tmp_path.iterdir()) == []


def test_an_address_without_a_store_still_has_none_after_a_refusal(cli, db):
    assert cli("forget", 1, "stale").error == cli("count").error


@pytest.mark.parametrize("line", WITHOUT_A_MODEL)
def test_commands_that_need_no_model_work_on_any_store(out, open_memory, monkeypatch, line):
    open_memory().learn("Mugs slip")
    monkeypatch.setenv("ROBOTMEM_MODEL", "/no/such/model")
    assert out(*line.split())


def test_shared_options_work_on_either_side_of_the_name(out, new_db):
    shared = ["--db", new_db(), "--collection", "kitchen", "--model", "none", "--json"]
    assert '"has_embedding": false' in out(*shared, "learn", "Mugs slip")
    assert '"has_embedding": false' in out("learn", "Cups crack", *shared)
    assert out(*shared[:2], "count", *shared[2:]) == "2\n"
    assert out(*shared, "count", "--collection", "yard") == "0\n"


@pytest.mark.parametrize("option", ["--db", "--collection", "--model"])
def test_an_empty_shell_variable_does_not_mean_the_default(cli, option):
    assert "expected" in cli("learn", "Mugs slip", option, "").error


def test_the_hub_model_that_a_store_records_need_not_be_repeated(db, open_memory, monkeypatch):
    open_memory(embedder=WordEmbedder("acme/arm-v1.5")).learn("Mugs slip")
    assert Invocation(db).chosen_model() == "acme/arm-v1.5"
    assert Invocation(db, model="none").chosen_model() == "none"
    monkeypatch.setenv("ROBOTMEM_MODEL", "other/model")
    assert Invocation(db).chosen_model() == "default"


def test_a_model_without_a_hub_name_is_asked_for(cli, result, open_memory):
    open_memory().learn("Mugs slip")
    assert "--model none" in cli("recall", "mug").error
    assert result("recall", "mug", "--model", "none")["total"] == 1


def test_another_programs_file_is_refused_untouched(cli, tmp_path):
    (tmp_path / "notes.txt").write_text("my notes")
    assert "notes.txt" in cli("learn", "Mugs slip", "--db", "notes.txt").error
    assert (tmp_path / "notes.txt").read_text() == "my notes"
