"""Refusing trades past the margin, and closing out a book whose equity falls to a fraction of it."""

from fxsim.engine.loop.borrowing import sale_is_pending
from fxsim.engine.loop.codes import BY_CLOSE_OUT, IN_RANGE, NO_MARGIN
from fxsim.engine.loop.ledger import revalue_group
from fxsim.engine.loop.logs import claim, refuse
from fxsim.engine.loop.netting import net_positions, net_trades, tally_sides
from fxsim.engine.loop.order_table import withdraw_all
from fxsim.engine.loop.prices import convert, has_range
from fxsim.engine.loop.quantities import RESIDUE, whole_lots
from fxsim.engine.loop.state import AccountState, ClockState, State
from fxsim.engine.loop.targets import flatten, try_again
from fxsim.engine.loop.volume import volume_room
from fxsim.engine.native.intrinsics import run_stage

HALVINGS = 52
WORST, CLOSES = -1, -2  # where every price may be sent; an instrument's index sends it alone to its worst


def _margin_needed(state: State) -> float:
    """For the net positions in `sheet.held`, at the marks."""
    sheet, needed = state.sheet, 0.0
    for i in range(len(sheet.held)):
        needed += abs(sheet.held[i] * state.market.unit_value[i]) * state.risk.margin[i]
    return needed


def refuse_past_margin(state: State, clock: ClockState) -> None:
    """If an instant's trades together need more margin than the book has, positions may only shrink."""
    book, sheet = state.book, state.sheet
    net_trades(state, book)
    net_positions(state, book, False)
    cuts_a_sale = _add_trades(state)
    if _margin_needed(state) <= book.equity * (1.0 + 1e-9):
        return
    net_positions(state, book, False)
    tally_sides(state, book)
    waits = cuts_a_sale or sale_is_pending(state, book)
    for sleeve in state.sleeves:
        account, record = sleeve.book_account, sleeve.record_account
        for j in range(len(account.wanted)):
            i, wanted = account.instrument[j], account.wanted[j]
            net = sheet.bought[i] - sheet.sold[i]
            if (
                wanted * net <= 0.0
                or state.risk.margin[i] == 0.0
                or abs(sheet.held[i] + net) <= abs(sheet.held[i])
            ):
                continue
            reducing = _reducing_part(account, j)
            allowed = _allowed(state, i, wanted, reducing)
            if allowed == wanted:
                continue
            account.wanted[j] = account.trade[j] = allowed
            if waits and not sleeve.at_limit[j]:
                try_again(account, state.market, j, wanted - allowed)
                continue
            refuse(state, i, account.sleeve, NO_MARGIN, wanted - allowed, 0)
            if sleeve.filling[j] and not state.lone:  # the sleeve must not believe in a refused order
                kept = _reducing_part(record, j)
                kept += (record.wanted[j] - kept) * (allowed - reducing) / (wanted - reducing)
                record.wanted[j] = record.trade[j] = kept


def _add_trades(state: State) -> bool:
    """Add to `sheet.held` as much of each trade as the volume allows. Returns whether that cuts a sale."""
    sheet, cuts_a_sale = state.sheet, False
    for i in range(len(sheet.quantity)):
        room = volume_room(state.market, state.book, i, state.risk.volume_share[i], 0.0)
        cuts_a_sale |= sheet.quantity[i] < -room * (1.0 + RESIDUE)
        sheet.held[i] += min(max(sheet.quantity[i], -room), room)
    return cuts_a_sale


def _reducing_part(account: AccountState, j: int) -> float:
    wanted, held = account.wanted[j], account.position[j]
    if wanted * held >= 0.0:
        return 0.0
    return float(wanted if abs(wanted) < abs(held) else -held)


def _allowed(state: State, i: int, wanted: float, reducing: float) -> float:
    """The part of a trade that reduces the sleeve's position or, if more, its share of what flattens the book's."""
    sheet = state.sheet
    side = 1.0 if wanted > 0.0 else -1.0
    room = min(sheet.bought[i], sheet.sold[i]) + max(-side * sheet.held[i], 0.0)
    share = whole_lots(wanted * room / max(sheet.bought[i], sheet.sold[i]), state.market.lot[i])
    return share if abs(share) > abs(reducing) else reducing


