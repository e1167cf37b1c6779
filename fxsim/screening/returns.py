"""What one share would have earned from the first price that could be traded after each decision.

Within an instant the loop takes closes, then corporate actions and decisions, then opens. So a close is filed one
nanosecond early here, and a price follows an action or a decision if its time is not before theirs.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.durations import parse_duration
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
        self._vanished: list[str] = []

    def forward_returns(self, symbols: Sequence[str], time: I64, horizons: Sequence[int]) -> dict[int, F64]:
        """For each horizon, a row for each decision's time and a column for each symbol. NaN where it is unknown."""
        returns = {horizon: np.full((len(symbols), len(time)), np.nan) for horizon in horizons}
        index = {symbol: i for i, symbol in enumerate(self._blueprint.symbols)}
        for j, symbol in enumerate(symbols):
            if not (history := self._history(index[symbol], int(time[-1]))):
                continue
            last = len(history.time) - 1
            entry = history.time.searchsorted(time - self._blueprint.same_close) + self._blueprint.delay
            entry = entry[: entry.searchsorted(last)]
            cost, paid = history.worth[entry], history.paid[entry]
            cost[cost <= 0.0] = np.nan
            for horizon, grid in returns.items():
                # Near the data's end only instruments that have ended would have a return, so none is given one.
                known = len(time) - horizon - self._blueprint.delay - (not self._blueprint.same_close)
                known = (
                    max(known, 0) if history.has_ended else int(entry.searchsorted(last - horizon, "right"))
                )
                leave = np.minimum(entry[:known] + horizon, last)
                gain = history.worth[leave] + (history.paid[leave] - paid[:known])
                grid[j, : len(leave)] = gain / cost[:known] - 1.0
        return {horizon: np.ascontiguousarray(returns.pop(horizon).T) for horizon in horizons}

    def _history(self, i: int, end: int) -> _History | None:
        instrument, (closed, close), (when, kind, value) = (
            self._blueprint.instruments[i],
            self._closes[i],
            self._actions[i],
        )
        if not len(closed):
            return None
        at_opens = instrument.has_opens and not self._blueprint.same_close
        time, price = self._opens[i] if at_opens else (closed - 1, close)
        final = None
        if len(delistings := np.flatnonzero(kind == codes.DELISTING)):
            final = when[delistings[0]], value[delistings[0]]
            time, price = time[time < final[0]], price[time < final[0]]
        elif closed[-1] + instrument.bar + STALE < end:
            final = max([closed[-1] - 1, *time[-1:]]), close[-1]
            self._vanished.append(instrument.symbol)
        if final:
            time, price = np.append(time, final[0]), np.append(price, final[1])
        if not len(when):
            return _History(time, price, np.zeros(len(time)), bool(final))
        shares = np.cumprod(np.append(1.0, np.where(kind == codes.SPLIT, value, 1.0)))
        paid = np.cumsum(shares * np.append(0.0, np.where(kind == codes.DIVIDEND, value, 0.0)))
        done = when.searchsorted(time, "right")
        return _History(time, price * shares[done], paid[done], bool(final))

    def notes(self) -> Iterator[str]:
        yield "Returns are in each instrument's own currency, and before costs, swap, funding and borrowing fees."
        if self._vanished:
            yield (
                f"{listed(self._vanished)}: the prices end early, and returns end at the last close. Give a "
                "`delisting` series for what holders were really paid."
            )
