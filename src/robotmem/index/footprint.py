"""How much of the disk the saved index takes, and will take when the store has been pruned."""

from typing import NamedTuple

from robotmem.index.saved import WORTH_SAVING, IndexFiles
from robotmem.storage.sql.reader import Reader

# Paths that were used once must not cost memories, so they count only up to this share of the rows.
_PATHS_SHARE = 0.25


class Footprint(NamedTuple):
    """Without a saved index it is nothing: a store that nobody searches never gets one."""

    bytes_a_memory: float = 0.0

    @classmethod
    def of(cls, files: IndexFiles) -> "Footprint":
        if (rows := files.open()) is None:
            return cls()
        size = min(files.size_bytes(), rows.status.st_size * (1 + _PATHS_SHARE))
        return cls(size / rows.label["rows"])

    def bytes_for(self, reader: Reader) -> int:
        count = reader.corpus_size() if self.bytes_a_memory else 0
        return int(self.bytes_a_memory * count) if count >= WORTH_SAVING else 0

    def room_for_store(self, reader: Reader, used: int, limit: float) -> float:
        """What a store of `used` bytes may keep, for it and its index to stay within `limit`."""
        if not (own := self.bytes_for(reader)):
            return limit
        too_small_for_one = used * (WORTH_SAVING - 1) / reader.corpus_size()
        return max(limit * used / (used + own), min(limit, too_small_for_one))
