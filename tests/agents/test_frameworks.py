"""The tools with the real clients, against a scripted model on this machine."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from robotmem import ValidationError, tools

pytestmark = pytest.mark.any_store

SCRIPT = [
    ("learn", {"insight": "Ana likes window seats", "context": '{"topic": "travel"}'}),
    ("recall", {"query": "Ana seats", "context_filter": '{"topic": "travel"}', "since": "today"}),
]
STRICT_KEYWORDS = {"type", "description", "enum", "items", "minimum", "maximum"}


def as_a_model_sends(request, name, arguments):
    """With null for the rest under a strict schema. They must fit the schema that was sent."""
    from jsonschema import validate

    definitions = (each.get("function", each) for each in request["tools"])
    tool = next(each for each in definitions if each["name"] == name)
    schema = tool.get("parameters") or tool["input_schema"]
    if tool.get("strict"):
        assert schema["required"] == list(schema["properties"])
        arguments = dict.fromkeys(schema["properties"]) | arguments
    validate(arguments, schema)
    return arguments


def reply(path, request, turn):
    """The script's calls, and then the last tool's answer as the model's own."""
    name, arguments = SCRIPT[turn] if turn < len(SCRIPT) else (None, None)
    arguments = name and as_a_model_sends(request, name, arguments)
    last = (request.get("messages") or request["input"])[-1]
    call = {"name": name, "arguments": json.dumps(arguments)}
    common = {"id": f"r{turn}", "model": "mock"}
    if path.endswith("/chat/completions"):
        calls = [{"id": f"c{turn}", "type": "function", "function": call}]
        said = {"tool_calls": calls} if name else {"content": last["content"]}
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant"} | said}
        return common | {"object": "chat.completion", "created": 0, "choices": [choice]}
    if path.endswith("/responses"):
        item = {"type": "function_call", "call_id": f"c{turn}"} | call
        if not name:
            text = {"type": "output_text", "text": last["output"], "annotations": []}
            item = {"type": "message", "role": "assistant", "content": [text]}
        output = [item | {"id": f"i{turn}", "status": "completed"}]
        return common | {"object": "response", "created_at": 0, "output": output}
    block = {"type": "tool_use", "id": f"c{turn}", "name": name, "input": arguments}
    block = block if name else {"type": "text", "text": last["content"][0]["content"]}
    return common | {"type": "message", "role": "assistant", "content": [block]}


@pytest.fixture
def model(monkeypatch):
    """The options of a client for it, and the requests that it got."""
    pytest.importorskip("jsonschema", reason="needs the [test-agents] extra")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            body = json.dumps(reply(self.path, requests[-1], len(requests) - 1)).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}"
        options = {"base_url": url, "api_key": "none", "max_retries": 0}
        yield SimpleNamespace(options=options, requests=requests)
        server.shutdown()


def needs(package):
    return pytest.importorskip(package, reason="needs the [test-agents] extra")


def assert_recalled(text):
    assert text.startswith('#1 "Ana likes window seats" 2026-03-')
    assert 'topic="travel"' in text


@pytest.mark.slow
@pytest.mark.parametrize("strict", [False, True])
def test_openai_chat(open_memory, model, strict):
    offered = tools(open_memory(), strict=strict)
    messages = [{"role": "system", "content": offered.instructions}]
    with needs("openai").OpenAI(**model.options) as client:
        while True:
            made = client.chat.completions.create(model="mock", messages=messages, tools=offered)
            messages.append(said := made.choices[0].message)
            if not said.tool_calls:
                break
            for call in said.tool_calls:
                text = offered.call(call.function.name, call.function.arguments)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": text})
    assert_recalled(said.content)


