"""What came of each plan: what its run cost, what users said of it, and how its reuses went."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Mapping
from datetime import datetime, timezone
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple, TypedDict

from robotmem.core.documents import refusal
from robotmem.core.wordlists import WordLists
from robotmem.mia import lines
from robotmem.mia.lines import Contents, LinesFile, Record
from robotmem.mia.structure import Question, QuestionReader, spelling_of

# A plan keeps failing when this many of its latest reuses did.
_FAILURES, _LATEST = 3, 5
_COMPARED = 16
# An agent may record the verdict on a run before the run itself, by this many seconds.
_EARLY_SECONDS = 3600

_WORDS = WordLists(__name__, "opinions.txt")
_GOOD, _BAD, _NOT, _CORRECTION = map(_WORDS.pattern, ("GOOD", "BAD", "NOT", "CORRECTION"))
_OPINION = re.compile(f"{_CORRECTION}|(?P<denied>{_NOT})?(?:(?P<good>{_GOOD})|{_BAD})")

_SEARCH = re.compile(r"(?<!re)search|look.?up|retriev|quer[yi]|搜|检索|查[询找]", re.IGNORECASE)
# The keys under which agents record what a step did.
_ACTION_KEYS = ("action", "tool", "type", "name", "kind", "step")
# Where a message has its calls. LangChain repeats them in its content, so only the first is read.
_CALL_KEYS = ("tool_calls", "function_call", "function", "choices", "message", "output")
_SPEAKERS = ("assistant", "ai", "AIMessageChunk", "user", "human", "system", "developer", "message")


class Efficiency(NamedTuple):
    """A count is `None` when the trajectory does not tell."""

    search_count: int | None
    step_count: int | None
    success: bool

    @property
    def score(self) -> float:
        return float(self.standing[1])

    @property
    @lru_cache(4096)  # noqa: B019
    def standing(self) -> tuple[bool, Fraction]:
        """Higher is better. Exact, so that one step fewer wins however many steps there are."""
        # An unknown count earns nothing, or a bare plan would oust every measured trajectory.
        searches, steps = (Fraction(n is not None, 1 + (n or 0)) for n in self[:2])
        return self.success, (4 * searches + 3 * steps + 3 * self.success) / 10


def efficiency_of(record: Mapping[str, Any]) -> Efficiency:
    given = _optional(record, "efficiency", dict, "an object") or {}
    execution = _optional(record, "execution", list, "a list of steps")
    steps = _optional(record, "steps", list, "a list of steps")
    searches, count = given.get("search_count"), given.get("step_count")
    if searches is not None:
        searches = lines.count("efficiency.search_count", searches)
    elif execution is not None:
        searches = _searches_of(execution)
    if count is not None:
        count = lines.count("efficiency.step_count", count)
    elif steps if execution is None else searches is not None:
        count = len(steps if execution is None else execution)
    verdicts = [_optional(part, "success", bool, "true or false") for part in (record, given)]
    if verdicts == [None, None] and execution and isinstance(execution[-1], dict):
        verdicts = [execution[-1].get("success")]
    return Efficiency(searches, count, not any(verdict is False for verdict in verdicts))


def _optional(record: Mapping[str, Any], key: str, kind: type, expected: str) -> Any:
    value = record.get(key)
    if value is not None and not isinstance(value, kind):
        raise refusal((key,), expected, value)
    return value


def _searches_of(execution: list[object]) -> int | None:
    """`None` for a trace in an unknown form, which must not pass for one without searches."""
    counts = [*map(_searches_in, execution)]
    unread = [step for step, count in zip(execution, counts, strict=True) if count is None]
    if unread and (len(unread) == len(counts) or any(map(_parts_of, unread))):
        return None
    return sum(filter(None, counts))


def _searches_in(step: object) -> int | None:
    """`step` is a text, a dict, or what OpenAI, Anthropic or LangChain send and return."""
    if isinstance(step, str):
        return bool(_SEARCH.search(unicodedata.normalize("NFKC", step)))
    if isinstance(step, list):  # LangChain's (action, observation), or calls made at once
        return _searches_of(_parts_of(step)) if _parts_of(step) or not step else None
    if not isinstance(step, dict):
        return None
    if _is_result(step):
        return 0
    # What a step found may mention a search, so only the keys that name its action are read.
    actions = [step[key] for key in _ACTION_KEYS if isinstance(step.get(key), str)]
    if any(isinstance(step.get(key), str) for key in ("action", "tool")):
        return any(map(_searches_in, actions))
    speaks = step.get("role") in _SPEAKERS or step.get("type") in _SPEAKERS
    if "lc" in step or (speaks and "data" in step):  # LangChain's two ways to serialize
        return _searches_in(step.get("kwargs", step.get("data")))
    calls = [step[key] for key in _CALL_KEYS if isinstance(step.get(key), dict | list)]
    if speaks and "content" in step:
        calls.append(_parts_of(step["content"]))
    counts = [*map(_searches_in, calls)]
    if any(counts) or (0 in counts and (speaks or not actions)):
        return max(filter(None, counts), default=0)
    if not speaks and any(map(_searches_in, actions or step)):
        return 1
    # A list under another key may hold the calls of a framework that is not known.
    lists = [part for part in step.values() if isinstance(part, list) and _parts_of(part)]
    hidden = any(_SEARCH.search(json.dumps(part, ensure_ascii=False)) for part in lists)
    return 0 if (actions or speaks) and not hidden else None


def _parts_of(value: object) -> list[object]:
    """The dicts and lists in `value`. A text among them is something said or seen, and no call."""
    values = [*value.values()] if isinstance(value, dict) else value
    parts = values if isinstance(values, list) else []
    return [part for part in parts if isinstance(part, dict | list)]


def _is_result(step: dict[str, object]) -> bool:
    """A tool's reply repeats the name of the call."""
    replies = step.get("role") in ("tool", "function") or "tool_use_id" in step
    replies |= "tool_call_id" in step and "content" in step
    return replies or str(step.get("type")).endswith(("_result", "call_output"))


