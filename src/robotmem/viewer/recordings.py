"""The data that was looked at last, so that scrubbing need not read it again."""

import threading
from collections.abc import Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

from robotmem.core.errors import NotFoundError
from robotmem.core.video import Video
from robotmem.memory import RobotMemory
from robotmem.viewer.cameras import Camera
from robotmem.viewer.parts import parts_of
from robotmem.viewer.tracks import Track, tracks_of

_MOST_BYTES = 1 << 30
_MOST_KEPT = 64


class Recording:
    def __init__(self, memory: Mapping[str, Any], background: Executor) -> None:
        self.id, self.uuid, self.collection = memory["id"], memory["uuid"], memory["collection"]
        self.metadata = memory["metadata"]
        self.parts = parts_of(memory["data"], self.metadata, memory["context"])
        self.tracks = tracks_of(self.parts)
        self.size = sum(_size(part.value) for part in self.parts.values())
        self._background = background
        self._cameras: dict[str, Camera] = {}
        self._lock = threading.Lock()

    def track(self, path: str, *kinds: str) -> Track:
        if path not in self.tracks or (kinds and self.tracks[path].kind not in kinds):
            expected = " or ".join(kinds) or "a series"
            raise NotFoundError(f"path: expected {expected} of memory {self.id}, found {path!r}.")
        return self.tracks[path]

    def camera(self, path: str) -> Camera:
        with self._lock:
            if path not in self._cameras:
                part = self.track(path, "camera").part
                self._cameras[path] = Camera(part, self._background, self._grow)
            return self._cameras[path]

    def close(self) -> None:
        with self._lock:
            for camera in self._cameras.values():
                camera.close()

    def _grow(self, size: int) -> None:
        self.size += size


class Recordings:
    """Data never changes, but its memory may be purged, so the store is asked each time."""

    def __init__(self) -> None:
        self._kept: dict[int, Recording] = {}
        self._lock = threading.Lock()
        self._background = ThreadPoolExecutor(1, "robotmem-frames")

    def of(self, reader: RobotMemory, memory_id: int, uuid: str | None = None) -> Recording:
        """A `uuid` shows if the id went to another memory, as after a restored backup."""
        reader.history(memory_id)  # It reads nothing of the data.
        # One reads at a time, or the requests of one page would each read the same data.
        with self._lock:
            recording = self._kept.pop(memory_id, None)
            # A sync may bring data that it had left behind.
            if not (recording and uuid in (None, recording.uuid) and recording.parts):
                recording = Recording(reader.get(memory_id), self._background)
            kept = self._kept
            while kept and (
                len(kept) >= _MOST_KEPT
                or recording.size + sum(each.size for each in kept.values()) > _MOST_BYTES
            ):
                kept.pop(next(iter(kept))).close()
            kept[memory_id] = recording
            return recording

    def close(self) -> None:
        with self._lock:
            while self._kept:
                self._kept.popitem()[1].close()
        self._background.shutdown(wait=False, cancel_futures=True)


def _size(value: Any) -> int:
    if isinstance(value, list | tuple):
        return sum(map(_size, value))
    if isinstance(value, Video):
        return len(value.data)
    return len(value) if isinstance(value, str | bytes) else int(getattr(value, "nbytes", 32))
