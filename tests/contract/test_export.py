import json

import pytest

from robotmem import StorageError, ValidationError
from tests.contract import sample
from tests.contract.sample import told
from tests.doubles import WordEmbedder


@pytest.fixture
def source(open_memory, clock):
    memory = open_memory()
    sample.fill(memory, clock)
    return memory


@pytest.fixture
def export(source, tmp_path):
    path = tmp_path / "export.jsonl"
    source.export(path)
    return path


@pytest.fixture
def target(open_memory, new_db):
    return open_memory(new_db())


def records(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def rewrite(path, lines):
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))


def test_an_import_tells_all_that_the_source_did(source, export, target):
    assert target.import_(export) == {
        "sessions_added": 3,
        "sessions_changed": 0,
        "memories_added": 9,
        "memories_changed": 0,
        "memories_purged": 0,
    }
    expected = told(source)
    assert told(target) == expected
    assert {m["status"] for m in expected["memories"].values()} == {"active", "merged", "forgotten"}
    assert repr(sample.DATA) in [m["data"] for m in expected["memories"].values()]
    assert target.check()["ok"]


def test_an_export_of_an_import_is_the_same_file(export, target, tmp_path):
    target.import_(export)
    exported = target.export(tmp_path / "again.jsonl")
    assert (exported["sessions"], exported["memories"], exported["purged"]) == (3, 9, 1)
    assert (tmp_path / "again.jsonl").read_bytes() == export.read_bytes()


def test_importing_twice_adds_nothing(source, export, target):
    target.import_(export)
    assert not any(target.import_(export).values())
    assert not any(source.import_(export).values())
    assert told(target) == told(source)


def test_an_empty_store_travels_too(open_memory, target, tmp_path):
    assert not any(target.import_(open_memory().export(tmp_path / "empty")["path"]).values())


def test_two_robots_that_swap_exports_agree(source, export, target, clock, tmp_path):
    target.import_(export)
    clock.advance(hours=1)
    source.learn("the drawer sticks")
    source.forget(source.recall("40N", 1)["memories"][0]["id"], "the limit was raised")
    target.save_perception("a scan of the shelf", data=[1, 2])
    target.update(target.recall("plates", 1)["memories"][0]["id"], "9N holds the plates")
    paths = [m.export(tmp_path / f"{n}.jsonl")["path"] for n, m in enumerate((source, target))]
    imported = source.import_(paths[1]), target.import_(paths[0])
    assert [(one["memories_added"], one["memories_changed"]) for one in imported] == [(1, 1)] * 2
    assert told(source) == told(target)


def test_a_purge_travels_and_no_older_export_undoes_it(source, export, target, tmp_path):
    target.import_(export)
    source.purge(source.recall("plates", 1)["memories"][0]["id"])
    assert target.import_(source.export(tmp_path / "later")["path"])["memories_purged"] == 1
    assert "plates" not in (tmp_path / "later").read_text("utf-8")
    for memory in (source, target):
        assert not any(memory.import_(export).values())
        assert "plates" not in str(told(memory))


def test_an_import_by_another_model_embeds_anew(export, open_memory, new_db):
    other = open_memory(new_db(), embedder=WordEmbedder("other", 16))
    other.import_(export)
    stats = other.stats()
    assert (stats["model"], stats["dimension"], stats["without_embedding"]) == ("other", 16, 0)


def test_an_import_without_a_model_keeps_the_vectors(export, open_memory, new_db):
    plain = open_memory(new_db(), embedder=None)
    plain.import_(export)
    assert (plain.stats()["model"], plain.stats()["without_embedding"]) == ("words", 0)


def test_a_text_that_was_edited_in_the_file_gets_its_own_vector(export, target):
    export.write_bytes(export.read_bytes().replace(b"a hum without data", b"the fan rattles"))
    target.import_(export)
    assert target.recall("the fan rattles", 1)["memories"][0]["_similarity"] > 0.99


def respelled(data):
    lines = (json.dumps(json.loads(line), sort_keys=True) for line in data.splitlines())
    return "\n".join(lines).encode()


SAVED_AGAIN = {
    "byte-order mark": lambda data: b"\xef\xbb\xbf" + data,
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "blank lines": lambda data: b"\xef\xbb\xbf\r\n" + data.replace(b"\n", b" \r\n\t\n\n"),
    "other spacing, order and escapes": respelled,
    "twice in one file": lambda data: data + b"\xef\xbb\xbf" + data,
    "other spelling of times": lambda data: data.replace(b".000000+00:00", b"Z"),
}


@pytest.mark.slow
@pytest.mark.parametrize("way", SAVED_AGAIN)
def test_a_file_that_was_saved_again_imports_the_same(source, export, target, way):
    export.write_bytes(SAVED_AGAIN[way](export.read_bytes()))
    target.import_(export)
    assert told(target) == told(source)


def with_event(line, **fields):
    return line | {"history": [line["history"][0], line["history"][1] | fields]}


