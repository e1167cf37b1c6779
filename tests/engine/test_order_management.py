"""Ids, exits, one-cancels-other, reduce-only orders, amendments, orders at the close, and their events."""

import math
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from desk import DESKS, amend, cancel, look, order, protect, seen, target
from support import bars, closes, near, script, stamps, stocks, trades

import fxsim


@pytest.fixture(params=DESKS)
def desk(request):
    return DESKS[request.param]


def refusals(result):
    return result.refusals.select("reason", "id").rows()


def test_an_order_is_open_until_its_exits_have_ended(desk):
    sleeve = desk([order(10, limit=99, stop_loss=95), look()], [look()], [look()], [look()])
    result = stocks(bars(100, 100, (100, 98), (98, 94)), sleeve)
    assert seen(result, "is_open", "open_orders", "on_order") == [
        (1, 1, 10),
        (1, 1, 10),
        (1, 1, 0),
        (0, 0, 0),
    ]
    assert result.triggers.select("id", "kind", "price").rows() == [(1, "limit", 99), (1, "stop_loss", 95)]


def test_ids_differ_between_instruments_and_are_listed_oldest_first():
    ids = {}

    def place(bar):
        ids["given"] = [bar.order(i, 1, limit=50) for i in (1, 0, 1, 1)]
        bar.protect(1, stop_loss=1)
        bar.cancel(1, ids["given"][2])
        ids["open"] = [list(bar.open_orders(i)) for i in (0, 1)]

    stocks(closes(A=[100, 100], B=[100, 100]), script(place))
    first, second, _, fourth = ids["given"]
    assert len(set(ids["given"])) == 4
    assert ids["open"] == [[second], [first, fourth]]


def test_cancelling_an_order_takes_its_exits_and_leaves_the_others(desk):
    sleeve = desk([order(10, stop_loss=95), order(5, stop_loss=96)], [cancel(1)])
    assert trades(stocks(bars(100, 100, (100, 90)), sleeve)) == [(15, 100), (-5, 96)]


def test_each_orders_exits_close_what_it_opened(desk):
    sleeve = desk([order(10, take_profit=105), order(4, stop=102, take_profit=108)])
    result = stocks(bars(100, (100, 110)), sleeve)
    assert trades(result) == [(10, 100), (4, 102), (-10, 105), (-4, 108)]
    assert result.summary["ambiguous_bars"] == 0


def test_exits_guard_no_more_than_is_still_held(desk):
    sleeve = desk([order(10, stop_loss=95)], [order(-6)], [order(20)])
    assert trades(stocks(bars(100, 100, 100, (100, 90)), sleeve))[-1] == (-4, 95)


def test_an_order_that_turns_a_position_guards_only_the_new_side(desk):
    sleeve = desk([order(10, stop_loss=90)], [order(-14, stop_loss=105)])
    assert trades(stocks(bars(100, 100, (100, 80), (80, 110)), sleeve)) == [(10, 100), (-14, 100), (4, 105)]


def test_exits_lapse_with_their_position(desk):
    sleeve = desk([order(10, stop_loss=95)], [order(-10)], [order(10), look()])
    result = stocks(bars(100, 100, 100, (100, 90)), sleeve)
    assert (result.summary["positions"], seen(result, "is_open")) == ({"A": 10}, [0])


def test_exits_outlast_their_entrys_expiry(desk):
    result = stocks(bars(100, 100, 100, (100, 90)), desk([order(10, stop_loss=95, bars=1)]))
    assert (trades(result), refusals(result)) == ([(10, 100), (-10, 95)], [])


def test_exits_guard_the_part_that_the_volume_allowed(desk):
    sleeve = desk([order(25, stop_loss=95, volume_share=0.1)])
    result = stocks(bars(100, 100, (100, 90), 100, volume=100), sleeve)
    assert trades(result) == [(10, 100), (10, 100), (-20, 95)]


def test_a_gap_past_an_entry_and_its_exit_fills_both_at_the_open(desk):
    result = stocks(bars(100, 90), desk([order(10, limit=98, stop_loss=95)]))
    assert trades(result) == [(10, 90), (-10, 90)]


@pytest.mark.parametrize(("trail", "price"), [({"trail": 0.1}, 108), ({"trail_distance": 10}, 110)])
def test_a_trail_follows_closed_bars_only(desk, trail, price):
    data = bars(100, (100, 120, 95, 115), (115, 130, 100, 125))
    assert trades(stocks(data, desk([order(1, **trail)]))) == [(1, 100), (-1, price)]