class Trajectory(NamedTuple):
    id: str
    line: str
    question: str
    plan: str
    efficiency: Efficiency
    verified: bool
    answer: str | None
    timestamp: object

    @classmethod
    def parse(cls, line: str) -> "Trajectory":
        record = lines.loads(line)
        question = lines.question(record.get("question"))
        plan, timestamp = lines.text("plan", record.get("plan")), record.get("timestamp")
        if (name := record.get("id")) is None:
            # A line that was written without an id has the same one whenever it is read.
            content = f"{question}\n{plan}\n{timestamp!r}".encode()
            name = hashlib.blake2b(content, digest_size=6).hexdigest()
        answer, verified = answer_text(answer_in(record)), record.get("verified") is True
        cost = efficiency_of(record)
        return cls(str(name), line, question, plan, cost, verified, answer, timestamp)

    @property
    def record(self) -> Record:
        record = lines.loads(self.line)
        return record if record.get("id") is not None else {**record, "id": self.id}


def answer_in(record: Mapping[str, Any]) -> Any:
    return record.get("answer", record.get("result"))


def answer_text(answer: object) -> str | None:
    """Equal for 28 and "28", since an answer on the command line is always text."""
    if answer is None:
        return None
    text = answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
    return text.strip().casefold()


class Shelf:
    """The trajectories of the memory and of its archive, as they were read, each by its place."""

    def __init__(
        self, live: Contents[Trajectory], archive: Contents[Trajectory], reader: QuestionReader
    ) -> None:
        self.sources = live, archive
        self.live = {trajectory.id for trajectory in live.parsed.values()}
        # One that has returned still has its copy in the archive.
        archived = {t.id: t for t in archive.parsed.values() if t.id not in self.live}
        self.trajectories = [*archived.values(), *live.parsed.values()]
        self.by_id = {trajectory.id: place for place, trajectory in enumerate(self.trajectories)}
        self.questions = reader.stored([trajectory.question for trajectory in self.trajectories])
        self.families = places_of(question.family for question in self.questions)
        self.requests = places_of(question.request for question in self.questions)
        self.spellings = places_of(question.spelling for question in self.questions)


def places_of(keys: Iterable[Hashable]) -> dict[Hashable, list[int]]:
    places: dict[Hashable, list[int]] = {}
    for place, key in enumerate(keys):
        places.setdefault(key, []).append(place)
    return places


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
        label = lines.text("label", label).strip()
        label = label.lower() if label.lower() in ("good", "bad") else label
        record = {"timestamp": lines.now(), "question": question, "result": result, "label": label}
        Verdict.parse(line := lines.dumps(record))
        with self._file.locked():
            self._file.append(line)
        return {"success": True, "record": lines.loads(line)}

    def list(self, n: int = 10) -> Feedbacks:
        """The last `n` entries, oldest first."""
        n, contents = lines.count("n", n), self.verdicts()
        places = [*contents.parsed][max(len(contents.parsed) - n, 0) :]
        last = [lines.loads(contents.lines[place]) for place in places]
        return {"feedbacks": last, "count": len(last), "total": len(contents.parsed)}

    def verdicts(self) -> Contents[Verdict]:
        return self._file.contents()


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
        """The last run before `verdict`, of those with its answer if any has. Else the next one."""
        spelling, answer, at = verdict.spelling, verdict.answer, _seconds(verdict.timestamp)
        runs = [self.shelf.trajectories[place] for place in self.shelf.spellings.get(spelling, ())]
        if (spelling, str(verdict.timestamp)) in self._orphans:
            runs = [run for run in runs if run.answer == answer]
        runs.sort(key=lambda run: _seconds(run.timestamp))
        if not (earlier := [run for run in runs if _seconds(run.timestamp) <= at]):
            soon = [run for run in runs if _seconds(run.timestamp) <= at + _EARLY_SECONDS]
            return [run.id for run in soon if run.answer in (None, answer)][:1]
        last = ([run for run in earlier if run.answer == answer] or earlier)[-1]
        # The same plan with the same answer is as bad, however often it was run.
        same = [run.id for run in earlier if (run.plan, run.answer) == (last.plan, last.answer)]
        return [last.id] if verdict.good or last.answer is None else same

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


def _seconds(timestamp: object) -> float:
    """Callers may give any timestamp. One that cannot be read is long ago."""
    try:
        moment = datetime.fromisoformat(str(timestamp).replace("Z", "+00:00"))
    except ValueError:
        return 0.0
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
