import asyncio
import json
import os
import re
import signal
import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from inspect import signature
from pathlib import Path

import pytest

from robotmem import RobotMemory, tools
from tests.cli import processes

mcp = pytest.importorskip("mcp", reason="needs the [mcp] extra")

SEVEN = {"start_session", "learn", "save_perception", "recall", "forget", "update", "end_session"}
WRITER = """
import sys, threading
from robotmem import RobotMemory

closed = threading.Thread(target=sys.stdin.read)
closed.start()
with RobotMemory(sys.argv[1]) as memory:
    count = 0
    while closed.is_alive():
        count += 1
        memory.learn(f"Belt {count} jams", {"by": "robot"})
        if count == 1:
            print("writing", flush=True)
        closed.join(0.01)
print(count)
"""


def documented_server(db):
    """The configuration in the docs, on another store."""
    page = (Path(__file__).parents[2] / "docs/mcp.md").read_text(encoding="utf-8")
    settings = json.loads(re.search(r"```json\n(.*?)```", page, re.S)[1])["mcpServers"]["robotmem"]
    variables = os.environ | dict.fromkeys(settings["env"], db)
    variables["PATH"] = sysconfig.get_path("scripts")
    return mcp.StdioServerParameters(**settings | {"env": variables})


async def called(client, name, **arguments):
    answer = await client.call_tool(name, arguments)
    assert not answer.is_error, answer.content
    return answer.structured_content


@pytest.fixture
def ask(open_memory):
    """Runs `question(client)` against a server in this process."""
    from robotmem.mcp import create_server

    async def connected(question):
        async with mcp.Client(create_server(open_memory())) as client:
            return await question(client)

    return lambda question: asyncio.run(connected(question))


def test_a_client_runs_an_episode_while_another_process_writes(db, open_memory):
    async def episode(client):
        session = (await called(client, "start_session", context={"robot": "arm-01"}))["session_id"]
        inside = {"session_id": session}
        cup = await called(
            client, "learn", insight="12N holds the cup", context={"ok": 1}, **inside
        )
        glass = await called(client, "learn", insight="玻璃杯很滑", context='{"ok": 0}', **inside)
        await asyncio.gather(
            *(
                called(client, "save_perception", description=f"Frame {i}", **inside)
                for i in range(8)
            )
        )
        await called(client, "update", memory_id=cup["memory_id"], new_content="11N holds the cup")
        found = await called(client, "recall", query="grasp a mug", context_filter={"ok": 1})
        assert [m["content"] for m in found["memories"]] == ["11N holds the cup"]
        assert found["mode"] == "hybrid"
        found = await called(client, "recall", query="玻璃杯", n=1)
        assert found["memories"][0]["id"] == glass["memory_id"]
        await called(client, "forget", memory_id=glass["memory_id"], reason="it was plastic")
        assert (await called(client, "recall", **inside))["total"] == 9
        ended = await called(client, "end_session", outcome_score=1, **inside)
        assert ended["summary"]["by_type"] == {"fact": 1, "perception": 8}

    async def beside(writer):
        async with mcp.Client(mcp.stdio_client(documented_server(db))) as client:
            theirs = {"query": "belt", "context_filter": '{"by": "robot"}', "n": 100_000}
            at_first = (await called(client, "recall", **theirs))["total"]
            await episode(client)
            written = int(writer.communicate(timeout=60)[0])
            assert at_first < (await called(client, "recall", **theirs))["total"] == written
            return written

    command = [sys.executable, "-c", WRITER, db]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline().strip() == b"writing"
        written = asyncio.run(beside(writer))
    memory = open_memory(embedder=None)
    assert memory.count() == written + 9
    assert memory.check()["ok"]


