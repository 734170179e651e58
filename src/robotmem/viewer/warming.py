"""Doing at start what would make a view slow the first time."""

from contextlib import suppress

from robotmem.core.errors import RobotMemError
from robotmem.viewer import fields, maps
from robotmem.viewer.handles import Handles

_FIELDS = 3


def warm(store: Handles) -> None:
    # A view that meets the same failure shows it. Closing the store ends the work this way too.
    with suppress(RobotMemError):
        store.reader.wait_until_ready(model=False)
        offered = fields.offered(store)
        for field in offered["spatial"][:_FIELDS]:
            maps.dots(store, field=field, success=next(iter(offered["success"]), None))
        store.reader.recall("robot", n=1)  # Last, since the model may have to be downloaded.
