"""Merging sources and market events into the batches that the loop reads."""
