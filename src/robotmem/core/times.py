"""Instants are whole microseconds since 1970 in UTC, so they compare exactly everywhere."""

from datetime import datetime, timedelta, timezone
from functools import lru_cache
from typing import Any

DAY = 86_400_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_MICROSECOND = timedelta(microseconds=1)


def system_clock() -> datetime:
    return datetime.now(timezone.utc)


def instant(moment: datetime) -> int:
    """A naive `moment` is local time, as it is to `datetime.now()`."""
    return ((moment if moment.tzinfo else moment.astimezone()) - _EPOCH) // _MICROSECOND


def local(at: int) -> datetime:
    """In this machine's time zone, in which every day that is read or shown begins and ends."""
    moment = _EPOCH + at * _MICROSECOND
    try:
        return moment.astimezone()
    except (OverflowError, OSError):  # At the ends of the calendar, and on Windows before 1970.
        return moment


@lru_cache(maxsize=16)  # Most memories were last seen when they were made.
def iso(at: int) -> str:
    return (_EPOCH + at * _MICROSECOND).isoformat("T", "microseconds")


def isos(instants: Any) -> list[str]:
    """`iso` for each of a numpy array."""
    return [text + "+00:00" for text in instants.astype("M8[us]").astype("U26").tolist()]
