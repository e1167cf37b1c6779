"""`fxsim.backtest`, from a pandas table in memory to the summary, beside the fastest peer."""

import math

import polars as pl
import rivals
from markets import CASH, UNITS, CompiledBracketed, CompiledTrend, Momentum, Trend, minute_bars, portfolio
from timing import best_times, print_comparison

import fxsim


def crossover(bars, sleeve):
    return fxsim.backtest(bars, sleeve, costs=[fxsim.Fee(bps=1)], cash=CASH).summary["final_equity"]


def rebalance(closes, sleeve):
    result = fxsim.backtest(closes, sleeve, costs=[fxsim.Fee(bps=5)], cash=CASH, fill="same_close")
    return result.summary["final_equity"]


def race(ours, peers, tolerance):
    """Time them, having checked that they do the same work."""
    for name, peer in peers.items():
        assert math.isclose(ours(), peer()[0], rel_tol=tolerance), f"{name} ends with other equity"
    return best_times({"fxsim": ours, **peers}, rounds=15, warm_up=False)


def compiled_crossover(count):
    bars = minute_bars(count)
    peers = {
        "vectorbt (signals)": lambda: rivals.vectorbt_crossover(bars),
        "vectorbt (orders)": lambda: rivals.vectorbt_crossover(bars, by_orders=True),
        "raptorbt": lambda: rivals.raptorbt_signals(bars),
    }
    return race(lambda: crossover(bars, CompiledTrend()), peers, 1e-5)  # raptorbt rounds its money


def bracketed_crossover(count):
    bars, sleeve = minute_bars(count), CompiledBracketed()
    peers = {"vectorbt": lambda: rivals.vectorbt_bracketed(bars, UNITS, sleeve.risk, sleeve.reward)}
    # vectorbt has no stops in the bar of an entry, and lets a stop come before an exit at the same bar's open.
    return race(lambda: crossover(bars, sleeve), peers, 5e-3)


def plain_crossover(count):
    bars = minute_bars(count)
    return race(lambda: crossover(bars, Trend()), {"raptorbt": lambda: rivals.raptorbt_callback(bars)}, 1e-3)


def daily_rebalance(days, instruments, convert=lambda frame: frame):
    closes, weights = portfolio(days, instruments)
    # Without sorting sales first, vectorbt is faster but runs out of cash and ends elsewhere.
    peers = {"vectorbt": lambda: rivals.vectorbt_portfolio(closes, weights, "auto")}
    prices, table = convert(closes), convert(weights)
    return race(lambda: rebalance(prices, fxsim.Weights(table, rebalance="bar")), peers, 1e-6)


def to_polars(frame):
    return pl.from_pandas(frame.reset_index(names="date"))


def plain_rebalance(days, instruments):
    closes, sleeve = portfolio(days, instruments)[0], Momentum(rebalance="bar")
    peers = {"pandas and vectorbt": lambda: rivals.vectorbt_momentum(closes, sleeve.window)}
    return race(lambda: rebalance(closes, sleeve), peers, 1e-6)


if __name__ == "__main__":
    print_comparison(
        {
            "Compiled crossover, 1,000,000 bars": compiled_crossover(1_000_000),
            "Compiled crossover, 5,000 bars": compiled_crossover(5_000),
            "Crossover with a stop and a target, 1,000,000 bars": bracketed_crossover(1_000_000),
            "Plain Python crossover, 100,000 bars": plain_crossover(100_000),
            "200 instruments rebalanced on 5,000 days": daily_rebalance(5_000, 200),
            "The same from polars frames": daily_rebalance(5_000, 200, to_polars),
            "A plain NumPy sleeve, 500 instruments on 2,500 days": plain_rebalance(2_500, 500),
            "2,000 instruments rebalanced on 1,000 days": daily_rebalance(1_000, 2_000),
        }
    )
