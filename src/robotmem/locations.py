"""Where the store is when nobody says."""

import os


def default_db() -> str:
    return os.environ.get("ROBOTMEM_DB") or "~/.robotmem/robotmem.db"
