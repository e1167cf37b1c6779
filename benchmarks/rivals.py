"""The benchmarks' work as the fastest peers do it. Each function returns final equity, Sharpe and drawdown.

Run as a script on a CSV file, this is vectorbt's whole command.
"""

import os
import sys

import numpy as np
import pandas as pd

os.environ["RAPTORBT_NO_VERSION_CHECK"] = "1"  # or importing it goes to the network

CASH = 1e8


def _vectorbt(engine):
    import vectorbt

    vectorbt.settings["engine"] = engine
    return vectorbt.Portfolio


def _figures(book):
    return book.value().iloc[-1], book.sharpe_ratio(), -book.max_drawdown()


def vectorbt_crossover(bars, engine="rust", by_orders=False):
    portfolio, close = _vectorbt(engine), bars["close"]
    above = close.vbt.rolling_mean(20).to_numpy() > close.vbt.rolling_mean(50).to_numpy()
    held = np.r_[False, above[:-1]]
    terms = {"price": bars["open"], "fees": 1e-4, "init_cash": CASH, "freq": "1min"}
    if not by_orders:
        return _figures(portfolio.from_signals(close, held, ~held, **terms))
    size = np.where(held != np.r_[False, held[:-1]], np.where(held, np.inf, -np.inf), np.nan)
    return _figures(portfolio.from_orders(close, size, direction="longonly", **terms))


def vectorbt_bracketed(bars, units, risk, reward):
    """Its stops begin at the bar after the entry, and are measured here from the close that gave the signal."""
    portfolio, close = _vectorbt("rust"), bars["close"]
    above = close.vbt.rolling_mean(20).to_numpy() > close.vbt.rolling_mean(50).to_numpy()
    held = np.r_[False, above[:-1]]
    entries = held & ~np.r_[False, held[:-1]]
    ranges = {name: bars[name] for name in ("open", "high", "low")}
    stops = {"sl_stop": risk, "tp_stop": reward, "stop_entry_price": "valprice", "val_price": close.shift()}
    terms = {"price": bars["open"], "size": units, "fees": 1e-4, "init_cash": CASH, "freq": "1min"}
    return _figures(portfolio.from_signals(close, entries, ~held, **ranges, **stops, **terms))


def vectorbt_portfolio(closes, weights, call_seq):
    terms = {"fees": 5e-4, "init_cash": CASH, "cash_sharing": True, "group_by": True, "freq": "1D"}
    book = _vectorbt("rust").from_orders(
        closes, weights, size_type="targetpercent", call_seq=call_seq, **terms
    )
    return _figures(book)


def vectorbt_momentum(closes, window):
    rises = (closes / closes.shift(window) - 1).clip(lower=0)
    return vectorbt_portfolio(closes, (0.95 * rises.div(rises.sum(axis=1), axis=0)).fillna(0), "auto")


def raptorbt_terms():
    import raptorbt

    return raptorbt.BacktestConfig(initial_capital=CASH, fees=1e-4, fill_timing="next_bar_open")


def _raptorbt_figures(result):
    return result.equity_curve()[-1], result.metrics.sharpe_ratio, result.metrics.max_drawdown_pct / 100


def raptorbt_signals(bars):
    import raptorbt

    columns = {name: bars[name].to_numpy() for name in bars}
    above = raptorbt.sma(columns["close"], 20) > raptorbt.sma(columns["close"], 50)
    return _raptorbt_figures(
        raptorbt.run_single_backtest(
            bars.index.asi8, *columns.values(), above, ~above, config=raptorbt_terms()
        )
    )


def raptorbt_callback(bars):
    import raptorbt

    class Crossover(raptorbt.Strategy):
        def on_start(self, context):
            self.means = [self.register_indicator(raptorbt.Indicator.sma(n), symbol="X") for n in (20, 50)]
            self.fast, self.slow = self.means

        def on_bar(self, context):
            slow = self.slow.value
            if slow is not None and (self.fast.value > slow) == context.is_flat:
                self.enter(size_frac=1.0) if context.is_flat else self.close_position()

    columns = {"timestamps": bars.index.asi8, **{name: bars[name].to_numpy() for name in bars}}
    runs = raptorbt.run_strategies([Crossover()], {"X": columns}, raptorbt_terms(), bar_stamp="close")
    return _raptorbt_figures(runs[0].result)


if __name__ == "__main__":
    print(vectorbt_crossover(pd.read_csv(sys.argv[1], index_col=0, parse_dates=True), sys.argv[2]))
