"""Each operation of `RobotMemory`, once."""
