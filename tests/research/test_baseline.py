"""A book that is its baseline in all but name must show no uplift."""

import numpy as np
import pandas as pd
import pytest
from rigs.research import STATED, Hold, stocks, trending, verdict, walk

import fxsim

QUICK = {"resamples": 500, "workers": 1}
EQUAL_SELECTOR = {"use": "selector", "rules": ["equal_weight"]}


def crossovers(**settings):
    sleeves = [fxsim.SmaCross(2, 8, symbols=[symbol], name=symbol) for symbol in "AB"]
    return stocks({"A": walk(1), "B": walk(2)}, sleeves, costs=fxsim.PerSwitch(), **settings)


def test_against_a_selector_the_baseline_pays_nothing_for_changes_of_target():
    config = crossovers(policies=fxsim.Selector(rules=["equal_weight"]))
    found = fxsim.validate(config, baseline={"use": "equal_weight"}, **QUICK)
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


def two_holdings(**settings):
    sleeves = [Hold(symbols=[symbol], name=symbol) for symbol in "AB"]
    return stocks({"A": walk(1), "B": walk(2)}, sleeves, **settings)


def test_equal_weights_are_set_monthly():
    found = fxsim.validate(two_holdings(policies=fxsim.EqualWeight(every="month")), **QUICK)
    assert found.uplift == 0 and found.baseline["description"] == "equal weights in A, B, set monthly"
    assert found.baseline["fills"] == 2 * 28  # 600 weekdays touch 28 months


def test_a_sleeve_without_an_allocation_is_left_out():
    sleeves = [Hold(symbols=["A"], name="A", allocation=1), Hold(symbols=["B"], name="B", allocation=0)]
    found = fxsim.validate(stocks({"A": walk(1), "B": walk(2)}, sleeves), **QUICK)
    assert found.uplift == pytest.approx(0, abs=1e-9)


def test_a_sleeve_that_is_searched_holds_its_instruments_in_the_baseline():
    grid = {"sleeves.A.slow": [20, 40], "sleeves.B.slow": [20, 40]}
    found = fxsim.validate(crossovers(), grid=grid, train="1y", **QUICK)
    holding = two_holdings(
        policies=fxsim.EqualWeight(every="month"), costs=fxsim.PerSwitch(), start=found.start
    )
    assert found.baseline_sharpe == pytest.approx(fxsim.run(holding).summary["sharpe"], abs=0.02)


def test_against_cash_the_uplift_is_the_books_own_sharpe_ratio():
    config = two_holdings(cash_rate=0.03)
    found = fxsim.validate(config, baseline="cash", **QUICK)
    assert found.baseline_sharpe is None and found.baseline["fills"] == 0
    assert found.uplift == pytest.approx(fxsim.run(config).summary["sharpe"])


def test_without_a_sleeve_the_baseline_is_the_rest_of_the_book():
    found = fxsim.validate(two_holdings(), baseline={"without": "A"}, **QUICK)
    assert found.baseline_sharpe == pytest.approx(fxsim.run(stocks(walk(2), Hold())).summary["sharpe"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"baseline": {"without": "a"}}, "no sleeve is called 'a'"),
        ({"baseline": {"without": "A"}, "grid": {"sleeves.B.weight": [0.5, 1]}}, "Fit only that sleeve"),
    ],
)
def test_a_baseline_that_would_differ_by_more_than_one_sleeve_is_refused(settings, message):
    with pytest.raises(fxsim.ConfigError, match=message):
        fxsim.validate(two_holdings(), **settings)


class Late(fxsim.Sleeve):
    wait: int = 300
    by_order: bool = False
    seen: int = 0

    def features(self):
        return {"change": fxsim.returns(5)}

    def on_bar(self, bar):
        self.seen += 1
        if self.seen == self.wait and self.by_order:
            bar.order(0, 1000)
        elif self.seen == self.wait:
            bar.target[0] = 1.0


@pytest.mark.parametrize("fitted", [{}, {"grid": {"sleeves.late.wait": [300]}, "train": "3m", "test": "3m"}])
def test_sitting_out_a_crash_before_the_first_position_earns_nothing(fitted):
    prices = walk(1, drift=np.r_[np.full(300, -0.003), np.zeros(300)])
    found = fxsim.validate(stocks(prices, Late()), **fitted, **QUICK)
    assert found.start[:10] == str(prices.index[299].date())
    assert found.uplift == pytest.approx(0, abs=1e-9)
    assert found.folds["periods"].sum() == 300 and found.folds["periods"].min() > 0


