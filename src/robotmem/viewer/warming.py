"""Doing at start what would make a view slow the first time, while no view is being drawn."""

from contextlib import suppress

from robotmem.core.errors import RobotMemError
from robotmem.viewer import evidence, fields, maps
from robotmem.viewer.handles import Handles


def warm(store: Handles) -> None:
    # A view that meets the same failure shows it. Closing the store ends the work this way too.
    with suppress(RobotMemError):
        store.lull.wait()
        store.reader.wait_until_ready(model=False)
        store.lull.wait()
        offered = fields.offered(store)
        success = next(iter(offered["success"]), None)
        for field in offered["spatial"][:1]:
            store.lull.wait()
            maps.dots(store, field=field, success=success)
        for by in offered["parameters"][:1]:
            store.lull.wait()
            evidence.evidence(store, path=success or by, by=by)
        store.lull.wait()
        store.reader.recall("robot", n=1)  # Last, since the model may have to be downloaded.
