"""The path that orders meet inside a bar, and the cash and margin that their trades need."""

import pytest
from desk import DESKS, look, order, protect, seen, target
from support import bars, near, stocks, trades

import fxsim


@pytest.fixture(params=DESKS)
def desk(request):
    return DESKS[request.param]


def outcome(result):
    return tuple(result.summary[key] for key in ("positions", "net_pnl", "ambiguous_bars", "ambiguous_pnl"))


FALL = [(100, 94), (94, 60)]
RISE = [(100, 106), (106, 140)]


@pytest.mark.parametrize(
    ("orders", "data", "profit"),
    [
        ([order(1_000), order(4_000, limit=98), protect(stop_loss=95)], FALL, -17_000),
        ([order(1_000, limit=98), order(1_000, limit=96), protect(stop_loss=95)], FALL, -4_000),
        ([order(1_000), order(-500, limit=103), protect(take_profit=105)], RISE, 4_000),
    ],
    ids=["scale in", "ladder", "scale out"],
)
def test_orders_and_protection_fill_as_the_price_reaches_them(desk, orders, data, profit):
    assert outcome(stocks(bars(100, 100, *data), desk(orders))) == ({}, near(profit), 0, 0)


@pytest.mark.parametrize(
    ("entry", "exits", "bar", "expected"),
    [
        (102, {"stop_loss": 95, "take_profit": 105}, (100, 106, 100, 103), ({}, 3, 0, 0)),
        (102, {"stop_loss": 101, "take_profit": 105}, (100, 106, 100, 103), ({}, -1, 1, 4)),
        (104, {"stop_loss": 101}, (100, 110, 100, 110), ({}, -3, 1, 9)),
    ],
)
@pytest.mark.parametrize("as_protection", [False, True])
def test_the_sleeve_gets_the_worst_path(desk, entry, exits, bar, expected, as_protection):
    orders = [order(1, stop=entry), protect(**exits)] if as_protection else [order(1, stop=entry, **exits)]
    assert outcome(stocks(bars(100, bar, 90), desk(orders))) == expected


def test_a_stop_limit_order_fills_when_the_price_must_have_come_back(desk):
    result = stocks(bars(100, (100, 103, 95, 95), 95), desk([order(1, stop=102, limit=101, bars=1)]))
    assert outcome(result) == ({"A": 1}, near(-6), 0, 0)


@pytest.mark.parametrize(
    ("bar", "profit"), [((100, 106, 93, 100), 5), ((100, 107, 94, 100), -5), ((100, 106, 94, 100), -5)]
)
def test_the_nearer_extreme_may_be_taken_first_instead(desk, bar, profit):
    result = stocks(bars(100, bar), desk([order(1, stop_loss=95, take_profit=105)]), intrabar="nearest")
    assert outcome(result) == ({}, near(profit), 1, near(10))


def test_past_the_most_paths_a_pyramid_is_still_stopped_out_at_every_rung(desk):
    pyramid = [order(1, stop=101 + rung, stop_loss=100.5 + rung) for rung in range(12)]
    result = stocks(bars(100, (100, 120)), desk(pyramid))
    assert outcome(result) == ({}, near(-6), 1, near(6 + sum(range(8, 20))))


def widening(bid_low, ask_high):
    """Quotes of 99 and 101, whose spread widens both ways inside the third bar."""
    quotes = bars(*[99] * 4).add_prefix("bid_").join(bars(*[101] * 4).add_prefix("ask_"))
    quotes.loc[quotes.index[2], ["bid_low", "ask_high"]] = bid_low, ask_high
    return {"A": quotes}


def test_buys_meet_the_asks_own_range_and_sales_the_bids(desk):
    data = widening(80, 120)
    assert trades(stocks(data, desk([order(1, limit=95), order(-1, limit=105)]))) == []
    assert outcome(stocks(data, desk([order(1, stop_loss=85)]))) == ({}, near(85 - 101), 0, 0)
    assert outcome(stocks(data, desk([order(-1, stop_loss=115)]))) == ({}, near(99 - 115), 0, 0)


def test_a_stop_covers_all_of_a_short_though_there_is_no_cash(desk):
    data = {"A": bars(*[100] * 5), "B": bars(100, 100, (100, 112), 150, 200)}
    result = stocks(data, desk([target(1.0), target(-0.5, i=1), protect(i=1, stop_loss=110)]))
    assert outcome(result) == ({"A": 10_000}, near(-50_000), 0, 0)


