"""What a PASS costs beside a REJECT, which runs no placebos and no further checks.

    python benchmarks/verdicts.py

The book is a compiled crossover on six instruments and ten years of daily bars, with `validate`'s defaults.
"""

from functools import partial

import numpy as np
from null_markets import DAYS, STEPS, VOLATILITY, bars_of
from timing import best_times, duration, print_table

import fxsim

SYMBOLS = {
    "Stocks": ["A", "B", "C", "D", "E", "F"],
    "Currency pairs": ["EURUSD", "GBPUSD", "AUDUSD", "NZDUSD", "USDCAD", "USDCHF"],
}
SETTINGS = {
    "Stocks": {"market": {"zone": "America/New_York", "open": "09:30", "close": "16:00"}, "adjusted": True},
    "Currency pairs": {"market": "fx", "instruments": {"*": {"swap_long": 0, "swap_short": 0}}},
}
TRENDS = {"REJECT": 0.0, "PASS": 0.2}  # each day's drift, in standard deviations


def book(kind, trend):
    random = np.random.default_rng(0)
    data = {}
    for symbol in SYMBOLS[kind]:
        direction = np.repeat(random.choice([1.0, -1.0], len(DAYS)), 120)[: len(DAYS), None]
        noise = random.standard_normal((len(DAYS), STEPS)) / STEPS**0.5
        data[symbol] = bars_of(VOLATILITY * (noise + trend * direction / STEPS))
    sleeve = {"use": "sma_cross", "fast": 10, "slow": 40}
    return fxsim.configure(data, [sleeve], costs=fxsim.Fee(bps=0.5), cash_rate=0, **SETTINGS[kind])


def judge(config, expected):
    assert fxsim.validate(config).verdict == expected


def main():
    rows = []
    for kind in SYMBOLS:
        times = best_times({name: partial(judge, book(kind, trend), name) for name, trend in TRENDS.items()})
        rows.append((kind, *map(duration, times.values()), f"{times['PASS'] / times['REJECT']:.1f}x"))
    print_table(("Book", *TRENDS, "Ratio"), rows)


if __name__ == "__main__":
    main()
