import re

import pytest

from fxsim.engine.base.errors import DataError

HEADER, FIRST = "Date,Open,High,Low,Close,Volume", "2024-01-02,100,102,99,101,10"
PRICES = ("open", "high", "low", "close")


@pytest.mark.parametrize(
    ("row", "repaired", "blemish"),
    [
        ("2024-01-03,null,null,null,null,null", None, "missing_close"),
        ("2024-01-03,,104,99,103,10", (103, 104, 99, 103), "missing_part"),
        ("2024-01-03,101,,,103,10", (101, 103, 101, 103), "missing_part"),
        ("2024-01-03,105,104,100,103,10", (105, 105, 100, 103), "outside"),
        ("2024-01-03,101,104,100,99.5,10", (101, 104, 99.5, 99.5), "outside"),
        ("2024-01-03,10.1,104,100,103,10", (100, 104, 100, 103), "wild_open"),
        (FIRST, None, "duplicate"),
        ("2024-01-03,101,101,101,101,0", None, "filler"),
    ],
)
@pytest.mark.parametrize("rows", [1, 100])
def test_a_blemish_is_repaired_by_its_rule_and_counted(load, write, row, repaired, blemish, rows):
    loaded = load(write(HEADER, FIRST, row), rows)
    assert loaded.frame.select(PRICES).rows() == [(100, 102, 99, 101), *([repaired] if repaired else [])]
    assert loaded.counts == {blemish: 1}
    assert "prices.csv: 1 row " in loaded.notes


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2024-01-03,101,104,100,-103,10", "the close is -103"),
        ("2024-01-03,0,104,100,103,10", "the open is 0"),
        ("2024-01-03,101,inf,100,103,10", "the high is inf"),
        ("2024-01-03,101,100,104,103,10", "the high of 100 is below the low of 104"),
        ("2024-01-03,101,104,100,1030,10", "the close of 1030 is far outside the low of 100 and high of 104"),
        ("2024-01-03,101,104,100,103,-1", "a volume of -1"),
    ],
)
def test_an_impossible_price_names_file_line_and_value(load, write, row, message):
    with pytest.raises(DataError, match=rf"^prices\.csv, line 5 .*{re.escape(message)}"):
        load(write("A title", HEADER, FIRST, "", row))


def test_conflicting_duplicates_name_both_lines(load, write):
    path = write(
        "date,symbol,close", "2024-01-02,A,1", "2024-01-02,B,2", "2024-01-03,B,3", "2024-01-02,B,2.5"
    )
    with pytest.raises(DataError, match=r"line 3 and prices\.csv, line 5 \(B, .*close 2 and 2\.5"):
        load(path)


def test_a_file_without_a_single_close_is_refused(load, write):
    with pytest.raises(DataError, match="has no usable prices"):
        load(write(HEADER, "2024-01-02,1,2,1,,5"))


def test_flat_bars_are_kept_when_they_move_or_the_symbol_never_has_volume(load, write):
    fund = [f"2024-01-0{day},1,1,1,1,0,FUND" for day in (2, 3, 4)]
    loaded = load(write(f"{HEADER},Symbol", f"{FIRST},A", "2024-01-03,102,102,102,102,0,A", *fund))
    assert (loaded.frame.height, loaded.counts) == (5, {})


def test_a_volume_of_zero_throughout_is_no_volume(load, write):
    assert "volume" not in load(write(HEADER, "2024-01-02,100,102,99,101,0")).source.fields


def test_adjusted_closes_are_followed_and_the_bar_is_scaled(load, write):
    path = write(f"{HEADER},Adj Close", "2024-01-02,98,104,96,100,10,50", "2024-01-03,50,53,49,51,20,51")
    loaded = load(path)
    assert loaded.frame.select(*PRICES, "volume").rows() == [(49, 52, 48, 50, 20), (50, 53, 49, 51, 20)]
    assert loaded.source.adjusted
    assert "follow the adjusted series" in loaded.notes
    raw = load(path, adjusted=False)
    assert (raw["close"], raw.source.adjusted) == ([100, 51], False)


def test_raw_opens_are_not_mixed_with_an_adjusted_close(load, write):
    loaded = load(write("Date,Open,Adj Close", "2024-01-02,98,50"))
    assert (loaded["close"], loaded.source.fields, loaded.source.adjusted) == ([50], set(), True)


def test_bid_and_ask_bars_become_mids_and_spreads(load, write):
    header = "date,bidopen,bidclose,bidhigh,bidlow,askopen,askclose,askhigh,asklow"
    loaded = load(write(header, "2024-01-02,100,102,104,98,101,104,106,99"))
    assert loaded.frame.select(*PRICES, "open_spread", "close_spread").row(0) == (100.5, 105, 98.5, 103, 1, 2)


def test_a_slightly_crossed_quote_has_no_spread_and_a_wild_one_is_an_error(load, write):
    loaded = load(write("time,bid,ask", "2024-01-02 09:00,100.25,100"))
    assert (loaded["close"], loaded["close_spread"], loaded.counts) == ([100.125], [0], {"crossed": 1})
    with pytest.raises(DataError, match=r"line 2 .*the ask of 90 is far below the bid of 100"):
        load(write("time,bid,ask", "2024-01-02 09:00,100,90"))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("rows", [1, 100])
def test_ticks_that_share_a_stamp_merge_into_the_last(load, write, order, rows):
    ticks = ["2024-01-02 09:00:00,10,1", "2024-01-02 09:00:00,11,2", "2024-01-02 09:00:03,12,4"]
    loaded = load(write("time,price,size", *ticks[::order]), rows)
    assert (loaded["close"], loaded["volume"], loaded.counts) == ([11, 12], [3, 4], {"same_stamp": 1})
