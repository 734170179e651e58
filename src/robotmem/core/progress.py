"""How long work reports on itself."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

# Called with how much is done and how much there is, in one unit.
Progress: TypeAlias = Callable[[int, int], object]
# Shorter work shows no bar. And a bar is drawn at most so often.
_QUIET_SECONDS, _DRAWN_EVERY = 2.0, 0.2


def silent(done: int, total: int) -> None:
    pass


def _draw(line: str) -> None:
    """Over the last one. It is cut to the terminal's width, or it would scroll."""
    width = shutil.get_terminal_size().columns - 1
    print(f"\r{line:{width}.{width}}\r", end="", file=sys.stderr, flush=True)


@contextmanager
def shown(activity: str, progress: Progress | None) -> Iterator[Progress]:
    """The caller's function, or else a bar on the screen. It starts no thread."""
    due = first_due = time.monotonic() + _QUIET_SECONDS

    def bar(done: int, total: int) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            due, share = now + _DRAWN_EVERY, done / max(total, done, 1)
            _draw(f"{activity} {share:4.0%} [{'#' * int(20 * share):20}]")

    # A bar would spoil a log, so it is only for a terminal or a notebook.
    is_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    has_screen = is_notebook or getattr(sys.stderr, "isatty", bool)()
    try:
        with passed_through(progress or (bar if has_screen else silent)) as report:
            yield report
    finally:
        if due != first_due:
            _draw("")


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
