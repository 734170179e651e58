"""One session as two stores have it."""

from dataclasses import replace

from robotmem.core.clocks import seniority
from robotmem.core.documents import canonical, dumps
from robotmem.core.records import Ending, Session


def joined_session(ours: Session, theirs: Session) -> Session:
    """The first ending counts, and the last relabelling of each of the context and the score."""
    sides = ours, theirs
    labelled = max(
        sides, key=lambda s: (s.context_stamp, any(s.context_stamp) and dumps(s.context))
    )
    joined = replace(ours, context=labelled.context, context_stamp=labelled.context_stamp)
    endings = [(side.score_stamp, side.ending) for side in sides if side.ending]
    if not endings:
        return joined
    first = min((ending for _, ending in endings), key=_rank)
    stamp, scored = max(endings, key=lambda pair: (pair[0], pair[1].outcome_score or 0))
    score = (scored if any(stamp) else first).outcome_score
    return replace(joined, ending=replace(first, outcome_score=score), score_stamp=stamp)


def _rank(ending: Ending) -> tuple[object, ...]:
    held = [ending.decay_rate, ending.rate_set_at, ending.result]
    return seniority(ending.at), canonical(held), canonical(ending.outcome_score)
