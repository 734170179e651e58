"""Commands that count the evidence, and print a table, JSON or CSV."""

from __future__ import annotations

import csv
import io
import re
import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import click

from robotmem.cli.invocation import Invocation, command
from robotmem.cli.output import Page, Row, clipped, counted, json_text, local_time, tell, visible

if TYPE_CHECKING:
    from robotmem.core import results

_Columns = Mapping[str, Iterable[object]]

# What a spreadsheet would run as a formula.
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_as_csv = click.option("--csv", "as_csv", is_flag=True, help="Print CSV, in UTF-8.")


@command
@click.argument("path", required=False)
@_as_csv
def summarize(run: Invocation, as_csv: bool, by: tuple[str, ...] | None, **arguments: Any) -> None:
    """Show the mean of a value over every sighting, in groups. Without a PATH, count them."""
    arguments["by"] = by[0] if by and len(by) == 1 else by
    found = run.call("summarize", arguments, with_model=arguments["query"] is not None)
    names = ["by", "count", "weight", "mean", "low", "high", "last_seen"]
    names += ["share"] * any("share" in group for group in found["groups"])
    columns = {name: [group.get(name) for group in found["groups"]] for name in names}
    _answer(run, as_csv, found, columns, _groups(found))
    _tell_unknown(found["unknown_paths"])


@command
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@_as_csv
def table(run: Invocation, as_csv: bool, paths: tuple[str, ...], **arguments: Any) -> None:
    """Show values with a row for each sighting. Without a PATH, all of them."""
    found = run.call("table", {"paths": paths or None, **arguments})
    _answer(run, as_csv, found, found, _rows(found))
    _tell_unknown(found.unknown_paths)


@command
@click.argument("path", nargs=-1, required=True)
@_as_csv
def audit(run: Invocation, as_csv: bool, **arguments: Any) -> None:
    """Show the worst episodes and why. PATH is a series, such as '$data.observation.state'."""
    found = run.call("audit", arguments)
    _answer(run, as_csv, found, found, _worst(found))


def _answer(run: Invocation, as_csv: bool, found: object, columns: _Columns, page: Page) -> None:
    if not as_csv:
        run.answer(found, page)
    elif run.as_json:
        raise click.UsageError("Expected --csv or --json, found both.")
    else:
        _write_csv(columns)


def _worst(found: results.Table) -> Page:
    flagged = [place for place, flags in enumerate(found["flags"]) if flags]
    shown = {"Id": "id", "Session": "session_id", "Flags": "flags", "Why": "reason"}
    found["flags"] = list(map(", ".join, found["flags"]))
    for place in sorted(flagged, key=lambda place: -found["severity"][place]):
        yield Row({heading: _text(found[name][place]) for heading, name in shown.items()})
    yield f"Flagged {len(flagged):,} of {counted(len(found['id']), 'episode')}."


def _tell_unknown(paths: list[str]) -> None:
    if paths:
        tell(f"No memory has {', '.join(paths)}.")


def _groups(found: results.Summarized) -> Page:
    for group in found["groups"]:
        row = Row(By="all" if group["by"] is None else _text(group["by"]))
        if group["mean"] is not None:
            low, high = group["low"], group["high"]
            row["Mean"] = f"{group['mean']:.4g}"
            row["95%"] = "" if low is None else f"{low:.4g} to {high:.4g}"
        if "share" in group:
            row["Share"] = f"{group['share']:.1%}"
        row.update(Count=f"{group['count']:,}", Weight=f"{group['weight']:,.1f}")
        row["Last seen"] = local_time(group["last_seen"])
        yield row
    if not found["groups"]:
        yield "No evidence."
    for each in found.get("weakest", ()):
        yield f"Among the weakest matches: {each['id']}  {clipped(each['content'], 100)}"
    if found["left_out"]:
        yield f"Without a number or a group: {counted(found['left_out'], 'sighting')}."


def _rows(found: results.Table) -> Page:
    names, rows = list(map(visible, found)), zip(*found.values(), strict=True)
    yield from (Row(zip(names, map(_text, row), strict=True)) for row in rows)
    if not any(found.values()):
        yield "No sightings."


def _text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json_text(value)


def _write_csv(columns: _Columns) -> None:
    on_screen = sys.stdout.isatty()

    def cell(value: object) -> str:
        is_formula = isinstance(value, str) and _FORMULA.match(value)
        text = "'" * bool(is_formula) + _text(value)
        return visible(text) if on_screen else text

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    # All text is quoted, so that no separator in it can begin a cell in another locale.
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC)
    for row in (columns, *zip(*columns.values(), strict=True)):
        writer.writerow(each if type(each) in (int, float) else cell(each) for each in row)
