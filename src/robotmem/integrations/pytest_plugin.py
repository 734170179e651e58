"""Fixtures for pytest. Every test run on the machine loads this, so it imports nothing heavy.

It also works under ROS 2 Humble's pytest 6.2, which lacks `pytest.Config` and `request.path`.
"""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from robotmem.core.errors import ValidationError

if TYPE_CHECKING:
    from robotmem.api.memory import RobotMemory

__all__ = ["robot_clock", "robot_memory"]


class RobotClock:
    """Stands still at `now`, which starts as the real time and may be set to any aware datetime."""

    def __init__(self) -> None:
        self.now = datetime.now(timezone.utc)

    def __call__(self) -> datetime:
        return self.now

    def advance(self, span: timedelta = timedelta(), /, **parts: float) -> None:
        """`advance(days=30)`, with any of `timedelta`'s arguments, or `advance(a_timedelta)`."""
        self.now += span + timedelta(**parts)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "robot_memory(copy_of=None, **options): start the robot_memory fixture from a copy of a "
        "saved store, or pass options to its RobotMemory.",
    )


@pytest.fixture
def robot_clock() -> RobotClock:
    """The clock of `robot_memory`. `robot_clock.advance(days=30)` moves it."""
    return RobotClock()


@pytest.fixture
def robot_memory(
    request: pytest.FixtureRequest,
    robot_clock: RobotClock,
    tmp_path_factory: pytest.TempPathFactory,
) -> Iterator[RobotMemory]:
    """A fresh store, which robotmem's functions, `RobotMemory()` and subprocesses also use."""
    from robotmem.api.functions import as_default
    from robotmem.api.memory import RobotMemory

    options: dict[str, Any] = {"clock": robot_clock}
    for marker in reversed(list(request.node.iter_markers("robot_memory"))):
        if marker.args or "db" in marker.kwargs:
            raise ValidationError(
                "robot_memory: expected copy_of=PATH or RobotMemory's keyword options, "
                f"found {marker.args or 'db='}."
            )
        options.update(marker.kwargs)
    path = tmp_path_factory.mktemp("robot_memory") / "robotmem.db"
    if (saved := options.pop("copy_of", None)) is not None:
        test_file = Path(getattr(request, "path", None) or request.node.fspath)
        saved = test_file.parent / Path(saved).expanduser()
        with RobotMemory(saved, embedder=None, read_only=True, index=False) as original:
            original.backup(path)  # A plain copy would miss what is still in the write-ahead log.
    elif options.get("read_only"):
        RobotMemory(path, embedder=None).close()
    # Not the `monkeypatch` fixture: a test's own `undo()` would lead back to the user's store.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROBOTMEM_DB", str(path))
        with RobotMemory(path, **options) as memory, as_default(memory):
            yield memory
