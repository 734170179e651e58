"""The tools that a model calls: what it is told of them, how they run, and what they may reach.

Function calling and the MCP server both go through `Toolbox`.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from datetime import datetime
from functools import cache
from typing import Any, Literal, NamedTuple

from robotmem.api.memory import RobotMemory
from robotmem.calls.numbers import matching
from robotmem.calls.signatures import Argument, arguments
from robotmem.core import inputs, results
from robotmem.core.documents import parse_json, refusal
from robotmem.core.errors import NotFoundError, RobotMemError, ValidationError
from robotmem.core.times import instant, local
from robotmem.core.wordlists import WordLists
from robotmem.mcp.text import MAX_CHARS, USUAL_COUNT, as_text, check_length
from robotmem.search.finder import window

_PROMPTS = WordLists(__name__, "prompts.txt")
INSTRUCTIONS = _PROMPTS.texts("ADVICE")["instructions"]
PURPOSES, _DESCRIPTIONS = _PROMPTS.texts("PURPOSES"), _PROMPTS.texts("ARGUMENTS")
# Reading them takes milliseconds, and a program may make tools for each request.
_arguments = cache(arguments)
# The arguments that name a record anywhere in the store, each with what it should be. The store
# itself keeps `replaces` inside the collection of the memory that replaces.
_IDS = {"memory_id": "the id of a memory", "session_id": "an id that start_session returned"}
# So that a recall stays quick: how many matches it counts, and how many sightings it reads.
_MOST_COUNTED = 200
_MOST_DATED, _MOST_SIGHTINGS = 20, 2000


def tools(
    memory: RobotMemory,
    max_chars: int = MAX_CHARS,
    *,
    collections: Iterable[str] | None = None,
    api: Literal["chat", "responses", "anthropic"] = "chat",
    strict: bool = False,
) -> "Tools":
    """The MCP server's tools, for function calling.

    :param memory: The store that the tools work on. They stay inside its collection.
    :param max_chars: No tool's answer is longer.
    :param collections: The names of other collections that they may use too, or "*" for all.
    :param api: Whose shape they have: OpenAI's chat or Responses API, or Anthropic's Messages API.
    :param strict: Use OpenAI's strict mode, in which a model sends null for what it leaves out.
    """
    return Tools(Toolbox(memory, max_chars, collections), api, strict)


class Tools(list[dict[str, Any]]):
    """The definitions to send as `tools`, and the means to run what the model then asks for."""

    def __init__(self, toolbox: "Toolbox", api: str, strict: bool) -> None:
        super().__init__(_shaped(toolbox.find(name), api, strict) for name in PURPOSES)
        self._toolbox = toolbox

    def __reduce__(self) -> tuple[Any, ...]:
        """Clients copy their requests, and a copy of the definitions needs no store."""
        return list, (list(self),)

    @property
    def instructions(self) -> str:
        """A paragraph for the system prompt, with the date on which it is read."""
        return f"{INSTRUCTIONS} Today is {self._toolbox.today()}."

    def call(self, name: str, arguments: str | Mapping[str, Any] | None = None) -> str:
        """Runs a tool. The text is for the model, so a failure is told and not raised.

        :param name: The tool's name. One that was taken out of this list is refused.
        :param arguments: A dict, or the JSON text that the model wrote.
        """
        try:
            return self._toolbox.run(self._toolbox.find(name, list(_names(self))), arguments)[1]
        except RobotMemError as error:
            return f"Error: {error}"[: self._toolbox.max_chars]


def _names(definitions: object) -> Iterator[str]:
    """The outermost names, whatever shape a program has rewritten the definitions to."""
    fields = definitions if isinstance(definitions, Mapping) else None
    if isinstance(name := fields.get("name") if fields else getattr(definitions, "name", 0), str):
        yield name
    elif isinstance(definitions, Mapping | list | tuple):
        for part in fields.values() if fields else definitions:
            yield from _names(part)


class Tool(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]


class Toolbox:
    """The tools on one handle. They reach its collection, and those in `collections`."""

    def __init__(
        self, memory: RobotMemory, max_chars: int, collections: Iterable[str] | None
    ) -> None:
        if not isinstance(memory, RobotMemory):
            raise refusal(("memory",), "a RobotMemory", memory)
        check_length(max_chars)
        self.max_chars = max_chars
        self._memory = memory
        self._allowed = _allowed(memory.collection, collections)

    def today(self) -> str:
        now = local(self._memory._opened.now())
        return f"{now:%A} {now.date()} (UTC{now:%z})"

    def find(self, name: str, offered: Collection[str] = PURPOSES) -> Tool:
        known = [each for each in PURPOSES if each in offered]
        if not isinstance(name, str) or name not in known:
            raise ValidationError(f"Expected one of the tools {', '.join(known)}, found {name!r}.")
        taken = _arguments(getattr(RobotMemory, name))
        properties = {each.name: _property(name, each) for each in taken}
        if self._allowed and "collection" in properties:
            properties["collection"]["enum"] = list(self._allowed)
            if len(self._allowed) == 1:
                del properties["collection"]
        parameters = {
            "type": "object",
            "properties": properties,
            "required": [each.name for each in taken if each.required],
            "additionalProperties": False,
        }
        return Tool(name, PURPOSES[name].format(self.today()), parameters)

    def run(self, tool: Tool, arguments: object) -> tuple[dict[str, Any], str]:
        """The result and its text. `arguments` are a dict, its JSON text, or nothing."""
        given = _understood(tool, arguments)
        self._require_allowed(given)
        if "collection" not in tool.parameters["properties"]:
            given.pop("collection", None)
        if tool.name == "recall":
            return self._recall(given)
        result = getattr(self._memory, tool.name)(**given)
        if tool.name in ("summarize", "changes"):
            result["today"] = self.today()
        return result, as_text(result, self.max_chars)

    def _recall(self, given: dict[str, Any]) -> tuple[dict[str, Any], str]:
        """A recall, with what a model needs to answer when and how often."""
        asked = inputs.Recall.parse(**{"query": "*"} | given)
        result: dict[str, Any] = dict(self._memory.recall(**given))
        found, n = result["memories"], asked.n or USUAL_COUNT
        relevant_only = given.get("relevant_only", True)

        # A question about a period, such as "what did I ask?", need not resemble what it holds.
        is_narrow = asked.relevant_only or asked.spatial_sort or asked.min_similarity is not None
        if (asked.since or asked.until) and not is_narrow and result["mode"] != "list":
            relevant_only, ids = False, {memory["id"] for memory in found}
            listing: dict[str, Any] = given | {"query": "*", "n": n}
            if len(found) < n:  # Without a model, a recall finds only what has one of its words.
                listed = self._memory.recall(**listing)["memories"]
                rest = {m["id"]: m | {"_relevant": False} for m in listed if m["id"] not in ids}
                found += list(rest.values())[: n - len(found)]
                result["total"] = len(found)
            if not all(memory["_relevant"] for memory in found):
                asked = inputs.Recall.parse(**listing)

        more = self._cut_short(result, asked) if len(found) == n else []
        result["today"] = self.today()
        dated = [*self._dated(found[:_MOST_DATED], asked), *found[_MOST_DATED:]]
        shown = result | {"memories": dated, "more": more}
        return result, as_text(shown, self.max_chars, relevant_only=relevant_only)

    def _cut_short(self, result: dict[str, Any], asked: inputs.Recall) -> list[str]:
        """What to say of the memories that a full result had no place for. It sets `matching`."""
        found, is_list = result["memories"], asked.query.strip() == "*"
        if asked.spatial_sort or "_seen_at" in found[0]:
            return ["There may be more. Raise n to see them."] * bool(asked.spatial_sort or asked.n)
        if not (is_list or all(memory["_relevant"] for memory in found)):
            return []
        most = max(2 * len(found), _MOST_COUNTED)
        if (count := matching(self._memory._runtime, asked, most)) <= len(found):
            return []
        result["matching"] = count
        total = f"{'at least ' * (count == most)}{count} {'' if is_list else 'matching '}memories"
        return [f"These are {len(found)} of {total}. Raise n to see more."]

    def _dated(self, found: list[results.RecalledMemory], asked: inputs.Recall) -> Iterator[object]:
        """With `seen_at` for the repeated, and for all if a period is asked for: its times."""
        first, last = window(*asked.bounds(self._memory._runtime.now()))
        for memory in found:
            is_wanted = memory["times_seen"] > 1 or asked.since or asked.until
            times: list[str] = []
            if is_wanted and memory["times_seen"] <= _MOST_SIGHTINGS and "_seen_at" not in memory:
                with suppress(NotFoundError):  # It has just been purged.
                    times = self._memory.get(memory["id"], keys=[])["seen_at"]
            inside = [t for t in times if first <= instant(datetime.fromisoformat(t)) <= last]
            yield {**memory, "seen_at": inside}

    def _require_allowed(self, given: dict[str, Any]) -> None:
        """Refuses what lies in another collection exactly as it refuses what does not exist.

        A call works in the one collection that these select, so its result needs no check.
        """
        if self._allowed is None:
            return
        if "collection" in given and given["collection"] not in self._allowed:
            raise NotFoundError(
                f"collection: expected {' or '.join(map(repr, self._allowed))}, found another, "
                "which this store does not have. Leave it out."
            )
        for name, expected in _IDS.items():
            if name in given and self._collection_of(name, given[name]) not in self._allowed:
                raise NotFoundError(
                    f"{name}: expected {expected}, found {given[name]!r}, "
                    "which this store does not have."
                )

    def _collection_of(self, name: str, value: Any) -> str | None:
        runtime = self._memory._runtime
        if name == "memory_id":
            memory_id = inputs.memory_id(value)
            found = runtime.store.read(lambda reader: reader.memories([memory_id]))
            return found[0].collection if found else None
        session_id = inputs.Closing.parse(session_id=value).session_id
        runtime.drain()  # Its start may still be in a recorder's queue.
        session = runtime.store.read(lambda reader: reader.session(session_id))
        return session.collection if session else None


def _allowed(own: str, collections: Iterable[str] | None) -> list[str] | None:
    """`None` is all. In a list "*" is only a name, so that no user's name can open the store."""
    if isinstance(collections, str):
        return None if collections == "*" else _allowed(own, [collections])
    if not isinstance(collections, Iterable | None):
        raise refusal(("collections",), 'a list of names, or "*"', collections)
    names = [] if collections is None else list(collections)
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise refusal(("collections",), "names that are not blank", names)
    return list(dict.fromkeys([own, *names]))


