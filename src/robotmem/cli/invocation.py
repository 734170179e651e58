"""What commands share: the store to open, the form of the answer, and options made from a call."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, wraps
from inspect import signature
from typing import TYPE_CHECKING, Any, Literal

import click

from robotmem.cli.output import Page, progress_bar, show, to_json
from robotmem.core import limits
from robotmem.core.errors import EmbeddingError

if TYPE_CHECKING:
    from robotmem.api.memory import RobotMemory
    from robotmem.calls.signatures import Argument

Purpose = Literal["read", "change", "create"]

# Models from a folder or from Python code are recorded under names of other shapes.
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
# Any other option is spelt only as its Python argument is.
_SPELLINGS = {
    "context_filter": ["--filter", "--context-filter"],
    "keys": ["--key"],
    "n": ["-n", "--n"],
    "outcome_score": ["--outcome", "--outcome-score"],
    "perception_type": ["--type", "--perception-type"],
    "session_id": ["--session", "--session-id"],
    "tags": ["--tag"],
    "topics": ["--topic", "--topics"],
}
_LARGE = ("data", "stretches")
_PLACEHOLDERS = {
    **dict.fromkeys(["at", "since", "until"], "TIME"),
    **dict.fromkeys(["by", "order_by"], "PATH"),
    **dict.fromkeys(["insight", "new_content"], "TEXT"),
    **dict.fromkeys(["memory_id", "replaces"], "ID"),
    "half_life": "SPAN",
    "max_bytes": "SIZE",
    "older_than": "AGE",
    "session_id": "SESSION",
}


@dataclass
class Invocation:
    db: str | None = None
    collection: str | None = None
    model: str | None = None
    as_json: bool = False

    def open(self, purpose: Purpose, *, with_model: bool = False) -> "RobotMemory":
        """Without a model it opens any store, and downloads nothing."""
        from robotmem.api.memory import save_index_on_close

        model = self.chosen_model(create=purpose == "create") if with_model else None
        if purpose == "change" and not with_model:
            # Opening for writing would create a missing store, and opening for reading refuses to.
            self.connect(None, read_only=True).close()
        memory = self.connect(model, read_only=purpose == "read")
        save_index_on_close(memory)
        return memory

    def chosen_model(self, *, create: bool = False) -> str:
        """The model that the user names, else the one that the store records."""
        with self.connect(None, read_only=not create) as memory:
            if self.model is not None:
                return self.model
            recorded = memory._runtime.store.read(lambda reader: reader.state().model)
        if recorded is None or os.environ.get("ROBOTMEM_MODEL"):
            return "default"
        if not _HUB_NAME.fullmatch(recorded.name):
            raise EmbeddingError(
                f"The store has vectors of {recorded.name!r}, which cannot be fetched by name. "
                "Pass its folder as --model, or --model none to work by keywords only."
            )
        return recorded.name

    def call(
        self,
        name: str,
        arguments: dict[str, Any],
        purpose: Purpose = "read",
        activity: str = "",
        with_model: bool = False,
    ) -> Any:
        """What the method `name` returns. With an `activity`, a progress bar is shown meanwhile."""
        opened = self.open(purpose, with_model=with_model)
        # Closing may save the index, which the answer need not wait for.
        method = getattr(click.get_current_context().with_resource(opened), name)
        with progress_bar(activity) as bar:
            ours = {"collection": self.collection, "progress": bar}
            taken = {key: ours[key] for key in signature(method).parameters if key in ours}
            return method(**taken, **arguments)

    def answer(self, result: object, page: Page) -> None:
        if self.as_json:
            click.echo(to_json(result))
        else:
            show(page)

    def connect(self, model: str | None, *, read_only: bool) -> "RobotMemory":
        from robotmem.api.memory import RobotMemory

        name = self.collection_name
        return RobotMemory(self.db, collection=name, embedder=model, read_only=read_only)

    @property
    def collection_name(self) -> str:
        return "default" if self.collection is None else self.collection


def shared_options() -> list[click.Parameter]:
    """The program and each command have these, so that they may stand on either side of a name."""

    def note(context: click.Context, option: click.Parameter, value: object) -> None:
        run = context.ensure_object(Invocation)
        if value not in (None, False):
            setattr(run, str(option.name), value)

    option = partial(click.Option, expose_value=False, callback=note)
    db = "A file or a postgresql:// URL. By default $ROBOTMEM_DB, else ~/.robotmem/robotmem.db."
    model = (
        "A model's name or folder, or none for keywords only. By default $ROBOTMEM_MODEL, else "
        "the store's own."
    )
    return [
        option(["--db"], metavar="STORE", help=db),
        option(["--collection"], metavar="NAME", help='The collection. By default "default".'),
        option(["--model"], metavar="MODEL", help=model),
        option(["--json", "as_json"], is_flag=True, help="Print what the Python call returns."),
    ]


def command(function: Callable[..., object]) -> click.Command:
    """Makes a command of a function that takes the `Invocation` first."""
    name = function.__name__.rstrip("_").replace("_", "-")
    made = click.command(name, _Command)(click.pass_obj(function))
    made.params += shared_options()
    return made


def call(
    purpose: Purpose = "read", activity: str = "", *, with_model: bool = False, if_empty: str = ""
) -> Callable[[Callable[[Any], Page]], click.Command]:
    """Makes a command of the page that shows what the method of the page's name returns."""

    def make(page: Callable[[Any], Page]) -> click.Command:
        @wraps(page)
        def make_call(run: Invocation, **arguments: Any) -> None:
            # A store that is missing has no session to record in.
            opened = "change" if purpose == "create" and arguments.get("session_id") else purpose
            result = run.call(page.__name__, arguments, opened, activity, with_model)
            run.answer(result, [if_empty] if result == [] else page(result))

        return command(make_call)

    return make


