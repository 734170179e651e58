from contextlib import closing

import apsw
import pytest


@pytest.fixture
def filled(open_memory):
    memory = open_memory()
    with memory.session() as episode:
        episode.learn("Mugs slip")
        episode.learn("Cups crack")
    return memory


def test_an_export_imports_once(out, filled, new_db, open_memory):
    other = new_db()
    assert out("export", "all.jsonl").startswith("Exported 2 memories and 1 session to ")
    assert out("import", "all.jsonl", "--db", other) == (
        "Imported: 2 memories added, 1 session added.\n"
    )
    assert out("import", "all.jsonl", "--db", other) == "Imported: nothing new.\n"
    assert open_memory(other).get(2)["uuid"] == filled.get(2)["uuid"]


def test_importing_a_missing_file_creates_no_store(cli, tmp_path):
    assert "does not exist" in cli("import", "typo.jsonl", "--db", "new.db").error
    assert not (tmp_path / "new.db").exists()


def test_a_backup_is_a_store_and_can_be_read_and_renewed(out, filled):
    out("backup", "copy.db")
    assert out("count", "--db", "copy.db") == "2\n"
    filled.learn("Gates stick")
    out("backup", "copy.db")
    assert out("count", "--db", "copy.db") == "3\n"


def test_copy_and_sync_carry_changes_both_ways(out, result, filled, new_db, open_memory):
    fleet = new_db()
    assert out("copy", fleet) == "Copied: 2 memories added, 1 session added.\n"
    open_memory(fleet).learn("Gates stick")
    filled.forget(1, "stale")
    assert out("sync", fleet).splitlines() == [
        "Sent      1 memory changed",
        "Received  1 memory added",
    ]
    assert filled.count() == open_memory(fleet).count() == 2
    assert not any(result("sync", fleet)["sent"].values())


@pytest.mark.parametrize("name", ["backup", "copy", "sync"])
def test_one_collection_is_not_silently_taken_for_all(cli, filled, tmp_path, name):
    assert "every collection" in cli(name, "out", "--collection", "public").error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("answer", ["n\n", "\n", ""])
def test_purge_shows_what_would_go_and_keeps_it_without_a_yes(cli, filled, answer):
    ran = cli("purge", 1, stdin=answer)
    assert ran.status == 1
    assert "Mugs slip" in ran.err
    assert "Nothing was purged" in ran.err
    assert filled.count() == 2


def test_purge_deletes_after_a_yes(cli, result, filled):
    assert "Purged 1 memory." in cli("purge", 1, stdin="y\n").out
    assert result("purge", 2, "--yes") == {"status": "purged", "count": 1}
    assert filled.stats()["purged"] == 2


@pytest.fixture
def users(open_memory):
    """Alice has an active and a forgotten memory, and there is one in `default` about each user."""
    memory = open_memory()
    with memory.session(collection="alice") as episode:
        episode.learn("Mugs slip", {"user": "alice"})
        memory.forget(episode.learn("Cups crack")["memory_id"], "wrong")
    for user in ("alice", "bob"):
        memory.learn(f"Tea for {user}", {"user": user})
    return memory


@pytest.mark.parametrize(("options", "answer"), [(["--yes"], ""), ([], "y\n")])
def test_purge_erases_a_collection(cli, users, options, answer):
    assert "Purged 2 memories." in cli("purge", "--collection", "alice", *options, stdin=answer).out
    assert users.collections() == [{"collection": "default", "memories": 2, "sessions": 0}]


def test_purge_erases_what_passes_a_filter_in_one_collection(result, users):
    assert result("purge", "--filter", '{"user": "alice"}', "--yes")["count"] == 1
    assert [each["content"] for each in users.recall()["memories"]] == ["Tea for bob"]
    assert users.count(collection="alice") == 1
    asked = ["purge", "--filter", "@-", "--collection", "alice", "--yes"]
    assert result(*asked, stdin='{"user": "alice"}')["count"] == 1
    assert (users.count(collection="alice"), users.get(2)["status"]) == (0, "forgotten")


