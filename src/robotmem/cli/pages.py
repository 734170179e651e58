"""How results read in a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from robotmem.cli.output import Cell, Page, Rows, Words, clipped, counted, local_time, paths, size

if TYPE_CHECKING:
    from robotmem.core import results

_TO_THE_SECOND = "%Y-%m-%d %H:%M:%S"
_MODES = {"hybrid": ", by meaning and keywords", "bm25_only": ", by keywords only", "list": ""}


def started(result: results.SessionStarted) -> Page:
    yield result["session_id"]


def saved(result: results.PerceptionSaved) -> Page:
    yield f"Saved {result['perception_type']} memory {result['memory_id']}."


def restored(result: results.Restored) -> Page:
    yield f"Restored memory {result['memory_id']}."


def learned(result: results.Learned) -> Page:
    if result["status"] == "duplicate":
        yield f"Memory {result['memory_id']} says this already. It was seen once more."
    elif result["status"] == "updated":
        yield Words(
            f"Updated memory {result['memory_id']}.", note=f"It was: {result['old_content']}"
        )
    elif result["status"] == "outdated":
        yield f"Memory {result['memory_id']} has a later value. This one is in its history."
    else:
        yield Words(f"Learned memory {result['memory_id']}.", note=_labels(result["auto_inferred"]))
    if earlier := result["may_replace"]:
        which = "memory" if len(earlier) == 1 else "memories"
        yield Words(f"It may replace {which} {', '.join(map(str, earlier))}.", "yellow")
    if result["similar"]:
        rows: list[dict[str, Cell]] = [
            {
                "ID": Words(str(each["id"]), "cyan"),
                "Seen": local_time(each["last_seen"]),
                "Similar memory": clipped(each["content"], 500),
            }
            for each in result["similar"]
        ]
        yield Rows(rows, "Similar memory")
        command = f"robotmem update {result['memory_id']} TEXT --replaces ID"
        yield Words(f"If it makes one of these untrue, run `{command}`.", "dim")


def updated(result: results.Updated) -> Page:
    yield Words(f"Updated memory {result['memory_id']}.", note=_labels(result["auto_inferred"]))
    yield {"Was": result["old_content"], "Now": result["new_content"]}


def relabelled(result: results.SessionUpdated) -> Page:
    yield f"Updated session {result['session_id']}."
    yield {
        "Outcome": Words(
            _outcome(result["outcome_score"]), note=f"was {_outcome(result['old_outcome_score'])}"
        ),
        "Context": Words(
            _context(result["context"]), note=f"was {_context(result['old_context'])}"
        ),
    }


def recalled(result: results.Recalled) -> Page:
    if not result["memories"]:
        yield "No memories match."
        if unknown := result.get("unknown_paths"):
            yield Words(f"No memory has {', '.join(unknown)}. Is it misspelt?", "yellow")
        return
    yield _ranking(result["memories"], is_list=result["mode"] == "list")
    yield Words(counted(result["total"], "memory") + _MODES[result["mode"]], "dim")


def ended(result: results.SessionEnded) -> Page:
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
        yield ""
        yield "Related memories from other sessions:"
        yield _ranking(result["related_memories"], is_list=False)


def whole(memory: results.WholeMemory) -> Page:
    confidence = f"{memory['confidence']:.2f}"
    original = f"{memory['original_confidence']:.2f}"
    fields: dict[str, Cell] = {
        "Memory": Words(str(memory["id"]), "cyan", memory["uuid"]),
        "Text": memory["content"],
        "Kind": f"{memory['type']}, {_kind(memory)}",
        "Status": _status(memory),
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


def history(entries: list[results.HistoryEntry]) -> Page:
    def version(entry: results.HistoryEntry) -> Cell:
        if entry["action"] == "forgotten":
            return Words(f"Reason: {entry['reason']}", "red")
        if entry["action"] == "merged":
            return Words(f"Into memory {entry['merged_into']}", "yellow")
        return Words(entry["content"], note=" ".join(paths(entry["context"], whole=True)))

    rows: list[dict[str, Cell]] = [
        {
            "When": local_time(entry["at"], _TO_THE_SECOND),
            "Change": entry["action"],
            "Memory": version(entry),
        }
        for entry in entries
    ]
    yield Rows(rows, "Memory")


def changes(result: Any) -> Page:
    rows: list[dict[str, Cell]] = [
        {
            "ID": Words(str(each["id"]), "cyan"),
            "When": local_time(each["at"], _TO_THE_SECOND),
            "Change": each["kind"],
            "Before": each["before_text"] or "",
            "After": Words(each["after_text"], note=_context(each["after"])),
        }
        for each in result["changes"]
    ]
    yield Rows(rows, "After") if rows else "No changes."
    for key, note in (("unconfirmed", "Look again to confirm"), ("unknown_paths", "No memory has")):
        if names := result.get(key):
            yield Words(f"{note}: {', '.join(names)}.", "yellow")


def forgotten(memories: list[results.MemoryView]) -> Page:
    rows: list[dict[str, Cell]] = [
        {
            "ID": _id(memory),
            "Kind": _kind(memory),
            "Memory": Words(_text(memory), note=f"Reason: {clipped(memory['reason'] or '', 300)}"),
        }
        for memory in memories
    ]
    yield Rows(rows, "Memory") if rows else "No forgotten memories."


def doomed(memories: Iterable[results.MemoryView]) -> Page:
    yield Rows(
        [{"ID": _id(m), "Collection": m["collection"], "Memory": _text(m)} for m in memories],
        "Memory",
    )


def sessions(found: list[results.SessionView]) -> Page:
    rows: list[dict[str, Cell]] = [
        {
            "Started": local_time(session["started_at"]),
            "Outcome": "open"
            if session["status"] == "open"
            else _outcome(session["outcome_score"]),
            "Memories": f"{session['memory_count']:,}",
            "Session": Words(session["session_id"], "cyan", _context(session["context"])),
        }
        for session in found
    ]
    yield Rows(rows, "Session") if rows else "No sessions."


def collections(found: list[results.CollectionView]) -> Page:
    rows: list[dict[str, Cell]] = [
        {
            "Collection": each["collection"],
            "Memories": f"{each['memories']:,}",
            "Sessions": f"{each['sessions']:,}",
        }
        for each in found
    ]
    yield Rows(rows, "Collection") if rows else "No collections."


def stats(found: results.Stats) -> Page:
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


def _ranking(memories: Sequence[results.RecalledMemory], is_list: bool) -> Rows:
    def row(memory: results.RecalledMemory) -> dict[str, Cell]:
        if "_spatial_distance" in memory:
            order = {"Distance": f"{memory['_spatial_distance']:.4g}"}
        else:
            order = {} if is_list else {"Score": f"{memory['_rrf_score']:.2f}"}
        seen = memory.get("_seen_at", memory["last_seen"])
        order["Seen"] = local_time(seen) if is_list else local_time(seen, "%Y-%m-%d")
        later = f"(later than {memory['_later_than']}) " if "_later_than" in memory else ""
        merged = f"(merged into {memory['merged_into']}) " * (memory["status"] == "merged")
        newer = f"(outdated by {memory['_newer_id']}) " if "_newer_id" in memory else ""
        return {
            "ID": _id(memory),
            **order,
            "Conf": f"{memory['confidence']:.2f}",
            "Kind": _kind(memory),
            "Memory": Words(
                merged + newer + later + _text(memory), note=_context(memory["context"])
            ),
        }

    return Rows([row(memory) for memory in memories], "Memory")


def _id(memory: results.MemoryView) -> Words:
    return Words(str(memory["id"]), "cyan")


def _kind(memory: results.MemoryView) -> str:
    return memory["perception_type"] or memory["category"] or ""


def _text(memory: results.MemoryView) -> str:
    return clipped(memory["content"], 500)


def _context(context: dict[str, Any]) -> str:
    return clipped(" ".join(paths(context)), 160)


def _labels(inferred: results.Inferred) -> str:
    tags = ", ".join(inferred["tags"])
    parts = (
        inferred["category"],
        f"confidence {inferred['confidence']:.2f}",
        tags and f"tags {tags}",
    )
    return "; ".join(filter(None, parts))


def _status(memory: results.MemoryView) -> Cell:
    if memory["status"] == "forgotten":
        return Words(f"forgotten: {memory['reason']}", "red")
    if memory["status"] == "merged":
        return Words(f"merged into {memory['merged_into']}", "yellow")
    return memory["status"]


def _outcome(score: float | None) -> str:
    return "none" if score is None else f"{score:.2f}"
