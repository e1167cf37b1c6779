"""Fetching from data services into a store. Each client library is imported when it is first used."""
