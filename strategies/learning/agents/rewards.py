"""What a step earns. The functions are compiled into the environments' step."""

import math
from typing import NamedTuple

from fxsim.engine.base.arrays import F64
from fxsim.engine.base.durations import DAY, SECOND, YEAR
from fxsim.engine.kernels.formulas import sharpe_ratio
from fxsim.engine.native.structs import Struct
from fxsim.strategies.learning.agents.design import REWARDS, Design, decides_every

LOG_RETURN, SHARPE_CHANGE, SHARPE_LEVEL = range(3)
WORST_GROWTH = 0.01  # ruin has no logarithm, so it counts as a loss of 99%


class Outcome(NamedTuple):
    """What happened between two decisions. Each field is an array with a value a lane."""

    reward: F64  # the built-in one with its penalties; beside a user's own, that is `log_return`
    equity: F64
    portfolio_return: F64  # net of costs, and in excess of what cash earned
    market_return: F64
    drawdown: F64
    change: F64  # in the action, in its own units
    turnover: F64
    drift: F64  # the allocations' distance from equal weight


REWARD, EQUITY, PORTFOLIO_RETURN, MARKET_RETURN, DRAWDOWN, CHANGE, TURNOVER, DRIFT = range(8)


class Payoff(Struct):
    kind: int
    scale: float
    drawdown_penalty: float
    drawdown_limit: float
    change_penalty: float
    turnover_penalty: float
    drift_penalty: float
    annualiser: float = 1.0  # set once the decisions have been counted
    window: int  # of returns; 0 for the log return


class Recent(Struct):
    """An episode's latest returns."""

    ring: F64
    position: int = 0
    sharpe: float = 0.0


def new_payoff(design: Design) -> Payoff:
    kind = REWARDS.index(design.reward) if isinstance(design.reward, str) else LOG_RETURN
    # Per cent a day. Shorter bars are scaled up as their volatility falls, to stay above the networks' noise.
    bar = design.scope.bar if decides_every(design) == "bar" else DAY
    per_cent = 100.0 * math.sqrt(max(DAY / max(bar, SECOND), 1.0))
    return Payoff(
        kind=kind,
        scale=design.reward_scale or (per_cent if kind == LOG_RETURN else 1.0),
        drawdown_penalty=design.drawdown_penalty,
        drawdown_limit=design.drawdown_limit,
        change_penalty=design.change_penalty,
        turnover_penalty=design.turnover_penalty,
        drift_penalty=design.drift_penalty,
        window=0 if kind == LOG_RETURN else design.reward_window,
    )


def steps_per_year(design: Design, steps_a_day: float) -> float:
    every, scope = decides_every(design), design.scope
    if every == "bar" and scope.bar <= DAY:
        return scope.periods_per_year * steps_a_day
    if every == "bar":
        return min(scope.periods_per_year, round(YEAR / scope.bar) or YEAR / scope.bar)
    return min(scope.periods_per_year, {"week": 52, "month": 12}.get(every, math.inf))


def rolling_sharpe(payoff: Payoff, recent: Recent) -> float:
    """0 where the returns do not vary."""
    count, mean, squares = payoff.window, 0.0, 0.0
    for k in range(count):
        mean += recent.ring[k] / count
    for k in range(count):
        squares += (recent.ring[k] - mean) * (recent.ring[k] - mean)
    ratio = sharpe_ratio(mean, math.sqrt(squares / (count - 1)))
    return 0.0 if math.isnan(ratio) else ratio * payoff.annualiser


def pay(payoff: Payoff, recent: Recent, outcome: F64) -> float:
    excess = outcome[PORTFOLIO_RETURN]
    if payoff.kind == LOG_RETURN:
        gain = math.log(max(1.0 + excess, WORST_GROWTH))
    else:
        recent.ring[recent.position % payoff.window] = excess
        recent.position += 1
        before, recent.sharpe = recent.sharpe, rolling_sharpe(payoff, recent)
        gain = recent.sharpe - before if payoff.kind == SHARPE_CHANGE else recent.sharpe
    return float(
        payoff.scale * gain
        - payoff.drawdown_penalty * max(outcome[DRAWDOWN] - payoff.drawdown_limit, 0.0)
        - payoff.change_penalty * outcome[CHANGE]
        - payoff.turnover_penalty * outcome[TURNOVER]
        - payoff.drift_penalty * outcome[DRIFT]
    )
