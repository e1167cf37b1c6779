"""Round trips, worked by hand."""

import numpy as np
import pandas as pd
import pytest
from support import allocate, bars, buy, closes, near, random_bars, rows, script, stocks

import fxsim


def told(result, *columns):
    return [pytest.approx(row) for row in result.trades.select(columns).rows()]


def test_a_position_that_is_scaled_is_one_trade_and_one_that_is_reversed_is_two():
    """Buy 10 at 100 and 30 at 104, sell 20 at 110, and sell 50 at 108. Each unit pays 0.1."""
    prices = bars(100, (100, 103, 97, 102), (104, 106, 101, 105), (110, 115, 109, 109), (108, 112, 104, 105))
    result = stocks(prices, script(buy(10), buy(30), buy(-20), buy(-50)), costs=fxsim.Fee(per_unit=0.1))
    assert told(result, "side", "quantity", "entry_price", "exit_price", "costs", "pnl", "exit_reason") == [
        ("long", 40, 103, 109, 8, 232, "market"),
        ("short", 30, 108, None, 3, 87, None),
    ]
    # At worst, 40 units that cost 103 were at 101. At best, 140 had been taken and 20 units were at 115.
    assert told(result, "mae", "mfe") == [(-80, 380), (-120, 120)]
    assert [time and time.day for time in result.trades["exit_time"]] == [12, None]
    assert result.trades["order"].to_list() == result.orders["id"].gather([0, 3]).to_list()
    assert result.pnl(by="side").rows() == [("long", 240, 0, 8, 232), ("short", 90, 0, 3, 87)]
    assert result.summary["trades"] == {"count": 1, "win_rate": 1, "profit_factor": None, "expectancy": 232}


def test_a_bar_in_which_a_position_changed_lends_it_no_high_or_low():
    prices = bars(100, (100, 130, 97, 99), (99, 103, 96, 101), (100, 120, 80, 90), 90)
    result = stocks(prices, script(buy(10, limit=98, stop_loss=95)))
    assert told(result, "entry_price", "exit_price", "mae", "mfe", "exit_reason") == [
        (98, 95, -30, 50, "stop_loss")
    ]


def test_one_sleeves_fills_inside_a_bar_leave_anothers_extremes_alone():
    prices = bars(100, 100, (100, 130, 90, 99), 99)
    sleeves = [script(buy(1), name="holds"), script(None, buy(1, limit=95), name="dips")]
    assert told(stocks(prices, sleeves), "sleeve", "mae", "mfe") == [("holds", -10, 30), ("dips", 0, 4)]


def test_sleeves_that_offset_each_other_have_their_own_trades_and_no_exposure():
    sleeves = [script(1.0, None, 0.0, name="up"), script(-1.0, None, 0.0, name="down")]
    result = stocks(bars(10, 10, 11, 12), sleeves, cash=200, costs=fxsim.Fee(bps=100))
    assert told(result, "sleeve", "pnl", "exit_reason") == [("up", 20, "target"), ("down", -20, "target")]
    assert result.fills.is_empty()
    assert result.weights.columns == ["date"]
    assert result.summary["max_leverage"] == result.exposure["gross"].max() == 0


def test_a_split_restates_a_trade_and_a_dividend_is_its_carry():
    """5 at 90 become 7 at 60, and half a share is paid in cash. The 7 get 1 each, and are sold at 64."""
    series = {
        "splits": rows(["2024-01-10"], symbol=["A"], value=[1.5]),
        "dividends": rows(["2024-01-11"], symbol=["A"], value=[1.0]),
    }
    terms = {"A": {"splits": "splits", "dividends": "dividends", "lot": 1}}
    sleeve = script(buy(5), None, None, buy(-7))
    result = stocks(bars(90, (90, 96, 90, 90), 60, 59, 64), sleeve, series=series, instruments=terms)
    assert told(result, "quantity", "entry_price", "exit_price", "carry", "pnl", "mae", "mfe") == [
        (7.5, 60, 60 + 28 / 7.5, 7, 35, -7, 30)
    ]


def test_a_dead_instruments_later_payout_changes_its_trade():
    prices = closes(A=[10, 10, 12, *[np.nan] * 7], B=[1] * 10)
    series, terms = {"gone": rows(["2024-01-18"], symbol=["A"], value=[3.0])}, {"A": {"delisting": "gone"}}
    result = stocks(prices, script(buy(10)), series=series, instruments=terms, dead_after=2)
    assert told(result, "exit_price", "pnl", "mfe", "exit_reason") == [(3, -70, 20, "delisted")]
    assert result.trades["exit_time"][0].day == 12
    assert result.summary["trades"] == {"count": 1, "win_rate": 0, "profit_factor": 0, "expectancy": -70}
    assert result.pnl()["net"][0] == near(result.summary["net_pnl"])


