"""Commands that only read."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from robotmem.cli import pages
from robotmem.cli.invocation import Invocation, command
from robotmem.cli.parameters import CallCommand
from robotmem.cli.terminal import Cell, Page, Rows, Words
from robotmem.cli.wording import counted, size

if TYPE_CHECKING:
    from robotmem.core import results


def _reading(name: str, page: Callable[[Any], Page], help: str) -> click.Command:
    """A command that shows, as `page`, what the method `name` returns."""

    def read(run: Invocation, **arguments: Any) -> None:
        with run.open("read") as memory:
            run.answer(getattr(memory, name)(**arguments), page)

    read.__doc__ = help
    return command(name, CallCommand)(read)


def _collections(found: list[results.CollectionView]) -> Page:
    rows: list[dict[str, Cell]] = [
        {
            "Collection": each["collection"],
            "Memories": f"{each['memories']:,}",
            "Sessions": f"{each['sessions']:,}",
        }
        for each in found
    ]
    yield Rows(rows, "Collection") if rows else "No collections."


def _stats(found: results.Stats) -> Page:
    kinds = ", ".join(counted(number, kind) for kind, number in found["by_type"].items())
    model = found["model"]
    yield {
        "Store": found["db"],
        "Size": Words(size(found["size_bytes"]), note=f"format {found['format_version']}"),
        "Model": Words(model, note=f"{found['dimension']} dimensions") if model else "none yet",
        "Memories": Words(f"{found['memories']:,}", note=kinds),
        "Without a vector": f"{found['without_embedding']:,}",
        "Merged": f"{found['merged']:,}",
        "Forgotten": f"{found['forgotten']:,}",
        "Purged": f"{found['purged']:,}",
        "Sessions": Words(f"{found['sessions']:,}", note=f"{found['open_sessions']:,} open"),
        "Collections": f"{found['collections']:,}",
    }


COMMANDS = [
    _reading("get", pages.whole, "Show a whole memory. Only --json prints its data in full."),
    _reading("history", pages.history, "Show every version and change of a memory."),
    _reading("count", lambda number: [str(number)], "Count the memories that pass a filter."),
    _reading("sessions", pages.sessions, "List the newest sessions with their outcomes."),
    _reading("forgotten", pages.forgotten, "List forgotten memories with their reasons."),
    _reading("collections", _collections, "List the collections."),
    _reading("stats", _stats, "Show the size, model and counts of the whole store."),
]
