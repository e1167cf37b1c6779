"""Paper trading: the backtest's loop on a clock, with a journal that survives a kill."""
