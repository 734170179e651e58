"""The `mia` command. Results are JSON on standard output, and errors JSON on standard error."""

import json
import re
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from typing import Any

import click

from robotmem import mia as library
from robotmem.core.errors import RobotMemError, RobotMemWarning, ValidationError
from robotmem.process import own_the_process

_OPTION = re.compile(r"(--?[a-z][a-z_-]*)(?:=.*)?", re.DOTALL)


class _TakesText(click.Command):
    """A text may start with a dash, as "-40 °C" does, but a mistyped option is not a text."""

    ignore_unknown_options = True

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        known = [name for parameter in self.get_params(ctx) for name in parameter.opts]
        for argument in takewhile("--".__ne__, args):
            if (option := _OPTION.fullmatch(argument)) and option[1] not in known:
                raise click.NoSuchOption(option[1], ctx=ctx)
        return super().parse_args(ctx, args)


_path = partial(click.option, type=click.Path())
_file = _path("--file", help="The JSON Lines file, instead of the variable.")
_feedback = _path("--feedback-file", help="The verdicts that count, instead of $MIA_FEEDBACK_FILE.")
_threshold = click.option(
    "--threshold", type=float, help="From which similarity questions match [default: 0.9]."
)
_last = click.argument("n", type=int, default=10)


def _memory(file: str | None, **options: Any) -> "library.TrajectoryMemory":
    log = library.FeedbackLog(options.pop("feedback_file"))
    return library.TrajectoryMemory(file, feedback=log, preload=False, **options)


@click.group(invoke_without_command=True, subcommand_metavar="COMMAND [ARGS]...")
@click.pass_context
def mia(ctx: click.Context) -> None:
    """Plans that improve with experience."""
    if ctx.invoked_subcommand is None:
        click.echo(ctx.get_help())


@mia.group(no_args_is_help=False)
def memory() -> None:
    """Trajectories, in $MIA_MEMORY_FILE or ./memory/memory.jsonl."""


@memory.command("search", cls=_TakesText)
@click.argument("question")
@click.option("-k", "--k", type=int, default=1, help="How many references at most [default: 1].")
@_file
@_feedback
@_threshold
def search_memory(question: str, k: int, **options: Any) -> object:
    """Find the plans that worked, and those that failed, for a request of the same structure."""
    return _memory(**options).search(question, k)


@memory.command("store")
@click.argument("record", metavar="JSON")
@_file
@_feedback
@_threshold
def store_memory(record: str, **options: Any) -> object:
    """Keep a trajectory if it is new or more efficient. JSON may be -, for standard input."""
    if record == "-":
        from robotmem.mia.lines import MAX_LINE

        # Four bytes a character at most, so whatever this cuts short is refused as too long.
        data = sys.stdin.buffer.read(4 * MAX_LINE + 8)
        try:
            record = data.decode(json.detect_encoding(data))
        except UnicodeDecodeError as error:
            raise ValidationError(f"Expected UTF-8 on standard input, found: {error}.") from None
    return _memory(**options).store(record)


@memory.command("report")
@click.argument("id")
@click.argument("outcome", type=click.Choice(["success", "failure"], case_sensitive=False))
@click.option("--question", help="What it was reused for. Without it, a failure counts for all.")
@_file
@_feedback
def report_memory(id: str, outcome: str, question: str | None, **options: Any) -> object:
    """Record how a reuse of the trajectory ID went."""
    return _memory(**options).report(id, outcome == "success", question)


@memory.command("forget")
@click.argument("id")
@_file
@_feedback
def forget_memory(id: str, **options: Any) -> object:
    """Remove the trajectory ID, also from the archive."""
    return _memory(embedder=None, **options).forget(id)


@memory.command("list", cls=_TakesText)
@_last
@_file
def list_memory(n: int, file: str | None) -> object:
    """Show the last N trajectories (10 unless given)."""
    return library.TrajectoryMemory(file, embedder=None).list(n)


@mia.command(cls=_TakesText)
@click.argument("question")
@click.option(
    "--reference", multiple=True, help="A plan that worked for this structure. Repeatable."
)
@click.option("--failure", multiple=True, help="A plan that failed for it. Repeatable.")
@click.option("--mode", help="local or api, instead of $MIA_PLANNER_MODE.")
@click.option("--url", help="The chat-completions endpoint, instead of $MIA_PLANNER_URL.")
@click.option("--model", help="The model, instead of $MIA_PLANNER_MODEL.")
@click.option("--timeout", type=float, help="Seconds for each attempt [default: 120].")
@click.option("--retries", type=int, help="Attempts after the first [default: 2].")
def plan(question: str, reference: Sequence[str], failure: Sequence[str], **options: Any) -> object:
    """Ask the model for a plan. The key is read from $MIA_PLANNER_API_KEY."""
    given = {name: value for name, value in options.items() if value is not None}
    return library.Planner(**given).plan(question, reference, failure)


@mia.group(no_args_is_help=False)
def feedback() -> None:
    """Verdicts on answers, in $MIA_FEEDBACK_FILE or ./feedback/feedback.jsonl."""


@feedback.command("store", cls=_TakesText)
@click.argument("question")
@click.argument("answer")
@click.argument("label")
@_file
def store_feedback(question: str, answer: str, label: str, file: str | None) -> object:
    """Record a verdict, such as good or bad."""
    return library.FeedbackLog(file).store(question, answer, label)


@feedback.command("list", cls=_TakesText)
@_last
@_file
def list_feedback(n: int, file: str | None) -> object:
    """Show the last N verdicts (10 unless given)."""
    return library.FeedbackLog(file).list(n)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Each stream gets one JSON object at most."""
    if arguments is None:
        own_the_process()
    report: dict[str, object] = {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RobotMemWarning)
        try:
            result = mia.main(arguments, "mia", standalone_mode=False, windows_expand_args=False)
            if isinstance(result, dict):  # --help has printed itself
                _print(result, to_errors=False)
        except click.UsageError as error:
            command = error.ctx.command_path if error.ctx else "mia"
            report["error"] = f"{error.format_message()} See `{command} --help`."
        except click.Abort:
            report["error"] = "Interrupted."
        except (RobotMemError, OSError) as error:
            report["error"] = str(error)
    if caught:
        report["warnings"] = [*dict.fromkeys(str(warning.message) for warning in caught)]
    if report:
        _print(report, to_errors=True)
    return 1 if "error" in report else 0


def _print(value: object, to_errors: bool) -> None:
    # UTF-8 whatever the locale, as JSON is. A lone surrogate comes out as its JSON escape.
    text = json.dumps(value, ensure_ascii=False, indent=2)
    click.echo(text.encode(errors="backslashreplace"), err=to_errors)
