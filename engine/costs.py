"""The built-in cost models. Every amount is in the account currency."""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fxsim.engine.base.arrays import F64
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.features.moments import sma, volatility
from fxsim.engine.features.rolling import Window
from fxsim.engine.plugins.base import compiled
from fxsim.engine.plugins.contexts import Trade
from fxsim.engine.plugins.kinds import Amount, Cost, Feature
from fxsim.engine.plugins.scope import Instrument

BASIS_POINT = 1e-4

Rebatable = Annotated[float, Field(allow_inf_nan=False)]  # negative for a rebate


@compiled
class Fee(Cost):
    """Charges a commission of `bps` basis points of notional plus `per_unit`, and at least `minimum` an order.

    `maker_bps` and `taker_bps` replace `bps` for fills that make or take liquidity. A rebate is negative.

    >>> cost = fxsim.Fee(per_unit=0.005, minimum=1)  # in the account currency; all three are 0 by default
    """

    bps: Amount = 0.0
    per_unit: Amount = 0.0
    minimum: Amount = 0.0
    maker_bps: Rebatable | None = None
    taker_bps: Rebatable | None = None

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        self._making = self.bps if self.maker_bps is None else self.maker_bps
        self._taking = self.bps if self.taker_bps is None else self.taker_bps
        return {}

    def charge(self, trade: Trade, i: int) -> float:
        bps = self._taking + trade.maker[i] * (self._making - self._taking)
        fee = bps * BASIS_POINT * trade.notional[i] + self.per_unit * abs(trade.quantity[i])
        return float(max(fee, self.minimum) if self.minimum > 0.0 else fee)


@compiled
class Spread(Cost):
    """Charges each trade half of a bid-ask spread of `bps` basis points plus `pips`. Both are 0 by default.

    >>> cost = fxsim.Spread(pips=1.2, symbols=["EURUSD"])
    """

    bps: Amount = 0.0
    pips: Amount = 0.0
    width: F64

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        for instrument in _charged(self):
            if self.pips and instrument.pip is None:
                raise ConfigError(
                    f"{instrument.symbol} has no pip. Set `pip` under [instruments], or limit the cost by `symbols`."
                )
        return {"width": np.array([self.pips * (each.pip or 0.0) for each in self.scope.instruments])}

    def charge(self, trade: Trade, i: int) -> float:
        in_pips = abs(trade.quantity[i]) * trade._worth[i] * self.width[i]
        return float((trade.notional[i] * self.bps * BASIS_POINT + in_pips) / 2)


@compiled
class QuotedSpread(Cost):
    """Half of the data's own spread. Every run on bids and asks pays it."""

    name: str | None = "spread"

    def charge(self, trade: Trade, i: int) -> float:
        return float(abs(trade.quantity[i]) * trade._worth[i] * trade.spread[i] / 2)


@compiled
class Impact(Cost):
    """Charges `coefficient` x volatility x sqrt(quantity / average volume) of notional, over the last `window`.

    >>> cost = fxsim.Impact(coefficient=1, window=20)  # the defaults
    """

    coefficient: Amount = 1.0
    window: Window = 20
    _unmeasured: bool = False

    def features(self) -> dict[str, Feature]:
        for instrument in _charged(self):
            if not instrument.has_volume:
                raise ConfigError(f"{instrument.symbol} has no volume. Limit the cost by `symbols`.")
        return {
            "volatility": volatility(self.window, partial=True),
            "volume": sma(self.window, of="volume", partial=True),
        }

    def charge(self, trade: Trade, i: int) -> float:
        if math.isnan(trade.volatility[i]):
            self._unmeasured |= trade._is_live
            return 0.0
        if not trade.volume[i] > 0.0:
            if not trade._is_live:  # a record's trade, which the book may never make
                return 0.0
            raise ValueError("an instrument traded no volume in the whole window, so impact has no limit")
        participation = abs(trade.quantity[i]) / trade.volume[i]
        return float(self.coefficient * trade.volatility[i] * math.sqrt(participation) * trade.notional[i])

    def notes(self) -> list[str]:
        missed = (
            "Trades in an instrument's first three bars, or within `window` of a price of zero, paid no impact; "
            "a later `start` gives it history."
        )
        return [missed] if self._unmeasured else []


@compiled
class SoftTurnover(Cost):
    """Charges `low_bps` on the day's turnover, plus `steep_bps` on the square of the part past `knee` of equity.

    >>> cost = fxsim.SoftTurnover(low_bps=2, steep_bps=25, knee=0.10)  # the defaults
    """

    low_bps: Amount = 2.0
    steep_bps: Amount = 25.0
    knee: Amount = 0.10

    def charge(self, trade: Trade, i: int) -> float:
        added = trade.traded / trade.equity
        before, after = max(trade.turnover - self.knee, 0.0), max(trade.turnover + added - self.knee, 0.0)
        bps = self.low_bps * added + self.steep_bps * (after * after - before * before)
        return float(trade.equity * BASIS_POINT * bps * _part_of_trade(trade, i))


@compiled
class PerSwitch(Cost):
    """Charges `bps` of the capital whose rule or targets changed or, if `proportional`, of all that moved.

    >>> cost = fxsim.PerSwitch(bps=25, proportional=False)  # the defaults
    """

    bps: Amount = 25.0
    proportional: bool = False

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        if self.symbols and not self.proportional:
            raise ConfigError(
                "a switch belongs to no one instrument, so `symbols` needs proportional = true."
            )
        return {}

    def charge(self, trade: Trade, i: int) -> float:
        moved = (trade.traded + abs(trade.flow)) / 2  # cash moves too, by the flow
        capital = moved if self.proportional else trade.switched
        return float(capital * BASIS_POINT * self.bps * _part_of_trade(trade, i))


def _part_of_trade(trade: Trade, i: int) -> float:
    return float(trade.notional[i] / trade.traded) if trade.traded > 0.0 else 0.0


def _charged(cost: Cost) -> list[Instrument]:
    return [
        each
        for each in cost.scope.instruments
        if each.tradable and each.symbol in (cost.symbols or [each.symbol])
    ]