def test_testing_starts_once_an_order_is_on_its_way():
    prices = walk(1)
    found = fxsim.validate(stocks(prices, Late(by_order=True)), **QUICK)
    assert found.start[:10] in [str(day.date()) for day in prices.index[299:301]]


class Flicker(fxsim.Policy):
    """Cuts its allocations on every other decision."""

    cut: float = 1.0
    decisions: int = 0

    def decide(self, book):
        self.decisions += 1
        book.allocation[:] *= 1 - self.cut * (self.decisions % 2)


def test_a_policy_does_not_pass_by_churning_less_than_its_baseline():
    config = stocks(trending(3, 1200), fxsim.SmaCross(2, 8), costs=fxsim.Fee(bps=20))
    found = fxsim.validate(config, {"policies": [{"use": Flicker(0.2)}]}, baseline=Flicker(), **QUICK)
    assert found.uplift > 1 and found.p_value < 0.01
    assert (found.verdict, found.failed) == ("REJECT", ["sharpe_without_policies"])
    alone = fxsim.run(config, {"run.start": found.start}).summary["sharpe"]
    assert found.sharpe_without_policies == pytest.approx(alone)


@pytest.mark.parametrize("baseline", ["equal_weight", "buy_hold"])
def test_a_baseline_of_holdings_is_not_rounded_to_lots_that_the_account_cannot_afford(baseline):
    data = {f"S{k}": walk(k, 100) for k in range(4)}
    config = stocks(data, fxsim.BuyHold({"S0": 1.0}), cash=300)
    free, whole = (
        fxsim.validate(config, changes, baseline=baseline, **QUICK)
        for changes in ({}, {"instruments": {"*": {"lot": 1}}})
    )
    assert whole.baseline == free.baseline and whole.book != free.book


def test_diluting_a_baseline_that_lost_is_no_edge():
    prices = walk(1, 2000, drift=-0.0006, step=0.003)
    weights = prices[["close"]].set_axis(["A"], axis=1) * 0 + (np.arange(2000) % 10 < 2)[:, None]
    found = fxsim.validate(stocks(prices, fxsim.Weights(weights, stamp="close"), costs=[]), **QUICK)
    assert found.uplift > 1 and found.p_value < 0.01
    assert (found.verdict, found.failed) == ("REJECT", ["alpha_p_value"])
    book, baseline = (found.days[f"{name}_return"].to_numpy() for name in ("book", "baseline"))
    hedged = book - np.polyfit(baseline, book, 1)[0] * baseline
    assert found.alpha_p_value == pytest.approx(
        fxsim.compare(hedged, 0 * hedged, resamples=9999).p_value, abs=0.1
    )


@pytest.mark.parametrize("weights", [{"A": 1.0}, {"B": -0.2}])
def test_losing_less_by_choosing_better_is_an_edge_and_so_is_a_short_that_beats_cash(weights):
    falling = walk(1, 1000, drift=-0.0005, step=0.003)
    better = falling * np.cumprod(1 + np.random.default_rng(2).normal(2e-4, 5e-4, (1000, 1)), axis=0)
    stated = {"costs": [], "cash_rate": 0, "instruments": {"*": {"borrow_fee": 0}}}
    config = stocks({"A": better, "B": falling}, fxsim.BuyHold(weights), **stated)
    both = {"use": "buy_hold", "symbols": ["A", "B"]}
    found = fxsim.validate(config, baseline=both, drawdown_limit=1, placebos=39, **QUICK)
    assert found.baseline_sharpe < -1 and found.alpha_p_value < 0.01 and found.verdict == "PASS"


class FollowScore(fxsim.Sleeve):
    def features(self):
        return {"score": fxsim.column("score")}

    def on_bar(self, bar):
        bar.target[:] = np.nan_to_num(bar.score) / bar.n


@pytest.mark.parametrize("reader", ["book", "baseline"])
def test_only_one_of_the_book_and_its_baseline_may_read_a_column(reader):
    """A run without slots for the other's column would write past the end of its memory."""
    data = {f"S{k}": walk(k, 100).assign(score=1.0) for k in range(60)}
    book, baseline = (FollowScore(), fxsim.BuyHold())[:: 1 if reader == "book" else -1]
    days = fxsim.validate(stocks(data, book), baseline={"use": baseline}, **QUICK).days
    closes = pd.DataFrame({name: each["close"] for name, each in data.items()})
    worth = (closes / [each["open"].iloc[1] for each in data.values()]).mean(axis=1)
    for name in ("book", "baseline"):
        np.testing.assert_allclose(days[f"{name}_equity"], 1e6 * worth[1:])


