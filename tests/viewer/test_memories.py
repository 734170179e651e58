import sys
from urllib.parse import urlsplit

import httpx
import pytest

from robotmem import EmbeddingError, RobotMemory, RobotMemWarning
from robotmem.viewer import serving
from tests.doubles import WordEmbedder
from tests.postgres.server import new_stores, with_option


def test_browsing_is_not_an_access_even_beside_an_edit(memory, db, clock):
    with memory.session() as episode:
        seen = episode.learn("mugs slip", {"at": [1, 2]})["memory_id"]
    other = memory.learn("doors stick")["memory_id"]
    clock.advance(days=30)
    memory.end_session(memory.start_session()["session_id"])
    before = memory.get(seen)
    assert before["confidence"] < before["original_confidence"]
    with (
        serving(db, embedder=WordEmbedder()) as address,
        httpx.Client(base_url=address, trust_env=False, timeout=60) as client,
    ):
        for path in (
            "search?query=mugs",
            f"replay?session_id={episode.session_id}",
            f"memory?memory_id={seen}",
            "nearest?field=at&across=0&up=1&x=0&y=0",
        ):
            assert "mugs slip" in client.get(f"api/{path}").text
        client.post("api/forget", json={"memory_id": other, "reason": "old"}).raise_for_status()
    assert memory.get(seen) == before


def test_search_gives_what_recall_gives(memory, read):
    for force in range(6):
        memory.learn(f"grip the mug with {force} N", {"force": force})
    narrowing = {"context_filter": '{"force": {"$gt": 1}}'}
    found = read("search", query="mug 3 N", n=3, **narrowing)["memories"]
    recalled = memory.recall("mug 3 N", 3, **narrowing)["memories"]
    assert [m["id"] for m in found] == [m["id"] for m in recalled]
    assert found[0]["_explanation"] == recalled[0]["_explanation"]


def test_an_update_gets_a_vector_of_the_stores_model(memory, client):
    memory_id = memory.learn("mugs slip")["memory_id"]
    client.post("api/update", json={"memory_id": memory_id, "content": "doors stick"})
    assert memory.recall("doors stick")["memories"][0]["_similarity"] > 0.99


def test_a_store_of_another_model_is_searched_by_keywords_and_can_be_edited(memory, connect):
    memory_id = memory.learn("mugs slip")["memory_id"]
    client = connect(embedder=WordEmbedder("another"))
    found = client.get("api/search?query=mugs").json()
    assert (found["mode"], found["total"]) == ("bm25_only", 1)
    client.post("api/update", json={"memory_id": memory_id, "content": "cups slip"})
    assert memory.get(memory_id)["content"] == "cups slip"
    assert memory.stats()["model"] == "words"


def test_a_model_that_cannot_be_had_leaves_keywords(memory, connect):
    class Away(WordEmbedder):
        def embed(self, texts):
            raise EmbeddingError("There is no network.")

    memory.learn("mugs slip")
    with pytest.warns(RobotMemWarning, match="no network"):
        found = connect(embedder=Away()).get("api/search?query=mugs").json()
    assert (found["mode"], found["total"]) == ("bm25_only", 1)


def test_a_model_whose_extra_is_not_installed_leaves_keywords(memory, connect, monkeypatch):
    memory.learn("mugs slip")
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.warns(RobotMemWarning, match="extra"):
        client = connect(embedder="intfloat/e5-small-v2")
    found = client.get("api/search?query=mugs").json()
    assert (found["mode"], found["total"]) == ("bm25_only", 1)


def test_a_read_only_viewer_refuses_every_edit(memory, connect):
    memory_id = memory.learn("mugs slip")["memory_id"]
    client = connect(read_only=True)
    for name, body in {
        "update": {"content": "x"},
        "forget": {"reason": "x"},
        "restore": {},
    }.items():
        answer = client.post(f"api/{name}", json={"memory_id": memory_id, **body})
        assert "read-only" in answer.json()["error"]
    assert len(memory.history(memory_id)) == 1


def test_bad_requests_name_their_cause(client):
    for path, status, cause in [
        ("search?n=many", 400, "n: expected a valid integer"),
        ("search?n=0", 400, "n: expected"),
        ("search?context_filter={", 400, "expected valid JSON"),
        ("search?since=lately", 400, "since: expected"),
        ("search?store=1", 400, "store"),
        ("search?colour=red", 400, "colour"),
        ("memory", 400, "memory_id"),
        ("memory?memory_id=7", 404, "found 7"),
        (f"memory?memory_id={10**30}", 400, "memory_id"),
        ("replay?session_id=nope", 404, "'nope'"),
        ("sessions?offset=-1", 400, "offset"),
        ("dots?field=a..b", 400, "a..b"),
        ("nearest?field=a&across=0&up=1&x=nan&y=0", 400, "x: expected a finite number"),
    ]:
        answer = client.get(f"api/{path}")
        assert (path, answer.status_code) == (path, status)
        assert cause in answer.json()["error"]
    for body in b"", b"[]", b"\xff", b"[" * 100_000:
        assert client.post("api/forget", content=body).status_code == 400


def test_a_list_cuts_long_entries_and_the_memorys_own_page_does_not(memory, read):
    text, context = "word " * 1000 + "end", {f"key{i}": "v" * 500 for i in range(20)}
    memory_id = memory.learn(text, context)["memory_id"]
    (brief,) = read("search")["memories"]
    assert brief["content"].endswith("…")
    assert len(brief["context"]) + brief["more_fields"] == 20
    whole = read("memory", memory_id=memory_id)
    assert whole["content"] == text
    assert dict(whole["context"]) == {key: f'"{value}"' for key, value in context.items()}


def test_the_password_of_a_postgresql_address_is_not_shown():
    with new_stores() as new_url:
        url = new_url()
        secret = urlsplit(url).password or "not-for-showing"
        db = with_option(url, f"password={secret}")
        RobotMemory(db, embedder=None).close()
        with serving(db, embedder=None) as address:
            answer = httpx.get(f"{address}api/overview", trust_env=False)
    assert answer.json()["stats"]["db"].startswith("postgres")
    assert secret not in answer.text
