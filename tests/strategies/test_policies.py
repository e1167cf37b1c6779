import numpy as np
import pandas as pd
import pytest
from rigs.strategies import DAY, by_stamp, run, walks

import fxsim
from fxsim.strategies import signals

BASE = np.array([0.5, 0.3, 0.2])
CLOSES = walks("ABC", 300, volatility=0.01) ** [1, 3, 0.5]
RETURNS = CLOSES.pct_change()
SLEEVES = [
    fxsim.BuyHold(name=name, symbols=name, allocation=share) for name, share in zip("ABC", BASE, strict=True)
]


def allocations(policies, closes=CLOSES, **settings):
    result = run(closes, SLEEVES, policies=policies, cash=1, **settings)
    return by_stamp(result.allocations, "sleeve", "allocation", CLOSES), result


def scaled_to(target, base=BASE):
    volatility = (RETURNS @ base).rolling(60).std() * np.sqrt(365)
    return np.outer((target / volatility).clip(upper=1).fillna(1), base)


def test_equal_weight_earns_the_mean_of_the_sleeves_returns():
    found, result = allocations("equal_weight")
    np.testing.assert_allclose(found, 1 / 3)
    assert result.summary["final_equity"] == pytest.approx((1 + RETURNS.mean(axis=1)).prod(), rel=1e-10)


def test_target_vol_scales_by_the_unscaled_blend_and_never_up():
    found, result = allocations(fxsim.TargetVol(0.2))
    expected = scaled_to(0.2)
    assert 0 < (expected[60:, 0] < 0.5).mean() < 1
    np.testing.assert_allclose(found, expected, rtol=1e-9)
    growth = 1 + (expected[:-1] * RETURNS[1:]).sum(axis=1)
    assert result.summary["final_equity"] == pytest.approx(growth.prod(), rel=1e-9)


@pytest.mark.parametrize("most", [1, 1.15])
def test_target_vol_scales_up_to_its_max_leverage_and_says_how_often_that_bound(most):
    factor = 0.22 / ((RETURNS @ BASE).rolling(60).std() * np.sqrt(365))
    found, result = allocations(fxsim.TargetVol(0.22, max_leverage=most))
    assert 0 < (factor > 1.15).sum() < (factor > 1).sum()
    np.testing.assert_allclose(found, np.outer(factor.clip(upper=most).fillna(1), BASE), rtol=1e-9)
    later = run(CLOSES, SLEEVES, policies=fxsim.TargetVol(0.22, max_leverage=most), start=CLOSES.index[100])
    for summary, counted in ((result.summary, factor), (later.summary, factor[100:])):
        note = (
            f"at {(counted > most).sum()} of {len(counted)} decisions, because its `max_leverage` is {most}."
        )
        assert any(each.endswith(note) for each in summary["assumptions"])


def test_target_vol_does_not_lever_a_book_that_has_only_held_cash():
    idle, policy = fxsim.BuyHold({"B": 0.0}, symbols="B"), fxsim.TargetVol(max_leverage=3)
    assert set(run(CLOSES, idle, policies=policy, cash_rate=0.02).allocations.allocation) == {1}


def test_policies_apply_in_order():
    np.testing.assert_allclose(
        allocations(["equal_weight", "target_vol"])[0], scaled_to(0.1, np.full(3, 1 / 3)), rtol=1e-9
    )


def proposals():
    deviation = RETURNS.rolling(60).std()
    sharpe = RETURNS.rolling(60).mean() / deviation
    return {
        "equal_weight": np.full(CLOSES.shape, 1 / 3),
        "inverse_volatility": (1 / deviation)
        .div((1 / deviation).sum(axis=1), axis=0)
        .fillna(1 / 3)
        .to_numpy(),
        "best_sharpe": (sharpe.rank(axis=1) == 3).astype(float).where(sharpe.notna(), 1 / 3).to_numpy(),
        "target_vol": scaled_to(0.1),
        "cash": np.zeros(CLOSES.shape),
    }


@pytest.mark.parametrize("rule", proposals())
def test_each_of_the_selectors_rules(rule):
    np.testing.assert_allclose(allocations(fxsim.Selector([rule]))[0], proposals()[rule], rtol=1e-9)


