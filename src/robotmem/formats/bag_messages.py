"""The messages of a ROS topic as series: an array or a list for each field."""

import re
import struct
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rosbags.interfaces import Nodetype
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.base import normalize_fieldname

from robotmem.core.documents import Document
from robotmem.core.series import bgr_to_rgb, mapped
from robotmem.core.video import pyav
from robotmem.formats.bag_files import Channel
from robotmem.formats.episodes import Job
from robotmem.formats.videos import pixels_of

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


class _Lenient(bytes):
    """A message whose strings need not be UTF-8. rosbags decodes `bytes` of a slice of it."""

    def __getitem__(self, key: Any) -> Any:
        item = bytes.__getitem__(self, key)
        return _Lenient(item) if isinstance(item, bytes) else item

    def __bytes__(self) -> bytes:
        return self

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


class Decoder:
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

    @classmethod
    def fitting(cls, job: Job, channel: Channel, sample: bytes, distro: Any) -> "Decoder | None":
        """By the bag's definition. Where that is absent or does not fit, by the standard one."""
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
                return cls(job, channel, types, sample)
        return None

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
        return mapped(lambda series: _regrouped(series, bounds), inner)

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
                aligned[measure] = _held(rows, self._joints, latest)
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


def _regrouped(series: Any, bounds: list[tuple[int, int]]) -> Any:
    """The items of all messages in one series, as a row for each message."""
    lengths = {last - first for first, last in bounds}
    if isinstance(series, np.ndarray) and len(lengths) == 1:
        return series.reshape(len(bounds), *lengths, *series.shape[1:])
    return [series[first:last] for first, last in bounds]


def _held(rows: list[tuple[list[str], Any]], joints: list[str], latest: dict[str, float]) -> Any:
    """Each joint's latest value as of each message, and NaN before its first."""
    table = np.empty((len(rows), len(joints)))
    for step, (names, row) in enumerate(rows):
        latest.update(zip(names, row.tolist(), strict=False))
        table[step] = [latest.get(joint, np.nan) for joint in joints]
    return table
