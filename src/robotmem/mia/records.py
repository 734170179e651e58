"""What the files hold: each question, read once and cached, and each trajectory with its cost."""

import hashlib
import json
import re
import unicodedata
import zlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from robotmem.core.documents import refusal
from robotmem.mia import lines
from robotmem.mia.lines import Contents, Record, opener_like
from robotmem.mia.structure import FEATURES, features_of, is_chinese, spelling_of, template_of
from robotmem.mia.structure.template import Template


class Question(NamedTuple):
    text: str
    spelling: str
    features: int
    template: Template
    chinese: bool

    @property
    def family(self) -> Hashable:
        """Equal for requests that ask the same thing about other entities."""
        template = self.template
        return self.chinese, self.features, template.asks, template.frame, template.gist

    @property
    def request(self) -> Hashable:
        """Equal for one request, whatever its courtesies, its grammar and its listed synonyms."""
        template = self.template
        return template.request, template.frame, template.gist, self.features


class Cache:
    """Templates and vectors kept beside the memory file, so that a one-off command starts fast.

    It holds values of several kinds for a text, and may be lost or damaged at will. Writers append
    without a lock. A garbled line fails its checksum, and its value is computed again.
    """

    def __init__(self, memory: Path) -> None:
        self._memory = memory
        self._path = Path(f"{memory}.cache")

    def get(self, kind: str, text: str) -> str | None:
        line = self._lines.get(_digest(text) + _digest(kind))
        if line is None or line[-8:] != _checksum(line[:-8]):
            return None
        return line[32:-8].decode()

    def add(self, kind: str, values: Mapping[str, str]) -> None:
        if not values:
            return
        bodies = (_digest(text) + _digest(kind) + value.encode() for text, value in values.items())
        data = b"".join(b"\n" + body + _checksum(body) for body in bodies)
        # In a read-only folder or on a full disk, everything still works, only more slowly.
        with suppress(OSError), open(self._path, "a+b", opener=opener_like(self._memory)) as file:
            file.seek(0)
            if file.read(len(_version())) != _version():
                file.truncate(0)
                data = _version() + data
            file.write(data)

    def remove(self, text: str) -> None:
        with suppress(OSError), self._path.open("r+b") as file:
            start, lines = _digest(text), file.read().split(b"\n")
            file.truncate(file.seek(0))
            file.write(b"\n".join(line for line in lines if not line.startswith(start)))

    @cached_property
    def _lines(self) -> dict[bytes, bytes]:
        try:
            version, *lines = self._path.read_bytes().split(b"\n")
        except OSError:
            return {}
        return {line[:32]: line for line in lines} if version == _version() else {}


def _digest(key: str) -> bytes:
    return hashlib.blake2b(key.encode(), digest_size=8).hexdigest().encode()


def _checksum(body: bytes) -> bytes:
    return b"%08x" % zlib.crc32(body)


@cache
def _version() -> bytes:
    """Follows the rules that make templates, so that no change to them leaves a stale cache."""
    rules = sorted((Path(__file__).parent / "structure").glob("[!.]*.*"))
    return b"mia-cache-" + _checksum(b"".join(path.read_bytes() for path in rules))


class QuestionReader:
    def __init__(self, features: Mapping[str, str], cache: Cache) -> None:
        if not isinstance(features, Mapping):
            raise refusal(("features",), "a dict of names and regular expressions", features)
        # `{**FEATURES, "PRICE": ...}` and `{"PRICE": ...}` mean the same.
        added = {name: text for name, text in features.items() if FEATURES.get(name) != text}
        self._added = [_compiled(name, pattern) for name, pattern in added.items()]
        self._cache = cache
        self._known: dict[str, Question] = {}

    def asked(self, text: str) -> Question:
        return self._known.get(text) or self._with_added_features(_read(text))

    def stored(self, texts: Sequence[str]) -> list[Question]:
        """Also forgets the questions that are no longer among `texts`."""
        known, fresh = {}, {}
        for text in dict.fromkeys(texts):
            if text in self._known:
                known[text] = self._known[text]
                continue
            if cached := self._cache.get("template", text):
                spelling, features, template, chinese = json.loads(cached)
                question = Question(text, spelling, features, Template(*template), chinese)
            else:
                question = _read(text)
                fresh[text] = json.dumps(question[1:])
            known[text] = self._with_added_features(question)
        self._cache.add("template", fresh)
        self._known = known
        return [known[text] for text in texts]

    def _with_added_features(self, question: Question) -> Question:
        for bit, pattern in enumerate(self._added, start=len(FEATURES)):
            if pattern.search(question.text):
                question = question._replace(features=question.features | 1 << bit)
        return question


def _read(text: str) -> Question:
    template = template_of(text)
    # The six features are ways of asking, which an instruction has none of.
    features = 0 if template.kind == "task" else features_of(template.text)
    return Question(text, spelling_of(text), features, template, is_chinese(text))


def _compiled(name: str, pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(lines.text(f"features[{name!r}]", pattern), re.IGNORECASE)
    except re.error as error:
        raise refusal(("features", name), f"a regular expression ({error})", pattern) from None


def places_of(keys: Iterable[Hashable]) -> dict[Hashable, list[int]]:
    places: dict[Hashable, list[int]] = {}
    for place, key in enumerate(keys):
        places.setdefault(key, []).append(place)
    return places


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
