import numpy as np
import pandas as pd
import pytest
from support import bars, buy, closes, near, rows, script, stamps, stocks, trades, watch

import fxsim
from fxsim.backtesting.driving import drive
from fxsim.planning.plan import Plan


def week_of(pair, price, sleeves, instrument, **settings):
    """Hourly bars from Monday noon in New York to the next."""
    data = bars(*[price] * 169, start="2024-01-08 16:00Z", freq="h")
    return fxsim.backtest({pair: data}, sleeves, market="fx", instruments={pair: instrument}, **settings)


def test_a_week_of_swap_has_a_triple_wednesday():
    result = week_of("EURUSD", 1.10, script(buy(100_000)), {"swap_long": -0.0365, "swap_short": 0.01})
    assert result.flows["amount"].to_list() == [near(-11), near(-11), near(-33), near(-11), near(-11)]
    assert stamps(result.flows)[0] == "Mon 22:00"
    assert result.summary["carry"] == {"swap": near(-77)}
    assert (result.summary["gross_pnl"], result.summary["net_pnl"]) == (near(0), near(-77))


def test_a_next_day_pair_triples_on_thursday():
    result = week_of("USDCAD", 1.25, script(buy(-100_000)), {"swap_long_pips": 1, "swap_short_pips": -0.5})
    assert result.flows["amount"].to_list() == [near(-4), near(-4), near(-4), near(-12), near(-4)]


@pytest.mark.parametrize(("quantity", "rate"), [(100_000, -0.02 - 0.005), (-100_000, 0.02 - 0.005)])
def test_swap_from_interest_rates_less_a_markup(quantity, rate):
    rates = {"path": closes(start="2024-01-02", EUR=[3.0], USD=[5.0]), "unit": "percent"}
    result = week_of(
        "EURUSD",
        1.10,
        script(buy(quantity)),
        {"swap_rates": "rates", "swap_markup": 0.005},
        series={"rates": rates},
    )
    assert result.summary["carry"]["swap"] == near(110_000 * rate * 7 / 365)


def test_the_book_pays_swap_on_its_net_position():
    sleeves = [script(buy(100_000)), script(buy(-60_000))]
    result = week_of("EURUSD", 1.0, sleeves, {"swap_long": -0.0365, "swap_short": -0.0365})
    assert result.summary["carry"]["swap"] == near(-28)


def test_rates_need_a_unit_and_must_be_known_when_held():
    late = closes(start="2024-01-10", EUR=[3.0], USD=[5.0])
    with pytest.raises(fxsim.ConfigError, match="`unit`"):
        week_of("EURUSD", 1.1, script(), {"swap_rates": "rates"}, series={"rates": late})
    with pytest.raises(fxsim.DataError, match="EURUSD is held at 2024-01-08 22:00"):
        week_of(
            "EURUSD",
            1.1,
            script(0.5),
            {"swap_rates": "rates"},
            series={"rates": {"path": late, "unit": "percent"}},
        )


@pytest.mark.parametrize(("quantity", "events", "total"), [(2, 1, -10), (-2, 1, 10), (2, 8, -80)])
def test_funding_is_paid_at_the_times_of_its_rows(quantity, events, total):
    funding = rows(pd.date_range("2024-01-08 03:00Z", periods=events, freq="h"), rate=1e-4)
    result = fxsim.backtest(
        {"BTCUSD": bars(*[50_000] * 12, freq="h")},
        script(buy(quantity)),
        series={"funding": funding},
        instruments={"BTCUSD": {"funding": "funding"}},
    )
    assert result.summary["carry"] == {"funding": near(total)}
    assert stamps(result.flows)[0] == "Mon 03:00"


def test_funding_at_an_instant_comes_before_its_opens():
    funding = rows(["2024-01-08 01:00Z", "2024-01-08 02:00Z"], rate=[0.01, 0.001])
    result = fxsim.backtest(
        {"BTCUSD": bars(100, 100, 100, freq="h")},
        script(buy(1), buy(-1)),
        series={"funding": funding},
        instruments={"BTCUSD": {"funding": "funding"}},
    )
    assert result.summary["carry"] == {"funding": near(-0.1)}