@pytest.mark.parametrize(("hedged", "pnl"), [(False, 110 * 1.5 - 100 * 1.25), (True, 10 * 1.5)])
def test_a_foreign_trade_is_converted_as_the_ledger_converts_it(hedged, pnl):
    data = [
        {"path": closes(A=[100, 100, 110, 110, 110])},
        {"path": closes(EURUSD=[1.25, 1.25, 1.5, 1.5, 1.4]), "tradable": False},
    ]
    terms = {"A": {"currency": "EUR", "hedged": hedged}}
    result = stocks(data, script(buy(1), None, buy(-1)), instruments=terms)
    assert told(result, "pnl", "mfe") == [(pnl, pnl)]
    assert result.summary["net_pnl"] == near(pnl)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"max_drawdown": 0.1}, "halt"),
        ({"leverage": 4, "close_out": 1.0}, "close_out"),
        ({"policies": allocate(1, 1, 0)}, "policy"),
    ],
)
def test_what_ends_a_trade_from_outside_is_named(settings, reason):
    result = stocks(bars(100, 100, 80, 80, 80), script(3.0), **settings)
    assert result.trades["exit_reason"].to_list() == [reason]


class Crosses(fxsim.Sleeve):
    """Turns when two means cross, with a stop and a target."""

    def features(self):
        return {"fast": fxsim.sma(5), "slow": fxsim.sma(20)}

    _side: float = 0.0

    def on_bar(self, bar):
        side, close = np.nan_to_num(np.sign(bar.fast[0] - bar.slow[0])), bar.close[0]
        if side * self._side < 0:
            exits = {"stop_loss": close * (1 - 0.04 * side), "take_profit": close * (1 + 0.06 * side)}
            bar.order(0, 100 * side - bar.position[0], **exits)
        self._side = side


def test_trades_equal_those_of_backtesting_py():
    peer = pytest.importorskip("backtesting.backtesting")
    prices = random_bars(7, 1500, freq="D")

    class Peer(peer.Strategy):
        def init(self):
            close = pd.Series(self.data.Close)
            self.side = self.I(lambda: np.sign(close.rolling(5).mean() - close.rolling(20).mean()))

        def next(self):
            side, close = self.side[-1], self.data.Close[-1]
            if side * self.side[-2] < 0:
                exits = {"sl": close * (1 - 0.04 * side), "tp": close * (1 + 0.06 * side)}
                (self.buy if side > 0 else self.sell)(size=100, **exits)

    terms = {"cash": 1e6, "commission": 0.001, "exclusive_orders": True, "finalize_trades": False}
    with pytest.warns(UserWarning, match="remain open"):
        stats = peer.Backtest(prices.rename(columns=str.capitalize), Peer, **terms).run()
    result = fxsim.backtest({"A": prices}, Crosses(), market="crypto", costs=fxsim.Fee(bps=10))
    ours, theirs = result.to_pandas().trades.dropna(subset="exit_time"), stats["_trades"]
    assert set(ours["exit_reason"]) == {"market", "stop_loss", "take_profit"}
    assert list(ours["quantity"] * np.where(ours["side"] == "long", 1, -1)) == list(theirs["Size"])
    assert list(ours["entry_time"].dt.date) == list(theirs["EntryTime"].dt.date)
    pairs = {"entry_price": "EntryPrice", "exit_price": "ExitPrice", "pnl": "PnL", "costs": "Commission"}
    assert ours[list(pairs)].to_numpy() == near(theirs[list(pairs.values())].to_numpy())
    assert 100 * result.summary["trades"]["win_rate"] == near(stats["Win Rate [%]"])


def test_a_foreign_trades_extremes_do_not_pair_one_days_price_with_the_next_days_rate():
    """Ten shares are worth 1,000, 900 and 1,000 dollars as the euro halves. They were never worth 450."""
    data = {"A": bars(100, 100, 90, 200), "EURUSD": bars(1, 1, 1, 0.5)}
    result = stocks(data, script(buy(10), symbols=["A"]), instruments={"A": {"currency": "EUR"}})
    assert told(result, "pnl", "mae", "mfe") == [(0, -100, 0)]
