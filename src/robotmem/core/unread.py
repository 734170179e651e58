"""A payload that stays where it is, in a store or a file, until its bytes are wanted."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

# A multiple of 3, so that the base64 of the chunks joins up.
_CHUNK_BYTES = 3 << 20


@dataclass(frozen=True, slots=True)
class Unread:
    """`read` gives the bytes from one offset to another, while the snapshot or file is open."""

    size: int
    read: Callable[[int, int], bytes | memoryview]

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, span: slice) -> bytes:
        start, stop, _ = span.indices(self.size)
        return bytes(self.read(start, stop))


Payload: TypeAlias = bytes | bytearray | Unread


def chunks(payload: Payload) -> Iterator[bytes | bytearray]:
    for start in range(0, len(payload), _CHUNK_BYTES):
        yield payload[start : start + _CHUNK_BYTES]


def loaded(payload: Payload) -> bytes | bytearray:
    """With no second copy on the way."""
    if not isinstance(payload, Unread):
        return payload
    whole = bytearray(len(payload))
    for number, chunk in enumerate(chunks(payload)):
        whole[number * _CHUNK_BYTES : (number + 1) * _CHUNK_BYTES] = chunk
    return whole
