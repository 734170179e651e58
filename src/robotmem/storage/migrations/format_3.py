"""From format 2 to format 3."""

from robotmem.storage.migrations.format_2 import WORDS
from robotmem.storage.sql.connection import Connection

# {integer}, {blob}, {strict} and {compact} stand for each backend's own words.
_BOTH = """
"""
_OWN = {"sqlite": "", "postgres": ""}


def migrate(db: Connection) -> None:
    db.advance_format(_BOTH.format_map(WORDS[db.dialect]) + _OWN[db.dialect])
