"""The seven calls, `get` and `summarize` as tools for an agent, by the Model Context Protocol."""

from importlib.util import find_spec

from robotmem.core.errors import MissingExtraError

if find_spec("mcp") is None or find_spec("mcp_types") is None:  # The second came with version 2.
    raise MissingExtraError.of("The MCP server", "mcp")

from robotmem.mcp.server import create_server, serve

__all__ = ["create_server", "serve"]
