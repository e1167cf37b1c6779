"""Orders, doubtful bars and dead instruments, in the report and in the terminal."""

import pandas as pd
import pytest
from rigs.pages import Page

import fxsim
from fxsim.cli.summary import print_summary


class Bracket(fxsim.Sleeve):
    def on_bar(self, bar):
        if bar.close[0] == 100:
            bar.order(0, 10, stop=102, stop_loss=101, take_profit=105)
            bar.cancel(0, bar.order(0, 5, limit=50))
            bar.order(1, 1)


@pytest.fixture
def result(tmp_path):
    """A's second bar loses 1 a unit or gains 3. B is bought there, and has no later price."""
    bars = [(100, 100, 100, 100), (100, 106, 100, 103), *[(103, 104, 102, 103)] * 4]
    prices = pd.DataFrame(bars, pd.date_range("2024-01-01", periods=6), ["open", "high", "low", "close"])
    data = {"A": prices, "B": prices.head(2)}
    return fxsim.backtest(data, Bracket(), market="crypto", dead_after=2, out=tmp_path / "run")


def test_the_report(result):
    page = Page(fxsim.report(result))
    counts = {"placed": "3", "cancelled": "1", "market": "1", "stop": "1", "stop_loss": "1"}
    assert page.exports["orders.csv"] == [{"sleeve": "bracket", **counts}]
    for words in ("In 1 bar,", "are 40.00 USD apart", "1 position closed", "record, after costs"):
        assert words in page.text


def test_a_folder_without_orders_shows_their_triggers(result, tmp_path):
    (tmp_path / "run" / "orders.parquet").unlink()
    page = Page(fxsim.report(tmp_path / "run"))
    assert page.exports["orders.csv"] == [{"sleeve": "bracket", "market": "1", "stop": "1", "stop_loss": "1"}]
    assert "were not recorded" in page.text


def test_the_terminal(result, capsys):
    print_summary(result.summary)
    printed = " ".join(capsys.readouterr().out.split())
    for words in ("Closed as dead 1", "Ambiguous bars 1", "P&L at stake 40", "record, after costs"):
        assert words in printed