def test_a_dates_funding_is_paid_by_whoever_held_on_that_day():
    result = fxsim.backtest(
        {"BTCUSD": bars(100, 100, 100, freq="D")},
        script(buy(1), buy(-1)),
        series={"funding": rows(["2024-01-08", "2024-01-09"], rate=[0.01, 0.001])},
        instruments={"BTCUSD": {"funding": "funding"}},
    )
    assert result.summary["carry"] == {"funding": near(-0.1)}
    assert stamps(result.flows) == ["Wed 00:00"]


def test_a_symbol_without_funding_rows_must_say_whether_it_takes_cash():
    def interest(spot, cash_rate=0.0365):
        return fxsim.backtest(
            {symbol: bars(100, 100, 100, freq="D") for symbol in ("COIN", "PERP")},
            script(buy(100)),
            market="crypto",
            cash=10_000,
            cash_rate=cash_rate,
            series={"funding": rows(["2024-01-08 08:00Z"], symbol="PERP", rate=0.0001)},
            instruments={"*": {"funding": "funding"}, "COIN": spot},
        ).summary["carry"]

    with pytest.raises(fxsim.ConfigError, match=r"no rows for COIN.* give it `funded`"):
        interest({})
    assert interest({}, cash_rate=0) == {}
    assert interest({"funded": True}).get("interest", 0) == pytest.approx(0, abs=1e-3)
    assert interest({"funded": False})["interest"] == pytest.approx(2, abs=1e-3)


def days(count, sleeve, **settings):
    return fxsim.backtest(
        {"A": bars(*[100] * (count + 1), freq="D")}, sleeve, market="crypto", cash=10_000, **settings
    )


def test_a_short_pays_its_borrow_fee_by_the_day():
    result = days(10, script(buy(-50)), instruments={"A": {"borrow_fee": 0.073}})
    assert result.summary["carry"] == {"borrow": near(-10)}
    assert days(10, script(buy(50)), instruments={"A": {"borrow_fee": 0.073}}).summary["carry"] == {}


def shorts(fees, quantities=(-50, -20), unit="percent"):
    def sell(bar):
        for i, quantity in enumerate(quantities):
            bar.order(i, quantity)

    data = {name: bars(*[100] * 11, freq="D") for name in "AB"}
    terms = {"series": {"fees": {"path": fees, "unit": unit}}, "instruments": {"*": {"borrow_fee": "fees"}}}
    return fxsim.backtest(data, script(sell), market="crypto", cash=10_000, **terms)


def test_a_series_of_borrow_fees_applies_by_symbol_from_when_each_row_is_known():
    times = ["2024-01-01 01:00Z", "2024-01-01 01:00Z", "2024-01-12 12:00Z"]
    result = shorts(rows(times, symbol=list("ABA"), fee=[7.3, 73.0, 146.0]))
    paid = dict(result.flows.select("symbol", "amount").group_by("symbol").sum().rows())
    assert paid == {"A": near(-3.5 * 1 - 6.5 * 20), "B": near(-10 * 4)}
    assert not any("no borrow fee" in note for note in result.summary["assumptions"])


def test_a_series_of_borrow_fees_without_symbols_is_for_all():
    result = shorts(rows(["2024-01-01 01:00Z", "2024-01-14 00:00Z"], fee=[7.3, 0.0]))
    assert result.summary["carry"] == {"borrow": near(-5 * 1.4)}


def test_only_a_short_needs_a_row_of_borrow_fees():
    fees = rows(["2024-01-01 01:00Z"], symbol=["A"], fee=[7.3])
    assert shorts(fees, (-50, 20)).summary["carry"] == {"borrow": near(-10)}
    with pytest.raises(fxsim.DataError, match="B is held short at 2024-01-10"):
        shorts(fees)
    with pytest.raises(fxsim.DataError, match="A is held short at 2024-01-10"):
        shorts(rows(["2024-01-15 01:00Z"], fee=[7.3]))


