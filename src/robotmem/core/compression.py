"""Pieces of images, compressed without loss.

Each byte is stored as its difference from the one `stride` before it, the same channel of the
pixel to its left, and Zstandard compresses those. A stride of 0 is a piece as it was given.
"""

import numpy as np

# Higher levels gain 2% on camera frames, and are a third slower.
_LEVEL = 1


def compressed(piece: bytes | bytearray, stride: int) -> tuple[int, bytes | bytearray]:
    """The stride and the data to store. A gain under a tenth is not worth the slower reads."""
    if not stride:
        return 0, piece
    import zstandard

    values = np.frombuffer(piece, np.uint8)
    differences = values.copy()
    differences[stride:] -= values[:-stride]
    data = zstandard.ZstdCompressor(_LEVEL, write_checksum=True).compress(differences.data)
    return (stride, data) if len(data) < 0.9 * len(piece) else (0, piece)


def expanded(size: int, stride: int, data: bytes) -> bytes | memoryview:
    """Raises ValueError if the piece is damaged."""
    if not stride:
        if len(data) != size:
            raise ValueError(f"a piece of {len(data)} bytes in place of {size}")
        return data
    import zstandard

    try:
        if zstandard.frame_content_size(data) != size:
            raise ValueError(f"a compressed piece that does not have its {size} bytes")
        differences = zstandard.decompress(data) + bytes(-size % stride)
    except zstandard.ZstdError as error:
        raise ValueError(f"a damaged piece ({error})") from None
    pixels = np.frombuffer(differences, np.uint8).reshape(-1, stride)
    return np.cumsum(pixels, 0, np.uint8).reshape(-1)[:size].data
