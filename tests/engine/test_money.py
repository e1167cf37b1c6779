"""Records, currencies, policies, buffers, delays, instruments that end, and prices below zero."""

import numpy as np
import pandas as pd
import pytest
from desk import DESKS, amend, cancel, look, order, seen, target
from support import allocate, bars, closes, near, rows, script, stamps, stocks, trades, watch

import fxsim


@pytest.fixture(params=DESKS)
def desk(request):
    return DESKS[request.param]


def equity(result):
    return result.equity["equity"].to_list()


def test_a_flat_book_holds_no_foreign_currency(desk):
    data = closes(USDCHF=[1, 1, 1, 0.8, 0.8, 0.6, 0.4])
    result = fxsim.backtest(data, desk([target(1.0)], [], [], [target(0.0)]), market="fx")
    assert equity(result)[3:] == [near(750_000)] * 4


def in_euros(sleeve, stock, rate, **terms):
    data = [
        {"path": bars(*stock), "symbol": "A"},
        {"path": bars(*rate), "symbol": "EURUSD", "tradable": False},
    ]
    return fxsim.backtest(data, sleeve, market="fx", instruments={"A": {"currency": "EUR", **terms}})


@pytest.mark.parametrize(
    ("terms", "price", "final"),
    [
        ({}, 100, 800_000),
        ({"hedged": True}, 100, 1e6),
        ({}, 110, 880_000),
        ({"hedged": True}, 110, 1_080_000),
    ],
)
def test_a_foreign_stock_carries_its_currencys_risk_unless_hedged(desk, terms, price, final):
    sleeve = desk([target(1.0)], [], [target(0.0)])
    result = in_euros(sleeve, [100, 100, price, price, price], [1.25, 1.25, 1, 1, 0.5], **terms)
    assert equity(result)[2:] == [near(final)] * 3


@pytest.mark.parametrize("sleeves", [1, 2])
def test_a_sleeves_equity_is_after_its_own_costs(desk, sleeves):
    book = [desk([order(100)], [look()], name="a"), desk([order(-100)], name="b")][:sleeves]
    result = stocks(bars(100, (100, 101)), book, cash=50_000 * sleeves, costs=[fxsim.Fee(bps=20)])
    assert seen(result, "equity") == [near(50_000 + 100 - 20)]
    assert result.summary["net_pnl"] == near(80 if sleeves == 1 else 0)


def test_a_policy_sees_records_after_costs(desk):
    returns = []

    class Watch(fxsim.Policy):
        def features(self):
            return {"gain": fxsim.returns()}

        def decide(self, book):
            returns.append(book.gain[0])

    stocks(bars(100, 100, 100), desk([], [target(0.5)]), policies=[Watch()], costs=[fxsim.Fee(bps=100)])
    assert returns[-1] == near(-0.005)


def test_a_policy_does_not_multiply_a_shorts_drifted_leverage(desk):
    sleeves = [desk([target(-1.0)], name="short"), desk(name="idle")]
    summary = stocks(bars(100, 100, 150, 190, 190), sleeves, policies=[fxsim.EqualWeight()]).summary
    assert summary["positions"]["A"] * 190 / summary["final_equity"] == near(-0.5)


def test_a_policys_weights_are_met_at_the_fill_despite_the_gap(desk):
    data = {"A": bars(100, 100, 120), "B": bars(100, 100, 100)}
    sleeves = [desk([target(1.0)], symbols=[symbol], name=symbol) for symbol in data]
    result = stocks(data, sleeves, policies=[allocate([0.5, 0.5], [0.25, 0.75])])
    assert result.summary["positions"] == {"A": near(0.25 * 1.1e6 / 120), "B": near(0.75 * 1.1e6 / 100)}


def test_a_sleeve_with_no_allocation_does_not_end_the_run(desk):
    data = {"A": bars(100, 100, 100, 110), "B": bars(100, 100)}
    sleeves = [desk([target(1.0)], symbols=["A"], name="a"), desk(symbols=["B"], allocation=0, name="b")]
    assert stocks(data, sleeves).summary["net_pnl"] == near(100_000)


