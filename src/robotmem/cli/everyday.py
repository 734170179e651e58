"""The commands that fill and read a store, each with the page of its result."""

from __future__ import annotations

import csv
import io
import json
import re
import shlex
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from robotmem.cli import output
from robotmem.cli.invocation import Invocation, call, command
from robotmem.cli.output import Cell, Page, Row, Words, clipped, counted, local_time, paths, visible
from robotmem.core.errors import EmbeddingError
from robotmem.core.wordlists import WordLists
from robotmem.process import close_when_stopped, settle_for_long

if TYPE_CHECKING:
    from robotmem.core import results

_Columns = Mapping[str, Iterable[object]]

_FIRST_STEPS = ("learn 'Blue boxes need 15N'", "view")
_MODES = {"hybrid": ", by meaning and keywords", "bm25_only": ", by keywords only", "list": ""}
_TO_THE_SECOND = "%Y-%m-%d %H:%M:%S"
# What a spreadsheet would run as a formula.
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_as_csv = click.option("--csv", "as_csv", is_flag=True, help="Print CSV, in UTF-8.")


@command
def demo(run: Invocation) -> None:
    """See what robotmem does, on a temporary store.

    With --json, each recall prints its result in turn.
    """
    # Each command that the tour prints is really run.
    narrate = partial(output.show, to_errors=run.as_json)
    script = WordLists(__name__, "demo.txt")
    episodes = [script.texts(name) for name in script.sections if name.startswith("EPISODE")]
    with tempfile.TemporaryDirectory(prefix="robotmem-demo-") as folder:
        run = replace(run, db=str(Path(folder, "demo.db")))
        lessons = counted(_record(run, episodes), "lesson")
        narrate([f"A kitchen robot ran {len(episodes)} episodes and learned {lessons}."])
        for title, line in script.texts("QUESTIONS").items():
            narrate(["", Words(title, "bold magenta"), Words(f"$ robotmem recall {line}", "green")])
            with recall.make_context("recall", shlex.split(line), obj=run) as context:
                recall.invoke(context)
    narrate(["", Words("That store is gone now. Start your own", "bold magenta")])
    narrate(Words(f"$ robotmem {line}", "green") for line in _FIRST_STEPS)


def _record(run: Invocation, episodes: list[dict[str, str]]) -> int:
    """Returns the number of lessons that the store then has."""
    with run.open("create", with_model=True) as memory, output.progress_bar("Loading the model"):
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

    # Not `open`: a server has time for its index, and must stop when it is told to.
    with run.connect(run.chosen_model(create=True), read_only=False) as memory:
        close_when_stopped(memory.close)
        settle_for_long()
        serve(memory, collections="*" if "*" in collections else collections)


@call("create")
def start_session(result: results.SessionStarted) -> Page:
    """Begin an episode, and print its session id."""
    yield result["session_id"]


@call("create", with_model=True)
def learn(result: results.Learned) -> Page:
    """Record a lesson."""
    number = result["memory_id"]
    if result["status"] == "duplicate":
        yield f"Memory {number} says this already. It was seen once more."
    elif result["status"] == "updated":
        yield Words(f"Updated memory {number}.", note=f"It was: {result['old_content']}")
    elif result["status"] == "outdated":
        yield f"Memory {number} has a later value. This one is in its history."
    else:
        yield Words(f"Learned memory {number}.", note=_labels(result["auto_inferred"]))
    if earlier := result["may_replace"]:
        which = "memory" if len(earlier) == 1 else "memories"
        yield Words(f"It may replace {which} {', '.join(map(str, earlier))}.", "yellow")
    for each in result["similar"]:
        seen = local_time(each["last_seen"])
        yield Row({"ID": id_of(each), "Seen": seen, "Similar memory": brief_text(each)})
    if result["similar"]:
        line = f"robotmem update {number} TEXT --replaces ID"
        yield Words(f"If it makes one of these untrue, run `{line}`.", "dim")


@call("create", with_model=True)
def save_perception(result: results.PerceptionSaved) -> Page:
    """Record sensor data or a trajectory. DESCRIPTION is what a recall finds it by."""
    yield f"Saved {result['perception_type']} memory {result['memory_id']}."


