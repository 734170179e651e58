"""Images as vectors: what `frame_encoder` takes, and its default."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

# From an array of shape (frames, height, width, channels), in the dtype that was saved, to a row
# for each frame. If it has a `name`, its vectors are kept in the store under that.
FrameEncoder: TypeAlias = Callable[[NDArray[Any]], ArrayLike]

_SIDE = 16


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
