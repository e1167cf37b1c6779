"""Where a session's batches come from: a replay, followed files or a pipe."""
