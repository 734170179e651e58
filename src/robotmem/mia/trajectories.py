"""The best trajectory for each thing that is asked."""

import inspect
import uuid
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import chain, takewhile
from typing import Any, Literal, TypedDict

from robotmem.core.documents import refusal
from robotmem.core.errors import ValidationError
from robotmem.embedding import EmbedderChoice, choose_embedder
from robotmem.mia import lines, similarity
from robotmem.mia.feedback import FeedbackLog, Outcomes, Report, Shelf, Trajectory
from robotmem.mia.lines import LinesFile, Record
from robotmem.mia.similarity import DEFAULT_THRESHOLD, Index, Match, Vectors, is_same_request
from robotmem.mia.structure import Cache, Question, QuestionReader

MAX_FAILURES = 3

Accept = Callable[[Record], object]

_NO_MATCH = Match(0, 0.0, [0.0, 0.0, 0.0], same_request=False)
# One for each of the first parts of a `Standing`.
_REASONS = (
    "A success outranks a failure.",
    "A plan that keeps failing for other requests gives way.",
    "A run that was called good or verified outranks one that was not.",
)


class SearchResult(TypedDict):
    found: bool
    similarity: float
    structure_similarity: float
    template_similarity: float
    semantic_similarity: float
    record: Record | None
    nearest: Record | None
    references: list[Record]
    failures: list[Record]


class StoreResult(TypedDict):
    id: str
    action: Literal["stored", "replaced", "discarded"]
    reason: str
    similarity: float
    old_score: float | None
    new_score: float


class Listing(TypedDict):
    memories: list[Record]
    count: int
    total: int


class Change(TypedDict):
    id: str
    offered: bool
    restored: str | None


