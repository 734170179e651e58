"""The series of a stored episode at the steps of an export."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from robotmem.core.errors import ValidationError
from robotmem.core.series import DATA, channels_last, is_image
from robotmem.core.video import Legend
from robotmem.formats import videos
from robotmem.formats.episodes import is_numbers
from robotmem.store.episodes import Rows, Track
from robotmem.store.sql.reader import Reader

_BATCH_BYTES = 16 << 20
# LeRobot's timestamps are float32, so one may be this many nanoseconds late.
ROUNDING = 100_000
# A series with so many stamps has ended once it is silent for longer than it ever was.
_STREAM_ROWS = 10


class Steps:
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


def values_at(reader: Reader, track: Track, rows: Rows) -> Any:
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
