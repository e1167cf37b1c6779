"""A config's tables and keys, and the plugins that they name."""
