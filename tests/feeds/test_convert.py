import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import fxsim
from fxsim.cli.main import main
from fxsim.engine.base.errors import DataError
from fxsim.feeds.config.specs import DataSpec, SeriesSpec
from fxsim.feeds.inspect.convert import write_prices
from fxsim.feeds.prices.source import open_prices
from fxsim.feeds.series.series import read_series

NEW_YORK = "America/New_York"
DAYS = pd.bdate_range("2024-02-26", periods=30)
HOURS = pd.date_range("2024-02-26", "2024-03-20", freq="h", tz=NEW_YORK)
FX_HOURS = HOURS[(HOURS + pd.Timedelta(hours=7)).day_of_week < 5]


def sessions(first, last, step):
    each = (pd.date_range(f"{day:%F} {first}", f"{day:%F} {last}", freq=step) for day in DAYS[:14])
    return pd.DatetimeIndex(np.concatenate(list(each))).tz_localize(NEW_YORK)


STOCK = {"market": "us_equity"}
CASES = {
    "half hours": (sessions("09:30", "15:30", "30min"), STOCK, ["4h", "1d"]),
    "short last bar": (sessions("09:30", "15:30", "h"), STOCK, ["1d"]),
    "extended": (sessions("04:00", "19:00", "h").tz_convert("UTC"), STOCK, ["4h", "1d"]),
    "zone given": (HOURS[-200:].tz_localize(None), {"market": "crypto", "timezone": NEW_YORK}, ["4h", "1d"]),
    "market inferred": (FX_HOURS, {}, ["4h", "1d"]),
    "days by their open": (FX_HOURS[FX_HOURS.hour == 17], {"market": "fx"}, ["1w"]),
    "Sunday to Thursday": (DAYS - pd.Timedelta(days=1), {"market": "fx"}, ["1w"]),
    "fixings": (DAYS, {"market": "ecb"}, ["1w", "1mo"]),
    "weekly fixings": (pd.date_range("2024-01-05", periods=20, freq="W-FRI"), {"market": "ecb"}, []),
    "weeks by Monday": (pd.date_range("2024-01-01", periods=20, freq="W-MON"), STOCK, []),
    "months by the first": (pd.date_range("2022-01-01", periods=20, freq="MS"), STOCK, ["3mo"]),
}


@pytest.mark.parametrize(
    ("case", "resample"), [(case, each) for case, (*_, lengths) in CASES.items() for each in (None, *lengths)]
)
def test_a_converted_file_backtests_as_its_original_does(load, tmp_path, case, resample):
    times, settings, _ = CASES[case]
    random, out = np.random.default_rng(0), tmp_path / "out.parquet"
    prices = pd.DataFrame({"close": 100 + random.normal(size=len(times)).cumsum()}, times)
    if settings.get("market") != "ecb":
        prices["open"] = prices["close"].shift(fill_value=100)
    original = {"path": prices, "symbol": "X", "resample": resample, **settings}
    write_prices(open_prices(DataSpec(**original)), out)
    assert load(out).frame.equals(load(**original).frame)
    wall = times.tz_localize(None)
    for stamps in [wall.normalize().unique(), *([] if resample else [wall, times])]:
        if resample and case == "days by their open":  # its dates are not those of the bars that are built
            stamps = stamps + pd.Timedelta(days=1)
        sleeve = fxsim.Weights(pd.DataFrame({"X": random.uniform(size=len(stamps))}, stamps))
        first, second = (fxsim.run(fxsim.configure([data], sleeve)) for data in (original, {"path": out}))
        assert first.fills.equals(second.fills)
        assert first.equity.equals(second.equity)
        assert first.summary["sharpe"] == second.summary["sharpe"]


def convert(path, *options):
    out = path.with_suffix(".parquet")
    result = CliRunner().invoke(main, ["data", str(path), "--series", "--out", str(out), "--json", *options])
    assert result.exit_code == 0, result.output
    return out, json.loads(result.stdout)


@pytest.mark.parametrize(
    "settings",
    [{}, {"timezone": "UTC"}, {"lag": "2d", "unit": "percent"}, {"release": "when"}, {"repeats": "sum"}],
)
def test_a_converted_series_reads_back_the_same(write, settings):
    path = write("date,symbol,amount,when", "2024-02-09,B,2,post", "2024-02-09,A,3,pre", "2024-02-09,A,3,pre")
    out, report = convert(path, *(f"--{key}={value}" for key, value in settings.items()))
    original, converted = (
        read_series(SeriesSpec(name="x", **each)) for each in ({"path": path} | settings, {"path": out})
    )
    for field in ("time", "day", "key", "value", "keys"):
        assert list(getattr(converted, field)) == list(getattr(original, field))
    assert report["columns"] == {"time": "date", "key": "symbol", "value": "amount"}


def test_a_converted_series_is_not_divided_by_100_again(write):
    out, _ = convert(write("date,rate", "2024-02-09,5"), "--unit", "percent")
    assert read_series(SeriesSpec(name="x", path=out)).unit == "fraction"
    with pytest.raises(DataError, match="converted to fractions"):
        read_series(SeriesSpec(name="x", path=out, unit="percent"))


def test_a_series_is_not_converted_from_a_guess_at_its_column(write):
    path = write("date,symbol,eps,estimate", "2024-02-09,A,5,4")
    result = CliRunner().invoke(main, ["data", str(path), "--out", str(path.with_suffix(".parquet"))])
    assert (result.exit_code, "set `column` to one of eps, estimate" in result.output) == (2, True)