def with_split(sleeve, prices, ratio, **settings):
    splits = {"splits": rows(["2024-01-10"], value=[ratio])}
    return stocks(
        bars(*prices), sleeve, series=splits, instruments={"A": {"splits": "splits", "lot": 1}}, **settings
    )


def test_a_split_pays_cash_in_lieu_of_a_fraction(desk):
    result = with_split(desk([order(-25)], [], [look()]), [1, 1, 10, (10, 20)], 0.1, cash=1_000)
    assert (result.summary["positions"], result.summary["final_equity"]) == ({"A": -2}, near(980))
    assert result.positions["quantity"].to_list() == [-25, near(-2)]
    assert seen(result, "entry_price") == [near(10)]


def test_exits_follow_a_split_and_close_the_whole_shares(desk):
    result = with_split(desk([order(25, trail_distance=0.2)]), [1, 1, 10, (10, 5)], 0.1)
    assert (trades(result), result.summary["positions"]) == ([(25, 1), (-2, 8)], {})


def test_funding_stamped_a_moment_late_is_paid_by_the_position_held_until_then(desk):
    funding = {"funding": rows(["2024-01-08 02:00:00.003Z"], rate=[0.01])}
    terms = {"series": funding, "instruments": {"BTCUSD": {"funding": "funding"}}}
    result = fxsim.backtest({"BTCUSD": bars(*[100] * 4, freq="h")}, desk([order(1)], [order(9)]), **terms)
    assert result.summary["carry"] == {"funding": near(-1)}


@pytest.mark.parametrize(("symbol", "day"), [("US500", "Fri"), ("BTCUSD", "Fri"), ("EURUSD", "Wed")])
def test_only_a_currency_pairs_swap_is_tripled_on_wednesday(desk, symbol, day):
    data = {symbol: bars(*[100] * 120, start="2024-01-08 16:00Z", freq="h")}
    terms = {"market": "crypto", "instruments": {symbol: {"swap_long": -0.0365, "swap_short": 0}}}
    flows = fxsim.backtest(data, desk([order(100)]), **terms).flows
    assert dict(zip(stamps(flows), flows["amount"], strict=True)) == {
        f"{each} 22:00": near(-3 if each == day else -1) for each in ("Mon", "Tue", "Wed", "Thu", "Fri")
    }


def silent_for(days, *later):
    """A has prices of 50, 50 and 40, and then none for some days while B goes on."""
    prices = [50, 50, 40, *[np.nan] * days, *later]
    return closes(start="2024-03-04", A=prices, B=[10] * len(prices))


@pytest.mark.parametrize(
    ("days", "settings", "is_dead"), [(9, {}, False), (10, {}, True), (3, {"dead_after": 3}, True)]
)
def test_an_instrument_without_prices_is_closed_at_its_last(desk, days, settings, is_dead):
    result = stocks(silent_for(days), desk([target(0.5)]), costs=[fxsim.Fee(per_unit=1)], **settings)
    assert result.summary["net_pnl"] == near(-100_000 - 10_000)
    assert result.summary["positions"] == ({} if is_dead else {"A": 10_000})
    assert result.summary["dead"] == is_dead
    assert result.positions["quantity"].to_list() == ([10_000, 0] if is_dead else [10_000])


def test_a_dead_instruments_money_buys_others(desk):
    sleeve = desk([target(1.0)], *[[]] * 5, [target(0.0), target(1.0, i=1)])
    assert stocks(silent_for(6), sleeve, dead_after=3).summary["positions"] == {"B": near(80_000)}


def test_if_prices_come_back_a_weight_is_bought_again_and_orders_are_gone(desk):
    result = stocks(silent_for(3, 20, 20), desk([target(0.5), order(7, limit=30)]), dead_after=3)
    assert trades(result) == [(10_000, 50), (22_500, 20)]
    assert result.orders["action"].to_list() == ["placed", "cancelled"]


def test_a_later_delisting_pays_the_difference(desk):
    terms = {
        "series": {"gone": rows(["2024-03-13"], value=[5.0])},
        "instruments": {"A": {"delisting": "gone"}},
    }
    result = stocks(silent_for(7), desk([order(100)]), dead_after=3, **terms)
    assert (result.summary["net_pnl"], result.positions["quantity"].to_list()) == (near(-4_500), [100, 0])


