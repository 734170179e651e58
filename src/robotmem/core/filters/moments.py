"""ISO times in contexts and filters."""

import re
from datetime import date

_ISO = re.compile(
    r"""(?=\d{4}-\d\d-|\d{8}[Tt]) (\d{4}) -? (\d\d) -? (\d\d)
    (?: (?: [Tt] | [ _](?=\d\d:) )
        ([01]\d|2[0-4]) (?: :? ([0-5]\d) (?: :? ([0-5]\d|60) (?: [.,] (\d+) )? )? )?
        (?: [ ]? (?: [Zz] | UTC
            | ([+-]) ([01]\d|2[0-3]) (?: :? ([0-5]\d) (?: :? ([0-5]\d) )? )? ) )?
    )?""",
    re.ASCII | re.VERBOSE,
).fullmatch
# Looking a part up takes a fraction of the time of `int`, and a path may hold a million times.
_NUMBER = {f"{number:02}": number for number in range(100)} | {"": 0}


def moment_of(text: str) -> str | None:
    """Seconds since before the year 1, with every digit, as text that sorts as the instants do.

    Without a zone a time is in UTC: the reader's own zone would give each robot another result.
    """
    if not (found := _ISO(text)):
        return None
    year, month, day, hour, minute, second, fraction, sign, hours, minutes, rest = found.groups("")
    try:
        days = date(int(year), _NUMBER[month], _NUMBER[day]).toordinal()
    except ValueError:
        return None
    seconds = days * 86_400 + _NUMBER[hour] * 3600 + _NUMBER[minute] * 60 + _NUMBER[second]
    if sign:
        offset = _NUMBER[hours] * 3600 + _NUMBER[minutes] * 60 + _NUMBER[rest]
        seconds += offset if sign == "-" else -offset
    return f"{seconds:012}.{fraction.rstrip('0')}"
