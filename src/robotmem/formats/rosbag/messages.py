"""Messages of one type as series, a series for each field."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import Any

import numpy as np
from rosbags.interfaces import Connection, MessageDefinitionFormat, Nodetype
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.base import normalize_fieldname

from robotmem.core.documents import Document
from robotmem.core.trees import mapped
from robotmem.formats.rosbag.joints import by_joint

_NAME = re.compile(r"\w+(/\w+)*", re.ASCII)
_IDL_HEADING = re.compile(r"^={80}\nIDL: .*\n", re.MULTILINE)
_DTYPES = {"char": "uint8", "octet": "uint8", "wchar": "uint16"}
_PIXELS = re.compile(r"(?:mono|bayer_[a-z]+|(rgba?|bgra?))(8|16)|(8|16|32|64)([USF])C([1-4])")


class Decoder:
    """For the messages of one type."""

    def __init__(self, kind: str, types: Any, is_ros1: bool) -> None:
        self._type, self._types = kind, types
        self._read = types.deserialize_ros1 if is_ros1 else types.deserialize_cdr

    @classmethod
    def fitting(
        cls, connection: Connection, sample: bytes, is_ros1: bool, distro: str | None
    ) -> "Decoder | None":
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
        return by_joint(fields) if self._type == "sensor_msgs/msg/JointState" else (fields, {})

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
