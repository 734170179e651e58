"""A trajectory as its file holds it, and how efficient it was."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Hashable, Mapping
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from robotmem.core.documents import refusal
from robotmem.mia import inputs, lines
from robotmem.mia.lines import Contents, Record
from robotmem.mia.questions import Question, QuestionReader, places_of

_SEARCH = re.compile(r"(?<!re)search|look.?up|retriev|quer[yi]|搜|检索|查[询找]", re.IGNORECASE)
# The keys under which agents record what a step did.
_ACTION_KEYS = ("action", "tool", "type", "name", "kind", "step")
# Where a message has its calls. LangChain repeats them in its content, so only the first is read.
_CALL_KEYS = ("tool_calls", "function_call", "function", "choices", "message")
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
    def standing(self) -> tuple[bool, Fraction]:
        """Higher is better. Exact, so that one step fewer wins however many steps there are."""
        return self.success, _score(*self)


@lru_cache(4096)
def _score(searches: int | None, steps: int | None, success: bool) -> Fraction:
    return (4 * _thrift(searches) + 3 * _thrift(steps) + 3 * success) / 10


def _thrift(count: int | None) -> Fraction:
    # An unknown count earns nothing, or a bare plan would oust every measured trajectory.
    return Fraction(0) if count is None else Fraction(1, 1 + count)


def efficiency_of(record: Mapping[str, Any]) -> Efficiency:
    given = _optional(record, "efficiency", dict, "an object") or {}
    execution = _optional(record, "execution", list, "a list of steps")
    steps = _optional(record, "steps", list, "a list of steps")
    searches, count = given.get("search_count"), given.get("step_count")
    if searches is not None:
        searches = inputs.count("efficiency.search_count", searches)
    elif execution is not None:
        searches = sum(map(_searches_in, execution))
    if count is not None:
        count = inputs.count("efficiency.step_count", count)
    elif execution is not None or steps:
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


def _searches_in(step: object) -> int:
    """`step` is a text, a dict, or a message or tool call of OpenAI, Anthropic or LangChain."""
    if isinstance(step, str):
        return bool(_SEARCH.search(unicodedata.normalize("NFKC", step)))
    if isinstance(step, list):  # LangChain's (action, observation), or calls made at once
        return _searches_among(step)
    if not isinstance(step, dict) or _is_result(step):
        return 0
    for key in _CALL_KEYS:
        if (
            key in step
            and isinstance(calls := step[key], dict | list)
            and (count := _searches_in(calls))
        ):
            return count
    speaks = step.get("role") in _SPEAKERS or step.get("type") in _SPEAKERS
    if "lc" in step or (speaks and "data" in step):  # LangChain's two ways to serialize
        return _searches_in(step.get("kwargs", step.get("data")))
    if speaks and "action" not in step and "tool" not in step:
        return _searches_among(step.get("content"))
    # What a step found may mention a search, so only the keys that name its action are read.
    actions = [step[key] for key in _ACTION_KEYS if isinstance(step.get(key), str)]
    return any(map(_searches_in, actions or step))


def _searches_among(parts: object) -> int:
    """A text among them is something said or seen, and no call."""
    return (
        sum(_searches_in(p) for p in parts if isinstance(p, dict)) if isinstance(parts, list) else 0
    )


def _is_result(step: dict[str, object]) -> bool:
    """A tool's reply repeats the name of the call."""
    replies = step.get("role") in ("tool", "function") or "tool_use_id" in step
    replies |= "tool_call_id" in step and "content" in step
    return replies or str(step.get("type")).endswith(("tool_result", "call_output"))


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
        question = inputs.question(record.get("question"))
        plan, timestamp = inputs.text("plan", record.get("plan")), record.get("timestamp")
        if (name := record.get("id")) is None:
            # A line that was written without an id has the same one whenever it is read.
            content = f"{question}\n{plan}\n{timestamp!r}".encode()
            name = hashlib.blake2b(content, digest_size=6).hexdigest()
        answer = answer_text(answer_in(record))
        verified = record.get("verified") is True
        return cls(
            str(name), line, question, plan, efficiency_of(record), verified, answer, timestamp
        )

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
    """The trajectories of one file as it was read. Each view is made when it is first needed."""

    def __init__(self, contents: Contents[Trajectory], reader: QuestionReader) -> None:
        self.contents = contents
        self.trajectories = [*contents.parsed.values()]
        self._reader = reader

    @cached_property
    def questions(self) -> list[Question]:
        return self._reader.stored([trajectory.question for trajectory in self.trajectories])

    @cached_property
    def by_id(self) -> dict[str, Trajectory]:
        return {trajectory.id: trajectory for trajectory in self.trajectories}

    def of_family(self, family: Hashable) -> list[Trajectory]:
        return [self.trajectories[place] for place in self._families.get(family, ())]

    def of_spelling(self, spelling: str) -> list[Trajectory]:
        return [self.trajectories[place] for place in self._spellings.get(spelling, ())]

    @cached_property
    def _families(self) -> dict[Hashable, list[int]]:
        return places_of(question.family for question in self.questions)

    @cached_property
    def _spellings(self) -> dict[Hashable, list[int]]:
        return places_of(question.spelling for question in self.questions)