class _Command(click.Command):
    """If `MODELS` has the function's name, it takes the arguments of that method of `RobotMemory`.

    It looks at the method only when it is run or explained, since that imports the library.
    A parameter that the command declares itself takes the place of the method's.
    """

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*self._derived, *super().get_params(ctx)]

    @cached_property
    def _derived(self) -> list[click.Parameter]:
        from robotmem.api.memory import RobotMemory
        from robotmem.calls.signatures import MODELS, arguments

        name, declared = getattr(self.callback, "__name__", ""), {each.name for each in self.params}
        found = arguments(getattr(RobotMemory, name)) if name in MODELS else []
        return [_parameter(each) for each in found if each.name not in declared]


def _parameter(argument: "Argument") -> click.Parameter:
    name, schema, words = argument.name, argument.schema, argument.description
    kind = {"integer": int, "number": float}.get(schema.get("type", ""))
    details: dict[str, Any] = {"type": kind, "metavar": _PLACEHOLDERS.get(name)}
    if argument.default is not None:
        details["default"] = argument.default
    if "type" not in schema:
        details["callback"] = _json_text
    if argument.required or (name == "query" and argument.default):
        return click.Argument([name], **details)
    # The store checks values and bounds, so that its messages are the same in every front.
    if name == "status":
        details["type"] = click.Choice(schema["enum"], case_sensitive=False)
    elif "enum" in schema:
        words += f" One of {', '.join(schema['enum'])}."
    elif "maximum" in schema:
        words += f" From {schema['minimum']:,} to {schema['maximum']:,}."
    elif "type" not in schema:
        details["metavar"] = "JSON"
        words += " @FILE reads a file."
    elif name == "replaces":
        details.update(multiple=True, callback=_ids)
        words = "The id of a memory that it replaces. Repeat it for several. none undoes them all."
    elif schema["type"] == "array":
        details.update(multiple=True, callback=lambda context, option, items: items or None)
        words += " Repeat it for several."
    elif schema["type"] == "boolean":
        details["is_flag"] = True
    spellings = _SPELLINGS.get(name, ["--" + name.replace("_", "-")])
    return click.Option([*spellings, name], help=words, show_default=True, **details)


def _ids(context: click.Context, option: click.Parameter, items: Any) -> list[int] | None:
    if items == ("none",):
        return []
    return [click.INT.convert(item, option, context) for item in items] or None


def _json_text(context: click.Context, option: click.Parameter, value: str | None) -> str | None:
    """JSON text, or `@FILE` for a file's. No JSON starts with @. The store does the parsing."""
    if value is None or not value.startswith("@"):
        return value
    largest = limits.PAYLOAD_BYTES if option.name in _LARGE else 8 * limits.DOCUMENT_BYTES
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
