"""Arguments and options that several commands have."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import click

from robotmem.core import limits

Function = TypeVar("Function", bound=Callable[..., Any])


def json_option(
    *names: str, help: str, largest: int = 8 * limits.DOCUMENT_BYTES
) -> Callable[[Function], Function]:
    """JSON text, or `@FILE` for a file's. No JSON starts with @. The store does the parsing."""

    def text(context: click.Context, option: click.Parameter, value: str | None) -> str | None:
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

    return click.option(*names, metavar="JSON", callback=text, help=f"{help} @FILE reads a file.")


def file_argument(*, exists: bool) -> Callable[[Function], Function]:
    def checked(context: click.Context, argument: click.Parameter, value: str) -> object:
        if value == "-":
            raise click.BadParameter("expected a file, found -. A pipe cannot be used here.")
        return click.Path(exists=exists, readable=False).convert(value, argument, context)

    return click.argument("path", metavar="FILE", callback=checked)


def labels(function: Function) -> Function:
    """What a caller may set in place of what is inferred."""
    options = [
        click.option("--category", metavar="NAME", help="Such as constraint, pattern or gotcha."),
        click.option(
            "--tag",
            "tags",
            metavar="TAG",
            multiple=True,
            callback=lambda context, option, tags: tags or None,
            help="Repeat it for several.",
        ),
        click.option("--confidence", type=float, help="From 0 to 1."),
    ]
    for option in reversed(options):
        function = option(function)
    return function


def page(function: Function) -> Function:
    limit = click.option("-n", "--n", type=int, default=100, help="How many. By default 100.")
    offset = click.option("--offset", type=int, default=0, help="How many to skip.")
    return limit(offset(function))


memory_id = click.argument("memory_id", metavar="ID", type=int)
context = json_option("--context", help="The circumstances: params, spatial, robot, task.")
context_filter = json_option(
    "--filter", "--context-filter", "context_filter", help='Such as {"task.success": true}.'
)
session_id = click.option(
    "--session", "--session-id", "session_id", metavar="ID", help="The session to record in."
)