@call("create", with_model=True)
def observe(result: Any) -> Page:
    """Take one frame of a detector. DETECTIONS is a JSON list of the things in it, or @FILE."""
    return _changed(result)


@command
@click.option("--read-only", is_flag=True, help="Only look: do not reset these memories' decay.")
def recall(run: Invocation, read_only: bool, **arguments: Any) -> None:
    """Find memories by words, meaning, context and place.

    Without a QUERY it lists the newest, or with --session replays that episode.
    """
    is_search = arguments["query"].strip() != "*"
    found = run.call("recall", arguments, "read" if read_only else "change", with_model=is_search)
    run.answer(found, _recalled(found))


@call("change", with_model=True)
def end_session(result: results.SessionEnded) -> Page:
    """End an episode, and show related memories."""
    by_type = sorted(result["summary"]["by_type"].items())
    kinds = ", ".join(counted(count, kind) for kind, count in by_type if count)
    yield f"Ended session {result['session_id']}."
    yield {
        "Outcome": _outcome(result["outcome_score"]),
        "Recorded": kinds or "nothing",
        "Merged": counted(result["consolidated"]["superseded_count"], "memory"),
        "Decayed": counted(result["decayed_count"], "memory"),
    }
    if result["related_memories"]:
        yield from ("", "Related memories from other sessions:")
        yield from _ranking(result["related_memories"], is_list=False)


@call("change", with_model=True)
def update(result: results.Updated) -> Page:
    """Rewrite a memory, keeping the old version in its history."""
    yield Words(f"Updated memory {result['memory_id']}.", note=_labels(result["auto_inferred"]))
    yield {"Was": result["old_content"], "Now": result["new_content"]}


@call("change")
def update_session(result: results.SessionUpdated) -> Page:
    """Change the score or labels of an episode."""
    old_outcome, old = _outcome(result["old_outcome_score"]), _brief_context(result["old_context"])
    yield f"Updated session {result['session_id']}."
    yield {
        "Outcome": Words(_outcome(result["outcome_score"]), note=f"was {old_outcome}"),
        "Context": Words(_brief_context(result["context"]), note=f"was {old}"),
    }


@command
@click.argument("reason", required=False)
@click.option("--reason", "named_reason", metavar="TEXT", help="Another way to give REASON.")
def forget(run: Invocation, memory_id: int, reason: str | None, named_reason: str | None) -> None:
    """Hide a memory from every recall, and keep the reason."""
    reasons = [given for given in (reason, named_reason) if given is not None]
    if len(reasons) != 1:
        raise click.UsageError(f"Expected one reason, found {len(reasons) or 'none'}.")
    done = run.call("forget", {"memory_id": memory_id, "reason": reasons[0]}, "change")
    run.answer(done, [f"Forgot memory {memory_id}. `robotmem restore {memory_id}` undoes that."])


@call("change")
def restore(result: results.Restored) -> Page:
    """Bring back a memory that was forgotten or merged."""
    yield f"Restored memory {result['memory_id']}."


@call()
def get(memory: results.WholeMemory) -> Page:
    """Show a whole memory. Only --json prints its data in full."""
    confidence = f"{memory['confidence']:.2f}"
    original = f"{memory['original_confidence']:.2f}"
    statuses = {
        "forgotten": Words(f"forgotten: {memory['reason']}", "red"),
        "merged": Words(f"merged into {memory['merged_into']}", "yellow"),
    }
    fields: dict[str, Cell] = {
        "Memory": Words(str(memory["id"]), "cyan", memory["uuid"]),
        "Text": memory["content"],
        "Kind": f"{memory['type']}, {_kind_of(memory)}",
        "Status": statuses.get(memory["status"], memory["status"]),
        "Confidence": confidence + (f" ({original} before decay)" * (confidence != original)),
        "Tags": ", ".join(memory["tags"]),
        "Context": "  ".join(paths(memory["context"], whole=True)),
        "Metadata": "  ".join(paths(memory["metadata"], whole=True)),
        "Data": "" if memory["data"] is None else clipped("  ".join(paths(memory["data"])), 1000),
        "Collection": memory["collection"],
        "Session": memory["session_id"] or "",
        "Seen": counted(memory["times_seen"], "time"),
        "Seen at": ", ".join(map(local_time, memory["seen_at"])) * (memory["times_seen"] > 1),
        "Replaces": ", ".join(map(str, memory["replaces"])),
        "Vector": "yes" if memory["has_embedding"] else "not yet",
        "Last seen": local_time(memory["last_seen"], _TO_THE_SECOND),
        "Key": memory["key"] or "",
        "Created": local_time(memory["created_at"], _TO_THE_SECOND),
        "Updated": local_time(memory["updated_at"], _TO_THE_SECOND),
        "Accessed": local_time(memory["accessed_at"], _TO_THE_SECOND),
    }
    yield {label: value for label, value in fields.items() if value}


