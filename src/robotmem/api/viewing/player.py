"""The player's calls: an episode's series at a time, its audit, and stretches like its own."""

import math
import re
from typing import Annotated, Any

import numpy as np
from pydantic import Field, FiniteFloat, Json, NonNegativeInt

from robotmem.api.viewing import display, drawing
from robotmem.api.viewing.handles import Handles, Played
from robotmem.api.viewing.memories import text_of
from robotmem.core import limits
from robotmem.core.errors import ValidationError
from robotmem.core.series import DATA

_SHOWN_AT_FIRST = 4
_STAMP = re.compile(r"\.(header\.|_?stamps$)")
_MOST_SERIES = 500
_MOST_MOMENTS = 20_000
_LONGEST_ROW = 2000
_MOST_MATCHES = 50


def player(store: Handles, memory_id: int) -> dict[str, Any]:
    """`moments` are the times of stamped rows, at which the scrubber can stand."""
    recording = store.recording(memory_id)
    series, main, metadata = recording.series, recording.main, recording.memory.metadata
    paths = sorted(list(series)[:_MOST_SERIES], key=lambda path: _rank(series[path]))
    cameras = [path for path in paths if series[path].kind == "camera"]
    curves = [path for path in paths if series[path].kind == "curves"]
    places = [path for path in curves if drawing.points_in(series[path].sample) is not None]
    places.sort(key=lambda path: (_rank(series[path]), drawing.unlikeliness(path)))
    others = [p for p in curves if not _rank(series[p])[1]] or paths[len(cameras) :]
    if recording.is_stamped:  # One of each topic, so that a slow one is in sight too.
        own = [p for p in paths[len(cameras) :] if not _STAMP.search(p)]
        topics = {series[p].track.clock: p for p in reversed(cameras + own)}
        others = [p for p in own if p in topics.values()]
    times = np.unique(np.concatenate([[0], *(each.at for each in series.values())]))
    moments = np.union1d(times[:: len(times) // _MOST_MOMENTS + 1], times[-1])
    untimed = [path for path in cameras if series[path].track.times is None]
    rate = main and main.rate
    if main and main.times is not None and not rate and (span := np.ptp(main.times)):
        rate = round(1e9 * (main.length - 1) / span, 3)
    return {
        "memory": store.brief(recording.memory.id),
        "tracks": [_told(path, series[path]) for path in paths],
        "shown": cameras[:_SHOWN_AT_FIRST] + others[:_SHOWN_AT_FIRST],
        "places": [[path, not drawing.unlikeliness(path)] for path in places],
        "end": times[-1] if recording.is_stamped else math.ceil(times[-1]),
        "moments": moments.tolist() if recording.is_stamped else None,
        "uneven": [p for p in untimed if main and abs(len(series[p].at) - main.length) > 1],
        "fps": rate,
        # An export counts a trim in seconds only for a bag.
        "can_trim": recording.is_bag or not recording.is_stamped,
        "unplayed": [path for path in recording.found if path not in paths],
        "missing": metadata.get("missing"),
    }


def curves(
    store: Handles, memory_id: int, path: str, start: float = 0, end: float = math.inf, **asked: str
) -> dict[str, Any]:
    """Or the route, if that is chosen. With a row on either side, they reach the edges."""
    one = store.recording(memory_id).one(path, "curves")
    within, choice = one.rows_within(start, end), drawing.Choice.parse(**asked)
    rows = slice(max(within.start - 1, 0), within.stop + 1)
    return drawing.over_time(one.values, one.at, one.track.names, choice, rows)


def rows(
    store: Handles, memory_id: int, at: FiniteFloat, firsts: Json[dict[str, NonNegativeInt]]
) -> dict[str, Any]:
    """The row at a time of each path in `firsts`, from that column on.

    A number comes with those before and after it, so that the page can tell them apart.
    """
    recording, found = store.recording(memory_id), dict[str, Any].fromkeys(firsts)
    for path, first in firsts.items():
        one = recording.one(path, "curves", "text")
        if (row := recording.row_at(one, at)) is not None and one.kind == "text":
            found[path] = text_of(one.take([row])[0], _LONGEST_ROW)
        elif row is not None:
            near = one.values.take([row, row - 1, row + 1], axis=0, mode="clip")
            is_exact = near.dtype.kind in "biu"
            found[path] = [
                text_of(c[0])
                if is_exact or not np.isfinite(c[0])
                else display.listed(display.reals(c))
                for c in near.reshape(3, -1).T[first : first + drawing.MOST_CURVES]
            ]
    return found


def frame(
    store: Handles, memory_id: int, path: str, at: FiniteFloat, **asked: str
) -> dict[str, Any]:
    recording, choice = store.recording(memory_id), drawing.Choice.parse(**asked)
    row = recording.row_at(camera := recording.one(path, "camera"), at)
    return {"row": row} | ({} if row is None else camera.frame(row, choice))


def similar(
    store: Handles,
    memory_id: int,
    path: str,
    start: FiniteFloat,
    end: FiniteFloat,
    n: Annotated[int, Field(ge=1, le=_MOST_MATCHES)] = 5,
    first: NonNegativeInt = 0,
    hidden: Json[set[int]] | None = None,
) -> dict[str, Any]:
    """The stretch itself, and what `match` finds for it elsewhere, by the columns not `hidden`."""
    recording = store.recording(memory_id)
    source, memory = recording.one(path, "curves", "camera"), recording.memory
    own, size = source.rows_within(start, end), math.prod(source.shape)
    most = min(limits.MOTION_STEPS, limits.PAYLOAD_BYTES // size)
    if not 2 <= (count := own.stop - own.start) <= most:
        raise ValidationError(
            f"{path}: expected 2 to {most:,} rows in the stretch, found {count:,}."
        )
    weights = [float(i not in (hidden or ())) for i in range(size * (source.kind == "curves"))]
    metric = {"weights": weights} if any(weights) and not all(weights) else None
    field = f"{DATA}.{source.track.path}".rstrip(".")
    motion = source.take(range(own.start, own.stop))
    # Itself, and a piece at either end of it, may be among them.
    found = store.reader.match(field, motion, n + 3, metric=metric, collection=memory.collection)
    stretches: list[tuple[int, slice, float | None]] = [(memory.id, own, None)]
    arrays = found["ids"], found["starts"], found["stops"], found["distances"]
    for other, begin, stop, distance in zip(*(each.tolist() for each in arrays), strict=True):
        if other != memory.id or stop <= own.start or begin >= own.stop:
            stretches.append((other, slice(begin, stop), distance))
    return {
        "stretches": [_stretch(store, path, first, *each) for each in stretches[: n + 1]],
        "compared": metric and [weights.count(1), len(weights)],
        "has_more": len(stretches) > n + 1 and n < _MOST_MATCHES,
    }


def verdict(store: Handles, memory_id: int, audit: str) -> dict[str, Any]:
    """The audit of one episode by one series. `moving` is the episode without its idle ends."""
    recording = store.recording(memory_id)
    at, memory = recording.one(audit, "curves").at, recording.memory
    if not (row := store.audit(memory.collection, audit).get(memory.id)):
        return {"flags": []}
    scores = row["scores"] if row["scores"] is None else row["scores"][: len(at)]
    return {
        "flags": row["flags"],
        "reason": row["reason"],
        "moving": at.take([row["starts"], row["stops"] - 1], mode="clip").tolist(),
        "curves": None if scores is None else drawing.curves(scores, at[: len(scores)], ["score"]),
    }


def _stretch(
    store: Handles, path: str, first: int, memory_id: int, rows: slice, distance: float | None
) -> dict[str, Any]:
    record, recording = store.brief(memory_id), store.recording(memory_id)
    session = record["session_id"] and store.reader.get_session(record["session_id"])
    cameras = [name for name, each in recording.series.items() if each.kind == "camera"]
    one = recording.found.get(path)
    at, names = (one.at[rows], one.track.names) if one else (np.arange(rows.start, rows.stop), ())
    has_curves = one and one.kind == "curves"
    return {
        "memory": record,
        "session": session and display.in_brief(session),
        "distance": distance,
        "start": at[0].item(),
        "end": at[-1].item(),
        "is_stamped": recording.is_stamped,
        "names": names,
        "cameras": cameras,
        "curves": one and has_curves and drawing.curves(one.values, one.at, names, first, rows),
    }


def _told(path: str, one: Played) -> dict[str, Any]:
    is_array = len(one.track.shapes) == 1 and (one.kind != "camera" or len(one.shape) > 1)
    size = " × ".join(map(str, (len(one.at), *one.shape * is_array)))
    summary = f"{size} {'video' if one.track.is_video else one.track.dtype if is_array else 'rows'}"
    if is_array and one.kind == "text" and not one.is_small:
        summary += ", too many numbers to chart"
    told = {"path": path, "kind": one.kind, "summary": summary}
    return told | {"can_match": is_array, "width": math.prod(one.shape)}


def _rank(one: Played) -> tuple[bool, ...]:
    """After the cameras come tables, then single columns, then constants, counters and stamps."""
    if one.kind != "curves":
        return (one.kind == "text",) * 3
    before, after, is_single = one.sample[:-1], one.sample[1:], math.prod(one.shape) == 1
    return True, bool((after == before).all() or (is_single and (after > before).all())), is_single
