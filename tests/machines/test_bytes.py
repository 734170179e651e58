"""What upkeep does to the file itself, and finds in it."""

import warnings
from contextlib import closing

import apsw
import pytest

from robotmem import RobotMemWarning, StorageError
from tests.doubles import ids
from tests.machines.test_files import contents, run_sql
from tests.machines.workload import open_store


@pytest.fixture
def memory(path):
    with open_store(path, timeout=0.2) as memory:
        memory.learn_many(
            {"insight": f"bolt {n} is loose", "context": {"n": n}} for n in range(300)
        )
        yield memory


def files_with(path, text):
    # Closing a file drops this process's locks on it. No other process is here to notice.
    return [name for name, data in contents(path.parent).items() if text.encode() in data]


SECRETS = ["xylophon", "zanzibar", "quokka", "jabberwock", "wombat", "vuvuzela", "秘密"]


def test_purge_leaves_no_trace_in_the_file_or_its_log(path, memory):
    with memory.session() as episode:
        long = "xylophon 秘密 " + "and so on " * 2000 + "xylophon"
        fact = episode.learn(long, {"zanzibar": "zanzibar"}, tags=["quokka"])["memory_id"]
        scan = episode.save_perception("a scan", data=b"wombat" * 9000, metadata={"a": "vuvuzela"})
    with memory.session() as episode:
        episode.learn("and so on")
    memory.update(fact, "now about zanzibar alone")
    memory.forget(fact, "jabberwock")
    memory.restore(fact)
    memory.recall("zanzibar")
    memory.learn_many({"insight": f"nut {n} is missing"} for n in range(100))
    assert all(files_with(path, secret) for secret in SECRETS)
    memory.purge([fact, scan["memory_id"]])
    assert [secret for secret in SECRETS if files_with(path, secret)] == []


def test_purge_leaves_no_word_that_labelled_a_page_of_the_keyword_index(path):
    with open_store(path, embedder=None) as memory:
        words = [f"code{n:05}" for n in range(3000)]
        halves = {memory.learn(" ".join(words[n::2]))["memory_id"]: words[n::2] for n in range(2)}
        memory.compact()
        labels = run_sql(path, "SELECT CAST(substr(term, 2) AS TEXT) FROM keywords_idx")
        label = next(label for (label,) in labels if label in words)
        purged, kept = sorted(halves, key=lambda memory_id: label not in halves[memory_id])
        memory.purge(purged)
        assert files_with(path, label) == []
        assert ids(memory.recall(halves[kept][700])) == [kept]
        assert memory.check()["ok"]


def test_purge_says_so_when_a_reader_keeps_the_log_and_compact_then_clears_it(path, memory):
    secret = memory.learn("xylophon")["memory_id"]
    with closing(apsw.Connection(str(path))) as reader:
        reader.execute("BEGIN; SELECT count(*) FROM memories").fetchall()
        with pytest.warns(RobotMemWarning, match="deleted bytes: another call"):
            memory.purge(secret)
    assert files_with(path, "xylophon")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        memory.compact()
    assert not files_with(path, "xylophon")


def test_a_store_in_memory_is_purged_and_compacted_too():
    with open_store(":memory:") as memory:
        memory.purge(memory.save_perception("a scan", data=bytes(1 << 20))["memory_id"])
        assert memory.compact()["bytes_after"] < 1 << 19


def test_the_files_shrink_when_most_is_purged_and_compacted(path, memory):
    scans = [memory.save_perception("a scan", data=bytes(100_000))["memory_id"] for _ in range(20)]
    memory.compact()
    before = path.stat().st_size
    memory.purge([*range(10, 300), *scans])
    after = memory.compact()["bytes_after"]
    assert path.stat().st_size == after < before / 5
    assert path.with_name(f"{path.name}-wal").stat().st_size == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sql", "problem"),
    [
        ("INSERT INTO keywords (keywords) VALUES ('delete-all')", "keywords: "),
        ("INSERT INTO keywords (rowid, text_terms) VALUES (999, 'ghost')", "keywords: "),
        ("UPDATE keywords_data SET block = randomblob(200) WHERE id > 10", "file: "),
        ("DELETE FROM keywords_data WHERE id > 10", "file: "),
        ("DELETE FROM keywords_data", "keywords: "),
        ("DROP TABLE keywords", "schema: the table keywords is missing"),
        ("DROP INDEX memories_by_claim", "schema: the index memories_by_claim is missing"),
        ("DROP TRIGGER memory_added", "schema: the trigger memory_added is missing"),
        ("UPDATE totals SET active = 1", "totals: "),
        ("INSERT INTO vectors VALUES (999, NULL)", "references: some rows of vectors"),
        ("DELETE FROM memories WHERE id = 300", "references: some rows of vectors"),
    ],
)
def test_check_finds_damage_to_sqlites_indexes_and_repair_undoes_it(path, memory, sql, problem):
    memory.close()
    run_sql(path, sql)
    with open_store(path, index=False) as memory:
        assert any(line.startswith(problem) for line in memory.check()["problems"])
        assert memory.check(repair=True)["problems"] == []
        new = memory.learn("the drawer sticks")["memory_id"]
        assert memory.check()["ok"]
    with open_store(path, index=False, embedder=None) as memory:
        assert (ids(memory.recall("7")), ids(memory.recall("drawer"))) == ([8], [new])


@pytest.mark.parametrize("name", ["memories", "vectors", "memories_by_time", "keywords_data"])
def test_check_reports_a_page_of_noise_and_does_not_raise(path, memory, name):
    memory.close()
    sql = f"SELECT max(pageno), pgsize FROM dbstat WHERE name = '{name}' AND pagetype = 'leaf'"
    ((page, size),) = run_sql(path, sql)
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\x55" * size)
    with open_store(path) as memory:
        assert memory.check()["problems"][0].startswith("file: ")
        assert not memory.check(repair=True)["ok"]


def test_a_file_that_was_cut_short_is_called_damaged(path, memory):
    memory.close()
    path.write_bytes(path.read_bytes()[:50_000])
    with pytest.raises(StorageError, match=r"is damaged.*backup"):
        open_store(path)
