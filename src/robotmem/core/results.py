"""What the calls return: plain dicts."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from typing_extensions import NotRequired, TypedDict

from robotmem.core.records import Action, PerceptionType, Status


class SessionStarted(TypedDict):
    session_id: str
    collection: str
    active_memories_count: int


class Inferred(TypedDict):
    category: str | None
    confidence: float
    tags: list[str]


class Similar(TypedDict):
    id: int
    content: str
    last_seen: str


class Learned(TypedDict):
    status: Literal["created", "duplicate", "updated", "outdated"]
    memory_id: int
    auto_inferred: Inferred
    has_embedding: bool
    may_replace: list[int]
    similar: list[Similar]
    # A duplicate also has the next three, and a key's new value the last.
    existing_id: NotRequired[int]
    method: NotRequired[Literal["exact", "jaccard", "cosine"]]
    similarity: NotRequired[float]
    old_content: NotRequired[str]


class PerceptionSaved(TypedDict):
    memory_id: int
    perception_type: PerceptionType
    has_embedding: bool


class _Version(TypedDict):
    content: str
    context: dict[str, Any]
    category: str | None
    tags: list[str]
    confidence: float
    reason: str | None
    merged_into: int | None


class MemoryView(_Version):
    id: int
    uuid: str
    type: Literal["fact", "perception"]
    perception_type: PerceptionType | None
    params: Any
    spatial: Any
    robot: Any
    task: Any
    collection: str
    session_id: str | None
    times_seen: int
    status: Status
    created_at: str
    last_seen: str
    key: str | None


class Explanation(TypedDict):
    """The parts of a score, and the query's terms that the memory has."""

    meaning: float
    keywords: float
    episode: float
    matched_terms: list[str]


class RecalledMemory(MemoryView):
    _rrf_score: float
    _similarity: float | None
    _relevant: bool
    _explanation: Explanation | None
    _spatial_distance: NotRequired[float]
    _seen_at: NotRequired[str]
    _newer_id: NotRequired[int]
    _later_than: NotRequired[int]


class Recalled(TypedDict):
    memories: list[RecalledMemory]
    total: int
    mode: Literal["hybrid", "bm25_only", "list"]
    query_ms: float
    unknown_paths: NotRequired[list[str]]


class WholeMemory(MemoryView):
    data: Any
    metadata: dict[str, Any]
    has_embedding: bool
    original_confidence: float
    updated_at: str
    accessed_at: str
    seen_at: list[str]
    replaces: list[int]
    unknown_paths: NotRequired[list[str]]


class HistoryEntry(_Version):
    action: Action
    at: str


class Forgotten(TypedDict):
    status: Literal["forgotten"]
    memory_id: int
    reason: str


class Restored(TypedDict):
    status: Literal["restored"]
    memory_id: int


class Updated(TypedDict):
    status: Literal["updated"]
    memory_id: int
    old_content: str
    new_content: str
    auto_inferred: Inferred
    has_embedding: bool


class Summary(TypedDict):
    memory_count: int
    by_type: dict[str, int]
    by_category: dict[str, int]


class Consolidated(TypedDict):
    merged_groups: int
    superseded_count: int
    compression_ratio: float


class SessionEnded(TypedDict):
    status: Literal["ended"]
    session_id: str
    outcome_score: float | None
    summary: Summary
    decayed_count: int
    consolidated: Consolidated
    related_memories: list[RecalledMemory]


class SessionView(TypedDict):
    session_id: str
    collection: str
    context: dict[str, Any]
    status: Literal["open", "ended"]
    started_at: str
    ended_at: str | None
    outcome_score: float | None
    memory_count: int


class CollectionView(TypedDict):
    collection: str
    memories: int
    sessions: int


class Stats(TypedDict):
    db: str
    format_version: int
    size_bytes: int
    model: str | None
    dimension: int | None
    memories: int
    by_type: dict[str, int]
    merged: int
    forgotten: int
    purged: int
    without_embedding: int
    collections: int
    sessions: int
    open_sessions: int


