import pandas as pd
import pytest

from fxsim.feeds.config.specs import SeriesSpec
from fxsim.feeds.series.series import read_series


def dated(frequency, count=30, start="2019-01-01"):
    return pd.Series(range(1, count + 1), pd.date_range(start, periods=count, freq=frequency), float, "value")


def series(table, **settings):
    return read_series(SeriesSpec(name="x", path=table, timezone="UTC", **settings))


def known(found, key=None):
    times = found.time if key is None else found.time[found.key == found.keys.index(key)]
    return list(pd.to_datetime(times))


def period_ends(values, months):
    return list((values.index.to_period("M") + months).to_timestamp())


def next_days(values):
    return list(values.index + pd.Timedelta(1, "D"))


@pytest.mark.parametrize(
    ("frequency", "months"),
    [("MS", 1), ("BMS", 1), ("2MS", 2), ("QS", 3), ("BQS", 3), ("QS-FEB", 3), ("2QS", 6), ("YS", 12)],
)
def test_each_key_waits_for_the_end_of_its_own_period(frequency, months):
    keys = {"slow": dated(frequency), "monthly": dated("MS"), "daily": dated("B", 400)}
    found = series(pd.DataFrame(keys))
    assert known(found, "slow") == known(series(keys["slow"])) == period_ends(keys["slow"], months)
    assert known(found, "monthly") == period_ends(keys["monthly"], 1)
    assert known(found, "daily") == next_days(keys["daily"])
    assert "period = '1d'" in found.remarks[-1]


@pytest.mark.parametrize(("frequency", "months"), [("MS", 1), ("BMS", 1), ("QS", 3)])
@pytest.mark.parametrize("count", [3, 4, 12, 30])
@pytest.mark.parametrize("later", [1, 14, 31, 45])
def test_an_appended_row_neither_retimes_nor_precedes_the_others(frequency, months, count, later):
    values = dated(frequency, count)
    stray = pd.Series([99.0], [values.index[-1] + pd.Timedelta(later, "D")], name="value")
    found = series(pd.concat([values, stray]))
    assert known(found)[:-1] == period_ends(values, months)
    assert (found.value[-1], found.time[-1] > found.time[-2]) == (99, True)


def test_a_monthly_series_that_turns_daily_keeps_both_timings():
    monthly, daily = dated("MS", 24), dated("B", 300, "2021-01-04")
    times = known(series(pd.concat([monthly, daily])))
    assert (times[:24], times[-270:]) == (period_ends(monthly, 1), next_days(daily)[-270:])


@pytest.mark.parametrize("frequency", ["WOM-1FRI", "SMS", "W-MON", "ME"])
def test_other_regular_dates_are_known_when_their_day_ends(frequency):
    assert known(series(dated(frequency))) == next_days(dated(frequency))


def test_period_overrides_what_the_dates_suggest():
    assert known(series(dated("BMS"), period="1d")) == next_days(dated("BMS"))
    assert known(series(dated("WOM-2FRI"), period="1mo")) == period_ends(dated("WOM-2FRI"), 1)
    with pytest.raises(ValueError, match="neither '1d' nor a number of months"):
        series(dated("MS"), period="5d")


def test_a_lag_may_be_a_timedelta():
    assert known(series(dated("B"), lag=pd.Timedelta(36, "h")))[0] == pd.Timestamp("2019-01-03 12:00")
    with pytest.raises(ValueError, match="such as '5d'"):
        series(dated("B"), lag=5)