def test_weekends_and_holidays_kill_nothing(desk):
    data = [
        {"path": bars(*[10] * 26, freq="D"), "symbol": "COIN", "market": "crypto"},
        {"path": bars(*[10] * 20).drop(pd.Timestamp("2024-01-15")), "symbol": "STOCK", "market": "us_equity"},
    ]
    summary = fxsim.backtest(data, desk([], [order(1, i=1)]), dead_after=1).summary
    assert (summary["dead"], summary["positions"]) == (0, {"STOCK": 1})


def test_a_buffer_trades_only_what_is_far_from_its_target_and_takes_it_all_the_way(desk):
    steps = [target(0.4), target(0.4, i=1)], [target(0.42), target(0.43, i=1)], [target(0.44)]
    result = stocks(closes(A=[100] * 4, B=[100] * 4), desk(*steps, buffer=0.03))
    assert result.fills.select("symbol", "quantity").rows() == [
        ("A", 4_000),
        ("B", 4_000),
        ("B", near(300)),
        ("A", near(400)),
    ]


def test_a_buffer_counts_drift(desk):
    result = stocks(bars(100, 100, 110, 150), desk([target(0.5)], buffer=0.03, rebalance="bar"))
    assert trades(result) == [(5_000, 100), (625_000 / 150 - 5_000, 150)]


def test_sizing_at_the_decision_fixes_the_quantity_and_may_borrow(desk):
    result = stocks(bars(100, 125, 125), desk([target(1.0)]), sizing="decision")
    assert trades(result) == [(10_000, 125)]


def test_sizing_at_the_decision_under_a_policy_and_in_lots(desk):
    terms = {"sizing": "decision", "instruments": {"A": {"lot": 100}}}
    result = stocks(bars(30, 25), desk([target(1.0)]), policies=[allocate([0.5])], **terms)
    assert trades(result) == [(16_600, 25)]


def test_a_delay_holds_back_targets_which_are_sized_when_released(desk):
    result = stocks(bars(10, 20, 25, 40, 50), desk([target(0.5)], [target(0.0)]), delay=2)
    assert trades(result) == [(12_500, 40), (-12_500, 50)]
    result = stocks(bars(10, 20, 25, 40), desk([target(0.5)]), delay=2, sizing="decision")
    assert trades(result) == [(20_000, 40)]


@pytest.mark.parametrize("change", [cancel(1), amend(1, limit=50)])
def test_a_delay_holds_back_orders_and_changes_to_them(desk, change):
    sleeve = desk([order(1, limit=95)], [change])
    assert trades(stocks(bars(100, (100, 90), (100, 90), 100), sleeve, delay=1)) == [(1, 95)]
    assert trades(stocks(bars(100, (100, 90), 100, (100, 90)), sleeve, delay=1)) == []


def test_a_delay_holds_back_allocations(desk):
    policy = allocate([0.5], [0.5], [0.25])
    result = stocks(bars(*[100] * 5), desk([target(1.0)]), policies=[policy], delay=1)
    assert (trades(result), stamps(result.fills)) == (
        [(5_000, 100), (-2_500, 100)],
        ["Wed 14:30", "Fri 14:30"],
    )


OIL = bars(20, (18, 18, -40, -37), (-14, 10), (0, 0), 12)
CONTRACT = {"instruments": {"CL": {"multiplier": 1_000}}, "market": "us_equity"}


def test_a_contract_below_zero_is_read_held_and_reported(desk, tmp_path):
    OIL.to_csv(tmp_path / "oil.csv")
    sleeve = desk([order(2)], [order(1), look()], [order(-1)], [order(-2)])
    result = fxsim.backtest(tmp_path / "oil.csv", sleeve, symbol="CL", out=tmp_path / "run", **CONTRACT)
    assert trades(result) == [(2, 18), (1, -14), (-1, 0), (-2, 12)]
    assert equity(result) == [near(1e6 + 1_000 * gain) for gain in (0, -110, 8, -22, 2)]
    assert seen(result, "open_pnl") == [near(-110_000)]
    assert result.positions["quantity"].to_list() == [2, 3, 2, 0]
    assert (result.summary["max_drawdown"], result.summary["total_return"]) == (near(0.11), near(0.002))
    page = fxsim.report(tmp_path / "run").read_text(encoding="utf-8")
    assert "The book made 0.20%" in page
    assert "Equal-weight instruments" not in page