def test_of_the_bar_in_which_it_entered_a_trail_counts_only_the_close(desk):
    data = bars(100, (100, 120, 97, 104), (104, 90))
    assert trades(stocks(data, desk([order(1, limit=98, trail_distance=5)]))) == [(1, 98), (-1, 99)]


def test_the_first_of_a_group_to_trigger_cancels_the_others(desk):
    sleeve = desk([order(1, stop=105), order(-1, stop=95, oco=1), order(2, limit=90, oco=2)])
    result = stocks(bars(100, (100, 94), (94, 110, 80, 100)), sleeve)
    assert trades(result) == [(-1, 95)]
    assert result.orders.filter(action="cancelled")["id"].to_list() == [1, 3]


def test_where_both_sides_are_reached_the_sleeve_gets_the_worse(desk):
    result = stocks(bars(100, (100, 106, 94, 103)), desk([order(1, stop=105), order(-1, stop=95, oco=1)]))
    assert trades(result) == [(-1, 95)]
    assert (result.summary["ambiguous_bars"], result.summary["ambiguous_pnl"]) == (1, near(-2 + 8))


def test_at_an_open_the_level_that_was_passed_first_wins(desk):
    assert trades(stocks(bars(100, 110), desk([order(1, stop=107), order(2, stop=103, oco=1)]))) == [(2, 110)]


def test_a_reduce_only_order_never_turns_the_position(desk):
    sleeve = desk([order(10), order(-25, limit=105, reduce_only=True)], [look(2)])
    result = stocks(bars(100, (100, 110), 110), sleeve)
    assert (trades(result), seen(result, "is_open")) == ([(10, 100), (-10, 105)], [0])


def test_a_reduce_only_order_lapses_with_its_position(desk):
    sleeve = desk([order(10, stop_loss=95), order(-5, limit=105, reduce_only=True)], [order(10)])
    result = stocks(bars(100, (100, 90), (90, 110)), sleeve)
    assert (trades(result), refusals(result)) == ([(10, 100), (-10, 95), (10, 90)], [])


@pytest.mark.parametrize("held", [0, -3])
def test_a_reduce_only_order_needs_a_position_against_it(desk, held):
    result = stocks(bars(100, 100, 100), desk([order(held)], [order(-5, reduce_only=True)]))
    assert refusals(result) == [("nothing to reduce", 2)]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"quantity": 4}, [(4, 95), (-4, 85)]),
        ({"limit": 97}, [(10, 97), (-10, 85)]),
        ({"stop_loss": 90}, [(10, 95), (-10, 90)]),
        ({"limit": 82, "stop_loss": 70}, [(10, 82)]),
        ({"trail_distance": 2}, [(10, 95), (-10, 93)]),
    ],
)
def test_an_amendment_changes_only_what_it_gives(desk, change, expected):
    sleeve = desk([order(10, limit=95, stop_loss=85)], [amend(1, **change), look()])
    result = stocks(bars(100, 100, (100, 80)), sleeve)
    assert (trades(result), seen(result, "on_order")) == (expected, [expected[0][0]])


def test_an_order_can_be_amended_as_it_is_placed_and_twice(desk):
    sleeve = desk([order(1, stop=105), amend(1, stop=103), amend(1, take_profit=104)])
    assert trades(stocks(bars(100, (100, 110)), sleeve)) == [(1, 103), (-1, 104)]


def test_a_second_amendment_is_judged_with_the_first(desk):
    sleeve = desk([order(1, limit=95)], [amend(1, limit=90), amend(1, stop_loss=92)])
    result = stocks(bars(100, 100, (100, 80)), sleeve)
    assert (trades(result), refusals(result)) == ([(1, 90)], [("exit on the wrong side", 1)])


def test_the_stop_of_a_filled_order_may_move_past_its_entry(desk):
    sleeve = desk([order(10, stop_loss=95)], [amend(1, stop_loss=104)])
    assert trades(stocks(bars(100, (100, 110), (110, 90)), sleeve)) == [(10, 100), (-10, 104)]


def test_a_trail_that_is_added_starts_from_the_latest_close(desk):
    sleeve = desk([order(10, stop_loss=50)], [amend(1, trail_distance=4)])
    assert trades(stocks(bars(100, (100, 120, 100, 110), (110, 90)), sleeve))[-1] == (-10, 106)


