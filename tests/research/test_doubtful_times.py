"""Two prices that move together are no edge, though one is read as earlier than it was."""

import numpy as np
import pandas as pd
import pytest
from rigs.research import NO_SWAP, QUICK, STATED, Hold, stocks, trending, walk

import fxsim
from fxsim.reporting.verdicts import reasons


def verdict(config):
    found = fxsim.validate(config, baseline="cash", **QUICK)
    return found.verdict, list(found.unstated)


def hourly(days):
    times = pd.date_range("2021-01-01", periods=24 * days, freq="h", tz="UTC", name="time")
    return pd.Series(100 * np.cumprod(1 + np.random.default_rng(0).normal(0, 0.002, len(times))), times)


def daily(prices, opens, closes, freq="B"):
    """Bars from one hour in UTC to another."""
    dates = pd.date_range(prices.index[48], prices.index[-72].normalize(), freq=freq, name="date")
    hours = {"open": opens, "close": closes}
    parts = {name: prices[dates + pd.Timedelta(hours=hour)].to_numpy() for name, hour in hours.items()}
    return pd.DataFrame(parts, dates.tz_localize(None))


def on_clock(prices, zone):
    return prices.tz_convert(zone).tz_localize(None).to_frame("close")


def one_table(**frames):
    return pd.concat([frame.assign(symbol=symbol) for symbol, frame in frames.items()])


def b_follows_a():
    return fxsim.Weights(lambda closes: np.sign(closes.A.diff()).to_frame("B") / 4, blank="zero")


class Follow(fxsim.Sleeve):
    signal: fxsim.Feature

    def features(self):
        return {"lead": self.signal}

    def on_bar(self, bar):
        bar.target[:] = np.nan_to_num(np.sign(bar.lead)) / 4


@pytest.mark.parametrize("given", ["series", "table"])
@pytest.mark.parametrize(
    ("zone", "expected"), [(None, ("UNTESTED", ["timezone"])), ("Etc/GMT-2", ("REJECT", []))]
)
def test_prices_on_a_local_clock_need_its_zone_beside_times_that_have_one(given, zone, expected):
    prices = hourly(45)
    moves = np.sign(prices.diff()).dropna().rename("value") / 4
    keys = {"timezone": zone, "stamp": "close", "market": "crypto", **STATED}
    if given == "series":
        sleeve, keys["series"] = Follow(signal=fxsim.series("x")), {"x": {"path": moves, "stamp": "close"}}
    else:
        sleeve = fxsim.Weights(moves, stamp="close")
    assert verdict(fxsim.configure(on_clock(prices, "Etc/GMT-2"), sleeve, **keys)) == expected


def test_one_table_on_two_clocks_is_no_edge():
    prices = hourly(45)
    table = one_table(A=on_clock(prices, "UTC"), B=on_clock(prices, "Etc/GMT-2"))
    assert verdict(fxsim.configure(table, b_follows_a(), stamp="open", **STATED)) == (
        "UNTESTED",
        ["timezone"],
    )


def test_one_table_whose_days_overlap_needs_its_markets():
    prices = hourly(700)
    table = one_table(A=daily(prices, 0, 24), B=daily(prices, -10, 12))
    assert verdict(fxsim.configure(table, b_follows_a(), **STATED)) == ("UNTESTED", ["market"])


@pytest.mark.parametrize(("early", "expected"), [(1, ("UNTESTED", ["market", "fill"])), (0, ("REJECT", []))])
def test_dates_that_are_a_day_early_are_no_edge(early, expected):
    prices = hourly(400)
    data = [
        {"path": daily(prices, 8, 16).shift(-early, "D"), "symbol": "A", "market": "XETR"},
        {"path": daily(prices, 14, 20), "symbol": "B", "market": "us_equity"},
    ]
    assert verdict(fxsim.configure(data, b_follows_a(), fill="same_close", **STATED)) == expected


