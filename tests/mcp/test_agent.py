"""A scripted model on a real server. It knows only the tools' descriptions and their text."""

import asyncio
import json
import os
import re
import sys
from datetime import date, timedelta

import pytest

from robotmem import RobotMemory

mcp = pytest.importorskip("mcp", reason="needs the [mcp] extra")
pytestmark = pytest.mark.any_store

LINE = re.compile(r'^#(\d+) (?:\((.*?)\) )?"(.*?)" (.*)$', re.M)


@pytest.mark.slow
def test_an_agent_answers_where_when_and_how_often_for_its_own_user_alone(db):
    with RobotMemory(db, collection="alice") as alice:
        secret = alice.learn("I work at Zebra and got stuck in its lift")["memory_id"]
    command = ["-m", "robotmem", "mcp", "--db", db, "--collection", "bob"]
    server = mcp.StdioServerParameters(command=sys.executable, args=command, env=dict(os.environ))
    answers = []

    async def converse(client):
        async def call(name, **arguments):
            answer = await client.call_tool(name, arguments)
            answers.append(answer.model_dump_json())
            return "Error: " * answer.is_error + answer.content[0].text

        told = " ".join(tool.description for tool in (await client.list_tools()).tools)
        today = date.fromisoformat(re.search(r"Today is \w+ (\S+)", told)[1])
        ago = [str(today - timedelta(days)) for days in range(40)]

        await call("learn", insight="I work at Stripe.", at=ago[39])
        for days in (9, 2):
            await call("learn", insight="I fed the cat", at=f"{ago[days]}T08:00")
        for days, place in enumerate(["rug", "sofa", "stairs", "cable", "sock", "door", "rug"], 3):
            await call("learn", insight=f"I got stuck on the {place}", at=ago[days])

        change = "I quit Stripe and joined Figma."
        learned = json.loads(await call("learn", insight=change))
        (former,) = learned["similar"]
        assert (former["content"], former["last_seen"]) == ("I work at Stripe.", ago[39])
        assert "replaces" in learned["next"]
        edit = {"memory_id": learned["memory_id"], "new_content": change}
        await call("update", **edit, replaces=[former["id"]])

        now, before = LINE.findall(await call("recall", query="Where do I work?"))[:2]
        assert (now[2], before[1]) == (change, f"see newer #{now[0]}")
        fed = LINE.search(await call("recall", query="when did I feed the cat?"))
        assert fed[4] == f"{ago[9]} 08:00, {ago[2]} 08:00"
        assert "5 of 6 matching" in await call("recall", query="how often did I get stuck?")
        assert "count 7," in await call("summarize", query="got stuck")
        assert "count 3," in await call("summarize", query="got stuck", since=ago[5])

        for name, arguments in [
            ("get", {"memory_id": secret}),
            ("recall", {"collection": "alice"}),
            ("summarize", {"collection": "alice"}),
            ("learn", {"insight": "She has left", "replaces": [secret]}),
            ("update", edit | {"replaces": [secret]}),
        ]:
            assert (await call(name, **arguments)).startswith("Error: ")

    async def connected():
        async with mcp.Client(server) as client:
            await converse(client)

    asyncio.run(connected())
    assert "Zebra" not in "".join(answers)
    with RobotMemory(db, collection="alice", embedder=None) as alice:
        assert "_newer_id" not in alice.recall()["memories"][0]


def test_a_server_that_has_run_for_days_tells_the_date(open_memory, clock, zone):
    from robotmem.mcp import create_server

    async def days_later():
        async with mcp.Client(create_server(open_memory())) as client:
            await client.list_tools()
            clock.advance(days=3)
            return await client.list_tools(), await client.call_tool("recall", {})

    listed, answer = asyncio.run(days_later())
    for told in (listed.model_dump_json(), answer.content[0].text, str(answer.structured_content)):
        assert "Thursday 2026-03-12" in told