# Each spoils the forgotten memory, which is the last.
BAD_LINES = [
    (lambda line: [line], "expected a JSON object"),
    (lambda line: line | {"kind": "note"}, "kind: expected.*'note'"),
    (lambda line: {"kind": "robotmem-export", "format": 99}, "format: expected 1.*later robotmem"),
    (lambda line: {"kind": "robotmem-export", "format": 1}, 'expected the line {"kind":"end"}'),
    (lambda line: line | {"uuid": "7"}, "uuid: expected a UUID.*'7'"),
    (lambda line: line | {"content": "a\0b"}, "content: .*NUL"),
    (lambda line: line | {"confidence": float("nan")}, "confidence: expected"),
    (lambda line: line | {"metadata": {"x": float("inf")}}, "metadata.*finite"),
    (lambda line: line | {"created_at": "03/04/2026"}, "created_at: expected a datetime"),
    (lambda line: line | {"accessed_at": "0001-01-01T00:00+05:00"}, "accessed_at: expected"),
    (lambda line: line | {"colour": "red"}, "colour: expected only known keys"),
    (lambda line: {k: v for k, v in line.items() if k != "tags"}, "tags: expected a value"),
    (lambda line: line | {"session_id": "absent"}, "session_id: .*earlier line.*'absent'"),
    (lambda line: line | {"status": "active"}, "history: expected it to lead to"),
    (lambda line: with_event(line, reason=None), "history: expected a reason"),
    (lambda line: with_event(line, uuid=line["uuid"]), "history: .*twice"),
    (lambda line: line | {"data": "not base64!"}, "data: expected base64"),
    (lambda line: line | {"data": "AAAA"}, "data: expected a robotmem payload"),
]


def test_a_bad_line_is_named_by_its_number_and_nothing_is_imported(export, target):
    target.learn("the drawer sticks")
    before, (*good, last, end) = told(target), records(export)
    for spoil, message in BAD_LINES:
        rewrite(export, [*good, spoil(last), end])
        with pytest.raises(ValidationError, match=f"line {len(good) + 1}: .*{message}.*Nothing"):
            target.import_(export)
    assert told(target) == before


def test_a_bad_line_after_many_good_ones_imports_none_of_them(open_memory, target, tmp_path):
    memory, path = open_memory(embedder=None), tmp_path / "long.jsonl"
    memory.learn_many({"insight": f"bolt {n} is loose"} for n in range(600))
    memory.export(path)
    path.write_bytes(b"\n" + path.read_bytes() + b"{broken\n")
    with pytest.raises(ValidationError, match=r"line 604: .*valid JSON"):
        target.import_(path)
    assert target.count() == 0


def test_a_file_that_is_no_whole_export_is_refused_with_the_cause(source, export, target):
    data = export.read_bytes()
    backup = export.with_name("backup")
    source.backup(backup)
    for spoiled, message in [
        (b"", "line 1: .*found no text"),
        (data[: data.rindex(b'{"kind":"end"}')], "line 15: .*cut short"),
        (data[:-100], "line 14: .*valid JSON"),
        (data[data.index(b"\n") :], 'line 2: expected the line {"kind":"robotmem-export"'),
        (data.replace(b'"position":', b'"position":1,"position":'), "'position' appears twice"),
        (data.replace("厨房".encode(), b"elsewhere", 1), "session of the same collection"),
        (data.decode().encode("utf-16"), "line 1: expected UTF-8"),
        (b"[" * 100_000, "line 1: .*nesting"),
        (backup.read_bytes(), "found a store"),
    ]:
        export.write_bytes(spoiled)
        with pytest.raises(ValidationError, match=message):
            target.import_(export)
    with pytest.raises(ValidationError, match="found a folder"):
        target.import_(export.parent)
    with pytest.raises(StorageError, match="No such file"):
        target.import_(export.with_name("absent"))
    assert target.collections() == []


def test_an_export_replaces_an_export_and_nothing_else(source, export, tmp_path):
    source.learn("the drawer sticks")
    assert source.export(export)["memories"] == 10
    notes = tmp_path / "notes.jsonl"
    notes.write_text('{"mine": true}\n')
    for path in (notes, tmp_path):
        with pytest.raises(ValidationError, match="found something else"):
            source.export(path)
    assert notes.read_text() == '{"mine": true}\n'


def test_an_export_is_of_one_moment_while_another_handle_writes(source, export, open_memory):
    before, other = export.read_bytes(), open_memory()
    source.export(export, progress=lambda done, _: other.learn(f"bolt {done} is loose"))
    assert export.read_bytes() == before
    assert other.stats()["memories"] == 7 + 13


def test_progress_rises_to_its_total(source, export, target):
    for call in (source.export, target.import_):
        steps = []
        call(export, progress=lambda *step, steps=steps: steps.append(step))
        assert steps == sorted(steps)
        assert steps[0][0] < steps[-1][0] == steps[-1][1] == steps[0][1]
