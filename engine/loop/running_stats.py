"""Drawdown at every step and the moments of daily returns, kept as the run goes."""

from fxsim.engine.kernels.formulas import fall
from fxsim.engine.loop.state import RunningStats
from fxsim.engine.native.intrinsics import rarely


def restart(stats: RunningStats, equity: float, cash_index: float) -> None:
    stats.initial = stats.peak = stats.trough = stats.marked = equity
    stats.marked_cash = cash_index
    stats.max_drawdown = stats.turnover = 0.0


def rescale(stats: RunningStats, factor: float) -> None:
    """As capital is added or taken away, which is no return."""
    stats.initial, stats.marked = stats.initial * factor, stats.marked * factor
    stats.peak, stats.trough = stats.peak * factor, stats.trough * factor


def follow(stats: RunningStats, equity: float) -> bool:
    """Returns whether the drawdown is at its deepest, as it is at ruin."""
    if rarely(equity > stats.peak):
        stats.peak = equity
        stats.trough = equity * (1.0 - stats.max_drawdown)
    elif rarely(equity <= stats.trough):
        stats.trough = equity
        stats.max_drawdown = max(stats.max_drawdown, fall(stats.peak, equity))
        return True
    return False


def excess_return(stats: RunningStats, equity: float, cash_index: float) -> float:
    """Since the last daily mark."""
    return equity / stats.marked - cash_index / stats.marked_cash if stats.marked > 0.0 else 0.0


def mark_day(stats: RunningStats, equity: float, cash_index: float) -> None:
    excess = excess_return(stats, equity, cash_index)
    stats.marked, stats.marked_cash = equity, cash_index
    stats.count += 1
    surprise = excess - stats.mean
    stats.mean += surprise / stats.count
    stats.squares += surprise * (excess - stats.mean)
    stats.downside += min(excess, 0.0) * min(excess, 0.0)
