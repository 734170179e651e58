"""Compressed video as a value in a perception's data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from robotmem.core import mp4
from robotmem.core.errors import ValidationError


@dataclass(frozen=True, slots=True)
class Video:
    """An mp4 that reads like an array of RGB frames, and decodes only those that are asked for.

    :param data: The bytes of the mp4.
    :param shape: Frames, height, width and 3.
    :param fps: Frames a second.
    """

    data: bytes = field(repr=False)
    shape: tuple[int, ...]
    fps: float

    def __post_init__(self) -> None:
        if not isinstance(self.data, bytes):
            raise ValidationError(f"Video: expected bytes, found {type(self.data).__name__}.")
        shape = tuple(self.shape)
        if shape[3:] != (3,) or not all(isinstance(n, int | np.integer) and n > 0 for n in shape):
            raise ValidationError(
                f"Video: expected a shape of (frames, height, width, 3), found {shape}."
            )
        if shape[0] > len(self.data):
            raise ValidationError(f"Video: {len(self.data)} bytes cannot hold {shape[0]} frames.")
        if not 0 < self.fps < math.inf:
            raise ValidationError(f"Video: expected a positive fps, found {self.fps!r}.")
        object.__setattr__(self, "shape", tuple(map(int, shape)))
        object.__setattr__(self, "fps", float(self.fps))

    @property
    def dtype(self) -> np.dtype[np.uint8]:
        return np.dtype(np.uint8)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[NDArray[np.uint8]]:
        return mp4.frames(self.data, self.shape, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        first, *rest = key if isinstance(key, tuple) and key else (key,)
        if first is None or first is Ellipsis:
            return self[:][key]
        asked = np.arange(len(self))[first]
        steps, places = np.unique(asked, return_inverse=True)
        frames = np.empty((len(steps), *self.shape[1:]), np.uint8)
        for place, frame in enumerate(mp4.frames(self.data, self.shape, steps.tolist())):
            frames[place] = frame
        if isinstance(first, slice):
            return frames[(slice(None, None, -1 if (first.step or 1) < 0 else 1), *rest)]
        return frames[(places.reshape(asked.shape), *rest)]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("A Video becomes an array only by decoding, which copies.")
        return np.asarray(self[:], dtype)
