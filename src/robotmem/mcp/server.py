"""The MCP server: it passes tool calls to a `Toolbox`.

This is the SDK's low-level server, because the high-level one converts and drops arguments: it
would read `memory_id: true` as memory 1, and answer a misspelt filter with unfiltered memories.
"""

from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

from robotmem.api.memory import RobotMemory
from robotmem.core.documents import dumps
from robotmem.core.errors import MissingExtraError, RobotMemError, ValidationError
from robotmem.mcp.text import MAX_CHARS, abridged, essentials, one_line, shortened
from robotmem.mcp.tools import INSTRUCTIONS, PURPOSES, Tool, Toolbox

try:
    import anyio
    from mcp import MCPError, types  # `MCPError` came with version 2.
    from mcp.server import Server
    from mcp.server.stdio import stdio_server
except ImportError as error:
    raise MissingExtraError.of("The MCP server", "mcp") from error

# Some hosts give the model the structured content, and take about 25,000 tokens from one call.
_LONGEST_WHOLE = 75_000
# So many memories are surely longer, and not worth measuring.
_MANY = 1000
# JSON spends about this many characters on what the text says in one.
_ROOM_FOR_JSON = 3
_CONTEXT_CHARACTERS = 1000
_MAIN_KEYS = (
    *("id", "type", "perception_type", "category", "confidence", "tags", "key", "session_id"),
    *("times_seen", "_rrf_score", "_similarity", "_spatial_distance", "_newer_id", "_relevant"),
    *("_later_than", "last_seen"),
)


def create_server(
    memory: RobotMemory, max_chars: int = MAX_CHARS, *, collections: Iterable[str] | None = None
) -> Server[Any]:
    """A server for any of the SDK's transports. The arguments are those of `robotmem.tools`."""
    toolbox = Toolbox(memory, max_chars, collections)

    def answer(tool: Tool, arguments: object) -> types.CallToolResult:
        try:
            result, text = toolbox.run(tool, arguments)
        except RobotMemError as error:
            told = types.TextContent(text=str(error)[:max_chars])
            return types.CallToolResult(content=[told], is_error=True)
        if tool.name == "get":  # A payload is not JSON, and may take 512 MiB.
            content, meta = _structured(result, max_chars), None
        elif len(result.get("memories", ())) < _MANY and len(dumps(result)) <= _LONGEST_WHOLE:
            content, meta = result, None
        else:  # Hosts keep `_meta` from the model.
            content, meta = _structured(result, max_chars), {"robotmem/result": result}
        return types.CallToolResult(
            content=[types.TextContent(text=text)], structured_content=content, _meta=meta
        )

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[_listed(toolbox.find(name)) for name in PURPOSES])

    async def call_tool(_: object, request: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            tool = toolbox.find(request.name)
        except ValidationError as error:
            raise MCPError(types.INVALID_PARAMS, str(error)) from None
        return await anyio.to_thread.run_sync(answer, tool, request.arguments)

    return Server(
        "robotmem",
        version=version("robotmem"),
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def serve(
    memory: RobotMemory, max_chars: int = MAX_CHARS, *, collections: Iterable[str] | None = None
) -> None:
    """Serves on standard input and output until the client closes them."""
    server = create_server(memory, max_chars, collections=collections)

    async def run() -> None:
        async with stdio_server() as (requests, answers):
            await server.run(requests, answers, server.create_initialization_options())

    anyio.run(run)


def _listed(tool: Tool) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.parameters,
        annotations=types.ToolAnnotations(
            # A recall only notes when its results were last read.
            read_only_hint=tool.name in ("recall", "get", "summarize"),
            destructive_hint=tool.name in ("forget", "update"),
            open_world_hint=False,
        ),
    )


def _structured(result: dict[str, Any], max_chars: int) -> dict[str, Any]:
    """`result` in its own shape, with less of each memory and within a bounded length."""
    name = "memories" if "memories" in result else "related_memories"
    if name not in result:
        whole = abridged(essentials(result), max_chars)
        return whole if isinstance(whole, dict) else {"…": whole}
    memories, room = result[name], _ROOM_FOR_JSON * max_chars
    longest = max(max_chars // max(len(memories), 1), _CONTEXT_CHARACTERS)
    kept: list[dict[str, Any]] = []
    for memory in memories:
        brief = {key: memory[key] for key in _MAIN_KEYS if memory.get(key) is not None}
        brief["content"] = shortened(memory["content"], longest)
        brief["context"] = abridged(memory["context"], _CONTEXT_CHARACTERS)
        if (room := room - len(one_line(brief).encode())) < 0:
            return result | {name: kept, "left_out": len(memories) - len(kept)}
        kept.append(brief)
    return result | {name: kept}
