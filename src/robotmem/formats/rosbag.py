"""ROS 1 and ROS 2 bags. A bag is one episode, with a series for each field of each topic.

It is read three times: to find its messages, to know it by its content, and then in parts.
"""

import hashlib
import re
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import cache, cached_property
from heapq import merge
from itertools import accumulate, chain, pairwise
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rosbags.interfaces import Nodetype
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.base import normalize_fieldname
from ruamel.yaml import YAML

from robotmem.core import limits
from robotmem.core.documents import Document
from robotmem.core.errors import ValidationError
from robotmem.core.series import bgr_to_rgb, mapped
from robotmem.core.video import pyav
from robotmem.formats import inside, understood
from robotmem.formats.bag_files import BagFile, Channel
from robotmem.formats.episodes import Episode, Job, Note, Part, facts, fingerprint
from robotmem.formats.videos import pixels_of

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
_NAME = re.compile(r"\w+(/\w+)*", re.ASCII)
_IDL = re.compile(r"^\s*module \w+\s*\{", re.MULTILINE)
_IDL_HEADING = re.compile(r"^={80}\nIDL: .*\n", re.MULTILINE)
_DTYPES = {"char": "uint8", "octet": "uint8", "wchar": "uint16"}
_PIXELS = re.compile(r"(?:mono|bayer_[a-z]+|(rgba?|bgra?))(8|16)|(8|16|32|64)([USF])C([1-4])")
# How each lies in the two bytes of a pixel, from brightness to colour.
_YUV = {"yuv422": [1, 0], "uyvy": [1, 0], "yuv422_yuy2": [0, 1], "yuyv": [0, 1]}
_MEASURES = ("position", "velocity", "effort")
# More names than this are not those of one robot's joints.
_MOST_JOINTS = 512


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
        known = sorted({each.topic for each in self._channels})
        for topic in self._job.topics or ():
            if topic not in known:
                offered = get_close_matches(topic, known) or known[:20]
                raise ValidationError(
                    f"topics: expected a topic of {self._path}, such as {', '.join(offered)}, "
                    f"found {topic!r}."
                )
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

    def _decoders(self, topics: list[str]) -> dict[str, "_Decoder"]:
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

    def _fitted(self, topic: str) -> "_Decoder | None":
        """By the bag's definition. Where that is absent or does not fit, by the standard one."""
        channel = next(each for each in self._channels if each.topic == topic)
        sample, distro = self._samples[topic], self._told.get("ros_distro")
        # Humble is the last release that left definitions out.
        release = Stores.__members__.get(f"ROS2_{distro}".upper(), Stores.ROS2_HUMBLE)
        stores = [Stores.EMPTY, Stores.ROS1_NOETIC if channel.serialization == "ros1" else release]
        # An empty definition fits a message of one byte too.
        for store in stores if channel.definition.strip() else stores[1:]:
            # A stranger's definition can fail in any way, as rosbags makes code of it.
            with suppress(Exception):
                types = get_typestore(store)
                if store == Stores.EMPTY:
                    types.register(_defined(channel))
                return _Decoder(self._job, channel, types, sample)
        return None

    def _cut(self, decoders: dict[str, "_Decoder"]) -> Iterator[tuple[_Gathered, bool, bool]]:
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

    def _entries(self, decoders: dict[str, "_Decoder"], start: int) -> Iterator[Part | Note]:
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


# The messages of a topic as series: an array or a list for each field


class _Lenient(bytes):
    """A message whose strings need not be UTF-8. rosbags decodes `bytes` of a slice of it."""

    def __getitem__(self, key: Any) -> Any:
        item = bytes.__getitem__(self, key)
        return _Lenient(item) if isinstance(item, bytes) else item

    def __bytes__(self) -> bytes:
        return self

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


