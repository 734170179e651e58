"""What every command shares: the store to open, and the form of the answer."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import click

from robotmem.cli.json_output import to_json
from robotmem.cli.terminal import Page, show
from robotmem.core.errors import EmbeddingError

if TYPE_CHECKING:
    from robotmem.memory import RobotMemory

Result = TypeVar("Result")
Purpose = Literal["read", "change", "create"]

# Models from a folder or from Python code are recorded under names of other shapes.
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


@dataclass
class Invocation:
    db: str | None = None
    collection: str | None = None
    model: str | None = None
    as_json: bool = False

    def open(self, purpose: Purpose, *, with_model: bool = False) -> "RobotMemory":
        """Without a model it opens any store, and downloads nothing."""
        model = self.chosen_model(create=purpose == "create") if with_model else None
        if purpose == "change" and not with_model:
            # Opening for writing would create a missing store, and opening for reading refuses to.
            self._connect(None, read_only=True).close()
        return self._connect(model, read_only=purpose == "read")

    def chosen_model(self, *, create: bool = False) -> str:
        """The model that the user names, else the one that the store records."""
        from robotmem.memory import recorded_model

        with self._connect(None, read_only=not create) as memory:
            if self.model is not None:
                return self.model
            recorded = recorded_model(memory)
        if recorded is None or os.environ.get("ROBOTMEM_MODEL"):
            return "default"
        if not _HUB_NAME.fullmatch(recorded):
            raise EmbeddingError(
                f"The store has vectors of {recorded!r}, which cannot be fetched by name. "
                "Pass its folder as --model, or --model none to work by keywords only."
            )
        return recorded

    def answer(self, result: Result, describe: Callable[[Result], Page]) -> None:
        if self.as_json:
            click.echo(to_json(result))
        else:
            show(describe(result))

    def _connect(self, model: str | None, *, read_only: bool) -> "RobotMemory":
        from robotmem.memory import RobotMemory

        return RobotMemory(
            self.db,
            collection=self.collection_name,
            embedder=model,
            read_only=read_only,
        )

    @property
    def collection_name(self) -> str:
        return "default" if self.collection is None else self.collection


def shared_options() -> list[click.Parameter]:
    """The program and each command have these, so that they may stand on either side of a name."""

    def note(context: click.Context, option: click.Parameter, value: object) -> None:
        if value not in (None, False):
            setattr(context.obj, str(option.name), value)

    def option(*names: str, **details: Any) -> click.Option:
        return click.Option(names, expose_value=False, callback=note, **details)

    return [
        option(
            "--db",
            metavar="STORE",
            help="A file or a postgresql:// URL. By default $ROBOTMEM_DB, else "
            "~/.robotmem/robotmem.db.",
        ),
        option("--collection", metavar="NAME", help='The collection. By default "default".'),
        option(
            "--model",
            metavar="MODEL",
            help="A model's name or folder, or none for keywords only. By default "
            "$ROBOTMEM_MODEL, else the store's own.",
        ),
        option("--json", "as_json", is_flag=True, help="Print what the Python call returns."),
    ]


def command(
    name: str, kind: type[click.Command] = click.Command
) -> Callable[[Callable[..., object]], click.Command]:
    """Makes a command of a function that takes the `Invocation` first."""

    def make(function: Callable[..., object]) -> click.Command:
        made = click.command(name, kind)(click.pass_obj(function))
        made.params += shared_options()
        return made

    return make
