"""With three years of data, does one network on ten planted instruments find more than ten separate ones?

    python benchmarks/pooling.py [--out DIR]

It takes a few minutes of one core. With --out, a second call goes on from the finished markets.
"""

import argparse
from pathlib import Path
from statistics import fmean

import numpy as np
import polars as pl
from control_market import DRIFTS, MEAN_BARS, VOLATILITY, pooled_config, pooled_prices
from timing import print_table

import fxsim

MARKETS = range(5)  # not those of ablations.py, on which the defaults are chosen


def informed_weights(prices):
    """Weights in proportion to the next bar's expected drift, filtered with the market's true parameters."""
    closes = np.column_stack([frame["close"] for frame in prices.values()])
    (up, down), (leaves_up, leaves_down) = np.array(DRIFTS) / 252, 1 / np.array(MEAN_BARS)
    chance, weights = np.full(len(prices), 0.5), np.zeros_like(closes)
    for row, returns in enumerate(closes[1:] / closes[:-1] - 1, 1):
        odds = np.exp(((returns - down) ** 2 - (returns - up) ** 2) * 252 / VOLATILITY**2 / 2)
        chance = chance * odds / (chance * odds + 1 - chance)
        chance = chance * (1 - leaves_up) + (1 - chance) * leaves_down
        weights[row] = (2 * chance - 1) / len(prices)
    dates = next(iter(prices.values()))["date"]
    return pl.DataFrame({"date": dates} | dict(zip(prices, weights.T, strict=True)))


def uplifts(seed, out, workers):
    """Each book's uplift over holding the instruments, and the mean uplift of its single seeds."""
    informed = {
        "sleeves": [{"use": fxsim.Weights(informed_weights(pooled_prices(seed)))}],
        "run.start": "2007-01-01",
    }
    holding = {"validate.baseline": {"use": "buy_hold", "rebalance": "month"}}
    books = {
        "Ten networks": pooled_config(seed, separate=True),
        "One network": pooled_config(seed),
        "Knowing the parameters": pooled_config(seed).with_values(informed),
    }
    found = {}
    for name, config in books.items():
        each = fxsim.validate(
            config, holding, out=out and out / f"{name}-{seed}", workers=workers, placebos=0
        )
        seeds = [one["uplift"] for one in each.seeds["each"]] if each.seeds else [each.uplift]
        found[name] = each.uplift, fmean(seeds)
        print(f"{seed}: {name}: uplift {each.uplift:+.2f}, single seeds {fmean(seeds):+.2f}", flush=True)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    markets = [uplifts(seed, options.out, options.workers) for seed in MARKETS]
    edge, rows = fmean(each["Knowing the parameters"][0] for each in markets), []
    for name in markets[0]:
        books, seeds = np.array([each[name] for each in markets]).T
        spread = f"{books.min():+.2f} to {books.max():+.2f}"
        rows.append(
            (name, f"{books.mean():+.2f}", spread, f"{books.mean() / edge:.0%}", f"{seeds.mean():+.2f}")
        )
    print_table(("Book", "Mean uplift", "Range", "Share of the edge", "Single seeds"), rows)


if __name__ == "__main__":
    main()
