"""When orders fill, and at what size."""

import numpy as np
import pytest
from support import allocate, bars, buy, closes, near, script, stamps, stocks, trades

import fxsim
from fxsim.backtesting.driving import drive
from fxsim.planning.plan import Plan

TEN_BPS = fxsim.Fee(bps=10)


def test_a_signal_at_the_close_fills_at_the_next_open():
    result = stocks(bars(100, (102, 106, 101, 105)), script(buy(10)), cash=10_000)
    assert trades(result) == [(10, 102)]
    assert stamps(result.fills) == ["Tue 14:30"]
    assert result.summary["final_equity"] == 10_030


def test_a_weight_is_sized_at_the_fill_price():
    assert trades(stocks(bars(100, (125, 130)), script(0.5), cash=10_000)) == [(40, 125)]


def test_data_without_opens_fills_at_the_next_close():
    result = stocks(closes(A=[100, 125, 150]), script(1.0), cash=1_000)
    assert trades(result) == [(8, 125)]
    assert result.equity["equity"].to_list() == [1_000, 1_000, 1_200]


def test_same_close_is_opt_in_and_named():
    result = stocks(bars(100, (125, 130)), script(1.0), cash=1_000, fill="same_close")
    assert trades(result) == [(10, 100)]
    assert any("same_close" in note for note in result.summary["assumptions"])


@pytest.mark.parametrize("order", [["A", "B"], ["B", "A"]])
def test_buys_shrink_pro_rata_to_pay_their_fees(order):
    data = {symbol: bars(price, price) for symbol, price in zip(order, (50, 20), strict=True)}
    sleeve = fxsim.BuyHold(weights={"A": 0.6, "B": 0.4}, symbols=order)
    result = stocks(data, sleeve, costs=TEN_BPS, cash=100_000)
    spent = {symbol: quantity * price for _, symbol, quantity, price, _ in result.fills.rows()}
    assert spent == {"A": near(59_940.06, 0.005), "B": near(39_960.04, 0.005)}
    assert result.summary["costs"] == {"fee": near(99.90, 0.005)}
    assert sum(spent.values()) + result.summary["costs"]["fee"] == near(100_000, 1e-7)


@pytest.mark.parametrize(
    "cost",
    [
        fxsim.Fee(minimum=7),
        fxsim.Fee(bps=30, per_unit=0.5, minimum=40),
        fxsim.SoftTurnover(steep_bps=900),
        fxsim.PerSwitch(),
    ],
)
def test_cash_is_spent_exactly_whatever_the_shape_of_the_cost(cost):
    result = stocks({"A": bars(50, 50), "B": bars(20, 20)}, script([0.9, 0.1]), costs=cost, cash=10_000)
    value = (result.fills["quantity"] * result.fills["price"]).to_list()
    assert sum(value) + result.fills["cost"].sum() == near(10_000, 1e-7)
    assert value[0] / value[1] == pytest.approx(9)


def test_a_buy_that_cannot_pay_its_minimum_fee_is_refused():
    result = stocks(bars(1, 1), script(1.0), costs=fxsim.Fee(minimum=20), cash=10)
    assert result.summary["final_equity"] == 10
    assert result.refusals["reason"].to_list() == ["cash"]


def test_a_levered_book_borrows_and_says_so():
    result = stocks(bars(100, 100), script(2.0), costs=TEN_BPS, cash=1_000)
    assert trades(result) == [(20, 100)]
    assert any("not financed" in note for note in result.summary["assumptions"])


def test_a_short_turned_into_a_long():
    result = stocks(bars(50, 50, 48), script(buy(-100), buy(150)), costs=TEN_BPS, cash=100_000)
    assert result.fills["cost"].to_list() == [near(5.00), near(7.20)]
    assert result.summary["gross_pnl"] == near(200)
    assert result.summary["positions"] == {"A": 50}
    assert result.summary["net_pnl"] == near(187.80)


def test_sleeves_are_netted_and_share_the_cost_by_what_they_traded():
    sleeves = [script(0.6, name="long"), script(-0.4, name="short")]
    result = stocks(bars(100, (100, 101)), sleeves, costs=TEN_BPS, cash=100_000)
    figures = result.summary["sleeves"]
    assert trades(result) == [(100, 100)]
    assert (figures["long"]["pnl"], figures["short"]["pnl"]) == (near(300), near(-200))
    assert (figures["long"]["costs"], figures["short"]["costs"]) == (near(6), near(4))
    assert result.summary["net_pnl"] == near(90)


