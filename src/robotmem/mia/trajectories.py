"""The most efficient trajectory for each structure of question."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypedDict

from robotmem.core.documents import refusal
from robotmem.embedding import choose_embedder
from robotmem.embedding.choice import EmbedderChoice
from robotmem.mia import inputs, lines
from robotmem.mia.cache import Cache
from robotmem.mia.efficiency import Efficiency, efficiency_of
from robotmem.mia.lines import LinesFile, Record
from robotmem.mia.meaning import Vectors
from robotmem.mia.questions import QuestionReader
from robotmem.mia.similarity import Index, Match

DEFAULT_FILE = "./memory/memory.jsonl"
DEFAULT_THRESHOLD = 0.90

Action = Literal["stored", "replaced", "discarded"]


class SearchResult(TypedDict):
    found: bool
    similarity: float
    structure_similarity: float
    template_similarity: float
    semantic_similarity: float
    record: Record | None
    nearest: Record | None


class StoreResult(TypedDict):
    action: Action
    reason: str
    similarity: float
    old_score: float | None
    new_score: float


class Listing(TypedDict):
    memories: list[Record]
    count: int
    total: int


class _Trajectory(NamedTuple):
    question: str
    efficiency: Efficiency

    @classmethod
    def parse(cls, line: str) -> "_Trajectory":
        record = lines.loads(line)
        question = inputs.question(record.get("question"))
        inputs.text("plan", record.get("plan"))
        return cls(question, efficiency_of(record))


class _State(NamedTuple):
    """The file as it was read. It is never changed, so threads share it without a lock."""

    stamp: lines.Stamp | None
    data: bytes
    lines: list[str]
    trajectories: dict[int, _Trajectory]  # by place in `lines`
    questions: Index | None


class TrajectoryMemory:
    """Trajectories in a JSON Lines file, which any number of threads and processes may share.

    `path` is the file, else `$MIA_MEMORY_FILE`, else ./memory/memory.jsonl. Questions match from a
    similarity of `threshold`, else `$MIA_SIMILARITY_THRESHOLD`, else 0.9. `features` adds names and
    regular expressions to `FEATURES`. `embedder` is a model as `RobotMemory` takes it, or `None`
    for keywords only. With `preload`, a search embeds every template that the cache lacks, so that
    later searches are quick. Without it, only those that can still win, which suits one search.
    """

    def __init__(
        self,
        path: inputs.PathArgument = None,
        *,
        threshold: float | None = None,
        features: Mapping[str, str] | None = None,
        embedder: EmbedderChoice = "default",
        preload: bool = True,
    ) -> None:
        self.path = inputs.file_path(path, "MIA_MEMORY_FILE", DEFAULT_FILE)
        self.archive_path = self.path.parent / f"{self.path.stem}.archive{self.path.suffix}"
        self.threshold = _threshold(threshold)
        self._file = LinesFile(self.path)
        self._archive = LinesFile(self.archive_path, like=self.path)
        cache, model = Cache(self.path), choose_embedder(embedder)
        self._reader = QuestionReader({} if features is None else features, cache)
        self._vectors = None if model is None else Vectors(model, cache)
        self._preload = preload
        self._state = _State(None, b"", [], {}, None)

    def __repr__(self) -> str:
        return f"TrajectoryMemory({str(self.path)!r}, threshold={self.threshold})"

    def search(self, question: str) -> SearchResult:
        """The trajectory that is `nearest` to `question`. It is also the `record` if `found`."""
        state, match, place = self._nearest(inputs.question(question))
        found = place is not None and match.similarity >= self.threshold
        nearest = None if place is None else lines.loads(state.lines[place])
        return {
            "found": found,
            "similarity": match.similarity,
            "structure_similarity": match.structure,
            "template_similarity": match.template,
            "semantic_similarity": match.meaning,
            "record": nearest if found else None,
            "nearest": nearest,
        }

    def store(self, record: Mapping[str, Any] | str) -> StoreResult:
        """Keep a trajectory, unless one for the same structure is at least as efficient.

        `record` is a dict or its JSON, with `question`, `plan` and any other keys. `execution`,
        `steps`, `success` and `efficiency` tell how efficient it was.
        The loser goes to the archive. Once this returns, the outcome is on disk.
        """
        line = _line_of(record)
        new = _Trajectory.parse(line)
        # Loading the model and filling the cache are slow, so they happen before others must wait.
        if self._vectors is not None:
            self._vectors.prepare([self._reader.asked(new.question).template.text])
        self._nearest(new.question)
        with self._file.locked():
            state, match, place = self._nearest(new.question)
            if place is None or match.similarity < self.threshold:
                self._file.replace([*state.lines, line])
                return _outcome("stored", match, None, new.efficiency)
            old = state.trajectories[place].efficiency
            if new.efficiency.standing <= old.standing:
                self._archive.append(line)
                return _outcome("discarded", match, old, new.efficiency)
            # The archive comes first: a kill between the two leaves a spare copy, not a gap.
            self._archive.append(state.lines[place])
            self._file.replace([*state.lines[:place], *state.lines[place + 1 :], line])
            return _outcome("replaced", match, old, new.efficiency)

    def list(self, n: int = 10) -> Listing:
        """The last `n` trajectories stored, oldest first."""
        n, state = inputs.count("n", n), self._current()
        last = [*state.trajectories.items()][max(len(state.trajectories) - n, 0) :]
        memories = [
            {**lines.loads(state.lines[place]), "efficiency_score": trajectory.efficiency.score}
            for place, trajectory in last
        ]
        return {"memories": memories, "count": len(memories), "total": len(state.trajectories)}

    def _nearest(self, question: str) -> tuple[_State, Match, int | None]:
        """The file as it is now, the best scores, and the place of the line that has them."""
        state = self._current()
        index = state.questions
        if index is None:
            texts = [trajectory.question for trajectory in state.trajectories.values()]
            index = Index(self._reader.stored(texts), self._vectors, self._preload)
            state = self._state = state._replace(questions=index)
        match = index.nearest(self._reader.asked(question))
        if match is None:
            return state, Match(0.0, 0.0, 0.0, 0.0, []), None
        # Only a file written by other means has several trajectories for one template.
        places = [*state.trajectories]
        tied = {state.trajectories[places[at]].efficiency: places[at] for at in match.places}
        return state, match, tied[max(tied, key=lambda efficiency: efficiency.standing)]

    def _current(self) -> _State:
        state, stamp = self._state, self._file.stamp()
        if stamp is None or stamp != state.stamp:
            data = self._file.read()
            state = state._replace(stamp=stamp)
            if data != state.data:
                current = self._file.split(data)
                known = {state.lines[place]: old for place, old in state.trajectories.items()}
                parsed = self._file.parse(current, lambda t: known.get(t) or _Trajectory.parse(t))
                state = _State(stamp, data, current, parsed, None)
            self._state = state
        return state


def _line_of(record: Mapping[str, Any] | str) -> str:
    if isinstance(record, str):
        record = lines.loads(inputs.text("record", record, lines.MAX_LINE))
    if not isinstance(record, Mapping):
        raise refusal(("record",), "a dict with a question and a plan", record)
    return lines.dumps({**record, "timestamp": record.get("timestamp") or lines.now()})


def _outcome(action: Action, match: Match, old: Efficiency | None, new: Efficiency) -> StoreResult:
    if old is None:
        reason = "No stored question has this structure."
    elif old.success != new.success:
        reason = "A success outranks a failure."
    else:
        more = "more" if action == "replaced" else "no more"
        reason = f"It is {more} efficient than the trajectory stored for this structure."
    return {
        "action": action,
        "reason": reason,
        "similarity": match.similarity,
        "old_score": None if old is None else old.score,
        "new_score": new.score,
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
