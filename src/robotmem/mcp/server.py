"""Passing tool calls to a `RobotMemory`.

This is the SDK's low-level server, because the high-level one converts and drops arguments: it
would read `memory_id: true` as memory 1, and answer a misspelt filter with unfiltered memories.
"""

from importlib.metadata import version
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from robotmem.agents.calling import call, tool_named
from robotmem.agents.definitions import INSTRUCTIONS, TOOLS, Tool
from robotmem.agents.text import MAX_CHARS, check_length
from robotmem.core.documents import dumps
from robotmem.core.errors import RobotMemError, ValidationError
from robotmem.mcp.structured import structured
from robotmem.memory import RobotMemory

# Some hosts give the model the structured content, and take about 25,000 tokens from one call.
_LONGEST_WHOLE = 75_000


def create_server(memory: RobotMemory, max_chars: int = MAX_CHARS) -> Server[Any]:
    """A server of the tools on `memory`, for any of the SDK's transports."""
    check_length(max_chars)

    def answer(tool: Tool, arguments: object) -> types.CallToolResult:
        try:
            result, text = call(memory, tool, arguments, max_chars)
        except RobotMemError as error:
            told = types.TextContent(text=str(error)[:max_chars])
            return types.CallToolResult(content=[told], is_error=True)
        if tool.name == "get":  # A payload is not JSON, and may take 512 MiB.
            content, meta = structured(result, max_chars), None
        elif len(dumps(result)) <= _LONGEST_WHOLE:
            content, meta = result, None
        else:  # Hosts keep `_meta` from the model.
            content, meta = structured(result, max_chars), {"robotmem/result": result}
        return types.CallToolResult(
            content=[types.TextContent(text=text)], structured_content=content, _meta=meta
        )

    async def list_tools(
        context: ServerRequestContext[Any], request: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(map(_listed, TOOLS.values())))

    async def call_tool(
        context: ServerRequestContext[Any], request: types.CallToolRequestParams
    ) -> types.CallToolResult:
        try:
            tool = tool_named(request.name)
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


def serve(memory: RobotMemory, max_chars: int = MAX_CHARS) -> None:
    """Serves on standard input and output until the client closes them."""
    server = create_server(memory, max_chars)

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
