"""The calls of `RobotMemory`, each once for every backend, in a file that is named for it."""
