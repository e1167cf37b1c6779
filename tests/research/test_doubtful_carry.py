"""A PASS may not rest on swaps, funding or dividends that nobody would have been paid."""

import numpy as np
import pandas as pd
import pytest
from rigs.research import QUICK, STATED, Hold, stocks, trending, verdict, walk

import fxsim


def test_swaps_that_pay_both_sides_are_no_edge():
    def pair(prices, sleeve, long, short):
        swaps = {"*": {"swap_long": long, "swap_short": short}}
        return fxsim.configure({"EURUSD": prices}, sleeve, instruments=swaps, **STATED)

    calm = walk(1, step=0.001)
    assert verdict(pair(calm, Hold(), 0.05, 0.05), baseline="cash") == ("UNTESTED", ["swap"])
    assert verdict(pair(calm, Hold(), 0.05, -0.05), baseline="cash") == ("PASS", [])
    assert verdict(pair(trending(3, 1200), fxsim.SmaCross(2, 8), 0.01, 0.0)) == ("PASS", [])


def test_dividends_that_may_be_counted_twice_need_adjusted():
    prices = walk(1, step=0.002)
    paid = {
        "series": {"d": pd.Series(0.8, prices.index[10::21], name="dividend")},
        "instruments": {"A": {"dividends": "d"}},
    }
    found = [
        verdict(stocks(prices, Hold(), **STATED, **paid, **keys), baseline="cash")
        for keys in ({}, {"adjusted": True}, {"adjusted": False})
    ]
    assert found == [("UNTESTED", ["adjusted"]), ("REJECT", []), ("UNTESTED", ["dividends"])]


@pytest.mark.parametrize(("days_late", "expected"), [(0, ("PASS", [])), (2, ("UNTESTED", ["dividends"]))])
def test_dividends_count_only_on_the_dates_when_prices_fall_by_them(days_late, expected):
    prices = walk(1, step=0.002, drift=0.01 / 21)[["close"]]
    is_ex_date = np.arange(len(prices)) % 21 == 10
    prices["close"] *= np.where(is_ex_date, 0.99, 1).cumprod()
    amounts = (0.01 * prices["close"].shift().where(is_ex_date)).shift(days_late).dropna()
    paid = {"series": {"d": amounts.rename("dividend")}, "instruments": {"A": {"dividends": "d"}}}
    assert verdict(stocks(prices, Hold(), adjusted=False, **STATED, **paid), baseline="cash") == expected


def test_a_drift_that_outweighs_small_dividends_casts_no_doubt_on_them():
    prices = walk(1, step=0.002, drift=0.002)[["close"]]
    amounts = 0.0001 * prices["close"].iloc[10::21]
    paid = {"series": {"d": amounts.rename("dividend")}, "instruments": {"A": {"dividends": "d"}}}
    assert verdict(stocks(prices, Hold(), adjusted=False, **STATED, **paid), baseline="cash") == ("PASS", [])


def test_a_swap_in_percent_or_in_points_is_no_edge():
    def pair(prices, sleeve, **swap):
        return fxsim.configure({"EURUSD": prices / 100}, sleeve, instruments={"*": swap}, **STATED)

    calm, doubted = walk(1, step=0.001), ("UNTESTED", ["swap"])
    assert verdict(pair(calm, Hold(), swap_long=0.3, swap_short=-0.8), baseline="cash") == doubted
    # At a price near 1, a pip a night is 3.65% a year.
    assert verdict(pair(calm, Hold(), swap_long_pips=4, swap_short_pips=-9), baseline="cash") == doubted
    assert verdict(pair(calm, Hold(), swap_long_pips=2, swap_short_pips=-9), baseline="cash") == ("PASS", [])


def test_funding_that_may_be_in_percent_needs_its_unit():
    prices = walk(1, step=0.005)
    rates = pd.Series(-0.002, prices.index.tz_localize("UTC") + pd.Timedelta(hours=16))

    def paid(**keys):
        series = {"rate": {"path": rates, **keys}}
        config = stocks(prices, Hold(), series=series, instruments={"A": {"funding": "rate"}}, **STATED)
        return verdict(config, baseline="cash")

    assert paid() == ("UNTESTED", ["unit"])
    assert paid(unit="percent") == ("REJECT", [])
    assert paid(unit="fraction") == ("PASS", [])