def test_a_change_made_while_the_bar_is_open_waits_for_its_close(desk):
    slow = bars(100, 100, (100, 94), (94, 80), freq="2h")
    data = [{"path": slow, "symbol": "A"}, {"path": bars(*[1] * 8, freq="h"), "symbol": "B"}]
    at_five = [amend(1, stop_loss=90), cancel(2)]
    sleeve = desk([], [order(10, stop_loss=95), order(1, limit=97)], [], [], at_five)
    assert trades(fxsim.backtest(data, sleeve, market="crypto", timezone="UTC")) == [
        (10, 100),
        (1, 97),
        (-10, 95),
    ]


@pytest.mark.parametrize(
    "wrong",
    [
        order(1, stop_loss=100),
        order(1, take_profit=99),
        order(-1, stop_loss=99),
        order(1, limit=95, stop_loss=96),
        order(1, stop=105, take_profit=104),
        order(-1, stop=95, limit=90, stop_loss=93),
        order(1, stop=102, limit=98, stop_loss=99),
        order(1, limit=110, stop_loss=105),
        order(-1, stop=105, take_profit=102),
    ],
)
def test_an_exit_on_the_wrong_side_refuses_its_order(desk, wrong):
    result = stocks(bars(100, (100, 120, 80, 100)), desk([wrong, look()]))
    assert (trades(result), refusals(result)) == ([], [("exit on the wrong side", 1)])
    assert (seen(result, "is_open"), len(result.orders)) == ([0], 0)


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        (order(1, limit=110, take_profit=105), [(1, 100), (-1, 105)]),
        (order(1, stop=90, stop_loss=95), [(1, 100), (-1, 95)]),
        (order(1, stop=102, limit=94, take_profit=96), [(1, 94), (-1, 96)]),
    ],
)
def test_exits_are_judged_from_where_the_entry_would_fill(desk, right, expected):
    assert trades(stocks(bars(100, (100, 106), (106, 93), (93, 97)), desk([right]))) == expected


def test_an_id_may_be_kept_as_a_float():
    def place(bar):
        first, second = (float(bar.order(0, 1, limit=90)) for _ in range(2))
        bar.amend(first, limit=95)
        bar.cancel(0, second)
        assert (bar.is_open(first), bar.is_open(second)) == (True, False)

    assert trades(stocks(bars(100, (100, 80)), script(place))) == [(1, 95)]


def test_a_refused_amendment_leaves_its_order_as_it_was(desk):
    result = stocks(bars(100, 100, (100, 92)), desk([order(1, limit=95, stop_loss=90)], [amend(1, limit=89)]))
    assert (trades(result), refusals(result)) == ([(1, 95)], [("exit on the wrong side", 1)])


@pytest.mark.parametrize(
    ("late", "number"), [(amend(1, stop_loss=90), 1), (amend(2, quantity=5), 2), (order(1, oco=2), 3)]
)
def test_what_has_ended_cannot_be_amended_or_joined(desk, late, number):
    result = stocks(bars(100, 100, 100), desk([order(1), order(1, stop_loss=50)], [late]))
    assert (trades(result), refusals(result)) == ([(2, 100)], [("order not open", number)])


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (amend(5, limit=90), "no order of this sleeve has that id"),
        (cancel(5), "no order of this sleeve has that id"),
        (order(1, oco=5), "no order of this sleeve has that id"),
        (cancel(1, i=1), "another instrument"),
        (order(1, i=1, oco=1), "same instrument"),
        (amend(1, quantity=-1), "keeps its side"),
        (amend(1, quantity=0), "keeps its side"),
        (amend(1, stop=101), "cannot gain one"),
        (order(1, stop_loss=-1), "positive"),
        (order(1, take_profit=math.inf), "finite"),
        (order(1, trail=1), "fraction"),
        (order(1, limit=99, at_close=True), "no limit or stop"),
    ],
)
def test_a_senseless_instruction_is_an_error(desk, wrong, message):
    with pytest.raises(fxsim.PluginError, match=message):
        stocks(closes(A=[100, 100], B=[100, 100]), desk([order(1, limit=95), wrong]))


@pytest.mark.parametrize("level", ["limit", "stop", "stop_loss", "take_profit", "trail", "trail_distance"])
def test_a_level_that_is_nan_is_an_error(level):
    with pytest.raises(fxsim.PluginError, match="finite"):
        stocks(bars(100, 100), script(lambda bar: bar.order(0, 1, **{level: math.nan})))


