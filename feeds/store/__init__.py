"""What feeds have given, kept as Parquet."""
