"""A call's arguments as data, for an agent's tools and the command line.

Names and defaults come from the method's signature, descriptions from its docstring, and types
and bounds from its model in `core.inputs`.
"""

import inspect
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import NullableSchema

from robotmem.core import inputs

MODELS: dict[str, type[inputs.Input]] = {
    "start_session": inputs.Opening,
    "learn": inputs.Lesson,
    "save_perception": inputs.Perception,
    "observe": inputs.Frame,
    "changes": inputs.Narrowing,
    "recall": inputs.Recall,
    "forget": inputs.Forgetting,
    "update": inputs.Rewrite,
    "end_session": inputs.Closing,
    "update_session": inputs.Relabelling,
    "summarize": inputs.Summarizing,
    "table": inputs.Tabling,
    "audit": inputs.Auditing,
    "export": inputs.Exporting,
    "import_": inputs.Importing,
    "prune": inputs.Pruning,
    "purge": inputs.Purging,
    "count": inputs.Narrowing,
    "get": inputs.Fetch,
    "history": inputs.Reference,
    "restore": inputs.Reference,
    "sessions": inputs.SessionPage,
    "forgotten": inputs.Page,
}


class Argument(NamedTuple):
    name: str
    required: bool
    default: Any
    description: str
    schema: JsonSchemaValue


class _NeverNull(GenerateJsonSchema):
    """A front leaves an argument out where Python passes `None`."""

    def nullable_schema(self, schema: NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])


def arguments(method: Callable[..., object]) -> list[Argument]:
    """Those of a method of `RobotMemory`, in its order."""
    taken = inspect.signature(method).parameters
    parameters = [each for name, each in taken.items() if name not in ("self", "progress")]
    if not parameters:
        return []
    described = descriptions(method)
    fields = MODELS[method.__name__].model_json_schema(schema_generator=_NeverNull)["properties"]
    fields.setdefault("path", {})  # That of a file is in no model: `addresses.py` checks it.
    return [
        Argument(
            each.name,
            required=each.default is each.empty,
            default=None if each.default is each.empty else each.default,
            description=described.get(each.name, ""),  # `python -OO` drops docstrings.
            schema={k: v for k, v in fields[each.name].items() if k not in ("title", "default")},
        )
        for each in parameters
    ]


def descriptions(function: Callable[..., object]) -> dict[str, str]:
    """Each `:param name: text` of the docstring, with the text on one line."""
    entries = re.findall(r":param (\w+):(.*?)(?=:param |\Z)", function.__doc__ or "", re.DOTALL)
    return {name: " ".join(text.split()) for name, text in entries}
