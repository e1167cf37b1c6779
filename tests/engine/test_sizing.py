"""Corners of sizing and rebalancing: pauses, what is owed, lots under a policy, and narrow sleeves."""

import numpy as np
import pytest
from support import allocate, bars, buy, closes, near, rows, script, stamps, stocks, trades

import fxsim


def test_a_sleeve_of_some_instruments_is_valued_at_their_own_prices():
    """Five, because sums are taken four at a time."""
    data = closes(A=[1, 1, 1], B=[2, 2, 3], C=[4, 4, 6], D=[5, 5, 4], E=[10, 10, 20], F=[20, 20, 22])
    result = stocks(data, script(0.2, symbols=list("BCDEF")), cash=1_000)
    assert trades(result) == [(100, 2), (50, 4), (40, 5), (20, 10), (10, 20)]
    assert result.equity["equity"].to_list() == [1_000, near(1_000), near(300 + 300 + 160 + 400 + 220)]


def test_a_paused_sleeve_trades_at_the_first_price_after_its_pause():
    class Pause(fxsim.Policy):
        allocates = False
        seen: int = 0

        def decide(self, book):
            self.seen += 1
            book.paused[0] = self.seen <= 2

    result = stocks(bars(10, 10, 10, 20, 25), script(0.5), policies=Pause(every="bar"), cash=1_000)
    assert trades(result) == [(25, 20)]


def test_a_weight_that_a_policy_scales_rounds_down_to_lots():
    terms = {"policies": allocate(1.0, 0.58), "cash": 1_000, "instruments": {"A": {"lot": 1}}}
    assert trades(stocks(bars(100, 100, 100), script(1.0), **terms)) == [(10, 100), (-5, 100)]


def test_a_new_target_replaces_what_an_order_still_owed():
    """The warm-up's order for 30 is owed from the start, and the cap lets 10 through at each price."""
    sleeve = script(buy(30), None, None, 0.15)
    data = bars(*[10] * 7, volume=[1_000, 1_000, *[100] * 5])
    result = stocks(data, sleeve, volume_share=0.1, cash=1_000, start="2024-01-10")
    assert trades(result) == [(10, 10), (5, 10)]


def test_a_scheduled_rebalance_enters_again_after_a_stop():
    def enter(bar):
        bar.target[0] = 0.5
        bar.protect(0, stop_loss=90)

    result = stocks(
        bars(100, 100, 80, 80, 80, 80, 90, start="2024-01-22"), script(enter, rebalance="week"), cash=1_000
    )
    assert trades(result) == [(5, 100), (-5, 80), (5, 90)]
    assert stamps(result.fills)[-1] == "Tue 14:30"


def test_weights_read_at_different_prices_do_not_make_a_book_borrow():
    """B misses Wednesday and then triples, so A is read as a half of the record and B as three quarters."""
    data = closes(A=[10, 10, 10, np.nan], B=[10, 10, np.nan, 30])
    result = stocks(data, script(0.5), policies=allocate(0.5, 1.0), cash=1_000)
    assert trades(result) == [(25, 10), (25, 10), (25, 10), (250 / 30, 30)]


def test_leverage_that_a_record_has_drifted_into_is_not_followed():
    """Funding leaves the record with 1,000 in A on equity of 900, and the book with equity of 950."""
    terms = {
        "series": {"funding": {"path": rows(["2024-01-09 18:00Z"], rate=[0.1])}},
        "instruments": {"A": {"funding": "funding"}},
    }
    result = stocks(bars(10, 10, 10), script(1.0), policies=allocate(0.5, 1.0), cash=1_000, **terms)
    assert trades(result) == [(50, 10), (45, 10)]


def test_a_gap_that_ruins_a_record_leaves_the_books_weight_as_it_was():
    data = {"A": bars(100, 100, 200, 200), "B": bars(10, 10, 10, 10)}
    sleeves = [script(-1.0, symbols=["A"]), script(0.0, symbols=["B"])]
    result = stocks(data, sleeves, policies=allocate([0.1, 0.9], [0.5, 0.5]), cash=1_000)
    assert result.summary["final_equity"] == near(900)


