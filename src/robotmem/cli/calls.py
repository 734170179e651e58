"""Commands that make one call and show its result."""

from __future__ import annotations

import csv
import io
import re
import sys
from collections.abc import Callable, Iterable
from inspect import signature
from typing import TYPE_CHECKING, Any

import click

from robotmem.cli import pages
from robotmem.cli.invocation import CallCommand, Invocation, Purpose, command
from robotmem.cli.output import Page, Rows, clipped, counted, json_text, local_time, tell, visible

if TYPE_CHECKING:
    from robotmem.core import results

# What a spreadsheet would run as a formula.
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_as_csv = click.option("--csv", "as_csv", is_flag=True, help="Print CSV, in UTF-8.")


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


@command("summarize", CallCommand)
@click.argument("path", required=False)
@_as_csv
def summarize(run: Invocation, as_csv: bool, by: tuple[str, ...] | None, **arguments: Any) -> None:
    """Show the mean of a value over every sighting, in groups. Without a PATH, count them."""
    _require_one_form(run, as_csv)
    with run.open("read", with_model=arguments["query"] is not None) as memory:
        groups = by[0] if by and len(by) == 1 else by
        found = memory.summarize(by=groups, **arguments, collection=run.collection)
    if as_csv:
        names = ["by", "count", "weight", "mean", "low", "high", "last_seen"]
        names += ["share"] * any("share" in group for group in found["groups"])
        _write_csv(names, (map(group.get, names) for group in found["groups"]))
    else:
        run.answer(found, _groups)
    _tell_unknown(found["unknown_paths"])


@command("table", CallCommand)
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@_as_csv
def table(run: Invocation, as_csv: bool, paths: tuple[str, ...], **arguments: Any) -> None:
    """Show values with a row for each sighting. Without a PATH, all of them."""
    _require_one_form(run, as_csv)
    with run.open("read") as memory:
        found = memory.table(paths or None, **arguments, collection=run.collection)
    if as_csv:
        _write_csv(found, zip(*found.values(), strict=True))
    else:
        run.answer(found, _rows)
    _tell_unknown(found.unknown_paths)


@command("audit", CallCommand)
@click.argument("path", nargs=-1, required=True)
@_as_csv
def audit(run: Invocation, as_csv: bool, **arguments: Any) -> None:
    """Show the worst episodes and why. PATH is a series, such as '$data.observation.state'."""
    _require_one_form(run, as_csv)
    with run.open("read") as memory:
        found = memory.audit(**arguments, collection=run.collection)
    if as_csv:
        _write_csv(found, zip(*found.values(), strict=True))
    else:
        run.answer(found, _worst)


def _worst(found: results.Table) -> Page:
    flagged = [place for place, flags in enumerate(found["flags"]) if flags]
    flagged.sort(key=lambda place: -found["severity"][place])
    shown = {"Id": "id", "Session": "session_id", "Flags": "flags", "Why": "reason"}
    found["flags"] = list(map(", ".join, found["flags"]))
    if flagged:
        yield Rows([{k: _text(found[shown[k]][place]) for k in shown} for place in flagged], "Why")
    yield f"Flagged {len(flagged):,} of {counted(len(found['id']), 'episode')}."


def _require_one_form(run: Invocation, as_csv: bool) -> None:
    if as_csv and run.as_json:
        raise click.UsageError("Expected --csv or --json, found both.")


def _tell_unknown(paths: list[str]) -> None:
    if paths:
        tell(f"No memory has {', '.join(paths)}.")


def _groups(found: results.Summarized) -> Page:
    rows: list[Any] = [
        {
            "By": "all" if group["by"] is None else _text(group["by"]),
            **({} if group["mean"] is None else _mean(group)),
            **({"Share": f"{group['share']:.1%}"} if "share" in group else {}),
            "Count": f"{group['count']:,}",
            "Weight": f"{group['weight']:,.1f}",
            "Last seen": local_time(group["last_seen"]),
        }
        for group in found["groups"]
    ]
    yield Rows(rows, "By") if rows else "No evidence."
    for each in found.get("weakest", ()):
        yield f"Among the weakest matches: {each['id']}  {clipped(each['content'], 100)}"
    if found["left_out"]:
        yield f"Without a number or a group: {counted(found['left_out'], 'sighting')}."


def _mean(group: results.Group) -> dict[str, str]:
    interval = "" if group["low"] is None else f"{group['low']:.4g} to {group['high']:.4g}"
    return {"Mean": f"{group['mean']:.4g}", "95%": interval}


def _rows(found: results.Table) -> Page:
    names = list(map(visible, found))
    rows: list[Any] = [
        dict(zip(names, map(_text, row), strict=True)) for row in zip(*found.values(), strict=True)
    ]
    yield Rows(rows, names[-1]) if rows else "No sightings."


def _text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json_text(value)


def _write_csv(names: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    on_screen = sys.stdout.isatty()

    def cell(value: object) -> str:
        is_formula = isinstance(value, str) and _FORMULA.match(value)
        text = "'" * bool(is_formula) + _text(value)
        return visible(text) if on_screen else text

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    # All text is quoted, so that no separator in it can begin a cell in another locale.
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC)
    for row in (names, *rows):
        writer.writerow(each if type(each) in (int, float) else cell(each) for each in row)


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
    _call(
        "observe",
        pages.changes,
        "Take one frame of a detector. DETECTIONS is a JSON list of the things in it.",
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
        "update-session", pages.relabelled, "Change the score or labels of an episode.", "change"
    ),
    forget,
    _call("restore", pages.restored, "Bring back a memory that was forgotten or merged.", "change"),
]
READING = [
    _call("get", pages.whole, "Show a whole memory. Only --json prints its data in full."),
    _call("history", pages.history, "Show every version and change of a memory."),
    _call("changes", pages.changes, "Show what appeared, moved, changed or went."),
    _call("count", lambda number: [str(number)], "Count the memories that pass a filter."),
    _call("sessions", pages.sessions, "List the newest sessions with their outcomes."),
    _call("forgotten", pages.forgotten, "List forgotten memories with their reasons."),
    _call("collections", pages.collections, "List the collections."),
    _call("stats", pages.stats, "Show the size, model and counts of the whole store."),
]
COUNTING = [summarize, table, audit]
