"""ROS 1 and ROS 2 bags. A bag is one episode, with a series for each field of each topic.

It is read twice: to know it by its content, and then in parts.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from difflib import get_close_matches
from functools import cached_property
from heapq import merge
from itertools import accumulate, pairwise
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection, MessageDefinitionFormat, Nodetype
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.base import normalize_fieldname

from robotmem.core import limits
from robotmem.core.documents import Document
from robotmem.core.errors import ValidationError, warn
from robotmem.core.series import mapped
from robotmem.formats.episodes import (
    Episode,
    Job,
    Note,
    Part,
    facts,
    fingerprint,
    inside,
    understood,
)

# Decoded, a small message takes twenty times its bytes.
PART_BYTES, PART_MESSAGES = 64 << 20, 50_000
_LEVELS = {
    "rcl_interfaces/msg/Log": {30: "warning", 40: "error", 50: "fatal"},
    "rosgraph_msgs/msg/Log": {4: "warning", 8: "error", 16: "fatal"},
}
_SPLIT = re.compile(r".*_(\d+)")
_SPLIT_GAP_NS = 1_000_000_000
_MESSAGES_A_REPORT = 256
_NAME = re.compile(r"\w+(/\w+)*", re.ASCII)
_IDL_HEADING = re.compile(r"^={80}\nIDL: .*\n", re.MULTILINE)
_DTYPES = {"char": "uint8", "octet": "uint8", "wchar": "uint16"}
_PIXELS = re.compile(r"(?:mono|bayer_[a-z]+|(rgba?|bgra?))(8|16)|(8|16|32|64)([USF])C([1-4])")
_MEASURES = ("position", "velocity", "effort")
# More names than this are not those of one robot's joints.
_MOST_JOINTS = 512


def read(job: Job) -> Iterator[Episode]:
    bags = _bags(job.path)
    for number, paths in enumerate(bags):
        with understood(paths[0], "a ROS bag"), ExitStack() as stack:
            is_ros1 = paths[0].suffix == ".bag" and paths[0].is_file()
            kind: Any = rosbag1.Reader if is_ros1 else rosbag2.Reader
            readers = [stack.enter_context(kind(path)) for path in paths]
            yield from _Bag(job, paths[0], readers, number, len(bags)).episode()


def _bags(path: Path) -> list[list[Path]]:
    """The files of each. `rosbag record --split` numbers its files, and leaves no gap in time."""
    if not path.is_dir():
        return [[path]]
    # rosbags takes only the last name of a path in metadata.yaml, but it follows links.
    files = [inside(path, file.name) for file in path.iterdir()]
    if (path / "metadata.yaml").exists():
        return [[path]]
    spans = []
    for file in (file for file in files if file.suffix == ".bag"):
        with understood(file, "a ROS bag"), rosbag1.Reader(file) as reader:
            place = int(split[1]) if (split := _SPLIT.fullmatch(file.stem)) else -2
            spans.append((reader.start_time, place, reader.end_time, file))
    bags: list[list[Path]] = []
    before = None
    for start, place, end, file in sorted(spans):
        if not (before and place == before[0] + 1 and abs(start - before[1]) < _SPLIT_GAP_NS):
            bags.append([])
        bags[-1].append(file)
        before = place, end
    return bags


class _Decoder:
    """For the messages of one type."""

    def __init__(self, kind: str, types: Any, is_ros1: bool) -> None:
        self._type, self._types = kind, types
        self._read = types.deserialize_ros1 if is_ros1 else types.deserialize_cdr

    @classmethod
    def fitting(
        cls, connection: Connection, sample: bytes, is_ros1: bool, distro: str | None
    ) -> "_Decoder | None":
        """By the bag's definition. Where that is absent or does not fit, by the standard one."""
        # Humble is the last release that left definitions out.
        release = Stores.__members__.get(f"ROS2_{distro}".upper(), Stores.ROS2_HUMBLE)
        for store in (Stores.EMPTY, Stores.ROS1_NOETIC if is_ros1 else release):
            # A stranger's definition can fail in any way, as rosbags makes code of it.
            with suppress(Exception):
                types = get_typestore(store)
                if store == Stores.EMPTY:
                    types.register(_defined(connection))
                (decoder := cls(connection.msgtype, types, is_ros1)).messages([sample])
                return decoder
        return None

    def messages(self, raws: Sequence[bytes]) -> list[Any]:
        return [self._read(raw, self._type) for raw in raws]

    def series(self, messages: Sequence[Any]) -> tuple[Document, dict[str, list[str]]]:
        """With the names of the columns of those series that have them."""
        fields = self._fields(self._type, messages)
        if self._type == "sensor_msgs/msg/Image":
            fields["data"] = _stacked(list(map(_picture, messages)))
        return _by_joint(fields) if self._type == "sensor_msgs/msg/JointState" else (fields, {})

    def _fields(self, kind: str, messages: Sequence[Any]) -> Document:
        return {
            name: self._field(field, list(map(attrgetter(normalize_fieldname(name)), messages)))
            for name, field in self._types.fielddefs[kind][1]
            if name != "structure_needs_at_least_one_member"
        }

    def _field(self, field: Any, values: list[Any]) -> Any:
        node, details = field
        if node == Nodetype.NAME:
            return self._fields(details, values)
        if node == Nodetype.BASE:
            base = details[0]
            if base == "byte":  # Its sign differs between ROS 1 and ROS 2.
                return np.array(values, np.int16)
            return values if "string" in base else np.array(values, _DTYPES.get(base, base))
        if details[0][0] == Nodetype.BASE:
            return _stacked(values) if values and isinstance(values[0], np.ndarray) else values
        inner = self._field(details[0], [item for items in values for item in items])
        bounds = list(pairwise(accumulate(map(len, values), initial=0)))
        return mapped(lambda series: _regrouped(series, bounds), inner)


