"""Commands that look inside a store, and how every page shows the parts of a memory."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from robotmem.cli.invocation import call
from robotmem.cli.output import Cell, Page, Row, Words, clipped, counted, local_time, paths, size

if TYPE_CHECKING:
    from robotmem.core import results

_TO_THE_SECOND = "%Y-%m-%d %H:%M:%S"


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
        "Kind": f"{memory['type']}, {kind_of(memory)}",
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
    return changed(result)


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
            Outcome="open" if session["status"] == "open" else outcome(session["outcome_score"]),
            Memories=f"{session['memory_count']:,}",
            Session=Words(session["session_id"], "cyan", brief_context(session["context"])),
        )
    if not found:
        yield "No sessions."


@call()
def forgotten(found: list[results.MemoryView]) -> Page:
    """List forgotten memories with their reasons."""
    for memory in found:
        text = Words(brief_text(memory), note=f"Reason: {clipped(memory['reason'] or '', 300)}")
        yield Row(ID=id_of(memory), Kind=kind_of(memory), Memory=text)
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


def changed(result: Mapping[str, Any]) -> Page:
    for each in result["changes"]:
        yield Row(
            ID=id_of(each),
            When=local_time(each["at"], _TO_THE_SECOND),
            Change=each["kind"],
            Before=each["before_text"] or "",
            After=Words(each["after_text"], note=brief_context(each["after"])),
        )
    if not result["changes"]:
        yield "No changes."
    for key, note in (("unconfirmed", "Look again to confirm"), ("unknown_paths", "No memory has")):
        if names := result.get(key):
            yield Words(f"{note}: {', '.join(names)}.", "yellow")


def id_of(memory: Mapping[str, Any]) -> Words:
    return Words(str(memory["id"]), "cyan")


def kind_of(memory: results.MemoryView) -> str:
    return memory["perception_type"] or memory["category"] or ""


def brief_text(memory: Mapping[str, Any]) -> str:
    return clipped(memory["content"], 500)


def brief_context(context: dict[str, Any]) -> str:
    return clipped(" ".join(paths(context)), 160)


def outcome(score: float | None) -> str:
    return "none" if score is None else f"{score:.2f}"
