"""A vector for each frame of a series of images, made once, and the default `frame_encoder`."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotmem.core.errors import EmbeddingError, StorageError
from robotmem.core.filters import Field
from robotmem.core.payloads import Read, refusing_damage
from robotmem.core.series import Series, channels_last, is_image
from robotmem.core.tensors import from_tensor
from robotmem.index.series import series_in
from robotmem.store.contract import Store, TryAgain
from robotmem.store.sql.reader import Reader, State
from robotmem.store.sql.writer import Writer

Vectors = NDArray[np.float32]
# From an array of shape (frames, height, width, channels), in the dtype that was saved, to a row
# for each frame. If it has a `name`, its vectors are kept in the store under that.
FrameEncoder: TypeAlias = Callable[[NDArray[Any]], ArrayLike]

_SIDE = 16
_BATCH = 32
# Vectors are saved in runs of this many, so that an interrupt loses little of a slow model's work.
_RUN = 8 * _BATCH
_WAIT_TO_SAVE = 1.0


class Thumbnails:
    """16 by 16 pixels in colour, less their mean and at unit length.

    So brightness and contrast do not matter, nor whether pixels go up to 1 or to 255.
    """

    name = "thumbnail-16"

    def __call__(self, frames: NDArray[Any]) -> NDArray[np.float32]:
        count, height, width, channels = frames.shape
        down, across = _shrinking(height), _shrinking(width)
        small = np.empty((count, _SIDE, _SIDE, 3))
        for frame, thumbnail in zip(frames, small, strict=True):
            strips = down @ frame.reshape(height, -1).astype(np.float32)
            # Grey fills all three colours, and a fourth channel is left out.
            thumbnail[:] = (across @ strips.reshape(_SIDE, width, channels))[..., :3]
        vectors = small.reshape(count, -1)
        level = np.abs(vectors).max(1, keepdims=True)
        vectors -= vectors.mean(1, keepdims=True)
        length = np.linalg.norm(vectors, axis=1, keepdims=True)
        # All that a blank frame has left is rounding.
        return (vectors / np.where(length <= 1e-4 * level, np.inf, length)).astype(np.float32)


def _shrinking(size: int) -> NDArray[np.float32]:
    """The share that each of `size` pixels has in each of the thumbnail's."""
    covered = np.clip(np.linspace(0, size, _SIDE + 1)[:, None] - np.arange(size), 0, 1)
    return (np.diff(covered, axis=0) * _SIDE / size).astype(np.float32)


class Frames:
    """It holds no snapshot and no lock while the encoder works."""

    def __init__(self, store: Store, encoder: FrameEncoder) -> None:
        self._store = store
        self.encoder = encoder

    def encode(self, images: NDArray[Any], width: int | None = None) -> Vectors:
        """A row for each image, which is NaN if the image has NaN."""
        found = []
        for first in range(0, len(images), _BATCH):
            batch = channels_last(images[first : first + _BATCH])
            is_whole = np.ones(len(batch), bool)
            if batch.dtype.kind == "f":
                is_whole = np.isfinite(batch).all((1, 2, 3))
                batch = np.nan_to_num(batch, posinf=0, neginf=0)
            vectors = self._checked(batch.copy(), width)
            vectors[~is_whole], width = np.nan, vectors.shape[1]
            found.append(vectors)
        return np.concatenate(found)

    def vectors(self, field: Field, memory_id: int, width: int) -> Vectors | None:
        """Of a memory's series, unless that has been purged. Use it under `repeatable`."""
        name = getattr(self.encoder, "name", None)
        key = (memory_id, f"{width} {name}", field.name) if isinstance(name, str) else None

        def read(reader: Reader) -> tuple[State, Series | None, dict[int, bytes]]:
            found = [series for _, series, _ in series_in(reader, field, np.array([memory_id]))]
            saved = reader.payloads.frame_vectors(*key) if key else {}
            return reader.state(), found[0] if found else None, saved

        state, series, saved = self._store.read(read)
        if series is None:
            return None
        runs = []
        for first in range(0, series.length, _RUN):
            last = min(first + _RUN, series.length)
            if len(data := saved.get(first, b"")) != 4 * width * (last - first):
                batches = self._images(state, memory_id, series, first, last)
                made = [self._encode_any(images, width) for images in batches]
                if sum(map(len, made)) < last - first:
                    return None
                data = np.concatenate(made).astype("<f4").tobytes()
                if key and self._store.writable:
                    self._save(state, key, first, data)
            runs.append(data)
        return np.frombuffer(b"".join(runs), "<f4").reshape(-1, width)

    def _images(
        self, state: State, memory_id: int, series: Series, first: int, last: int
    ) -> Iterator[Any]:
        """The only place where frames come out of a payload. It ends early after a purge."""

        def read(work: Callable[[Read], Any]) -> Any:
            with self._store.snapshot() as reader, refusing_damage(f"memory {memory_id}"):
                if reader.state() != state:
                    raise TryAgain("The store was rewritten, and its frames have moved.", math.inf)
                payloads = reader.payloads
                return work(payloads.reading(memory_id)) if payloads.exists(memory_id) else None

        video = read(series.whole) if series.is_video else None
        for start in range(first, last, _BATCH):
            steps = np.arange(start, min(start + _BATCH, last))
            images = read(partial(series.take, steps=steps)) if video is None else video[steps]
            if images is None:
                return
            yield images

    def _encode_any(self, rows: NDArray[Any], width: int) -> Vectors:
        """A list may hold images of several sizes, and steps without one."""
        if rows.dtype != object:
            return self.encode(rows, width)
        found = []
        for shape, group in groupby(rows, lambda row: getattr(row, "shape", ())):
            alike = list(group)
            blank = np.full((len(alike), width), np.nan, np.float32)
            found.append(self.encode(np.stack(alike), width) if is_image(shape) else blank)
        return np.concatenate(found)

    def _checked(self, batch: NDArray[Any], width: int | None) -> Vectors:
        try:
            vectors = np.array(from_tensor(self.encoder(batch), "frame_encoder"), np.float32)
        except Exception as error:
            raise EmbeddingError(
                f"frame_encoder failed on frames of shape {batch.shape}: {error!r}"
            ) from error
        length = width or (vectors.shape[-1] if vectors.ndim else 0)
        if not length or vectors.shape != (len(batch), length):
            raise EmbeddingError(
                f"frame_encoder: expected an array of shape ({len(batch)}, {width or 'numbers'}), "
                f"a row for each frame, found {vectors.shape}."
            )
        return vectors

    def _save(self, state: State, key: tuple[int, str, str], first: int, data: bytes) -> None:
        """They can be made again, so a search neither waits long for this nor fails."""

        def save(writer: Writer) -> None:
            if writer.state() == state:
                writer.payloads.add_frame_vectors(*key, first, data)

        with suppress(StorageError):
            self._store.write(save, _WAIT_TO_SAVE)