def test_the_baseline_keeps_to_the_universe_if_its_sleeve_does():
    data = {name: walk(k) for k, name in enumerate("ABC")}
    days = data["A"].index[[0, 300]]
    members = {"universe": pd.DataFrame({"A": [1, 0], "B": [1, 1], "C": [0, 1]}, days)}
    moves = pd.DataFrame({name: each["close"].pct_change() for name, each in data.items()})

    def follows(sleeve, symbols, rows):
        found = fxsim.validate(stocks(data, sleeve, series=members), **QUICK).days["baseline_return"]
        return np.corrcoef(found.to_numpy()[rows], moves[[*symbols]].mean(axis=1).iloc[rows])[0, 1] > 0.99

    ranking = fxsim.LongShort(fxsim.returns(5), quantiles=2)
    before, after = slice(-500, -320), slice(-250, None)
    assert follows(ranking, "AB", before) and follows(ranking, "BC", after)
    assert follows(Hold(weight=0.1), "ABC", after)


def test_a_worthless_sleeve_does_not_pass_for_being_small():
    data = core_and_noise()
    sleeves = [
        Hold(symbols=["A"], allocation=0.95, name="core"),
        Hold(symbols=["B"], allocation=0.05, name="idea"),
    ]
    config = stocks(data, sleeves, **STATED)
    assert verdict(config) == ("UNTESTED", ["baseline"])
    assert verdict(config, baseline={"without": "idea"}) == ("REJECT", [])
    assert verdict(config, baseline="equal_weight") == ("PASS", [])


def test_leaving_a_sleeve_out_keeps_the_proportions_of_the_others():
    def baseline(*shares):
        sleeves = [
            Hold(symbols=[s], name=s, allocation=share) for s, share in zip("ABC", shares, strict=True)
        ]
        config = stocks({symbol: walk(k, 100) for k, symbol in enumerate("ABC")}, sleeves)
        return fxsim.validate(config, baseline={"without": "C"}, **QUICK).baseline

    assert baseline(0.5, None, None) == baseline(0.5, 0.25, 0.25)


def core_and_noise():
    return {"A": walk(1, 1200, drift=0.001, step=0.005), "B": walk(3, 1200, drift=0.0005, step=0.03)}


@pytest.mark.parametrize("also", [{}, {"sleeves.core.weight": [0.9, 1.0]}])
def test_a_searched_sleeve_does_not_pass_for_holding_less_than_its_stand_in(also):
    sleeves = [Hold(symbols=["A"], name="core"), Hold(0.01, symbols=["B"], name="idea")]
    search = {"grid": {"sleeves.idea.weight": [0.01, -0.01], **also}, "train": "6m"}
    assert verdict(stocks(core_and_noise(), sleeves, **STATED), **search) == ("UNTESTED", ["baseline"])


def test_a_token_position_does_not_make_a_poor_instrument_a_fair_rival():
    config = stocks(core_and_noise(), fxsim.BuyHold({"A": 0.9, "B": 0.01}), **STATED)
    assert "hardly holds B" in fxsim.validate(config, placebos=20, **QUICK).unstated["baseline"]
    assert verdict(config, baseline="equal_weight") == ("PASS", [])


def test_a_sleeve_does_not_pass_for_withering_while_the_baseline_tops_it_up():
    data = {"A": walk(1, 1500, drift=0.003, step=0.005), "B": walk(3, 1500, step=0.015)}
    config = stocks(data, [fxsim.BuyHold(symbols=[each], name=each) for each in "AB"], **STATED)
    found = fxsim.validate(config, placebos=20, **QUICK)
    assert (found.verdict, list(found.unstated)) == ("UNTESTED", ["baseline"])
    assert "only their allocations are tested" in " ".join(found.assumptions)


@pytest.mark.parametrize(("leverage", "expected"), [(1, ("UNTESTED", ["baseline"])), (None, ("REJECT", []))])
def test_a_baseline_whose_later_market_is_refused_margin_is_no_rival(leverage, expected):
    data = [
        {"path": walk(1, 1200, drift=0.001), "symbol": "A", "market": "XLON"},
        {"path": walk(7, 1200, drift=0.002), "symbol": "B", "market": "us_equity"},
    ]
    keys = {"leverage": leverage, "adjusted": True, "cash_rate": 0, "costs": fxsim.Fee(bps=5)}
    config = fxsim.configure(data, Hold(0.4, rebalance="month"), **keys)
    assert verdict(config, baseline="buy_hold") == expected
