"""Payloads, and the vectors of their frames.

A payload's first piece is in `payloads`, and any others are in `payload_pieces`. In one value, a
late array would cost all before it: SQLite reaches a page of a blob only through the earlier ones.

A piece has `size` bytes of the payload. Those of images are compressed without loss: each byte is
stored as its difference from the one `stride` before it, the same channel of the pixel to its left,
and Zstandard compresses those. A stride of 0 is a piece as it was given.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from robotmem.core import payloads
from robotmem.core.documents import loads
from robotmem.core.payloads import LazyPayload, Payload, Read, loaded, refusing_damage
from robotmem.store.sql.conditions import entries
from robotmem.store.sql.connection import Cursor, Parameters, Statements

_TABLES = "frame_vectors", "payload_pieces", "payloads"
# SQL: what the memory `m` has in these tables.
STORED_BYTES = " + ".join(
    f"coalesce((SELECT sum(length(data)) FROM {table} WHERE memory_id = m.id), 0)"
    for table in _TABLES
)
_PAGE = 256
# A larger first piece, which holds long JSON lists, is read by itself.
_BATCHED_BYTES = 32 << 10
# Higher levels gain 2% on camera frames, and are a third slower.
_LEVEL = 1


class Payloads(Statements):
    def add(self, memory_id: int, payload: Payload) -> None:
        whole = loaded(payload)
        with refusing_damage():
            rest = payloads.pieces(whole)
        sql = "INSERT INTO payloads (memory_id, data) VALUES (?, ?)"
        self._db.rows(sql, (memory_id, whole[: rest[0][0]] if rest else whole))
        for start, stop, stride in rest:
            self._db.rows(
                """INSERT INTO payload_pieces (memory_id, start, size, stride, data)
                VALUES (?, ?, ?, ?, ?)""",
                (memory_id, start, stop - start, *_compressed(whole[start:stop], stride)),
            )

    def replace(self, memory_id: int, payload: Payload) -> None:
        for table in _TABLES:
            self._db.rows(f"DELETE FROM {table} WHERE memory_id = ?", (memory_id,))
        self.add(memory_id, payload)

    def lazy(self, memory_id: int) -> Payload | None:
        """All but its first piece stays in the store, and can be read while this snapshot lasts."""
        sql = """SELECT data, (SELECT start + size FROM payload_pieces WHERE memory_id = ?1
            ORDER BY start DESC LIMIT 1) FROM payloads WHERE memory_id = ?1"""
        if not (rows := self._db.rows(sql, (memory_id,))):
            return None
        head, size = rows[0]
        if size is None:
            return bytes(head)
        rest = self.reading(memory_id)

        def read(start: int, stop: int) -> bytes:
            with refusing_damage(f"memory {memory_id}"):
                later = rest(max(start, len(head)), max(stop, len(head)))
                return b"".join([head[start:stop], later])

        return LazyPayload(size, read)

    def whole(self, memory_id: int) -> bytes | bytearray | None:
        payload = self.lazy(memory_id)
        return None if payload is None else loaded(payload)

    def exists(self, memory_id: int) -> bool:
        return bool(self._db.rows("SELECT 1 FROM payloads WHERE memory_id = ?", (memory_id,)))

    def heads(self, ids: Sequence[int]) -> Iterator[tuple[int, bytes]]:
        """Each of these memories that has a payload, in order, with its first piece."""
        for first in range(0, len(ids), _PAGE):
            page = list(ids[first : first + _PAGE])
            sql = f"""SELECT memory_id, CASE WHEN length(data) <= {_BATCHED_BYTES} THEN data END
                FROM payloads WHERE memory_id IN ?"""
            found = dict(self._db.rows(sql, (page,)))
            alone = "SELECT data FROM payloads WHERE memory_id = ?"
            for i in filter(found.__contains__, page):
                yield i, found[i] or self._db.value(alone, (i,))

    def reading(self, memory_id: int, head: bytes = b"") -> Read:
        """Reads only the pieces that it needs, and keeps the last for what follows in it."""
        held_from, held = 0, head

        def read(start: int, stop: int) -> memoryview:
            nonlocal held_from, held
            if start < stop and not held_from <= start < stop <= held_from + len(held):
                held_from, held = self._span(memory_id, start, stop)
            span = memoryview(held)[start - held_from : stop - held_from]
            if len(span) != stop - start:
                raise ValueError(f"no bytes from {start} to {stop}")
            return span

        return read

    def _span(self, memory_id: int, start: int, stop: int) -> tuple[int, bytes]:
        rows = self._db.rows(
            f"""SELECT start, size, stride, data FROM payload_pieces WHERE memory_id = ?1
            AND start > ?2 - {payloads.PIECE_BYTES} AND start < ?3 AND start + size > ?2
            ORDER BY start""",
            (memory_id, start, stop),
        )
        if any(a[0] + a[1] != b[0] for a, b in pairwise(rows)):
            raise ValueError(f"a gap between {start} and {stop}")
        if rows:
            return rows[0][0], b"".join(_expanded(*row[1:]) for row in rows)
        return 0, b"".join(head for _, head in self.heads([memory_id]))

    def perceptions(self, collection: str, n: int) -> list[int]:
        """The active ones that were stored last, the latest first."""
        sql = """SELECT id FROM memories WHERE collection = ?
            AND status = 'active' AND perception_type IS NOT NULL ORDER BY id DESC LIMIT ?"""
        return self._db.column(sql, (collection, n))

    def edited_after(self, cursor: Cursor) -> list[int]:
        """Perceptions that may have got their payload since, as a sync can leave it behind."""
        bind = Parameters()
        sql = f"""SELECT id FROM memories WHERE {self._db.after("revision", cursor, bind)}
            AND {self._db.after("edited", cursor, bind)} AND perception_type IS NOT NULL"""
        return self._db.column(sql, bind)

    def types_in(self, session_key: int) -> dict[int, str | None]:
        """The perception type of each of a session's active memories, in order."""
        sql = f"""SELECT m.id, m.perception_type FROM ({entries("?1")}) AS seen
            CROSS JOIN memories m WHERE m.id = seen.id AND m.status = 'active'
            ORDER BY seen.position"""
        return dict(self._db.rows(sql, (session_key,)))

    def active(self, ids: Sequence[int]) -> list[int]:
        sql = "SELECT id FROM memories WHERE id IN ? AND status IN ('active', 'active part')"
        return self._db.column(sql, (list(ids),))

    def having(self, ids: Sequence[int]) -> list[int]:
        return self._db.column("SELECT memory_id FROM payloads WHERE memory_id IN ?", (list(ids),))

    def with_names(self, collection: str) -> Iterator[Any]:
        """The metadata that may name columns, of memories of any status, the oldest first."""
        sql = """SELECT id, metadata FROM memories WHERE id > ? AND collection || '' = ?
            AND metadata LIKE ? ORDER BY id LIMIT ?"""
        rows, size = [(0, "")], 1
        while rows := self._db.rows(sql, (rows[-1][0], collection, '%"names":{"%', size)):
            yield from (loads(metadata) for _, metadata in rows)
            size = _PAGE

    def frame_vectors(self, memory_id: int, encoder: str, path: str) -> dict[int, bytes]:
        """Runs of them, by their first step."""
        sql = """SELECT first_step, data FROM frame_vectors
            WHERE memory_id = ? AND encoder = ? AND path = ?"""
        return dict(self._db.rows(sql, (memory_id, encoder, path)))

    def add_frame_vectors(
        self, memory_id: int, encoder: str, path: str, first_step: int, data: bytes
    ) -> None:
        """Does nothing if the memory is purged."""
        self._db.rows(
            """INSERT INTO frame_vectors (memory_id, encoder, path, first_step, data)
            SELECT id, ?, ?, ?, ? FROM memories WHERE id = ?
            ON CONFLICT (memory_id, encoder, path, first_step)
            DO UPDATE SET data = excluded.data""",
            (encoder, path, first_step, data, memory_id),
        )


def _compressed(piece: bytes | bytearray, stride: int) -> tuple[int, bytes | bytearray]:
    """The stride and the data to store. A gain under a tenth is not worth the slower reads."""
    if not stride:
        return 0, piece
    import zstandard

    values = np.frombuffer(piece, np.uint8)
    differences = values.copy()
    differences[stride:] -= values[:-stride]
    data = zstandard.ZstdCompressor(_LEVEL, write_checksum=True).compress(differences.data)
    return (stride, data) if len(data) < 0.9 * len(piece) else (0, piece)


def _expanded(size: int, stride: int, data: bytes) -> bytes | memoryview:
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
