import csv
import json

import polars as pl
import pytest
from click.testing import CliRunner

from fxsim.cli.main import main
from fxsim.engine.base.errors import DataError
from fxsim.feeds.config.vendors import FORMATS

# Made-up rows in each vendor's layout: the format, the lines, and the first bar's close and instant.
SAMPLES = {
    "mt4": ("mt4", "2024.01.02,09:00,2,4,1,3,7\n2024.01.02,10:00,2,4,1,3,7", 3, "10:00"),
    "mt5 daily": ("mt5", "2024.01.02,2,4,1,3,7,0\n2024.01.03,2,4,1,3,7,0", 3, "21:00"),
    "mt5": (
        None,
        "<DATE>\t<TIME>\t<OPEN>\t<HIGH>\t<LOW>\t<CLOSE>\t<TICKVOL>\t<VOL>\t<SPREAD>\n"
        "2024.01.02\t09:00:00\t2\t4\t1\t3\t7\t0\t5\n2024.01.02\t09:05:00\t2\t4\t1\t3\t7\t0\t5",
        3,
        "09:05",
    ),
    "mt5 ticks": (
        None,
        "<DATE>\t<TIME>\t<BID>\t<ASK>\t<LAST>\t<VOLUME>\t<FLAGS>\n2024.01.02\t09:00:00.120\t2\t4\t\t\t6",
        3,
        "09:00",
    ),
    "histdata": ("histdata", "20240102 090000;2;4;1;3;0\n20240102 090100;2;4;1;3;0", 3, "14:01"),
    "cryptodatadownload": (
        None,
        "https://x\nDate,Symbol,Close\n2024-01-02 02-PM,BTCUSD,4\n2024-01-02 01-PM,BTCUSD,3",
        3,
        "14:00",
    ),
    "histdata ticks": ("histdata", "20240102 090000065,2,4,0", 3, "14:00"),
    "ninjatrader": ("ninjatrader", "20240102 090000;2;4;1;3;0\n20240102 090100;2;4;1;3;0", 3, "09:00"),
    "ninjatrader ticks": ("ninjatrader", "20240102 090000 0420000;9;2;4;1", 3, "09:00"),
    "binance": (
        "binance",
        "1704186000000,2,4,1,3,7,1,1,1,1,1,0\n1704186060000,2,4,1,3,7,1,1,1,1,1,0",
        3,
        "09:01",
    ),
    "binance trades": ("binance", "51,3.0,1.0,3.0,1704186000000,True,True", 3, "09:00"),
    "binance aggregated": ("binance", "51,3.0,1.0,7,8,1704186000000,true", 3, "09:00"),
    "kraken": ("kraken", "1704186000,2,4,1,3,7,1\n1704189600,2,4,1,3,7,1", 3, "10:00"),
    "truefx": ("truefx", "EUR/USD,20240102 09:00:00.981,2,4", 3, "09:00"),
    "dukascopy": (None, "Gmt time,Ask,Bid,AskVolume,BidVolume\n02.01.2024 09:00:00.100,4,2,1,1", 3, "09:00"),
    "oanda": (
        None,
        "time,volume,mid_o,mid_h,mid_l,mid_c\n2024-01-02T09:00:00Z,1,2,4,1,3\n2024-01-02T09:15:00Z,1,2,4,1,3",
        3,
        "09:15",
    ),
    "databento in billionths": (
        None,
        "ts_event,rtype,publisher_id,instrument_id,close,symbol\n1704067200000000000,35,2,8,3000000000,VOO",
        3,
        "00:00",  # the end of the UTC day
    ),
    "databento under a cent": (
        None,
        "ts_event,rtype,publisher_id,price\n1704186000000000000,0,1,6900000\n1704186001000000000,0,1,900000",
        0.0069,
        "09:00",
    ),
    "databento quotes, known when received": (
        None,
        "ts_recv,ts_event,rtype,publisher_id,action,bid_px_00,ask_px_00\n"
        "2024-01-02T09:05:00Z,2024-01-02T09:01:00Z,196,2,A,2,4",
        3,
        "09:05",
    ),
    "databento orders": (
        None,
        "ts_event,rtype,publisher_id,action,price\n2024-01-02T09:00:00Z,160,2,A,9\n2024-01-02T09:01:00Z,160,2,T,3",
        3,
        "09:01",
    ),
    "mt5 ticks without a header": ("mt5", "2024.01.02\t09:00:00.120\t2\t4\t\t\t6", 3, "09:00"),
    "mt5 ticks from python": (
        None,
        "time,bid,ask,time_msc,flags\n1704186000,2,4,1704186000120,6",
        3,
        "09:00",
    ),
    "jforex": (None, "Time (Europe/Athens),Ask,Bid\n2024.01.02 09:00:00.100,4,2", 3, "07:00"),
    "fxcm candles": (
        None,
        "DateTime,BidOpen,BidHigh,BidLow,BidClose,AskOpen,AskHigh,AskLow,AskClose\n"
        "01/02/2024 09:00:00.000,2,2,2,2,4,4,4,4\n01/02/2024 09:01:00.000,2,2,2,2,4,4,4,4",
        3,
        "09:01",
    ),
    "binance book": (
        None,
        "update_id,best_bid_price,best_ask_price,transaction_time,event_time\n7,2,4,1704186000000,1704186000004",
        3,
        "09:00",
    ),
    "kraken with a mean price": (
        "kraken",
        "1704186000,2,4,1,3,2.5,7,1\n1704189600,2,4,1,3,2.5,7,1",
        3,
        "10:00",
    ),
    "stamped with close_time": (None, "close_time,close\n1704186000000,3\n1704189600000,3", 3, "09:00"),
    "stooq five minutes": (
        None,
        "<TICKER>,<PER>,<DATE>,<TIME>,<CLOSE>,<OPENINT>\nA.US,5,20240102,153000,3,0\nA.US,5,20240102,153500,3,0",
        3,
        "14:35",
    ),
    "stooq hours": (
        None,
        "<TICKER>,<PER>,<DATE>,<TIME>,<CLOSE>,<OPENINT>\nA.US,60,20240102,160000,3,0\nA.US,60,20240102,170000,3,0",
        3,
        "15:00",
    ),
    "nasdaq index": (None, "Date,Close/Last,Open,High,Low\n01/02/2024,3,0.00,0.00,0.00", 3, "21:00"),
    "nasdaq": (
        None,
        "Date, Close/Last, Volume, Open, High, Low\n01/02/2024, $3.00, 7, $2, $4, $1",
        3,
        "21:00",
    ),
    "investing": (
        None,
        '"Date","Price","Open","Vol.","Change %"\n"Jan 02, 2024","1,003.5","990.0","6.5K","-0.6%"',
        1003.5,
        "21:00",
    ),
    "stooq": (
        None,
        "<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<CLOSE>,<OPENINT>\nSPY.US,D,20240102,000000,2,3,0",
        3,
        "21:00",
    ),
    "yfinance": (None, "Price,Close,Open\nTicker,SPY,SPY\nDate,,\n2024-01-02,3,2", 3, "21:00"),
    "ecb": (None, "Date,USD,JPY,CYP,CZK,DKK,\n2024-01-02,1.1,155,N/A,24,7.4,", 24, "15:00"),
    "lobster": (
        None,
        "time,type,order_id,size,price,direction,ask_price,bid_price\n34200.5,1,1,9,1,1,40000,20000",
        3,
        "14:30",
    ),
}
BARE = {
    "mt4": "mt4",
    "mt5_utf16": "mt5",
    "histdata": "histdata",
    "binance_btcusdt_1m": "binance",
    "kraken": "kraken",
    "ninjatrader": "ninjatrader",
}


