"""What recalls returned and when, kept here until a write can take it along."""

from collections.abc import Mapping, Sequence, Set


class Accesses:
    """Each step is one operation on a dict or set, so threads need no lock."""

    def __init__(self) -> None:
        self._times: dict[int, int] = {}
        self.restored: set[int] = set()
        self._generation = 0

    def follow(self, generation: int) -> None:
        """A store that went back to a backup may hold any of these as decayed again."""
        if generation != self._generation:
            self._generation = generation
            self.restored.update(self.unsaved())

    def note(self, ids: Sequence[int], now: int, decayed: Set[int]) -> None:
        self._times.update(dict.fromkeys(ids, now))
        self.restored.update(decayed & set(ids))

    def latest(self, ids: Sequence[int], saved: Sequence[int], horizon: int) -> list[int]:
        """For each memory, its latest access that is not from the future, if there is one."""
        pairs = zip(saved, map(self._times.get, ids, saved), strict=True)
        return [new if new <= horizon and not new < at <= horizon else at for at, new in pairs]

    def unsaved(self) -> dict[int, int]:
        return self._times.copy()

    def mark_saved(self, saved: Mapping[int, int]) -> None:
        for memory_id, at in saved.items():
            if self._times.get(memory_id) == at:
                self._times.pop(memory_id, None)
                self.restored.discard(memory_id)
