"""Instants are whole microseconds since 1970 in UTC, so they compare exactly everywhere.

Robots boot in 1970, and some clocks run years ahead. No stamp is ever rewritten. Each reader passes
over those that its own clock shows to be wrong, so one wrong clock misleads at most its owner.
docs/time.md has the rules.
"""

from datetime import datetime, timedelta, timezone
from functools import lru_cache
from typing import Any, TypeAlias

MINUTE, DAY = 60_000_000, 86_400_000_000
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
    return list(instants.astype("M8[us]").astype("U26").astype(object) + "+00:00")


# Orders the changes of one value: an epoch, and an instant.
Stamp: TypeAlias = tuple[int, int]

_YEAR = 365 * DAY
EARLIEST, LATEST = -(2**62), 2**62
# A memory keeps its latest access of each period, so one from the future cannot hide the others.
ACCESS_PERIOD = 30 * DAY

# robotmem is from 2026. Beside its times, much earlier ones come from a clock that was not set:
# 1970, or the day on which a system was built. Among themselves they compare, as a simulation's do.
SET_FROM = instant(datetime(2024, 1, 1, tzinfo=timezone.utc))
_OUR_TIME = instant(datetime(2026, 1, 1, tzinfo=timezone.utc))


def earliest_believed(beside: int) -> int:
    return SET_FROM if beside >= _OUR_TIME else EARLIEST


def latest_believed(now: int, margin: int = _YEAR) -> int:
    """A clock that is not set cannot tell that another is ahead."""
    return now + margin if now >= SET_FROM else LATEST


def seniority(at: int) -> tuple[bool, int]:
    """Sorts the earlier first, but an unset clock wins nothing by being early."""
    return at < SET_FROM, at


def restamped(stamp: Stamp, now: int) -> Stamp:
    """A later stamp. If the clock went back, a new epoch begins, in which times compare again."""
    epoch, at = stamp
    return (epoch, max(now, at + 1)) if now > at - MINUTE else (epoch + 1, now)
