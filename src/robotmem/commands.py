"""What the two commands settle for their process, and a library must leave to its program."""

import atexit
import gc
import os

# Starting makes about half as many objects, and next to no garbage.
_OBJECTS_BETWEEN_COLLECTIONS = 500_000
_USUAL_THRESHOLDS = gc.get_threshold()


def own_the_process() -> None:
    """Call it before numpy and pydantic are imported."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Else Python takes every module apart on its way out. Stores and files are closed by then.
    atexit.register(gc.freeze)
    # A thread for each core would be started, and spin, for products that one does as quickly.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # To look for plugins, pydantic reads the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")


def settle_for_long() -> None:
    """A server's garbage is few objects, but each failed request leaves its whole body in them."""
    if gc.get_threshold()[0] == _OBJECTS_BETWEEN_COLLECTIONS:
        gc.freeze()
        gc.set_threshold(*_USUAL_THRESHOLDS)
