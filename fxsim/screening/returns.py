"""What one share would have earned from the first price that could be traded after each decision.

Within an instant the loop takes closes, then corporate actions and decisions, then opens. So a close is filed one
nanosecond early here, and a price follows an action or a decision if its time is not before theirs.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.durations import NEVER, longest_gap, parse_duration
from fxsim.engine.base.words import listed
from fxsim.engine.features.across import in_universe
from fxsim.engine.io.batch import Batch, Columns
from fxsim.engine.loop import codes
from fxsim.engine.setup.blueprint import Blueprint

STALE = parse_duration(in_universe().stale)


class _ByInstrument:
    """Some columns of all the batches, to be read one instrument at a time."""

    def __init__(self, parts: Sequence[Columns], owner: str, names: Sequence[str], count: int) -> None:
        owners = np.concatenate([part[owner] for part in parts]).astype(np.min_scalar_type(count))
        order = owners.argsort(kind="stable")
        self._ends = np.append(0, np.bincount(owners, minlength=count).cumsum())
        self._columns = [np.concatenate([part[name] for part in parts]).take(order) for name in names]

    def __getitem__(self, i: int) -> list[np.ndarray]:
        return [column[self._ends[i] : self._ends[i + 1]] for column in self._columns]


class _History(NamedTuple):
    """An instrument's tradable prices. One that has ended has a further row, for what its holders were left with."""

    since: int  # its first close
    time: I64
    worth: F64  # of what was one share at first
    paid: F64  # to that share's holder so far
    has_ended: bool


class Prices:
    def __init__(self, batches: Sequence[Batch], blueprint: Blueprint) -> None:
        self._blueprint, count = blueprint, len(blueprint.instruments)
        actions = []
        for events in (batch.market_events for batch in batches):
            wanted = np.isin(events["kind"], (codes.SPLIT, codes.DIVIDEND, codes.DELISTING))
            actions.append({name: column[wanted] for name, column in events.items()})
        self._actions = _ByInstrument(actions, "slot", ("time", "kind", "value"), count)
        self._opens = _ByInstrument([each.opens for each in batches], "instrument", ("time", "price"), count)
        self._closes = _ByInstrument(
            [each.closes for each in batches], "instrument", ("time", "close"), count
        )
        self._vanished: dict[str, None] = {}

    def forward_returns(self, symbols: Sequence[str], time: I64, horizons: Sequence[int]) -> dict[int, F64]:
        """For each horizon, a row for each decision's time and a column for each symbol. NaN where it is unknown."""
        returns = {horizon: np.full((len(symbols), len(time)), np.nan) for horizon in horizons}
        index = {symbol: i for i, symbol in enumerate(self._blueprint.symbols)}
        for j, symbol in enumerate(symbols):
            for history in self._histories(index[symbol], int(time[-1])):
                first = int(time.searchsorted(history.since))
                self._fill(history, time[first:], {each: grid[j, first:] for each, grid in returns.items()})
        return {horizon: np.ascontiguousarray(returns.pop(horizon).T) for horizon in horizons}

    def _fill(self, history: _History, time: I64, returns: Mapping[int, F64]) -> None:
        same_close, delay, last = self._blueprint.same_close, self._blueprint.delay, len(history.time) - 1
        entry = history.time.searchsorted(time - same_close) + delay
        entry = entry[: entry.searchsorted(last)]
        cost, paid = history.worth[entry], history.paid[entry]
        cost[cost <= 0.0] = np.nan
        for horizon, row in returns.items():
            if history.has_ended:
                # Near the data's end only instruments that have ended would have a return, so none is given one.
                known = max(len(time) - horizon - delay - (not same_close), 0)
            else:
                known = int(entry.searchsorted(last - horizon, "right"))
            leave = np.minimum(entry[:known] + horizon, last)
            gain = history.worth[leave] + (history.paid[leave] - paid[:known])
            row[: len(leave)] = gain / cost[:known] - 1.0

    def _histories(self, i: int, end: int) -> Iterator[_History]:
        """One for each stretch of prices. After a long gap, the ticker may be another company's."""
        instrument = self._blueprint.instruments[i]
        closed, close = self._closes[i]
        when, kind, value = self._actions[i]
        at_opens = instrument.has_opens and not self._blueprint.same_close
        time, price = self._opens[i] if at_opens else (closed - 1, close)
        delistings = np.flatnonzero(kind == codes.DELISTING)
        delisted_at = when[delistings[0]] if len(delistings) else NEVER
        closed = closed[closed <= delisted_at]
        if not len(closed):
            return
        first = since = 0
        for last in np.flatnonzero(np.diff(closed) > longest_gap(instrument.bar)).tolist():
            rows = slice(first, int(time.searchsorted(closed[last])))
            self._vanished[instrument.symbol] = None
            yield self._history(i, closed[since], time[rows], price[rows], (closed[last] - 1, close[last]))
            first, since = rows.stop, last + 1
        rows, final = slice(first, int(time.searchsorted(delisted_at))), None
        if len(delistings):
            final = delisted_at, value[delistings[0]]
        elif closed[-1] + instrument.bar + STALE < end:
            final = max([closed[-1] - 1, *time[-1:]]), close[-1]
            self._vanished[instrument.symbol] = None
        yield self._history(i, closed[since], time[rows], price[rows], final)

    def _history(
        self, i: int, since: int, time: I64, price: F64, final: tuple[int, float] | None
    ) -> _History:
        when, kind, value = self._actions[i]
        if final:
            time, price = np.append(time, final[0]), np.append(price, final[1])
        if not len(when):
            return _History(since, time, price, np.zeros(len(time)), bool(final))
        shares = np.cumprod(np.append(1.0, np.where(kind == codes.SPLIT, value, 1.0)))
        paid = np.cumsum(shares * np.append(0.0, np.where(kind == codes.DIVIDEND, value, 0.0)))
        done = when.searchsorted(time, "right")
        return _History(since, time, price * shares[done], paid[done], bool(final))

    def notes(self) -> Iterator[str]:
        yield "Returns are in each instrument's own currency, and before costs, swap, funding and borrowing fees."
        if self._vanished:
            yield (
                f"{listed(list(self._vanished))}: the prices end early or stop for over 30 days, and returns end at "
                "the last close. Give a `delisting` series for what holders were really paid."
            )
