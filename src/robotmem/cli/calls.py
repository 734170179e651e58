"""The seven calls, and `restore`."""

from typing import Any

import click

from robotmem.cli import pages
from robotmem.cli.invocation import Invocation, command
from robotmem.cli.parameters import CallCommand


@command("start-session", CallCommand)
def start_session(run: Invocation, **arguments: Any) -> None:
    """Begin an episode, and print its session id."""
    with run.open("create") as memory:
        run.answer(memory.start_session(**arguments), lambda started: [started["session_id"]])


@command("learn", CallCommand)
def learn(run: Invocation, **arguments: Any) -> None:
    """Record a lesson."""
    with run.open("change" if arguments["session_id"] else "create", with_model=True) as memory:
        run.answer(memory.learn(**arguments, collection=run.collection), pages.learned)


@command("save-perception", CallCommand)
def save_perception(run: Invocation, **arguments: Any) -> None:
    """Record sensor data or a trajectory.

    DESCRIPTION is what a recall finds it by.
    """
    with run.open("change" if arguments["session_id"] else "create", with_model=True) as memory:
        run.answer(
            memory.save_perception(**arguments, collection=run.collection),
            lambda saved: [f"Saved {saved['perception_type']} memory {saved['memory_id']}."],
        )


@command("recall", CallCommand)
@click.option("--read-only", is_flag=True, help="Only look: do not reset these memories' decay.")
def recall(run: Invocation, read_only: bool, **arguments: Any) -> None:
    """Find memories by words, meaning, context and place.

    Without a QUERY it lists the newest, or with --session replays that episode.
    """
    is_search = arguments["query"].strip() != "*"
    with run.open("read" if read_only else "change", with_model=is_search) as memory:
        run.answer(memory.recall(**arguments, collection=run.collection), pages.recalled)


@command("end-session", CallCommand)
def end_session(run: Invocation, **arguments: Any) -> None:
    """End an episode, and show related memories."""
    with run.open("change", with_model=True) as memory:
        run.answer(memory.end_session(**arguments), pages.ended)


@command("update", CallCommand)
def update(run: Invocation, **arguments: Any) -> None:
    """Rewrite a memory, keeping the old version in its history."""
    with run.open("change", with_model=True) as memory:
        run.answer(memory.update(**arguments), pages.updated)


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


@command("restore", CallCommand)
def restore(run: Invocation, memory_id: int) -> None:
    """Bring back a memory that was forgotten or merged."""
    with run.open("change") as memory:
        run.answer(memory.restore(memory_id), lambda _: [f"Restored memory {memory_id}."])


COMMANDS = [start_session, learn, save_perception, recall, end_session, update, forget, restore]