def test_a_sleeve_may_have_68_orders_open_in_one_instrument(desk):
    result = stocks(bars(100, (100, 80)), desk([order(1, limit=90)] * 70))
    assert result.summary["positions"] == {"A": 68}
    assert result.refusals.select("reason", "quantity").rows() == [("too many open orders", 2)]


def test_cancelled_orders_leave_room_for_new_ones(desk):
    ladder = [cancel(), *(order(1, limit=99 - step) for step in range(40))]
    result = stocks(bars(100, 100, 100, (100, 1)), desk(ladder, ladder, ladder))
    assert (result.summary["positions"], refusals(result)) == ({"A": 40}, [])


def test_placing_amending_and_cancelling_are_listed_and_stored(desk, tmp_path):
    sleeve = desk([order(10, limit=95, stop_loss=90)], [amend(1, limit=96)], [cancel(1)])
    result = stocks(bars(100, 100, 100, 100), sleeve, out=tmp_path)
    assert result.orders.select("id", "action", "kind", "quantity", "limit", "stop", "stop_loss").rows() == [
        (1, "placed", "limit", 10, 95, None, 90),
        (1, "amended", "limit", None, 96, None, None),
        (1, "cancelled", "limit", 10, 96, None, 90),
    ]
    assert stamps(result.orders) == ["Mon 21:00", "Tue 21:00", "Wed 21:00"]
    assert fxsim.load(tmp_path).orders.equals(result.orders)


def test_on_daily_bars_an_order_at_the_close_fills_at_the_next_bars_close(desk):
    result = stocks(bars(100, (101, 105), (106, 90)), desk([order(1, at_close=True, stop_loss=95)]))
    assert (trades(result), stamps(result.fills)) == ([(1, 105), (-1, 95)], ["Tue 21:00", "Wed 21:00"])


def test_a_day_trade_enters_at_the_open_and_leaves_at_the_close_unless_stopped(desk):
    day_trade = [order(1, stop_loss=95), order(-1, at_close=True, reduce_only=True)]
    result = stocks(bars(100, (101, 105), (106, 90)), desk(day_trade, day_trade))
    assert (trades(result), refusals(result)) == ([(1, 101), (-1, 105), (1, 106), (-1, 95)], [])


def test_on_closes_alone_it_fills_at_the_next_one(desk):
    assert trades(stocks(closes(A=[100, 101, 102]), desk([order(1, at_close=True)]))) == [(1, 101)]


def rising(start, count, freq="h", first=100):
    """Bar k opens at `first` + k and closes a half higher."""
    return bars(*[(first + k, first + k + 0.5) for k in range(count)], start=start, freq=freq)


def new_york(day, count, first=100):
    return rising(f"{day} 14:30Z", count, "30min", first)


@pytest.mark.parametrize(
    ("market", "data", "placed_at", "price", "time"),
    [
        ("us_equity", [new_york("2024-01-08", 13), new_york("2024-01-09", 13, 120)], 0, 112.5, "Mon 21:00"),
        ("us_equity", [new_york("2024-01-08", 13), new_york("2024-01-09", 13, 120)], 11, 112.5, "Mon 21:00"),
        ("us_equity", [new_york("2024-01-08", 13), new_york("2024-01-09", 13, 120)], 12, 132.5, "Tue 21:00"),
        ("us_equity", [new_york("2024-01-08", 12), new_york("2024-01-09", 13, 120)], 0, 120, "Tue 14:30"),
        ("us_equity", [new_york("2024-11-29", 7), new_york("2024-12-02", 13, 120)], 0, 106.5, "Fri 18:00"),
        ("fx", [rising("2024-01-08 18:00Z", 9)], 0, 103.5, "Mon 22:00"),
        ("fx", [rising("2024-07-08 18:00Z", 9)], 0, 102.5, "Mon 21:00"),
        ("fx", [rising("2024-01-08 18:00Z", 30)], 3, 127.5, "Tue 22:00"),
        ("crypto", [rising("2024-01-13 18:00Z", 9)], 0, 105.5, "Sun 00:00"),
    ],
    ids=[
        "stock",
        "last bar",
        "at the bell",
        "no last bar",
        "half day",
        "fx",
        "summer",
        "at the roll",
        "coin",
    ],
)
def test_on_shorter_bars_it_fills_at_the_sessions_close(desk, market, data, placed_at, price, time):
    sleeve = desk(*[[]] * placed_at, [order(1, at_close=True)])
    result = fxsim.backtest({"A": pd.concat(data)}, sleeve, market=market)
    assert (trades(result), stamps(result.fills)) == ([(1, price)], [time])


