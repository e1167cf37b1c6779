"""Checks bars as they stream: one fused pass, and repairs only when that finds something."""

from collections import Counter

import numpy as np

from fxsim.engine.base.arrays import F64, I64, U32, Flags, read_only
from fxsim.engine.base.durations import DAY, NEVER
from fxsim.engine.base.errors import DataError
from fxsim.engine.io.batch import SIDED_RANGES
from fxsim.engine.native.jit import jit
from fxsim.feeds.base.rows import (
    Rows,
    changes,
    combine,
    in_order,
    previous_of,
    previous_values,
    sided_ranges,
    size,
    take,
)
from fxsim.feeds.calendar.bar_clock import BarClock
from fxsim.feeds.cells.column_names import PARTS
from fxsim.feeds.prices.filler import Filler

CROSSED_LIMIT = 0.01  # of the mid
OUTSIDE_LIMIT = 0.10  # of the high or the low
LEAST_DIVIDEND = 0.001  # of the price; a smaller change of the factor may be rounding

BLEMISHES = {
    "missing_close": "without a close: left out",
    "missing_part": "without an open, high or low: the close stands in",
    "crossed": "with the ask slightly below the bid: the spread is taken as 0",
    "outside": "with the open or close just outside high-low: the range is widened",
    "wild_open": "with the open far outside high-low: moved to the nearer end",
    "duplicate": "repeated exactly: kept once",
    "same_stamp": "sharing a stamp with the next tick: merged into it",
    "same_period": "in the same period as the row before: merged into its bar",
    "short": "overlapping the next or last bar: shortened to fit",
    "filler": "of filler (flat at the last close, no volume): left out",
    "shut_flat": "of filler (flat at the last close, while the market is shut): left out",
    "shut_moving": "on a day when the market is shut, with a price that moves: kept (check `market`)",
    "weekend": "dated Saturday or Sunday, when the market is shut: left out",
    "after_hours": "outside the market's hours: left out of the resampled bars",
    "adjusted": "whose Adj Close differs from Close: prices follow the adjusted series, with open, high and "
    "low scaled to match",
    "ex_date": "longer than a day, with an ex-date inside: opened at the last close",
}
_FACTOR = "close_factor"  # Adj Close over Close, which merged rows take from the last
_DISORDER, _BAD_VALUE, _OVERLAP, _NO_VOLUME = 1, 2, 4, 8
_NO_FLOATS, _NO_TIMES = read_only(np.empty(0)), read_only(np.empty(0, np.int64))


class BadBarError(DataError):
    """Says which bar is at fault, so that the reader can find its place in the file."""

    def __init__(self, message: str, time: int = 0, instrument: int = 0) -> None:
        super().__init__(message)
        self.time, self.instrument = time, instrument


class NotPositiveError(BadBarError):
    """A price is zero or less, and its instrument has no multiplier."""


class RivalRowsError(BadBarError):
    """Two rows give different values for one bar."""


def _faults(
    time: I64, instrument: U32, open_time: I64, open_: F64, high: F64, low: F64, close: F64, volume: F64
) -> int:
    """Absent columns are empty, but for `open_`. There are no branches, so that the loops vectorise."""
    ordered = apart = valid = traded = True
    for row in range(len(time) - 1):
        same = time[row + 1] == time[row]
        ordered &= (time[row + 1] > time[row]) | (same & (instrument[row + 1] > instrument[row]))
    for row in range(len(open_time) - 1):
        same = (time[row + 1] == time[row]) & (open_time[row + 1] == open_time[row])
        apart &= same | (open_time[row + 1] >= time[row])
    for row in range(len(high)):
        valid &= (low[row] > 0) & (low[row] <= open_[row]) & (low[row] <= close[row])
        valid &= (high[row] < np.inf) & (high[row] >= open_[row]) & (high[row] >= close[row])
    for row in range(len(close) - len(high)):
        valid &= (open_[row] > 0) & (open_[row] < np.inf) & (close[row] > 0) & (close[row] < np.inf)
    for row in range(len(volume)):
        valid &= (not volume[row] < 0) & (volume[row] != np.inf)
        traded &= volume[row] != 0
    return (
        (not ordered) * _DISORDER
        + (not valid) * _BAD_VALUE
        + (not apart) * _OVERLAP
        + (not traded) * _NO_VOLUME
    )


