"""Risk-based portfolios, as sleeves and as policies."""