def test_an_order_at_the_close_can_be_amended_and_cancelled(desk):
    sleeve = desk([order(1, at_close=True), order(2, at_close=True)], [cancel(1), amend(2, quantity=5)])
    assert trades(stocks(new_york("2024-01-08", 13), sleeve)) == [(5, 112.5)]


@pytest.mark.parametrize(
    ("steps", "data", "rates"),
    [
        ([[order(1)]], [100], [4]),
        ([[order(1, limit=99)]], [(100, 98)], [-1]),
        ([[order(1, limit=101)]], [100], [4]),
        ([[order(1, limit=99)]], [100, 95], [-1]),
        ([[order(1, limit=90)], [amend(1, limit=101)]], [100, 100], [4]),
        ([[order(1, stop=101, take_profit=103)]], [(100, 104)], [4, -1]),
        ([[order(1, stop=101, take_profit=103)]], [105], [4, 4]),
        ([[order(1, take_profit=103)]], [100, 105], [4, -1]),
        ([[order(1, limit=99, stop_loss=97)]], [(100, 96)], [-1, 4]),
        ([[order(1, stop=101, limit=102)]], [(100, 104)], [4]),
        ([[order(1, stop=101, limit=101)]], [(100, 104)], [4]),
        ([[order(1, stop=101, limit=102)]], [(104, 100)], [-1]),
        ([[order(1, at_close=True)]], [100], [4]),
        ([[order(3), order(1, limit=99)]], [100, 95], [4, -1]),
        ([[order(1, limit=99)], [order(3)]], [100, 95], [(3 * 4 - 1) / 4]),
        ([[order(1, limit=99)], [target(3 * 95e-6, i=1)]], [100, 95], [-1, 4]),
    ],
)
def test_a_fill_makes_or_takes_liquidity(desk, steps, data, rates):
    prices = {"A": bars(100, *data), "B": bars(100, *data)}
    fills = stocks(prices, desk(*steps), costs=[fxsim.Fee(maker_bps=-1, taker_bps=4)]).fills
    assert list(1e4 * fills["cost"] / (fills["quantity"].abs() * fills["price"])) == pytest.approx(rates)


def test_a_sleeve_sees_its_entry_and_open_profit(desk):
    steps = [order(10)], [order(30)], [order(-20)], [order(-25)], [order(5)], []
    sleeve = desk(*([*step, look()] for step in steps))
    data = bars(100, (100, 102), (104, 105), (110, 108), (107, 106), 100)
    result = stocks(data, sleeve, instruments={"A": {"multiplier": 2}}, costs=[fxsim.Fee(bps=10)])
    assert seen(result, "entry_price") == pytest.approx([math.nan, 100, 103, 103, 107, math.nan], nan_ok=True)
    assert seen(result, "open_pnl") == pytest.approx([0, 40, 160, 200, 10, 0])
    tuesday, friday = (pd.Timestamp(f"2024-01-{day} 14:30Z").value for day in ("09", "12"))
    assert seen(result, "entry_time") == [0, tuesday, tuesday, tuesday, friday, 0]


def test_open_profit_is_in_the_accounts_currency_and_counts_a_weights_position(desk):
    result = fxsim.backtest({"USDJPY": bars(100, (100, 125))}, desk([target(0.1)], [look()]), currency="USD")
    assert seen(result, "entry_price", "open_pnl") == [(100, near(100_000 * 25 / 125))]


def test_a_sleeve_knows_whether_its_schedule_is_due(desk):
    data = bars(*[100] * 4, start="2024-01-04")
    assert seen(stocks(data, desk(*[[look()]] * 4, rebalance="week")), "rebalancing") == [1, 0, 1, 0]
    assert seen(stocks(data, desk(*[[look()]] * 4)), "rebalancing") == [1] * 4


