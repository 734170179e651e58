"""The `robotmem` command.

`--help` loads every module here, so they import numpy, rich and the store only inside functions.
"""

from robotmem.cli.program import main

__all__ = ["main"]