def test_an_exchange_that_trades_on_sundays_may_pass():
    data = {"A": trending(3, 1200).shift(-1, "D"), "B": trending(4, 1200).shift(-1, "D")}
    assert verdict(stocks(data, fxsim.SmaCross(2, 8), market="XSAU", **STATED)) == ("PASS", [])


@pytest.mark.parametrize(("stamp", "expected"), [(None, ("UNTESTED", ["stamp"])), ("close", ("REJECT", []))])
def test_a_coins_days_that_are_stamped_at_their_close_need_their_stamp(stamp, expected):
    bars, keys = daily(hourly(200), 0, 24, "D"), {"market": "crypto", "timezone": "UTC"}
    data = [
        {"path": bars, "symbol": "A", "stamp": "open", **keys},
        {"path": bars.shift(1, "D"), "symbol": "B", "stamp": stamp, **keys},
    ]
    assert verdict(fxsim.configure(data, b_follows_a(), **STATED)) == expected


@pytest.mark.parametrize("fill", ["bfill", "interpolate"])
def test_a_price_that_is_only_a_signal_may_not_be_filled_from_later_ones(fill):
    bars = daily(hourly(700), 14, 20)
    weekly = getattr(bars[["close"]][bars.index.day_of_week == 4].reindex(bars.index), fill)().dropna()
    data = [{"path": weekly, "symbol": "A", "tradable": False}, {"path": bars, "symbol": "B"}]
    lead = fxsim.close_of("A") - fxsim.latest()
    config = fxsim.configure(data, Follow(signal=lead), market="us_equity", **STATED)
    assert verdict(config) == ("UNTESTED", ["volume"])


@pytest.mark.parametrize(
    ("funded", "expected"), [(None, ("UNTESTED", ["funded"])), (True, ("REJECT", [])), (False, ("PASS", []))]
)
def test_a_multiplier_does_not_let_a_fund_earn_interest_twice(funded, expected):
    fund = walk(1, drift=0.05 / 252, step=0.0005)
    instruments = {"A": {"multiplier": 0.01, "funded": funded}}
    assert verdict(stocks(fund, Hold(), costs=[], cash_rate=0.05, instruments=instruments)) == expected


def cut(prices, hours, first=0):
    """Bars of so many hours, stamped at their open."""
    opens = prices[first::hours]
    return pd.DataFrame({"open": opens, "close": opens.shift(-1)}).dropna()


def test_bars_that_get_longer_later_in_a_file_are_no_edge():
    prices = hourly(120)
    table = one_table(A=pd.concat([cut(prices[:1201], 1), cut(prices, 4, 1200)]), B=cut(prices, 1))
    assert verdict(fxsim.configure(table, b_follows_a(), stamp="open", **STATED)) == ("UNTESTED", ["bar"])


@pytest.mark.parametrize(("bar", "expected"), [(None, ("UNTESTED", ["bar"])), ("1h", ("PASS", []))])
def test_a_true_lead_in_bars_with_many_missing_passes_once_their_length_is_stated(bar, expected):
    bars = cut(hourly(60), 1)
    table = one_table(A=bars.sample(frac=0.6, random_state=0), B=bars.shift(1, "h"))
    assert verdict(fxsim.configure(table, b_follows_a(), stamp="open", bar=bar, **STATED)) == expected


def test_closes_at_two_markets_midnights_are_not_taken_for_ticks():
    prices = hourly(700)
    coin = daily(prices, 0, 24, "D").close.tz_localize("UTC")
    stock = daily(prices, 14, 20).close.tz_localize("America/New_York").tz_convert("UTC")
    table = pd.concat({"A": coin, "B": stock}, axis=1, sort=True)
    assert verdict(fxsim.configure(table, b_follows_a(), **STATED)) == ("UNTESTED", ["bar"])