@pytest.mark.parametrize("hold", [1, 5, 20])
def test_the_selector_follows_the_best_trailing_rule_and_holds_it(hold):
    offers = np.array(list(proposals().values()))
    earned = pd.DataFrame((offers[:, :-1] * RETURNS.to_numpy()[1:]).sum(axis=2).T, CLOSES.index[1:])
    scores = (earned.rolling(60).mean() / earned.rolling(60).std()).reindex(CLOSES.index)
    scores[4] = scores[0] * 0
    rules, switched = [0], -hold
    for day, wish in enumerate(scores.fillna(0).round(10).to_numpy().argmax(axis=1)[1:], 1):
        switches = wish != rules[-1] and day - switched >= hold
        rules.append(wish if switches else rules[-1])
        switched = day if switches else switched
    found, result = allocations(fxsim.Selector(hold_period=hold))
    assert len(set(rules)) > 2
    assert result.allocations.rule[::3].tolist() == rules
    np.testing.assert_allclose(found, offers[rules, np.arange(300)], rtol=1e-9)


def test_vix_gate_halves_its_sleeve_a_day_after_vix_closes_above_its_median():
    vix = walks(["vix"], 215, "B", seed=4).vix
    found, _ = allocations(fxsim.VixGate("B", window="90d"), series={"vix": vix.to_frame()})
    high = (vix > vix.rolling("90D").median()) & (vix.index >= vix.index[0] + 90 * DAY)
    known = high.shift(freq=DAY).reindex(CLOSES.index, method="ffill", fill_value=False)
    assert 0.1 < known.mean() < 0.9
    np.testing.assert_allclose(found, BASE * np.where(np.outer(known, [0, 1, 0]), 0.5, 1))


def test_vix_gate_lapses_when_its_series_ends():
    vix = pd.DataFrame({"vix": np.arange(10.0, 110)}, CLOSES.index[:100])
    found, result = allocations(
        fxsim.VixGate("B", window="30d"), series={"vix": {"path": vix, "stamp": "close"}}
    )
    # The last row is known four hours after the 100th close, and is over 35 days old at the 136th.
    assert np.flatnonzero(np.asarray(found)[:, 1] < BASE[1]).tolist() == list(range(31, 135))
    assert any("165 decisions" in note for note in result.summary["assumptions"])


def z(values, window):
    score = (values - values.rolling(window).mean()) / values.rolling(window).std()
    return score.mask(np.arange(len(score)) < window)


def perpetual_market():
    rng = np.random.default_rng(5)
    times = pd.date_range("2020-01-01 08:00", periods=900, freq="8h", tz="UTC")
    funding = pd.DataFrame({"rate": rng.normal(1e-4, 1e-4, 900)}, times)
    daily = funding.rate.to_numpy().reshape(-1, 3).mean(axis=1)
    return CLOSES.assign(P=CLOSES.A * rng.normal(1, 0.001, 300)), funding, pd.Series(daily, CLOSES.index)


def test_carry_basis_counts_the_z_scores_beyond_one():
    closes, funding, daily = perpetual_market()
    found, _ = allocations(
        fxsim.CarryBasis(sleeve="C", perpetual="P", spot="A"), closes, series={"funding": funding}
    )
    carry, basis = z(daily, 60), z(closes.P / closes.A - 1, 60)
    multiplier = (0.5 + 0.5 * (carry.abs() > 1) + 0.5 * (basis.abs() > 1)).mask(carry.isna(), 1)
    assert set(multiplier) == {0.5, 1, 1.5}
    np.testing.assert_allclose(found, np.c_[np.full(300, 0.5), np.full(300, 0.3), 0.2 * multiplier])


def test_signals_serve_any_policy_and_skip_what_would_mislead():
    seen = []

    class Watch(fxsim.Policy):
        def features(self):
            return {
                "trend": signals.funding_trend(),
                "flat": signals.carry_z("flat"),
                "basis": fxsim.close_of("P", over="A"),
            }

        def decide(self, book):
            seen.append((book.trend[0], book.flat[0], book.basis[0]))

    closes, funding, daily = perpetual_market()
    closes.iloc[100, 3] = np.nan
    series = {"funding": funding, "flat": {"path": funding.assign(rate=0.0001), "stamp": "close"}}
    fxsim.backtest(closes, SLEEVES, policies=Watch, series=series, market="crypto")
    trend, flat, basis = np.array(seen).T
    np.testing.assert_allclose(trend[40:], z(daily.rolling(7).mean(), 30)[40:], atol=1e-8)
    assert not flat[60:].any()
    np.testing.assert_allclose(basis, closes.P / closes.A)