def test_below_zero_a_long_still_pays_its_swap_and_funding(desk):
    terms = {"multiplier": 1_000, "swap_long": -0.0365, "swap_short": 0, "funding": "funding"}
    result = fxsim.backtest(
        {"CL": bars(*[-10] * 4, start="2024-01-08 19:00Z", freq="h")},
        desk([order(1)]),
        market="crypto",
        series={"funding": rows(["2024-01-08 21:00Z"], rate=[0.01])},
        instruments={"CL": terms},
    )
    assert result.summary["carry"] == {"swap": near(-1), "funding": near(-100)}


def test_below_zero_a_policy_scales_the_quantity_by_the_capital_at_the_fill(desk):
    sleeves = [desk([order(10)], name="oil"), desk(name="idle")]
    result = fxsim.backtest({"CL": bars(5, 5, -5, -6)}, sleeves, policies=[fxsim.EqualWeight()], **CONTRACT)
    assert result.summary["positions"] == {"CL": near(10 * (890_000 / 2) / 390_000)}


def test_levels_may_be_zero_or_less_and_costs_stay_costs(desk):
    sleeve = desk([order(1, limit=0, stop_loss=-30)], [order(1, stop=-10, take_profit=-5)])
    result = fxsim.backtest({"CL": OIL}, sleeve, costs=[fxsim.Fee(bps=10), fxsim.Spread(bps=20)], **CONTRACT)
    assert trades(result) == [(1, 0), (-1, -30), (1, -10), (-1, -5)]
    assert result.summary["costs"] == {"fee": near(45), "spread": near(45)}


def test_below_zero_any_weight_but_nothing_is_refused(desk):
    result = fxsim.backtest({"CL": OIL}, desk([], [target(0.1)]), **CONTRACT)
    assert (trades(result), result.refusals["reason"].to_list()) == ([], ["price not positive"])
    result = fxsim.backtest({"CL": OIL}, desk([target(0.018)], [target(0.0)]), **CONTRACT)
    assert trades(result) == [(1, 18), (-1, -14)]


def test_below_zero_a_fall_is_still_a_negative_return():
    seen = watch(bars(4, -2, -3, 3), {"change": fxsim.returns()}, instruments={"A": {"multiplier": 1}})
    assert list(seen["change"][1:, 0]) == [-1.5, -0.5, 2]


def test_without_a_multiplier_a_price_below_zero_is_refused(desk):
    with pytest.raises(fxsim.DataError, match="multiplier"):
        stocks(OIL, desk())


def test_sizing_by_orders_or_by_weights_loses_the_same_to_costs():
    def spend(bar):
        bar.order(0, 0.5 * bar.equity / bar.close[0])

    def sell(bar):
        bar.order(0, -bar.position[0])

    for steps in ([spend, sell] * 3, [0.5, 0.0] * 3):
        result = stocks(bars(*[100] * 7, start="2024-03-04"), script(*steps), costs=[fxsim.Fee(bps=1_000)])
        assert result.summary["final_equity"] == near(1e6 * 0.9**3)


def test_a_buffer_does_not_keep_the_book_in_what_an_order_closed(desk):
    sleeve = desk([order(10, stop_loss=95)], buffer=0.2)
    result = stocks(bars(100, 100, 90), sleeve, policies=[allocate([0.5], [1.0])], cash=10_000)
    assert trades(result) == [(5, 100), (-5, 90)]


def test_half_a_lot_of_a_scaled_order_rounds_up(desk):
    sleeve = desk([order(80)], [order(-60)])
    policy = allocate([1.025])  # 60 x 82 / 80 is 61.5, or a hair less in floats
    result = stocks(bars(100, 100, 100), sleeve, policies=[policy], instruments={"A": {"lot": 1}})
    assert trades(result) == [(82, 100), (-62, 100)]


