"""Commands that record, recall and correct, each with the page that shows its result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from robotmem.cli.invocation import Invocation, call, command
from robotmem.cli.output import Page, Row, Words, counted, local_time
from robotmem.cli.reading import brief_context, brief_text, changed, id_of, kind_of, outcome

if TYPE_CHECKING:
    from robotmem.core import results

_MODES = {"hybrid": ", by meaning and keywords", "bm25_only": ", by keywords only", "list": ""}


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
    return changed(result)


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
        "Outcome": outcome(result["outcome_score"]),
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
    old_outcome, old = outcome(result["old_outcome_score"]), brief_context(result["old_context"])
    yield f"Updated session {result['session_id']}."
    yield {
        "Outcome": Words(outcome(result["outcome_score"]), note=f"was {old_outcome}"),
        "Context": Words(brief_context(result["context"]), note=f"was {old}"),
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
        text = Words(marks + brief_text(memory), note=brief_context(memory["context"]))
        yield Row(row, Conf=f"{memory['confidence']:.2f}", Kind=kind_of(memory), Memory=text)


def _labels(inferred: results.Inferred) -> str:
    tags = f"; tags {', '.join(inferred['tags'])}" if inferred["tags"] else ""
    category = f"{inferred['category']}; " if inferred["category"] else ""
    return f"{category}confidence {inferred['confidence']:.2f}{tags}"
