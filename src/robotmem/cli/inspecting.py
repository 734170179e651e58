"""Commands that only read."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from robotmem.cli import pages, parameters
from robotmem.cli.invocation import Invocation, command
from robotmem.cli.terminal import Cell, Page, Rows, Words
from robotmem.cli.wording import counted, size

if TYPE_CHECKING:
    from robotmem.core import results


@command("get")
@parameters.memory_id
def get(run: Invocation, memory_id: int) -> None:
    """Show a whole memory.

    Its data is summarised, and with --json printed in full.
    """
    with run.open("read") as memory:
        run.answer(memory.get(memory_id), pages.whole)


@command("history")
@parameters.memory_id
def history(run: Invocation, memory_id: int) -> None:
    """Show every version and change of a memory."""
    with run.open("read") as memory:
        run.answer(memory.history(memory_id), pages.history)


@command("count")
@parameters.context_filter
def count(run: Invocation, context_filter: str | None) -> None:
    """Count the memories that pass a filter."""
    with run.open("read") as memory:
        run.answer(memory.count(context_filter), lambda number: [str(number)])


@command("sessions")
@click.option(
    "--status",
    type=click.Choice(["open", "ended"], case_sensitive=False),
    help="Open ones include those that a crash left open.",
)
@parameters.page
def sessions(run: Invocation, **arguments: Any) -> None:
    """List the newest sessions with their outcomes."""
    with run.open("read") as memory:
        run.answer(memory.sessions(**arguments), pages.sessions)


@command("forgotten")
@parameters.page
def forgotten(run: Invocation, n: int, offset: int) -> None:
    """List forgotten memories with their reasons."""
    with run.open("read") as memory:
        run.answer(memory.forgotten(n, offset=offset), pages.forgotten)


@command("collections")
def collections(run: Invocation) -> None:
    """List the collections."""
    with run.open("read") as memory:
        run.answer(memory.collections(), _collections)


@command("stats")
def stats(run: Invocation) -> None:
    """Show the size, model and counts of the whole store."""
    with run.open("read") as memory:
        run.answer(memory.stats(), _stats)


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


COMMANDS = [get, history, count, sessions, forgotten, collections, stats]
