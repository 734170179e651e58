"""The tools in the form that OpenAI-style function calling takes."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from robotmem.agents.calling import call, tool_named
from robotmem.agents.definitions import INSTRUCTIONS, TOOLS
from robotmem.agents.text import MAX_CHARS, check_length
from robotmem.core.documents import refusal
from robotmem.core.errors import RobotMemError
from robotmem.memory import RobotMemory


class Tools(list[dict[str, Any]]):
    """The definitions to send as `tools`, and the means to run what the model then asks for."""

    instructions = INSTRUCTIONS

    def __init__(self, memory: RobotMemory, max_chars: int) -> None:
        super().__init__(
            {"type": "function", "function": deepcopy(tool._asdict())} for tool in TOOLS.values()
        )
        self._memory = memory
        self._max_chars = max_chars

    def __reduce__(self) -> tuple[Any, ...]:
        """Clients copy their requests, and a copy of the definitions needs no store."""
        return list, (list(self),)

    def call(self, name: str, arguments: str | Mapping[str, Any] | None = None) -> str:
        """Runs a tool. The text is for the model, so a failure is told and not raised.

        :param name: The tool's name. One that was taken out of this list is refused.
        :param arguments: A dict, or the JSON text that the model wrote.
        """
        try:
            tool = tool_named(name, [each.get("function", {}).get("name") for each in self])
            return call(self._memory, tool, arguments, self._max_chars).text
        except RobotMemError as error:
            return f"Error: {error}"[: self._max_chars]


def tools(memory: RobotMemory, max_chars: int = MAX_CHARS) -> Tools:
    """The MCP server's tools, for OpenAI-style function calling.

    :param memory: The store that the tools work on.
    :param max_chars: No tool's answer is longer.
    """
    if not isinstance(memory, RobotMemory):
        raise refusal(("memory",), "a RobotMemory", memory)
    check_length(max_chars)
    return Tools(memory, max_chars)
