import pandas as pd
import pytest

import fxsim
from fxsim.feeds.config.specs import DataSpec, SeriesSpec
from fxsim.feeds.inspect.convert import write_prices, write_series
from fxsim.feeds.prices.source import open_prices
from fxsim.feeds.series.series import read_series

DAYS = pd.bdate_range("2024-02-07", periods=4, name="date")  # the ex-date is the third


def prices(after):
    return pd.DataFrame({"close": [100.0, 100.0, after, after]}, DAYS)


def equities(data, key, path, **settings):
    config = {
        "data": [
            {"path": data, "market": "us_equity", **({"symbol": "A"} if hasattr(data, "columns") else {})}
        ],
        "series": [{"name": "x", "path": path, **settings}],
        "sleeves": [{"use": "buy_hold"}],
        "instruments": {"A": {key: "x"}},
    }
    equity = fxsim.run(config).equity["equity"]
    return (equity / equity[0]).to_list()


def saved(folder, text):
    (folder / "x.csv").write_text(text)
    return folder / "x.csv"


HISTORY = "Date,Close,Dividends,Stock Splits\n2024-02-08,100,0,0\n2024-02-09,100,2,4\n"


@pytest.mark.parametrize(
    ("key", "after", "text"),
    [
        ("dividends", 98, HISTORY),
        ("splits", 25, HISTORY),
        ("splits", 25, "Date,Dividends,Stock Splits\n2024-02-09,0,4\n"),
        (
            "dividends",
            98,
            "declaration_date,ex_dividend_date,pay_date,cash\n2024-02-01,2024-02-09,2024-02-15,2\n",
        ),
        *(("splits", 25, f"Date,Stock Splits\n2024-02-09,{ratio}\n") for ratio in ("4:1", "4/1", "4-for-1")),
        ("splits", 1000, "Date,Stock Splits\n2024-02-09,1:10\n"),
    ],
)
def test_an_action_from_a_vendors_file_leaves_equity_level(tmp_path, key, after, text):
    assert equities(prices(after), key, saved(tmp_path, text)) == pytest.approx([1] * 4)


@pytest.mark.parametrize(("key", "after", "value"), [("dividends", 98, 2), ("splits", 25, 4)])
def test_a_converted_action_applies_on_its_ex_date(tmp_path, key, after, value):
    path = saved(tmp_path, f"date,amount\n2024-02-09,{value}\n")
    write_series(read_series(SeriesSpec(name="x", path=path)), tmp_path / "x.parquet")
    assert equities(prices(after), key, tmp_path / "x.parquet") == pytest.approx([1] * 4)


@pytest.mark.parametrize("heading", ["Close", "Stock Splits"])
def test_prices_and_splits_are_not_paid_as_dividends(tmp_path, heading):
    path = saved(tmp_path, f"Date,{heading}\n2024-02-09,2\n")
    write_series(read_series(SeriesSpec(name="x", path=path)), tmp_path / "x.parquet")
    for each in (path, tmp_path / "x.parquet"):
        with pytest.raises(fxsim.FxsimError, match=f"'{heading}', which does not look like dividends"):
            equities(prices(98), "dividends", each)
    assert equities(prices(98), "dividends", path, column=heading) == pytest.approx([1] * 4)


@pytest.mark.parametrize(
    "names", ["fiscalDateEnding,reportedDate", "date,report_date", "datadate,rdq", "date,ex_date"]
)
def test_a_series_with_rival_dates_must_name_one(tmp_path, names):
    path, second = saved(tmp_path, f"{names},eps\n2023-12-31,2024-02-01,2\n"), names.split(",")[1]
    with pytest.raises(fxsim.FxsimError, match=f"several columns of dates .*{second}"):
        read_series(SeriesSpec(name="x", path=path))
    assert read_series(SeriesSpec(name="x", path=path, columns={"time": second})).day.tolist() == [19754]


def test_other_dates_and_words_beside_a_plain_date_are_passed_over(tmp_path):
    path = saved(tmp_path, "fiscalDateEnding,date,split,eps\n2023-12-31,2024-02-01,train,2\n")
    assert read_series(SeriesSpec(name="x", path=path)).day.tolist() == [19754]


