"""Copies of the data that are cut, or changed, after an instant."""
