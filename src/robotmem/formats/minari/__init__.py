"""Minari data sets. Minari itself is not used: it runs what a file names as its environment."""

SPACES = {"observations": "observation_space", "actions": "action_space"}