@call()
def history(entries: list[results.HistoryEntry]) -> Page:
    """Show every version and change of a memory."""
    for entry in entries:
        if entry["action"] == "forgotten":
            version = Words(f"Reason: {entry['reason']}", "red")
        elif entry["action"] == "merged":
            version = Words(f"Into memory {entry['merged_into']}", "yellow")
        else:
            version = Words(entry["content"], note=" ".join(paths(entry["context"], whole=True)))
        when = local_time(entry["at"], _TO_THE_SECOND)
        yield Row(When=when, Change=entry["action"], Memory=version)


@call()
def changes(result: results.Changes) -> Page:
    """Show what appeared, moved, changed or went."""
    return _changed(result)


@call()
def count(number: int) -> Page:
    """Count the memories that pass a filter."""
    yield str(number)


@call(if_empty="No sessions.")
def sessions(found: list[results.SessionView]) -> Page:
    """List the newest sessions with their outcomes."""
    for session in found:
        yield Row(
            Started=local_time(session["started_at"]),
            Outcome="open" if session["status"] == "open" else _outcome(session["outcome_score"]),
            Memories=f"{session['memory_count']:,}",
            Session=Words(session["session_id"], "cyan", _brief_context(session["context"])),
        )


@call(if_empty="No forgotten memories.")
def forgotten(found: list[results.MemoryView]) -> Page:
    """List forgotten memories with their reasons."""
    for memory in found:
        text = Words(brief_text(memory), note=f"Reason: {clipped(memory['reason'] or '', 300)}")
        yield Row(ID=id_of(memory), Kind=_kind_of(memory), Memory=text)


@call(if_empty="No collections.")
def collections(found: list[results.CollectionView]) -> Page:
    """List the collections."""
    for each in found:
        memories, sessions = f"{each['memories']:,}", f"{each['sessions']:,}"
        yield Row(Collection=each["collection"], Memories=memories, Sessions=sessions)


@call()
def stats(found: results.Stats) -> Page:
    """Show the size, model and counts of the whole store."""
    kinds = ", ".join(counted(number, kind) for kind, number in found["by_type"].items())
    model = found["model"]
    yield {
        "Store": found["db"],
        "Size": Words(output.size(found["size_bytes"]), note=f"format {found['format_version']}"),
        "Model": Words(model, note=f"{found['dimension']} dimensions") if model else "none yet",
        "Memories": Words(f"{found['memories']:,}", note=kinds),
        "Without a vector": f"{found['without_embedding']:,}",
        "Merged": f"{found['merged']:,}",
        "Forgotten": f"{found['forgotten']:,}",
        "Purged": f"{found['purged']:,}",
        "Sessions": Words(f"{found['sessions']:,}", note=f"{found['open_sessions']:,} open"),
        "Collections": f"{found['collections']:,}",
    }


def _recalled(result: results.Recalled) -> Page:
    if result["memories"]:
        yield from _ranking(result["memories"], is_list=result["mode"] == "list")
        yield Words(counted(result["total"], "memory") + _MODES[result["mode"]], "dim")
        return
    yield "No memories match."
    if unknown := result.get("unknown_paths"):
        yield Words(f"No memory has {', '.join(unknown)}. Is it misspelt?", "yellow")


