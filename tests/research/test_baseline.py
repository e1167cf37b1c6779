"""A book that is its baseline in all but name must show no uplift."""

import numpy as np
import pandas as pd
import pytest
from rigs.research import Hold, stocks, walk

import fxsim

QUICK = {"resamples": 500, "workers": 1}
EQUAL_SELECTOR = {"use": "selector", "rules": ["equal_weight"]}


def crossovers(**settings):
    sleeves = [fxsim.SmaCross(2, 8, symbols=[symbol], name=symbol) for symbol in "AB"]
    return stocks({"A": walk(1), "B": walk(2)}, sleeves, costs=fxsim.PerSwitch(), **settings)


def test_against_a_selector_the_baseline_pays_nothing_for_changes_of_target():
    found = fxsim.validate(crossovers(policies=fxsim.Selector(rules=["equal_weight"])), **QUICK)
    assert found.baseline["costs"] == found.book["costs"] == {"per_switch": 0}
    assert (found.verdict, found.uplift) == ("REJECT", 0)


def test_a_selector_as_baseline_pays_for_changes_of_target_as_the_book_does():
    found = fxsim.validate(crossovers(policies=fxsim.EqualWeight()), baseline=EQUAL_SELECTOR, **QUICK)
    assert found.baseline["costs"]["per_switch"] == found.book["costs"]["per_switch"] > 0


@pytest.mark.parametrize("limit", [{"limits.max_drawdown": 0.1}, {"limits.max_exposure": 0.5}])
def test_limits_do_not_halt_the_baseline(limit):
    config = stocks(walk(1), Hold(weight=0.1, rebalance="bar"))
    free, limited = (fxsim.validate(config, changes, **QUICK) for changes in ({}, limit))
    assert free.book["max_drawdown"] < 0.1 < free.baseline["max_drawdown"]
    assert limited.baseline == free.baseline


@pytest.mark.parametrize("book_has_coin", [True, False])
def test_days_without_bars_do_not_shift_the_baseline_against_the_book(book_has_coin):
    stock, coin = walk(1), walk(5, 840).set_axis(pd.date_range("2015-01-05", periods=840, name="date"))
    data = [
        {"path": stock.drop(stock.index[50:55]), "symbol": "A", "market": "us_equity"},
        {"path": coin.drop(coin.index[60:90]), "symbol": "C", "market": "crypto"},
    ]
    alone = [{"use": "buy_hold", "symbols": ["A"], "allocation": 0.999}]
    both = [*alone, {"use": "buy_hold", "symbols": ["C"]}]
    book, baseline = (both, alone) if book_has_coin else (alone, both)
    changes = {"data": data, "sleeves": book}
    found = fxsim.validate(stocks(stock, "buy_hold"), changes, baseline=baseline, **QUICK)
    np.testing.assert_allclose(found.days["book_return"], found.days["baseline_return"], atol=2e-4)


def test_a_baseline_of_cash_has_no_sharpe_ratio_though_interest_compounds_at_the_books_trades():
    config = stocks(walk(1), Hold(weight=0.1, rebalance="bar"), cash_rate=0.05)
    found = fxsim.validate(config, baseline={"use": "selector", "rules": ["cash"]}, **QUICK)
    assert found.baseline_sharpe is None
    assert found.folds["baseline_sharpe"].is_null().all()
    assert found.uplift == found.sharpe


def test_testing_ends_with_the_baselines_data_though_the_run_has_a_later_end():
    data = {"A": walk(1), "B": walk(2, 300)}
    config = stocks(data, fxsim.BuyHold(symbols=["A"]), end=data["A"].index[-5].date())
    assert fxsim.validate(config, baseline=fxsim.BuyHold(symbols=["B"]), **QUICK).periods == 299


def test_a_lone_sleeves_baseline_keeps_no_cash_for_instruments_that_list_later():
    data = {"A": walk(1), "B": walk(2).iloc[300:]}
    returns = fxsim.validate(stocks(data, Hold(weight=0.1)), **QUICK).days["baseline_return"].to_numpy()
    first, second = (each["close"].pct_change().to_numpy() for each in data.values())
    np.testing.assert_allclose(returns[21:290], first[22:291], atol=1e-12)
    np.testing.assert_allclose(returns[-200:], (first[-200:] + second[-200:]) / 2, atol=4e-3)


def test_a_lone_sleeves_baseline_waits_for_a_market_that_opens_a_day_later():
    config = stocks({"A": walk(1), "B": walk(2).iloc[1:]}, fxsim.BuyHold(rebalance="month"))
    assert fxsim.validate(config, **QUICK).uplift == 0