def test_one_table_that_is_stamped_in_two_ways_is_no_edge():
    bars = cut(hourly(45), 1)
    table = one_table(A=bars, B=bars.shift(1, "h"))
    assert verdict(fxsim.configure(table, b_follows_a(), **STATED)) == ("UNTESTED", ["stamp"])


@pytest.mark.parametrize("kind", ["fixing", "extended hours"])
@pytest.mark.parametrize(
    ("fill", "expected"), [("same_close", ("UNTESTED", ["fill"])), ("next_open", ("REJECT", []))]
)
def test_a_close_that_is_known_after_its_price_has_gone_is_no_edge(kind, fill, expected):
    prices = hourly(300)
    if kind == "fixing":
        market = {"zone": "UTC", "open": "09:00", "priced": "13:00", "close": "16:00"}
        late = {"path": daily(prices, 13, 13)[["close"]], "market": market}
    else:  # the bar from midnight to 04:00 UTC has its last trade at 01:00
        bars = (
            pd.DataFrame({"open": prices, "close": prices.shift(-1)}).dropna().between_time("12:00", "00:00")
        )
        bars = bars[(bars.index - pd.Timedelta(hours=1)).day_of_week < 5]
        late = {"path": bars, "market": "us_equity", "stamp": "open", "resample": "4h"}
    live = {"path": prices.to_frame("close"), "market": "crypto", "stamp": "close", "tradable": False}
    sleeve = Follow(signal=fxsim.close_of("A") - fxsim.latest())
    data = [live | {"symbol": "A"}, late | {"symbol": "B"}]
    assert verdict(fxsim.configure(data, sleeve, fill=fill, **STATED)) == expected


@pytest.mark.parametrize(
    ("market", "expected"),
    [("fx", ("UNTESTED", ["market"])), ({"zone": "UTC", "open": "00:00", "close": "24:00"}, ("REJECT", []))],
)
def test_a_currencys_days_that_are_cut_at_utcs_midnight_need_their_market(market, expected):
    prices = hourly(3000)
    days = daily(prices, 0, 24, "D")
    data = [
        {"path": days[days.index.day_of_week != 5], "symbol": "A", "market": market, "tradable": False},
        {"path": daily(prices, -3, 21), "symbol": "B", "market": "fx"},
    ]
    lead = Follow(signal=fxsim.close_of("A") - fxsim.latest())
    config = fxsim.configure(data, lead, instruments={"B": NO_SWAP}, **STATED)
    assert verdict(config) == expected


class FollowsTheAfternoon(fxsim.Sleeve):
    def on_bar(self, bar):
        if bar.fresh[0]:
            bar.target[1] = np.sign(bar.close[0] - bar.open[0]) / 4


NOON = {"zone": "UTC", "open": "09:00", "priced": "16:00", "close": "22:00"}


@pytest.mark.parametrize(
    ("market", "expected"),
    [("fx", ("UNTESTED", ["market"])), ("CMES", ("UNTESTED", ["market"])), (NOON, ("REJECT", []))],
)
def test_a_noon_price_is_not_traded_on_the_afternoons_news(market, expected):
    prices = hourly(900)
    data = [
        {"path": daily(prices, 16, 20), "symbol": "A", "market": "us_equity"},
        {"path": daily(prices, 16, 16)[["close"]], "symbol": "B", "market": market},
    ]
    config = fxsim.configure(data, FollowsTheAfternoon(), instruments={"B": NO_SWAP}, **STATED)
    assert verdict(config) == expected


@pytest.mark.parametrize(
    ("keys", "shut", "expected"),
    [({}, [], [2.0, 3.0]), ({"timezone": "America/New_York"}, [], [1.0, 2.0]), ({}, [2], [1.0, 2.0])],
    ids=["the bars' own", "another zone", "other days"],
)
def test_another_markets_day_is_not_known_at_tokyos_close(keys, shut, expected):
    days = pd.bdate_range("2024-06-03", periods=10, name="date")
    prices = pd.DataFrame({"close": 100.0}, days.delete(shut))
    series = {"us": {"path": pd.Series(np.arange(-6.0, 4.0), days), "stamp": "open", **keys}}
    found = fxsim.features(prices, {"us": fxsim.series("us")}, market="XTKS", series=series)
    assert found["us"].to_list()[-2:] == expected


