"""A simulation as Python drives it: stepping, copying its state, and summarising it."""
