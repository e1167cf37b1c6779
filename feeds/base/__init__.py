"""Rows, symbols and size limits, which every stage of reading uses."""
