"""A sleeve that collects a perpetual's funding, hedged with spot."""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fxsim.engine.api import DAY, Bar, ConfigError, Feature, Sleeve, compiled, series_age, series_mean, sma
from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.durations import parse_duration
from fxsim.strategies.liveness import Duration, live_until


@compiled
class FundingCarry(Sleeve):
    """Long spot and short as much of its perpetual while the mean of `funding` over `window` is positive.

    The legs are worth `gross` of the capital together, and are resized once that is off by `drift` of itself.
    `hedges` gives each perpetual's spot symbol where the names do not tell.

    >>> sleeve = fxsim.FundingCarry(funding="funding", window="30d", gross=1, drift=0.25)  # the defaults
    """

    sizes_from_equity = True

    funding: str = "funding"
    window: Duration = "30d"
    gross: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 1.0
    drift: Annotated[float, Field(gt=0)] = 0.25
    hedges: dict[str, str] | None = None
    stale: Duration = "5d"

    legs: I64  # each pair's perpetual and spot
    multipliers: F64
    steps: F64  # the coins that each pair trades in, or 0

    def features(self) -> dict[str, Feature]:
        found, perpetuals = (
            self.scope.find_series(self.funding),
            [self.scope.names[i] for i, _ in self._legs()],
        )
        for symbol in perpetuals:
            if found.slot(symbol) < 0 or (not found.keys and len(perpetuals) > 1):
                raise ConfigError(f"the series '{self.funding}' has no rows under the symbol {symbol}.")
        return {
            "mean_funding": sma(self.window, of=series_mean(self.funding)),
            "age": series_age(self.funding),
            "live_until": live_until(self.stale),
        }

    def _legs(self) -> list[tuple[int, int]]:
        scope = self.scope
        hedges = self.hedges or {
            each.symbol: self._spot_of(each.base) for each in scope.instruments if not each.funded
        }
        legs = [(scope.index(perpetual), scope.index(spot)) for perpetual, spot in hedges.items()]
        if not legs or any(scope.instruments[perpetual].funded for perpetual, _ in legs):
            raise ConfigError(
                f'its perpetuals must pay funding: give each funding = "{self.funding}" under [instruments].'
            )
        if len({i for pair in legs for i in pair}) < 2 * len(legs):
            raise ConfigError("each perpetual needs a spot symbol of its own. Pair them in `hedges`.")
        for each in (scope.instruments[i] for pair in legs for i in pair):
            if each.currency != scope.currency:
                raise ConfigError(
                    f"{each.symbol} is priced in {each.currency} and the account is in {scope.currency}. "
                    "It sizes by price, so they must be the same."
                )
        return legs

    def _spot_of(self, coin: str | None) -> str:
        spots = [each for each in self.scope.instruments if each.funded]
        matches = (
            spots if len(self.scope.names) == 2 else [each for each in spots if coin and each.base == coin]
        )
        if len(matches) != 1:
            raise ConfigError(
                'say which spot symbol hedges each perpetual, as in hedges = { "BTC-PERP" = "BTCUSD" }.'
            )
        return matches[0].symbol

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        self.days, legs = parse_duration(self.window) / DAY, np.array(self._legs())
        multipliers = np.array([each.multiplier for each in self.scope.instruments])
        lots = np.array([each.lot for each in self.scope.instruments]) * multipliers
        return {"legs": legs, "multipliers": multipliers, "steps": lots[legs].max(axis=1)}

    def on_bar(self, bar: Bar) -> None:
        for pair in range(len(self.legs)):
            perpetual, spot = self.legs[pair, 0], self.legs[pair, 1]
            is_settled = bar.on_order(perpetual) == 0.0 and bar.on_order(spot) == 0.0
            if bar.fresh[perpetual] and bar.fresh[spot] and is_settled:
                coins = self._coins(bar, pair)
                self._hold(bar, spot, coins)
                self._hold(bar, perpetual, -coins)
            elif (
                (is_settled and (bar.position[perpetual] == 0.0) != (bar.position[spot] == 0.0))
                or bar.time > bar.live_until[perpetual]
                or bar.time > bar.live_until[spot]
            ):  # one leg was delisted or has stopped, and the other is no hedge alone
                for leg in (perpetual, spot):
                    if bar.on_order(leg) == 0.0:
                        self._hold(bar, leg, 0.0)

    def _coins(self, bar: Bar, pair: int) -> float:
        """Orders, not weights: a weight is sized at each leg's own price, which would unbalance the hedge."""
        perpetual, spot, step = self.legs[pair, 0], self.legs[pair, 1], self.steps[pair]
        if not (bar.mean_funding[perpetual] > 0.0 and bar.age[perpetual] < self.days and bar.equity > 0.0):
            return 0.0
        held = float(bar.position[spot] * self.multipliers[spot])
        wanted = float(self.gross * bar.equity / len(self.legs) / (bar.close[spot] + bar.close[perpetual]))
        if held > 0.0 and abs(held / wanted - 1.0) <= self.drift:
            return held
        return float(math.floor(wanted / step) * step) if step > 0.0 else wanted

    def _hold(self, bar: Bar, i: int, coins: float) -> None:
        quantity = coins / self.multipliers[i] - bar.position[i]
        if abs(quantity) > 1e-12 * abs(bar.position[i]):
            bar.order(i, quantity)
