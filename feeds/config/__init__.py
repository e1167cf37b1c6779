"""The keys that describe a source, and the vendors' formats that preset them."""
