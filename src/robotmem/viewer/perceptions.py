"""The calls that show a perception's data: on its page, in the player, and beside others like it.

A time is a step, or for series with stamps the seconds since the first of those.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from itertools import islice
from typing import Annotated, Any

import numpy as np
from pydantic import Field, FiniteFloat, Json, NonNegativeInt

from robotmem.core import limits
from robotmem.core.documents import Document
from robotmem.core.errors import NotFoundError, RobotMemError, ValidationError
from robotmem.core.video import Video
from robotmem.viewer import display, drawing, pictures
from robotmem.viewer.display import listed, reals
from robotmem.viewer.handles import Handles
from robotmem.viewer.parts import Part, parts_of
from robotmem.viewer.recordings import Recording, Track, is_camera, is_stack, tracks_of

_MOST_PARTS = 200
_MOST_DRAWINGS = 24
_LONGEST_VALUE = 20_000
_SHOWN_AT_FIRST = 4
_LONGEST_ROW = 2000
_MOST_MATCHES = 50


def previews(
    data: object, metadata: Document | None = None, context: Document | None = None
) -> dict[str, Any]:
    """`values` are rows of a path and a text. Of `arrays`, the first are drawn already."""
    parts = parts_of(data, metadata or {}, context or {})
    values, arrays = [], list[dict[str, Any]]()
    for path, part in islice(parts.items(), _MOST_PARTS):
        if len(arrays) >= _MOST_DRAWINGS and _is_drawn(part):
            arrays.append({"path": path, "summary": drawing.summary_of(part.value)})
        elif drawn := _drawn(part):
            arrays.append({"path": path, **drawn})
        else:
            values.append((path, _text_of(part.saved or part.value)))
    return {
        "values": values,
        "arrays": arrays,
        "has_more": len(parts) > _MOST_PARTS,
        "can_play": bool(tracks_of(parts)),
    }


def array(
    store: Handles,
    /,
    *,
    memory_id: int,
    path: str,
    is_played: bool = False,
    start: float = 0,
    end: float = math.inf,
    **chosen: str,
) -> dict[str, Any]:
    """One that `is_played` has its rows along the player's clock, from `start` to `end`."""
    recording = store.recordings.of(store.reader, memory_id)
    choice = drawing.Choice.parse(**chosen)
    if is_played:
        track = recording.track(path, "curves")
        within = track.rows_within(start, end)
        # With a row on either side, the curves reach the edges.
        rows = slice(max(within.start - 1, 0), within.stop + 1)
        return drawing.over_time(track.part.value, track.at, track.part.names, choice, rows)
    part = recording.parts.get(path)
    if part is None or not part.is_numbers:
        raise NotFoundError(f"path: expected an array of memory {memory_id}, found {path!r}.")
    return drawing.drawn(part, choice)


def _text_of(value: object, longest: int = _LONGEST_VALUE) -> str:
    """All of it, or its beginning and how much follows."""
    if isinstance(value, np.ndarray) and value.ndim > 1 and not value.size:
        return f"empty, {drawing.summary_of(value)}"
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        texts: list[str] = []
        for item in value:
            if longest <= 0:
                texts.append(f"… and {len(value) - len(texts):,} more")
                break
            texts.append(_text_of(item, longest))
            longest -= len(texts[-1]) + 2
        return f"[{', '.join(texts)}]"
    if isinstance(value, dict):
        return _text_of([*value.items()], longest) if value else "{}"
    if isinstance(value, bytes):
        return f"{len(value):,} bytes: {display.shortened(value[:33].hex(' '), 95)}"
    if isinstance(value, Video):
        count, height, width, _ = value.shape
        return f"video, {count:,} frames of {width} × {height} at {value.fps:g} a second"
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, np.generic | np.ndarray) and not isinstance(value, str):
        return str(value).lower() if value.dtype == bool else str(value)
    text = display.as_text(value)
    longest = max(longest, 80)
    rest = len(text) - longest
    return text if rest <= 0 else f"{text[:longest]}… and {rest:,} more characters"


def _is_drawn(part: Part) -> bool:
    value = part.value
    return part.is_numbers and (value.squeeze().ndim > 1 or value.size >= drawing.SHORTEST_CURVE)


