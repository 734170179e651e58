"""`audit`."""

from collections import defaultdict
from typing import Any

from robotmem.calls.episodes import Episodes
from robotmem.calls.runtime import Runtime
from robotmem.core import inputs, results
from robotmem.search import auditing

_REASONS = {
    "idle": "Still for {idle_steps:,} of {steps:,} steps.",
    "truncated": "Ends early, after {steps:,} steps.",
    "jerky": "Has {jerk:.1f} times the usual jerk.",
    "duplicate": "Repeats memory {duplicate_of}.",
    "outlier": "Goes unlike the others.",
}


def audit(runtime: Runtime, asked: inputs.Auditing, with_scores: bool = False) -> results.Table:
    """`with_scores` adds `scores`: the monitor's at each step, or None among too few episodes."""
    episodes = Episodes(asked, asked.path, is_strict=False)
    episodes.refresh(runtime)
    found = [auditing.Audited(e.id, e.memory.version.content, e.observations) for e in episodes.all]
    robots = defaultdict(list)
    for episode, each in zip(episodes.all, found, strict=True):
        if len(each.rows):
            robots[episode.columns].append(each)
        else:
            each.severities["truncated"] = 10.0
    for alike in robots.values():
        auditing.audit(alike)
    rows = []
    for episode, each in zip(episodes.all, found, strict=True):
        row: dict[str, Any] = {"id": each.id, "session_id": episode.memory.session_id}
        row |= {"flags": each.flags, "starts": episode.first + each.start}
        row |= {"stops": episode.first + each.stop, "path": episode.columns[0].name}
        row |= {"severity": max(each.severities.values()), "reason": None}
        row |= {"steps": len(episode.observations), **each.measures}
        reasons = [_REASONS[flag] for flag in each.flags]
        if "outlier" in each.flags and row["missing_steps"]:
            reasons.append("Lacks numbers in {missing_steps:,} of {steps:,} steps.")
        row["reason"] = " ".join(reasons).format_map(row) or None
        rows.append(row | {"scores": each.scores} if with_scores else row)
    report = results.Table({name: [row[name] for row in rows] for name in rows[0]})
    report.unknown_paths = []
    return report
