"""Reading one instant's rows into the market, and valuing units in the account currency."""

from fxsim.engine.base.arrays import I64
from fxsim.engine.loop.codes import AT_CLOSE, AT_OPEN
from fxsim.engine.loop.state import ClockState, MarketState, Rows
from fxsim.engine.native.intrinsics import rarely


def _end_of_instant(time: I64, first: int, instruments: int) -> int:
    """The row after the last that has the same time as `first`. No instrument has two."""
    last = first + instruments
    if instruments == 1 or (last <= len(time) and time[last - 1] == time[first]):
        return last
    last = first + 1
    while last < len(time) and time[last] == time[first]:
        last += 1
    return last


def read_opens(market: MarketState, rows: Rows, now: int) -> bool:
    """Returns whether a trade is waiting for one of these prices."""
    first, wanted = rows.open_row, False
    rows.open_row = last = _end_of_instant(rows.open_time, first, len(market.mark))
    for row in range(first, last):
        i = rows.open_instrument[row]
        market.mark[i] = price = rows.open_price[row]
        market.unit_value[i] = price * market.worth[i]
        market.opened_at[i] = now
        if len(rows.open_spread):
            market.spread[i] = rows.open_spread[row]
        wanted |= market.waiting[i]
    return wanted


def read_closes(market: MarketState, rows: Rows, now: int) -> bool:
    """Returns whether a trade is waiting for one of these instruments."""
    bars, first, wanted = market.bars, rows.row, False
    rows.row = last = _end_of_instant(rows.time, first, len(market.mark))
    for row in range(first, last):
        i = rows.instrument[row]
        market.mark[i] = bars.close[i] = price = rows.close[row]
        market.unit_value[i] = price * market.worth[i]
        market.closed_at[i] = now
        wanted |= market.waiting[i]
    for i in range(len(bars.fresh)):
        bars.fresh[i] = market.closed_at[i] == now
    if rarely(len(rows.open) | len(rows.spread)):
        for row in range(first, last):
            _read_details(market, rows, row, rows.instrument[row])
    return wanted


def _read_details(market: MarketState, rows: Rows, row: int, i: int) -> None:
    bars = market.bars
    if len(rows.open):
        bars.open[i], bars.high[i], bars.low[i] = rows.open[row], rows.high[row], rows.low[row]
    if len(rows.volume):
        bars.volume[i] = rows.volume[row]
    if len(rows.spread):
        market.spread[i] = bars.spread[i] = rows.spread[row]


def convert(market: MarketState) -> None:
    """Bring exchange rates, and the units that depend on them, up to the latest marks."""
    if len(market.rate) == 1:
        return
    for c in range(1, len(market.rate)):
        price, parent = market.mark[market.rate_pair[c]], market.rate[market.rate_parent[c]]
        if price > 0.0:
            market.rate[c] = parent / price if market.rate_inverted[c] else parent * price
    for i in range(len(market.mark)):
        market.worth[i] = market.multiplier[i] * market.rate[market.currency[i]]
        market.unit_value[i] = market.mark[i] * market.worth[i]


def set_mark(market: MarketState, i: int, price: float) -> None:
    market.mark[i] = price
    market.unit_value[i] = price * market.worth[i]
    convert(market)


def has_range(market: MarketState, i: int) -> bool:
    """Its bar has just closed, and orders could have filled inside it."""
    return bool(market.bars.fresh[i] and market.has_opens[i])


def offer(market: MarketState, clock: ClockState, moment: int) -> bool:
    """Flag the instruments that can be traded at their marks. Returns whether a trade waits for one."""
    clock.moment, awaited = moment, False
    for i in range(len(market.offered)):
        if moment == AT_OPEN:
            offered = market.opened_at[i] == clock.now
        else:
            offered = market.bars.fresh[i] & (not ((moment == AT_CLOSE) & market.has_opens[i]))
        market.offered[i] = offered
        awaited |= offered & market.waiting[i]
    return awaited
