"""One SQLite file, with FTS5 and sqlite-vec.

Private: any release may change it.
"""