def _drawn(part: Part) -> dict[str, Any] | None:
    value = part.value
    if kind := pictures.kind_of_file(value):
        summary = f"{kind.upper()}, {len(value):,} bytes"
        return {"summary": summary, "file": pictures.as_address(value)}
    if is_camera(part) and not is_stack(part):
        first = _drawn(part.inner(0, value[0])) or {}
        return first | {"summary": f"the first of {len(value):,} pictures", "ways": [], "way": None}
    if _is_drawn(part):
        return drawing.drawn(part)
    if isinstance(value, Video):
        with suppress(RobotMemError):  # Without PyAV, or if it is damaged, it is described.
            numbers = pictures.evenly(len(value))
            images = pictures.sheet(value[numbers], numbers, len(value), pictures.BYTES)
            return {"summary": _text_of(value), "images": images}
    return None


def outline(store: Handles, /, *, memory_id: int) -> dict[str, Any]:
    """`moments` are the times of all stamped rows. `unplayed` parts are not on the clock."""
    record, recording = _opened(store, memory_id)
    tracks, metadata, cameras = recording.tracks, recording.metadata, list(recording.cameras)
    others = sorted(
        (path for path in tracks if path not in cameras), key=lambda p: _rank(tracks[p])
    )
    curves = [path for path in others if tracks[path].kind == "curves"]
    places = [path for path in curves if drawing.points_in(tracks[path].part.value) is not None]
    places.sort(key=lambda path: (_rank(tracks[path]), drawing.unlikeliness(path)))
    # The fields of a topic share their stamps.
    clocks = {id(each.part.stamps): each.at for each in tracks.values() if each.is_stamped}
    missing = metadata.get("missing")
    return {
        "memory": display.in_brief(record),
        "tracks": [_told(path, tracks[path]) for path in (*cameras, *others)],
        "shown": cameras[:_SHOWN_AT_FIRST] + others[:_SHOWN_AT_FIRST],
        "places": [[path, not drawing.unlikeliness(path)] for path in places],
        "end": max((track.at[-1].item() for track in tracks.values()), default=0),
        "moments": np.unique(np.concatenate([*clocks.values()])).tolist() if clocks else None,
        "uneven": [path for path in cameras if not clocks and _is_uneven(tracks[path], tracks)],
        "fps": _rate(recording),
        "unplayed": [path for path in recording.parts if path not in tracks],
        "missing": list(map(str, missing)) if isinstance(missing, list) else [],
    }


def rows(
    store: Handles, /, *, memory_id: int, at: FiniteFloat, firsts: Json[dict[str, NonNegativeInt]]
) -> dict[str, Any]:
    """The row at a time of each path in `firsts`, from that column on.

    A number comes with those before and after it, so that the page can tell them apart.
    """
    recording, found = store.recordings.of(store.reader, memory_id), dict[str, Any]()
    for path, first in firsts.items():
        one = recording.track(path, "curves", "text")
        if (row := one.row_at(at)) is None:
            found[path] = None
        elif one.kind == "text":
            found[path] = _text_of(one.part.value[row], _LONGEST_ROW)
        else:
            near = one.part.value[[row, max(row - 1, 0), min(row + 1, len(one.at) - 1)]]
            columns = near.reshape(3, -1).T[first : first + drawing.MOST_CURVES]
            is_exact = columns.dtype.kind in "biu"
            found[path] = [
                _text_of(c[0]) if is_exact or not np.isfinite(c[0]) else listed(reals(c))
                for c in columns
            ]
    return found


def frame(
    store: Handles, /, *, memory_id: int, path: str, at: FiniteFloat, **chosen: str
) -> dict[str, Any]:
    recording = store.recordings.of(store.reader, memory_id)
    row = recording.track(path, "camera").row_at(at)
    choice = drawing.Choice.parse(**chosen)
    return {"row": row} | ({} if row is None else recording.cameras[path].frame(row, choice))