def watch_margin(state: State, clock: ClockState) -> None:
    if not clock.trading:
        return
    net_positions(state, state.book, True)
    if _margin_needed(state) == 0.0:
        return  # nothing is held, or a close-out is under way
    net_positions(state, state.book, False)
    if clock.moment == IN_RANGE:
        _inside_bars(state, clock)
    elif _is_breached(state):
        _close_out(state, clock)


def _is_breached(state: State) -> bool:
    needed = _margin_needed(state)
    return needed > 0.0 and revalue_group(state.book, state.market) <= state.risk.close_out * needed


def _inside_bars(state: State, clock: ClockState) -> None:
    """Close out, on a straight path from the marks, if the bars show that the margin must have given out."""
    market, risk = state.market, state.risk
    for i in range(len(market.mark)):
        risk.start[i] = market.mark[i]
    goal = CLOSES if not risk.more_fills and _is_breached_at(state, CLOSES, 1.0) else WORST
    is_certain = goal == CLOSES
    if not is_certain and _is_breached_at(state, WORST, 1.0):
        for i in range(len(market.mark)):
            if not is_certain and state.sheet.held[i] != 0.0 and has_range(market, i):
                is_certain = _is_breached_at(state, i, 1.0)
        risk.ambiguous_bars += not (is_certain or risk.more_fills)
    # Before any fill, a breach at the start is the work of later prices in other markets, and waits for the close.
    if is_certain and (risk.filled_at == clock.now or not _is_breached_at(state, goal, 0.0)):
        safe, breached = 0.0, 1.0
        for _ in range(HALVINGS):
            middle = (safe + breached) / 2
            if _is_breached_at(state, goal, middle):
                breached = middle
            else:
                safe = middle
        _move(state, goal, breached)
        for i in range(len(market.mark)):
            market.offered[i] = has_range(market, i)
        _close_out(state, clock)
        for i in range(len(market.mark)):
            market.offered[i] = False
    _move(state, WORST, 0.0)


def _is_breached_at(state: State, goal: int, progress: float) -> bool:
    _move(state, goal, progress)
    return _is_breached(state)


def _move(state: State, goal: int, progress: float) -> None:
    """Set the marks part of the way to a goal. While one instrument goes to its worst, the others go to their best."""
    market, risk, held = state.market, state.risk, state.sheet.held
    for i in range(len(market.mark)):
        if has_range(market, i):
            end = risk.start[i]
            if goal == CLOSES:
                end = market.bars.close[i]
            elif held[i] != 0.0 and (goal == WORST or goal == i):
                end = risk.floor[i] if held[i] > 0.0 else risk.ceiling[i]
            elif held[i] != 0.0:
                end = market.bars.high[i] if held[i] > 0.0 else market.bars.low[i]
            market.mark[i] = risk.start[i] + progress * (end - risk.start[i])
            market.unit_value[i] = market.mark[i] * market.worth[i]
    convert(market)


def _close_out(state: State, clock: ClockState) -> None:
    """The records close too, so that no sleeve believes in a position that the book has lost."""
    state.risk.close_outs += 1
    log = state.logs.close_out
    if log.on:
        row = claim(state, log, 1)
        log.equity[row] = revalue_group(state.book, state.market)
        log.margin[row] = _margin_needed(state)
    for sleeve in state.sleeves:
        for j in range(len(sleeve.target)):
            withdraw_all(sleeve.orders, j)
            sleeve.record_account.order_controlled[j] = True
            sleeve.round_trips.exit_reason[j] = BY_CLOSE_OUT
        flatten(sleeve.record_account, state.market)
        flatten(sleeve.book_account, state.market)
    state.orders_changed |= state.resting
    run_stage(state.stages.trade, state, clock)
