"""From a config to a blueprint and the batches that feed it."""
