"""A result depends on what a plugin declares, and never on the words in its code."""

import pytest
from support import bars, stocks, trades

import fxsim


class Once(fxsim.Sleeve):
    sent: bool = False

    def on_bar(self, bar):
        if not self.sent:
            bar.order(0, 50)
            self.sent = True


class Described(Once):
    def asset_class(self):
        return "equity"


class Watchful(Once):
    highest: float = 0.0

    def on_bar(self, bar):
        self.highest = max(self.highest, bar.equity)
        if not self.sent:
            bar.order(0, 50)
            self.sent = True


@pytest.mark.parametrize("sleeve", [Once, Described, Watchful, fxsim.compiled(Watchful)])
def test_naming_or_reading_equity_does_not_change_a_quantity(sleeve):
    assert trades(stocks(bars(10, 10, 15, 15, 15), sleeve(), cash=1_000, start="2024-01-11")) == [(50, 15)]
