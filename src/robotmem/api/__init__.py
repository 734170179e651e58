"""What programs call: `RobotMemory`, the plain functions, the recorder and `aio`.

Private: import these names from `robotmem` itself.
"""