class _Bag:
    def __init__(self, job: Job, path: Path, readers: list[Any], number: int, bags: int) -> None:
        self._job, self._path, self._readers = job, path, readers
        self._connections = [each for reader in readers for each in _connections(reader)]
        self._listed = sum(each.msgcount for reader in readers for each in reader.connections)
        self._number, self._bags, self._done = number, bags, 0
        self._counts: Counter[str] = Counter()
        self._samples: dict[str, bytes] = {}
        self._fitted: dict[str, _Decoder | None] = {}

    def episode(self) -> Iterator[Episode]:
        self._require_topics()
        name, start, end = self._survey()
        if not self._counts:
            raise ValidationError(f"{self._path}: expected a bag with messages, found none.")
        # What the store has in one part takes in further topics. Other parts are made again, in
        # case an import was cut short, and further topics then get parts of their own.
        held = self._job.held(name)
        chosen = [sorted(topics) for topics, is_whole in held.items() if not is_whole]
        wanted = self._decoders(sorted({*(self._job.topics or self._counts)} & {*self._counts}))
        chosen.append(sorted(set(wanted).difference(*held)))
        title = self._path.name if self._path.is_dir() else self._path.stem
        for decoders in map(self._decoders, filter(None, chosen)):
            types = {c.topic: c.msgtype for c in self._connections if c.topic in decoders}
            yield Episode(
                name,
                f"ROS bag {title}",
                {"dataset": title},
                facts(self._counts.total()),
                self._entries(decoders, start),
                {"topics": types},
                holds=frozenset(decoders),
                start=start // 1000,
                end=end // 1000,
            )
        self._report(2, 0)

    def _require_topics(self) -> None:
        known = sorted({each.topic for each in self._connections})
        for topic in self._job.topics or ():
            if topic not in known:
                offered = get_close_matches(topic, known) or known[:20]
                raise ValidationError(
                    f"topics: expected a topic of {self._path}, such as {', '.join(offered)}, "
                    f"found {topic!r}."
                )

    def _survey(self) -> tuple[str, int, int]:
        """Its fingerprint, and its first and last stamp, whichever topics are chosen."""
        digests: dict[str, Any] = defaultdict(hashlib.sha256)
        start, end = 2**64, 0
        for connection, stamp, raw in self._messages(None, 0):
            digest = digests[connection.topic]
            digest.update(b"%d %d " % (stamp, len(raw)))
            digest.update(raw)
            self._counts[connection.topic] += 1
            self._samples.setdefault(connection.topic, raw)
            start, end = min(start, stamp), max(end, stamp)
        if self._counts.total() < self._listed:
            raise ValidationError(
                f"{self._path}: expected the {self._listed:,} messages that it lists, found "
                f"{self._counts.total():,}. It was cut short. `ros2 bag reindex` saves the rest."
            )
        return fingerprint({topic: each.digest() for topic, each in digests.items()}), start, end

    def _decoders(self, topics: list[str]) -> dict[str, _Decoder]:
        decoders = {}
        for topic in topics:
            first, *others = (each for each in self._connections if each.topic == topic)
            fault = f"the bag has no definition of {first.msgtype} that fits its messages"
            decoder = self._decoder(first)
            if any(each.msgtype != first.msgtype for each in others):
                decoder, fault = None, "its messages are of several types"
            if decoder:
                decoders[topic] = decoder
            elif self._job.topics:
                raise ValidationError(f"{self._path}: {topic} cannot be read: {fault}.")
            else:
                warn(f"{self._path}: {topic} is left out: {fault}.")
        if not decoders:
            raise ValidationError(f"{self._path}: expected a topic with messages, found none.")
        return decoders

    def _decoder(self, connection: Connection) -> _Decoder | None:
        if (topic := connection.topic) not in self._fitted:
            is_ros1 = isinstance(self._readers[0], rosbag1.Reader)
            distro = None if is_ros1 else self._readers[0].ros_distro
            sample = self._samples[topic]
            self._fitted[topic] = _Decoder.fitting(connection, sample, is_ros1, distro)
        return self._fitted[topic]

    def _entries(self, decoders: dict[str, _Decoder], start: int) -> Iterator[Part | Note]:
        gathered: dict[str, list[tuple[int, bytes]]] = defaultdict(list)
        earlier: Counter[str] = Counter()
        count = size = 0
        with understood(self._path, "a ROS bag"):
            for connection, stamp, raw in self._messages(decoders, 1):
                if count >= PART_MESSAGES or size >= PART_BYTES:
                    yield from self._part(gathered, decoders, earlier, None)
                    count = size = 0
                gathered[connection.topic].append((stamp, raw))
                count, size = count + 1, size + len(raw)
            yield from self._part(gathered, decoders, earlier, None if earlier else start)

    @cached_property
    def _copies(self) -> dict[tuple[str, str], dict[str, str]]:
        """By text and context, the name of its first note on each topic, chosen or not.

        ROS 1 logs each message on two topics. One that was purged must not return by the other.
        """
        logs = {c.topic: c for c in self._connections if c.msgtype in _LEVELS}
        copies: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for topic in logs.keys() & self._counts.keys() if len(logs) > 1 else ():
            if not (decoder := self._decoder(logs[topic])):
                continue
            for number, (_, stamp, raw) in enumerate(self._messages([topic])):
                for note in _notes(topic, number, (stamp,), decoder.messages([raw])):
                    copies[note.text, str(note.context)].setdefault(topic, note.name)
        return copies

    def _part(
        self,
        gathered: dict[str, list[tuple[int, bytes]]],
        decoders: dict[str, _Decoder],
        earlier: Counter[str],
        start: int | None,
    ) -> Iterator[Part | Note]:
        """Empties `gathered`, and adds its messages to the counts of `earlier` ones.

        A part that is the whole bag has the bag's `start`, whichever topics it holds.
        """
        data: Document = {}
        names: Document = {}
        notes: list[Note] = []
        first_step, at = earlier.total(), min(each[0][0] for each in gathered.values())
        for topic in sorted(gathered):
            stamps, raws = zip(*gathered.pop(topic), strict=True)
            with understood(self._path, f"a ROS bag whose messages on {topic} fit their type"):
                messages = decoders[topic].messages(raws)
                fields, columns = decoders[topic].series(messages)
            # A field's name cannot begin with an underscore.
            data[topic] = fields | {"_" * ("stamps" in fields) + "stamps": np.array(stamps, "i8")}
            names |= {f"{topic}.{field}": each for field, each in columns.items()}
            notes += _notes(topic, earlier[topic], stamps, messages)
            earlier[topic] += len(messages)
        yield Part(first_step, data, (at if start is None else start) // 1000, names, start is None)
        for note in sorted(notes, key=lambda note: note.at):
            copies = self._copies.get((note.text, str(note.context)), {})
            yield note._replace(copies=list(copies.values()))

    def _messages(self, topics: Any, passes_done: int | None = None) -> Iterator[Any]:
        """Of these topics or of all, in order of time. With `passes_done` it reports progress."""
        streams = []
        total = sum(self._counts[topic] for topic in topics) if topics else self._listed
        for reader in self._readers:
            if chosen := [c for c in _connections(reader) if topics is None or c.topic in topics]:
                streams.append(reader.messages(chosen))
        for done, message in enumerate(merge(*streams, key=lambda each: each[1]), 1):
            yield message
            if passes_done is not None and done % _MESSAGES_A_REPORT == 0:
                self._report(passes_done, done / max(done, total))

    def _report(self, passes_done: int, share: float) -> None:
        """Progress does not fall when some topics take a pass of their own."""
        unit = max(self._listed, 1)
        self._done = max(self._done, int((2 * self._number + passes_done + share) * unit))
        self._job.progress(self._done, 2 * self._bags * unit)


def _connections(reader: Any) -> list[Any]:
    """The files' own. rosbags finds no message for a topic that metadata.yaml gives another QoS."""
    files = getattr(getattr(reader, "storage", None), "storages", [reader])
    return [connection for file in files for connection in file.connections]


def _notes(topic: str, first: int, stamps: tuple[int, ...], messages: list[Any]) -> Iterator[Note]:
    if not (levels := _LEVELS.get(messages[0].__msgtype__)):
        return
    for number, (stamp, log) in enumerate(zip(stamps, messages, strict=True), first):
        reached = [name for level, name in levels.items() if log.level >= level]
        if reached and (text := _storable(log.msg)):
            context = {"log": {"level": reached[-1], "node": _storable(log.name)}}
            yield Note(f"{topic} {number}", text, context, stamp // 1000)


def _storable(text: str) -> str:
    """Without the colour codes that nodes put in for a terminal."""
    return re.sub(r"\x1b\[[\d;]*m|\0", "", text[: limits.TEXT_CHARACTERS]).strip()


def _defined(connection: Connection) -> Any:
    text = connection.msgdef.data
    if connection.msgdef.format == MessageDefinitionFormat.MSG:
        types = get_types_from_msg(text, connection.msgtype)
    else:
        files = filter(str.strip, _IDL_HEADING.split(text))
        types = {name: each for file in files for name, each in get_types_from_idl(file).items()}
    # rosbags writes these names into Python code, which it runs.
    for kind, (constants, fields) in types.items():
        for name in (kind, *(str(each[0]) for each in (*constants, *fields))):
            if not _NAME.fullmatch(name):
                raise ValueError(f"{name!r} is no name for a type or field")
    return types


def _stacked(rows: list[Any]) -> Any:
    is_even = len({(row.shape, row.dtype) for row in rows}) == 1
    return np.array(rows) if is_even else rows


def _regrouped(series: Any, bounds: list[tuple[int, int]]) -> Any:
    """The items of all messages in one series, as a row for each message."""
    lengths = {last - first for first, last in bounds}
    if isinstance(series, np.ndarray) and len(lengths) == 1:
        return series.reshape(len(bounds), *lengths, *series.shape[1:])
    return [series[first:last] for first, last in bounds]


def _picture(image: Any) -> Any:
    """The same bytes, with height, width and channels, where the encoding is of plain pixels."""
    if not (known := _PIXELS.fullmatch(image.encoding)):
        return image.data
    colours, bits, typed_bits, kind, count = known.groups()
    letter = {"S": "i", "F": "f"}.get(kind, "u")
    dtype = np.dtype(f"{'>' if image.is_bigendian else '<'}{letter}{int(bits or typed_bits) // 8}")
    channels = int(count or len(colours or "1"))
    if len(image.data) != image.height * image.width * channels * dtype.itemsize:
        return image.data
    shape = image.height, image.width, channels
    return image.data.view(dtype).reshape(shape if channels > 1 else shape[:2])


def _by_joint(fields: Document) -> tuple[Document, dict[str, list[str]]]:
    """With the names of the columns. Arms and grippers often publish apart on one topic."""
    names: list[list[str]] = fields["name"]
    if all(each == names[0] for each in names):
        return fields, dict.fromkeys(_MEASURES, names[0])
    # Sorted, so that the columns do not depend on who spoke first.
    joints = sorted({name for each in names for name in each})
    if len(joints) > _MOST_JOINTS or any(len(set(each)) < len(each) for each in names):
        return fields, {}
    aligned = {
        measure: _held(fields[measure], names, joints)
        for measure in _MEASURES
        if any(map(len, fields[measure]))
        and all(
            len(row) in (0, len(each)) for row, each in zip(fields[measure], names, strict=True)
        )
    }
    return fields | aligned, dict.fromkeys(aligned, joints)


def _held(rows: Sequence[Any], names: list[list[str]], joints: list[str]) -> NDArray[np.float64]:
    """Each joint's latest value as of each message, and NaN before its first."""
    column_of = {joint: column for column, joint in enumerate(joints)}
    table, latest = np.empty((len(rows), len(joints))), np.full(len(joints), np.nan)
    for step, (row, each) in enumerate(zip(rows, names, strict=True)):
        if len(row):
            latest[[column_of[name] for name in each]] = row
        table[step] = latest
    return table
