"""Environments made from configs, and training on them. Only training itself imports torch."""
