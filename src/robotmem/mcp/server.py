"""Passing tool calls to a `RobotMemory`.

This is the SDK's low-level server, because the high-level one converts and drops arguments: it
would read `memory_id: true` as memory 1, and answer a misspelt filter with unfiltered memories.
"""

from functools import partial
from importlib.metadata import version
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from robotmem.core.documents import dumps
from robotmem.core.errors import RobotMemError, ValidationError
from robotmem.mcp.tools import INSTRUCTIONS, TOOLS
from robotmem.memory import RobotMemory


def create_server(memory: RobotMemory) -> Server[Any]:
    """A server of the tools on `memory`, for any of the SDK's transports."""

    async def list_tools(
        context: ServerRequestContext[Any], request: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(TOOLS.values()))

    async def call_tool(
        context: ServerRequestContext[Any], request: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if request.name not in TOOLS:
            raise MCPError(
                types.INVALID_PARAMS,
                f"Expected one of the tools {', '.join(TOOLS)}, found {request.name!r}.",
            )
        try:
            arguments = _checked(TOOLS[request.name], request.arguments or {})
            call = partial(getattr(memory, request.name), **arguments)
            result = await anyio.to_thread.run_sync(call)
        except RobotMemError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        return types.CallToolResult(
            content=[types.TextContent(text=dumps(result))], structured_content=result
        )

    return Server(
        "robotmem",
        version=version("robotmem"),
        instructions=INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def serve(memory: RobotMemory) -> None:
    """Serves on standard input and output until the client closes them."""
    server = create_server(memory)

    async def run() -> None:
        async with stdio_server() as (requests, answers):
            await server.run(requests, answers, server.create_initialization_options())

    anyio.run(run)


def _checked(tool: types.Tool, arguments: dict[str, Any]) -> dict[str, Any]:
    """Only the names are checked here. Models send null for an argument that they leave out."""
    known = tool.input_schema["properties"]
    for name in arguments:
        if name not in known:
            raise ValidationError(
                f"Expected only the arguments {', '.join(known)}, found {name!r}."
            )
    given = {name: value for name, value in arguments.items() if value is not None}
    for name in tool.input_schema["required"]:
        if name not in given:
            raise ValidationError(f"{name}: expected a value, found none.")
    for name, value in given.items():
        # To JSON Schema 3.0 is an integer, and some clients write every number that way.
        if known[name].get("type") == "integer" and isinstance(value, float) and value.is_integer():
            given[name] = int(value)
    return given
