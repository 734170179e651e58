"""Calls that a control loop repeats with other targets.

Such a call leaves a `Shortcut`, with all that it had parsed, selected and read. That answers the
next calls until something that it rests on changes in the store.
"""

import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.kinds import as_rows
from robotmem.store.contract import Result, Version
from robotmem.store.sql.connection import Cursor

_MOST_CALLS = 64
# Of all shortcuts but the newest.
_MOST_NUMBERS = 1 << 23
# A shortcut costs about so many plain calls to make.
_PAYS_AFTER = 32
_LONGEST_WAIT = 512


@dataclass
class Shortcut:
    """`answer` gives None for targets that need the plain call."""

    answer: Callable[[NDArray[Any]], Any]
    numbers: int
    # Whether it holds for the store as it is now, given the cursor at which it last did.
    outlives: Callable[[Cursor], bool] = lambda cursor: False


@dataclass
class _Call:
    # How many plain calls are made before a shortcut is, and how many were since the last.
    wait: int = 2
    count: int = 0
    # With the version at which it last held, and what else it rests on.
    held: tuple[Shortcut, Version, Callable[[], bool]] | None = None


class Repeats:
    """Each step is one operation on a dict or an attribute, so threads need no lock."""

    def __init__(self, version: Callable[[], Version]) -> None:
        self._version = version
        self._calls: dict[bytes, _Call] = {}

    def answer(self, arguments: Mapping[str, Any], plain: Callable[..., Result]) -> Result:
        """`plain` makes the call. If one is due, it is given a function that keeps a shortcut."""
        try:
            targets = given if type(given := arguments["targets"]) is np.ndarray else as_rows(given)
            # These bytes are only compared. Unlike equality, they tell 1 from True.
            key = pickle.dumps({**arguments, "targets": (targets.shape, targets.dtype.char)})
        except Exception:  # noqa: BLE001  The plain call says what is wrong, if anything is.
            return plain(None)
        known = self._calls.pop(key, None)
        call = self._calls[key] = known or self._added()
        call.count += 1
        shortcut = self._current(call)
        found: Result | None = shortcut.answer(targets) if shortcut else None
        if found:
            return found
        if shortcut or call.count <= call.wait:
            return plain(None)
        version, call.count = self._version(), 0
        call.wait = min(4 * call.wait + 2, _LONGEST_WAIT)

        def keep(shortcut: Shortcut, is_timely: Callable[[], bool]) -> None:
            numbers = 0
            for other in reversed(list(self._calls.values())):
                if (held := other.held) and (numbers := numbers + held[0].numbers) > _MOST_NUMBERS:
                    other.held = None
            call.held = shortcut, version, is_timely

        return plain(keep)

    def _added(self) -> _Call:
        for key in list(self._calls)[: -_MOST_CALLS + 1]:
            self._calls.pop(key, None)
        return _Call()

    def _current(self, call: _Call) -> Shortcut | None:
        if not (held := call.held):
            return None
        (shortcut, then, is_timely), now = held, self._version()
        if is_timely() and (now == then or (now[0] == then[0] and shortcut.outlives(then[1]))):
            call.held = shortcut, now, is_timely
            return shortcut
        call.held, call.wait, call.count = None, call.wait * (call.count < _PAYS_AFTER), 1
        return None
