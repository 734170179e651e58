"""One SQLite file, with FTS5 and sqlite-vec."""