class TrajectoryMemory:
    """Trajectories in a JSON Lines file, which any number of threads and processes may share.

    `path` is the file, else `$MIA_MEMORY_FILE`, else ./memory/memory.jsonl. Questions match from a
    similarity of `threshold`, else `$MIA_SIMILARITY_THRESHOLD`, else 0.9. `features` adds names and
    regular expressions to `FEATURES`. `embedder` is a model as `RobotMemory` takes it, or `None`
    for keywords only. With `preload`, a search embeds every template that the cache lacks, so that
    later searches are quick. Without it, only those that can still win, which suits one search.
    `feedback` is the log whose verdicts count, else `FeedbackLog()`.
    """

    def __init__(
        self,
        path: lines.PathArgument = None,
        *,
        threshold: float | None = None,
        features: Mapping[str, str] | None = None,
        embedder: EmbedderChoice = "default",
        preload: bool = True,
        feedback: FeedbackLog | None = None,
    ) -> None:
        self.path = lines.file_path(path, "MIA_MEMORY_FILE", "./memory/memory.jsonl")
        self.archive_path = self.path.parent / f"{self.path.stem}.archive{self.path.suffix}"
        reports = self.path.parent / f"{self.path.stem}.reports{self.path.suffix}"
        self.threshold = _threshold(threshold)
        if not isinstance(feedback, FeedbackLog | None):
            raise refusal(("feedback",), "a FeedbackLog", feedback)
        self.feedback = feedback or FeedbackLog()
        self._file = LinesFile(self.path, Trajectory.parse)
        self._archive = LinesFile(self.archive_path, Trajectory.parse, like=self.path)
        self._reports = LinesFile(reports, Report.parse, like=self.path)
        self._cache, model = Cache(self.path), choose_embedder(embedder)
        self._reader = QuestionReader({} if features is None else features, self._cache)
        self._vectors = None if model is None else Vectors(model, self._cache)
        self._preload = preload
        self._outcomes: Outcomes | None = None
        self._index: tuple[Shelf, Index] | None = None

    def __repr__(self) -> str:
        return f"TrajectoryMemory({str(self.path)!r}, threshold={self.threshold})"

    def search(self, question: str, k: int = 1, *, accept: Accept | None = None) -> SearchResult:
        """Up to `k` `references` for `question`, best first, and the `failures` to learn from.

        `record` is the first reference. `nearest` is the most similar trajectory, `found` or not.
        `accept(record)` is asked about each match in turn, and vetoes it by returning false.
        """
        lines.count("k", k, least=1)
        if accept is not None and (not callable(accept) or inspect.iscoroutinefunction(accept)):
            raise refusal(("accept",), "a function of a record that is not async", accept)
        asked, outcomes = self._reader.asked(lines.question(question)), self._judged()
        is_same = self._same_as(asked)
        nearest, matches = self._matches(asked, outcomes)
        references: list[tuple[Match, Trajectory]] = []
        failures: list[Record] = []
        for match, trajectory in _in_turn(matches, outcomes):
            fault = outcomes.fault_for(trajectory, asked, is_same)
            if (fault and len(failures) == MAX_FAILURES) or (
                accept and not accept({**trajectory.record, "similarity": match.similarity})
            ):
                continue
            if fault:
                failures.append({**trajectory.record, "fault": fault})
            else:
                references.append((match, trajectory))
            if len(references) == k:
                break
        best, shown = references[0] if references else (nearest or _NO_MATCH, None)
        if nearest and shown is None:
            shown = outcomes.shelf.trajectories[best.place]
            if shown.id not in outcomes.shelf.live:
                shown = outcomes.family(self._family(shown))[0][1]
        return {
            "found": bool(references),
            "similarity": best.similarity,
            "structure_similarity": best.parts[0],
            "template_similarity": best.parts[1],
            "semantic_similarity": best.parts[2],
            "record": references[0][1].record if references else None,
            "nearest": shown.record if shown else None,
            "references": [{**t.record, "similarity": match.similarity} for match, t in references],
            "failures": failures,
        }

    def store(self, record: Mapping[str, Any] | str) -> StoreResult:
        """Keep a trajectory, unless one that asks the same about other entities is as good.

        `record` is a dict or its JSON, with `question`, `plan` and any other keys. `execution`,
        `steps`, `success` and `efficiency` tell how efficient it was, and `verified` that its
        result was checked. The loser goes to the archive. Once this returns, it is on disk.
        """
        new = _trajectory_of(record)
        asked = self._reader.asked(new.question)
        # Loading the model and filling the cache are slow, so they happen before others must wait.
        texts = [asked.text, asked.template.text]
        similarity.with_model(self._vectors, asked, lambda _, model: model and model.stored(texts))
        self._matches(asked, self._judged())
        with self._file.locked():
            outcomes = self._judged()
            shelf = outcomes.shelf
            if new.id in shelf.by_id:
                new = _trajectory_of({**new.record, "id": None})
            nearest, matches = self._matches(asked, outcomes)
            rivals = shelf.families.get(asked.family, []) + shelf.spellings.get(asked.spelling, [])
            seated = {at for at in rivals if shelf.trajectories[at].id in shelf.live}
            rival = next((match for match in matches if match.place in seated), None)
            result: StoreResult = {
                "id": new.id,
                "action": "stored",
                "reason": "No stored question asks the same.",
                "similarity": (rival or nearest or _NO_MATCH).similarity,
                "old_score": None,
                "new_score": new.efficiency.score,
            }
            if rival is None:
                self._file.replace([*self._file.contents().lines, new.line])
                return result
            holder = shelf.trajectories[rival.place]
            old = outcomes.heir(shelf.questions[rival.place].family, holder) or holder
            ours, theirs = outcomes.standing(new), outcomes.standing(old)
            if not (wins := ours > theirs):
                self._archive.append(new.line)
            self._seat(new if wins else old, holder)
        cost = f"It is {'' if wins else 'no '}more efficient than the one stored for its structure."
        reasons = (why for why, a, b in zip(_REASONS, ours, theirs, strict=False) if a != b)
        result["action"] = "replaced" if wins else "discarded"
        result["reason"], result["old_score"] = next(reasons, cost), old.efficiency.score
        return result

    def report(self, id: str, success: bool, question: str | None = None) -> Change:
        """Record how a reuse of the trajectory `id` went.

        A failure counts against it for the `question` that it was reused for, or for all if none
        is given. `offered` tells whether it still is, and `restored` which rival took its place.
        """
        report = {"timestamp": lines.now(), "id": str(id), "success": success, "question": question}
        Report.parse(line := lines.dumps(report))
        self._known(id)
        with self._file.locked():
            trajectory = self._known(id)
            self._reports.append(line)
            outcomes, heir = self._judged(), None
            if trajectory.id in outcomes.shelf.live:
                heir = outcomes.heir(self._family(trajectory), trajectory)
                self._seat(heir or trajectory, trajectory)
        fault = outcomes.fault(trajectory)
        if question is not None:
            asked = self._reader.asked(question)
            fault = outcomes.fault_for(trajectory, asked, self._same_as(asked))
        return {"id": trajectory.id, "offered": not fault, "restored": heir.id if heir else None}

    def forget(self, id: str) -> Change:
        """Remove the trajectory `id`, also from the archive. Its best rival there is `restored`."""
        self._known(id)
        with self._file.locked():
            trajectory, outcomes = self._known(id), self._judged()
            family = self._family(trajectory)
            seated = {t.id for standing, t in outcomes.family(family) if standing.live}
            heir = outcomes.heir(family, None) if seated == {trajectory.id} else None
            for mark in outcomes.marks_of_forgetting(trajectory):
                self._reports.append(mark)
            # The memory comes last: after a kill in between, the id is still there to forget.
            for file in (self._reports, self._archive, self._file):
                kept = file.without(lambda parsed: parsed.id == trajectory.id)
                if kept != file.contents().lines:
                    file.replace([*kept, heir.line] if heir and file is self._file else kept)
            self._cache.remove(trajectory.question)
            return {"id": trajectory.id, "offered": False, "restored": heir.id if heir else None}

    def list(self, n: int = 10) -> Listing:
        """The last `n` trajectories stored, oldest first."""
        n, trajectories = lines.count("n", n), [*self._file.contents().parsed.values()]
        last = trajectories[max(len(trajectories) - n, 0) :]
        memories = [{**t.record, "efficiency_score": t.efficiency.score} for t in last]
        return {"memories": memories, "count": len(memories), "total": len(trajectories)}

    def _matches(self, asked: Question, outcomes: Outcomes) -> tuple[Match | None, Iterator[Match]]:
        """The nearest trajectory, and those that reach the threshold, best first."""
        shelf, index = outcomes.shelf, self._index
        if not shelf.live:
            return None, iter(())
        if index is None or index[0] is not shelf:
            index = self._index = shelf, Index(shelf.questions, self._vectors, self._preload)
        ranked = index[1].ranked(asked, self.threshold, outcomes.tried_on(asked))
        nearest = next(ranked)
        is_match = nearest.similarity >= self.threshold
        return nearest, chain([nearest], ranked) if is_match else iter(())

    def _same_as(self, asked: Question) -> Callable[[str], bool]:
        return cache(lambda text: is_same_request(asked, self._reader.asked(text), self._vectors))

    def _seat(self, winner: Trajectory, holder: Trajectory) -> None:
        if winner is holder:
            return
        # The archive comes first: a kill between the two leaves a spare copy, not a gap.
        if holder.line not in self._archive.contents().lines:
            self._archive.append(holder.line)
        self._file.replace([*self._file.without(lambda t: t.line == holder.line), winner.line])

    def _known(self, id: str) -> Trajectory:
        if str(id) in (shelf := self._judged().shelf).by_id:
            return shelf.trajectories[shelf.by_id[str(id)]]
        raise ValidationError(
            f"id: no trajectory in {self.path} or its archive has the id {id!r:.80}. "
            "Take it from a result of search, store or list."
        )

    def _family(self, trajectory: Trajectory) -> Hashable:
        return self._reader.asked(trajectory.question).family

    def _judged(self) -> Outcomes:
        outcomes, files = self._outcomes, (self._file.contents(), self._archive.contents())
        same = outcomes is not None and outcomes.shelf.sources == files
        shelf = outcomes.shelf if outcomes and same else Shelf(*files, self._reader)
        sources = shelf, self._reports.contents(), self.feedback.verdicts()
        if outcomes is None or outcomes.sources != sources:
            outcomes = self._outcomes = Outcomes(*sources)
        return outcomes


