"""A model's call of a tool, taken as models and their clients really write it."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from robotmem.agents.definitions import TOOLS, Tool
from robotmem.agents.text import as_text
from robotmem.core.documents import parse_json, refusal
from robotmem.core.errors import ValidationError
from robotmem.memory import RobotMemory


class Answer(NamedTuple):
    result: dict[str, Any]
    text: str


def tool_named(name: str, offered: Collection[str] = TOOLS) -> Tool:
    names = [each for each in TOOLS if each in offered]
    if name not in names:
        raise ValidationError(f"Expected one of the tools {', '.join(names)}, found {name!r}.")
    return TOOLS[name]


def call(memory: RobotMemory, tool: Tool, arguments: object, max_chars: int) -> Answer:
    """`arguments` are a dict, its JSON text, or nothing."""
    given = _understood(tool, arguments)
    result = getattr(memory, tool.name)(**given)
    relevant_only = given.get("relevant_only", True)
    return Answer(result, as_text(result, max_chars, relevant_only=relevant_only))


def _understood(tool: Tool, arguments: object) -> dict[str, Any]:
    """Only the names are checked here. The store checks the values."""
    if isinstance(arguments, str):
        arguments = parse_json(arguments, "arguments") if arguments.strip() else None
    if not isinstance(arguments, Mapping | None):
        raise refusal(("arguments",), "a JSON object", arguments)
    known, required = tool.parameters["properties"], tool.parameters["required"]
    given = {}
    for name, value in (arguments or {}).items():
        if name not in known:
            raise ValidationError(
                f"Expected only the arguments {', '.join(known)}, found {name!r}."
            )
        if (value := _meant(name, known[name].get("type"), value)) is not None:
            given[name] = value
    for name in required:
        if name not in given:
            raise ValidationError(f"{name}: expected a value, found none.")
    return given


def _meant(name: str, kind: str | None, value: object) -> object:
    """What cannot be read as a `kind` stays as it is, for the store to refuse."""
    if isinstance(value, str):
        text = value.strip()
        if not text or (kind != "string" and text in ("null", "None")):
            return None
        if kind == "array":
            value = _listed(name, text)
        elif kind in ("integer", "number", "boolean"):
            try:
                value = json.loads(text.lower().removeprefix("#"))  # The text shows ids as #12.
            except (ValueError, RecursionError):
                return value
    # To JSON Schema 3.0 is an integer, and some clients write every number that way.
    is_whole = kind == "integer" and isinstance(value, float) and value.is_integer()
    return int(value) if is_whole else value  # type: ignore[call-overload]


def _listed(name: str, text: str) -> object:
    if text.startswith("["):
        return parse_json(text, name)
    items = [item for item in re.split(r"\s*[,，、]\s*", text) if item]
    # One path and a list of one give groups of different shapes.
    return text if name == "by" and len(items) == 1 else items
