"""Whether the stamps of a table of weights can be trusted to mean what they are taken to."""

import numpy as np

from fxsim.engine.base.durations import DAY, MONTH, WEEK
from fxsim.feeds.calendar.bar_clock import commonest, format_bar
from fxsim.feeds.calendar.markets import MONDAY, weekdays
from fxsim.feeds.calendar.periods import period_months
from fxsim.feeds.calendar.zones import to_wall
from fxsim.feeds.prices.source import PriceSource
from fxsim.feeds.series.weights import WeightRows


def name_own_bars(weights: WeightRows, source: PriceSource) -> bool:
    """Whether each row has a dated bar's stamp, and so moves with that bar whatever span it is given."""
    dating = source.clock.dating
    if dating is None or weights.last_days is not None or weights.dated != source.timing.dated:
        return False
    days, bars, length = dating(weights.stamps), dating(source.catalog.store.head), source.clock.bar // DAY
    return bool((np.isin(days, bars) | (days % length == commonest(bars % length))).all())


def left_label_note(weights: WeightRows, source: PriceSource) -> str | None:
    """Rebalancing as each period begins is ordinary, and looks the same as a period labelled by its start."""
    if (span := _span_begun(weights)) <= source.bar:
        return None
    length = format_bar(span)
    return (
        f"Weights are stamped at the start of each {length}, and each row is taken to be known by the close of "
        f"the bar with its stamp. If a row uses prices from later in its {length}, as after resample(…).last(), "
        "the results look ahead: stamp it with the last bar that it uses."
    )


def _span_begun(weights: WeightRows) -> int:
    """The length of the even periods that the stamps begin, or 0."""
    stamps = weights.stamps
    if weights.last_days is not None or len(stamps) < 3:
        return 0
    gaps = np.diff(stamps)
    gap = commonest(gaps)
    even = 2 * (gaps == gap).sum() >= len(gaps)
    if not weights.dated:
        walls = [stamps, *(to_wall(stamps, zone) for zone in weights.zones)]
        return gap if even and gap < DAY and any((wall % gap == 0).mean() > 0.5 for wall in walls) else 0
    if gap > WEEK and (months := commonest(period_months(stamps // DAY))):
        return months * MONTH
    return gap if even and gap % WEEK == 0 and commonest(weekdays(stamps // DAY)) == MONDAY else 0
