"""The commands that record, recall and look inside a store, each with the page of its result."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from robotmem.cli.invocation import Invocation, call, command
from robotmem.cli.output import Cell, Page, Row, Words, clipped, counted, local_time, paths, size

if TYPE_CHECKING:
    from robotmem.core import results

_MODES = {"hybrid": ", by meaning and keywords", "bm25_only": ", by keywords only", "list": ""}
_TO_THE_SECOND = "%Y-%m-%d %H:%M:%S"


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


@call()
def sessions(found: list[results.SessionView]) -> Page:
    """List the newest sessions with their outcomes."""
    for session in found:
        yield Row(
            Started=local_time(session["started_at"]),
            Outcome="open" if session["status"] == "open" else _outcome(session["outcome_score"]),
            Memories=f"{session['memory_count']:,}",
            Session=Words(session["session_id"], "cyan", _brief_context(session["context"])),
        )
    if not found:
        yield "No sessions."


@call()
def forgotten(found: list[results.MemoryView]) -> Page:
    """List forgotten memories with their reasons."""
    for memory in found:
        text = Words(brief_text(memory), note=f"Reason: {clipped(memory['reason'] or '', 300)}")
        yield Row(ID=id_of(memory), Kind=_kind_of(memory), Memory=text)
    if not found:
        yield "No forgotten memories."


@call()
def collections(found: list[results.CollectionView]) -> Page:
    """List the collections."""
    for each in found:
        memories, sessions = f"{each['memories']:,}", f"{each['sessions']:,}"
        yield Row(Collection=each["collection"], Memories=memories, Sessions=sessions)
    if not found:
        yield "No collections."


@call()
def stats(found: results.Stats) -> Page:
    """Show the size, model and counts of the whole store."""
    kinds = ", ".join(counted(number, kind) for kind, number in found["by_type"].items())
    model = found["model"]
    yield {
        "Store": found["db"],
        "Size": Words(size(found["size_bytes"]), note=f"format {found['format_version']}"),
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
