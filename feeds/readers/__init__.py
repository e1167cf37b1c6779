"""Opening files and frames as tables, and finding the role of each column."""
