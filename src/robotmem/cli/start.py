"""The commands to start with: a short tour, and the two servers.

Each command that the tour prints is really run, on a temporary store.
"""

import json
import shlex
import tempfile
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import click

from robotmem.cli import everyday
from robotmem.cli.invocation import Invocation, command
from robotmem.cli.output import Words, counted, progress_bar, show
from robotmem.core.errors import EmbeddingError
from robotmem.core.wordlists import WordLists
from robotmem.process import close_when_stopped, settle_for_long


@command
def demo(run: Invocation) -> None:
    """See what robotmem does, on a temporary store.

    With --json, each recall prints its result in turn.
    """
    script = WordLists(__name__, "demo.txt")
    episodes = [script.texts(name) for name in script.sections if name.startswith("EPISODE")]
    with tempfile.TemporaryDirectory(prefix="robotmem-demo-") as folder:
        run = replace(run, db=str(Path(folder, "demo.db")))
        lessons = counted(_record(run, episodes), "lesson")
        _narrate(run, f"A kitchen robot ran {len(episodes)} episodes and learned {lessons}.")
        for title, line in script.texts("QUESTIONS").items():
            typed = Words(f"$ robotmem recall {line}", "green")
            _narrate(run, "", Words(title, "bold magenta"), typed)
            with everyday.recall.make_context("recall", shlex.split(line), obj=run) as context:
                everyday.recall.invoke(context)
    _narrate(
        run,
        "",
        Words("That store is gone now. Start your own", "bold magenta"),
        Words("$ robotmem learn 'Blue boxes need 15N'", "green"),
        Words("$ robotmem view", "green"),
    )


def _record(run: Invocation, episodes: list[dict[str, str]]) -> int:
    """Returns the number of lessons that the store then has."""
    with run.open("create", with_model=True) as memory, progress_bar("Loading the model"):
        for lessons in episodes:
            with memory.session({"robot": {"id": "arm-01"}}) as episode:
                for text, context in lessons.items():
                    episode.learn(text, context)
                successes = (json.loads(each)["task"]["success"] for each in lessons.values())
                episode.outcome_score = float(all(successes))
        learned = memory.count()
        for days, place in [(2, "stove")] * 3 + [(0, "sink")] * 3:
            at = datetime.now(timezone.utc) - timedelta(days)
            memory.observe([{"name": "teapot", "place": place}], looked_at=place, at=at)
    return learned


def _narrate(run: Invocation, *lines: str | Words) -> None:
    show(lines, to_errors=run.as_json)


@command
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default a free one.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option("--read-only", is_flag=True, help="Allow no changes.")
def view(run: Invocation, no_browser: bool, **options: Any) -> None:
    """Explore and correct the store in a local web page."""
    from robotmem.viewer import serve

    try:
        model = run.chosen_model()
    except EmbeddingError:  # Only searching by meaning needs it, and the page says when it cannot.
        model = "none"
    settle_for_long()
    options["open_browser"] = not no_browser
    serve(run.db, collection=run.collection_name, embedder=model, **options)


@command
@click.option(
    "--collections",
    metavar="NAME",
    multiple=True,
    help="Another collection that the agent may use, or '*' for all. Repeat it for several.",
)
def mcp(run: Invocation, collections: tuple[str, ...]) -> None:
    """Serve one collection to an agent, as MCP tools on stdio."""
    from robotmem.mcp import serve

    with run.open("create", with_model=True, serves=True) as memory:
        close_when_stopped(memory.close)
        settle_for_long()
        serve(memory, collections="*" if "*" in collections else collections)
