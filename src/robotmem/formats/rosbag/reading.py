"""A bag is one episode. It is read twice: to know it by its content, and then in parts."""

import hashlib
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from difflib import get_close_matches
from heapq import merge
from pathlib import Path
from typing import Any

import numpy as np
from rosbags import rosbag1, rosbag2

from robotmem.core import limits
from robotmem.core.documents import Document
from robotmem.core.errors import RobotMemWarning, ValidationError
from robotmem.formats.episodes import Episode, Job, Note, Part, facts, fingerprint
from robotmem.formats.folder import inside, understood
from robotmem.formats.rosbag.messages import Decoder

# Decoded, a small message takes twenty times its bytes.
PART_BYTES, PART_MESSAGES = 64 << 20, 50_000
_LEVELS = {
    "rcl_interfaces/msg/Log": {30: "warning", 40: "error", 50: "fatal"},
    "rosgraph_msgs/msg/Log": {4: "warning", 8: "error", 16: "fatal"},
}
_SPLIT = re.compile(r".*_(\d+)")
_SPLIT_GAP_NS = 1_000_000_000
_MESSAGES_A_REPORT = 256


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


class _Bag:
    def __init__(self, job: Job, path: Path, readers: list[Any], number: int, bags: int) -> None:
        self._job, self._path, self._readers = job, path, readers
        self._connections = [each for reader in readers for each in _connections(reader)]
        self._listed = sum(each.msgcount for reader in readers for each in reader.connections)
        self._number, self._bags = number, bags
        self._counts: Counter[str] = Counter()
        self._samples: dict[str, bytes] = {}

    def episode(self) -> Iterator[Episode]:
        self._require_topics()
        name, start, end = self._survey()
        if not self._counts:
            raise ValidationError(f"{self._path}: expected a bag with messages, found none.")
        wanted = {*(self._job.topics or self._counts), *self._job.held(name)}
        decoders = self._decoders(sorted(wanted & self._counts.keys()))
        title = self._path.name if self._path.is_dir() else self._path.stem
        yield Episode(
            name,
            f"ROS bag {title}",
            {"dataset": title},
            facts(sum(self._counts[topic] for topic in decoders)),
            self._entries(decoders),
            {"topics": {c.topic: c.msgtype for c in self._connections if c.topic in decoders}},
            frozenset(decoders),
            start // 1000,
            end // 1000,
        )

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

    def _decoders(self, topics: list[str]) -> dict[str, Decoder]:
        is_ros1 = isinstance(self._readers[0], rosbag1.Reader)
        distro = None if is_ros1 else self._readers[0].ros_distro
        decoders = {}
        for topic in topics:
            first, *others = (each for each in self._connections if each.topic == topic)
            fault = f"the bag has no definition of {first.msgtype} that fits its messages"
            decoder = Decoder.fitting(first, self._samples[topic], is_ros1, distro)
            if any(each.msgtype != first.msgtype for each in others):
                decoder, fault = None, "its messages are of several types"
            if decoder:
                decoders[topic] = decoder
            elif self._job.topics:
                raise ValidationError(f"{self._path}: {topic} cannot be read: {fault}.")
            else:
                text = f"{self._path}: {topic} is left out: {fault}."
                warnings.warn(text, RobotMemWarning, stacklevel=2)
        if not decoders:
            raise ValidationError(f"{self._path}: expected a topic with messages, found none.")
        return decoders

    def _entries(self, decoders: dict[str, Decoder]) -> Iterator[Part | Note]:
        gathered: dict[str, list[tuple[int, bytes]]] = defaultdict(list)
        earlier: Counter[str] = Counter()
        count = size = 0
        with understood(self._path, "a ROS bag"):
            for connection, stamp, raw in self._messages(decoders, 1):
                if count >= PART_MESSAGES or size >= PART_BYTES:
                    yield from self._part(gathered, decoders, earlier)
                    count = size = 0
                gathered[connection.topic].append((stamp, raw))
                count, size = count + 1, size + len(raw)
            yield from self._part(gathered, decoders, earlier)

    def _part(
        self,
        gathered: dict[str, list[tuple[int, bytes]]],
        decoders: dict[str, Decoder],
        earlier: Counter[str],
    ) -> Iterator[Part | Note]:
        """Empties `gathered`, and adds its messages to the counts of `earlier` ones."""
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
        yield Part(first_step, data, at // 1000, names)
        yield from sorted(notes, key=lambda note: note.at)

    def _messages(self, topics: Any, passes_done: int) -> Iterator[tuple[Any, int, bytes]]:
        """Of these topics or of all, in order of time."""
        streams = []
        total = sum(self._counts[topic] for topic in topics) if topics else self._listed
        for reader in self._readers:
            if chosen := [c for c in _connections(reader) if topics is None or c.topic in topics]:
                streams.append(reader.messages(chosen))
        unit = max(self._listed, 1)
        before = (2 * self._number + passes_done) * unit
        for done, message in enumerate(merge(*streams, key=lambda each: each[1]), 1):
            yield message
            if done % _MESSAGES_A_REPORT == 0 or done == total:
                share = unit * done // max(done, total)
                self._job.progress(before + share, 2 * self._bags * unit)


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