class Located(TypedDict):
    """`values` has an array of the shape of `ids` for each path that was asked for."""

    ids: NDArray[np.int64]
    values: dict[str, NDArray[Any]]
    unknown_paths: list[str]


class NearestMemories(Located):
    distances: NDArray[np.float64]
    times_seen: NDArray[np.int64]
    steps: NotRequired[NDArray[np.int64]]


class Matched(TypedDict):
    ids: NDArray[np.int64]
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]
    distances: NDArray[np.float64]
    # The series whose rows `starts` and `stops` count.
    path: str
    unknown_paths: list[str]


class Monitored(TypedDict):
    """`alarm` is whether `score` is above 0, and only then is there a `reason`."""

    alarm: bool
    score: float
    progress: float
    reason: str | None


class Estimates(TypedDict):
    """The arrays have a row for each target."""

    values: dict[str, NDArray[np.float64]]
    spread: dict[str, NDArray[np.float64]]
    distances: NDArray[np.float64]
    left_out: dict[str, int]
    unknown_paths: list[str]


class MemoryPoints(Located):
    points: NDArray[np.float64]


class Group(TypedDict):
    by: Any
    count: int
    weight: float
    mean: float | Any  # `None` where there is no path, as are the next two.
    low: float | None
    high: float | None
    last_seen: str
    share: NotRequired[float]


class Change(TypedDict):
    id: int
    key: str
    at: str
    kind: Literal["appeared", "moved", "changed", "gone"]
    before: dict[str, Any] | None
    after: dict[str, Any]
    before_text: str | None
    after_text: str


class Changes(TypedDict):
    changes: list[Change]
    unknown_paths: list[str]


class Observed(TypedDict):
    changes: list[Change]
    unconfirmed: list[str]


class Summarized(TypedDict):
    groups: list[Group]
    left_out: int
    unknown_paths: list[str]
    weakest: NotRequired[list[Similar]]


class Table(dict[str, list[Any]]):
    """Columns by name. `unknown_paths` answers like one, but is not among them."""

    unknown_paths: list[str]

    def __missing__(self, name: str) -> list[Any]:
        if name == "unknown_paths":
            return self.unknown_paths
        raise KeyError(name)

    def get(self, name: str, default: Any = None, /) -> Any:
        return self[name] if name in (*self, "unknown_paths") else default


class SessionUpdated(TypedDict):
    status: Literal["updated"]
    session_id: str
    outcome_score: float | None
    context: dict[str, Any]
    old_outcome_score: float | None
    old_context: dict[str, Any]


class Checked(TypedDict):
    ok: bool
    problems: list[str]
    repaired: list[str]


class BackedUp(TypedDict):
    path: str
    size_bytes: int


class BackupRestored(TypedDict):
    path: str
    memories: int
    sessions: int
    # Where the command kept a store that was too damaged to open.
    damaged_file: str | None


class Exported(TypedDict):
    path: str
    sessions: int
    memories: int
    purged: int


class Imported(TypedDict):
    sessions_added: int
    sessions_changed: int
    memories_added: int
    memories_changed: int
    memories_purged: int


class ImportedData(Imported, total=False):
    # Of a data set: the files that it lists and lacks.
    missing: list[str]
    # What else of it was not imported, each with the reason.
    left_out: list[str]
    # And what it says otherwise than the store does, which the import left as it was.
    not_applied: list[str]


class Synced(TypedDict):
    sent: Imported
    received: Imported


class PurgedMemories(TypedDict):
    status: Literal["purged"]
    count: int


class Compacted(TypedDict):
    bytes_before: int
    bytes_after: int


class Pruned(Compacted):
    memories: int
    sessions: int
    reached: bool
    unsent: int
    fleet: str | None
    unknown_paths: list[str]
    dry_run: bool


class Reembedded(TypedDict):
    model: str
    dimension: int
    embedded: int
