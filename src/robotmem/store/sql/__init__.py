"""The statements that every backend shares."""
