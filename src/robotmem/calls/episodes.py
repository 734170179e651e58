"""Whole episodes as arrays: for `get` and `audit`, and to fit a policy or a monitor to."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotmem.calls.runtime import Runtime
from robotmem.calls.selected import Selected, selecting
from robotmem.core import inputs, limits, results
from robotmem.core.documents import Document, refusal
from robotmem.core.errors import ValidationError
from robotmem.core.filters import Field
from robotmem.core.payloads import decode_payload, filled, outline, refusing_damage
from robotmem.core.points import coordinates
from robotmem.core.records import Memory
from robotmem.core.series import DATA, Series, Shape, is_image, only, paths_of, value_at
from robotmem.core.tensors import from_tensor
from robotmem.core.video import Video
from robotmem.formats.videos import write_steps
from robotmem.search import Floats, auditing
from robotmem.search.auditing import Audited
from robotmem.store.contract import repeatable
from robotmem.store.episodes import StoredEpisode, Track, column_order, episodes_of
from robotmem.store.sql.reader import Reader, State

_EXAMPLES = 10
# Squares of this can still be summed. Some sensors say "no reading" with the largest float.
_LARGEST = 1e100


class Column(NamedTuple):
    """One stored series. A path to a dict or tuple of series has a column for each."""

    # Which of the paths that were asked for leads to it, and the keys from there on.
    path: int
    keys: tuple[str, ...]
    name: str
    shape: Shape


class Episode(NamedTuple):
    """`memory` is its first. Each array has one flat row of finite numbers a step."""

    observations: Floats
    # None unless they were asked for. Otherwise there are as many as observations.
    actions: NDArray[Any] | None
    memory: Memory
    columns: tuple[Column, ...]
    # The stored row of the first column at which its steps begin.
    first: int
    # Of each number in a row of `columns`, such as "$data.joints[3] (elbow)". Actions come last.
    names: list[str]


class Episodes:
    """The episodes that pass the narrowing arguments and have all the paths, oldest first.

    :param observed: One path, or several. An observation is then a list in their order.
    """

    def __init__(
        self, asked: inputs.Narrowing, observed: Field | list[Field], acted: Field | None = None
    ) -> None:
        self._asked, self._acted = asked, acted
        # For an audit, episodes may be empty or have NaN, and their columns may differ.
        self._is_strict = not isinstance(asked, inputs.Auditing)
        self._is_listed = isinstance(observed, list)
        self._observed = observed if isinstance(observed, list) else [observed]
        self._fields = [*self._observed, *([acted] if acted else [])]
        self._known: dict[tuple[State, int, int], Episode] = {}
        self.all: list[Episode] = []

    @repeatable
    def refresh(self, runtime: Runtime) -> None:
        """Reads only the memories that are new. `all` is another list only if it has changed.

        It raises `ValidationError` if there is no episode, or one that cannot be used.
        """
        with selecting(runtime, self._asked) as selected:
            reader, shelf, ids = selected.reader, runtime.shelf(), selected.finder.with_data()
            shelf.follow(reader)
            having = ids
            for field in self._fields:
                having = shelf.survey(reader, field, having).ids
            if not len(having):
                raise self._none_found(selected, ids.tolist())
            episodes = sorted(episodes_of(reader, having.tolist()), key=lambda each: each.id)
            state = reader.state()
            wanted = {(state, each.id, each.digest): each for each in episodes}
            if list(wanted) == list(self._known):
                return
            order = cache(partial(column_order, reader, selected.selection.collection))
            known = {k: self._known.get(k) or self._read(reader, wanted[k], order) for k in wanted}
        if self._is_strict:
            _require_same_columns(known.values())
        self.all, self._known = list(known.values()), known

    def row(self, observation: Any) -> Floats:
        """A live observation as a row like those of `Episode.observations`."""
        count = len(self._observed)
        given = observation if self._is_listed else [observation]
        if not isinstance(given, list | tuple) or len(given) != count:
            expected = f"a list with a value for each of the {count} paths"
            raise refusal(("observation",), expected, observation)
        columns = (column for column in self.all[-1].columns if column.path < count)
        row = np.concatenate([_numbers(given[column.path], column) for column in columns])
        if not (is_finite := np.isfinite(row)).all():
            place = is_finite.argmin()
            found = f"{row[place]} for {self.all[-1].names[place]}"
            raise ValidationError(f"observation: expected finite numbers, found {found}.")
        return row.clip(-_LARGEST, _LARGEST)

    def _read(self, reader: Reader, stored: StoredEpisode, order: Callable[..., Any]) -> Episode:
        memory = stored.parts[0]
        with refusing_damage(f"memory {memory.id}"):
            data = outline(next(reader.payloads.heads([memory.id]))[1])
            paths = [
                (place, keys, ".".join((*field.keys, *keys)))
                for place, field in enumerate(self._fields)
                for keys in (_leaves(data, field) if place < len(self._observed) else [()])
            ]
        found = stored.tracks(reader, [path for *_, path in paths])
        columns, tracks, names = [], [], []
        for place, keys, path in paths:
            name, track = ".".join((self._fields[place].name, *keys)), found[path]
            if not (track.length or self._is_strict):
                empty = (Column(place, keys, name, (0,)),)
                return Episode(np.zeros((0, 0)), None, memory, empty, 0, [])
            columns.append(Column(place, keys, name, shape := _shape(name, track, memory.id)))
            track = track.ordered(order(path, track.names)) if track.names else track
            tracks.append(track)
            for number, own in enumerate(track.names or [""] * math.prod(shape)):
                names.append(name + f"[{number}]" * bool(shape) + f" ({own})" * bool(own))
        at, series = _in_step(reader, columns, tracks, memory.id)
        # The Gymnasium wrapper stores NaN for a last observation that is unknown.
        is_unknown = not self._acted and any(np.isnan(each[-1:]).all() for each in series)
        series = [each[: len(at) - is_unknown] for each in series]
        for column, rows in zip(columns, series, strict=True):
            if self._is_strict and not (is_finite := np.isfinite(rows).all(1)).all():
                raise ValidationError(
                    f"{column.name}: expected finite numbers, found NaN or infinity at step "
                    f"{at[is_finite.argmin()]} of memory {memory.id}. Forget it, or filter it out."
                )
        actions = series.pop() if self._acted else None
        if actions is not None and (size := float(np.abs(actions).max(initial=0))) > _LARGEST:
            raise ValidationError(
                f"{columns[-1].name}: expected numbers of at most {_LARGEST:g}, found {size:g} in "
                f"memory {memory.id}. Forget it, or filter it out."
            )
        observations = np.hstack(series, dtype=np.float64).clip(-_LARGEST, _LARGEST)
        first = int(at[0]) if len(at) else 0
        return Episode(observations, actions, memory, tuple(columns), first, names)

    def _none_found(self, selected: Selected, ids: list[int]) -> ValidationError:
        hint = ""
        if there := selected.series_in(sorted(ids)[-_EXAMPLES:])[:_EXAMPLES]:
            paths = (f"{DATA}.{path}".rstrip(".") for path in there)
            hint = f" Those that were selected have {', '.join(paths)}."
        elif unknown := selected.unknown_paths(has_passed=False):
            hint = f" No memory has the filter's {', '.join(unknown)}."
        wanted = " and ".join(field.name for field in self._fields)
        return ValidationError(f"Expected stored episodes with {wanted}, found none.{hint}")


def stored_data(
    reader: Reader, episode: StoredEpisode, keys: Sequence[str] | None
) -> tuple[Any, list[str], Document]:
    """The data, or what `keys` name of it, those of them that name nothing, and the metadata."""
    memory_id, ids = episode.id, [part.id for part in episode.parts]
    metadata = reduce(_united, (part.metadata for part in episode.parts))
    if keys is None and len(ids) == 1:
        payload = reader.payloads.whole(memory_id)
        return None if payload is None else decode_payload(payload), [], metadata
    if keys is None and sum(len(reader.payloads.lazy(i) or "") for i in ids) > limits.GET_BYTES:
        raise ValidationError(
            f"Expected an episode of at most {limits.GET_BYTES >> 30} GiB, found more in "
            f"memory {memory_id}. Name the series to read with keys, or pass keys=[] for none."
        )
    paths, data = {key: key.removeprefix(f"{DATA}.") for key in keys or ()}, None
    with refusing_damage():
        for _, head in reader.payloads.heads(ids if keys is None or keys else ids[:1]):
            own = outline(head)
            data = _united(data, own if keys is None else only(own, set(paths.values())))
        unknown = [key for key, path in paths.items() if not only(data, {path})]
        if len(ids) == 1:
            return filled(data, reader.payloads.reading(memory_id)), unknown, metadata
    wanted: list[str] = []
    _at_each(wanted.append, data)
    tracks = episode.tracks(reader, wanted, with_times=False) if wanted else {}
    names = {path: list(track.names) for path, track in tracks.items() if track.names}
    metadata |= {"names": names} if names else {}
    return _at_each(lambda path: _joined(reader, tracks[path]), data), unknown, metadata


def _united(first: Any, later: Any) -> Any:
    if isinstance(first, dict) and isinstance(later, dict):
        return {key: _united(first.get(key), later.get(key)) for key in first | later}
    return later if first is None else first


def _at_each(make: Callable[[str], Any], data: Any, *keys: str) -> Any:
    """An outline with what `make` gives for the path of each series and value."""
    if isinstance(data, dict):
        return {key: _at_each(make, each, *keys, key) for key, each in data.items()}
    if isinstance(data, tuple):
        return tuple(_at_each(make, each, *keys, str(place)) for place, each in enumerate(data))
    return None if data is None else make(".".join(keys))


def _joined(reader: Reader, track: Track) -> Any:
    if len(track.pieces) == 1 or not track.has_steps:
        return track.stored(reader, track.pieces[0])
    steps = np.arange(track.length)
    if track.is_video:
        videos = [track.stored(reader, piece) for piece in track.pieces]
        starts, fps = [piece.first for piece in track.pieces], videos[0].fps
        write_steps(file := BytesIO(), videos, starts, steps, fps, is_for_others=False)
        return Video(file.getvalue(), (track.length, *videos[0].shape[1:]), fps)
    rows = replace(track, is_bgr=False).take(reader, steps)
    return list(rows) if rows.dtype == object else rows


def _leaves(data: Any, field: Field) -> list[tuple[str, ...]]:
    """The keys of each series under a path. A series itself has none."""
    value = value_at(data, field.keys)
    return [()] if Series(value).shapes else sorted(paths_of(value)) or [()]


def _shape(name: str, track: Track, memory_id: int) -> Shape:
    if len(track.shapes) != 1 or any(map(is_image, track.shapes)) or not track.has_steps:
        shapes = " and ".join(map(str, sorted(track.shapes)[: _EXAMPLES * track.has_steps]))
        kind = "images" if any(map(is_image, track.shapes)) else "rows"
        found = f"{kind} of shape {shapes}" if shapes else "no rows of numbers"
        raise ValidationError(
            f"{name}: expected rows of numbers of one shape, found {found} in memory {memory_id}."
        )
    return next(iter(track.shapes))


def _require_same_columns(episodes: Iterable[Episode]) -> None:
    examples = {each.columns: each.memory.id for each in episodes}
    if len(examples) > 1:
        common = set.intersection(*map(set, examples))
        told = [
            (", ".join(f"{c.name} of shape {c.shape}" for c in own if c not in common) or "less")
            + f" in memory {memory_id}"
            for own, memory_id in list(examples.items())[:2]
        ]
        raise ValidationError(
            f"Expected the same rows in all episodes, found {' but '.join(told)}. "
            "Choose one kind with context_filter."
        )


def _in_step(
    reader: Reader, columns: list[Column], tracks: list[Track], memory_id: int
) -> tuple[NDArray[np.intp], list[NDArray[Any]]]:
    """The steps of the first series at which all have a row, and those rows of each."""
    lead, pairs = tracks[0], list(zip(columns, tracks, strict=True))
    lengths = {column.name: track.length for column, track in pairs if track.shares_steps(lead)}
    # The Gymnasium wrapper stores one more observation than actions.
    if max(lengths.values()) > min(lengths.values()) + 1:
        found = ", ".join(f"{n} of {name}" for name, n in lengths.items())
        raise ValidationError(
            f"Expected series with a row for each step, found {found} in memory {memory_id}."
        )
    at = np.flatnonzero(np.min([t.rows_for(lead, np.arange(lead.length)) for t in tracks], 0) >= 0)
    series = [t.points(reader, t.rows_for(lead, at), math.prod(c.shape)) for c, t in pairs]
    # A joint has no value until its publisher's first message.
    may_begin_late = lead.names and lead.clock and len(at)
    first = np.isfinite(np.hstack(series)).all(1).argmax() if may_begin_late else 0
    return at[first:], [each[first:] for each in series]


def _numbers(given: Any, column: Column) -> Floats:
    """Flat, from the part of an observation that stands for `column`. Axes of 1 do not matter."""
    value = value_at(dict(given) if isinstance(given, Mapping) else given, column.keys)
    try:
        array = np.asarray(coordinates(from_tensor(value, "observation")))
    except (ValueError, TypeError):
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise refusal(("observation",), f"numbers for {column.name}", given)
    shape = [size for size in array.shape if size != 1]
    if array.size != math.prod(column.shape) or (
        len(shape) > 1 and shape != [size for size in column.shape if size != 1]
    ):
        expected = f"shape {column.shape} for {column.name}"
        raise ValidationError(f"observation: expected {expected}, found {array.shape}.")
    return array.astype(np.float64).ravel()


def audit(runtime: Runtime, asked: inputs.Auditing, with_scores: bool = False) -> results.Table:
    """`with_scores` adds `scores`: the monitor's at each step, or None among too few episodes."""
    stored = Episodes(asked, asked.path)
    stored.refresh(runtime)
    found = {Audited(e.memory.id, e.memory.version.content, e.observations): e for e in stored.all}
    for columns in {episode.columns for episode in stored.all}:
        auditing.audit([each for each, episode in found.items() if episode.columns == columns])
    rows = [
        {"id": each.id, "session_id": episode.memory.session_id, "flags": each.flags}
        | {"starts": episode.first + each.start, "stops": episode.first + each.stop}
        | {"path": episode.columns[0].name, "severity": max(each.severities.values())}
        | {"reason": _reason(each, episode) if each.flags else None}
        | {"steps": len(each.rows), **each.measures}
        | ({"scores": each.scores} if with_scores else {})
        for each, episode in found.items()
    ]
    report = results.Table({name: [row[name] for row in rows] for name in rows[0]})
    report.unknown_paths = []
    return report


def _reason(found: Audited, episode: Episode) -> str:
    measures, steps, odd = found.measures, len(found.rows), "Does not end as the others do."
    if measures["missing_steps"]:
        odd = f"Lacks numbers in {measures['missing_steps']} of {steps} steps."
    elif found.strangest:
        step, column = found.strangest
        odd = f"Least familiar at step {episode.first + step}, in {episode.names[column]}."
    reasons = {
        "idle": f"Still for {measures['idle_steps']} of {steps} steps.",
        "truncated": f"Ends early, after {steps} steps.",
        "jerky": f"Has {measures['jerk'] or 0:.1f} times the usual jerk.",
        "duplicate": f"Repeats memory {measures['duplicate_of']}.",
        "outlier": odd,
    }
    return " ".join(reasons[flag] for flag in found.flags)
