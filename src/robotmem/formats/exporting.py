"""Stored episodes, whole again, for a writer of data sets."""

import shutil
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import numpy as np

from robotmem.core import inputs, results
from robotmem.core.documents import Document
from robotmem.core.errors import RobotMemWarning, ValidationError
from robotmem.core.payloads import decode_payload
from robotmem.core.progress import Progress
from robotmem.core.records import Memory
from robotmem.core.video import Video
from robotmem.files import make_folder, sync_folder, sync_tree
from robotmem.formats import library
from robotmem.formats.pictures import rejoined
from robotmem.replication.paths import file_errors, in_the_way
from robotmem.runtime import Runtime
from robotmem.storage.sql.reader import Reader

_PAGE = 500


class Stored(NamedTuple):
    """An episode. `labels` is its session's context, and `success` its latest judgement."""

    memory: Memory
    data: Document
    facts: Document
    labels: Document
    success: bool | None


@dataclass(frozen=True, slots=True)
class Choice:
    """Each pass over it reads the episodes again, one at a time. A writer makes two."""

    reader: Reader
    parts: list[list[int]]
    asked: inputs.Exporting
    progress: Progress
    name: str
    # By reason, how many episodes or series were left out.
    left_out: Counter[str]

    def episodes(self, passes_done: int) -> Iterator[Stored]:
        for done, ids in enumerate(self.parts, 1 + passes_done * len(self.parts)):
            stored = _whole(self.reader, ids)
            if not isinstance(stored, str):
                yield stored
            elif not passes_done:
                self.left_out[stored] += 1
            self.progress(done, 2 * len(self.parts))

    def require_some(self, count: int) -> None:
        if not count:
            raise ValidationError(
                "Expected episodes to export, found none that passes the filter"
                f"{self.omissions(' but for ')}. Nothing was written."
            )

    def omissions(self, before: str) -> str:
        told = [f"{count:,} {reason}" for reason, count in self.left_out.items()]
        return before + "; ".join(told) if told else ""


def export_data(
    runtime: Runtime, path: Path, asked: inputs.Exporting, progress: Progress
) -> results.Exported:
    write = library(asked.format, "writing").write

    def export(reader: Reader) -> tuple[Choice, int]:
        seen = reader.finder(runtime.selection(reader, asked)).sightings()
        parts = _by_episode(reader, sorted(set(seen.ids.tolist())))
        choice = Choice(reader, parts, asked, progress, path.name, Counter())
        draft = Path(mkdtemp(".part", f".{path.name[:50]}.", path.parent))
        try:
            count = write(choice, draft)
            sync_tree(draft)
            if path.exists():
                path.rmdir()
            draft.rename(path)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return choice, count

    with file_errors(path):
        if path.exists() and not (path.is_dir() and not any(path.iterdir())):
            raise in_the_way(path, "an empty folder")
        make_folder(path.parent)
        choice, count = runtime.store.rescue(export)
        sync_folder(path.parent)
    if choice.left_out:
        warnings.warn(choice.omissions("Left out: ") + ".", RobotMemWarning, stacklevel=4)
    return {"path": str(path), "sessions": count, "memories": count, "purged": 0}


def _by_episode(reader: Reader, ids: list[int]) -> list[list[int]]:
    """The ids of each episode's parts."""
    episodes: list[list[int]] = []
    latest: dict[str | None, list[int]] = {}
    for start in range(0, len(ids), _PAGE):
        for memory in reader.memories(ids[start : start + _PAGE]):
            if memory.perception_type == "procedural":
                if not (_facts(memory).get("first_step") and memory.session_id in latest):
                    episodes.append([])
                    latest[memory.session_id] = episodes[-1]
                latest[memory.session_id].append(memory.id)
    return episodes


def _facts(memory: Memory) -> Document:
    facts = memory.version.context.get("trajectory")
    return facts if isinstance(facts, dict) else {}


def _whole(reader: Reader, ids: list[int]) -> Stored | str:
    """Or why it cannot be."""
    memories = reader.memories(ids)
    first, facts = memories[0], _facts(memories[0])
    match first.metadata.get("source"):
        case {"format": "rosbag"}:
            return "from ROS bags, whose topics share no steps"
    parts = [
        decode_payload(data) if (data := reader.payloads.whole(each)) else None for each in ids
    ]
    if not all(isinstance(part, dict) for part in parts):
        return "without series in this store"
    starts = [_facts(memory).get("first_step", 0) for memory in memories]
    sizes = [_steps(part) for part in parts]
    steps = facts.get("steps", sum(sizes)) if "first_step" in facts else sum(sizes)
    if not steps or not all(sizes):
        return "without actions"
    if [*starts, steps] != np.cumsum([0, *sizes]).tolist():
        return "of which a part is missing"
    session = reader.session(first.session_id) if first.session_id else None
    score = session.ending.outcome_score if session and session.ending else None
    is_judged = score in (0, 1) and session and any(session.score_stamp)
    success = facts.get("success")
    if is_judged or (success is None and score in (0, 1)):
        success = bool(score)
    labels = session.context if session else {}
    return Stored(first, _joined(parts, sizes), facts | {"steps": steps}, labels, success)


def _steps(data: Any) -> int:
    series = next((data[key] for key in ("frame_index", "actions", "action") if key in data), ())
    while isinstance(series, dict | tuple) and series:
        series = next(iter(series.values() if isinstance(series, dict) else series))
    return len(series) if isinstance(series, list) or np.ndim(series) else 0


def _joined(parts: list[Any], sizes: list[int]) -> Any:
    """Observations have a row more than steps, which the next part repeats."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if isinstance(first, dict):
        return {key: _joined([part[key] for part in parts], sizes) for key in first}
    if isinstance(first, tuple):
        return tuple(_joined(list(each), sizes) for each in zip(*parts, strict=True))
    if isinstance(first, Video):
        videos = [part for part in parts if part is not None]
        return rejoined(videos, sizes)
    if not (isinstance(first, list) or np.ndim(first)) or len(first) - sizes[0] not in (0, 1):
        return first
    rows = [part[:size] for part, size in zip(parts[:-1], sizes, strict=False)] + parts[-1:]
    return (
        [row for part in rows for row in part] if isinstance(first, list) else np.concatenate(rows)
    )
