"""What came of each plan: what users said of its answer, and how its reuses went."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable
from datetime import datetime, timezone
from fractions import Fraction
from typing import NamedTuple, TypedDict

from robotmem.core.documents import refusal
from robotmem.core.wordlists import WordLists
from robotmem.mia import lines
from robotmem.mia.lines import Contents, LinesFile, Record
from robotmem.mia.records import Question, Shelf, Trajectory, answer_text, places_of
from robotmem.mia.structure import spelling_of

# A plan keeps failing when this many of its latest reuses did.
_FAILURES, _LATEST = 3, 5
_COMPARED = 16
# An agent may record the verdict on a run before the run itself, by this many seconds.
_EARLY_SECONDS = 3600

_WORDS = WordLists(__name__, "opinions.txt")
_GOOD, _BAD, _NOT, _CORRECTION = map(_WORDS.pattern, ("GOOD", "BAD", "NOT", "CORRECTION"))
_OPINION = re.compile(f"{_CORRECTION}|(?P<denied>{_NOT})?(?:(?P<good>{_GOOD})|{_BAD})")


class Receipt(TypedDict):
    success: bool
    record: Record


class Feedbacks(TypedDict):
    feedbacks: list[Record]
    count: int
    total: int


class Verdict(NamedTuple):
    spelling: str  # of the question
    answer: str | None
    label: str
    good: bool | None
    timestamp: object

    @classmethod
    def parse(cls, line: str) -> "Verdict":
        record = lines.loads(line)
        spelling = spelling_of(lines.question(record.get("question")))
        label, answer = lines.text("label", record.get("label")), answer_text(record.get("result"))
        return cls(spelling, answer, label, verdict_of(label), record.get("timestamp"))


class FeedbackLog:
    """Feedback in a JSON Lines file, which any number of threads and processes may share.

    `path` is the file, else `$MIA_FEEDBACK_FILE`, else ./feedback/feedback.jsonl.
    """

    def __init__(self, path: lines.PathArgument = None) -> None:
        self.path = lines.file_path(path, "MIA_FEEDBACK_FILE", "./feedback/feedback.jsonl")
        self._file = LinesFile(self.path, Verdict.parse)

    def __repr__(self) -> str:
        return f"FeedbackLog({str(self.path)!r})"

    def store(self, question: str, result: object, label: str) -> Receipt:
        """Record `label`, any text such as good or bad, as the verdict on `result`.

        `result` is the answer to `question`, and must fit JSON. Once this returns, it is on disk,
        and every `TrajectoryMemory` that reads this log counts it.
        """
        record = {"timestamp": lines.now(), "question": question, "result": result}
        line = lines.dumps({**record, "label": label_of(label)})
        Verdict.parse(line)
        with self._file.locked():
            self._file.append(line)
        return {"success": True, "record": lines.loads(line)}

    def list(self, n: int = 10) -> Feedbacks:
        """The last `n` entries, oldest first."""
        n = lines.count("n", n)
        contents = self.verdicts()
        places = [*contents.parsed]
        last = [lines.loads(contents.lines[place]) for place in places[max(len(places) - n, 0) :]]
        return {"feedbacks": last, "count": len(last), "total": len(places)}

    def verdicts(self) -> Contents[Verdict]:
        return self._file.contents()


def label_of(value: object) -> str:
    """Any text is a label. `good` and `bad` have one spelling."""
    label = lines.text("label", value).strip()
    return label.lower() if label.lower() in ("good", "bad") else label


def verdict_of(label: str) -> bool | None:
    """True for "good" and 不错, False for "not right" and 差, `None` if it says neither.

    Any complaint outweighs praise: "nice, but wrong" is bad.
    """
    plain = unicodedata.normalize("NFKC", label).casefold().strip(" \t\n.!。")
    opinions = [bool(m["good"]) != bool(m["denied"]) for m in _OPINION.finditer(plain)]
    return all(opinions) if opinions else None


class Report(NamedTuple):
    id: str
    success: bool
    question: str | None
    spelling: str | None
    timestamp: object
    # No reuse, but a mark that the verdict with this question and timestamp has lost its run.
    forgotten: bool = False

    @classmethod
    def parse(cls, line: str) -> "Report":
        record = lines.loads(line)
        asked = record.get("question")
        spelling = None if asked is None else spelling_of(lines.question(asked))
        if record.get("forgotten"):
            return cls("", False, asked, spelling, record.get("timestamp"), forgotten=True)
        name, success = lines.text("id", record.get("id")), record.get("success")
        if not isinstance(success, bool):
            raise refusal(("success",), "true or false", success)
        return cls(name, success, asked, spelling, record.get("timestamp"))


class Standing(NamedTuple):
    """Higher is better."""

    usable: bool
    travels: bool  # It does not keep failing for other requests.
    verified: bool
    efficiency: tuple[bool, Fraction]
    live: bool


class Outcomes:
    """Judges by one state of the four files, and remembers what it has worked out."""

    def __init__(self, shelf: Shelf, reports: Contents[Report], verdicts: Contents[Verdict]):
        self.sources, self.shelf = (shelf, reports, verdicts), shelf
        self._reports = [report for report in reports.parsed.values() if not report.forgotten]
        marks = (report for report in reports.parsed.values() if report.forgotten)
        self._orphans = {(mark.spelling, str(mark.timestamp)) for mark in marks}
        self._verdicts = [said for said in verdicts.parsed.values() if said.good is not None]
        self._reuses = places_of(report.id for report in self._reports)
        self._reports_on = places_of(report.spelling for report in self._reports)
        self._verdicts_on = places_of(verdict.spelling for verdict in self._verdicts)
        self._judged: dict[str, dict[Hashable, Verdict]] = {}
        self._families: dict[Hashable, list[tuple[Standing, Trajectory]]] = {}

    def fault(self, trajectory: Trajectory) -> str | None:
        """Why it is no model for any other plan, if it is none."""
        if (verdict := self._verdict(trajectory)) and not verdict.good:
            return f"The user said: {verdict.label}"
        if not trajectory.efficiency.success:
            return "Its run failed."
        reuses = self._reuses.get(trajectory.id, ())
        return self._keeps_failing([at for at in reuses if self._reports[at].question is None])

    def fault_for(
        self, trajectory: Trajectory, asked: Question, is_same: Callable[[str], bool]
    ) -> str | None:
        """Why it is no model for `asked`, if it is none. `is_same` tells a paraphrase of that."""
        reuses = self._reuses.get(trajectory.id, [])
        if (fault := self.fault(trajectory)) or all(map(self._went_well, reuses)):
            return fault
        asks = {at: self._reports[at] for at in reuses}
        named = {at for at, report in asks.items() if report.spelling == asked.spelling}
        # Only the latest are compared by meaning, which takes the model.
        named |= {at for at in reuses[-_COMPARED:] if (q := asks[at].question) and is_same(q)}
        if named and not any(map(self._went_well, named)) and not is_same(trajectory.question):
            return "It failed for this request."
        return self._keeps_failing([at for at in reuses if at in named or not asks[at].question])

    def standing(self, trajectory: Trajectory) -> Standing:
        usable = self.fault(trajectory) is None
        travels = usable and not self._keeps_failing(self._reuses.get(trajectory.id, []))
        verified = usable and (trajectory.verified or self._verdict(trajectory) is not None)
        live = trajectory.id in self.shelf.live
        return Standing(usable, travels, verified, trajectory.efficiency.standing, live)

    def tried_on(self, asked: Question) -> list[int]:
        """The places of the runs of this request, and of plans that worked for it, best first."""
        shelf, reports = self.shelf, self._reports_on.get(asked.spelling, ())
        reused = {shelf.by_id.get(self._reports[at].id) for at in reports if self._went_well(at)}
        exact = {*shelf.spellings.get(asked.spelling, ()), *(at for at in reused if at is not None)}
        return sorted(
            exact.union(shelf.requests.get(asked.request, ())),
            key=lambda at: (at in exact, *self.standing(shelf.trajectories[at])[2:], at),
            reverse=True,
        )

    def family(self, family: Hashable) -> list[tuple[Standing, Trajectory]]:
        """Its trajectories, archived or not, best first."""
        if family not in self._families:
            members = (self.shelf.trajectories[at] for at in self.shelf.families.get(family, ()))
            ranked = sorted(((self.standing(t), t) for t in members), key=lambda pair: pair[0])
            self._families[family] = ranked[::-1]
        return self._families[family]

    def heir(self, family: Hashable, to: Trajectory | None) -> Trajectory | None:
        """The best usable one in the archive, if it outranks `to`."""
        heirs = (pair for pair in self.family(family) if pair[0].usable and not pair[0].live)
        standing, heir = next(heirs, (None, None))
        return heir if standing and (to is None or standing > self.standing(to)) else None

    def _keeps_failing(self, reuses: list[int]) -> str | None:
        latest = [*map(self._went_well, reuses[-_LATEST:])]
        if (failures := latest.count(False)) >= _FAILURES:
            return f"It failed in {failures} of its last {len(latest)} reuses."
        return None

    def marks_of_forgetting(self, trajectory: Trajectory) -> list[str]:
        """Lines for the reports, so that what was said of it does not pass to another run."""
        question = trajectory.question
        verdicts = (self._verdicts[i] for i in self._verdicts_on.get(spelling_of(question), ()))
        return [
            lines.dumps({"timestamp": verdict.timestamp, "question": question, "forgotten": True})
            for verdict in verdicts
            if trajectory.id in self._runs_judged(verdict)
        ]

    def _runs_judged(self, verdict: Verdict) -> list[str]:
        spelling = verdict.spelling
        runs = [self.shelf.trajectories[at] for at in self.shelf.spellings.get(spelling, ())]
        if (spelling, str(verdict.timestamp)) in self._orphans:
            runs = [run for run in runs if run.answer == verdict.answer]
        return _runs_meant(verdict, runs)

    def _went_well(self, place: int) -> bool:
        report = self._reports[place]
        verdict = self._judge(report.spelling).get(place) if report.spelling else None
        return report.success if verdict is None else bool(verdict.good)

    def _verdict(self, trajectory: Trajectory) -> Verdict | None:
        if not self._verdicts:
            return None
        return self._judge(spelling_of(trajectory.question)).get(trajectory.id)

    def _judge(self, spelling: str) -> dict[Hashable, Verdict]:
        """The last verdict on each run of a question, by its id and by the place of its report."""
        if spelling not in self._verdicts_on:
            return {}
        if spelling not in self._judged:
            reports = self._reports_on.get(spelling, ())
            judged: dict[Hashable, Verdict] = {}
            for verdict in (self._verdicts[place] for place in self._verdicts_on[spelling]):
                at = _seconds(verdict.timestamp)
                earlier = [p for p in reports if _seconds(self._reports[p].timestamp) <= at]
                judged |= dict.fromkeys([*self._runs_judged(verdict), *earlier[-1:]], verdict)
            self._judged[spelling] = judged
        return self._judged[spelling]


def _runs_meant(verdict: Verdict, runs: Iterable[Trajectory]) -> list[str]:
    """The last run before `verdict`, of those with its answer if any has. Else the next one."""
    at = _seconds(verdict.timestamp)
    timed = sorted(((_seconds(run.timestamp), run) for run in runs), key=lambda pair: pair[0])
    earlier = [run for moment, run in timed if moment <= at]
    if not earlier:
        soon = [run for moment, run in timed if moment <= at + _EARLY_SECONDS]
        return [run.id for run in soon if run.answer in (None, verdict.answer)][:1]
    last = ([run for run in earlier if run.answer == verdict.answer] or earlier)[-1]
    # The same plan with the same answer is as bad, however often it was run.
    same = [run.id for run in earlier if (run.plan, run.answer) == (last.plan, last.answer)]
    return [last.id] if verdict.good or last.answer is None else same


def _seconds(timestamp: object) -> float:
    """Callers may give any timestamp. One that cannot be read is long ago."""
    try:
        moment = datetime.fromisoformat(str(timestamp).replace("Z", "+00:00"))
    except ValueError:
        return 0.0
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
