"""Describing and converting a file, for `fxsim data`."""
