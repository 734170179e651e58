"""The rules and records of robotmem. Nothing here does I/O.

Private, but for the types in `results`, and `annotation.TAGS`.
"""