def similar(
    store: Handles,
    /,
    *,
    memory_id: int,
    path: str,
    start: FiniteFloat,
    end: FiniteFloat,
    n: Annotated[int, Field(ge=1, le=_MOST_MATCHES)] = 5,
    first: NonNegativeInt = 0,
    hidden: Json[set[int]] | None = None,
) -> dict[str, Any]:
    """The stretch itself, and what `match` finds for it elsewhere, by the columns not `hidden`."""
    recording = store.recordings.of(store.reader, memory_id)
    source = recording.track(path, "curves", "camera")
    own = source.rows_within(start, end)
    motion = _motion(source, own)
    columns = range(motion[0].size if source.kind == "curves" else 0)
    weights = [float(column not in (hidden or ())) for column in columns]
    metric = {"weights": weights} if any(weights) and not all(weights) else None
    # Itself, and a piece at either end of it, may be among them.
    found = store.reader.match(
        source.part.field, motion, n + 3, metric=metric, collection=recording.collection
    )
    stretches: list[tuple[int, slice, float | None]] = [(memory_id, own, None)]
    arrays = found["ids"], found["starts"], found["stops"], found["distances"]
    for other, begin, stop, distance in zip(*(each.tolist() for each in arrays), strict=True):
        if other != memory_id or stop <= own.start or begin >= own.stop:
            stretches.append((other, slice(begin, stop), distance))
    return {
        "stretches": [_stretch(store, path, first, *each) for each in stretches[: n + 1]],
        "compared": metric and [weights.count(1), len(weights)],
        "has_more": len(stretches) > n + 1 and n < _MOST_MATCHES,
    }


def _motion(source: Track, rows: slice) -> Any:
    value, count = source.part.value, rows.stop - rows.start
    if not _can_match(source):
        raise ValidationError(f"{source.part.path}: expected numbers or frames, found files.")
    most = min(limits.MOTION_STEPS, limits.PAYLOAD_BYTES // int(np.prod(value.shape[1:])))
    if not 2 <= count <= most:
        raise ValidationError(
            f"{source.part.path}: expected 2 to {most:,} rows in the stretch, found {count:,}."
        )
    return value[rows]


def _stretch(
    store: Handles, path: str, first: int, memory_id: int, rows: slice, distance: float | None
) -> dict[str, Any]:
    record, recording = _opened(store, memory_id)
    session = record["session_id"] and store.reader.get_session(record["session_id"])
    told = {
        "memory": display.in_brief(record),
        "session": session and display.in_brief(session),
        "distance": distance,
        "start": rows.start,
        "end": rows.stop - 1,
    }
    if (found := recording.tracks.get(path)) is None:
        return told | {"cameras": [], "names": ()}
    at, part = found.at[rows], found.part
    return told | {
        "start": at[0].item(),
        "end": at[-1].item(),
        "is_stamped": found.is_stamped,
        "names": part.names,
        "cameras": list(recording.cameras),
        "curves": drawing.curves(part.value, found.at, part.names, first, rows)
        if found.kind == "curves"
        else None,
    }


def _opened(store: Handles, memory_id: int) -> tuple[Mapping[str, Any], Recording]:
    return store.reader.get(memory_id, keys=()), store.recordings.of(store.reader, memory_id)


def _told(path: str, track: Track) -> dict[str, Any]:
    value = track.part.value
    if isinstance(value, np.ndarray):
        summary = drawing.summary_of(value)
    else:
        summary = _text_of(value) if isinstance(value, Video) else f"{len(value):,} rows"
    return {"path": path, "kind": track.kind, "summary": summary, "can_match": _can_match(track)}


def _can_match(track: Track) -> bool:
    if track.kind == "curves":
        return bool(track.part.value.dtype.kind != "c")
    return track.kind == "camera" and is_stack(track.part)


def _rank(track: Track) -> tuple[bool, ...]:
    """Numbers that change come first, and among them tables before single columns."""
    value, is_text = track.part.value, track.kind == "text"
    return is_text or bool((value == value[0]).all()), is_text or value[0].size == 1


def _is_uneven(camera: Track, tracks: Mapping[str, Track]) -> bool:
    others = [each for each in tracks.values() if each.kind != "camera"] or tracks.values()
    return abs(len(camera.at) - max(len(each.at) for each in others)) > 1


def _rate(recording: Recording) -> float | None:
    """Steps a second, if the source or a video tells."""
    values = (track.part.value for track in recording.tracks.values())
    rates = recording.metadata.get("fps"), *(v.fps for v in values if isinstance(v, Video))
    return next((rate for rate in rates if isinstance(rate, int | float) and rate > 0), None)