def test_funding_that_is_filled_forward_is_no_edge():
    hours = pd.date_range("2021-01-01", periods=24 * 100, freq="h", tz="UTC")
    random = np.random.default_rng(1)
    closes = pd.DataFrame({"close": 100 * np.cumprod(1 + random.normal(0, 0.002, len(hours)))}, hours)
    rates = pd.Series(random.normal(-0.0005, 0.0001, len(hours)), hours)

    def paid(rates):
        series = {"rate": {"path": rates, "unit": "fraction"}}
        keys = {"series": series, "instruments": {"*": {"funding": "rate"}}, "stamp": "open", **STATED}
        return verdict(fxsim.configure({"BTCUSD": closes}, Hold(), **keys), baseline="cash")

    assert paid(rates[::8]) == ("REJECT", [])
    assert paid(rates[::8].reindex(hours).ffill()) == ("UNTESTED", ["funding"])
    assert paid(rates.where(hours.day < 5, -0.0005)) == ("PASS", [])  # hourly, and mostly at rest
    assert paid(rates[::72].reindex(hours).ffill()) == ("PASS", [])  # hourly, and set every three days


@pytest.mark.parametrize(
    ("amount", "step", "expected"), [(0.5, 0.005, ("UNTESTED", ["dividends"])), (0.02, 0.0001, ("PASS", []))]
)
def test_a_dividend_in_every_bar_is_a_money_funds_or_was_filled_forward(amount, step, expected):
    prices = walk(1, step=step)
    series = {"d": pd.Series(amount, prices.index, name="dividend")}
    paid = {"series": series, "instruments": {"A": {"dividends": "d"}}}
    assert verdict(stocks(prices, Hold(), adjusted=False, **STATED, **paid), baseline="cash") == expected


def test_a_fund_that_pays_in_nearly_every_bar_may_keep_its_price():
    prices = walk(1, step=0.0001)
    series = {"d": pd.Series(0.02, prices.index, name="dividend").drop(prices.index[::20])}
    paid = {"series": series, "instruments": {"A": {"dividends": "d"}}}
    assert verdict(stocks(prices, Hold(), adjusted=False, **STATED, **paid), baseline="cash") == ("PASS", [])


def test_a_fund_that_earns_only_interest_does_not_pass_by_a_free_swap_or_hedge():
    fund, free = walk(1, drift=0.05 / 252, step=0.0005), {"swap_long": 0, "swap_short": 0}

    def at_home(**keys):
        return stocks(fund, Hold(), costs=[], cash_rate=0.05, instruments={"*": free | keys})

    assert verdict(at_home(), baseline="cash") == ("UNTESTED", ["funded"])
    assert verdict(at_home(funded=True), baseline="cash") == ("REJECT", [])
    data = [
        {"path": fund, "symbol": "A", "currency": "EUR"},
        {"path": walk(2) / 100, "symbol": "EURUSD", "tradable": False},
    ]
    abroad = stocks(data, Hold(), instruments={"A": {"hedged": True}}, **STATED)
    assert verdict(abroad, baseline="cash") == ("UNTESTED", ["swap"])


@pytest.mark.parametrize(
    ("fee", "expected"), [(None, ("UNTESTED", ["borrow_fee"])), (0.02, ("REJECT", [])), (0, ("PASS", []))]
)
def test_shorting_both_geared_funds_needs_their_borrow_fee(fee, expected):
    moves, slips = (
        walk(seed, step=step)["close"].pct_change().fillna(0) for seed, step in ((1, 0.01), (2, 1e-4))
    )
    funds = pd.DataFrame(
        {
            name: 100 * (1 + gear * moves + slips - 0.01 / 252).cumprod()
            for name, gear in (("A", 3), ("B", -3))
        }
    )
    both = fxsim.BuyHold(weights={"A": -0.4, "B": -0.4}, rebalance="day")
    instruments = {} if fee is None else {"*": {"borrow_fee": fee}}
    config = fxsim.configure(
        funds, both, market="us_equity", fill="same_close", instruments=instruments, **STATED
    )
    assert verdict(config, baseline="cash") == expected


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (slice(None), ("REJECT", [])),
        (slice(200), ("UNTESTED", ["funding"])),
        (slice(400, None), ("UNTESTED", ["funding"])),
    ],
)
def test_funding_that_covers_a_part_of_the_test_is_no_edge(rows, expected):
    """Long the perpetual and short the coin, which earns interest on the sale and pays as much in funding."""
    days = pd.date_range("2021-01-01", periods=600, name="date")
    coin = walk(1, step=0.001)["close"].set_axis(days)
    prices = pd.DataFrame({"SPOT": coin, "PERP": coin * np.random.default_rng(2).normal(1, 1e-5, 600)})
    funding = pd.DataFrame({"symbol": "PERP", "rate": 0.05 / 365}, days.tz_localize("UTC"))[rows]
    config = fxsim.configure(
        prices,
        fxsim.BuyHold(weights={"SPOT": -0.5, "PERP": 0.5}),
        market="crypto",
        stamp="open",
        series={"funding": {"path": funding, "unit": "fraction", "stamp": "close"}},
        instruments={"PERP": {"funding": "funding"}, "SPOT": {"borrow_fee": 0.001, "funded": True}},
        costs=[],
        cash_rate=0.05,
    )
    assert verdict(config, baseline="cash") == expected


