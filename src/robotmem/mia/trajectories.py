"""The best trajectory for each thing that is asked."""

import uuid
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import chain, takewhile
from typing import Any, Literal, TypedDict

from robotmem.core.documents import refusal
from robotmem.core.errors import ValidationError
from robotmem.embedding import EmbedderChoice, choose_embedder
from robotmem.mia import inputs, lines
from robotmem.mia.feedback import FeedbackLog, Outcomes, Report, Standing
from robotmem.mia.lines import LinesFile, Record
from robotmem.mia.questions import Cache, QuestionReader
from robotmem.mia.records import Shelf, Trajectory
from robotmem.mia.similarity import NO_MATCH, Candidate, Candidates, Vectors

DEFAULT_FILE = "./memory/memory.jsonl"
DEFAULT_THRESHOLD = 0.90
MAX_FAILURES = 3

Action = Literal["stored", "replaced", "discarded"]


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
    action: Action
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
        path: inputs.PathArgument = None,
        *,
        threshold: float | None = None,
        features: Mapping[str, str] | None = None,
        embedder: EmbedderChoice = "default",
        preload: bool = True,
        feedback: FeedbackLog | None = None,
    ) -> None:
        self.path = inputs.file_path(path, "MIA_MEMORY_FILE", DEFAULT_FILE)
        self.archive_path, reports = (
            self.path.parent / f"{self.path.stem}.{part}{self.path.suffix}"
            for part in ("archive", "reports")
        )
        self.threshold = _threshold(threshold)
        if not isinstance(feedback, FeedbackLog | None):
            raise refusal(("feedback",), "a FeedbackLog", feedback)
        self.feedback = feedback or FeedbackLog()
        self._file = LinesFile(self.path, Trajectory.parse)
        self._archive = LinesFile(self.archive_path, Trajectory.parse, like=self.path)
        self._reports = LinesFile(reports, Report.parse, like=self.path)
        cache, model = Cache(self.path), choose_embedder(embedder)
        self._reader, self._archive_reader = (
            QuestionReader({} if features is None else features, cache) for _ in range(2)
        )
        self._vectors = None if model is None else Vectors(model, cache)
        self._preload = preload
        self._candidates: Candidates | None = None
        self._outcomes: Outcomes | None = None

    def __repr__(self) -> str:
        return f"TrajectoryMemory({str(self.path)!r}, threshold={self.threshold})"

    def search(self, question: str, k: int = 1) -> SearchResult:
        """Up to `k` `references` for `question`, best first, and the `failures` to learn from.

        `record` is the first reference. `nearest` is the most similar trajectory, `found` or not.
        """
        if not inputs.count("k", k):
            raise refusal(("k",), "a whole number, 1 or more", k)
        nearest, matches = self._matches(inputs.question(question))
        references: dict[str, tuple[Candidate, Trajectory]] = {}
        failures: dict[str, tuple[Trajectory, str]] = {}
        outcomes = None
        for candidate in matches:
            outcomes = outcomes or self._judged()
            holder, family = candidate.trajectory, candidate.question.family
            champion = outcomes.champion(holder, family) or holder
            if outcomes.fault(champion) is None:
                references.setdefault(champion.id, (candidate, champion))
            rivals = (rival for standing, rival in outcomes.reserves(family) if not standing.usable)
            for rival in chain([holder], rivals) if len(failures) < MAX_FAILURES else ():
                if len(failures) < MAX_FAILURES and (fault := outcomes.fault(rival)):
                    failures[rival.id] = rival, fault
            if len(references) == k:
                break
        best, record = next(iter(references.values()), (nearest, None))
        match = best.match if best else NO_MATCH
        # A run that was stored as a failure says so itself, so its structure counts as known.
        if best and not record and failures and not best.trajectory.efficiency.success:
            record = best.trajectory
        shown = record or (best and best.trajectory)
        return {
            "found": record is not None,
            "similarity": match.similarity,
            "structure_similarity": match.structure,
            "template_similarity": match.template,
            "semantic_similarity": match.meaning,
            "record": record.record if record else None,
            "nearest": shown.record if shown else None,
            "references": [
                {**reference.record, "similarity": candidate.match.similarity}
                for candidate, reference in references.values()
            ],
            "failures": [{**failed.record, "fault": fault} for failed, fault in failures.values()],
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
        if self._vectors is not None:
            self._vectors.prepare([asked.template.text])
        self._matches(new.question)
        self._judged().reserves(asked.family)
        with self._file.locked():
            outcomes = self._judged()
            if new.id in outcomes.live.by_id or new.id in outcomes.archive.by_id:
                new = _trajectory_of({**new.record, "id": None})
            nearest, matches = self._matches(new.question)
            rival = None
            if outcomes.live.of_family(asked.family) or outcomes.live.of_spelling(asked.spelling):
                rival = next((match for match in matches if match.question.rivals(asked)), None)
            if rival is None:
                self._file.replace([*outcomes.live.contents.lines, new.line])
                return _outcome(new, nearest, None, None)
            old = outcomes.champion(rival.trajectory, rival.question.family) or rival.trajectory
            standings = outcomes.standing(new), outcomes.standing(old)
            if standings[0] <= standings[1]:
                self._archive.append(new.line)
            self._seat(new if standings[0] > standings[1] else old, rival.trajectory)
            return _outcome(new, rival, old, standings)

    def report(self, id: str, success: bool, question: str | None = None) -> Change:
        """Record how a reuse of the trajectory `id` went.

        One that keeps failing is no longer `offered`, and the best archived rival is `restored`.
        Give the `question` that it was reused for, and later feedback on that counts too.
        """
        report = {"timestamp": lines.now(), "id": str(id), "success": success, "question": question}
        line = lines.dumps(report)
        Report.parse(line)
        self._known(id)
        with self._file.locked():
            trajectory = self._known(id)
            self._reports.append(line)
            outcomes, restored = self._judged(), None
            if trajectory.id in outcomes.live.by_id:
                champion = outcomes.champion(trajectory, self._family(trajectory)) or trajectory
                self._seat(champion, trajectory)
                restored = None if champion is trajectory else champion.id
            offered = outcomes.fault(trajectory) is None
            return {"id": trajectory.id, "offered": offered, "restored": restored}

    def forget(self, id: str) -> Change:
        """Remove the trajectory `id`, also from the archive. Its best rival there is `restored`."""
        self._known(id)
        with self._file.locked():
            trajectory, outcomes = self._known(id), self._judged()
            family = self._family(trajectory)
            alone = {t.id for t in outcomes.live.of_family(family)} == {trajectory.id}
            heir = outcomes.champion(None, family) if alone else None
            for mark in outcomes.marks_of_forgetting(trajectory):
                self._reports.append(mark)
            # The memory comes last: after a kill in between, the id is still there to forget.
            for file in (self._reports, self._archive, self._file):
                kept = file.without(lambda parsed: parsed.id == trajectory.id)
                if kept != file.contents().lines:
                    file.replace([*kept, heir.line] if heir and file is self._file else kept)
            self._reader.forget(trajectory.question)
            return {"id": trajectory.id, "offered": False, "restored": heir.id if heir else None}

    def list(self, n: int = 10) -> Listing:
        """The last `n` trajectories stored, oldest first."""
        n, trajectories = inputs.count("n", n), self._live().shelf.trajectories
        last = trajectories[max(len(trajectories) - n, 0) :]
        memories = [{**t.record, "efficiency_score": t.efficiency.score} for t in last]
        return {"memories": memories, "count": len(memories), "total": len(trajectories)}

    def _matches(self, question: str) -> tuple[Candidate | None, Iterator[Candidate]]:
        """The nearest trajectory, and those that reach the threshold, best first."""
        ranked = self._live().ranked(self._reader.asked(question), self.threshold)
        nearest = next(ranked, None)
        candidates = chain([nearest] if nearest else [], ranked)
        return nearest, takewhile(lambda c: c.match.similarity >= self.threshold, candidates)

    def _seat(self, winner: Trajectory, holder: Trajectory) -> None:
        if winner is holder:
            return
        # The archive comes first: a kill between the two leaves a spare copy, not a gap.
        if holder.line not in self._archive.contents().lines:
            self._archive.append(holder.line)
        self._file.replace([*self._file.without(lambda t: t.line == holder.line), winner.line])

    def _known(self, id: str) -> Trajectory:
        outcomes = self._judged()
        if trajectory := outcomes.live.by_id.get(str(id)) or outcomes.archive.by_id.get(str(id)):
            return trajectory
        raise ValidationError(
            f"id: no trajectory in {self.path} or its archive has the id {id!r:.80}. "
            "Take it from a result of search, store or list."
        )

    def _family(self, trajectory: Trajectory) -> Hashable:
        return self._reader.asked(trajectory.question).family

    def _live(self) -> Candidates:
        candidates, contents = self._candidates, self._file.contents()
        if candidates is None or candidates.shelf.contents is not contents:
            shelf = Shelf(contents, self._reader)
            candidates = self._candidates = Candidates(shelf, self._vectors, self._preload)
        return candidates

    def _judged(self) -> Outcomes:
        outcomes, live, archived = self._outcomes, self._live().shelf, self._archive.contents()
        same = outcomes is not None and outcomes.archive.contents is archived
        archive = outcomes.archive if outcomes and same else Shelf(archived, self._archive_reader)
        sources = live, archive, self._reports.contents(), self.feedback.verdicts()
        if outcomes is None or outcomes.sources != sources:
            outcomes = self._outcomes = Outcomes(*sources)
        return outcomes


def _trajectory_of(record: Mapping[str, Any] | str) -> Trajectory:
    if isinstance(record, str):
        record = lines.loads(inputs.text("record", record, lines.MAX_LINE))
    if not isinstance(record, Mapping):
        raise refusal(("record",), "a dict with a question and a plan", record)
    name = uuid.uuid4().hex[:12] if record.get("id") is None else record["id"]
    added = {"id": name, "timestamp": record.get("timestamp") or lines.now()}
    return Trajectory.parse(lines.dumps({**record, **added}))


def _outcome(
    new: Trajectory,
    compared: Candidate | None,
    old: Trajectory | None,
    standings: Sequence[Standing] | None,
) -> StoreResult:
    action: Action = "stored"
    reason = "No stored question asks the same."
    if standings is not None:
        ours, theirs = standings
        action = "replaced" if ours > theirs else "discarded"
        if ours.usable != theirs.usable:
            reason = "A success outranks a failure."
        elif ours.verified != theirs.verified:
            reason = "A run that was called good or verified outranks one that was not."
        else:
            more = "more" if action == "replaced" else "no more"
            reason = f"It is {more} efficient than the trajectory stored for this structure."
    return {
        "id": new.id,
        "action": action,
        "reason": reason,
        "similarity": compared.match.similarity if compared else 0.0,
        "old_score": None if old is None else old.efficiency.score,
        "new_score": new.efficiency.score,
    }


def _threshold(argument: float | None) -> float:
    name = "MIA_SIMILARITY_THRESHOLD" if argument is None else "threshold"
    value = (inputs.variable(name) or DEFAULT_THRESHOLD) if argument is None else argument
    try:
        if 0 <= float(value) <= 1:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise refusal((name,), "a number from 0 to 1, such as 0.9", value)
