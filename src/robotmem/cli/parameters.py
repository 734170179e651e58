"""Commands whose arguments and options are those of a method of `RobotMemory`."""

import json
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import click

from robotmem.core import limits

if TYPE_CHECKING:
    from robotmem.operations.signatures import Argument

# Any other option is spelt only as its Python argument is.
_SPELLINGS = {
    "context_filter": ["--filter", "--context-filter"],
    "keys": ["--key"],
    "n": ["-n", "--n"],
    "outcome_score": ["--outcome", "--outcome-score"],
    "perception_type": ["--type", "--perception-type"],
    "session_id": ["--session", "--session-id"],
    "tags": ["--tag"],
}
_PLACEHOLDERS = {
    "at": "TIME",
    "by": "PATH",
    "half_life": "SPAN",
    "max_bytes": "SIZE",
    "older_than": "AGE",
    "order_by": "PATH",
    "insight": "TEXT",
    "memory_id": "ID",
    "new_content": "TEXT",
    "session_id": "SESSION",
    "since": "TIME",
    "until": "TIME",
}


class CallCommand(click.Command):
    """Looks at the method only when it is run or explained, since that imports the library.

    A parameter that the command declares itself takes the place of the method's.
    """

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*self._derived, *super().get_params(ctx)]

    @cached_property
    def _derived(self) -> list[click.Parameter]:
        from robotmem.memory import RobotMemory
        from robotmem.operations.signatures import arguments

        declared = {each.name for each in self.params}
        found = arguments(getattr(RobotMemory, str(self.name).replace("-", "_")))
        return [_parameter(each) for each in found if each.name not in declared]


def _parameter(argument: "Argument") -> click.Parameter:
    name, schema, words = argument.name, argument.schema, argument.description
    kind = {"integer": int, "number": float}.get(schema.get("type", ""))
    details: dict[str, Any] = {"type": kind, "metavar": _PLACEHOLDERS.get(name)}
    if argument.default is not None:
        details["default"] = argument.default
    if argument.required or name == "query":
        return click.Argument([name], **details)
    # The store checks values and bounds, so that its messages are the same in every front.
    if name == "status":
        details["type"] = click.Choice(schema["enum"], case_sensitive=False)
    elif "enum" in schema:
        words += f" One of {', '.join(schema['enum'])}."
    elif "maximum" in schema:
        words += f" From {schema['minimum']:,} to {schema['maximum']:,}."
    elif "anyOf" in schema:
        largest = limits.PAYLOAD_BYTES if name == "data" else 8 * limits.DOCUMENT_BYTES
        details.update(metavar="JSON", callback=partial(_json_text, largest))
        words += " @FILE reads a file."
    elif schema["type"] == "array":
        details.update(multiple=True, callback=lambda context, option, items: items or None)
        words += " Repeat it for several."
    elif schema["type"] == "boolean":
        details["is_flag"] = True
    spellings = _SPELLINGS.get(name, ["--" + name.replace("_", "-")])
    return click.Option([*spellings, name], help=words, show_default=True, **details)


def _json_text(
    largest: int, context: click.Context, option: click.Parameter, value: str | None
) -> str | None:
    """JSON text, or `@FILE` for a file's. No JSON starts with @. The store does the parsing."""
    if value is None or not value.startswith("@"):
        return value
    data = click.File("rb").convert(value[1:], option, context).read(largest + 1)
    if len(data) > largest:
        raise click.BadParameter(f"expected at most {largest >> 20} MiB, found more.")
    try:
        found: str = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise click.BadParameter(f"expected JSON in UTF-8, found: {error}.") from None
    # An empty filter means no filter, which a failed step of a pipeline must not ask for.
    if not found.strip():
        raise click.BadParameter(f"expected JSON in {value[1:]!r}, found nothing.")
    return found
