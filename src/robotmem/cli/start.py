"""The commands to start with: a short tour, and the two servers.

Each command that the tour prints is really run, on a temporary store.
"""

import shlex
import tempfile
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from robotmem.cli.calls import recall
from robotmem.cli.invocation import Invocation, command
from robotmem.cli.output import Words, counted, progress_bar, show
from robotmem.core.errors import EmbeddingError
from robotmem.process import close_when_stopped, settle_for_long

if TYPE_CHECKING:
    from robotmem.api.memory import RobotMemory


class _Lesson(NamedTuple):
    text: str
    success: bool
    position: list[float]


_EPISODES = [
    [
        _Lesson("The red cup slipped at 8N because it was wet", False, [1.30, 0.70]),
        _Lesson("Never squeeze the paper cup above 5N", False, [0.95, 0.20]),
    ],
    [
        _Lesson("12.5N holds the red cup, even when wet", True, [1.32, 0.71]),
        _Lesson("Lift the mug by its rim, not its handle", True, [1.10, 0.55]),
    ],
    [
        _Lesson("The bottom drawer sticks unless pulled slowly", True, [0.40, 1.80]),
        _Lesson("玻璃杯很滑，必须从侧面慢慢抓取", True, [2.05, 0.35]),
        _Lesson("充电桩在冰箱左侧", True, [0.55, 2.10]),
    ],
]
_QUESTIONS = {
    "What went wrong before? Ask in your own words": "'why did it slip' -n 1",
    "What worked? Filter by anything in the context": (
        """'grasp a cup' --filter '{"task.success": true}' -n 2"""
    ),
    "What happened near here? Sort by place": (
        """--spatial-sort '{"field": "xy", "target": [0.4, 1.9]}' -n 2"""
    ),
    "Where was it yesterday? Things are tracked from a detector's frames": (
        "'where is the teapot' --until yesterday -n 1"
    ),
    "Chinese works too": "怎么抓玻璃杯 -n 1",
}


@command("demo")
def demo(run: Invocation) -> None:
    """See what robotmem does, on a temporary store.

    With --json, each recall prints its result in turn.
    """
    with tempfile.TemporaryDirectory(prefix="robotmem-demo-") as folder:
        run = replace(run, db=str(Path(folder, "demo.db")))
        with run.open("create", with_model=True) as memory, progress_bar("Loading the model"):
            _record(memory)
            lessons = counted(memory.count(), "lesson")
            for days, place in [(2, "stove")] * 3 + [(0, "sink")] * 3:
                at = datetime.now(timezone.utc) - timedelta(days)
                memory.observe([{"name": "teapot", "place": place}], looked_at=place, at=at)
        _narrate(
            run, Words(f"A kitchen robot ran {len(_EPISODES)} episodes and learned {lessons}.")
        )
        for title, line in _QUESTIONS.items():
            _narrate(
                run, "", Words(title, "bold magenta"), Words(f"$ robotmem recall {line}", "green")
            )
            with recall.make_context("recall", shlex.split(line), obj=run) as context:
                recall.invoke(context)
    _narrate(
        run,
        "",
        Words("That store is gone now. Start your own", "bold magenta"),
        Words("$ robotmem learn 'Blue boxes need 15N'", "green"),
        Words("$ robotmem view", "green"),
    )


def _record(memory: "RobotMemory") -> None:
    for lessons in _EPISODES:
        with memory.session({"robot": {"id": "arm-01"}}) as episode:
            for text, success, position in lessons:
                episode.learn(text, {"task": {"success": success}, "xy": position})
            episode.outcome_score = float(all(lesson.success for lesson in lessons))


def _narrate(run: Invocation, *lines: str | Words) -> None:
    show(lines, to_errors=run.as_json)


@command("view")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default a free one.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@click.option("--read-only", is_flag=True, help="Allow no changes.")
def view(run: Invocation, port: int, no_browser: bool, read_only: bool) -> None:
    """Explore and correct the store in a local web page."""
    from robotmem.viewer import serve

    try:
        model = run.chosen_model()
    except EmbeddingError:  # Only searching by meaning needs it, and the page says when it cannot.
        model = "none"
    settle_for_long()
    serve(
        run.db,
        collection=run.collection_name,
        embedder=model,
        port=port,
        open_browser=not no_browser,
        read_only=read_only,
    )


@command("mcp")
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
