"""Whether a signal says anything about later returns, before any portfolio is built on it."""