def test_the_breakout_example_loses_one_percent_at_its_stop_and_nothing_once_half_is_off():
    result = fxsim.run(Path(__file__).parents[2] / "data_samples" / "breakout.toml")
    day = pl.col("time").dt.date()
    kinds = result.triggers.group_by(day).agg("kind")
    equity = result.equity.group_by(day, maintain_order=True).agg(pl.col("equity").last())
    days = equity.with_columns(gain=pl.col("equity").pct_change()).join(kinds, on="time")
    gains = {}
    for kind, gain in days.select("kind", "gain").rows():
        gains.setdefault(tuple(kind[2:]), []).append(gain)
    assert gains["stop_loss", "stop_loss"] == pytest.approx([-0.01] * 8, abs=1e-4)
    assert gains["take_profit", "stop_loss"] == pytest.approx([0.005] * 3, abs=2e-4)
    assert (result.summary["positions"], result.summary["refusals"]) == ({}, {})


@pytest.mark.parametrize(
    ("weight", "entry", "expected"),
    [
        (0.2, order(10, stop_loss=95), [(-30, 100), (10, 100), (-10, 95)]),
        (0.0, order(-50, reduce_only=True), [(-50, 100)]),
        (-0.2, order(-10, stop_loss=105), [(-70, 100), (-10, 100), (10, 105)]),
    ],
)
def test_an_entry_follows_a_weight_at_the_same_price(desk, weight, entry, expected):
    sleeve = desk([target(0.5)], [target(weight), entry])
    result = stocks(bars(100, 100, 100, (100, 106, 94, 100)), sleeve, cash=10_000)
    assert trades(result) == [(50, 100), *expected]


def test_an_orders_share_of_the_volume_counts_what_a_weight_took(desk):
    sleeve = desk([target(0.3), order(50, volume_share=0.04)])
    assert trades(stocks(bars(100, 100, volume=1_000), sleeve, cash=10_000)) == [(30, 100), (10, 100)]


def test_a_reduce_only_order_lapses_with_a_position_that_it_found(desk):
    sleeve = desk([order(10)], [order(-10, limit=110, reduce_only=True)], [order(-10)], [order(5)])
    assert trades(stocks(bars(100, 100, 100, 100, 100, 111), sleeve)) == [(10, 100), (-10, 100), (5, 100)]


def test_a_delayed_reduce_only_order_does_not_lapse_before_it_works(desk):
    sleeve = desk([order(10, stop_loss=95)], [order(5)], [order(-5, limit=110, reduce_only=True)])
    result = stocks(bars(100, 100, 100, (100, 94), 100, 111), sleeve, delay=2)
    assert trades(result) == [(10, 100), (-10, 95), (5, 100), (-5, 111)]


def test_a_trail_does_not_start_from_the_prices_of_an_earlier_position(desk):
    sleeve = desk([order(10)], [order(-10), order(5, limit=90), protect(trail_distance=5)])
    result = stocks(bars(100, 100, 100, 89, (89, 80)), sleeve)
    assert trades(result) == [(10, 100), (-10, 100), (5, 89), (-5, 84)]


@pytest.mark.parametrize("change", [protect(trail_distance=5), amend(1, trail_distance=5)])
def test_a_longs_trail_starts_from_the_bid(desk, change):
    mids = bars(100, 100, (100, 90))
    quotes = pd.concat([(mids - 1).add_prefix("bid_"), (mids + 1).add_prefix("ask_")], axis=1)
    result = stocks({"A": quotes}, desk([order(10, take_profit=200)], [change]))
    assert trades(result) == [(10, 100), (-10, 95)]  # a bid of 99 - 5


def test_of_two_stops_that_an_open_just_touches_the_exit_is_first(desk):
    mids = bars(100, 100, 100)
    quotes = pd.concat([(mids - 1).add_prefix("bid_"), (mids + 1).add_prefix("ask_")], axis=1)
    result = stocks({"A": quotes}, desk([order(10)], [order(4, stop=101), protect(stop_loss=99)]))
    assert result.triggers.select("kind", "quantity").rows() == [
        ("market", 10),
        ("stop_loss", -10),
        ("stop", 4),
    ]


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        *[({"bars": count}, "whole number") for count in (0.5, 2.5, -1, math.nan, math.inf)],
        *[({"until": instant}, "an instant") for instant in (5, math.nan, math.inf)],
        ({"oco": 1.5}, "has that id"),
    ],
)
def test_an_expiry_or_an_id_that_means_nothing_is_an_error(terms, message):
    sleeve = script(lambda bar: [bar.order(0, 1, limit=50, bars=2.0), bar.order(0, 1, limit=60, **terms)])
    with pytest.raises(fxsim.PluginError, match=message):
        stocks(bars(100, 100), sleeve)
