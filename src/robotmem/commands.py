"""What the two commands settle for their process, and a library must leave to its program."""

import atexit
import gc
import os

# Starting makes about half as many objects, and next to no garbage.
_OBJECTS_BETWEEN_COLLECTIONS = 500_000


def own_the_process() -> None:
    """Call it before numpy and pydantic are imported."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Else Python takes every module apart on its way out. Stores and files are closed by then.
    atexit.register(gc.freeze)
    # A thread for each core would be started, and spin, for products that one does as quickly.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # To look for plugins, pydantic reads the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