def test_a_cash_rate_that_ends_before_rates_rose_is_no_edge():
    bills = walk(1, drift=0.05 / 252, step=0.0002)
    rates = pd.Series(0.002, bills.index - pd.Timedelta("7D"), name="rate")

    def judged(rows):
        series = {"rates": {"path": rows, "unit": "fraction", "stamp": "close"}}
        return verdict(stocks(bills, Hold(), costs=[], cash_rate="rates", series=series), baseline="cash")

    assert judged(rates[:100]) == ("UNTESTED", ["cash_rate"])
    assert judged(rates) == ("PASS", [])


def test_one_currencys_rate_may_not_end_alone():
    prices = walk(1, drift=0.0, step=0.001)
    rates = pd.DataFrame({"EUR": 0.08, "USD": 0.0}, prices.index - pd.Timedelta("7D"))

    def judged(rows):
        series = {"rates": {"path": rows, "unit": "fraction", "stamp": "close"}}
        swaps = {"EURUSD": {"swap_rates": "rates"}}
        config = stocks({"EURUSD": prices}, Hold(), market="fx", series=series, instruments=swaps, **STATED)
        return verdict(config, baseline="cash")

    assert judged(rates.assign(EUR=rates["EUR"][:100])) == ("UNTESTED", ["swap_rates"])
    assert judged(rates.assign(JPY=rates["EUR"][:100])) == ("PASS", [])


def test_sound_dividends_do_not_hide_another_stocks_false_ones():
    data = {name: walk(seed, step=0.002) for seed, name in enumerate("AB")}
    is_ex_date = np.arange(600) % 10 == 5
    data["A"] = data["A"].mul(np.cumprod(np.where(is_ex_date, 0.98, 1.0)), axis=0)
    paid = {"A": 0.02 * data["A"]["close"].shift(), "B": 0.01 * data["B"]["close"].shift()}
    series = {"paid": {"path": pd.DataFrame(paid)[is_ex_date]}}
    config = stocks(
        data, Hold(0.5), adjusted=False, series=series, instruments={"*": {"dividends": "paid"}}, **STATED
    )
    found = fxsim.validate(config, baseline="cash", **QUICK)
    assert found.unstated["dividends"].startswith("The prices of B do not fall")


@pytest.mark.parametrize(
    ("funded", "expected"), [(None, ("UNTESTED", ["funded"])), (False, ("REJECT", [])), (True, ("PASS", []))]
)
def test_a_future_that_is_taken_for_a_stock_does_not_pass_by_the_interest_on_a_short_sale(funded, expected):
    instruments = {"A": {"funded": funded, "borrow_fee": 0}}
    config = stocks(walk(3, step=0.0005), Hold(-1.0), costs=[], cash_rate=0.04, instruments=instruments)
    assert verdict(config, baseline="cash") == expected


def test_a_cash_rate_in_percent_is_no_edge():
    instruments = {"A": {"funded": True, "borrow_fee": 0}}
    config = stocks(walk(3, step=0.003), Hold(-1.0), costs=[], cash_rate=0.25, instruments=instruments)
    assert verdict(config, baseline="cash") == ("UNTESTED", ["cash_rate"])


def test_a_lone_swap_that_may_lack_its_minus_sign_needs_the_other_side():
    def held(**swap):
        config = stocks(walk(3, step=0.001), Hold(), instruments={"A": swap}, **STATED)
        return verdict(config, baseline="cash")

    assert held(swap_long=0.075) == ("UNTESTED", ["swap"])
    assert held(swap_long=0.075, swap_short=-0.1) == ("PASS", [])


def test_a_stocks_true_trend_needs_no_word_on_funding():
    config = stocks(trending(3), fxsim.SmaCross(2, 8), costs=[], cash_rate=0.04)
    assert verdict(config) == ("PASS", [])


def test_a_currency_without_a_pairs_name_needs_its_swap():
    """The lira falls by as much as it pays."""
    lira = walk(1, drift=0.2 / 252, step=0.003)[["close"]]
    config = fxsim.configure(lira, Hold(), market="fx", **STATED)
    assert verdict(config, baseline="cash") == ("UNTESTED", ["swap"])


def test_dividends_in_pounds_beside_prices_in_pence_are_no_edge_for_a_short():
    prices = walk(1, step=0.002)
    is_ex_date = np.arange(len(prices)) % 20 == 10
    prices = prices.mul(np.cumprod(np.where(is_ex_date, 0.98, 1.0)), axis=0)
    series = {"d": (prices["close"][is_ex_date] * 0.0002).rename("dividend")}
    keys = {"series": series, "instruments": {"A": {"dividends": "d", "borrow_fee": 0}}, "adjusted": False}
    assert verdict(stocks(prices, Hold(-1.0), **keys, **STATED), baseline="cash") == (
        "UNTESTED",
        ["dividends"],
    )
