"""What a model is told of the tools, in the shape that each API takes."""

from copy import deepcopy
from functools import cache
from typing import Any, NamedTuple

from robotmem.api.memory import RobotMemory
from robotmem.calls.signatures import Argument, arguments
from robotmem.core.documents import refusal
from robotmem.core.wordlists import WordLists

_PROMPTS = WordLists(__name__, "prompts.txt")
INSTRUCTIONS = _PROMPTS.texts("ADVICE")["instructions"]
PURPOSES, _DESCRIPTIONS = _PROMPTS.texts("PURPOSES"), _PROMPTS.texts("ARGUMENTS")
# Reading them takes milliseconds, and a program may make tools for each request.
_arguments = cache(arguments)


class Tool(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]


def defined(name: str, collections: list[str] | None, today: str) -> Tool:
    """The tool for a model that may use `collections`, or with `None` all of them."""
    taken = _arguments(getattr(RobotMemory, name))
    properties = {each.name: _property(name, each) for each in taken}
    if collections and "collection" in properties:
        properties["collection"]["enum"] = list(collections)
        if len(collections) == 1:
            del properties["collection"]
    parameters = {
        "type": "object",
        "properties": properties,
        "required": [each.name for each in taken if each.required],
        "additionalProperties": False,
    }
    return Tool(name, PURPOSES[name].format(today), parameters)


def _property(tool: str, argument: Argument) -> dict[str, Any]:
    name, schema = argument.name, deepcopy(argument.schema)
    for part in (schema, schema.get("items", {})):  # No model comes near these limits.
        for keyword in ("minLength", "maxLength", "maxItems"):
            part.pop(keyword, None)
    told = _DESCRIPTIONS.get(f"{tool}.{name}") or _DESCRIPTIONS.get(name, argument.description)
    # Left out, `relevant_only` is neither: it is the text that drops weak matches, and says so.
    has_default = argument.default is not None and name != "relevant_only"
    return schema | {"description": told} | ({"default": argument.default} if has_default else {})


def shaped(tool: Tool, api: str, strict: bool) -> dict[str, Any]:
    """The definition as `api` takes it."""
    name, description, parameters = tool
    if api not in ("chat", "responses", "anthropic"):
        raise refusal(("api",), '"chat", "responses" or "anthropic"', api)
    if not isinstance(strict, bool) or (strict and api == "anthropic"):
        raise refusal(("strict",), "False, or True with one of OpenAI's APIs", strict)
    if api == "anthropic":
        return {"name": name, "description": description, "input_schema": parameters}
    properties = {
        each: _fit_for_strict(schema, each not in parameters["required"])
        for each, schema in parameters["properties"].items()
    }
    required = list(properties) if strict else parameters["required"]
    function: dict[str, Any] = tool._asdict()
    function["parameters"] = parameters | {"properties": properties, "required": required}
    if api == "responses":
        return {"type": "function", **function, "strict": strict}
    return {"type": "function", "function": function | ({"strict": True} if strict else {})}


def _fit_for_strict(schema: dict[str, Any], is_optional: bool) -> dict[str, Any]:
    """Strict mode has no defaults and no free-form objects, and requires every argument.

    Frameworks turn it on by themselves, so even a schema that is not strict must allow for it.
    """
    fitted = {key: value for key, value in schema.items() if key not in ("anyOf", "default")}
    if "anyOf" in schema:
        fitted |= {"type": "string", "description": f"JSON text. {schema['description']}"}
    if is_optional:
        fitted["type"] = [fitted["type"], "null"]
        if "enum" in fitted:
            fitted["enum"] = [*fitted["enum"], None]
    return fitted