@pytest.mark.parametrize(("stamp", "expected"), [(None, ("UNTESTED", ["stamp"])), ("open", ("REJECT", []))])
def test_weeks_that_begin_on_friday_need_their_stamp(stamp, expected):
    days = walk(1, 1500, start="2016-01-01")
    weeks = days.resample("7D").agg({"open": "first", "close": "last"})
    data = [{"path": weeks, "symbol": "A", "stamp": stamp, "tradable": False}, {"path": days, "symbol": "B"}]
    sleeve = Follow(signal=fxsim.returns(5, of=fxsim.close_of("A")))
    assert verdict(stocks(data, sleeve, instruments={"*": {"borrow_fee": 0}}, **STATED)) == expected


@pytest.mark.parametrize(
    ("hours", "expected"), [(None, ("UNTESTED", ["hours"])), ("extended", ("REJECT", []))]
)
def test_a_last_bar_that_may_run_past_the_close_needs_its_hours(hours, expected):
    coin = hourly(200).tz_convert("America/New_York")
    starts = coin.index[(coin.index.day_of_week < 5) & np.isin(coin.index.hour, [9, 11, 13, 15])][:-4]
    stock = pd.DataFrame({"close": coin[starts + pd.Timedelta("2h")].to_numpy()}, starts)
    bars = pd.DataFrame({"open": coin, "close": coin.shift(-1)}).dropna().tz_convert("UTC")
    data = [
        {"path": stock, "symbol": "A", "market": "us_equity", "hours": hours, "tradable": False},
        {"path": bars, "symbol": "B", "market": "crypto"},
    ]
    sleeve = Follow(signal=(fxsim.close_of("A") - "close") * (fxsim.clock("America/New_York") == 16 * 60))
    config = fxsim.configure(data, sleeve, stamp="open", instruments={"*": {"borrow_fee": 0}}, **STATED)
    assert verdict(config) == expected


@pytest.mark.parametrize(("zone", "fixed"), [("EST", "UTC-5"), ("gmt", "UTC")])
def test_a_zone_that_may_mean_local_time_is_refused(zone, fixed):
    with pytest.raises(fxsim.ConfigError, match=f"daylight saving, or '{fixed}' if"):
        fxsim.configure(on_clock(hourly(2), "UTC"), Hold(), timezone=zone)


def test_one_price_at_two_markets_closes_is_no_diversification():
    prices = hourly(1500)
    prices *= 1.000025 ** np.arange(len(prices))

    def market(symbol, close):
        hours = {"zone": "UTC", "open": f"{close - 1:02}:00", "close": f"{close:02}:00"}
        return {"path": daily(prices, close - 1, close), "symbol": symbol, "market": hours}

    sleeves = [fxsim.BuyHold(symbols=[symbol], name=symbol) for symbol in "AB"]
    config = fxsim.configure([market("A", 21), market("B", 9)], sleeves, **STATED)
    found = fxsim.validate(config, baseline={"without": "B"}, **QUICK)
    assert (found.verdict, found.failed) == ("REJECT", ["ten_day_uplift"])
    days = found.days.to_pandas()[["book_return", "baseline_return"]]
    ours, theirs = days.mean() / days.rolling(10).sum().std() * (10 * 252) ** 0.5
    assert found.ten_day_uplift == pytest.approx(ours - theirs, abs=0.01)
    assert "over ten days" in " ".join(reasons(found.summary))


