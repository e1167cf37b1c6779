"""From a table's rows to checked bars in time order."""
