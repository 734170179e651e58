"""`python -m robotmem` is the `robotmem` command."""

import sys

from robotmem.cli import main

if __name__ == "__main__":
    sys.exit(main())
