"""Showing bars to features: a sleeve's own instruments, and longer bars built from them."""

from fxsim.engine.loop.calendar import period_ends_now, period_of
from fxsim.engine.loop.calls import call
from fxsim.engine.loop.state import ClockState, Resampled, View


def copy_bar(source: View, i: int, view: View, j: int) -> None:
    view.open[j], view.high[j], view.low[j] = source.open[i], source.high[i], source.low[i]
    view.close[j], view.volume[j], view.spread[j] = source.close[i], source.volume[i], source.spread[i]


def gather(view: View, bars: View) -> None:
    active = False
    for j in range(len(view.instrument)):
        i = view.instrument[j]
        view.fresh[j] = bars.fresh[i]
        if bars.fresh[i]:
            copy_bar(bars, i, view, j)
            active = True
    view.active = active


def advance_features(clock: ClockState, view: View) -> None:
    for feature in view.features:
        call(clock, feature)


def advance_resampled(clock: ClockState, resampled: Resampled) -> None:
    """A longer bar appears when its period ends or, if no bar closes then, at the next step."""
    if resampled.length:
        period = -(-clock.now // resampled.length)
        complete = period * resampled.length == clock.now
    else:
        period, complete = period_of(clock, resampled.schedule), period_ends_now(clock, resampled.schedule)
    if period > resampled.period:
        _publish(clock, resampled)
        resampled.period = period
    resampled.forming.time = period * resampled.length if resampled.length else clock.now
    _absorb(resampled.source, resampled.forming)
    for held in resampled.held:
        for at in range(len(held.words)):
            held.words[at] = held.live.words[at]
    if complete and period == resampled.period:
        _publish(clock, resampled)
        resampled.period += 1  # a bar on a holiday that ends this period goes into the next


def _absorb(source: View, forming: View) -> None:
    for j in range(len(source.fresh)):
        if source.fresh[j] and forming.fresh[j]:
            forming.high[j] = max(forming.high[j], source.high[j])
            forming.low[j] = min(forming.low[j], source.low[j])
            forming.close[j], forming.spread[j] = source.close[j], source.spread[j]
            forming.volume[j] += source.volume[j]
        elif source.fresh[j]:
            copy_bar(source, j, forming, j)
            forming.fresh[j] = True


def _publish(clock: ClockState, resampled: Resampled) -> None:
    view, forming = resampled.bars, resampled.forming
    view.time = forming.time
    gather(view, forming)
    if view.active:
        for j in range(len(forming.fresh)):
            forming.fresh[j] = False
        advance_features(clock, view)
