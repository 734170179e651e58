"""The seven calls, and `restore`. An option's name is that of the Python argument."""

from typing import Any

import click

from robotmem.cli import pages, parameters
from robotmem.cli.invocation import Invocation, command
from robotmem.cli.parameters import json_option
from robotmem.core import limits


@command("start-session")
@json_option("--context", help="What holds for the whole episode: the robot, task and place.")
def start_session(run: Invocation, context: str | None) -> None:
    """Begin an episode, and print its session id."""
    with run.open("create") as memory:
        run.answer(memory.start_session(context), lambda started: [started["session_id"]])


@command("learn")
@click.argument("insight", metavar="TEXT")
@parameters.context
@parameters.session_id
@parameters.labels
def learn(run: Invocation, **arguments: Any) -> None:
    """Record a lesson.

    Its category, tags and confidence are inferred unless given.
    """
    with run.open_with_model("change" if arguments["session_id"] else "create") as memory:
        run.answer(memory.learn(**arguments, collection=run.collection), pages.learned)


@command("save-perception")
@click.argument("description")
@click.option(
    "--type",
    "--perception-type",
    "perception_type",
    metavar="TYPE",
    default="visual",
    help="visual (the default), tactile, auditory, proprioceptive or procedural.",
)
@json_option("--data", help="The readings or the trajectory.", largest=limits.PAYLOAD_BYTES)
@json_option("--metadata", help="The data's format, rate and units.")
@parameters.context
@parameters.session_id
def save_perception(run: Invocation, **arguments: Any) -> None:
    """Record sensor data or a trajectory.

    DESCRIPTION is what a recall finds it by.
    """
    with run.open_with_model("change" if arguments["session_id"] else "create") as memory:
        run.answer(
            memory.save_perception(**arguments, collection=run.collection),
            lambda saved: [f"Saved {saved['perception_type']} memory {saved['memory_id']}."],
        )


@command("recall")
@click.argument("query", default="*")
@click.option("-n", "--n", type=int, help="How many. By default 5, or all of a replay.")
@parameters.context_filter
@json_option(
    "--spatial-sort", help='Nearest first: {"field": "spatial.position", "target": [1.3, 0.7]}.'
)
@click.option("--session", "--session-id", "session_id", metavar="ID", help="Only this session.")
@click.option("--since", metavar="TIME", help="Such as 2026-03-09 or 2026-03-09T10:30.")
@click.option("--until", metavar="TIME", help="A date includes the whole day.")
@click.option("--min-confidence", type=float, default=0.0, help="From 0 to 1.")
@click.option("--min-similarity", type=float, help="The least cosine, from -1 to 1.")
@click.option("--read-only", is_flag=True, help="Only look: do not reset these memories' decay.")
def recall(run: Invocation, read_only: bool, **arguments: Any) -> None:
    """Find memories by words, meaning, context and place.

    Without a QUERY it lists the newest, or with --session replays that episode.
    """
    is_list = arguments["query"].strip() == "*"
    with (run.open if is_list else run.open_with_model)(
        "read" if read_only else "change"
    ) as memory:
        run.answer(memory.recall(**arguments, collection=run.collection), pages.recalled)


@command("end-session")
@click.argument("session_id", metavar="SESSION")
@click.option(
    "--outcome", "--outcome-score", "outcome_score", type=float, help="How well it went, 0 to 1."
)
def end_session(run: Invocation, session_id: str, outcome_score: float | None) -> None:
    """End an episode, and show related memories."""
    with run.open_with_model("change") as memory:
        run.answer(memory.end_session(session_id, outcome_score), pages.ended)


@command("update")
@parameters.memory_id
@click.argument("new_content", metavar="TEXT")
@json_option("--context", help="Replaces the whole context.")
@parameters.labels
def update(run: Invocation, **arguments: Any) -> None:
    """Rewrite a memory, keeping the old version in its history."""
    with run.open_with_model("change") as memory:
        run.answer(memory.update(**arguments), pages.updated)


@command("forget")
@parameters.memory_id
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


@command("restore")
@parameters.memory_id
def restore(run: Invocation, memory_id: int) -> None:
    """Bring back a memory that was forgotten or merged."""
    with run.open("change") as memory:
        run.answer(memory.restore(memory_id), lambda _: [f"Restored memory {memory_id}."])


COMMANDS = [start_session, learn, save_perception, recall, end_session, update, forget, restore]
