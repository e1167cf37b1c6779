"""How often `fxsim.validate` passes each style of strategy on markets with no edge, and how often on planted ones.

    python benchmarks/null_markets.py [--markets 200] [--only TEXT] [--power]

Every PASS on a null market is false. The markets are calm, so that the drawdown limit does not do the test's work,
and everything is stated, so that UNTESTED does not either. Even markets have a large account that pays 0.1 bp,
and odd ones a small account with whole shares and a minimum fee. It takes about an hour of one core.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
from null_styles import STYLES, SYMBOLS, Reactive
from timing import print_table

import fxsim

DAYS = pd.bdate_range("2010-01-04", periods=2520, name="date")
VOLATILITY = 0.005  # a day
STEPS = 32  # in a bar; the first is the gap
KINDS = ("plain", "fat tails, clusters", "common drift", "quotes", "common fall")
SHARPE_RATIOS = {"common drift": 0.5, "common fall": -0.5}  # of holding one instrument
ACCOUNTS = (
    {"cash": 10_000_000, "costs": fxsim.Fee(bps=0.1)},
    {"cash": 50_000, "costs": fxsim.Fee(per_unit=0.005, minimum=1), "instruments": {"*": {"lot": 1}}},
)
DQN_SHARE = 20  # it gets one market in so many


def clustered(random):
    """Each day's volatility: a slow autoregression, times a draw that gives Student's tails."""
    slow = np.zeros(len(DAYS))
    for day, shock in enumerate(random.normal(0, 0.08, len(DAYS) - 1)):
        slow[day + 1] = 0.98 * slow[day] + shock
    return np.exp(slow - 0.16) * np.sqrt(3 / random.chisquare(5, len(DAYS)))


def bars_of(returns):
    """Bars cut from a finer walk, which has a row of `returns` for each day."""
    path = 100 * np.cumprod(1 + returns).reshape(returns.shape)
    columns = {"open": path[:, 0], "high": path.max(axis=1), "low": path.min(axis=1), "close": path[:, -1]}
    return pd.DataFrame(columns, DAYS)


def null_market(kind, seed):
    random = np.random.default_rng([KINDS.index(kind), seed])
    common, *own = random.standard_normal((1 + len(SYMBOLS), len(DAYS), STEPS))
    scale = VOLATILITY / STEPS**0.5 * (clustered(random)[:, None] if kind == KINDS[1] else 1.0)
    drift = SHARPE_RATIOS.get(kind, 0.0) * VOLATILITY / 252**0.5 / STEPS
    market = {
        name: bars_of(drift + scale * (0.6 * common + 0.8 * each))
        for name, each in zip(SYMBOLS, own, strict=True)
    }
    if kind != "quotes":
        return market
    sides = {"bid": 1 - 0.5e-4, "ask": 1 + 0.5e-4}
    return {
        name: pd.concat([bars.add_prefix(f"{side}_") * factor for side, factor in sides.items()], axis=1)
        for name, bars in market.items()
    }


def outcome(config, **settings):
    """Whether it meets the three conditions, would pass without placebos, fails no check, and passes."""
    try:
        found = fxsim.validate(config, resamples=1000, workers=1, **settings)
    except fxsim.DataError as error:
        if "A verdict needs" not in str(error):
            raise
        return False, False, False, False  # too few days
    failed = set(found.failed)
    is_met = failed.isdisjoint({"uplift", "p_value", "max_drawdown"})
    return is_met, failed <= {"placebo_p_value", "placebo_mean"}, not failed, found.verdict == "PASS"


def judge_market(styles, task):
    kind, seed = task
    data = null_market(kind, seed)
    found = {}
    for name in styles:
        if name != "DQN" or (seed // 2) % DQN_SHARE == 0:
            style = dict(STYLES[name])
            settings = style.pop("validate", {})
            config = fxsim.configure(
                data, **style, **ACCOUNTS[seed % 2], market="fx", adjusted=True, cash_rate=0
            )
            found[name] = outcome(config, seed=seed, **settings)
    return found


def false_passes(pool, styles, markets):
    tasks = [(kind, seed) for seed in range(markets) for kind in KINDS]
    results = list(zip(tasks, pool.map(partial(judge_market, styles), tasks), strict=True))
    rows = []
    for name in styles:
        own = [(kind, seed % 2, *found[name]) for (kind, seed), found in results if name in found]
        kinds, is_small, met, _, passed, _ = map(np.array, zip(*own, strict=True))
        shares = [passed[kinds == kind].mean() for kind in KINDS]
        shares += [passed[is_small == 1].mean(), passed[is_small == 0].mean(), passed.mean(), met.mean()]
        rows.append((name, len(own), *(f"{share:.1%}" for share in shares)))
    headings = [kind.capitalize() for kind in KINDS]
    print_table(
        ("Style", "Markets", *headings, "Small account", "Large", "All", "Three conditions alone"), rows
    )


@fxsim.compiled
class FollowSeries(fxsim.Sleeve):
    def features(self):
        return {"signal": fxsim.series("signal")}

    def on_bar(self, bar):
        bar.target[0] = np.sign(np.nan_to_num(bar.signal[0]))


def planted(edge, seed):
    """A market with a weak edge, of about the size that ten years can show."""
    random = np.random.default_rng([len(KINDS), seed])
    noise = VOLATILITY / STEPS**0.5 * random.standard_normal((len(DAYS), STEPS))
    state = np.repeat(np.resize([1.0, -1.0], len(DAYS)), random.geometric(1 / 120, len(DAYS)))[: len(DAYS)]
    sharpe = state[:, None] * VOLATILITY / 252**0.5 / STEPS
    stated = {"market": "fx", "adjusted": True, "cash_rate": 0, "costs": fxsim.Fee(bps=0.5)}
    hours = {"zone": "America/New_York", "open": "09:30", "close": "16:00"}
    stock = stated | {"market": hours, "instruments": {"A": {"borrow_fee": 0}}}
    if edge == "Trend":
        return fxsim.configure({"A": bars_of(noise + 2.2 * sharpe)}, Reactive("follow", 40), **stock)
    if edge == "Series":
        series = {"signal": pd.Series(np.append(state[1:], 0.0), DAYS)}
        return fxsim.configure({"A": bars_of(noise + 0.9 * sharpe)}, FollowSeries(), series=series, **stock)
    gap = pd.DataFrame({"EUR": 0.08 + 0.07 * state, "USD": 0.08}, DAYS)
    series = {"signal": pd.Series(state, DAYS), "rates": {"path": gap, "unit": "fraction"}}
    swap = {"EURUSD": {"swap_rates": "rates", "swap_markup": 0.0025}}
    return fxsim.configure(
        {"EURUSD": bars_of(noise)}, FollowSeries(), series=series, instruments=swap, **stated
    )


def judge_planted(edge, seed):
    return outcome(planted(edge, seed), seed=seed)


def power(pool, markets):
    rows = []
    for edge in ("Trend", "Carry", "Series"):
        met, without, _, passed = np.sum(list(pool.map(partial(judge_planted, edge), range(markets))), axis=0)
        rows.append((edge, markets, met, without, passed, f"{passed / without:.0%}"))
    headings = ("Meet the three conditions", "PASS without placebos", "PASS", "Kept")
    print_table(("Planted edge", "Markets", *headings), rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--markets", type=int, default=200, help="of each kind")
    parser.add_argument("--only", default="", help="the styles with this in their name")
    parser.add_argument("--power", action="store_true", help="run the planted markets instead")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.workers, get_context("spawn")) as pool:
        if options.power:
            power(pool, options.markets)
        else:
            false_passes(pool, [name for name in STYLES if options.only in name], options.markets)


if __name__ == "__main__":
    main()
