"""Functions that look ahead are refused. Honest ones trade as their tables do, and as their paper sessions do."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from rigs.functions import Follow, long_rows, paper_bar_by_bar, prices, talib
from rigs.paper import assert_same, config, piped
from support import random_bars, stocks

import fxsim

CLOSES = prices(900)


def fitted(closes, rows=None):
    """Tomorrow's return, regressed on today's."""
    returns = closes.pct_change().fillna(0.0)
    past = returns.iloc[:rows]
    slopes = (past * past.shift()).sum() / (past**2).sum()
    return returns * slopes * 100


def fitted_once(closes):
    return fitted(closes, 50).where(pd.Series(np.arange(len(closes)) >= 50, closes.index), axis=0)


def rare_entries(closes):
    return closes.pct_change() < -0.022


def without_spikes(closes):
    """Leaves out the few days before a crash, among weights that change every day."""
    return closes.pct_change(20).where(~(closes.pct_change().shift(-1) < -0.03), 0.0)


def without_bad_prices(closes):
    returns = closes.pct_change()
    return closes.mask(returns * returns.shift(-1) < -0.0004).ffill().pct_change(5)


def stop_at_best(closes):
    return closes.pct_change(5).groupby(closes.index.to_period("M")).transform("max")


class FitsItself:
    mean = None

    def __call__(self, closes):
        self.mean = closes.mean() if self.mean is None else self.mean
        return (closes < self.mean) / 3


LEAKY = {
    "negative shift": lambda closes: (closes.shift(-1) > closes) / 3,
    "negative shift that ends blank": lambda closes: closes.pct_change().shift(-1),
    "centred window": lambda closes: (closes < closes.rolling(11, center=True).mean()) / 3,
    "whole-sample mean": lambda closes: (closes < closes.mean()) / 3,
    "whole-sample rank": lambda closes: 1 - closes.rank(pct=True),
    "whole-sample volatility": lambda closes: (closes.diff() > 0) * 0.001 / closes.pct_change().std(),
    "whole-sample clip": lambda closes: (r := closes.pct_change()).clip(upper=r.quantile(0.99), axis=1),
    "left-labelled months": lambda closes: (closes.resample("MS").last().diff() > 0) / 3,
    "left-labelled days": lambda closes: (closes.resample("5D").last().diff() > 0) / 3,
    "a month's own maximum": stop_at_best,
    "backward fill": lambda closes: closes.resample("ME").last().pct_change().reindex(closes.index).bfill(),
    "interpolation": lambda closes: closes.iloc[::5].reindex(closes.index).interpolate().pct_change(),
    "fit on everything": fitted,
    "object that fits itself once": FitsItself(),
    "rare signal that peeks": lambda closes: (rare_entries(closes) & (closes.shift(-3) > closes)) / 3,
    "rare signal held back": lambda closes: (rare_entries(closes) & ~(closes.shift(-1) < closes)) / 3,
    "rare crash avoided": without_spikes,
    "spikes cleaned away": without_bad_prices,
    "the eventual winner": lambda closes: closes[[closes.iloc[-1].idxmax()]] * 0 + 1,
    "np.roll": lambda closes: (np.roll(closes, -1, axis=0) > closes) / 3,
    "np.gradient": lambda closes: np.sign(np.gradient(closes, axis=0)) / 3,
    "reversed window": lambda closes: (closes[::-1].rolling(9).mean()[::-1] > closes) / 3,
}

HONEST = {
    "trend": lambda closes: (closes > closes.rolling(20).mean()) / closes.shape[1],
    "ranks across symbols": lambda closes: closes.pct_change(10).rank(axis=1).sub(2) / 2,
    "expanding z-score": lambda closes: (closes.expanding().mean() - closes) / closes.expanding(5).std() / 9,
    "inverse volatility": lambda closes: 0.002 / closes.pct_change().ewm(span=20, min_periods=10).std(),
    "month ends": lambda closes: (closes.resample("ME").last().diff() > 0) / 3,
    "weeks": lambda closes: closes.resample("W").last().pct_change(),
    "months, filled forward": lambda closes: (
        closes.resample("ME").last().pct_change().reindex(closes.index, method="ffill")
    ),
    "rare signal": lambda closes: rare_entries(closes).rolling(5).max() / 3,
    "fit on the first rows": fitted_once,
    "array": lambda closes: np.where(closes > closes.shift(5), 0.3, -0.3),
    "seeded noise": lambda closes: np.random.default_rng(1).uniform(0, 0.3, closes.shape),
}

HONEST_FEATURES = {
    "range": lambda bars: (bars.close - bars.low.rolling(9).min()) / bars.close,
    "volume": lambda bars: (bars.volume / bars.volume.rolling("10D").mean() - 1) / 3,
    "TA-Lib's ADX": lambda bars: talib().ADX(bars.high, bars.low, bars.close, 14) / 300,
    "TA-Lib's MACD": lambda bars: talib().MACD(bars.close)[2] / 9,
    "TA-Lib's RSI on arrays": lambda bars: (talib().RSI(bars.close.to_numpy()) - 50) / 150,
}


@pytest.mark.parametrize("name", LEAKY)
def test_a_function_that_looks_ahead_is_refused(name):
    with pytest.raises(
        fxsim.PluginError, match=r"Sleeve 'weights' looks ahead: .* in the row 20\d\d-\d\d-\d\d, but"
    ):
        stocks(CLOSES, fxsim.Weights(LEAKY[name]))


def test_the_error_names_the_only_row_that_leaks():
    data = {symbol: random_bars(k, 400).assign(yields=np.arange(400.0)) for k, symbol in enumerate("ABCDEF")}
    data["E"].loc["2024-09-10", "yields"] = np.nan
    settings = {"market": "fx"}
    stocks(data, Follow(fxsim.computed(lambda bars: bars.yields.ffill() / 4000)), **settings)
    with pytest.raises(
        fxsim.PluginError, match=r"gives 0\.04425 for E in the row 2024-09-10, but nan when"
    ) as error:
        stocks(data, Follow(fxsim.computed(lambda bars: bars.yields.bfill() / 4000)), **settings)
    assert "Feature 'signal' of sleeve 'follow' looks ahead" in str(error.value)
    assert "test_leaks.py, line" in str(error.value)


def test_leaving_out_symbols_that_will_die_is_refused():
    closes = CLOSES.copy()
    closes.iloc[700:, 1] = np.nan
    with pytest.raises(fxsim.PluginError, match="looks ahead"):
        stocks(closes, fxsim.Weights(lambda closes: closes.dropna(axis=1) * 0 + 0.3))


def test_a_function_that_fails_on_a_short_history_is_given_another_future():
    def guarded(closes):
        assert len(closes) > 850
        return HONEST["trend"](closes)

    assert stocks(CLOSES, fxsim.Weights(guarded)).fills.equals(
        stocks(CLOSES, fxsim.Weights(HONEST["trend"])).fills
    )
    with pytest.raises(fxsim.PluginError, match=r"looks ahead.*are different"):
        stocks(CLOSES, fxsim.Weights(lambda closes: (closes < closes.iloc[600]) / 3))


def test_a_table_from_outside_the_function_is_refused(tmp_path):
    weights = (CLOSES.shift(-1) > CLOSES) / 3
    weights.to_csv(tmp_path / "weights.csv")

    class Holder:
        def __init__(self):
            self.weights = weights

        def signal(self, closes):
            return self.weights.reindex(closes.index)

    def helper(index):
        return weights.reindex(index)

    @cache
    def load():
        return pd.read_csv(tmp_path / "weights.csv", index_col=0, parse_dates=True)

    load()
    space = SimpleNamespace(table=weights)
    for sleeve, name in (
        (fxsim.Weights(lambda closes: load().reindex(closes.index)), "load"),
        (fxsim.Weights(lambda closes: space.table.reindex(closes.index)), "space.table"),
        (fxsim.Weights(lambda closes, own: own.weights.reindex(closes.index), own=Holder()), "own.weights"),
        (fxsim.Weights(lambda closes: weights.reindex(closes.index)), "weights"),
        (fxsim.Weights(lambda closes: helper(closes.index)), "weights"),
        (fxsim.Weights(lambda closes, given: given.reindex(closes.index), given=weights), "given"),
        (fxsim.Weights(Holder().signal), "self.weights"),
    ):
        with pytest.raises(fxsim.PluginError, match=f"uses `{name}`, a finished table"):
            stocks(CLOSES, sleeve)
    array = weights.to_numpy()
    with pytest.raises(fxsim.PluginError, match="uses `array`, a finished table"):
        stocks(CLOSES, fxsim.Weights(lambda closes: array[: len(closes)]))
    by_date = weights.to_dict("index")
    with pytest.raises(fxsim.PluginError, match="uses `by_date`, a finished table"):
        stocks(CLOSES, fxsim.Weights(lambda closes: pd.DataFrame([by_date[day] for day in closes.index])))
    with pytest.raises(fxsim.PluginError, match="runs only on the whole history"):
        stocks(CLOSES, fxsim.Weights(lambda closes: np.ones((900, 3))))
    with pytest.raises(fxsim.PluginError, match="returns 900 rows even when it is given only"):
        stocks(
            CLOSES,
            fxsim.Weights(lambda _: pd.read_csv(tmp_path / "weights.csv", index_col=0, parse_dates=True)),
        )


def test_a_function_may_use_facts_by_symbol_though_they_include_dates():
    symbols = [*CLOSES.columns, *(f"S{k}" for k in range(50))]
    facts = pd.DataFrame({"listed": pd.Timestamp("2001-02-05"), "weight": 0.3}, symbols)
    assert len(stocks(CLOSES, fxsim.Weights(lambda closes: closes * 0 + facts.weight[closes.columns])).fills)


def test_a_function_that_does_not_repeat_is_told_so():
    with pytest.raises(fxsim.PluginError, match="other values each time"):
        stocks(CLOSES, fxsim.Weights(lambda closes: np.random.default_rng().uniform(0, 0.3, closes.shape)))


def test_the_check_takes_few_calls_however_many_instruments_there_are():
    calls = []

    def counted(bars):
        calls.append(len(bars))
        return bars.close.pct_change(3)

    stocks(prices(200, [f"S{k}" for k in range(60)]), Follow(fxsim.computed(counted)))
    assert calls[:60] == [200] * 60
    assert 20 < len(calls) - 60 <= 57


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_function_trades_as_its_finished_table(name):
    table = pd.DataFrame(
        weights := HONEST[name](CLOSES), getattr(weights, "index", CLOSES.index), CLOSES.columns
    )
    ours, theirs = (stocks(CLOSES, fxsim.Weights(each), market="fx") for each in (HONEST[name], table))
    assert len(ours.fills) > 10
    assert ours.fills.equals(theirs.fills)


@pytest.mark.parametrize("name", [*HONEST, *HONEST_FEATURES])
def test_an_honest_function_equals_its_paper_session(name, tmp_path):
    """The session is sent the bars one day at a time, so each row is worked out before the next exists."""
    if name.startswith("TA-Lib"):
        talib()
    sleeve = fxsim.Weights(HONEST[name]) if name in HONEST else Follow(fxsim.computed(HONEST_FEATURES[name]))
    rows, sleeves = long_rows(75), [{"use": sleeve}]
    source = piped(["AAA", "BBB", "CCC"], "1d", market="fx")
    result = paper_bar_by_bar(config(source, sleeves=sleeves), rows, tmp_path)
    assert_same(result, fxsim.run(config({"path": rows, "market": "fx"}, sleeves=sleeves)))
