"""The format that this robotmem writes. docs/upkeep.md tells how to add one."""

from robotmem.core.derived import RULES

FORMAT = 3
# What a store notes once its tables and all that is derived in them are as this code expects.
VERSION = f"{FORMAT} {RULES}"
