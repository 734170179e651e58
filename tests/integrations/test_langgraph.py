"""The LangGraph store beside LangGraph's own."""

import asyncio
import random
from typing import TypedDict

import pytest

from robotmem import ValidationError
from tests.doubles import WordEmbedder

base = pytest.importorskip("langgraph.store.base", reason="needs the [langgraph] extra")

from langgraph.store.memory import InMemoryStore  # noqa: E402

from robotmem.integrations.langgraph import RobotMemoryStore  # noqa: E402

SPACES = [("ana",), ("ana", "notes"), ("anabel", "notes"), ("ana", "notes", "old"), ("用户", "%_")]
TEXTS = ["red tea", "red red wine", "green tea cup", "window seat", "red seat by the window"]
FILTERS = [
    None,
    {"n": 1},
    {"n": {"$gte": 1, "$lt": 3}},
    {"n": {"$ne": 2}, "tags": ["a"]},
    {"tags": "a"},
    {"who": {"name": "Ana"}},
    {"who": {"age": {"$eq": 3}}},
    {"a.b": None},
    {"a.b": {"$ne": None}},
]


@pytest.fixture(autouse=True)
def _no_tracing(monkeypatch):
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")


@pytest.fixture
def store(open_memory):
    return RobotMemoryStore(open_memory(), fields=["text"])


@pytest.fixture
def theirs():
    def embed(texts):
        return WordEmbedder().embed(texts).tolist()

    return InMemoryStore(index={"dims": 128, "embed": embed, "fields": ["text"]})


def plain(item):
    return item and (item.namespace, item.key, item.value)


def value(rng):
    optional = {"tags": ["a", "b"][: rng.randrange(3)], "who": {"name": "Ana", "age": 3}, "a.b": 1}
    some = {name: each for name, each in optional.items() if rng.random() < 0.6}
    return {"text": rng.choice(TEXTS), "n": rng.randrange(4)} | some


def test_it_behaves_as_the_store_in_memory(store, theirs):
    rng = random.Random(0)
    for step in range(50):
        space, key, new = rng.choice(SPACES), rng.choice("abcd"), value(rng)
        for each in (store, theirs):
            each.delete(space, key) if step % 6 == 5 else each.put(space, key, new)
        space, key = rng.choice(SPACES), rng.choice("abcd")
        assert plain(store.get(space, key)) == plain(theirs.get(space, key))
        prefix, options = space[: rng.randrange(3)], {"filter": rng.choice(FILTERS), "limit": 99}
        ours, wanted = (each.search(prefix, **options) for each in (store, theirs))
        assert sorted(map(plain, ours)) == sorted(map(plain, wanted))

    for space in SPACES:
        for each in (store, theirs):
            each.put(space, "e", {"text": "tea", "n": 1})
    for options in [{"limit": 2, "offset": 1}, {"filter": {"n": 1}}]:
        ours, wanted = (each.search(SPACES[2], **options) for each in (store, theirs))
        assert list(map(plain, ours)) == list(map(plain, wanted)) != []
    for options in [{}, {"offset": 3, "limit": 4}, {"filter": FILTERS[2]}]:
        ours, wanted = (
            each.search(("ana",), query="red tea", **options) for each in (store, theirs)
        )
        assert [i.value["text"] for i in ours] == [i.value["text"] for i in wanted] != []
        assert [i.score for i in ours] == pytest.approx([i.score for i in wanted], abs=0.02)
    for options in [
        {},
        {"prefix": ("ana",)},
        {"suffix": ("notes",)},
        {"prefix": ("*", "notes"), "suffix": ("old",)},
        {"max_depth": 1},
        {"max_depth": 2, "offset": 1, "limit": 2},
    ]:
        assert store.list_namespaces(**options) == theirs.list_namespaces(**options)


