import numpy as np
import pytest
from mock_services import oanda
from mock_services.books import book, pairs, stored
from mock_services.server import DAY, HOUR, candles, ms

import fxsim

HOLD = {"use": "buy_hold"}


def test_a_buy_pays_the_ask(broker, tmp_path):
    config = book(tmp_path, pairs(broker, symbols=["EUR_USD"], since="2024-04-09"), sleeve=HOLD)
    fxsim.fetch(config)
    result = fxsim.run(config)
    fill, bid = result.fills.row(0, named=True), candles("EUR_USD", [ms("2024-04-09T01:00")], HOUR)[0, 0]
    assert fill["price"] + fill["cost"] / fill["quantity"] == pytest.approx(bid + oanda.SPREAD)


def test_days_end_at_five_in_new_york_through_a_change_of_the_clocks(broker, tmp_path):
    config = book(tmp_path, pairs(broker, symbols=["EUR_USD"], bar="1d", since="2024-03-07"))
    for now in ("2024-03-08T21:59", "2024-03-09T12:00", "2024-03-10T23:00", "2024-03-12T21:00"):
        broker.time = ms(now)
        fxsim.fetch(config)
    rows = stored(tmp_path)
    assert rows["time"].to_list() == [ms(f"2024-03-{day:02}") for day in (7, 8, 11, 12)]
    opens = [ms(f"2024-03-{each}:00") for each in ("06T22", "07T22", "10T21", "11T21")]
    np.testing.assert_array_equal(rows["bid_close"], candles("EUR_USD", opens, DAY)[:, 3])
    times = fxsim.run(config, {"sleeves": [HOLD]}).equity["time"]
    assert times.dt.strftime("%d %H").to_list() == ["07 22", "08 22", "11 21", "12 21"]


def test_four_hour_bars_lie_on_the_utc_clock(broker, tmp_path):
    fxsim.fetch(book(tmp_path, pairs(broker, symbols=["EUR_USD"], bar="4h", since="2024-04-15")))
    assert stored(tmp_path, "4h")["time"].to_list() == [ms(f"2024-04-15T{hour:02}") for hour in (0, 4, 8)]


@pytest.mark.parametrize(
    ("token", "message"),
    [("", "needs an API token in the environment variable OANDA_TOKEN"), ("ab\ncd", "holds a line break")],
)
def test_a_token_must_be_there_and_plain(broker, tmp_path, monkeypatch, token, message):
    monkeypatch.setenv("OANDA_TOKEN", token)
    with pytest.raises(fxsim.ConfigError, match=message):
        fxsim.fetch(book(tmp_path, pairs(broker)))
