"""Commands that make one call and show its result."""

from collections.abc import Callable
from inspect import signature
from typing import Any

import click

from robotmem.cli import pages
from robotmem.cli.invocation import Invocation, Purpose, command
from robotmem.cli.parameters import CallCommand
from robotmem.cli.terminal import Page


def _call(
    name: str,
    page: Callable[[Any], Page],
    help: str,
    purpose: Purpose = "read",
    model: bool = False,
) -> click.Command:
    """A command that shows, as `page`, what the method of the same name returns."""

    def make_call(run: Invocation, **arguments: Any) -> None:
        # A store that is missing has no session to record in.
        needs_store = purpose == "create" and arguments.get("session_id")
        with run.open("change" if needs_store else purpose, with_model=model) as memory:
            method = getattr(memory, name.replace("-", "_"))
            if "collection" in signature(method).parameters:
                arguments["collection"] = run.collection
            run.answer(method(**arguments), page)

    make_call.__doc__ = help
    return command(name, CallCommand)(make_call)


@command("recall", CallCommand)
@click.option("--read-only", is_flag=True, help="Only look: do not reset these memories' decay.")
def recall(run: Invocation, read_only: bool, **arguments: Any) -> None:
    """Find memories by words, meaning, context and place.

    Without a QUERY it lists the newest, or with --session replays that episode.
    """
    is_search = arguments["query"].strip() != "*"
    with run.open("read" if read_only else "change", with_model=is_search) as memory:
        run.answer(memory.recall(**arguments, collection=run.collection), pages.recalled)


@command("forget", CallCommand)
@click.argument("reason", required=False)
@click.option("--reason", "named_reason", metavar="TEXT", help="Another way to give REASON.")
def forget(run: Invocation, memory_id: int, reason: str | None, named_reason: str | None) -> None:
    """Hide a memory from every recall, and keep the reason."""
    reasons = [given for given in (reason, named_reason) if given is not None]
    if len(reasons) != 1:
        raise click.UsageError(f"Expected one reason, found {len(reasons) or 'none'}.")
    with run.open("change") as memory:
        run.answer(
            memory.forget(memory_id, reasons[0]),
            lambda _: [f"Forgot memory {memory_id}. `robotmem restore {memory_id}` undoes that."],
        )


RECORDING = [
    _call("start-session", pages.started, "Begin an episode, and print its session id.", "create"),
    _call("learn", pages.learned, "Record a lesson.", "create", model=True),
    _call(
        "save-perception",
        pages.saved,
        "Record sensor data or a trajectory. DESCRIPTION is what a recall finds it by.",
        "create",
        model=True,
    ),
    recall,
    _call(
        "end-session",
        pages.ended,
        "End an episode, and show related memories.",
        "change",
        model=True,
    ),
    _call(
        "update",
        pages.updated,
        "Rewrite a memory, keeping the old version in its history.",
        "change",
        model=True,
    ),
    _call(
        "update-session", pages.relabelled, "Change the score or context of an episode.", "change"
    ),
    forget,
    _call("restore", pages.restored, "Bring back a memory that was forgotten or merged.", "change"),
]
READING = [
    _call("get", pages.whole, "Show a whole memory. Only --json prints its data in full."),
    _call("history", pages.history, "Show every version and change of a memory."),
    _call("count", lambda number: [str(number)], "Count the memories that pass a filter."),
    _call("sessions", pages.sessions, "List the newest sessions with their outcomes."),
    _call("forgotten", pages.forgotten, "List forgotten memories with their reasons."),
    _call("collections", pages.collections, "List the collections."),
    _call("stats", pages.stats, "Show the size, model and counts of the whole store."),
]
