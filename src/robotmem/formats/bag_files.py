"""The messages in one file of a ROS bag, in order of time: ROS 1, MCAP or SQLite.

The readers of rosbags need a file's index, which a recorder that was killed has not written, and
hold ROS 1's in memory. These go through the records instead, and take all that is whole.
"""

import bz2
import heapq
import math
import os
import re
import shutil
import sqlite3
import struct
import zlib
from collections.abc import Callable, Container, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from io import BytesIO
from itertools import islice, pairwise
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, BinaryIO, NamedTuple, TypeAlias

from lz4.frame import LZ4FrameDecompressor
from rosbags.rosbag1.reader import Header, normalize, read_bytes, read_uint32
from rosbags.typesys.msg import normalize_msgtype
from zstandard import ZstdDecompressor

_ZSTANDARD = b"(\xb5/\xfd"
_ROS1, _MCAP = b"#ROSBAG V2.0\n", b"\x89MCAP0\r\n"
# Positions begin after this. Those of SQLite are the ids of rows.
_MAGIC = re.compile(b"%s|%s|(?=SQLite)" % (_ROS1, _MCAP))
_CUT = "it ends too early"
_BATCH_BYTES, _ENTRY_BYTES = 1 << 20, 100
# Each gives what it can of data that is cut short.
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "bz2": bz2.BZ2Decompressor,
    "lz4": LZ4FrameDecompressor,
    "zstd": lambda: ZstdDecompressor().decompressobj(),
}
# A stamp in nanoseconds, the number of a channel, and the serialized message.
_Entry: TypeAlias = tuple[int, int, bytes]


class Channel(NamedTuple):
    topic: str
    type: str
    serialization: str
    definition: str


@dataclass(order=True)
class _Batch:
    """A run of records, with the earliest stamp and the channels of their messages."""

    start: float
    position: int
    records: int = 0
    size: int = 0
    channels: set[int] = field(default_factory=set)


