"""What a risk-based portfolio's sleeve and policy share: its parameters, and the way from returns to weights."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fxsim.engine.api import ConfigError
from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.kernels.formulas import FLAT_DEVIATION
from fxsim.engine.plugins.kinds import Stage
from fxsim.strategies.allocation import marks_in
from fxsim.strategies.caps import SLACK
from fxsim.strategies.portfolios.covariance import covariance_of, shrunk_correlation
from fxsim.strategies.portfolios.hierarchy import hrp
from fxsim.strategies.portfolios.optimal import min_variance, risk_parity


class RiskBased(Stage):
    """Shares capital among its members, which are instruments or sleeves, by their last `window` days' returns."""

    window: Annotated[int, Field(ge=3, le=100_000)] = 252
    max_weight: Annotated[float, Field(gt=0, le=1)] = 1.0
    shrinkage: Annotated[float, Field(ge=0, le=1)] | None = None
    _decisions: int = 0  # that were traded
    _unmeasured: int = 0  # those at which no member's risk was known
    _underinvested: int = 0  # those at which the cap left cash
    by_name: I64  # the members, in an order that does not depend on the config's

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        if n * self.max_weight < 1.0 - SLACK:
            kind = "instruments" if self.scope.instruments else "sleeves"
            raise ConfigError(
                f"max_weight = {self.max_weight:g} cannot be met: its {n} {kind} would hold only "
                f"{n * self.max_weight:g} of the capital. It must be at least 1/{n}."
            )
        self.intensity = math.nan if self.shrinkage is None else self.shrinkage
        return {"by_name": np.argsort(self.scope.names)}

    def _marks(self) -> int:
        return marks_in(self.window, self.scope)

    def _solve(self, correlation: F64, volatility: F64) -> F64:
        raise NotImplementedError

    def _set_weights(self, weights: F64, returns: F64, volatility: F64, trading: bool) -> None:
        """`returns` has a row for each member. One whose volatility is 0 gets nothing."""
        members = np.empty(len(weights), np.int64)
        risks = np.empty(len(weights))
        count = 0
        for i in self.by_name:
            weights[i] = 0.0
            members[count], risks[count] = i, volatility[i]
            count += volatility[i] >= FLAT_DEVIATION
        room = count * self.max_weight
        shares = np.full(count, min(self.max_weight, 1.0 / max(count, 1)))
        if room > 1.0 + SLACK:
            shares = self._solve(shrunk_correlation(returns, members[:count], self.intensity), risks[:count])
        for k in range(count):
            weights[members[k]] = shares[k]
        if not trading:  # only the warm-up's last decision is traded
            self._decisions = self._unmeasured = self._underinvested = 0
        self._decisions += 1
        self._unmeasured += count == 0
        self._underinvested += 0.0 < room < 1.0 - SLACK

    def notes(self) -> list[str]:
        name, of_all = type(self).__name__, f"of {self._decisions:,} rebalances"
        kind = "instrument" if self.scope.instruments else "sleeve"
        notes = []
        if self._unmeasured:
            notes.append(
                f"{name} held cash at {self._unmeasured:,} {of_all}, because no {kind}'s risk could be measured "
                f"over its `window` of {self.window} days."
            )
        if self._underinvested:
            notes.append(
                f"{name} kept some cash at {self._underinvested:,} {of_all}, because too few {kind}s could be "
                f"held for its `max_weight` of {self.max_weight:g}."
            )
        return notes


class ByRiskParity(RiskBased):
    def _solve(self, correlation: F64, volatility: F64) -> F64:
        return risk_parity(covariance_of(correlation, volatility), self.max_weight)


class ByMinVariance(RiskBased):
    def _solve(self, correlation: F64, volatility: F64) -> F64:
        return min_variance(covariance_of(correlation, volatility), self.max_weight)


class ByHierarchy(RiskBased):
    linkage: Literal["ward", "single"] = "ward"

    def arrays(self, n: int) -> dict[str, NDArray[Any]]:
        self.is_ward = self.linkage == "ward"
        return super().arrays(n)

    def _solve(self, correlation: F64, volatility: F64) -> F64:
        return hrp(correlation, covariance_of(correlation, volatility), self.max_weight, self.is_ward)