def thin_book(sleeves, policies):
    closes = walks("AB", 12, "h")
    depth = pd.DataFrame({"depth": [9, 11, 9, 11, 9, 11, 4, 1, 11, 11, 9, 11]}, closes.index + DAY / 24)
    return run(closes, sleeves, policies=policies, series={"depth": depth}).fills


def test_depth_filter_delays_a_trade_until_the_book_refills_and_only_for_its_sleeve():
    at_six = pd.to_datetime(["2020-01-01 06:00"])
    sleeves = [fxsim.Weights(pd.DataFrame({name: 1.0}, at_six), name=name, symbols=name) for name in "AB"]
    fills = thin_book(sleeves, fxsim.DepthFilter("A", window=5))
    assert list(zip(fills.symbol, fills.time.dt.hour, strict=True)) == [("B", 7), ("A", 9)]


def test_depth_filter_does_not_hold_a_sleeve_back_for_ever_when_depth_ends_thin():
    closes = walks("A", 30)
    depth = pd.DataFrame({"depth": [9, 11, 9, 11, 1]}, closes.index[:5] + DAY / 2)
    sleeve = fxsim.Weights(pd.DataFrame({"A": 1.0}, closes.index[[6]]))
    fills = run(closes, sleeve, policies=fxsim.DepthFilter(window=5), series={"depth": depth}).fills
    assert fills.time.tolist() == [pd.Timestamp("2020-01-11")]


def test_depth_filter_adds_no_trades_of_its_own():
    sleeves = [fxsim.BuyHold(symbols=name) for name in "AB"]
    pd.testing.assert_frame_equal(thin_book(sleeves, fxsim.DepthFilter(window=5)), thin_book(sleeves, []))


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (fxsim.VixGate("D"), "'D' is not among its sleeves"),
        (fxsim.CarryBasis(perpetual="X", spot="A", carry="vix"), "no symbol 'X'"),
    ],
)
def test_an_overlay_names_what_it_cannot_find(policy, message):
    with pytest.raises(fxsim.ConfigError, match=message):
        allocations(policy, series={"vix": walks(["vix"], 5)})


def test_inverse_volatility_gives_nothing_to_a_sleeve_that_only_earns_interest():
    sleeves = [SLEEVES[0], fxsim.BuyHold({"B": 0.0}, name="idle", symbols="B")]
    selector = fxsim.Selector(["inverse_volatility"], window=20)
    found = run(CLOSES, sleeves, policies=selector, cash_rate=0.02).allocations
    assert found.allocation.tolist()[-200:] == [1, 0] * 100


@pytest.mark.parametrize("cash_rate", [0, 0.05])
def test_inverse_volatility_measures_a_part_time_sleeve_on_its_invested_days(cash_rate):
    is_in = pd.Series(np.arange(300) % 50 < 15, CLOSES.index)
    sleeves = [SLEEVES[0], fxsim.Weights(is_in.astype(float).to_frame("B"), symbols="B")]
    result = run(
        CLOSES, sleeves, policies=fxsim.Selector(["inverse_volatility"], window=20), cash_rate=cash_rate
    )
    full_time = RETURNS.A.rolling(20).std()
    part_time = RETURNS.B[is_in.shift(fill_value=False)].rolling(20).std().reindex(CLOSES.index).ffill()
    expected = (full_time / (full_time + part_time)).fillna(0.5)
    np.testing.assert_allclose(
        result.allocations.allocation[1::2], expected, rtol=1e-3 if cash_rate else 1e-9
    )


def test_inverse_volatility_counts_the_days_on_which_a_held_price_stood_still():
    closes = CLOSES.assign(B=CLOSES.B.where(np.arange(300) % 5 < 3).ffill())
    found, _ = allocations(fxsim.Selector(["inverse_volatility"]), closes)
    inverse = 1 / closes.pct_change().rolling(60).std()
    np.testing.assert_allclose(found, inverse.div(inverse.sum(axis=1), axis=0).fillna(1 / 3), rtol=1e-9)


@pytest.mark.parametrize("cash_rate", [0, 1e-12, 1e-9])
def test_rules_that_differ_only_in_scale_tie(cash_rate):
    sleeves = [SLEEVES[0], fxsim.BuyHold({"B": 0.0}, name="idle", symbols="B")]
    selector = fxsim.Selector(["equal_weight", "inverse_volatility"], window=20, hold_period=1)
    rules = run(CLOSES, sleeves, policies=selector, cash_rate=cash_rate).allocations.rule
    assert set(rules[100:]) == {0}