class BagFile:
    """It is read through once when it is made. `fault` then says why not all of it could be.

    :param scratch: A folder for a copy, where the file cannot be read as it is.
    """

    def __init__(self, path: Path, scratch: Path, advance: Callable[[float], None]) -> None:
        if path.suffix == ".zstd":
            with path.open("rb") as packed, (path := scratch / path.stem).open("wb") as plain:
                ZstdDecompressor().copy_stream(packed, plain)
        self.path, self._size, self._advance = path, path.stat().st_size, advance
        self.channels: dict[int, Channel] = {}
        self._schemas: dict[int, tuple[str, str]] = {}
        with path.open("rb") as file:
            if not (magic := _MAGIC.match(head := file.read(18))):
                raise ValueError("it begins as neither a ROS 1 bag of version 2, MCAP nor SQLite")
            self.is_ros1, self._is_mcap = magic[0] == _ROS1, magic[0] == _MCAP
            file.seek(-len(_MCAP), os.SEEK_END)
            self.fault = _CUT if self._is_mcap and file.read() != _MCAP else ""
        # SQLite would fill up half a page with zeros, and those would pass for a message.
        if not magic[0] and (spare := self._size % max(head[16] << 8, head[17] << 16, 1)):
            self.path, self.fault = Path(mkdtemp(dir=scratch), path.name), _CUT
            shutil.copyfile(path, self.path)
            os.truncate(self.path, self._size - spare)
        self._record = self._ros1_record if self.is_ros1 else self._mcap_record
        self._batches: list[_Batch] = []
        self.end, unreported = 0, self._size
        for position, entries in self._records(magic.end()):
            if not self._batches or self._batches[-1].size >= _BATCH_BYTES:
                self._batches.append(batch := _Batch(math.inf, position))
                advance(step := min(_BATCH_BYTES, unreported))
                unreported -= step
            batch.records += 1
            for stamp, number, raw in entries:
                batch.start, self.end = min(batch.start, stamp), max(self.end, stamp)
                batch.size += len(raw) + _ENTRY_BYTES
                batch.channels.add(number)
        self._batches.sort()
        self.start = self._batches[0].start if self._batches else 0
        advance(unreported)

    def messages(self, topics: Container[str] | None, counts: bool) -> Iterator[tuple[Any, ...]]:
        """The channel, stamp and bytes of each. A pass that `counts` reports its progress."""
        wanted = {n for n, each in self.channels.items() if topics is None or each.topic in topics}
        waiting: list[tuple[Any, ...]] = []
        for batch, later in pairwise([*self._batches, _Batch(math.inf, 0)]):
            count = batch.records if wanted & batch.channels else 0
            for position, entries in islice(self._records(batch.position), count):
                for place, (stamp, number, raw) in enumerate(entries):
                    if number in wanted:  # Equal stamps are in the order that rosbags gives them.
                        order = stamp, number * self.is_ros1, position, place
                        heapq.heappush(waiting, (*order, number, raw))
            while waiting and waiting[0][0] < later.start:
                stamp, *_, number, raw = heapq.heappop(waiting)
                is_packed = not self.is_ros1 and raw.startswith(_ZSTANDARD)
                yield self.channels[number], stamp, _unpacked(raw, "zstd") if is_packed else raw
            self._advance(counts * self._size / len(self._batches))

    @contextmanager
    def _noting_damage(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if getattr(error, "errno", None):  # That is the disk's fault, and may pass.
                raise
            self.fault = self.fault or str(error) or repr(error)

    def _records(self, position: int) -> Iterator[tuple[int, list[_Entry]]]:
        """From this position on, that of each record and its messages."""
        with self._noting_damage(), self.path.open("rb") as file:
            if not (self.is_ros1 or self._is_mcap):
                yield from self._rows(position)
                return
            while file.seek(position) < self._size - len(_MCAP) * self._is_mcap:
                yield position, self._record(file)
                position = file.tell()

    def _chunk(self, data: bytes, compression: str, checksum: int = 0) -> list[_Entry]:
        entries = []
        with self._noting_damage():
            file = BytesIO(data := _unpacked(data, compression))
            if checksum and checksum != zlib.crc32(data):
                raise ValueError("a chunk fails its checksum")
            while file.tell() < len(data):
                entries += self._record(file)
        return entries

    def _ros1_record(self, file: BinaryIO) -> list[_Entry]:
        header, size = Header.read(file), read_uint32(file)
        match header.get_uint8("op"):
            case 2:
                raw = read_bytes(file, size)
                return [(header.get_time("time"), header.get_uint32("conn"), raw)]
            case 4:  # An index, whose size early recorders wrote wrongly.
                size = 12 * header.get_uint32("count")
            case 5:
                return self._chunk(self._body(file, size), header.get_string("compression"))
            case 7:
                told = Header.read(BytesIO(struct.pack("<I", size) + read_bytes(file, size)))
                kind, topic = told.get_string("type"), normalize(header.get_string("topic"))
                text = told.get("message_definition", b"").decode(errors="replace")
                channel = Channel(topic, normalize_msgtype(kind), "ros1", text)
                self.channels.setdefault(header.get_uint32("conn"), channel)
                return []
        self._body(file, size)
        return []

    def _mcap_record(self, file: BinaryIO) -> list[_Entry]:
        op, size = struct.unpack("<BQ", read_bytes(file, 9))
        data = self._body(file, size)
        if op == 5 and len(data) == size:
            number, stamp = struct.unpack_from("<H4xQ", data)
            return [(stamp, number, data[22:])]
        body = BytesIO(data)
        if op == 6:
            (checksum,), compression = struct.unpack("<24xI", body.read(28)), _text(body)
            return self._chunk(data[body.tell() + 8 :], compression, checksum * (len(data) == size))
        if not op or len(data) < size:
            raise ValueError(_CUT)
        if op == 3:
            number, kind, _ = int.from_bytes(body.read(2), "little"), _text(body), _text(body)
            self._schemas[number] = kind, _text(body)
        elif op == 4:
            (number, schema), topic = struct.unpack("<HH", body.read(4)), _text(body)
            kind, text = self._schemas.get(schema, ("", ""))
            self.channels[number] = Channel(topic, normalize_msgtype(kind), _text(body), text)
        return []

    def _body(self, file: BinaryIO, size: int) -> bytes:
        data = file.read(size if isinstance(file, BytesIO) else min(size, self._size))
        self.fault = _CUT if len(data) < size else self.fault
        return data

    def _rows(self, first: int) -> Iterator[tuple[int, list[_Entry]]]:
        """Without locks SQLite reads a `-wal` file too, and writes nothing beside it."""
        address = f"{self.path.as_uri()}?mode=ro&vfs={'win32' if os.name == 'nt' else 'unix'}-none"
        address += "" if Path(f"{self.path}-wal").exists() else "&immutable=1"
        with closing(sqlite3.connect(address, uri=True)) as db:
            # The second lets it open a file that is shorter than its header says.
            db.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA writable_schema = ON")
            if not self.channels:
                db.text_factory = lambda raw: raw.decode(errors="replace")
                sql = "SELECT topic_type, encoded_message_definition FROM message_definitions"
                has_them = db.execute("PRAGMA table_info(message_definitions)").fetchall()
                texts = dict(db.execute(sql) if has_them else ())
                sql = "SELECT id, name, type, serialization_format FROM topics"
                for number, *told in db.execute(sql):
                    self.channels[number] = Channel._make([*told, texts.get(told[1], "")])
            sql = "SELECT id, timestamp, topic_id, data FROM messages WHERE id >= ? ORDER BY id"
            for position, stamp, number, raw in db.execute(sql, (first,)):
                yield position, [(stamp, number, raw)]


def _text(body: BinaryIO) -> str:
    return read_bytes(body, read_uint32(body)).decode(errors="replace")


def _unpacked(data: bytes, compression: str) -> bytes:
    return data if compression in ("", "none") else _DECOMPRESSORS[compression]().decompress(data)
