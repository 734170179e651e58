"""A store as a language model meets it: tools to call, and results that are short to read."""

from robotmem.agents.functions import Tools, tools
from robotmem.agents.text import as_text

__all__ = ["Tools", "as_text", "tools"]
