"""What recalls returned and when, kept here until a write can take it along."""

from collections.abc import Mapping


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

    def note(self, memory_id: int, now: int, was_decayed: bool) -> None:
        self._times[memory_id] = now
        if was_decayed:
            self.restored.add(memory_id)

    def unsaved_for(self, memory_id: int, default: int) -> int:
        return self._times.get(memory_id, default)

    def unsaved(self) -> dict[int, int]:
        return self._times.copy()

    def mark_saved(self, saved: Mapping[int, int]) -> None:
        for memory_id, at in saved.items():
            if self._times.get(memory_id) == at:
                self._times.pop(memory_id, None)
                self.restored.discard(memory_id)