def test_sleeves_that_cancel_trade_nothing():
    result = stocks(bars(30, (30, 33)), [script(0.7), script(-0.7)], costs=fxsim.Fee(minimum=5), cash=1_000)
    assert result.summary["fills"] == 0
    assert [each["pnl"] for each in result.summary["sleeves"].values()] == [near(35), near(-35)]


def test_weights_drift_until_a_target_changes():
    data = {"A": bars(100, 100, 200, 200, 200), "B": bars(100, 100, 100, 100, 100)}
    result = stocks(data, script([0.5, 0.5], None, None, [0.5, 0.4]), cash=1_000)
    assert trades(result) == [(5, 100), (5, 100), (-1.25, 200), (1, 100)]


@pytest.mark.parametrize(
    ("rebalance", "days"),
    [("week", ["01-26", "01-30"]), ("month", ["01-26", "02-02"]), ("change", ["01-26"])],
)
def test_a_schedule_trades_after_the_first_close_of_each_period(rebalance, days):
    data = bars(*(100 + np.arange(8)), start="2024-01-25")
    fills = stocks(data, script(0.5, rebalance=rebalance)).fills
    assert fills["time"].dt.strftime("%m-%d").to_list() == days


def test_a_schedule_ignores_changes_within_its_period():
    assert stocks(bars(100, 100, 100), script(0.0, 1.0, rebalance="month")).summary["fills"] == 0


def test_rounding_error_is_not_traded():
    prices = 100 * np.exp(np.random.default_rng(0).normal(0, 0.02, 200).cumsum())
    result = stocks(bars(*prices), script(1.0, rebalance="bar"), costs=fxsim.Fee(minimum=1))
    assert result.summary["fills"] == 1


def test_a_target_waits_for_the_instruments_first_price():
    result = stocks(closes(A=[10, 10, 10, 10], B=[np.nan, np.nan, 20, 40]), fxsim.BuyHold(), cash=1_000)
    assert trades(result) == [(50, 10), (25, 20)]


def test_lots_round_down_and_a_target_below_one_is_refused():
    data = {"A": bars(30, 30), "B": bars(900, 900)}
    result = stocks(data, fxsim.BuyHold(), cash=1_000, instruments={"*": {"lot": 1}})
    assert trades(result) == [(16, 30)]
    assert result.refusals.select("symbol", "reason").rows() == [("B", "below one lot")]


def test_a_fee_costs_a_whole_lot_rather_than_borrowing():
    result = stocks(bars(100, 100), script(1.0), costs=TEN_BPS, cash=1_000, instruments={"A": {"lot": 1}})
    assert trades(result) == [(9, 100)]


def test_a_multiplier_scales_size_and_profit():
    result = stocks(
        bars(4_000, (4_000, 4_010)), script(2.0), cash=100_000, instruments={"A": {"multiplier": 50}}
    )
    assert trades(result) == [(1, 4_000)]
    assert result.summary["net_pnl"] == near(500)


def test_history_warms_without_trading_and_leaves_no_drift():
    data = {"A": bars(100, 100, 300, 300, 300), "B": bars(100, 100, 100, 100, 100)}
    result = stocks(data, fxsim.BuyHold(), cash=600, start="2024-01-11")
    assert trades(result) == [(1, 300), (3, 100)]
    assert stamps(result.equity) == ["Thu 21:00", "Fri 21:00"]


def test_a_policy_moves_capital_and_keeps_the_sleeves_drifted_weights():
    data = {"A": bars(100, 100, 300, 300), "B": bars(100, 100, 100, 100)}
    result = stocks(data, fxsim.BuyHold(), policies=allocate(1.0, 1.0, 0.5), cash=1_000)
    assert trades(result) == [(5, 100), (5, 100), (-2.5, 300), (-2.5, 100)]


def test_a_sleeve_that_is_allocated_nothing_holds_nothing_after_a_gap_in_its_favour():
    result = stocks(bars(10, 10, 11, 11), script(1.0), policies=allocate(1.0, 0.0), cash=1_000)
    assert trades(result) == [(100, 10), (-100, 11)]


def test_a_band_holds_back_small_moves():
    policy = allocate(0.5, 0.53, 0.6, band=0.05)
    assert trades(stocks(bars(10, 10, 10, 10), script(1.0), policies=policy, cash=1_000)) == [
        (50, 10),
        (10, 10),
    ]


def test_a_slow_policy_keeps_scaling_what_a_fast_one_decides():
    class Halve(fxsim.Policy):
        multiplies = True

        def decide(self, book):
            book.allocation *= 0.5

    policies = [allocate(1.0, 0.4), Halve(every="month")]
    assert trades(stocks(bars(10, 10, 10), script(1.0), policies=policies, cash=1_000)) == [
        (50, 10),
        (-30, 10),
    ]


