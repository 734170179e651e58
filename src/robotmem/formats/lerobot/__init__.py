"""LeRobot data sets: Parquet tables of steps, with MP4 videos and a `meta` folder."""

# The columns that every data set has, whatever its robot.
BOOKKEEPING = frozenset({"timestamp", "frame_index", "episode_index", "index", "task_index"})
