"""`audit`."""

from collections import defaultdict
from typing import Any

from robotmem.calls.episodes import Episodes
from robotmem.calls.runtime import Runtime
from robotmem.core import inputs, results
from robotmem.search import auditing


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
    for place, (episode, each) in enumerate(zip(episodes.all, found, strict=True)):
        row: dict[str, Any] = {"id": each.id, "session_id": episode.memory.session_id}
        row |= {"flags": each.flags, "starts": episode.first + each.start}
        row |= {"stops": episode.first + each.stop, "path": episode.columns[0].name}
        row |= {"severity": max(each.severities.values()), "reason": None}
        row |= {"steps": len(episode.observations), **each.measures}
        row["reason"] = _reason(each, episode.first, episodes.names(place)) if each.flags else None
        rows.append(row | {"scores": each.scores} if with_scores else row)
    report = results.Table({name: [row[name] for row in rows] for name in rows[0]})
    report.unknown_paths = []
    return report


def _reason(found: auditing.Audited, first: int, names: list[str]) -> str:
    measures, steps, odd = found.measures, len(found.rows), "Does not end as the others do."
    if measures["missing_steps"]:
        odd = f"Lacks numbers in {measures['missing_steps']} of {steps} steps."
    elif found.strangest:
        odd = (
            f"Least familiar at step {first + found.strangest[0]}, in {names[found.strangest[1]]}."
        )
    reasons = {
        "idle": f"Still for {measures['idle_steps']} of {steps} steps.",
        "truncated": f"Ends early, after {steps} steps.",
        "jerky": f"Has {measures['jerk'] or 0:.1f} times the usual jerk.",
        "duplicate": f"Repeats memory {measures['duplicate_of']}.",
        "outlier": odd,
    }
    return " ".join(reasons[flag] for flag in found.flags)