_find_faults = jit(_faults, nogil=True)


def _scan(rows: Rows) -> int:
    for name, column in rows.items():
        if (flags := column.flags).writeable or not flags.c_contiguous:
            rows[name] = read_only(np.ascontiguousarray(column))
    high, low, volume = (rows.get(name, _NO_FLOATS) for name in ("high", "low", "volume"))
    times = rows["time"], rows["instrument"], rows.get("open_time", _NO_TIMES)
    return _find_faults(*times, rows.get("open", rows["close"]), high, low, rows["close"], volume)


class Checker:
    """Takes one source's rows in time order, in chunks that `ordering.whole_steps` would give.

    `signed` says which instruments may have prices of zero or less. Without a `filler`, such bars are kept.
    """

    def __init__(self, counts: Counter[str], clock: BarClock, filler: Filler | None, signed: Flags) -> None:
        self._signed = signed
        self._counts = counts
        self._ticks = not clock.bar
        self._stamped_at_close = clock.stamp == "close"
        self._filler = filler
        self._are_long = clock.bar > DAY
        self._last_factor, self._last_close = np.full((2, len(signed)), np.nan)

    def check(self, rows: Rows) -> Rows:
        rows = dict(rows)
        if "bid_close" in rows:
            rows = self._at_mid(rows)
        if "adj_close" in rows:
            rows = self._adjusted(_without_halted_zeros(rows))
        if "close_spread" in rows:
            self._settle_spreads(rows)
        faults = _scan(rows)
        if faults & _BAD_VALUE:
            rows = self._with_closes(_without_halted_zeros(rows))
            if _scan(rows) & _BAD_VALUE:
                self._repair_prices(rows)
        if "close_spread" in rows and "high" in rows:
            rows |= sided_ranges(rows)
        if faults & _DISORDER:
            rows = self._without_repeats(in_order(rows))
        if _FACTOR in rows:
            self._settle_ex_dates(rows)
        if faults & _OVERLAP and size(rows):
            rows = self._shortened(rows)
        if self._filler and size(rows):
            rows = self._filler.leave_out(rows, bool(faults & _NO_VOLUME))
        return rows

    def _count(self, blemish: str, marked: Flags) -> bool:
        count = int(np.count_nonzero(marked))
        self._counts[blemish] += count
        return count > 0

    def _without(self, rows: Rows, marked: Flags, blemish: str) -> Rows:
        return take(rows, ~marked) if self._count(blemish, marked) else rows

    def _with_closes(self, rows: Rows) -> Rows:
        """The rows that have a close. Empty ones before an instrument's first price are no blemish."""
        missing = np.isnan(rows["close"])
        if not missing.any():
            return rows
        priced = take(rows, ~missing)
        if self._filler and not self._ticks and (unseen := np.isnan(self._filler.last_close)).any():
            first = np.full(len(unseen), NEVER)
            first[priced["instrument"][::-1]] = priced["time"][::-1]
            instrument = rows["instrument"][missing]
            missing = ~unseen[instrument] | (rows["time"][missing] >= first[instrument])
        self._count("missing_close", missing)
        return priced

    def _refuse_impossible(self, rows: Rows, *names: str) -> None:
        for name in names:
            what = "adjusted close" if name == "adj_close" else name.removesuffix("_close").replace("_", " ")
            message = f"the {what} is {{}}, but prices are positive and finite"
            _refuse(rows, np.isinf(rows[name]), message, rows[name])
            if (low := rows[name] <= 0).any():
                low &= ~self._signed[rows["instrument"]]
                _refuse(rows, low, message, rows[name], kind=NotPositiveError)

    def _at_mid(self, rows: Rows) -> Rows:
        crossed = np.zeros(size(rows), bool)
        sided: Rows = {}
        for part in PARTS:
            if f"bid_{part}" in rows:
                self._refuse_impossible(rows, f"bid_{part}", f"ask_{part}")
                bid, ask = rows.pop(f"bid_{part}"), rows.pop(f"ask_{part}")
                rows[part] = (bid + ask) / 2
                if part in ("open", "close"):
                    far = bid - ask > CROSSED_LIMIT * np.abs(rows[part])
                    _refuse(rows, far, "the ask of {} is far below the bid of {}", ask, bid)
                    crossed |= ask < bid
                    rows[f"{part}_spread"] = np.maximum(ask - bid, 0)
                else:
                    sided |= {f"bid_{part}": bid, f"ask_{part}": ask}
        self._count("crossed", crossed)
        return rows | sided

    def _settle_spreads(self, rows: Rows) -> None:
        spread = rows["close_spread"]
        unusable = ~((spread >= 0) & (spread < np.inf) | np.isnan(rows["close"]))
        _refuse(rows, unusable, "a spread of {} is impossible", spread)
        if "open" in rows:
            own = rows.get("open_spread", spread)
            rows["open_spread"] = np.where((own >= 0) & (own < np.inf), own, spread)
        else:
            rows.pop("open_spread", None)

    def _adjusted(self, rows: Rows) -> Rows:
        self._refuse_impossible(rows, *(name for name in (*PARTS, "adj_close") if name in rows))
        adjusted = rows.pop("adj_close")
        factor = adjusted / rows["close"]
        self._count("adjusted", np.abs(factor - 1) > 1e-9)
        close, rows["close"] = rows["close"], adjusted
        for name in rows.keys() & {"open", "high", "low"}:
            # Scaling must not round a price that equals the close to one side of it.
            rows[name] = np.where(rows[name] == close, adjusted, rows[name] * factor)
        for name in rows.keys() & {"open_spread", "close_spread", *SIDED_RANGES}:
            rows[name] = rows[name] * factor
        if "volume" in rows:
            rows["volume"] = rows["volume"] / factor  # the value traded stays as it was
        return rows | {_FACTOR: factor} if self._are_long and "open" in rows else rows

    def _settle_ex_dates(self, rows: Rows) -> None:
        """A long bar's open, high and low may be from either side of an ex-date, so either factor may be theirs.

        Choosing one would make a sure gap of the dividend. So the bar has no gap, and only the range that both give.
        """
        instrument, close, factor = rows["instrument"], rows["close"], rows.pop(_FACTOR)
        ratio = previous_values(instrument, factor, self._last_factor) / factor
        last_close = previous_values(instrument, close, self._last_close)
        if not self._count("ex_date", changed := np.abs(ratio - 1) > LEAST_DIVIDEND):
            return
        rows["open"], ratio = np.where(changed, last_close, rows["open"]), np.where(changed, ratio, 1.0)
        if "high" in rows:
            rows["high"] = np.max([rows["high"] * np.minimum(ratio, 1.0), rows["open"], close], axis=0)
            rows["low"] = np.min([rows["low"] * np.maximum(ratio, 1.0), rows["open"], close], axis=0)
        if "high" in rows and "close_spread" in rows:
            rows |= sided_ranges(rows)

    def _repair_prices(self, rows: Rows) -> None:
        parts = [name for name in PARTS if name in rows]
        self._refuse_impossible(rows, *parts)
        if (volume := rows.get("volume")) is not None:
            _refuse(rows, (volume < 0) | (volume == np.inf), "a volume of {} is impossible", volume)
        close = rows["close"]
        self._count("missing_part", np.any([np.isnan(rows[name]) for name in parts], axis=0))
        open_ = np.where(np.isnan(rows.get("open", close)), close, rows.get("open", close))
        if "high" in rows:
            high = np.where(np.isnan(rows["high"]), np.maximum(open_, close), rows["high"])
            low = np.where(np.isnan(rows["low"]), np.minimum(open_, close), rows["low"])
            _refuse(rows, rows["high"] < rows["low"], "the high of {} is below the low of {}", high, low)
            ceiling, floor = high + np.abs(high) * OUTSIDE_LIMIT, low - np.abs(low) * OUTSIDE_LIMIT
            far = (close > ceiling) | (close < floor)
            _refuse(
                rows, far, "the close of {} is far outside the low of {} and high of {}", close, low, high
            )
            wild = (open_ > ceiling) | (open_ < floor)
            self._count("wild_open", wild)
            open_ = np.where(wild, open_.clip(low, high), open_)
            rows["high"] = np.max([high, open_, close], axis=0)
            rows["low"] = np.min([low, open_, close], axis=0)
            self._count("outside", np.maximum(rows["high"] - high, low - rows["low"]) > 1e-12 * np.abs(high))
        if "open" in rows:
            rows["open"] = open_

    def _without_repeats(self, rows: Rows) -> Rows:
        repeat = ~changes(rows["time"], rows["instrument"])
        if not repeat.any():
            return rows
        if self._ticks:
            self._count("same_stamp", repeat)
            return combine(rows)
        # A vendor's last monthly row is often today's, in a month that already has one.
        again = repeat & ~changes(rows["stamp"]) if "stamp" in rows else repeat
        for name in ("close", *sorted(rows.keys() - {"close"})):
            column, before = rows[name], np.roll(rows[name], 1)
            differs = again & (column != before) & ((column == column) | (before == before))
            message = f"two rows for one bar disagree, with {name} {{}} and {{}}"
            _refuse(rows, differs, message, before, column, kind=RivalRowsError)
        self._count("same_period", repeat & ~again)
        return combine(self._without(rows, again, "duplicate"))

    def _shortened(self, rows: Rows) -> Rows:
        """A bar ends no later than its instrument's next begins; the stamped end of each stays put."""
        time, open_time = rows["time"].copy(), rows["open_time"].copy()
        previous = previous_of(rows["instrument"])
        overlaps = (previous >= 0) & (open_time < time[previous])
        self._count("short", overlaps)
        if self._stamped_at_close:
            open_time[overlaps] = time[previous[overlaps]]
        else:
            time[previous[overlaps]] = open_time[overlaps]
        rows = in_order(rows | {"time": time, "open_time": open_time})
        # Opens must come in the order of the rows. Moving one earlier offers no price from the past.
        rows["open_time"] = np.minimum.accumulate(rows["open_time"][::-1])[::-1]
        previous = previous_of(rows["instrument"])
        tangled = (previous >= 0) & (rows["open_time"] < rows["time"][previous])
        _refuse(rows, rows["open_time"] >= rows["time"], "the next bar opens at the same time; check `bar`")
        _refuse(rows, tangled, "its bars are shorter than the other symbols'; give it a source of its own")
        return rows


def _without_halted_zeros(rows: Rows) -> Rows:
    """Exchanges write 0 for the prices of a day without trades. The close, if any, stands in."""
    if "high" not in rows or not (halted := rows["high"] == 0).any():
        return rows
    halted &= (rows["low"] == 0) & (rows.get("open", rows["low"]) == 0)
    halted &= ~(rows["volume"] > 0) if "volume" in rows else rows["close"] != 0
    close = np.where(rows["close"] == 0, np.nan, rows["close"])
    prices = rows.keys() & {*PARTS, "adj_close"}
    return rows | {
        name: np.where(halted & (rows[name] == 0), np.nan if name == "adj_close" else close, rows[name])
        for name in prices
    }


def _refuse(
    rows: Rows, marked: Flags, message: str, *columns: F64, kind: type[BadBarError] = BadBarError
) -> None:
    if marked.any():
        row = int(marked.argmax())
        values = (f"{column[row]:.12g}" for column in columns)
        raise kind(message.format(*values), int(rows["time"][row]), int(rows["instrument"][row]))
