"""How long work reports on itself."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

# Called with how much is done and how much there is, in one unit.
Progress: TypeAlias = Callable[[int, int], object]


def silent(done: int, total: int) -> None:
    pass


@contextmanager
def passed_through(progress: Progress) -> Iterator[Progress]:
    """What the caller's function raises comes out as it is, and not as a failure of the store."""
    raised: list[Exception] = []

    def report(done: int, total: int) -> None:
        try:
            progress(done, total)
        except Exception as error:
            raised.append(error)
            raise

    try:
        yield report
    except Exception:
        if not raised:
            raise
    if raised:
        raise raised[0]
