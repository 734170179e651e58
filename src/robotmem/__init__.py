"""Experience for robots and agents."""