@pytest.mark.slow
@pytest.mark.parametrize("strict", [False, True])
def test_openai_responses(open_memory, model, strict):
    offered = tools(open_memory(), api="responses", strict=strict, collections=["team"])
    items = [{"role": "user", "content": "Hello"}]
    for definition in offered:
        needs("openai").types.responses.FunctionTool.model_validate(definition)
    with needs("openai").OpenAI(**model.options) as client:
        while not (
            made := client.responses.create(model="mock", input=items, tools=offered)
        ).output_text:
            (call,) = made.output
            text = offered.call(call.name, call.arguments)
            items += [
                call,
                {"type": "function_call_output", "call_id": call.call_id, "output": text},
            ]
    assert_recalled(made.output_text)


@pytest.mark.slow
@pytest.mark.parametrize("is_rewritten", [False, True])
def test_anthropic(open_memory, model, is_rewritten):
    offered = tools(open_memory(), api="chat" if is_rewritten else "anthropic")
    if is_rewritten:
        offered[:] = [
            {"name": f["name"], "description": f["description"], "input_schema": f["parameters"]}
            for f in (each["function"] for each in offered)
        ]
    messages = [{"role": "user", "content": "Hello"}]
    with needs("anthropic").Anthropic(**model.options) as client:
        while True:
            (block,) = client.messages.create(
                model="mock", max_tokens=99, messages=messages, tools=offered
            ).content
            if block.type == "text":
                break
            text = offered.call(block.name, block.input)
            answer = {"type": "tool_result", "tool_use_id": block.id, "content": text}
            messages += [
                {"role": "assistant", "content": [block]},
                {"role": "user", "content": [answer]},
            ]
    assert_recalled(block.text)


@pytest.mark.slow
@pytest.mark.parametrize("strict", [False, True])
def test_openai_agents_takes_the_tools_as_strict(open_memory, model, strict):
    agents, offered = needs("agents"), tools(open_memory(), strict=strict)
    agents.set_tracing_disabled(True)

    async def invoke(context, arguments):
        return await asyncio.to_thread(offered.call, context.tool_name, arguments)

    async def run():
        functions = [each["function"] for each in offered]
        async with needs("openai").AsyncOpenAI(**model.options) as client:
            agent = agents.Agent(
                "Helper",
                model=agents.OpenAIResponsesModel("mock", client),
                tools=[
                    agents.FunctionTool(f["name"], f["description"], f["parameters"], invoke)
                    for f in functions
                ],
            )
            return await agents.Runner.run(agent, "Hello")

    assert_recalled(asyncio.run(run()).final_output)
    assert all(tool["strict"] for tool in model.requests[0]["tools"])


def test_a_strict_model_may_send_null_for_all_that_is_optional(open_memory):
    memory = open_memory()
    session, offered = memory.start_session()["session_id"], tools(memory, strict=True)
    needed = {"memory_id": 1, "session_id": session, "detections": "[]"}
    for tool in sorted((each["function"] for each in offered), key=lambda f: f["name"] < "g"):
        properties = tool["parameters"]["properties"]
        assert all(set(each) <= STRICT_KEYWORDS for each in properties.values())
        arguments = {
            name: None if "null" in each["type"] else needed.get(name, "Mugs slip")
            for name, each in properties.items()
        }
        assert not offered.call(tool["name"], json.dumps(arguments)).startswith("Error")


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda kept: [{"name": f["name"], "input_schema": f["parameters"]} for f in kept],
        lambda kept: [{"toolSpec": f} for f in kept] + [{"type": "web_search"}, {}],
        lambda kept: [{"function_declarations": kept}],
        lambda kept: [SimpleNamespace(**f) for f in kept],
    ],
)
def test_a_rewritten_list_runs_the_tools_that_it_still_has(open_memory, rewrite):
    offered = tools(open_memory())
    offered[:] = rewrite([t["function"] for t in offered if t["function"]["name"] != "forget"])
    assert "created" in offered.call("learn", {"insight": "Mugs slip"})
    assert "found 'forget'" in offered.call("forget", {"memory_id": 1, "reason": "stale"})


def test_an_unknown_shape_is_refused(open_memory):
    with pytest.raises(ValidationError, match='api: expected "chat"'):
        tools(open_memory(), api="openai")
    with pytest.raises(ValidationError, match="strict: expected"):
        tools(open_memory(), api="anthropic", strict=True)