@pytest.mark.parametrize(
    ("columns", "unit", "message"),
    [
        ({"fee": [-1.0]}, "percent", "not the rebate"),
        ({"fee": [7.3]}, None, "its `unit`"),
        ({"fee": [7.3]}, "fraction", "over 50% a year"),
        ({"symbol": ["C"], "fee": [7.3]}, "percent", "has no rows for A"),
    ],
)
def test_a_doubtful_series_of_borrow_fees_is_refused(columns, unit, message):
    with pytest.raises(fxsim.FxsimError, match=message):
        shorts(rows(["2024-01-01 01:00Z"], **columns), unit=unit)


def test_cash_earns_interest_and_debt_pays_more():
    rates = {"cash_rate": 0.0365, "debit_spread": 0.0365}
    assert days(10, script(buy(40)), **rates).summary["carry"] == {"interest": near(6_000 * (1.0001**10 - 1))}
    assert days(10, script(buy(150)), **rates).summary["carry"] == {
        "interest": near(-5_000 * (1.0002**10 - 1))
    }


def test_a_position_on_margin_leaves_cash_earning():
    result = days(10, script(buy(90)), cash_rate=0.0365, instruments={"A": {"funded": False}})
    assert result.summary["carry"] == {"interest": near(10_000 * (1.0001**10 - 1))}


def test_a_rate_on_cash_applies_from_when_it_is_known():
    bills = {"path": rows(["2024-01-01 01:00Z", "2024-01-11 12:00Z"], rate=[0.0, 7.3]), "unit": "percent"}
    result = days(4, script(), cash_rate="bills", series={"bills": bills})
    assert result.summary["final_equity"] == near(10_000 * 1.0001 * 1.0002)


ACTIONS = {
    "series": {
        "splits": rows(["2024-01-10"], symbol=["A"], value=[4.0]),
        "dividends": rows(["2024-01-12"], symbol=["B"], value=[1.0]),
    },
    "instruments": {"*": {"splits": "splits", "dividends": "dividends"}},
}


def test_a_split_and_a_dividend_leave_equity_alone():
    data = {"A": bars(80, 80, 20, 20, 20), "B": bars(100, 100, 100, 100, 99)}
    result = stocks(data, fxsim.BuyHold(rebalance="bar"), cash=4_800, end="2024-01-11", **ACTIONS)
    assert trades(result) == [(30, 80), (24, 100)]
    result = stocks(data, fxsim.BuyHold(), cash=4_800, **ACTIONS)
    assert result.summary["positions"] == {"A": 120, "B": 24}
    assert result.equity["equity"].to_list() == [near(4_800)] * 5
    assert result.summary["carry"] == {"dividends": 24}


def test_a_stop_and_a_limit_follow_a_split():
    def enter(bar):
        bar.order(0, 30)
        bar.protect(0, stop_loss=72)
        bar.order(0, 10, limit=60)

    data = {"A": bars(80, 80, 20, (19, 19, 17, 17), (16, 16, 14, 14)), "B": bars(*[9] * 5)}
    assert trades(stocks(data, script(enter), **ACTIONS)) == [(30, 80), (-120, 18), (40, 15)]


def test_features_are_restated_at_a_split():
    features = {
        "mean": fxsim.sma(3),
        "return": fxsim.returns(),
        "risk": fxsim.volatility(2),
        "high": fxsim.highest(3),
        "median": fxsim.median("3d"),
        "atr": fxsim.atr(2),
        "ema": fxsim.ema(2, of=fxsim.sma(2)),
        "volume": fxsim.sma(3, of="volume"),
        "weekly": fxsim.latest(of="high").on("1w"),
        "past": fxsim.trailing(3),
    }
    adjusted = bars(20, 21, 19, 22, 20, 23, volume=400)
    raw = adjusted.copy()
    raw.iloc[:2] *= [4, 4, 4, 4, 0.25]
    other = bars(*[9] * 6, volume=1)
    seen, expected = (
        watch({"A": raw, "B": other}, features, **ACTIONS),
        watch({"A": adjusted, "B": other}, features),
    )
    for name in features:
        assert seen[name][2:, 0] == pytest.approx(expected[name][2:, 0], nan_ok=True), name


