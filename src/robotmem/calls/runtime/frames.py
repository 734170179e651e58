"""A vector for each frame of a series of images, made once, and the default `frame_encoder`."""

import math
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotmem.core.errors import EmbeddingError, StorageError
from robotmem.core.filters import Field
from robotmem.core.series import channels_last, is_image
from robotmem.core.tensors import from_tensor
from robotmem.store.contract import Store, TryAgain
from robotmem.store.episodes import Rows, Track, tracks_at
from robotmem.store.sql.reader import State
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
            try:
                given = self.encoder(batch.copy())
                vectors = np.array(from_tensor(given, "frame_encoder"), np.float32)
            except Exception as error:
                failure = f"frame_encoder failed on frames of shape {batch.shape}: {error!r}"
                raise EmbeddingError(failure) from error
            length = width or (vectors.shape[-1] if vectors.ndim else 0)
            if not length or vectors.shape != (len(batch), length):
                raise EmbeddingError(
                    f"frame_encoder: expected an array of shape ({len(batch)}, "
                    f"{width or 'numbers'}), a row for each frame, found {vectors.shape}."
                )
            vectors[~is_whole], width = np.nan, length
            found.append(vectors)
        return np.concatenate(found)

    def vectors(self, field: Field, episode_id: int, width: int) -> Vectors | None:
        """Of an episode's series, unless that has been purged. Use it under `repeatable`."""
        with self._store.snapshot() as reader:
            state, path = reader.state(), ".".join(field.keys)
            _, track = next(tracks_at(reader, [episode_id], path), (None, None))
        if not track:
            return None
        name = getattr(self.encoder, "name", None)
        vectors = np.full((track.length, width), np.nan, np.float32)
        for memory_id, start, size, *_ in track.pieces:
            # Vectors that were saved without the mark are of the colours in the wrong order.
            key = memory_id, f"{width} {name}{' bgr' * track.is_bgr}", field.name
            with self._store.snapshot() as reader:
                saved = reader.payloads.frame_vectors(*key) if isinstance(name, str) else {}
            for first in range(0, size, _RUN):
                steps = np.arange(start + first, start + min(first + _RUN, size))
                if len(data := saved.get(first, b"")) != 4 * width * len(steps):
                    if not (data := self._encoded(state, memory_id, track, steps, width)):
                        return None
                    if isinstance(name, str) and self._store.writable:
                        self._save(state, key, first, data)
                vectors[steps] = np.frombuffer(data, "<f4").reshape(-1, width)
        return vectors

    def _encoded(self, state: State, part: int, track: Track, steps: Rows, width: int) -> bytes:
        """The vectors of these steps as they are stored, or nothing after a purge."""
        found = []
        for start in range(0, len(steps), _BATCH):
            with self._store.snapshot() as reader:
                if reader.state() != state:
                    raise TryAgain("The store was rewritten, and its frames have moved.", math.inf)
                if not reader.payloads.exists(part):
                    return b""
                rows = track.take(reader, steps[start : start + _BATCH])
            # A list may hold images of several sizes, and steps without one.
            for shape, group in groupby(rows, lambda row: getattr(row, "shape", ())):
                alike = list(group)
                blank = np.full((len(alike), width), np.nan)
                found.append(self.encode(np.stack(alike), width) if is_image(shape) else blank)
        return np.concatenate(found).astype("<f4").tobytes()

    def _save(self, state: State, key: tuple[int, str, str], first: int, data: bytes) -> None:
        """They can be made again, so a search neither waits long for this nor fails."""

        def save(writer: Writer) -> None:
            if writer.state() == state:
                writer.payloads.add_frame_vectors(*key, first, data)

        with suppress(StorageError):
            self._store.write(save, _WAIT_TO_SAVE)
