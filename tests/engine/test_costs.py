import math

import numpy as np
import pytest
from hypothesis import given, strategies as st
from support import bars, buy, near, random_bars, script, stocks

import fxsim

MODELS = {
    "fee": lambda unit: fxsim.Fee(bps=2, per_unit=0.01 * unit, minimum=1 * unit),
    "spread": lambda unit: fxsim.Spread(bps=3),
    "impact": lambda unit: fxsim.Impact(window=3),
    "soft_turnover": lambda unit: fxsim.SoftTurnover(),
    "per_switch": lambda unit: fxsim.PerSwitch(),
    "proportional": lambda unit: fxsim.PerSwitch(proportional=True),
}
models = st.sampled_from(sorted(MODELS))
sizes = st.floats(1e-4, 0.9)


def charge(model, weight, unit=1.0):
    """What one trade to `weight` costs, with money counted in `unit`s."""
    data = random_bars(0, 6)
    data[["open", "high", "low", "close"]] *= unit
    result = stocks(data, script(*[None] * 4, weight), costs=MODELS[model](unit), cash=1e5 * unit)
    return sum(result.summary["costs"].values())


@given(models, sizes, sizes, st.sampled_from([-1, 1]))
def test_costs_are_positive_and_grow_with_size(model, one, other, side):
    small, large = sorted((one, other))
    assert 0 < charge(model, side * small) <= charge(model, side * large) * (1 + 1e-12)


@pytest.mark.parametrize("model", MODELS)
def test_no_trade_costs_nothing(model):
    assert charge(model, 0.0) == 0


@given(models, sizes, st.sampled_from([1e-4, 150.0, 1e6]))
def test_costs_do_not_depend_on_the_unit_of_account(model, weight, unit):
    assert charge(model, weight, unit) / unit == pytest.approx(charge(model, weight), rel=1e-9)


@given(sizes, sizes)
def test_soft_turnover_is_convex(one, other):
    ends = charge("soft_turnover", one) + charge("soft_turnover", other)
    assert charge("soft_turnover", (one + other) / 2) <= ends / 2 + 1e-9


@pytest.mark.parametrize(("turnover", "cost"), [(0.05, 10.0), (0.60, 745.0)])
def test_soft_turnover_defaults(turnover, cost):
    assert stocks(bars(10, 10), script(turnover), costs=fxsim.SoftTurnover()).fills["cost"].to_list() == [
        near(cost)
    ]


def test_soft_turnover_adds_up_over_the_day_and_starts_again():
    data = bars(*[10] * 5, freq="h", start="2024-01-08 20:00")
    sleeve = script(buy(30_000), buy(30_000), None, buy(5_000))
    paid = fxsim.backtest(data, sleeve, costs=fxsim.SoftTurnover(), market="crypto").fills["cost"]
    assert paid[0] == near(60 + 100)
    assert paid[0] + paid[1] == near(745, 0.1)
    assert paid[2] == near(10)


@pytest.mark.parametrize(("proportional", "cost"), [(False, 2_500), (True, 1_000)])
def test_a_selectors_switch(proportional, cost):
    class Switch(fxsim.Policy):
        selects = True

        def decide(self, book):
            book.rule = int(book.day % 7 == 6)  # Wednesdays
            book.allocation[:] = [0.1, 0.8] if book.rule else [0.5, 0.4]

    data = {"A": bars(10, 10, 10, 10), "B": bars(20, 20, 20, 20)}
    sleeves = [script(1.0, symbols=[symbol]) for symbol in data]
    result = stocks(data, sleeves, policies=Switch(), costs=fxsim.PerSwitch(proportional=proportional))
    entry, switch = result.fills["cost"][:2].sum(), result.fills["cost"][-2:].sum()
    assert entry == near(2_250 if proportional else 0)
    assert switch / result.equity["equity"][2] * 1e6 == near(cost, 0.01)
    assert result.summary["switches"] == 2


def test_without_a_selector_a_sleeve_pays_on_its_capital_when_its_targets_change():
    sleeve = script(0.5, allocation=0.4, rebalance="bar")
    result = stocks(bars(10, 10, 11, 12), sleeve, costs=fxsim.PerSwitch())
    assert result.fills["cost"].to_list() == [near(1_000), 0, 0]


def test_fee_adds_its_parts_and_has_a_floor():
    sleeve = script(buy(1_000), buy(10), buy(-1_000))
    result = stocks(bars(50, 50, 50, 50), sleeve, costs=fxsim.Fee(bps=1, per_unit=0.005, minimum=1))
    assert result.fills["cost"].to_list() == [near(5 + 5), 1, near(5 + 5)]


@pytest.mark.parametrize(("pair", "price", "cost"), [("EURUSD", 1.25, 10.0), ("USDJPY", 125.0, 8.0)])
def test_a_spread_in_pips_is_half_each_way(pair, price, cost):
    result = fxsim.backtest({pair: bars(price, price)}, script(buy(100_000)), costs=fxsim.Spread(pips=2))
    assert result.summary["costs"] == {"spread": near(cost)}


def test_pips_on_a_stock_are_refused():
    with pytest.raises(fxsim.ConfigError, match="A has no pip"):
        stocks(bars(1, 1), script(), costs=fxsim.Spread(pips=1))


def test_impact_uses_only_bars_before_the_fill():
    data = bars(100, 102, 99, 101, (100, 50), volume=[9e9, 1_000, 2_000, 3_000, 1])
    result = stocks(data, script(None, None, None, buy(500)), costs=fxsim.Impact(coefficient=0.5, window=3))
    volatility = np.std([102 / 100, 99 / 102, 101 / 99], ddof=1)
    assert result.summary["costs"]["impact"] == pytest.approx(
        0.5 * volatility * math.sqrt(500 / 2_000) * 50_000
    )


def test_impact_says_when_it_had_no_history():
    result = stocks(bars(100, 100, volume=10), script(0.5), costs=fxsim.Impact())
    assert any("paid no impact" in note for note in result.summary["assumptions"])


def test_costs_stack_under_their_names_and_can_be_limited_to_symbols():
    costs = [
        fxsim.Fee(bps=10),
        fxsim.Fee(bps=50, symbols=["B"], name="stamp duty"),
        fxsim.SoftTurnover(symbols=["A"]),
    ]
    result = stocks({"A": bars(1, 1), "B": bars(1, 1)}, script([0.05, 0.5]), costs=costs)
    assert result.summary["costs"] == {"fee": near(550), "stamp duty": near(2_500), "soft_turnover": near(10)}


def test_a_charge_for_a_whole_switch_cannot_be_limited_to_symbols():
    with pytest.raises(fxsim.ConfigError, match="proportional = true"):
        stocks(bars(1, 1), script(1.0), costs=fxsim.PerSwitch(symbols="A"))
