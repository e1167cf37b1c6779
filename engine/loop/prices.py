"""Reading one instant's rows into the market, and valuing units in the account currency."""

from fxsim.engine.base.arrays import I64, U32
from fxsim.engine.base.durations import LONG_AGO
from fxsim.engine.loop.codes import AT_CLOSE, AT_DECISION, AT_OPEN, IN_RANGE
from fxsim.engine.loop.state import ClockState, MarketState, Rows, State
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
    """Returns whether a trade is waiting for one of these prices, or an order may have been reached."""
    first, wanted = rows.open_row, False
    rows.open_row = last = _end_of_instant(rows.open_time, first, len(market.mark))
    for row in range(first, last):
        i = rows.open_instrument[row]
        market.mark[i] = price = rows.open_price[row]
        market.unit_value[i] = price * market.worth[i]
        market.opened_at[i] = now
        if len(rows.open_spread):
            market.spread[i] = market.open_spread[i] = rows.open_spread[row]
        wanted |= market.waiting[i] | is_watched(
            market, i, price + market.spread[i], price - market.spread[i]
        )
    return wanted


def read_closes(market: MarketState, rows: Rows, now: int) -> bool:
    """Returns whether a trade is waiting for one of these instruments."""
    bars, first = market.bars, rows.row
    rows.row = last = _end_of_instant(rows.time, first, len(market.mark))
    if _has_all_in_order(rows.instrument, first, last, len(market.mark)):
        wanted = _mark_closes(market, rows, first, now, True)
    else:
        wanted = _mark_closes(market, rows, first, now, False)
    for i in range(len(bars.fresh)):
        bars.fresh[i] = market.closed_at[i] == now
    if rarely(len(rows.open) | len(rows.spread)):
        for row in range(first, last):
            _read_details(market, rows, row, rows.instrument[row])
    return wanted


def _has_all_in_order(instrument: U32, first: int, last: int, count: int) -> bool:
    if count == 1 or last - first < count:
        return count == 1
    in_order = True
    for i in range(count):
        in_order &= instrument[first + i] == i
    return in_order


def _mark_closes(market: MarketState, rows: Rows, first: int, now: int, in_order: bool) -> bool:
    """`in_order` is a constant, so that the loop vectorises where every instrument has a bar."""
    wanted = False
    for k in range(len(market.mark) if in_order else rows.row - first):
        i = k if in_order else rows.instrument[first + k]
        market.mark[i] = market.bars.close[i] = price = rows.close[first + k]
        market.unit_value[i] = price * market.worth[i]
        market.closed_at[i] = now
        wanted |= market.waiting[i]
    return wanted


def _read_details(market: MarketState, rows: Rows, row: int, i: int) -> None:
    bars = market.bars
    if len(rows.open):
        bars.open[i], bars.high[i], bars.low[i] = rows.open[row], rows.high[row], rows.low[row]
    if len(rows.volume):
        bars.volume[i] = rows.volume[row]
    if len(rows.spread):
        market.spread[i] = bars.spread[i] = rows.spread[row]
        if len(rows.ask_high):
            market.bid_high[i], market.bid_low[i] = rows.bid_high[row], rows.bid_low[row]
            market.ask_high[i], market.ask_low[i] = rows.ask_high[row], rows.ask_low[row]
        else:
            half = bars.spread[i] / 2
            market.bid_high[i], market.bid_low[i] = bars.high[i] - half, bars.low[i] - half
            market.ask_high[i], market.ask_low[i] = bars.high[i] + half, bars.low[i] + half


def is_watched(market: MarketState, i: int, high: float, low: float) -> bool:
    """Whether prices in this range could matter to any order."""
    return bool((high >= market.watch_above[i]) | (low <= market.watch_below[i]))


def reaches_orders(market: MarketState, rows: Rows, now: int) -> bool:
    """Whether any of the bars that close next, at `now`, could matter to an order."""
    reaches, row = False, rows.row
    while row < len(rows.time) and rows.time[row] == now:
        high, low = rows.high[row], rows.low[row]
        if rarely(len(rows.ask_high)):
            high, low = rows.ask_high[row], rows.bid_low[row]
        if rarely(len(rows.spread)):
            high, low = high + rows.spread[row], low - rows.spread[row]
        reaches |= is_watched(market, rows.instrument[row], high, low)
        row += 1
        if len(market.mark) == 1:
            break
    return reaches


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


def has_price(market: MarketState, i: int) -> bool:
    return bool(market.closed_at[i] > LONG_AGO or market.opened_at[i] > LONG_AGO)


def is_dead(market: MarketState, i: int) -> bool:
    """Whether it was closed for want of prices, and has had none since."""
    is_silent = market.silent_since[i] == market.closed_at[i] > market.opened_at[i]
    return bool(is_silent and market.silent_sessions[i] >= market.dead_after)


def offer(market: MarketState, clock: ClockState, moment: int) -> None:
    """Flag the instruments whose waiting trades may go ahead at their marks."""
    clock.moment = moment
    for i in range(len(market.offered)):
        if moment == AT_OPEN:
            market.offered[i] = market.opened_at[i] == clock.now
        elif moment == AT_DECISION:
            market.offered[i] = has_price(market, i) and not is_dead(market, i)
        else:
            market.offered[i] = market.bars.fresh[i] & (not ((moment == AT_CLOSE) & market.has_opens[i]))


def is_awaited(market: MarketState) -> bool:
    """Whether a trade waits for one of the instruments on offer."""
    awaited = False
    for i in range(len(market.offered)):
        awaited |= market.offered[i] & market.waiting[i]
    return awaited


def enter_bars(state: State) -> None:
    """Go back to the opens of the bars that have just closed, so that nothing inside them sees a close."""
    market = state.market
    state.clock.moment = IN_RANGE
    for i in range(len(market.mark)):
        market.offered[i] = False
        state.risk.floor[i] = market.bars.low[i]
        state.risk.ceiling[i] = market.bars.high[i]
        if has_range(market, i):
            market.mark[i] = market.bars.open[i]
            market.unit_value[i] = market.mark[i] * market.worth[i]
            market.spread[i] = market.open_spread[i]
    convert(market)


def leave_bars(market: MarketState) -> None:
    for i in range(len(market.mark)):
        if has_range(market, i):
            market.mark[i] = market.bars.close[i]
            market.unit_value[i] = market.mark[i] * market.worth[i]
            market.spread[i] = market.bars.spread[i]
    convert(market)
