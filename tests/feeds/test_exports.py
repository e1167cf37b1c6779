"""What exchanges, data vendors and their users' scripts write, with its oddities."""

import json
import zipfile

import pandas as pd
import pytest

from fxsim.engine.base.errors import DataError

PRICES = ("open", "high", "low", "close", "volume")


@pytest.mark.parametrize(
    "header",
    [
        "日期,开盘,最高,最低,收盘,成交量",
        "交易日期,开盘价(元),最高价(元),最低价(元),收盘价(元),成交量\uff08股\uff09",
        "日期,開盤價,最高價,最低價,收盤價,成交股數",
        "날짜,시가,고가,저가,종가,거래량",
        "日付,始値,高値,安値,終値,出来高",
        "Datum,Eröffnungskurs,Tageshoch,Tagestief,Schlusskurs,Stücke",
        "Fecha,Apertura,Máximo,Mínimo,Cierre,Volumen",
        "Ngày,Giá mở cửa,Giá cao nhất,Giá thấp nhất,Giá đóng cửa,Khối lượng",
        "Date,Open Price,High Price,Low Price,Close Price,Total Traded Quantity",
    ],
)
def test_headings_in_other_languages_keep_every_price(load, write, header):
    loaded = load(write(f"{header},Extra", "2024-03-18,2,4,1,3,7,-1"))
    assert loaded.frame[PRICES].row(0) == (2, 4, 1, 3, 7)
    assert "columns not used: Extra." in loaded.notes


def test_a_code_loses_the_apostrophe_that_kept_its_zeros(load, write):
    assert load(write("date,code,close", "2024-03-18,'000001,3"))["symbol"] == ["000001"]


@pytest.mark.parametrize("volumes", ["Volume BTC,Volume USDT", "Volume USDT,Volume BTC"])
def test_volume_counts_coins_whichever_column_comes_first(load, write, volumes):
    cells = "2,6" if volumes.endswith("USDT") else "6,2"
    assert load(write(f"date,close,{volumes}", f"2024-03-18,3,{cells}"))["volume"] == [2]


def test_an_amount_is_volume_only_where_its_vendor_says_so(load, write):
    header = "exchange,symbol,timestamp,local_timestamp,id,side,price,amount"
    assert load(write(header, "x,BTCUSD,1710720000001000,1710720000001900,a,buy,3,7"))["volume"] == [7]
    assert "not used: amount" in load(write("date,close,amount", "2024-03-18,3,7")).notes


@pytest.mark.parametrize("month", ["202405", "202405.0", "20240500", "20240517"])
def test_contract_months_are_not_instruments(load, write, month):
    with pytest.raises(DataError, match="not prices, in CONTRACT"):
        load(write("date,NEAR,CONTRACT", f"2024-03-18,3,{month}", "2024-03-19,4,"))


@pytest.mark.parametrize(
    ("kind", "cells", "spread"),
    [
        ("trade", "20000,40000,10000,30000,7", None),
        ("quote", "19000,39000,9000,29000,5,21000,41000,11000,31000,5", 0.2),
    ],
)
def test_leans_minutes_count_from_the_midnight_in_their_name(load, tmp_path, kind, cells, spread):
    path = tmp_path / f"20240318_{kind}.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"20240318_xyz_minute_{kind}.csv", f"34200000,{cells}\n34260000,{cells}\n")
    loaded = load(path)
    assert (loaded["symbol"][0], loaded["open_time"]) == ("XYZ", ["2024-03-18 13:30", "2024-03-18 13:31"])
    assert loaded.frame[PRICES[:4]].row(0) == pytest.approx((2, 4, 1, 3))
    assert loaded.frame.row(0, named=True).get("close_spread") == pytest.approx(spread)


def test_ccxts_arrays_are_bars_of_a_coin(load, write):
    candles = [[1710720000000 + hour * 3_600_000, 2, 4, 1, 3.5, 7] for hour in range(2)]
    loaded = load(write(json.dumps(candles), name="ABC_USDT-1h.json"))
    assert (loaded["time"], loaded.source.market.name) == (["2024-03-18 01:00", "2024-03-18 02:00"], "crypto")
    assert loaded.frame[PRICES].row(1) == (2, 4, 1, 3.5, 7)


def test_a_manifest_beside_the_data_is_passed_over(load, write, tmp_path):
    write('{"files": ["A.csv"]}', name="manifest.json")
    write("date,close", "2024-03-18,3", name="A.csv")
    assert load(tmp_path)["symbol"] == ["A"]


@pytest.mark.parametrize(
    "text", ["[1, 2]", '{"a": [], "b": []}', "[[1, 2], [3]]", "[]", "[{}]", "3", "[" * 9999]
)
def test_json_that_is_no_table_is_refused(load, write, text):
    with pytest.raises(DataError, match=r"a\.json"):
        load(write(text, name="a.json"))


