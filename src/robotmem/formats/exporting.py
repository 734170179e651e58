"""What every writer shares: the chosen stretches of stored episodes, each on one clock."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Any, BinaryIO, NamedTuple

import numpy as np
import pydantic
from numpy.typing import NDArray

from robotmem.core import inputs
from robotmem.core.documents import Document, refusal
from robotmem.core.errors import ValidationError, warn
from robotmem.core.kinds import Stretch
from robotmem.core.payloads import outline
from robotmem.core.progress import Progress
from robotmem.core.records import Memory
from robotmem.core.series import DATA, channels_last, is_image, is_numbers, leaves, value_at
from robotmem.core.sessions import EPISODE_FLAG, flags_in, has_succeeded
from robotmem.core.video import Legend
from robotmem.formats import videos
from robotmem.formats.episodes import Episode
from robotmem.store.episodes import Rows, StoredEpisode, Track, episodes_of
from robotmem.store.sql.parts import first_step
from robotmem.store.sql.reader import Reader

# The name under which a data set keeps each episode's `_Record`.
RECORD = "robotmem"
# The columns that every LeRobot data set has, whatever its robot.
BOOKKEEPING = frozenset({"timestamp", "frame_index", "episode_index", "index", "task_index"})
# An import sets these labels anew.
_PLACE = "format", "dataset", "episode"
_ENDS = "terminations", "truncations", "terminated", "truncated", "dones", "done", "next.done"
_BATCH_BYTES = 16 << 20
# LeRobot's timestamps are float32, so one may be this many nanoseconds late.
_ROUNDING = 100_000
# A series with so many stamps has ended once it is silent for longer than it ever was.
_STREAM_ROWS = 10


class Stored(NamedTuple):
    """A stretch. A series in `data` has a row for each step, and one more if that is known.

    `names` are those of a series' columns, by its path. `facts` say how the episode ended, if
    the stretch goes on to its end. `labels` and `score` are its session's.
    """

    memory: Memory
    data: Document
    names: dict[str, Sequence[str]]
    steps: int
    facts: Document | None
    fps: float | None
    labels: Document
    score: float | None
    success: bool | None

    def ends(self, how: str) -> Any:
        """For each step, whether it is the last of an episode that `facts` say has ended so."""
        return (np.arange(self.steps) == self.steps - 1) & bool((self.facts or {}).get(how))

    def record(self, flagged: bool | None) -> str:
        labels = {key: value for key, value in self.labels.items() if key not in _PLACE}
        if place := {key: self.labels[key] for key in _PLACE if key in self.labels}:
            labels["exported_from"] = place
        record = _Record(labels=labels, score=self.score, success=self.success, flagged=flagged)
        return record.model_dump_json()


class _Record(pydantic.BaseModel):
    """An episode's labels and outcome, for which other formats have no place.

    `flagged` is the success that its series showed. If someone has changed those since, they count.
    """

    labels: Document
    score: Annotated[float, pydantic.Field(ge=0, le=1)] | None
    success: bool | None
    flagged: bool | None


def restored(episode: Episode, text: str | None) -> Episode:
    """With what `Stored.record` has kept of it."""
    if not text:
        return episode
    record = _Record.model_validate_json(text)
    episode = replace(episode, labels=episode.labels | record.labels)
    if episode.facts["success"] != record.flagged:
        return episode
    return replace(episode, facts=episode.facts | {"success": record.success}, score=record.score)


class _Steps:
    """The rows of `lead`, or with `fps` an even grid of times that spans all of `tracks`."""

    def __init__(self, lead: Track, tracks: list[Track], fps: float | None, late: int) -> None:
        self.lead, self._tracks, self._is_grid, self.count = lead, tracks, bool(fps), lead.length
        self._times: Any = lead.times
        if fps:
            apart = [lead, *(track for track in tracks if not track.shares_steps(lead))]
            clocks = [track.times for track in apart if track.times is not None]
            begin, period = max(each.min() for each in clocks), 1e9 / fps
            first = np.ceil((min(each.min() for each in clocks) - begin) / period)
            last = np.floor((max(each.max() for each in clocks) - begin + late) / period)
            if last - first > max(1e6, 1000 * lead.length):
                raise ValidationError(
                    f"Expected series on one clock, found stamps {(last - first) / fps:,.0f} s "
                    f"apart in memory {lead.pieces[0].memory_id}. Nothing was written."
                )
            self._times = begin + late + np.rint(np.arange(first, last + 1) * period).astype("i8")
            self.count = len(self._times)

    def at(self, time: int) -> int:
        """The first that is not before this time."""
        return int(self._times.searchsorted(time))

    def at_row(self, track: Track, row: int) -> int:
        if track.times is None or (track.shares_steps(self.lead) and not self._is_grid):
            return min(row, self.count)
        return self.at(track.times[row]) if row < track.length else self.count

    def rows(self, reader: Reader, span: range, is_bag: bool) -> tuple[dict[str, Rows], int]:
        """By path, the rows at those steps that every series has, and how many steps that is.

        The row at the next step follows, where there is one.
        """
        steps, is_known = np.arange(span.start, span.stop + 1), np.ones(len(span), bool)
        rows = {track.path: self._rows(track, steps) for track in self._tracks}
        for track in self._tracks:
            # Where joints are published apart, each is NaN until its first message.
            may_lack = is_bag and track.names and track.dtype.kind == "f"
            early = track.take(reader, np.arange(min(track.length, 1000))) if may_lack else [[0]]
            is_known &= rows[track.path][:-1] >= np.isfinite(early).all(1).argmax()
        kept = np.append(known := np.flatnonzero(is_known), known[-1:] + 1)
        return {path: each[kept][each[kept] >= 0] for path, each in rows.items()}, len(known)

    def _rows(self, track: Track, steps: Rows) -> Rows:
        if not self._is_grid:
            return track.rows_for(self.lead, steps)
        times = self._times.take(steps, mode="clip")
        if track.shares_steps(self.lead):
            rows = track.rows_for(self.lead, self.lead.rows_at(times))
        else:
            rows = track.rows_at(times)
        if track.times is not None and track.length >= _STREAM_ROWS:
            rows[times > track.times.max() + np.diff(track.times).max()] = -1
        return rows


class _UnfitError(Exception):
    """Why an episode is left out."""


class Choice:
    """Each pass over it reads the episodes again, one at a time. A writer makes two.

    In the first it gives `note` each episode's series, and `shared` then has those that all have.
    """

    def __init__(
        self, reader: Reader, ids: set[int], asked: inputs.Exporting, progress: Progress, name: str
    ) -> None:
        self._reader, self._ids, self._progress = reader, ids, progress
        self.asked, self.name, self.count = asked, name, 0
        self._usual_rate = asked.fps
        listed = asked.stretches
        self._stretches = listed if isinstance(listed, list) else self._all_episodes(listed)
        # By reason: how many episodes, steps or the like were left out, and which series.
        self.omitted: Counter[str] = Counter()
        self._series: dict[str, dict[str, None]] = defaultdict(dict)
        # By series: the names of its columns, its first memory and type, and how many have it.
        self._orders: dict[str, Sequence[str]] = {}
        self._kinds: dict[str, tuple[int, str]] = {}
        self._having: Counter[str] = Counter()

    def episodes(self, passes_done: int) -> Iterator[Stored]:
        self.omitted.clear()
        for done, stretch in enumerate(self._stretches, 1 + passes_done * len(self._stretches)):
            try:
                if not (episode := next(episodes_of(self._reader, {stretch.id} & self._ids), None)):
                    raise _UnfitError("that the filter or the collection excludes")
                yield self._stored(episode, stretch)
            except _UnfitError as reason:
                self.omitted[str(reason)] += 1
            self._progress(done, 2 * len(self._stretches))

    def note(self, episode: Stored, columns: Document) -> None:
        self.count += 1
        self._having.update(list(columns))
        for name, series in columns.items():
            is_text = isinstance(series, list)
            kind = "text" if is_text else f"{series.dtype.name} of shape {series.shape[1:]}"
            self.require_same(f"rows of {name}", episode.memory.id, kind)

    def shared(self) -> list[str]:
        if not self.count:
            raise ValidationError(
                "Expected episodes to export, found none that passes the filter"
                f"{self.omissions('. Left out: ')}. Nothing was written."
            )
        for name, count in self._having.items():
            if count < self.count:
                self.leave_out(f"{name} (in {self.count - count:,})", "absent in some episodes")
        return [name for name, count in self._having.items() if count == self.count]

    def leave_out(self, name: str, reason: str) -> None:
        self._series[reason][name] = None

    def omissions(self, before: str) -> str:
        told = [f"{count:,} {reason}" for reason, count in (+self.omitted).items()]
        told += [f"{len(v):,} series, {why}: {', '.join(v)}" for why, v in self._series.items()]
        return before + "; ".join(told) if told else ""

    def require_same(self, what: str, memory_id: int, kind: str) -> None:
        first_id, first_kind = self._kinds.setdefault(what, (memory_id, kind))
        if kind != first_kind:
            raise ValidationError(
                f"Expected episodes of one robot, found {what} that are {first_kind} in memory "
                f"{first_id} and {kind} in memory {memory_id}. Choose with context_filter. "
                "Nothing was written."
            )

    def _all_episodes(self, label: str | None) -> list[Stretch]:
        """Whole, or as a label of their sessions trims them."""
        stretches = []
        for first, *_ in (each.parts for each in episodes_of(self._reader, self._ids)):
            if first.perception_type != "procedural":
                continue
            session = self._reader.session(first.session_id) if label and first.session_id else None
            match bounds := session.context.get(label or "") if session else None:
                case None:
                    stretches.append(Stretch(first.id))
                case [int() | float() as start, int() | float() as stop] if 0 <= start < stop:
                    stretches.append(Stretch(first.id, start, stop))
                case _:
                    raise refusal((f"{label} of memory {first.id}",), "[start, stop]", bounds)
        if label and not any(each.stop for each in stretches):
            warn(f"No episode has the label {label!r}, so all are exported whole.")
        return stretches

    def _stored(self, episode: StoredEpisode, stretch: Stretch) -> Stored:
        first, asked, reader = episode.parts[0], self.asked, self._reader
        is_bag = value_at(first.metadata, ["source", "format"]) == "rosbag"
        if is_bag and not asked.columns:
            raise _UnfitError("from ROS bags, whose topics need `columns` to name them")
        layout = asked.columns or self._layout(first)
        lead, tracks = self._tracks(episode, layout)
        facts = told if isinstance(told := first.version.context.get("trajectory"), dict) else {}
        whole = facts.get("steps") if "first_step" in facts and not is_bag else None
        if first_step(first) or (isinstance(whole, int) and lead.length < whole):
            raise _UnfitError("of which a part is missing")

        own = first.metadata.get("fps")
        own = own if isinstance(own, int | float) and own > 0 else lead.rate
        is_apart = is_bag or (asked.columns and not all(map(lead.shares_steps, tracks.values())))
        own = own or (None if is_apart else self._stamped_rate(lead))
        fps = asked.fps or own or (videos.USUAL_FPS if is_apart else None)
        is_sampled = fps != own and (own or is_apart) and lead.times is not None
        steps = _Steps(lead, [*tracks.values()], fps if is_sampled else None, _ROUNDING * bool(own))
        span = self._span(episode, stretch, steps, is_bag)
        rows, known = steps.rows(reader, span, is_bag)
        if not known:
            raise _UnfitError("without a step at which all their series have a value")
        self.omitted["steps before a series began or after it ended"] += len(span) - known
        names: dict[str, Sequence[str]] = {}

        def column(name: str, paths: list[str]) -> Any:
            found = {p: self._values(tracks[p], rows[p]) for p in paths if p in tracks}
            values, names[name] = found.get(paths[0]), self._orders.get(paths[0], ())
            if len(paths) > 1:
                values, names[name] = side_by_side(found, self._orders)
            return values

        session = reader.session(first.session_id) if first.session_id else None
        labels = session.context if session else {}
        score = session.ending.outcome_score if session and session.ending else None
        success = flags_in(first.version.context).get(EPISODE_FLAG)
        return Stored(
            first,
            with_paths(column, layout),
            names,
            known,
            facts if span.stop >= steps.count else None,
            fps,
            {key: value for key, value in labels.items() if key != asked.stretches},
            score,
            has_succeeded(session) if success is None and session else success,
        )

    def _stamped_rate(self, lead: Track) -> float | None:
        """Stamps jitter, so a rate near the one asked for, or the first episode's, is that one."""
        if lead.times is None or lead.length < 2:
            return None
        # Any other `time` rather counts steps, or has another unit.
        if not 1 < (rate := 1e9 / max(np.median(np.diff(lead.times)), 1)) <= 1000:
            return None
        usual = self._usual_rate = self._usual_rate or round(rate)
        return usual if math.isclose(rate, usual, rel_tol=0.1) else round(rate)

    def _drop(self, path: str, reason: str) -> None:
        """An episode is of no use without a column that was asked for."""
        if self.asked.columns:
            raise _UnfitError(f"with a series {reason}: {DATA}.{path}")
        self.leave_out(path, reason)

    def _layout(self, memory: Memory) -> Document:
        """The nesting of its data, with a list of one path in the place of each series."""
        data = next((outline(head) for _, head in self._reader.payloads.heads([memory.id])), None)
        if not isinstance(data, dict):
            raise _UnfitError("without series in this store")
        return dict(with_paths(lambda path, _: [path], data))

    def _tracks(self, episode: StoredEpisode, layout: Document) -> tuple[Track, dict[str, Track]]:
        """The one whose rows are the steps, and all that can be joined to it."""
        paths = [path for each in leaves(layout) for path in each]
        tracks = episode.tracks(self._reader, paths)
        tracks = {path: each for path, each in tracks.items() if each.length}
        if self.asked.columns and (lacking := [path for path in paths if path not in tracks]):
            there = list(episode.tracks(self._reader, with_times=False))
            near = [path for path in there if path.startswith(lacking[0].split(".")[0])] or there
            raise _UnfitError(f"without {DATA}.{lacking[0]} (their series: {', '.join(near[:30])})")
        leading = leaves(_taken(dict(layout), "frame_index", "actions", "action"))
        if not (lead := tracks.get(next(leading, paths if self.asked.columns else [""])[0])):
            raise _UnfitError("without actions")
        usual = episode.parts[0].metadata.get("fps", 0)
        for path in paths:
            track = tracks.get(path)
            is_timed = track and not track.shares_steps(lead) and track.rate != usual
            if not (track and (is_timed or track.is_video or track.length - lead.length in (0, 1))):
                self._drop(path, "without stamps or a row for each step")
                tracks.pop(path, None)
        return lead, tracks

    def _span(self, episode: StoredEpisode, stretch: Stretch, steps: _Steps, is_bag: bool) -> range:
        """A label counts steps, or a bag's seconds. Any other stretch counts a series' rows."""
        _, start, stop, path = stretch
        if stop is None:
            return range(steps.count)
        if is_bag and isinstance(self.asked.stretches, str):
            zero = 1000 * episode.parts[0].created_at
            return range(steps.at(zero + round(1e9 * start)), steps.at(zero + round(1e9 * stop)))
        track = episode.tracks(self._reader, [path]).get(path) if path else steps.lead
        if not track or stop > track.length + 1 or (is_bag and not path):
            expected = f'rows that memory {episode.id} has, of the series named under "path"'
            raise refusal(("stretches",), expected, [start, stop, path])
        return range(steps.at_row(track, int(start)), steps.at_row(track, int(stop)))

    def _values(self, track: Track, rows: Rows) -> Any:
        """With its columns in the order of the first episode that named them."""
        if track.names:
            memory_id = track.pieces[0].memory_id
            self.require_same(f"columns of {track.path}", memory_id, str(sorted(track.names)))
            track = track.ordered(self._orders.setdefault(track.path, track.names))
        if (values := _values_at(self._reader, track, rows)) is None:
            self._drop(track.path, "whose rows are neither text nor numbers of one shape")
        return values