def test_a_sale_frees_only_the_margin_of_what_the_volume_lets_it_sell(desk):
    data = {
        "A": bars(*[100] * 5, volume=[2_000, 1_000, 1_000, 1_000, 1_000]),
        "B": bars(*[100] * 5, volume=1e6),
    }
    sleeve = desk([target(2)], [target(0), target(2, i=1)])
    result = stocks(data, sleeve, cash=10_000, leverage=2, volume_share=0.1)
    assert result.fills.select("symbol", "quantity").rows() == [
        ("A", 200),
        ("A", -100),
        ("A", -100),
        ("B", 200),
    ]


def test_a_quantity_that_waits_for_a_closed_market_needs_no_margin_yet(desk):
    data = {"A": bars(100, 100, 90, 100), "B": bars(100, 100, 100, 100).drop(index=bars(*[1] * 3).index[2])}
    sleeve = desk([target(1)], [target(1, i=1)])
    result = stocks(data, sleeve, cash=10_000, leverage=2, close_out=0.99, sizing="decision")
    assert (trades(result), result.summary["close_outs"]) == ([(100, 100), (100, 100)], 0)


def test_a_fill_whose_fee_takes_the_last_margin_is_closed_out_where_it_filled(desk):
    settings = {"cash": 10_000, "leverage": 2, "close_out": 1.0, "costs": fxsim.Fee(bps=10)}
    result = stocks(bars(99, (99, 110)), desk([order(200, stop=100)]), **settings)
    assert (trades(result), result.summary["close_outs"]) == ([(200, 100), (-200, 100)], 1)


def test_a_delisted_target_leaves_no_room_for_drifted_leverage(desk):
    data = {"A": bars(100, 100, 100, 150, 150), "B": bars(100, 100)}
    ending = {
        "series": {"end": rows(data["B"].index[-1:], value=100)},
        "instruments": {"B": {"delisting": "end"}},
    }
    sleeve = desk([target(-0.5), target(0.5, i=1), order(1, i=1, limit=50)], [look(i=1)])
    result = stocks(data, sleeve, policies=[allocate([1], [1], [1], [0.8])], cash=10_000, **ending)
    assert result.summary["positions"] == {"A": near(-0.5 * 0.8 * 7_500 / 150)}
    assert seen(result, "is_open") == [0]


def test_a_short_target_in_what_is_delisted_is_no_sale_to_wait_for(desk):
    data = {"A": bars(100, 100, 100, 100), "B": bars(100, 100)}
    series = {"end": rows(data["B"].index[-1:], value=100)}
    sleeve = desk([target(-0.1, i=1)], [], [target(3)])
    result = stocks(data, sleeve, leverage=2, series=series, instruments={"B": {"delisting": "end"}})
    assert result.refusals.select("symbol", "reason").rows() == [("A", "margin")]


@pytest.mark.parametrize(("terms", "bought"), [({"funded": False}, 10), ({"leverage": 4}, 10), ({}, 9)])
def test_cash_cuts_no_order_that_a_broker_would_take_on_margin(desk, terms, bought):
    """Ten units cost all of the 1,000, so only a stock that is paid for leaves nothing for the fee."""
    settings = {"instruments": {"A": {"lot": 1, **terms}}, "costs": fxsim.Fee(minimum=1), "cash": 1000}
    result = stocks(bars(100, 100, 110), desk([order(10)]), **settings)
    assert (trades(result), result.summary["net_pnl"]) == ([(bought, 100)], near(10 * bought - 1))


def test_a_sleeves_one_contract_is_bought_though_it_is_worth_all_of_its_capital(desk):
    sleeves = [desk([target(1)], symbols=["A"], name="a"), desk([], [order(1)], symbols=["F"], name="f")]
    settings = {"instruments": {"F": {"multiplier": 50, "lot": 1}}, "costs": fxsim.Fee(per_unit=0.01)}
    result = stocks(closes(A=[100] * 3, F=[1000] * 3), sleeves, cash=100_000, **settings)
    assert result.summary["positions"] == near({"A": 500, "F": 1})
