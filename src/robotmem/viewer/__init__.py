"""`robotmem view`: a local page to search, replay, map and correct a store."""

from robotmem.viewer.server import serve, serving

__all__ = ["serve", "serving"]
