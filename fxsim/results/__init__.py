"""A run's result, in memory and as a folder."""
