"""How long work reports on itself."""

from collections.abc import Callable
from typing import TypeAlias

# Called with how much is done and how much there is, in one unit.
Progress: TypeAlias = Callable[[int, int], object]


def silent(done: int, total: int) -> None:
    pass
