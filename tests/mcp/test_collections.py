"""The tools stay inside the handle's collection, by function calling and over MCP alike."""

import asyncio
import json
import os
import re
import sys

import pytest

from robotmem import ValidationError, tools
from robotmem.mcp.tools import Toolbox

pytestmark = pytest.mark.any_store

MISSING = {"memory_id": 987654, "session_id": "no-such-session"}
# Each tool that takes an id, with the other arguments that it needs.
BY_ID = [
    ("get", "memory_id", {}),
    ("get", "memory_id", {"keys": ["pin"]}),
    ("get", "memory_id", {"keys": 5}),
    ("update", "memory_id", {"new_content": "Overwritten"}),
    ("update", "memory_id", {"new_content": "Overwritten", "confidence": 7}),
    ("forget", "memory_id", {"reason": "stale"}),
    ("recall", "session_id", {}),
    ("recall", "session_id", {"query": "lockker", "collection": "bob"}),
    ("learn", "session_id", {"insight": "Planted"}),
    ("learn", "session_id", {"insight": "Planted", "collection": "bob"}),
    ("save_perception", "session_id", {"description": "Planted"}),
    ("observe", "session_id", {"detections": [{"name": "Planted", "place": "desk"}]}),
    ("summarize", "session_id", {"path": "zebra_pin"}),
    ("end_session", "session_id", {}),
    ("end_session", "session_id", {"outcome_score": 0}),
]
BY_COLLECTION = {
    "start_session": {},
    "learn": {"insight": "Planted"},
    "save_perception": {"description": "Planted"},
    "observe": {"detections": [{"name": "Planted", "place": "desk"}]},
    "changes": {},
    "recall": {},
    "summarize": {"path": "zebra_pin"},
}


class Functions:
    def __init__(self, memory, **options):
        self._tools = tools(memory, **options)

    def schemas(self):
        return {each["function"]["name"]: each["function"]["parameters"] for each in self._tools}

    def call(self, name, **arguments):
        return self._tools.call(name, arguments)


class Served:
    """An answer is its text, then its structured content."""

    def __init__(self, memory, **options):
        self._client = pytest.importorskip("mcp", reason="needs the [mcp] extra").Client
        from robotmem.mcp import create_server

        self._server = create_server(memory, **options)

    def _ask(self, question):
        async def connected():
            async with self._client(self._server) as client:
                return await question(client)

        return asyncio.run(connected())

    def schemas(self):
        return {t.name: t.input_schema for t in self._ask(lambda c: c.list_tools()).tools}

    def call(self, name, **arguments):
        answer = self._ask(lambda client: client.call_tool(name, arguments))
        content = json.dumps(answer.structured_content)
        return f"{'Error: ' * answer.is_error}{answer.content[0].text}\n{content}"


@pytest.fixture(params=[Functions, Served])
def front(request):
    return request.param


@pytest.fixture
def alice(open_memory):
    """Memories 1 to 3 are active, forgotten and data. One session is open and one has ended."""
    memory = open_memory(collection="alice")
    with memory.session({"who": "zebra"}) as episode:
        episode.learn("The locker is in room zebra42", {"zebra_pin": 7}, key="locker")
        episode.outcome_score = 1
    memory.forget(memory.learn("The dock is in room zebra")["memory_id"], "zebra")
    session = memory.start_session()["session_id"]
    memory.save_perception("Locker zebra", data={"pin": [7]}, session_id=session)
    return memory


@pytest.fixture
def bob(open_memory, alice):
    return open_memory(collection="bob")


def everything(memory):
    return [memory.history(i) for i in (1, 2, 3)], memory.sessions(), memory.collections()


def test_another_collections_id_gets_the_answer_of_a_missing_one(front, alice, bob):
    before = everything(alice)
    theirs = {"memory_id": [1, 2, 3], "session_id": [s["session_id"] for s in alice.sessions()]}
    call = front(bob).call
    for tool, name, rest in BY_ID:
        missing = call(tool, **{name: MISSING[name]}, **rest)
        assert missing.startswith(f"Error: {name}: ")
        assert "does not have" in missing
        for found in theirs[name]:
            answer = call(tool, **{name: found}, **rest)
            assert answer == missing.replace(str(MISSING[name]), str(found))
    assert len({call("get", memory_id=spelling) for spelling in (1, "1", "#1", 1.0)}) == 1
    assert everything(alice) == before


def test_every_argument_that_takes_an_id_is_tried_here(bob):
    """A new one must be added to the tools' rule, and then to `BY_ID`."""
    taking = {
        (tool, name)
        for tool, schema in Functions(bob).schemas().items()
        for name, told in schema["properties"].items()
        if re.search(r"_ids?$", name) or re.search(r"(?<![\"$.])\bids?\b", told["description"])
    }
    links = {("learn", "replaces"), ("update", "replaces")}
    assert taking == {(tool, name) for tool, name, _ in BY_ID} | links


@pytest.mark.parametrize("wider", [None, "*"])
def test_another_collections_memory_cannot_be_replaced(front, alice, bob, wider):
    mine, call = bob.learn("Mugs slip")["memory_id"], front(bob, collections=wider).call
    before = everything(alice), bob.history(mine)
    tries = {"learn": {"insight": "Planted"}, "update": {"memory_id": mine, "new_content": "A"}}
    for tool, rest in tries.items():
        missing = call(tool, replaces=[987654], **rest)
        assert missing.startswith("Error: replaces: ")
        for theirs in (1, 2, 3):
            assert call(tool, replaces=[theirs], **rest) == missing.replace("987654", str(theirs))
    assert (everything(alice), bob.history(mine)) == before