def test_ruin_ends_the_run():
    result = stocks(bars(100, 100, 79, 200), script(5.0), cash=1_000)
    assert result.summary["ruined"]
    assert result.equity["equity"].to_list() == [1_000, 1_000, near(-50)]
    assert result.summary["max_drawdown"] == 1


def test_a_ruined_sleeve_closes_and_the_others_go_on():
    data = {"A": bars(100, 100, 250, 300, 400), "B": bars(10, 10, 10, 10, 20)}
    sleeves = [script(-1.0, symbols=["A"], allocation=0.1, name="short"), script(0.5, symbols=["B"])]
    result = stocks(data, sleeves, cash=1_000)
    assert result.summary["final_equity"] == near(1_000 - 200 + 450)
    assert any("'short' lost all" in note for note in result.summary["assumptions"])


@pytest.mark.parametrize(("limit", "sold_at"), [({"max_drawdown": 0.25}, 79), ({"max_exposure": 2.2}, 89)])
def test_a_limit_flattens_and_halts(limit, sold_at):
    result = stocks(
        bars(100, 100, 90, (89, 80), 79, 100), script(2.0, None, None, None, 1.0), cash=1_000, **limit
    )
    assert trades(result) == [(20, 100), (-20, sold_at)]
    assert [result.summary["halted"]] == list(limit) == result.halts["limit"].to_list()


def test_a_move_between_sleeves_does_not_borrow_after_a_gap():
    data = {"A": bars(100, 100, 90), "B": bars(10, 10, 10)}
    sleeves = [script(1.0, symbols=[symbol]) for symbol in data]
    assert trades(stocks(data, sleeves, policies=allocate([1, 0], [0, 1]), cash=1_000))[-1] == (90, 10)


def test_a_policy_keeps_a_single_contract():
    result = stocks(
        bars(*[100] * 4), script(buy(1)), policies=allocate(1.0, 0.99), instruments={"A": {"lot": 1}}
    )
    assert result.summary["positions"] == {"A": 1}


@pytest.mark.parametrize("policies", [(), fxsim.EqualWeight()])
def test_what_the_warm_up_earned_does_not_size_the_book(policies):
    class ByEquity(fxsim.Sleeve):
        sizes_from_equity = True

        def on_bar(self, bar):
            if bar.position[0] == 0:
                bar.order(0, bar.equity / bar.close[0])

    class Undeclared(ByEquity):
        sizes_from_equity = False

    data, terms = bars(10, 10, 40, 40, 40), {"cash": 1_000, "start": "2024-01-11", "policies": policies}
    assert trades(stocks(data, ByEquity(), **terms)) == [(25, 40)]
    undeclared = stocks(data, Undeclared(), **terms)
    assert trades(undeclared) == [(100, 40)]
    assert any("sizes_from_equity" in note for note in undeclared.summary["assumptions"])
    assert trades(stocks(data, script(buy(20)), **terms)) == [(20, 40)]


def test_a_record_ruined_in_the_warm_up_starts_afresh():
    assert trades(stocks(bars(10, 10, 25, 25, 25), script(-1.0), cash=1_000, start="2024-01-11")) == [
        (-40, 25)
    ]


def test_a_target_that_finds_no_price_is_reported():
    data = closes(A=[1, 1, np.nan, np.nan, np.nan], B=[1] * 5)
    notes = stocks(data, script(None, None, [0.5, 0])).summary["assumptions"]
    assert any("targets in A, which had no price" in note for note in notes)


def test_a_policy_does_not_scale_up_the_rounding_of_a_small_sleeve():
    sleeves = [
        fxsim.BuyHold(symbols=each, name=each, allocation=part) for each, part in (("A", 0.05), ("B", 0.95))
    ]
    data = {"A": bars(*[100] * 6), "B": bars(*[110] * 6)}
    result = stocks(data, sleeves, policies="equal_weight", cash=1e5, instruments={"*": {"lot": 100}})
    assert trades(result) == [(500, 100), (400, 110)]


@pytest.mark.parametrize("weight", [-1.0, 1.0])
def test_a_bad_row_that_was_read_ahead_is_an_error_unless_the_book_was_ruined_first(weight):
    prices = bars(10, 10, *[25] * 21, -1)
    plan = Plan(fxsim.configure(prices, fxsim.BuyHold(weights={"asset": weight}), market="us_equity"))
    if weight < 0:
        assert drive(plan, plan.simulation(), rows=4)["ruined"]
    else:
        with pytest.raises(fxsim.DataError, match="-1"):
            drive(plan, plan.simulation(), rows=4)
