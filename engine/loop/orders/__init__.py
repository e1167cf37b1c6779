"""Working the sleeves' orders against prices and bars. Start at `work.py`."""
