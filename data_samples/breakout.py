"""A London breakout: stop orders on both sides of the night's range, in two halves."""

import fxsim

LONDON_OPEN = 8 * 60  # minutes after midnight
LONDON_CLOSE = 16 * 60


@fxsim.compiled
class Breakout(fxsim.Sleeve):
    sizes_from_equity = True

    risk: float = 0.01  # of equity, lost at the stop
    atrs: float = 2.0  # from the entry to the stop, and to the target
    at_break_even: bool = False

    def features(self) -> dict[str, fxsim.Feature]:
        return {
            "clock": fxsim.clock("Europe/London"),
            "top": fxsim.highest("8h"),
            "bottom": fxsim.lowest("8h"),
            "atr": fxsim.atr(14).on("1h"),
        }

    def on_bar(self, bar: fxsim.Bar) -> None:
        orders = bar.open_orders(0)
        if bar.clock[0] == LONDON_OPEN and bar.atr[0] > 0:
            self.enter(bar, bar.top[0], bar.bottom[0], self.atrs * bar.atr[0])
        elif bar.clock[0] >= LONDON_CLOSE and len(orders) > 0:
            bar.cancel(0)
            bar.order(0, -bar.position[0])
        elif len(orders) == 1 and not self.at_break_even:  # the other half has met its target
            bar.amend(orders[0], stop_loss=bar.entry_price[0])
            self.at_break_even = True

    def enter(self, bar: fxsim.Bar, top: float, bottom: float, span: float) -> None:
        loss_a_unit = span / bar.close[0] * bar.unit_value(0)
        half = self.risk * bar.equity / loss_a_unit / 2
        long = bar.order(0, half, stop=top, stop_loss=top - span, take_profit=top + span)
        bar.order(0, -half, stop=bottom, stop_loss=bottom + span, take_profit=bottom - span, oco=long)
        long = bar.order(0, half, stop=top, stop_loss=top - span)
        bar.order(0, -half, stop=bottom, stop_loss=bottom + span, oco=long)
        self.at_break_even = False