def test_the_tools_have_the_names_and_arguments_of_the_seven_calls(ask):
    from jsonschema import Draft202012Validator

    listed = ask(lambda client: client.list_tools()).tools
    assert {tool.name for tool in listed} == SEVEN | {"get", "summarize", "observe", "changes"}
    for tool in listed:
        Draft202012Validator.check_schema(tool.input_schema)
        _, *arguments = signature(getattr(RobotMemory, tool.name)).parameters
        assert list(tool.input_schema["properties"]) == [a for a in arguments if a != "collection"]
        assert "Call it" in tool.description
        assert all(each["description"] for each in tool.input_schema["properties"].values())


@pytest.mark.parametrize("form", [lambda value: value, json.dumps], ids=["object", "text"])
def test_json_arguments_are_objects_or_text(ask, open_memory, form):
    async def question(client):
        for x in (1, 2, 3):
            await called(
                client,
                "save_perception",
                description="Trace",
                data=form([[0.5, x]]),
                metadata=form({"hz": 10}),
                context=form({"xy": [x, 0], "ok": x < 3}),
            )
        sort = form({"field": "xy", "target": [9, 0]})
        return await called(client, "recall", context_filter=form({"ok": True}), spatial_sort=sort)

    assert [memory["id"] for memory in ask(question)["memories"]] == [2, 1]
    saved = open_memory().get(2)
    assert (saved["data"], saved["metadata"]) == ([[0.5, 2]], {"hz": 10})


def test_text_that_looks_like_json_stays_text_and_null_is_left_out(ask):
    async def question(client):
        await called(client, "learn", insight='{"force": 12}', context=None, tags=None)
        return await called(client, "recall", query=None, min_confidence=None)

    assert ask(question)["memories"][0]["content"] == '{"force": 12}'


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("recall", {"filter": {"ok": True}}, "context_filter"),
        ("recall", {"context_filter": {"x": {"$between": 1}}}, "$between"),
        ("learn", {}, "insight: expected a value"),
        ("learn", {"insight": "a", "context": "{broken"}, "valid JSON"),
        ("learn", {"insight": "a", "context": '{"a": 1, "a": 2}'}, "twice"),
        ("learn", {"insight": "a", "session_id": "nope"}, "nope"),
        ("forget", {"memory_id": True, "reason": "stale"}, "memory_id"),
        ("update", {"memory_id": 9, "new_content": "a"}, "found 9"),
    ],
)
def test_a_failure_is_a_tool_error_and_changes_nothing(ask, open_memory, name, arguments, cause):
    open_memory().learn("Mugs slip")

    async def question(client):
        return await client.call_tool(name, arguments), await called(client, "recall")

    failure, afterwards = ask(question)
    assert failure.is_error
    assert cause in failure.content[0].text
    assert [memory["content"] for memory in afterwards["memories"]] == ["Mugs slip"]


def test_other_methods_of_the_store_are_not_tools(ask):
    async def question(client):
        with pytest.raises(mcp.MCPError, match="found 'purge'"):
            await client.call_tool("purge", {"memory_ids": [1]})

    ask(question)


