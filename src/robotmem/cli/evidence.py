"""`summarize` and `table`."""

from __future__ import annotations

import csv
import io
import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from robotmem.cli.invocation import Invocation, command
from robotmem.cli.parameters import CallCommand
from robotmem.cli.terminal import Page, Rows, tell, visible
from robotmem.cli.wording import counted, json_text, local_time

if TYPE_CHECKING:
    from robotmem.core import results

# What a spreadsheet would run as a formula.
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_as_csv = click.option("--csv", "as_csv", is_flag=True, help="Print CSV, in UTF-8.")


@command("summarize", CallCommand)
@_as_csv
def summarize(run: Invocation, as_csv: bool, by: tuple[str, ...] | None, **arguments: Any) -> None:
    """Show the mean of a value for each value of another, over every sighting."""
    _require_one_form(run, as_csv)
    with run.open("read") as memory:
        groups = by[0] if by and len(by) == 1 else by
        found = memory.summarize(by=groups, **arguments, collection=run.collection)
    if as_csv:
        names = ["by", "count", "weight", "mean", "low", "high", "last_seen"]
        _write_csv(names, (group.values() for group in found["groups"]))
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
            "Mean": f"{group['mean']:.4g}",
            "95%": "" if group["low"] is None else f"{group['low']:.4g} to {group['high']:.4g}",
            "Count": f"{group['count']:,}",
            "Weight": f"{group['weight']:,.1f}",
            "Last seen": local_time(group["last_seen"]),
        }
        for group in found["groups"]
    ]
    yield Rows(rows, "By") if rows else "No evidence."
    if found["left_out"]:
        yield f"Without a number or a group: {counted(found['left_out'], 'sighting')}."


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


COMMANDS = [summarize, table]