@pytest.mark.parametrize("options", [[], ["--filter", '{"user": "alice"}']])
def test_purge_shows_a_user_and_keeps_them_untouched_without_a_yes(cli, users, options):
    before = users.get(1)
    ran = cli("purge", "--collection", "alice", *options)
    assert ran.status == 1
    assert "Mugs slip" in ran.err
    assert "collection 'alice' for good? That is 1 active memory" in ran.err
    assert users.get(1) == before


def test_purge_erases_no_collection_by_a_slip(cli, users):
    for line in (
        [],
        ["--collection", ""],
        ["--collection", "alice", "--filter", ""],
        ["--collection", "alice", "--filter", "{}"],
        ["--filter", '{"user": "bob"}', 3],
    ):
        assert cli("purge", "--yes", *line).error
    assert "after purge" in cli("--collection", "alice", "purge", "--yes").error
    assert "after purge" in cli("--collection", "alice", "purge", stdin="y\n").error
    assert users.stats()["purged"] == 0
    assert cli("--collection", "alice", "purge", 3, "--yes").out == "Purged 1 memory.\n"
    assert users.count(collection="alice") == 1


def test_check_fails_until_the_store_is_repaired(cli, out, tmp_path):
    on_file = ["--db", tmp_path / "damaged.db", "--model", "none"]
    out("learn", "Mugs slip", *on_file)
    with closing(apsw.Connection(str(tmp_path / "damaged.db"))) as connection:
        connection.execute("UPDATE memories SET times_seen = 5")

    failed = cli("check", *on_file)
    assert failed.status == cli("check", "--json", *on_file).status == 1
    assert "Problem: memory 1" in failed.out
    assert "check --repair" in failed.err
    assert "Repaired: memory 1" in out("check", "--repair", *on_file)
    assert out("check", *on_file) == "The store is sound.\n"


def test_reembed_moves_a_store_from_a_model_that_is_not_at_hand(cli, out, result, filled):
    assert "MODEL" in cli("reembed").error
    assert out("reembed", "default") == "Embedded 2 memories with Xenova/all-MiniLM-L6-v2.\n"
    assert result("recall", "broken glass")["mode"] == "hybrid"


def test_restoring_a_backup_asks_first(cli, out, filled):
    out("backup", "backup.db")
    filled.learn("Lids stick")
    refused = cli("restore-backup", "backup.db", stdin="n\n")
    assert (refused.status, filled.count()) == (1, 3)
    assert "replaces the 3 memories" in refused.err
    restored = cli("restore-backup", "backup.db", stdin="y\n")
    assert (restored.status, filled.count()) == (0, 2)
    assert "Restored 2 memories and 1 session." in restored.out


def test_a_backup_is_restored_where_the_store_is_missing(out, filled, new_db, open_memory):
    other = new_db()
    out("backup", "backup.db")
    out("restore-backup", "backup.db", "--yes", "--db", other)
    assert open_memory(other).count() == 2


def test_a_sync_says_that_it_created_the_other_store(out, filled, new_db):
    other = new_db()
    assert ["was created" in out("sync", other) for _ in range(2)] == [True, False]


def test_prune_spares_what_a_push_has_not_sent(out, result):
    out("learn", "the door sticks", "--model", "none", "--at", "2026-01-01")
    out("start-session", "--db", "fleet.db")
    assert result("sync", "fleet.db", "--direction", "push")["sent"]["memories_added"] == 1
    out("learn", "the lid is loose", "--model", "none", "--at", "2026-01-01")
    assert "Would prune 1 memory" in out("prune", "--older-than", "2026-02-01", "--dry-run")
    assert result("prune", "--older-than", "2026-02-01", "--max-bytes", "1 GiB")["unsent"] == 1
    assert (result("count"), result("count", "--db", "fleet.db")) == (1, 1)
    out("sync", "other.db")
    assert "and spared: 1 memory" in out("prune", "--older-than", "2026-02-01")
    out("sync", "other.db", "--fleet")
    assert result("prune", "--older-than", "2026-02-01")["memories"] == 1