def test_a_stop_that_fills_alone_trades_nothing_else():
    """Three stops gap at an open while three buys wait for a sale in a closed market."""
    data = {f"S{k}": bars(100, 100, 100, 90, 90) if k < 3 else bars(*[100] * 5) for k in range(6)}
    data["X"] = bars(*[100] * 5).drop("2024-01-11")

    def guard(bar):
        for k in range(3):
            bar.protect(k, stop_loss=95)

    def swap(bar):
        bar.target[6] = 0
        for k in range(3, 6):
            bar.order(k, 250)

    fills = stocks(data, script([0.03] * 3 + [0] * 3 + [0.9], guard, swap), cash=100_000).fills
    assert stamps(fills.filter(symbol="S3")) == ["Thu 14:30", "Fri 14:30"]


def test_a_record_under_a_policy_is_not_rounded_to_lots_at_the_start():
    terms = {"cash": 6_000, "start": "2024-01-10", "instruments": {"A": {"lot": 100}}}
    result = stocks(bars(100, 100, 110, 110, 121), script(1.0), policies=allocate(1.0), **terms)
    assert result.summary["sleeves"]["script"]["total_return"] == near(0.1)


def test_what_rounding_leaves_of_an_order_pays_no_fee():
    result = stocks(bars(*[100] * 14, volume=1), script(buy(1)), volume_share=0.1, costs=fxsim.Fee(minimum=5))
    assert result.summary["costs"] == {"fee": 50}


def test_a_policy_of_every_bar_skips_the_bars_of_data_that_nobody_trades():
    seen = []

    class Counting(fxsim.Policy):
        def decide(self, book):
            seen.append(book.time)

    coin = {"path": bars(*[1] * 200, freq="h"), "market": "crypto", "timezone": "UTC", "tradable": False}
    data = {"A": {"path": bars(*[100] * 5), "market": "us_equity"}, "BTCUSD": coin}
    fxsim.backtest(data, script(1.0), policies=Counting(every="bar"))
    assert len(seen) == 5


def test_equity_that_overflows_is_an_error():
    with pytest.raises(fxsim.PluginError, match="too large"):
        stocks(bars(100, 100, 110, 120), script(1e305))


class Halve(fxsim.Policy):
    multiplies = True

    def decide(self, book):
        book.allocation[:] *= 0.5


class Tilt(fxsim.Policy):
    multiplies = True

    def decide(self, book):
        book.allocation[:] *= [0.5, 1.5]


@pytest.mark.parametrize(
    ("daily", "monthly", "second_day"),
    [
        ([[1, 0], [0, 1]], Halve(every="month"), [0, 0.5]),
        ([[1, 0], [0, 0.4]], Tilt(every="month"), [0, 0.6]),
        ([[0.2, 0.1], [0.4, 0.6]], Halve(every="month"), [0.2, 0.3]),
        ([[0.2, 0.1], [0.4, 0.05]], fxsim.EqualWeight(every="month"), [0.5, 0.5]),
        ([[0.5, 0.5], [0, 1]], Tilt(every="month"), [0, 1]),
    ],
    ids=["had nothing", "its own factor", "scales", "outright", "no leverage"],
)
def test_a_slower_policy_carries_its_decision_over_a_faster_ones(daily, monthly, second_day):
    sleeves = [fxsim.BuyHold(symbols=each, name=each) for each in "AB"]
    result = stocks(closes(A=[1, 1], B=[1, 1]), sleeves, policies=[allocate(*daily), monthly])
    assert result.allocations["allocation"].to_list()[2:] == near(second_day)


@pytest.mark.parametrize(("first", "second"), [("day", "month"), ("month", "week"), ("bar", "day")])
def test_a_policy_that_does_not_decide_whenever_an_earlier_one_does_must_say_its_kind(first, second):
    with pytest.raises(fxsim.ConfigError, match="multiplies = True"):
        stocks(bars(1, 1), script(1), policies=[allocate([1], every=first), allocate([0.5], every=second)])


def test_a_faster_policy_need_not_say_its_kind():
    result = stocks(bars(1, 1), script(1), policies=[allocate([1], every="month"), allocate([0.5])])
    assert result.allocations["allocation"].to_list() == [0.5, 0.5]


def test_a_policy_that_multiplies_may_still_fund_a_sleeve_that_had_nothing():
    class Park(Tilt):
        def decide(self, book):
            super().decide(book)
            book.allocation[1] += 0.25

    sleeves = [fxsim.BuyHold(symbols=x, name=x, allocation=part) for x, part in (("A", 1), ("B", 0))]
    result = stocks(closes(A=[1], B=[1]), sleeves, policies=Park())
    assert result.allocations["allocation"].to_list() == [0.5, 0.25]
