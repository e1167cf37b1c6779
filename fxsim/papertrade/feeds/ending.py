"""How far replayed files settle the steps, whatever rows are added to them."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from fxsim.engine.base.durations import DAY, LONG_AGO, NEVER
from fxsim.engine.io.batch import Batch
from fxsim.feeds.base.rows import between, size
from fxsim.feeds.live.schedule import Schedule
from fxsim.feeds.prices.source import PriceSource
from fxsim.planning.plan import Plan

_WEEKEND = 4 * DAY  # with a holiday


def settled_until(plan: Plan) -> int:
    """The latest instant that no symbol's next bar could alter. One whose bar is long past due has stopped."""
    end, closes = plan.end()[0], {source: _last_close(source) for source in plan.inputs.sources}
    last = min(end, max(closes.values()))
    ending = (source for source, close in closes.items() if close <= end + 2 * max(source.bar, DAY))
    bars = (bar for source in ending for bar in _next_bars(source))
    return min((frontier for frontier, due in bars if due >= last), default=NEVER)


def _last_close(source: PriceSource) -> int:
    return int(source.clock.closes(np.array([source.last_stamp]))[0])


def _next_bars(source: PriceSource) -> Iterator[tuple[int, int]]:
    """After the last row of each symbol that has a recent one."""
    schedule, last = Schedule(source, source.new_resampler(Counter())), np.full(len(source.symbols), LONG_AGO)
    start = _last_close(source) - 2 * source.clock.bar - (_WEEKEND if source.clock.dating else 0)
    for rows in source.bars(Counter(), start=start, as_written=True):
        schedule.observe(rows)
        last[rows["instrument"]] = rows["time"]
    return map(schedule.next_bar, np.unique(last[last > LONG_AGO]).tolist())


def head_of(batch: Batch, until: int) -> Batch | None:
    """Its steps up to an instant."""
    if not size(closes := between(batch.closes, None, until)):
        return None
    last = int(closes["time"][-1])
    return Batch(closes, between(batch.opens, None, last - 1), between(batch.market_events, None, last))
