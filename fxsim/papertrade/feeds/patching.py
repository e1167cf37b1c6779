"""Putting the bars that followed files now have in place of those that a session took."""

from collections.abc import Iterator, Mapping

import numpy as np

from fxsim.engine.base.durations import NEVER
from fxsim.engine.io.batch import Batch
from fxsim.feeds.base.rows import Rows, between, size
from fxsim.papertrade.resume.restatement import matched
from fxsim.planning.plan import BATCH_ROWS, Plan


def patched(past: Batch, plan: Plan, sources: Mapping[int, Rows]) -> Batch:
    """`sources` has the bars of some, by their place in the config. Bars that only one side has are as they were."""
    merger = plan.merger()
    for k, bars in sources.items():
        merger.add(k, bars)
    if not (len(past) and (now := merger.take(NEVER))):
        return past
    return Batch(_with(past.closes, now.closes), _with(past.opens, now.opens), past.market_events)


def _with(old: Rows, new: Rows) -> Rows:
    in_old, in_new = matched(old, new)
    rows = {name: column.copy() for name, column in old.items()}
    for name in rows.keys() & new.keys():
        rows[name][in_old] = new[name][in_new]
    return rows


def in_batches(whole: Batch) -> Iterator[Batch]:
    times, first = whole.closes["time"], None
    for last in np.unique(np.append(times[BATCH_ROWS::BATCH_ROWS], times[-1:])).tolist():
        opens = between(whole.opens, None if first is None else first - 1, last - 1)
        if size(closes := between(whole.closes, first, last)):
            yield Batch(closes, opens, between(whole.market_events, first, last))
        first = last + 1
