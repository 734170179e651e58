"""Where memories are kept. All SQL is in this package."""

from robotmem.storage.contract import Access, Store
from robotmem.storage.sqlite.store import IN_MEMORY, SqliteStore

__all__ = ["IN_MEMORY", "open_store"]


def open_store(db: str, access: Access) -> Store:
    return SqliteStore(db, access)
