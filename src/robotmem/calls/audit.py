"""`audit`."""

from robotmem.calls.episodes import Episode, Episodes
from robotmem.calls.runtime import Runtime
from robotmem.core import inputs, results
from robotmem.search import auditing


def audit(runtime: Runtime, asked: inputs.Auditing, with_scores: bool = False) -> results.Table:
    """`with_scores` adds `scores`: the monitor's at each step, or None among too few episodes."""
    episodes = Episodes(asked, asked.path, is_strict=False)
    episodes.refresh(runtime)
    found = [auditing.Audited(e.id, e.memory.version.content, e.observations) for e in episodes.all]
    pairs = list(zip(episodes.all, found, strict=True))
    for columns in {episode.columns for episode in episodes.all}:
        auditing.audit([each for episode, each in pairs if episode.columns == columns])
    rows = [
        {"id": each.id, "session_id": episode.memory.session_id, "flags": each.flags}
        | {"starts": episode.first + each.start, "stops": episode.first + each.stop}
        | {"path": episode.columns[0].name, "severity": max(each.severities.values())}
        | {"reason": _reason(each, episode) if each.flags else None}
        | {"steps": len(each.rows), **each.measures}
        | ({"scores": each.scores} if with_scores else {})
        for episode, each in pairs
    ]
    report = results.Table({name: [row[name] for row in rows] for name in rows[0]})
    report.unknown_paths = []
    return report


def _reason(found: auditing.Audited, episode: Episode) -> str:
    measures, steps, odd = found.measures, len(found.rows), "Does not end as the others do."
    if measures["missing_steps"]:
        odd = f"Lacks numbers in {measures['missing_steps']} of {steps} steps."
    elif found.strangest:
        step, column = found.strangest
        odd = f"Least familiar at step {episode.first + step}, in {episode.names[column]}."
    reasons = {
        "idle": f"Still for {measures['idle_steps']} of {steps} steps.",
        "truncated": f"Ends early, after {steps} steps.",
        "jerky": f"Has {measures['jerk'] or 0:.1f} times the usual jerk.",
        "duplicate": f"Repeats memory {measures['duplicate_of']}.",
        "outlier": odd,
    }
    return " ".join(reasons[flag] for flag in found.flags)