def test_a_close_out_after_a_gap_covers_all_of_a_short(desk):
    result = stocks(bars(100, 100, 104, 104), desk([target(-20)]), leverage=30)
    assert (trades(result), result.summary["close_outs"]) == ([(-200_000, 100), (200_000, 104)], 1)


@pytest.mark.parametrize("symbols", [["A", "B"], ["B", "A"]])
def test_a_sale_frees_margin_for_a_buy_at_the_same_open(desk, symbols):
    a, b = symbols.index("A"), symbols.index("B")
    sleeve = desk([order(8_000, i=b)], [order(8_000, i=a), order(-8_000, i=b)], symbols=symbols)
    result = stocks({"A": bars(100, 100, 100, 110), "B": bars(100, 100, 100, 90)}, sleeve, leverage=1)
    assert (result.summary["net_pnl"], result.summary["refusals"]) == (near(80_000), {})


def test_an_entry_that_the_margin_refuses_starts_no_exits(desk):
    sleeve = desk([order(30_000, stop=101, stop_loss=95)], [order(10), look()])
    result = stocks(bars(100, (100, 102), (102, 90)), sleeve, leverage=2)
    assert (trades(result), seen(result, "is_open")) == ([(10, 102)], [0])
    assert result.refusals["reason"].to_list() == ["margin"]


@pytest.mark.parametrize("tiny", [0, 1e-6])
def test_a_tiny_second_position_does_not_hide_a_close_out(desk, tiny):
    data = {"A": bars(100, 100, (100, 100, 85, 100), 100), "B": bars(*[100] * 4)}
    summary = stocks(data, desk([target(20), target(tiny, i=1)]), leverage=30).summary
    price = 95 * 60 / 59  # where 200,000 x (price - 95) is half of 200,000 x price / 30
    assert (summary["close_outs"], summary["total_return"]) == (1, near(0.2 * (price - 100)))


def test_legs_that_give_out_only_at_opposite_extremes_together_are_counted_not_closed(desk):
    legs = bars(100, 100, (100, 104, 96, 100))
    summary = stocks({"A": legs, "B": legs}, desk([target(10), target(-10, i=1)]), leverage=30).summary
    assert (summary["close_outs"], summary["ambiguous_bars"], summary["net_pnl"]) == (0, 1, near(0))


def test_the_order_of_sleeves_changes_nothing_under_a_volume_cap(desk):
    data = bars(100, (100, 104), (104, 99), (99, 108), 110, volume=1_000)
    sleeves = [desk([order(250, stop=102)], name="a"), desk([target(0.03)], [], [target(0)], name="b")]
    one, other = (stocks(data, each, volume_share=0.1) for each in (sleeves, sleeves[::-1]))
    assert trades(one) == other.fills.select("quantity", "price").rows()
    for name in "ab":
        assert one.summary["sleeves"][name] == other.summary["sleeves"][name]
    # The fill at 102 uses up its own bar's volume, so the next are at the opens of 99 and 110.
    assert one.summary["sleeves"]["a"]["total_return"] == near((100 * 8 + 100 * 11 + 50 * 0) / 500_000)


def test_a_stop_that_triggers_at_the_open_is_netted(desk):
    sleeves = [desk([order(100, stop_loss=95)], name="a"), desk([], [order(70)], name="b")]
    result = stocks(bars(100, 100, 90), sleeves, costs=[fxsim.Fee(per_unit=1)])
    assert (trades(result), result.summary["costs"]) == ([(100, 100), (-30, 90)], {"fee": near(130)})


def test_sleeves_that_fill_at_one_level_inside_a_bar_are_netted(desk):
    sleeves = [desk([order(100, stop=105)], name="a"), desk([order(-70, limit=105)], name="b")]
    assert trades(stocks(bars(100, (100, 110)), sleeves)) == [(30, 105)]


def test_the_order_of_sleeves_changes_nothing_under_margin(desk):
    data = {"A": bars(100, 100, 100, 110), "B": bars(100, 100, 100, 90)}
    buyer = desk([], [order(8_000)], [order(9_000)], name="buyer")
    seller = desk([order(8_000, i=1)], [order(-8_000, i=1)], name="seller")
    for sleeves in ([buyer, seller], [seller, buyer]):
        summary = stocks(data, sleeves, leverage=1).summary
        assert (summary["net_pnl"], summary["refusals"]) == (near(80_000), {"margin": 1})
