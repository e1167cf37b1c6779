"""Looking for look-ahead: rerun a config with its future altered, and see whether its past changes."""
