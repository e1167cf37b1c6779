"""Calling users' pandas functions on a run's history, and checking them for look-ahead."""
