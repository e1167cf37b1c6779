"""Simulations as environments that stop at each of an agent's decisions."""
