"""Zones, markets' hours, and the instants at which bars and days end."""