def test_another_collection_cannot_be_named(front, alice, bob):
    before = everything(alice)
    offered = front(bob)
    assert not any("collection" in schema["properties"] for schema in offered.schemas().values())
    for tool, rest in BY_COLLECTION.items():
        answers = {offered.call(tool, collection=c, **rest) for c in ("alice", "nobody", "*", [1])}
        (answer,) = answers
        assert answer.startswith("Error: collection: expected 'bob'")
    assert everything(alice) == before


def test_a_blank_collection_or_its_own_is_always_accepted(front, bob):
    mine = bob.learn("Mugs slip")["memory_id"]
    for offered in (front(bob), front(bob, collections=["team"]), front(bob, collections="*")):
        for name in ("bob", "", " ", None):
            assert "Mugs slip" in offered.call("recall", collection=name)
            assert "Mugs slip" in offered.call("get", memory_id=mine, collection=name)


def test_no_answer_tells_of_another_collection(front, bob, recwarn):
    call = front(bob).call
    started = call("start_session")
    session = bob.sessions()[0]["session_id"]
    answers = [
        call("learn", insight="The locker is in room B", key="locker", session_id=session),
        call("learn", insight="The locker is in room C"),
        call("recall", query="where is the locker?", relevant_only=False),
        call("recall", query="zebra4 zebar", relevant_only=False),
        call("recall", context_filter={"pin": 7}),
        call("recall", context_filter={"$session.who": {"$exists": True}}),
        call("summarize", path="pin"),
        call("summarize", query="zebra locker", by="day"),
        call("recall", query="what happened?", since="today", n=1),
        call("end_session", session_id=session),
    ]
    assert '"active_memories_count": 0' in started.replace('":0', '": 0')
    assert not any(answer.startswith("Error") for answer in answers)
    told = "\n".join([*answers, *(str(each.message) for each in recwarn)])
    assert not re.search(r'zebra|alice|#[123]\b|id": ?[123]\b|replace": ?\[[123]\b', told)


@pytest.mark.parametrize("index", [True, False])
def test_scores_and_corrected_typos_do_not_depend_on_anothers_words(open_memory, new_db, index):
    def answers(secret):
        address = new_db()
        open_memory(address, collection="alice").learn_many(
            {"insight": f"{secret} {i}"} for i in range(len(secret))
        )
        bob = open_memory(address, collection="bob", index=index)
        bob.learn_many(
            {"insight": text} for text in ("The locker is shut", "Room zebra77123 is cold")
        )
        bob.wait_until_ready()
        toolbox = Toolbox(bob, 12_000, None)
        found = (
            toolbox.run(toolbox.find("recall"), {"query": query})[0]["memories"]
            for query in ("locker room", "lockor", "zebra7", "locket")
        )
        return [
            [(m["content"], m["_rrf_score"], m["_explanation"]) for m in each] for each in found
        ]

    assert answers("The locker locket lockor is in zebra7 or zebra70001") == answers("Nothing")


def test_named_collections_widen_it_to_those_and_no_further(front, open_memory, alice, bob):
    shared = open_memory(collection="team").learn("The lift is slow")["memory_id"]
    offered = front(bob, collections=["team", "*"])
    told = {tool: s["properties"].get("collection") for tool, s in offered.schemas().items()}
    named = {tool: each["enum"] for tool, each in told.items() if each}
    assert {tool: list(filter(None, names)) for tool, names in named.items()} == {
        tool: ["bob", "team", "*"] for tool in BY_COLLECTION
    }
    assert "The lift is slow" in offered.call("recall", collection="team")
    assert "The lift is slow" in offered.call("get", memory_id=shared)
    assert offered.call("recall").startswith("No memories.")
    assert "does not have" in offered.call("get", memory_id=1)
    assert "does not have" in offered.call("recall", collection="alice")
    session = alice.sessions()[0]["session_id"]
    assert "alice" not in offered.call("recall", session_id=session, collection="team")


def test_a_star_opens_every_collection(front, bob):
    offered = front(bob, collections="*")
    assert "enum" not in offered.schemas()["recall"]["properties"]["collection"]
    assert "zebra42" in offered.call("recall", collection="alice")
    assert "zebra42" in offered.call("get", memory_id=1)


def test_collections_are_names(bob):
    assert tools(bob, collections="team") == tools(bob, collections={"team"}) != tools(bob)
    assert tools(bob, collections=[]) == tools(bob, collections=["bob"]) == tools(bob)
    for bad in (True, [None], [""], "", b"team"):
        with pytest.raises(ValidationError, match="collections"):
            tools(bob, collections=bad)


def test_a_session_that_a_recorder_has_only_queued_is_found(bob):
    with bob.recorder() as recorder, recorder.session() as episode:
        told = tools(bob).call("learn", {"insight": "Mugs slip", "session_id": episode.session_id})
    assert json.loads(told)["status"] == "created"


@pytest.mark.parametrize("wider", [[], ["--collections", "team", "--collections", "*"]])
def test_the_command_serves_its_collection(db, alice, wider):
    mcp = pytest.importorskip("mcp", reason="needs the [mcp] extra")
    command = ["-m", "robotmem", "mcp", "--model", "none", "--collection", "bob", *wider]
    server = mcp.StdioServerParameters(
        command=sys.executable, args=command, env=os.environ | {"ROBOTMEM_DB": db}
    )

    async def ask():
        async with mcp.Client(server) as client:
            return [
                await client.call_tool("get", {"memory_id": 1}),
                await client.call_tool("recall", {"collection": "alice"}),
                await client.call_tool("update", {"memory_id": 1, "new_content": "Overwritten"}),
            ]

    assert [answer.is_error for answer in asyncio.run(ask())] == [not wider] * 3
    assert (alice.get(1)["content"] == "Overwritten") == bool(wider)
