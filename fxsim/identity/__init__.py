"""Telling whether a run's code, values and data are the same as before."""
