"""Checks that a session will come back as it was."""
