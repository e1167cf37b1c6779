"""Reading a result's trades and P&L, beside the run that made its 1,000,000 fills."""

import time

import numpy as np
from markets import CASH, portfolio
from timing import duration, print_table

import fxsim

ROUNDS = 7
ASKED = {
    "trades": lambda result: result.trades,
    "pnl(by='symbol')": lambda result: result.pnl(by="symbol"),
    "pnl(by=['sleeve', 'side', 'month'])": lambda result: result.pnl(by=["sleeve", "side", "month"]),
    "weights": lambda result: result.weights,
    "exposure": lambda result: result.exposure,
    "drawdowns": lambda result: result.drawdowns,
}


def timed(work, *arguments):
    began = time.perf_counter()
    return work(*arguments), time.perf_counter() - began


def measure(closes, weights):
    """Each table is read from a fresh result, so that none profits from another."""
    sleeve = fxsim.Weights(weights, rebalance="bar")
    config = fxsim.configure(closes, sleeve, costs=[fxsim.Fee(bps=5)], cash=CASH, fill="same_close")
    times = {name: [] for name in ("The run", *ASKED)}
    for _ in range(ROUNDS):
        for name, ask in ASKED.items():
            result, took = timed(fxsim.run, config)
            times["The run"].append(took)
            times[name].append(timed(ask, result)[1])
    assert result.summary["fills"] == 1_000_000
    return {"Trades": f"{len(result.trades):,}"} | {name: duration(min(each)) for name, each in times.items()}


if __name__ == "__main__":
    closes, weights = portfolio(5_000, 200)
    sides = np.random.default_rng(3).choice([-1.0, 1.0], weights.shape)
    held, turned = measure(closes, weights), measure(closes, weights * sides / 10)
    print_table(
        ("1,000,000 fills", "Positions are held", "Half of the fills reverse one"),
        [(name, held[name], turned[name]) for name in held],
    )