def test_a_feature_that_cannot_be_restated_stops_the_run():
    class Previous(fxsim.Feature):
        def arrays(self, n):
            return {"last": np.zeros(n)}

        def update(self, bar, i):
            previous, self.last[i] = self.last[i], bar.value[i]
            return previous

    with pytest.raises(fxsim.ConfigError, match="Give it `rescale`"):
        watch({"A": bars(80, 80, 20), "B": bars(1, 1, 1)}, {"previous": Previous()}, **ACTIONS)


def test_adjusted_prices_credit_nothing():
    data = {"A": bars(20, 20, 20, 20, 20), "B": bars(99, 99, 99, 99, 99)}
    summary = stocks(data, fxsim.BuyHold(), adjusted=True, cash=4_800, **ACTIONS).summary
    assert (summary["final_equity"], summary["carry"]) == (near(4_800), {})
    assert any("prices are adjusted" in note for note in summary["assumptions"])


def test_returns_follow_an_adjusted_close():
    data = bars(100, 100, (100, 110)).assign(**{"Adj Close": [50, 50, 66]})
    assert stocks(data, script(1.0)).summary["total_return"] == near(0.32)


def test_a_delisting_pays_out_and_refuses_later_orders():
    data = closes(A=[50, 50, np.nan, np.nan, np.nan], B=[1] * 5)
    result = stocks(
        data,
        script(buy(10), None, None, buy(5)),
        cash=1_000,
        series={"gone": rows(["2024-01-10"], symbol=["A"], value=[20.0])},
        instruments={"A": {"delisting": "gone"}},
    )
    assert result.summary["final_equity"] == 700
    assert result.summary["positions"] == result.summary["stale"] == {}
    assert result.refusals["reason"].to_list() == ["delisted"]


@pytest.mark.parametrize("batch_rows", [1, 100])
def test_a_split_that_the_prices_do_not_show_is_refused(batch_rows):
    terms = {
        "series": {"splits": rows(["2024-01-11"], value=[2.0])},
        "instruments": {"A": {"splits": "splits"}},
    }
    plan = Plan(fxsim.configure({"A": bars(50, 50, 50, 51, 51)}, "buy_hold", market="us_equity", **terms))
    with pytest.raises(fxsim.DataError, match=r"A has a split of 2 at 2024-01-11.* from 50 to 51"):
        drive(plan, plan.simulation(), rows=batch_rows)


def test_a_delisting_just_after_the_last_bar_is_named():
    terms = {
        "series": {"gone": rows(["2024-01-12"], value=[0.0])},
        "instruments": {"A": {"delisting": "gone"}},
    }
    notes = stocks(bars(100, 100, 100), "buy_hold", **terms).summary["assumptions"]
    assert any(note.startswith("A is delisted at 2024-01-12") for note in notes)


def test_cash_earns_the_rate_of_an_account_currency_that_was_inferred():
    rates = {"path": rows(["2024-01-01"], USD=[5.0], JPY=[0.365]), "unit": "percent"}
    settings = {"market": "fx", "cash": 1e6, "cash_rate": "rates", "series": {"rates": rates}}
    summary = fxsim.backtest(closes(EURJPY=[160, 160]), script(), **settings).summary
    assert (summary["currency"], summary["carry"]["interest"]) == ("JPY", near(10, 0.001))


def test_a_dividend_as_large_as_the_price_is_refused():
    in_pence = {
        "series": {"paid": rows(["2024-01-10"], amount=[25.0])},
        "instruments": {"A": {"dividends": "paid"}},
    }
    with pytest.raises(fxsim.DataError, match=r"dividend of A at .* no less than its price, 10\."):
        stocks(bars(10, 10, 10), script(1.0), **in_pence)
    assert stocks(bars(10, 10, 10), script(), **in_pence).summary["net_pnl"] == 0
