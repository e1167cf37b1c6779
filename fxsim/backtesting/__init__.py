"""Running one backtest."""