def data(path, *options):
    formats = [f"--format={vendor}" for start, vendor in BARE.items() if path.name.startswith(start)]
    result = CliRunner().invoke(
        main, ["data", str(path), "--json", *formats, *options], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_vendors_layout_gives_its_close_and_clock(load, write, sample):
    vendor, lines, close, time = SAMPLES[sample]
    loaded = load(write(lines, name="X_2024-01-02.csv"), format=vendor)
    assert (loaded["close"][0], loaded["time"][0]) == (close, f"2024-01-02 {time}")


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_vendors_spec_is_complete(assert_spec_is_complete, write, sample):
    vendor, lines, *_ = SAMPLES[sample]
    assert_spec_is_complete(write(lines, name="X_2024-01-02.csv"), format=vendor)


def test_a_file_without_a_header_names_the_formats_that_fit(load, write):
    path = write(SAMPLES["histdata"][1])
    with pytest.raises(DataError, match=r'format = "histdata" .* or format = "ninjatrader" .* `columns`'):
        load(path)
    with pytest.raises(DataError, match="not laid out as binance files are"):
        load(path, format="binance")
    explicit = load(
        path, columns=["time", "open", "high", "low", "close"], timezone="UTC-5", time_format="%Y%m%d %H%M%S"
    )
    assert explicit.frame.equals(load(path, format="histdata").frame)


def test_metatraders_epochs_are_on_the_servers_clock(load, write):
    path = write("time,open,close,tick_volume,spread", "1704186000,2,3,1,1", "1704189600,2,3,1,1")
    assert load(path, timezone="America/New_York+7")["open_time"][0] == "2024-01-02 07:00"


def test_an_mt5_tick_keeps_the_side_that_did_not_move(load, write, monkeypatch):
    quotes = ["\t4", "2\t4", *["3\t", "\t5", "1\t"] * 2]
    lines = [f"2024.01.02\t09:00:0{second}.120\t{quote}\t\t\t2" for second, quote in enumerate(quotes)]
    path = write("<DATE>\t<TIME>\t<BID>\t<ASK>\t<LAST>\t<VOLUME>\t<FLAGS>", *lines)
    for block_bytes in (1 << 20, 60):
        monkeypatch.setattr("fxsim.feeds.readers.text.BLOCK_BYTES", block_bytes)
        loaded = load(path)
        assert loaded["close"] == [3, 3.5, 4, 3, 4, 4, 3]
        assert (loaded["close_spread"], loaded.counts) == ([2, 1, 2, 4, 2, 2, 4], {"missing_close": 1})


def test_other_quotes_with_one_side_are_left_out(load, write):
    assert load(write("time,bid,ask", "2024-01-02 09:00:01,2,4", "2024-01-02 09:00:02,3,"))["close"] == [3]


@pytest.mark.parametrize(
    "header",
    [
        "Datum;Zuletzt;Eröffn.;Hoch;Tief;Vol.;+/- %",
        "Date;Dernier;Ouv.; Plus Haut;Plus Bas;Vol.;Variation %",
        "Data;Ultimo;Apertura;Massimo;Minimo;Vol.;Var. %",
        "Дата;Цена;Откр.;Макс.;Мин.;Объём;Изм. %",
        "日期;收盘;开盘;高;低;交易量;涨跌幅",
    ],
)
def test_investings_other_editions_keep_every_price(load, write, header):
    loaded = load(write(header, "15.01.2024;3,5;2,5;4,5;1,5;6,5K;-0,6%"))
    assert loaded.frame["open", "high", "low", "close", "volume"].row(0) == (2.5, 4.5, 1.5, 3.5, 6500)


def test_the_ecbs_portal_quotes_against_the_euro(load, write):
    header = '"DATE","TIME PERIOD","US dollar/Euro (EXR.D.USD.EUR.SP00.A)"'
    loaded = load(write(header, '"2024-01-02","02 Jan 2024","1.1"'))
    assert (loaded["symbol"], loaded["time"]) == (["EURUSD"], ["2024-01-02 15:00"])


def test_a_coin_from_nasdaq_is_known_at_midnight(load, write):
    loaded = load(write("Date,Close/Last", *(f"01/0{day}/2024,3" for day in range(1, 9))))
    assert loaded["time"][0] == "2024-01-02 00:00"


def test_a_funding_file_is_a_series(write):
    rows = ("1704153600000,8,0.0001", "1704182400000,8,0.0002")
    found = data(write("calc_time,funding_interval_hours,last_funding_rate", *rows))
    assert (found["kind"], found["columns"]) == (
        "series",
        {"time": "calc_time", "value": "last_funding_rate"},
    )


@pytest.mark.parametrize(
    ("names", "symbol"),
    [
        (("EURUSD/2024/1.csv", "EURUSD/2024/2.csv"), "EURUSD"),
        (("A_H1_202401020000_202401022300.csv", "A_H1_202401030000_202401032300.csv"), "A_H1"),
        (("A_BID_02.01.2024-02.01.2024.csv", "A_BID_03.01.2024-03.01.2024.csv"), "A_BID"),
    ],
)
def test_files_named_by_week_or_range_are_one_instrument(load, write, tmp_path, names, symbol):
    for day, name in enumerate(names, 2):
        write("date,close", f"2024-01-0{day},3", name=name)
    assert load(tmp_path)["symbol"] == [symbol, symbol]


def test_ken_frenchs_other_files_are_known_by_their_preamble(write):
    preamble = ("This file was created by X using the 202401 CRSP database.", "It has one, two, or more", "")
    found = data(write(*preamble, ",Mom", "20240102, -99.99", "20240103, 0.5", "20240104, 1", "", ",Mom"))
    assert (found["kind"], found["symbols"]["Mom"]["rows"]) == ("series", 2)


def test_dates_that_cannot_be_read_are_not_taken_for_a_footer(load, write):
    path = write("Date,Price,Open", "Feb 24,3,2", "Jan 24,4,2")
    with pytest.raises(DataError, match=r"line 2: 'Feb 24'.*time_format"):
        load(path)
    assert load(path, time_format="%b %y")["time"] == ["2024-01-31 21:00", "2024-02-29 21:00"]


def test_only_the_first_of_ken_frenchs_tables_is_read(write):
    lines = (
        "A preamble, of words",
        "",
        ",Mkt-RF,RF",
        "202401, -99.99, 0.4",
        "202402, -1.5, 0.5",
        "",
        " Annual ",
    )
    found = data(write(*lines, ",Mkt-RF,RF", " 2024, 9, 5"))
    assert (found["kind"], found["rows"]) == ("series", 2)
    assert [found["symbols"][name]["rows"] for name in ("Mkt-RF", "RF")] == [1, 2]


def test_every_format_is_in_the_manual(request):
    manual = (request.config.rootpath / "docs" / "reference" / "data.md").read_text(encoding="utf-8")
    assert [row.name for row in FORMATS if f"`{row.name}`" not in manual] == []


def test_real_vendor_files_give_the_expected_values(shared):
    folder = shared / "data" / "vendor"
    for expected in csv.DictReader((folder / "expected.csv").read_text().splitlines()):
        name = expected["file"]
        found = data(folder / name)
        symbols = found["symbols"]
        entry = symbols.get("EURUSD") or symbols.get("Mkt-RF") or next(iter(symbols.values()))
        ends = ("first", "last") if expected["order"] == "oldest first" else ("last", "first")
        tolerance = (
            5e-4 if "bid" in expected["close_column"] else 1e-5 if "mid" in expected["close_column"] else 0
        )
        assert found["rows"] == int(expected["rows"]), name
        assert entry["rows"] == int(expected["rows"]) - int(expected["rows_missing_close"]), name
        for theirs, ours in zip(("first", "last"), ends, strict=True):
            assert entry[f"{ours}_close"] == pytest.approx(
                float(expected[f"{theirs}_close"]), rel=tolerance, abs=0
            ), name
            zone = "America/New_York" if name.startswith("histdata") else "UTC"
            stamps = [
                pl.Series([text]).str.to_datetime(time_zone=zone)
                for text in (expected[f"{theirs}_parsed"], entry[ours])
            ]
            assert stamps[0].item() == stamps[1].item(), name


def test_real_vendor_files_specs_are_complete(assert_spec_is_complete, shared):
    for path in (shared / "data" / "vendor").glob("*.csv"):
        if not path.name.startswith(("expected", "fred", "kenfrench")):
            vendor = next((name for start, name in BARE.items() if path.name.startswith(start)), None)
            assert_spec_is_complete(path, format=vendor)


def test_every_research_file_loads(shared):
    for path in (shared / "data" / "research").iterdir():
        is_series = any(word in path.name for word in ("funding", "earnings", "rates"))
        found = data(path)
        assert (found["kind"], bool(found["symbols"])) == ("series" if is_series else "prices", True), (
            path.name
        )