def _understood(tool: Tool, arguments: object) -> dict[str, Any]:
    """Only the names are checked here. The store checks the values."""
    if isinstance(arguments, str):
        arguments = parse_json(arguments, "arguments") if arguments.strip() else None
    if not isinstance(arguments, Mapping | None):
        raise refusal(("arguments",), "a JSON object", arguments)
    known, required = tool.parameters["properties"], tool.parameters["required"]
    given = {}
    for name, value in (arguments or {}).items():
        if name not in known and name != "collection":  # Models send it unasked.
            raise ValidationError(
                f"Expected only the arguments {', '.join(known)}, found {name!r}."
            )
        kind = known[name].get("type") if name in known else "string"
        if (value := _meant(name, kind, value)) is None:
            continue
        if name == "replaces":  # A list of ids, or a single one.
            items = value if isinstance(value, list | tuple) else [value]
            value = [_meant(name, "integer", item) for item in items]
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


def _property(tool: str, argument: Argument) -> dict[str, Any]:
    name, schema = argument.name, deepcopy(argument.schema)
    for part in (schema, schema.get("items", {})):  # No model comes near these limits.
        for keyword in ("minLength", "maxLength", "maxItems"):
            part.pop(keyword, None)
    told = _DESCRIPTIONS.get(f"{tool}.{name}") or _DESCRIPTIONS.get(name, argument.description)
    # Left out, `relevant_only` is neither: it is the text that drops weak matches, and says so.
    has_default = argument.default is not None and name != "relevant_only"
    return schema | {"description": told} | ({"default": argument.default} if has_default else {})


def _shaped(tool: Tool, api: str, strict: bool) -> dict[str, Any]:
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
