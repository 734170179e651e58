"""A store as a language model meets it: tools to call, and results that are short to read.

The tools are served by the Model Context Protocol, or handed to a function-calling API. Only the
server needs an extra, so it is loaded on first use.
"""

from typing import TYPE_CHECKING

from robotmem.core.lazy_imports import on_first_use

if TYPE_CHECKING:
    from robotmem.mcp.server import create_server as create_server
    from robotmem.mcp.server import serve as serve
else:
    __getattr__, __dir__, __all__ = on_first_use(__name__)
