"""Works out book.toml and its equal-weight baseline in pandas alone, and compares fxsim's daily returns.

It is simpler than the engine: coins trade at the close rather than the next open, interest accrues once a day,
and a purchase does not wait for the sale that pays for it.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import fxsim

HERE = Path(__file__).parent
DAYS = pd.date_range("2016-01-01", "2026-03-26")
START = pd.Timestamp("2018-01-08")


def coin(name):
    return pd.read_csv(HERE / f"data/{name}_usd_1d.csv", index_col=0, parse_dates=True).Close


def momentum(sectors):
    def ago(days):
        return sectors.reindex(sectors.index - pd.Timedelta(days=days), method="ffill").set_axis(
            sectors.index
        )

    scores = ago(31) / ago(365)
    held = np.ceil(scores.count(axis=1) / 3)
    weights = scores.rank(axis=1, ascending=False).le(held, axis=0).div(held, axis=0)
    return weights.groupby(weights.index.to_period("M")).head(1).reindex(sectors.index).shift()


def gate(coins):
    gain = coins.pct_change(60)
    weights = gain.notna().div(gain.count(axis=1), axis=0).mul(gain.mean(axis=1) > 0, axis=0).fillna(0)
    return weights.where(weights.diff().ne(0).any(axis=1), axis=0)


class Sleeve:
    """Its own net excess returns and drifting weights. `orders` has the weights traded at each close."""

    def __init__(self, prices, orders, bps, interest):
        self.moves = prices.reindex(DAYS).ffill().pct_change().fillna(0).to_numpy()
        self.is_open, self.cost = DAYS.isin(prices.index), bps / 1e4
        orders = orders.reindex(DAYS)
        orders.iloc[0] = orders.ffill().bfill().iloc[0]
        weights, self.weights, self.returns = np.zeros(prices.shape[1]), [], []
        for move, order, rate in zip(self.moves, orders.to_numpy(), interest, strict=True):
            growth = 1 + weights @ move + (1 - weights.sum()) * rate
            weights = weights * (1 + move) / growth
            if not np.isnan(order).any():
                growth *= 1 - np.abs(order - weights).sum() * self.cost
                weights = order
            self.weights.append(weights)
            self.returns.append(growth / (1 + rate) - 1)


def book_returns(sleeves, allocations, interest):
    """Funds trade at their next close, to the capital that they were given at midnight; coins at midnight."""
    held, cash, reserve = [np.zeros(each.moves.shape[1]) for each in sleeves], np.zeros(3), 1.0

    def trade(k, day):
        wanted = (held[k].sum() + cash[k]) * sleeves[k].weights[day]
        cash[k] -= (wanted - held[k]).sum() + np.abs(wanted - held[k]).sum() * sleeves[k].cost
        held[k] = wanted

    equity = {}
    for day in range(DAYS.get_loc(START), len(DAYS)):
        cash *= 1 + interest[day]
        held[:] = [each * (1 + sleeve.moves[day]) for each, sleeve in zip(held, sleeves, strict=True)]
        for k in (0, 2) if sleeves[0].is_open[day] else ():
            trade(k, day)
        invested = np.array([each.sum() for each in held])
        total = equity[DAYS[day]] = invested.sum() + cash.sum() + reserve * (1 + interest[day])
        cash[:], reserve = allocations[day] * total - invested, total * (1 - allocations[day].sum())
        trade(1, day)
    return pd.Series(equity).pct_change().dropna()


def main():
    funds = pd.read_parquet(HERE / "data/us_etfs_adj_close_1d.parquet").set_index("Date")
    coins = pd.concat({name: coin(name) for name in ("btc", "eth")}, axis=1, sort=True)
    rates = pd.read_csv(HERE / "data/policy_rates_g10_monthly.csv", index_col=0, parse_dates=True).USD
    interest = rates.shift(freq="D").reindex(DAYS, method="ffill") / 100 / 365
    sectors, spy = funds.filter(regex="^XL"), funds[["SPY"]]
    sleeves = [
        Sleeve(sectors, momentum(sectors), 3, interest),
        Sleeve(coins, gate(coins), 15, interest),
        Sleeve(spy, spy * 0 + 1, 3, interest),
    ]
    base = np.array([0.5, 0.3, 0.2])
    volatility = pd.Series(base @ [each.returns for each in sleeves]).rolling(60).std() * np.sqrt(365)
    books = {
        "target_vol": np.outer((0.10 / volatility).clip(upper=1), base),
        "equal_weight": np.full((len(DAYS), 3), 1 / 3),
    }
    for policy, allocations in books.items():
        ours = book_returns(sleeves, allocations, interest.to_numpy())
        days = fxsim.run(HERE / "book.toml", {"policies": [{"use": policy}]}).to_pandas().days
        theirs = days.set_index(days.time.dt.tz_localize(None) - pd.Timedelta("1D")).book_return
        both = pd.DataFrame({"fxsim": theirs, "pandas": ours}).dropna()
        excess = both.sub(interest, axis=0).dropna()
        figures = {
            "sharpe": excess.mean() / excess.std() * np.sqrt(365),
            "total return": (1 + both).prod() - 1,
        }
        print(f"{policy}: {len(both):,} days, correlation {both.corr().iloc[0, 1]:.5f}")
        print(pd.DataFrame(figures).round(4), end="\n\n")


if __name__ == "__main__":
    main()