def _values_at(reader: Reader, track: Track, rows: Rows) -> Any:
    """An array, `Frames` or a list of text. None if its rows are none of those."""
    if track.dtype != object and len(track.shapes) == 1 and is_image(min(track.shapes)):
        return Frames(reader, track, rows, None)
    (sample,) = track.take(reader, rows[:1])
    is_file = isinstance(sample, bytes) or (is_numbers(sample) and sample.dtype == np.uint8)
    if is_file and (kind := videos.kind_of_image(bytes(sample))):
        return Frames(reader, track, rows, kind)
    values = track.take(reader, rows)
    if all(isinstance(row, str) for row in values):
        return list(map(str, values))
    if values.dtype == object and len({getattr(row, "shape", None) for row in values}) == 1:
        values = np.array(values.tolist()) if track.shapes else values
    return values if is_numbers(values) and values.size else None


class Frames:
    """Images that stay in the store until they are asked for. `kind` is set for image files."""

    def __init__(self, reader: Reader, track: Track, rows: Rows, kind: Any) -> None:
        self._reader, self._track, self._rows, self._kind = reader, track, rows, kind
        sample = self[:1] if kind else np.empty((0, *min(track.shapes)), track.dtype)
        self.shape, self.dtype = (len(rows), *sample.shape[1:]), sample.dtype
        self.is_video = track.is_video
        self.batch = 1 + _BATCH_BYTES // (self.dtype.itemsize * int(np.prod(self.shape[1:])))

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, steps: Any) -> NDArray[Any]:
        rows = self._track.take(self._reader, self._rows[steps])
        return np.stack([videos.pixels_of(self._file(row)) if self._kind else row for row in rows])

    def batches(self, steps: int) -> Iterator[slice]:
        return (slice(at, min(at + self.batch, steps)) for at in range(0, steps, self.batch))

    def write(self, file: BinaryIO, steps: int, fps: float) -> None:
        """As an mp4."""
        track, reader, rows = self._track, self._reader, self._rows[:steps]
        if track.is_video:
            pieces = [p for p in track.pieces if rows[0] - p.size < p.first <= rows.max()]
            parts = [track.stored(reader, piece) for piece in pieces]
            videos.write_steps(file, parts, [piece.first for piece in pieces], rows, fps)
        elif self._kind and self._kind[0]:
            files = (row for at in self.batches(steps) for row in track.take(reader, rows[at]))
            videos.write_files(file, map(self._file, files), fps, self._kind, Legend())
        else:
            images = (image for at in self.batches(steps) for image in channels_last(self[at]))
            videos.write_frames(file, images, fps, Legend())

    def _file(self, row: Any) -> bytes:
        if videos.kind_of_image(file := bytes(row)) != self._kind:
            raise ValidationError(
                f"{DATA}.{self._track.path}: expected images of one size and kind."
            )
        return file


