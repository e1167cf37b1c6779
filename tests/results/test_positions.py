import pytest
from busy_book import Scenario
from support import bars, buy, closes, rows, script, stocks

import fxsim

SPLIT = {"series": {"s": rows(["2024-01-11"], value=[2.0])}, "instruments": {"A": {"splits": "s"}}}


def test_positions_follow_fills_through_a_split_to_exactly_flat():
    result = stocks(bars(10, 10, 10, 5, 5, 5.5), script(buy(0.1), buy(0.2), None, 1.0, 0.0), cash=50, **SPLIT)
    assert result.positions["quantity"].to_list() == pytest.approx([0.1, 0.3, 0.6, 10, 0])
    result = stocks(bars(3, 7, 11, 13), script(0.3, 0.7, 0.0))
    assert result.to_pandas()["positions"]["quantity"].tolist()[2:] == [0.0]


def test_a_book_that_never_traded_has_no_positions():
    assert stocks(bars(1, 2), script()).positions.shape == (0, 3)


@pytest.mark.parametrize("fill", ["next_open", "same_close"])
def test_a_busy_books_last_positions_are_the_ledgers(fill):
    result = fxsim.run(Scenario(seed=1, fill=fill).config())
    latest = dict(result.positions.drop("time").rows())
    assert result.splits.height == result.delistings.height == 1
    assert {key: held for key, held in latest.items() if held} == pytest.approx(result.summary["positions"])


def test_positions_are_refused_where_a_fill_came_just_before_a_split_of_its_instant():
    prices = closes(freq="D", A=[10, 10, 10, 5, 5])
    result = fxsim.backtest(prices, script(None, 1.0), market="crypto", **SPLIT)
    with pytest.raises(fxsim.DataError, match="instant of a split"):
        result.positions  # noqa: B018