def oanda_candles(times):
    mid = {"o": "2", "h": "4", "l": "1", "c": "3"}
    return [
        {"complete": time < times[-1], "volume": 7, "time": f"{time:%FT%T}.000000000Z", "mid": mid}
        for time in times
    ]


@pytest.mark.parametrize("name", ["x.json", "EUR_USD.jsonl", "EUR_USD.csv"])
def test_oandas_unfinished_candle_is_left_out(load, write, name):
    candles = oanda_candles(pd.date_range("2024-03-18", periods=3, freq="h"))
    text = {
        "json": json.dumps({"instrument": "EUR_USD", "granularity": "H1", "candles": candles}),
        "jsonl": "\n".join(map(json.dumps, candles)),
        "csv": pd.json_normalize(candles).to_csv(index=False),
    }[name.split(".")[1]]
    loaded = load(write(text, name=name))
    assert (loaded["symbol"], loaded.frame[PRICES].row(1)) == (["EUR_USD"] * 2, (2, 4, 1, 3, 7))


def test_oandas_months_are_a_currencys(load, write):
    starts = pd.date_range("2022-12-31 17:00", periods=25, freq="ME", tz="America/New_York")
    loaded = load(write(json.dumps(oanda_candles(starts.tz_convert("UTC"))), name="EUR_USD.json"))
    assert (loaded.source.market.name, loaded["time"][:2]) == ("fx", ["2023-01-31 22:00", "2023-02-28 22:00"])


@pytest.mark.parametrize(("close", "blemish"), [(3, "filler"), (0, "missing_close")])
@pytest.mark.parametrize("adjusted", ["", ",Adj Close"])
def test_a_halted_day_of_zeros_is_no_bar(load, write, close, blemish, adjusted):
    rows = [("18,2,4,1,3,7", 3), (f"19,0,0,0,{close},0", close), ("20,3,5,2,4,7", 4)]
    lines = [f"2024-03-{row},{last}" if adjusted else f"2024-03-{row}" for row, last in rows]
    loaded = load(write(f"Date,Open,High,Low,Close,Volume{adjusted}", *lines))
    assert (loaded["close"], loaded.counts) == ([3, 4], {blemish: 1})


def test_an_adjusted_close_without_values_is_not_used(load, write):
    loaded = load(write("Date,Close,Adj Close", "2024-03-18,3,", "2024-03-19,4,"))
    assert (loaded["close"], loaded.source.adjusted) == ([3, 4], False)
    assert "not used: Adj Close" in loaded.notes


def test_a_date_stands_in_for_an_epoch_that_a_spreadsheet_rounded(load, write):
    loaded = load(write("Unix,Date,Symbol,Close", "1.71072E+12,3/18/2024,BTCUSDT,3"))
    assert loaded["time"] == ["2024-03-19 00:00"]


def test_cells_before_a_listing_are_no_blemish(load, write):
    lines = ["date,OLD,NEW", "2024-03-18,1,", "2024-03-19,1,", "2024-03-20,1,2", "2024-03-21,1,2"]
    for rows in (1, 100):
        assert load(write(*lines), rows, market="XNYS").notes == ""
        assert load(write(*lines, "2024-03-22,1,", "2024-03-25,1,2"), rows).counts == {"missing_close": 1}


def test_a_second_row_of_headings_names_symbols_only_if_prices_repeat_or_it_says_so(load, write):
    assert load(write("Price,Close,Open,", "Ticker,SPY,SPY,", "Date,,,", "2024-03-18,3,2,"))["symbol"] == [
        "SPY"
    ]
    assert load(write("date,close,Plot,Plot", ",USD,-,-", "2024-03-18,3,0,0"))["symbol"] == ["prices"]


@pytest.mark.parametrize("value", [40, "40", 40.0])
def test_a_filter_takes_a_number_however_it_is_written(load, write, value):
    path = write("date,venue,close", "2024-03-18,40,1", "2024-03-19,40.0,2", "2024-03-20,41,3")
    assert load(path, where={"venue": value})["close"] == [1, 2]


@pytest.mark.parametrize(
    ("header", "volume"),
    [
        ("snapped_at,price,market_cap,total_volume", None),
        ("date,close,trades,Volume USD", None),
        ("Datum,Schlusskurs,Stuecke,Volumen", [2]),
    ],
)
def test_money_traded_is_not_volume(load, write, header, volume):
    found = load(write(header, "2024-03-18 00:00:00 UTC,3,2,6", "2024-03-19 00:00:00 UTC,,2,6"))
    assert found.frame.to_dict(as_series=False).get("volume") == volume
    assert found.notes.endswith(f"{header.split(',')[-1]}.")