def test_a_ratio_to_nothing_is_refused(tmp_path):
    with pytest.raises(fxsim.FxsimError, match="line 2: '4:0'"):
        read_series(SeriesSpec(name="x", path=saved(tmp_path, "date,ratio\n2024-02-09,4:0\n")))


def test_each_file_of_a_folder_is_adjusted_or_not_by_itself(tmp_path):
    (folder := tmp_path / "prices").mkdir()
    prices(25).to_csv(folder / "A.csv")
    prices(100).assign(adj_close=100).to_csv(folder / "B.csv")
    write_prices(open_prices(DataSpec(path=folder)), tmp_path / "both.parquet")
    splits = saved(tmp_path, "date,symbol,ratio\n2024-02-09,A,4\n")
    for data in (folder, tmp_path / "both.parquet"):
        assert equities(data, "splits", splits) == pytest.approx([1] * 4)
    prices(100).assign(adj_close=25).shift(-4, "B").to_csv(folder / "A-2023.csv")
    with pytest.raises(fxsim.FxsimError, match="adjusted prices for A in some files"):
        equities(folder, "splits", splits)


@pytest.mark.parametrize("opening", [100.0, 98.0], ids=["ex-date in mid-week", "ex-date on Monday"])
@pytest.mark.parametrize("week", [1, 2])
def test_a_dividend_inside_a_weekly_bar_is_neither_a_gain_nor_a_loss(opening, week):
    """A flat stock pays 2 in the fourth week."""
    weeks, closes = (
        pd.date_range("2020-01-06", periods=6, freq="W-MON", name="Date"),
        [100.0] * 3 + [98.0] * 3,
    )
    opens = [100.0, 100.0, 100.0, opening, 98.0, 98.0]
    prices = pd.DataFrame(
        {"Open": opens, "High": opens, "Low": closes, "Close": closes, "Adj Close": 98.0}, weeks
    )
    sleeve = fxsim.Weights(pd.DataFrame({"A": 1.0 * (weeks == weeks[week])}, weeks), stamp="close")
    result = fxsim.backtest(prices, sleeve, symbol="A", market="us_equity", stamp="open")
    assert result.fills["price"].to_list() == [pytest.approx(98)] * 2


def test_a_dividend_stamped_at_the_open_is_not_paid_to_a_buyer_of_that_open():
    """The first bar on the clock begins at 09:00, and its first trade is ex-dividend."""
    hours = pd.DatetimeIndex(["2024-01-08 14:00", "2024-01-08 15:00", "2024-01-09 09:00", "2024-01-09 10:00"])
    hours = hours.tz_localize("America/New_York").rename("time")
    prices = pd.DataFrame({"open": [100.0, 100, 98, 98], "close": [100.0, 100, 98, 98]}, hours)
    dividends = pd.Series(2.0, hours[2:3] + pd.Timedelta("30min"), name="dividend")

    def paid(first_row):
        sleeve = fxsim.Weights(pd.DataFrame({"A": 1.0 * (hours >= hours[first_row])}, hours), stamp="close")
        keys = {"series": {"d": dividends}, "instruments": {"A": {"dividends": "d"}}, "cash": 10_000}
        return fxsim.backtest({"A": prices}, sleeve, market="us_equity", bar="1h", **keys).summary["carry"]

    assert paid(0) == {"dividends": pytest.approx(200)}
    assert paid(1) == {}


def test_copies_of_a_dividend_are_not_added_up():
    days = pd.bdate_range("2024-01-08", periods=4, name="date")
    prices = pd.DataFrame({"open": 100.0, "close": 100.0}, days)

    def paid(*amounts):
        series = {
            "d": {"path": pd.Series(amounts, days[[2] * len(amounts)], name="dividend"), "repeats": "sum"}
        }
        keys = {"series": series, "instruments": {"A": {"dividends": "d"}}, "cash": 10_000}
        return fxsim.backtest({"A": prices}, fxsim.BuyHold(), **keys).summary["carry"]

    assert paid(1.0, 0.5) == {"dividends": pytest.approx(150)}
    with pytest.raises(fxsim.DataError, match="Remove the copies"):
        paid(1.0, 0.5, 1.0)