def _ranking(memories: Sequence[results.RecalledMemory], is_list: bool) -> Page:
    for memory in memories:
        row = Row(ID=id_of(memory))
        if "_spatial_distance" in memory:
            row["Distance"] = f"{memory['_spatial_distance']:.4g}"
        elif not is_list:
            row["Score"] = f"{memory['_rrf_score']:.2f}"
        seen = memory.get("_seen_at", memory["last_seen"])
        row["Seen"] = local_time(seen) if is_list else local_time(seen, "%Y-%m-%d")
        marks = f"(merged into {memory['merged_into']}) " * (memory["status"] == "merged")
        marks += f"(outdated by {memory['_newer_id']}) " if "_newer_id" in memory else ""
        marks += f"(later than {memory['_later_than']}) " if "_later_than" in memory else ""
        text = Words(marks + brief_text(memory), note=_brief_context(memory["context"]))
        yield Row(row, Conf=f"{memory['confidence']:.2f}", Kind=_kind_of(memory), Memory=text)


def _labels(inferred: results.Inferred) -> str:
    tags = f"; tags {', '.join(inferred['tags'])}" if inferred["tags"] else ""
    category = f"{inferred['category']}; " if inferred["category"] else ""
    return f"{category}confidence {inferred['confidence']:.2f}{tags}"


def _changed(result: Mapping[str, Any]) -> Page:
    for each in result["changes"]:
        yield Row(
            ID=id_of(each),
            When=local_time(each["at"], _TO_THE_SECOND),
            Change=each["kind"],
            Before=each["before_text"] or "",
            After=Words(each["after_text"], note=_brief_context(each["after"])),
        )
    if not result["changes"]:
        yield "No changes."
    for key, note in (("unconfirmed", "Look again to confirm"), ("unknown_paths", "No memory has")):
        if names := result.get(key):
            yield Words(f"{note}: {', '.join(names)}.", "yellow")


def id_of(memory: Mapping[str, Any]) -> Words:
    return Words(str(memory["id"]), "cyan")


def _kind_of(memory: results.MemoryView) -> str:
    return memory["perception_type"] or memory["category"] or ""


def brief_text(memory: Mapping[str, Any]) -> str:
    return clipped(memory["content"], 500)


def _brief_context(context: dict[str, Any]) -> str:
    return clipped(" ".join(paths(context)), 160)


def _outcome(score: float | None) -> str:
    return "none" if score is None else f"{score:.2f}"


# Counting the evidence, as a table, JSON or CSV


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
    _answer(run, as_csv, found, columns, _groups(found), found["unknown_paths"])


@command
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@_as_csv
def table(run: Invocation, as_csv: bool, paths: tuple[str, ...], **arguments: Any) -> None:
    """Show values with a row for each sighting. Without a PATH, all of them."""
    found = run.call("table", {"paths": paths or None, **arguments})
    _answer(run, as_csv, found, found, _rows(found), found.unknown_paths)


@command
@click.argument("path", nargs=-1, required=True)
@_as_csv
def audit(run: Invocation, as_csv: bool, **arguments: Any) -> None:
    """Show the worst episodes and why. PATH is a series, such as '$data.observation.state'."""
    found = run.call("audit", arguments)
    _answer(run, as_csv, found, found, _worst(found), [])


def _answer(
    run: Invocation, as_csv: bool, found: object, columns: _Columns, page: Page, unknown: list[str]
) -> None:
    if not as_csv:
        run.answer(found, page)
    elif run.as_json:
        raise click.UsageError("Expected --csv or --json, found both.")
    else:
        _write_csv(columns)
    if unknown:
        output.tell(f"No memory has {', '.join(unknown)}.")


def _worst(found: results.Table) -> Page:
    flagged = [place for place, flags in enumerate(found["flags"]) if flags]
    shown = {"Id": "id", "Session": "session_id", "Flags": "flags", "Why": "reason"}
    found["flags"] = list(map(", ".join, found["flags"]))
    for place in sorted(flagged, key=lambda place: -found["severity"][place]):
        yield Row({heading: _text(found[name][place]) for heading, name in shown.items()})
    yield f"Flagged {len(flagged):,} of {counted(len(found['id']), 'episode')}."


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
    return output.json_text(value)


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
