"""One saving of the rows. The next only adds rows, so the paths saved for this one serve it too."""

from typing import Any
from uuid import uuid4

from robotmem.index.packing import Packed, Part
from robotmem.index.saved import IndexFiles

_MOST_ANCESTORS = 32


class Edition:
    def __init__(self, files: IndexFiles, rows: Packed) -> None:
        self._files = files
        # The names of the editions that led to this, and last its own.
        self.line: list[str] = rows.label["line"]
        self.generation: int = rows.label["generation"]
        self._saved_at: int = rows.label["cursor"]
        # That of the contents. A later path has no values for the rows that were retired since.
        self.cursor: Any = self._saved_at
        self._mapped = [rows] if rows.is_mapped else []

    def fill(self, column: Part, name: str) -> None:
        packed = self._files.open(name)
        label = packed.label if packed else {}
        if packed and label["line"][-1] in self.line and label["cursor"] <= self.cursor:
            packed.fill(column)
            self._mapped += [packed] if packed.is_mapped else []

    def add(self, column: Part, name: str) -> None:
        label = {"line": self.line[-1:], "generation": self.generation}
        self._files.write(column, name, label, self._saved_at)

    def was_overwritten(self) -> bool:
        return any(map(Packed.was_overwritten, self._mapped))


def line_after(parent: Edition | None) -> list[str]:
    return [*(parent.line[-_MOST_ANCESTORS:] if parent else ()), uuid4().hex]
