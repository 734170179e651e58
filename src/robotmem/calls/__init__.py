"""The calls of `RobotMemory`, each once for every backend, in a file that is named for it.

Private: any release may change it.
"""
