"""The rules and records of robotmem. Nothing here does I/O."""