@pytest.mark.parametrize(
    ("market", "expected"),
    [
        ("crypto", ("UNTESTED", ["market"])),
        ({"zone": "Asia/Shanghai", "open": "00:00", "close": "24:00", "seven_day": True}, ("REJECT", [])),
    ],
)
def test_a_coins_days_on_another_clock_need_their_market(market, expected):
    prices = hourly(500)
    data = [
        {"path": daily(prices, 0, 24, "D"), "symbol": "A", "market": "crypto"},
        {"path": daily(prices, -8, 16, "D"), "symbol": "B", "market": market, "timezone": "Asia/Shanghai"},
    ]
    sleeve = Follow(signal=fxsim.close_of("A") - fxsim.latest(), symbols=["B"])
    config = fxsim.configure(data, sleeve, stamp="open", instruments={"B": {"borrow_fee": 0}}, **STATED)
    assert verdict(config) == expected


def test_stocks_that_have_the_next_days_date_are_no_edge():
    bars = daily(hourly(400), 14, 20)
    data = [{"path": bars, "symbol": "A"}, {"path": bars.shift(1, "D"), "symbol": "B"}]
    config = stocks(data, b_follows_a(), instruments={"B": {"borrow_fee": 0}}, **STATED)
    assert verdict(config) == ("UNTESTED", ["market"])


@pytest.mark.parametrize(
    ("market", "expected"),
    [
        ("XEUR", ("UNTESTED", ["market"])),
        ({"zone": "UTC", "open": "00:30", "close": "21:00"}, ("REJECT", [])),
    ],
)
def test_a_futures_open_may_be_the_night_before_its_exchanges(market, expected):
    prices = hourly(500)
    data = [
        {
            "path": daily(prices, 0, 6),
            "symbol": "A",
            "market": {"zone": "UTC", "open": "00:00", "close": "06:00"},
        },
        {"path": daily(prices, 0, 21), "symbol": "B", "market": market},
    ]
    config = fxsim.configure(data, FollowsTheAfternoon(), instruments={"B": {"multiplier": 10}}, **STATED)
    assert verdict(config) == expected


@pytest.mark.parametrize(
    ("zone", "expected"), [(None, ("UNTESTED", ["timezone"])), ("America/New_York", ("REJECT", []))]
)
def test_new_yorks_days_beside_a_coins_need_their_zone(zone, expected):
    prices = hourly(600)
    coin = daily(prices, 0, 24, "D")
    lead = (daily(prices, 4, 28, "D")["close"] - coin["close"]).rename("value")
    series = {"x": {"path": lead, "stamp": "open", "timezone": zone}}
    keys = {"series": series, "market": "crypto", "stamp": "open", "instruments": {"*": {"borrow_fee": 0}}}
    assert verdict(fxsim.configure(coin, Follow(signal=fxsim.series("x")), **keys, **STATED)) == expected


def test_bars_are_read_as_ticks_only_if_they_are_stamped_at_their_end():
    bars = hourly(2).to_frame("close").eval("open = close\nhigh = close + 1\nlow = close - 1")
    with pytest.raises(fxsim.ConfigError, match="must be stamped at their end"):
        fxsim.backtest(bars, Hold(), bar="tick")
    assert fxsim.backtest(bars, Hold(), bar="tick", stamp="close").fills["time"][0] == bars.index[1]


def test_a_coins_business_days_do_not_foretell_its_weekends():
    days = daily(hourly(1200), 0, 24, "D")
    data = [
        {
            "path": days.resample("B").agg({"open": "first", "close": "last"}),
            "symbol": "A",
            "tradable": False,
        },
        {"path": days, "symbol": "B"},
    ]
    sleeve = Follow(signal=(fxsim.close_of("A") - fxsim.latest()) * (fxsim.weekday("UTC") >= 5))
    keys = {"market": "crypto", "stamp": "open", "instruments": {"B": {"borrow_fee": 0}}}
    assert verdict(fxsim.configure(data, sleeve, **keys, **STATED)) == ("UNTESTED", ["data"])
