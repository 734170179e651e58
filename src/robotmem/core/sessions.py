"""A session's labels and its outcome: how they change, and how those of two stores join."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from robotmem.core.documents import Document, canonical, dumps, parse_document
from robotmem.core.records import Ending, Session
from robotmem.core.times import Stamp, restamped, seniority
from robotmem.core.values import leaves

# A score from this on is a success.
PASS_MARK = 0.5
# Where a context says whether its episode succeeded. The integrations and imports write the first.
EPISODE_FLAG = "trajectory.success"
FLAGS = (EPISODE_FLAG, "task.success", "success", "is_success")


def has_succeeded(session: Session) -> bool | None:
    score = session.ending.outcome_score if session.ending else None
    return None if score is None else score >= PASS_MARK


def flags_in(context: Document) -> dict[str, bool | None]:
    """By path. None is a flag that waits for its value."""
    found = ((path, flag) for path, flag in leaves(context) if path in FLAGS)
    return {path: None if f is None else bool(f) for path, f in found if f in (None, 0, 1)}


def with_flags(context: Document, flags: Mapping[str, bool | None], prefix: str = "") -> Document:
    """A flag that was written as a number stays one, so that the same filters find it."""
    changed = dict(context)
    for key, old in context.items():
        if isinstance(old, dict):
            changed[key] = with_flags(old, flags, f"{prefix}{key}.")
        elif prefix + key in flags:
            new = flags[prefix + key]
            changed[key] = new if None in (old, new) else type(old)(new)
    return changed


def with_context(session: Session, context: Document, now: int) -> Session:
    latest = max([session.context_stamp, *dict(session.label_stamps).values()])
    return replace(session, context=context, context_stamp=restamped(latest, now), label_stamps=())


def with_labels(session: Session, labels: Document, now: int) -> Session:
    stamps = dict(session.label_stamps)
    stamps |= {key: restamped(_stamp_of(session, key), now) for key in labels}
    context = parse_document(_patched(session.context, labels), "the context with these labels")
    return replace(session, context=context, label_stamps=tuple(sorted(stamps.items())))


def with_score(session: Session, ending: Ending, score: float | None, now: int) -> Session:
    """The flags in its own context follow."""
    ending, stamp = replace(ending, outcome_score=score), restamped(session.score_stamp, now)
    session = replace(session, ending=ending, score_stamp=stamp)
    flags = dict.fromkeys(flags_in(session.context), has_succeeded(session))
    keys = [key for key, value in session.context.items() if flags_in({key: value})]
    stamped = with_labels(session, dict.fromkeys(keys), now)
    return replace(stamped, context=with_flags(session.context, flags))


def joined(ours: Session, theirs: Session) -> Session:
    """The first ending counts, and the last change of the score and of each key of the context."""
    sides = ours, theirs
    base = max(sides, key=lambda s: (s.context_stamp, any(s.context_stamp) and dumps(s.context)))
    context, stamps = dict(base.context), []
    for key in sorted(dict(ours.label_stamps + theirs.label_stamps)):
        last = max(sides, key=lambda s: (_stamp_of(s, key), dumps(s.context.get(key))))
        if _stamp_of(last, key) > base.context_stamp:
            stamps.append((key, _stamp_of(last, key)))
            context.pop(key, None)
            context |= {key: last.context[key]} if key in last.context else {}
    both = replace(ours, context=context, context_stamp=base.context_stamp)
    both = replace(both, label_stamps=tuple(stamps))
    endings = [(side.score_stamp, side.ending) for side in sides if side.ending]
    if not endings:
        return both
    first = min((ending for _, ending in endings), key=_rank)
    stamp, scored = max(endings, key=lambda pair: (pair[0], pair[1].outcome_score or 0))
    score = (scored if any(stamp) else first).outcome_score
    return replace(both, ending=replace(first, outcome_score=score), score_stamp=stamp)


def _rank(ending: Ending) -> tuple[object, ...]:
    held = [ending.decay_rate, ending.rate_set_at, ending.result]
    return seniority(ending.at), canonical(held), canonical(ending.outcome_score)


def _stamp_of(session: Session, key: str) -> Stamp:
    return dict(session.label_stamps).get(key, session.context_stamp)


def _patched(old: Any, patch: Any) -> Any:
    """A JSON merge patch (RFC 7396): objects merge, null removes, and anything else replaces."""
    if not isinstance(patch, dict):
        return patch
    old = old if isinstance(old, dict) else {}
    merged = old | {key: _patched(old.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in merged.items() if patch.get(key, True) is not None}