class _Decoder:
    """For the messages of one topic, part after part."""

    def __init__(self, job: Job, channel: Channel, types: Any, sample: bytes) -> None:
        self._job, self._topic, self._type, self._types = job, channel.topic, channel.type, types
        self._read = getattr(types, f"deserialize_{channel.serialization}")
        first = self._read(_Lenient(sample), self._type)
        # What a compressed depth image takes as an array, and 0 for any other message.
        self.depth_bytes = 0
        if self._type == "sensor_msgs/msg/CompressedImage" and re.search("Depth|tif", first.format):
            self.depth_bytes = self._depths(first).nbytes
        self._joints: list[str] = []
        self._latest: dict[str, dict[str, float]] = {}

    def messages(self, raws: Sequence[tuple[int, bytes]]) -> list[tuple[int, Any]]:
        """Those that can be read, each with its stamp."""
        messages = []
        for stamp, raw in raws:
            try:
                messages.append((stamp, self._read(raw, self._type)))
            except SerdeError:
                try:
                    messages.append((stamp, self._read(_Lenient(raw), self._type)))
                    self._leave_out("bytes of its strings that are not UTF-8, which become \ufffd")
                except SerdeError:
                    self._leave_out(f"messages that do not fit {self._type}")
        return messages

    def series(self, stamped: list[tuple[int, Any]]) -> tuple[Document, dict[str, list[str]]]:
        """With the names of the columns of those series that have them."""
        if self._type in ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"):
            by_frame = defaultdict(list)
            for stamp, message in stamped:
                for transform in message.transforms:
                    by_frame[transform.child_frame_id].append((stamp, transform))
            return {frame: self._stamped(each) for frame, each in by_frame.items()}, {}
        for _, message in stamped:
            if self._type == "sensor_msgs/msg/Image":
                message.data, message.encoding = self._picture(message)
            elif self.depth_bytes:
                message.data = self._depths(message)
        fields = self._stamped(stamped)
        is_joints = self._type == "sensor_msgs/msg/JointState"
        return self._by_joint(fields) if is_joints else (fields, {})

    def _leave_out(self, what: str) -> None:
        self._job.left_out[f"on {self._topic}, {what}"] = None

    def _stamped(self, stamped: list[tuple[int, Any]]) -> Document:
        stamps, messages = zip(*stamped, strict=True)
        fields = self._fields(messages[0].__msgtype__, messages)
        # A field's name cannot begin with an underscore.
        return fields | {"_" * ("stamps" in fields) + "stamps": np.array(stamps, "i8")}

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
            kinds = {(row.shape, row.dtype) for row in values if isinstance(row, np.ndarray)}
            return np.array(values) if len(kinds) == 1 else values
        inner = self._field(details[0], [item for items in values for item in items])
        bounds = list(pairwise(accumulate(map(len, values), initial=0)))
        lengths = set(map(len, values))

        def by_message(series: Any) -> Any:
            if isinstance(series, np.ndarray) and len(lengths) == 1:
                return series.reshape(len(values), *lengths, *series.shape[1:])
            return [series[first:last] for first, last in bounds]

        return mapped(by_message, inner)

    def _picture(self, image: Any) -> tuple[NDArray[Any], str]:
        """With height, width and channels, colours as RGB, and the encoding that it then has."""
        encoding, yuv = image.encoding, _YUV.get(image.encoding)
        if known := _PIXELS.fullmatch("8UC2" if yuv else encoding):
            colours, bits, typed_bits, kind, count = known.groups()
            letter, size = {"S": "i", "F": "f"}.get(kind, "u"), int(bits or typed_bits) // 8
            dtype = np.dtype(f"{'>' if image.is_bigendian else '<'}{letter}{size}")
            channels = int(count or len(colours or "1"))
            with suppress(ValueError):  # Rows may be padded.
                rows = image.data.reshape(image.height, -1)[:, : image.width * channels * size]
                pixels = rows.view(dtype).reshape(image.height, image.width, channels)
                if yuv:
                    frame = pyav().VideoFrame.from_ndarray(pixels.take(yuv, 2), format="yuyv422")
                    return frame.to_ndarray(format="rgb24"), "rgb8"
                if encoding.startswith("bgr"):
                    return bgr_to_rgb(pixels), f"rgb{encoding[3:]}"
                return pixels if channels > 1 else pixels[..., 0], encoding
        self._leave_out(f"the pixels of {encoding} images that it cannot decode, which stay bytes")
        return image.data, encoding

    def _depths(self, image: Any) -> NDArray[Any]:
        """compressedDepth puts 12 bytes before a PNG, with two factors for inverse depths."""
        file = bytes(image.data)
        try:
            if file[12:16] != b"\x89PNG":
                return pixels_of(file)
            codes, (scale, shift) = pixels_of(file[12:]), struct.unpack_from("<4xff", file)
        except (OSError, ValueError):
            self._leave_out(f"the pixels of {image.format} images, which stay bytes")
            return np.asarray(image.data)
        if not image.format.startswith("32F"):
            return codes.astype(np.uint16)
        return np.float32(scale) / np.where(codes, codes - np.float32(shift), np.float32("nan"))

    def _by_joint(self, fields: Document) -> tuple[Document, dict[str, list[str]]]:
        """With the names of the columns. Arms and grippers often publish apart on one topic."""
        names: list[list[str]] = fields["name"]
        lists = set(map(tuple, names))
        joints = set(self._joints).union(*lists)
        if len(joints) > _MOST_JOINTS or any(len(set(each)) < len(each) for each in lists):
            return fields, {}
        if joints != set(self._joints):
            # Sorted, so that the columns do not depend on who spoke first.
            own = names[0] if len(lists) == 1 and len(names[0]) == len(joints) else sorted(joints)
            self._joints = self._job.column_order(f"{self._topic}.position", own)
        aligned = {}
        is_alike = lists == {tuple(self._joints)}
        for measure in _MEASURES:
            values, latest = fields[measure], self._latest.setdefault(measure, {})
            if is_alike and getattr(values, "shape", ()) == (len(names), len(joints)):
                latest.update(zip(self._joints, values[-1], strict=True))
                continue
            rows = list(zip(names, values, strict=True))
            if any(len(row) for _, row in rows) and all(len(row) in (0, len(n)) for n, row in rows):
                # Each joint's latest value as of each message, and NaN before its first.
                aligned[measure] = table = np.empty((len(rows), len(joints)))
                for step, (named, row) in enumerate(rows):
                    latest.update(zip(named, row.tolist(), strict=False))
                    table[step] = [latest.get(joint, np.nan) for joint in self._joints]
        if aligned:
            fields["name"] = [self._joints if len(each) == len(joints) else each for each in names]
        return fields | aligned, dict.fromkeys(_MEASURES if is_alike else aligned, self._joints)


def _defined(channel: Channel) -> Any:
    text = channel.definition
    if not _IDL.search(text):
        types = get_types_from_msg(text, channel.type)
    else:
        files = filter(str.strip, _IDL_HEADING.split(text))
        types = {name: each for file in files for name, each in get_types_from_idl(file).items()}
    # rosbags writes these names into Python code, which it runs.
    for kind, (constants, fields) in types.items():
        for name in (kind, *(str(each[0]) for each in (*constants, *fields))):
            if not _NAME.fullmatch(name):
                raise ValueError(f"{name!r} is no name for a type or field")
    return types