def with_paths(leaf: Callable[[str, Any], Any], value: Any, path: str = "") -> Any:
    """With `leaf` of its path and itself for each series. A list of dicts has one for each key."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = value[0]
    if not isinstance(value, dict | tuple):
        return leaf(path, value)
    items = value.items() if isinstance(value, dict) else enumerate(value)
    prefix = f"{path}." if path else ""
    inner = {key: with_paths(leaf, each, f"{prefix}{key}") for key, each in items}
    kept = {key: each for key, each in inner.items() if each is not None}
    return kept if isinstance(value, dict) else tuple(kept.values())


def flattened(value: Any, name: str = "") -> Document:
    """Each series by its dotted path."""
    found: Document = {}
    with_paths(found.__setitem__, value, name)
    return found


def side_by_side(series: Document, names: dict[str, Sequence[str]]) -> tuple[Any, list[str]]:
    """One row of floats for each step, and the names of its columns."""
    if others := [path for path, each in series.items() if not is_numbers(each)]:
        raise refusal(("columns",), "series of numbers to put side by side", others)
    steps = min(map(len, series.values()))
    flat = {path: each[:steps].reshape(steps, -1) for path, each in series.items()}
    labels = [
        f"{path}.{label}" if series[path].ndim > 1 else path
        for path, each in flat.items()
        for label in names.get(path) or range(each.shape[1])
    ]
    return np.hstack(list(flat.values()), dtype=np.result_type("f4", *flat.values())), labels


def by_role(data: Document) -> tuple[Any, Any, Any, Document]:
    """The observations, actions and rewards, each {} if absent, and the series that are none."""
    others = {key: each for key, each in data.items() if key not in (*_ENDS, "next_obs")}
    actions = _taken(others, "actions", "action")
    rewards = _taken(others, "rewards", "reward", "next.reward")
    observations = _taken(others, "observations", "obs", "observation", "states")
    if not len(observations):  # As in Diffusion Policy's buffers.
        unseen = "infos", "success", "is_success", *BOOKKEEPING
        observations = {key: others.pop(key) for key in list(others) if key not in unseen}
    return observations, actions, rewards, others


def _taken(data: Document, *names: str) -> Any:
    """Removes the first of these that it has: a series, or those whose keys go on from its name."""
    for name in names:
        keys = [] if name in data else [key for key in data if key.startswith(f"{name}.")]
        if len(found := data.pop(name, {key[len(name) + 1 :]: data.pop(key) for key in keys})):
            return found
    return {}