@pytest.mark.any_store
def test_a_batch_reads_before_it_writes_and_the_last_write_wins(store, theirs):
    ops = [
        base.PutOp(("ana",), "a", {"text": "first"}),
        base.GetOp(("ana",), "a"),
        base.PutOp(("ana",), "a", {"text": "second"}),
        base.PutOp(("ana",), "b", {}),
        base.PutOp(("ana",), "c", {"text": "gone"}),
        base.PutOp(("ana",), "c", None),
    ]
    for run in (lambda each: each.batch(iter(ops)), lambda each: asyncio.run(each.abatch(ops))):
        assert list(map(plain, run(store))) == list(map(plain, run(theirs)))
        assert list(map(plain, store.search(()))) == list(map(plain, theirs.search(())))


@pytest.mark.any_store
def test_pages_hold_each_item_once_and_the_unindexed_come_last(store):
    store.put(("ana",), "hidden", {"text": "red tea"}, index=False)
    store.batch([base.PutOp(("ana", f"{i % 3}"), f"{i}", {"text": f"tea {i}"}) for i in range(20)])
    pages = [store.search(("ana",), query="red tea", limit=4, offset=o) for o in range(0, 24, 4)]
    found = [item for page in pages for item in page]
    assert len({item.key for item in found}) == len(found) == 21
    assert (found[-1].key, found[-1].score) == ("hidden", None)


def test_items_last_and_a_deleted_one_is_gone_with_its_history(store, open_memory, clock):
    store.put(("ana", "notes"), "drink", {"text": "tea", "cups": 2})
    clock.advance(days=1)
    store.put(("ana", "notes"), "drink", {})
    other = open_memory(collection="ana.notes")
    other.learn("Not an item", key="mine")
    (item,) = RobotMemoryStore(other).search(("ana",))
    assert (item.value, (item.updated_at - item.created_at).days) == ({}, 1)
    for key in ("drink", "mine"):
        store.delete(("ana", "notes"), key)
    assert (store.list_namespaces(), other.forgotten(), other.count()) == ([], [], 1)
    store.put(("ana", "notes"), "drink", {"text": "tea", "cups": 2})
    assert store.get(("ana", "notes"), "drink").value["cups"] == 2


@pytest.mark.any_store
def test_without_a_model_the_items_with_the_words_come_first(open_memory):
    store = RobotMemoryStore(open_memory(embedder=None))
    for text in TEXTS:
        store.put(("ana",), text, {"note": {"said": text}})
    assert [item.key for item in store.search(("ana",), query="wine")][:2] == TEXTS[1::-1]


@pytest.mark.any_store
def test_bad_input_is_refused_and_nothing_of_its_batch_is_kept(store):
    good = base.PutOp(("ana",), "a", {"text": "tea"})
    with pytest.raises(ValidationError, match="value"):
        store.batch([good, base.PutOp(("ana",), "b", {"text": object()})])
    with pytest.raises(base.InvalidNamespaceError):
        store.batch([good, base.GetOp(("ana.notes",), "a")])
    assert store.search(()) == []


@pytest.mark.slow
@pytest.mark.any_store
def test_a_graph_remembers_for_each_user(open_memory):
    from langgraph.config import get_store
    from langgraph.graph import START, StateGraph

    class State(TypedDict):
        user: str
        said: str
        known: list

    def node(state):
        found = get_store().search((state["user"],), query=state["said"], limit=1)
        get_store().put((state["user"], "said"), state["said"], {"text": state["said"]})
        return {"known": [item.value["text"] for item in found]}

    builder = StateGraph(State).add_node(node).add_edge(START, "node")
    graph = builder.compile(store=RobotMemoryStore(open_memory(embedder="default")))
    for said in ("My bike is blue", "I love pizza"):
        graph.invoke({"user": "ana", "said": said})
    assert graph.invoke({"user": "ana", "said": "What shall we eat?"})["known"] == ["I love pizza"]
    assert asyncio.run(graph.ainvoke({"user": "bob", "said": "Any pizza?"}))["known"] == []