@contextmanager
def greeted_server(db):
    """A server after the handshake of older clients, and a function that sends it a message."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [*processes.COMMAND, "mcp", "--db", db]
    with subprocess.Popen(
        command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, **pipes
    ) as server:

        def send(method, params, **request):
            message = {"jsonrpc": "2.0", "method": method, "params": params, **request}
            server.stdin.write(json.dumps(message, ensure_ascii=False).encode() + b"\n")
            server.stdin.flush()
            return json.loads(server.stdout.readline())["result"] if request else None

        client = {"name": "test", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        assert "recall" in send("initialize", hello, id=1)["instructions"]
        send("notifications/initialized", {})
        yield server, send


@pytest.mark.parametrize("stop", [0, signal.SIGINT, signal.SIGTERM], ids=["end", "int", "term"])
def test_the_server_prints_only_protocol_and_saves_accesses_when_stopped(db, memory, stop):
    memory.learn("玻璃杯很滑")
    before = memory.get(1)["accessed_at"]
    with greeted_server(db) as (server, send):
        found = send("tools/call", {"name": "recall", "arguments": {"query": "杯"}}, id=2)
        assert found["structuredContent"]["memories"][0]["content"] == "玻璃杯很滑"
        if stop:
            server.send_signal(stop)
        else:
            server.stdin.close()
        assert server.wait(60) == -stop
        assert (server.stdout.read(), server.stderr.read()) == (b"", b"")
    assert memory.get(1)["accessed_at"] > before


def test_without_the_extra_the_error_says_how_to_get_it(tmp_path):
    script = "import sys; sys.modules['mcp'] = None; import robotmem.cli as c; sys.exit(c.main())"
    ran = subprocess.run([sys.executable, "-c", script, "mcp"], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout) == (1, "")
    assert ran.stderr.endswith('pip install ".[mcp]"\n')
    assert list(tmp_path.iterdir()) == []


def test_a_whole_number_written_with_a_point_is_an_integer_as_in_the_schema(ask):
    async def question(client):
        await called(client, "learn", insight="12N holds the cup")
        assert (await client.call_tool("recall", {"n": 1.5})).is_error
        return await called(client, "forget", memory_id=1.0, reason="wrong")

    assert ask(question)["memory_id"] == 1


def test_function_calling_has_the_same_definitions(ask, open_memory):
    listed = ask(lambda client: client.list_tools()).tools
    assert tools(open_memory(), api="anthropic") == [
        {"name": tool.name, "description": tool.description, "input_schema": tool.input_schema}
        for tool in listed
    ]


def test_a_client_saves_a_procedure_and_reads_it_back_in_a_later_episode(db):
    steps = [{"do": f"turn valve {i}", "degrees": 15.5 * i} for i in range(40)]

    async def episodes():
        async with mcp.Client(mcp.stdio_client(documented_server(db))) as client:

            async def text(name, **arguments):
                return (await client.call_tool(name, arguments)).content[0].text

            session = json.loads(await text("start_session", collection=""))["session_id"]
            await text(
                "save_perception",
                description="How to bleed the hydraulic line",
                perception_type="procedural",
                data=json.dumps(steps),
                session_id=session,
            )
            assert "ended" in await text("end_session", session_id=session, outcome_score="1")
            found = await text("recall", query="bleeding hydraulics", session_id="", since="")
            assert found.startswith('#1 (procedural) "How to bleed the hydraulic line" 20')
            return await client.call_tool("get", {"memory_id": found.split()[0]})

    answer = asyncio.run(episodes())
    assert json.loads(answer.content[0].text)["data"] == answer.structured_content["data"] == steps


def test_a_huge_result_is_abridged_and_whole_in_meta(ask, open_memory):
    scan = [i / 7 for i in range(3000)]
    for shelf in range(5):
        open_memory().learn(f"The scan of shelf {shelf} shows a gap", {"spatial": {"scan": scan}})
    answer = ask(lambda client: client.call_tool("recall", {"query": "scan shelf gap"}))
    memories = answer.structured_content["memories"]
    assert len(answer.content[0].text) <= 3 * sum(len(memory["content"]) for memory in memories)
    assert len(json.dumps(answer.structured_content)) < 2800
    assert [memory["context"]["spatial"]["scan"]["shape"] for memory in memories] == [[3000]] * 5
    assert answer.meta["robotmem/result"]["memories"][0]["spatial"] == {"scan": scan}


def test_structured_content_is_the_result_of_the_python_call(ask, open_memory):
    open_memory().learn("The belt jams", {"params": {"speed": 0.123456}})
    found = ask(lambda client: called(client, "recall"))["memories"]
    assert found == open_memory(read_only=True).recall()["memories"]


def test_structured_content_says_how_many_memories_it_left_out(ask, open_memory):
    open_memory().learn_many({"insight": f"Belt {i} jams"} for i in range(400))
    answer = ask(lambda client: client.call_tool("recall", {"n": 400}))
    found = answer.structured_content
    assert len(found["memories"]) + found["left_out"] == found["total"] == 400
    assert len(answer.meta["robotmem/result"]["memories"]) == 400
