"""Drawdown at every step and the moments of daily returns, kept as the run goes."""

from fxsim.engine.kernels.formulas import fall
from fxsim.engine.loop.state import Track
from fxsim.engine.native.intrinsics import rarely


def restart(track: Track, equity: float, cash_index: float) -> None:
    track.initial = track.peak = track.trough = track.marked = equity
    track.marked_cash = cash_index
    track.max_drawdown = track.turnover = 0.0


def rescale(track: Track, factor: float) -> None:
    """As capital is added or taken away, which is no return."""
    track.initial, track.marked = track.initial * factor, track.marked * factor
    track.peak, track.trough = track.peak * factor, track.trough * factor


def follow(track: Track, equity: float) -> bool:
    """Returns whether the drawdown is at its deepest, as it is at ruin."""
    if rarely(equity > track.peak):
        track.peak = equity
        track.trough = equity * (1.0 - track.max_drawdown)
    elif rarely(equity <= track.trough):
        track.trough = equity
        track.max_drawdown = max(track.max_drawdown, fall(track.peak, equity))
        return True
    return False


def excess_return(track: Track, equity: float, cash_index: float) -> float:
    """Since the last daily mark."""
    return equity / track.marked - cash_index / track.marked_cash if track.marked > 0.0 else 0.0


def mark_day(track: Track, equity: float, cash_index: float) -> None:
    excess = excess_return(track, equity, cash_index)
    track.marked, track.marked_cash = equity, cash_index
    track.count += 1
    surprise = excess - track.mean
    track.mean += surprise / track.count
    track.squares += surprise * (excess - track.mean)
    track.downside += min(excess, 0.0) * min(excess, 0.0)
