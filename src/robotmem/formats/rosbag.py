"""ROS 1 and ROS 2 bags. A bag is one episode, with a series for each field of each topic.

It is read three times: to find its messages, to know it by its content, and then in parts.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache, cached_property
from heapq import merge
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ruamel.yaml import YAML

from robotmem.core import limits
from robotmem.core.documents import Document
from robotmem.core.errors import ValidationError
from robotmem.formats import inside, understood
from robotmem.formats.bag_files import BagFile
from robotmem.formats.bag_messages import Decoder
from robotmem.formats.episodes import Episode, Job, Note, Part, fingerprint
from robotmem.formats.facts import facts

# Decoded, a small message takes twenty times its bytes.
PART_BYTES, PART_MESSAGES = 64 << 20, 50_000
# A part also ends once its compressed depth images would take so much as arrays.
_DEPTH_BYTES = 256 << 20
_LEVELS = {
    "rcl_interfaces/msg/Log": {30: "warning", 40: "error", 50: "fatal"},
    "rosgraph_msgs/msg/Log": {4: "warning", 8: "error", 16: "fatal"},
}
_SPLIT = re.compile(r".*_(\d+)(\.bag)?")
_SPLIT_GAP_NS = 1_000_000_000
_Gathered = dict[str, list[tuple[int, bytes]]]
_SUFFIXES = ".bag", ".active", ".mcap", ".db3"


def read(job: Job) -> Iterator[Episode]:
    paths, told = _listing(job)
    total, done = 3 * sum(path.stat().st_size for path in paths), 0.0

    def advance(size: float) -> None:
        nonlocal done
        job.progress(min(int(done := done + size), total), total)

    with TemporaryDirectory() as scratch:
        files = []
        for path in paths:
            with understood(path, "a ROS bag"):
                files.append(BagFile(path, Path(scratch), advance))
            if fault := files[-1].fault.rstrip("."):
                job.left_out[f"what is damaged or cut off in {path.name} ({fault})"] = None
        for bag in [files] if told else _split(files):
            is_all = told or (len(bag) == len(files) and not bag[0].is_ros1)
            with understood(path := job.path if is_all else bag[0].path, "a ROS bag"):
                yield from _Bag(job, path, bag, told).episode()
    advance(total)


def _listing(job: Job) -> tuple[list[Path], Document]:
    """The files, and what metadata.yaml says. A recorder that was killed has not written that."""
    if not job.path.is_dir():
        return [job.path], {}
    if not (path := inside(job.path, "metadata.yaml")).exists():
        names = sorted(each.name for each in job.path.iterdir() if each.suffix in _SUFFIXES)
        return [inside(job.path, name) for name in names], {}
    with understood(path, "a ROS bag's metadata, which `ros2 bag reindex` makes anew"):
        told = YAML(typ="safe").load(path)["rosbag2_bagfile_information"]
        paths = [inside(job.path, Path(name).name) for name in told["relative_file_paths"]]
    job.left_out.update({f"{p.name}, which is missing": None for p in paths if not p.exists()})
    return [each for each in paths if each.exists()], told


def _split(files: list[BagFile]) -> list[list[BagFile]]:
    """The files of each bag. A recorder that splits one numbers them, and leaves no gap in time."""
    bags: list[list[BagFile]] = []
    before = None
    for file in sorted(files, key=lambda each: each.start):
        place = int(split[1]) if (split := _SPLIT.fullmatch(file.path.stem)) else -2
        if not (before and place == before[0] + 1 and abs(file.start - before[1]) < _SPLIT_GAP_NS):
            bags.append([])
        bags[-1].append(file)
        before = place, file.end + 1
    return bags


class _Bag:
    def __init__(self, job: Job, path: Path, files: list[BagFile], told: Document) -> None:
        self._job, self._path, self._files, self._told = job, path, files, told
        self._channels = [each for file in files for each in file.channels.values()]
        self._counts: Counter[str] = Counter()
        self._samples: dict[str, bytes] = {}
        self._decoder = cache(self._fitted)

    def episode(self) -> Iterator[Episode]:
        self._require_topics()
        name, start, end = self._survey()
        if not self._counts:
            raise self._nothing("a bag with messages")
        # What the store has in one part takes in further topics. Other parts are made again, in
        # case an import was cut short, and further topics then get parts of their own.
        held = self._job.held(name)
        chosen = [sorted(topics) for topics, is_whole in held.items() if not is_whole]
        wanted = self._decoders(sorted({*(self._job.topics or self._counts)} & {*self._counts}))
        chosen.append(sorted(set(wanted).difference(*held)))
        title = self._path.name if self._path.is_dir() else self._path.stem
        for decoders in map(self._decoders, filter(None, chosen)):
            types = {c.topic: c.type for c in self._channels if c.topic in decoders}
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

    def _require_topics(self) -> None:
        known = sorted({each.topic for each in self._channels})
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
        for channel, stamp, raw in self._messages(None):
            digest = digests[channel.topic]
            digest.update(b"%d %d " % (stamp, len(raw)))
            digest.update(raw)
            self._counts[channel.topic] += 1
            self._samples.setdefault(channel.topic, raw)
            start, end = min(start, stamp), max(end, stamp)
        if (lacking := self._told.get("message_count", 0) - self._counts.total()) > 0:
            self._job.left_out[f"{lacking:,} messages that it lists and does not have"] = None
        return fingerprint({topic: each.digest() for topic, each in digests.items()}), start, end

    def _decoders(self, topics: list[str]) -> dict[str, Decoder]:
        decoders = {}
        for topic in topics:
            first, *others = (each for each in self._channels if each.topic == topic)
            fault = f"the bag has no definition of {first.type} that fits its messages"
            if first.serialization not in ("cdr", "ros1"):
                fault = f"its messages are serialized as {first.serialization}, and not by ROS"
            decoder = self._decoder(topic)
            if any(each.type != first.type for each in others):
                decoder, fault = None, "its messages are of several types"
            if decoder:
                decoders[topic] = decoder
            elif self._job.topics:
                raise ValidationError(f"{self._path}: {topic} cannot be read: {fault}.")
            else:
                self._job.left_out[f"{topic}, as {fault}"] = None
        if not decoders:
            raise self._nothing("a topic that can be read")
        return decoders

    def _nothing(self, expected: str) -> ValidationError:
        told = "".join(f" Left out: {each}." for each in list(self._job.left_out)[:3])
        if any(file.fault for file in self._files):
            told += " `mcap recover`, `rosbag reindex` or `sqlite3 FILE .recover` may save some."
        return ValidationError(f"{self._path}: expected {expected}, found none.{told}")

    def _fitted(self, topic: str) -> Decoder | None:
        channel = next(each for each in self._channels if each.topic == topic)
        distro = self._told.get("ros_distro")
        return Decoder.fitting(self._job, channel, self._samples[topic], distro)

    def _cut(self, decoders: dict[str, Decoder]) -> Iterator[tuple[_Gathered, bool, bool]]:
        """The messages of each part, whether it is the last, and whether it ends early."""
        gathered: _Gathered = defaultdict(list)
        count = size = depth = 0
        for channel, stamp, raw in self._messages(decoders):
            is_full = count >= PART_MESSAGES or size >= PART_BYTES
            if is_full or depth >= _DEPTH_BYTES:
                yield gathered, False, not is_full
                gathered, count, size, depth = defaultdict(list), 0, 0, 0
            gathered[channel.topic].append((stamp, raw))
            count, size = count + 1, size + len(raw)
            depth += decoders[channel.topic].depth_bytes
        yield gathered, True, False

    def _entries(self, decoders: dict[str, Decoder], start: int) -> Iterator[Part | Note]:
        """A part that is the whole bag has the bag's `start`, whichever topics it holds."""
        earlier: Counter[str] = Counter()
        with understood(self._path, "a ROS bag"):
            for gathered, is_last, ends_early in self._cut(decoders):
                is_long = bool(earlier) or not is_last
                at = min(each[0][0] for each in gathered.values()) if is_long else start
                part = Part(earlier.total(), {}, at // 1000, {}, is_long, ends_early)
                notes: list[Note] = []
                for topic in sorted(gathered):
                    if messages := decoders[topic].messages(gathered[topic]):
                        part.data[topic], names = decoders[topic].series(messages)
                        part.names.update({f"{topic}.{key}": names[key] for key in names})
                    notes += _notes(topic, earlier[topic], messages)
                    earlier[topic] += len(gathered.pop(topic))
                del messages
                yield part
                for note in sorted(notes, key=lambda note: note.at):
                    copies = self._copies.get((note.text, str(note.context)), {})
                    yield note._replace(copies=list(copies.values()))

    @cached_property
    def _copies(self) -> dict[tuple[str, str], dict[str, str]]:
        """By text and context, the name of its first note on each topic, chosen or not.

        ROS 1 logs each message on two topics. One that was purged must not return by the other.
        """
        logs = {each.topic for each in self._channels if each.type in _LEVELS}
        copies: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        for topic in logs & self._counts.keys() if len(logs) > 1 else ():
            if not (decoder := self._decoder(topic)):
                continue
            for number, (_, stamp, raw) in enumerate(self._messages([topic], counts=False)):
                for note in _notes(topic, number, decoder.messages([(stamp, raw)])):
                    copies[note.text, str(note.context)].setdefault(topic, note.name)
        return copies

    def _messages(self, topics: Any, counts: bool = True) -> Iterator[Any]:
        """Of these topics or of all, in order of time."""
        streams = [file.messages(topics, counts) for file in self._files]
        is_ros1 = any(file.is_ros1 for file in self._files)
        return merge(*streams, key=lambda each: each[1]) if is_ros1 else chain(*streams)


def _notes(topic: str, first: int, messages: list[tuple[int, Any]]) -> Iterator[Note]:
    if not (levels := messages and _LEVELS.get(messages[0][1].__msgtype__)):
        return
    for number, (stamp, log) in enumerate(messages, first):
        reached = [name for level, name in levels.items() if log.level >= level]
        if reached and (text := _storable(log.msg)):
            context = {"log": {"level": reached[-1], "node": _storable(log.name)}}
            yield Note(f"{topic} {number}", text, context, stamp // 1000)


def _storable(text: str) -> str:
    """Without the colour codes that nodes put in for a terminal."""
    return re.sub(r"\x1b\[[\d;]*m|\0", "", text[: limits.TEXT_CHARACTERS]).strip()