def _in_turn(matches: Iterator[Match], outcomes: Outcomes) -> Iterator[tuple[Match, Trajectory]]:
    """Each match once, after the failures among its rivals, and after those that outrank it.

    No rival outranks a plan for the request that this plan was made for.
    """
    seen = set()
    for match in matches:
        trajectory = outcomes.shelf.trajectories[match.place]
        family = outcomes.family(outcomes.shelf.questions[match.place].family)
        ours = outcomes.standing(trajectory)
        failed = [*takewhile(lambda pair: not pair[0].usable, reversed(family))][::-1]
        better = [*takewhile(lambda pair: pair[0] > ours, () if match.same_request else family)]  # noqa: B023
        rivals = [rival for _, rival in failed + better]
        for each in [*rivals, trajectory] if ours.usable else [trajectory, *rivals]:
            if each.line not in seen:
                seen.add(each.line)
                yield match, each


def _trajectory_of(record: Mapping[str, Any] | str) -> Trajectory:
    if isinstance(record, str):
        record = lines.loads(lines.text("record", record, lines.MAX_LINE))
    if not isinstance(record, Mapping):
        raise refusal(("record",), "a dict with a question and a plan", record)
    name = uuid.uuid4().hex[:12] if record.get("id") is None else record["id"]
    added = {"id": name, "timestamp": record.get("timestamp") or lines.now()}
    return Trajectory.parse(lines.dumps({**record, **added}))


def _threshold(argument: float | None) -> float:
    name = "MIA_SIMILARITY_THRESHOLD" if argument is None else "threshold"
    value = (lines.variable(name) or DEFAULT_THRESHOLD) if argument is None else argument
    with suppress(TypeError, ValueError):
        if 0 <= float(value) <= 1:
            return float(value)
    raise refusal((name,), "a number from 0 to 1, such as 0.9", value)
