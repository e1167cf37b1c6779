"""The compiled side of an environment: running simulations from one of an agent's decisions to the next."""

import math
from functools import cache

from fxsim.engine.base.arrays import F64, I64, U32, Flags
from fxsim.engine.base.durations import NEVER
from fxsim.engine.loop.calendar import is_book_bar, period_of
from fxsim.engine.loop.calls import call
from fxsim.engine.loop.codes import EACH_BAR, RUINED
from fxsim.engine.loop.ledger import revalue, revalue_group
from fxsim.engine.loop.state import Call, Rows, State
from fxsim.engine.native.intrinsics import run_stage
from fxsim.engine.native.layout import Layout
from fxsim.engine.native.structs import Struct
from fxsim.strategies.learning.agents import rewards
from fxsim.strategies.learning.agents.rewards import LOG_RETURN, Payoff, Recent, pay, rolling_sharpe

# How a step of all the lanes went.
GOING_ON, SOME_ENDED, BAD_ACTION, FAULT = range(4)
ANY = -1


class Lane(Struct):
    """One simulation, paused where its agent is about to decide."""

    state: State
    rows: Rows
    loop: int
    agent: Call
    is_sleeve: bool
    position: int  # of the agent, among the sleeves or the policies
    instrument: int = ANY  # the one of a sleeve's that the episode trades
    inputs: F64  # these five are the agent's own arrays
    first_observed: I64
    wish: F64
    moved: F64
    peeking: Flags
    payoff: Payoff
    recent: Recent
    outcome: F64  # of the latest step of any lane
    end: int = NEVER  # the instant of the episode's last observation
    terminated: bool = False
    truncated: bool = False
    equity: float = 0.0  # from here on, as at the previous decision
    cash_index: float = 1.0
    turnover: float = 0.0
    changes: float = 0.0
    levels: F64  # the sleeves' records, or the instruments' closes


class Survey(Struct):
    """Every decision of a run that never starts trading."""

    count: int = 0
    stop: int = 0  # return to Python at this count
    time: I64
    step: I64  # the latest step's number...
    step_time: I64  # ...and instant
    signals: F64  # these three are the agent's own arrays
    counts: F64  # whether each of a sleeve's instruments is in the universe
    picks: U32
    width: int  # observations at a decision: one for each instrument of a sleeve, or a policy's one
    ready: (
        Flags  # by decision and observation: it is warm, and its instrument counts and has just closed a bar
    )
    market_return: F64  # likewise; NaN where no bar closed
    at: int = 0  # the decision at which `begin` starts an episode


class Fleet(Struct):
    lanes: list[Lane]
    menu: F64  # empty for continuous actions
    choices: I64
    wishes: F64
    outcomes: F64
    times: I64
    terminated: Flags
    truncated: Flags
    status: int = GOING_ON
    culprit: int = -1  # the lane that could not go on


@cache
def fleet_layout(state: Layout) -> Layout:
    """A fleet whose lanes' states all have this exact layout, so that their parts are found without pointers."""
    return _holding(Fleet._layout, "lanes", _holding(Lane._layout, "state", state))


def _holding(outer: Layout, name: str, inner: Layout) -> Layout:
    return Layout(outer.name, tuple(f._replace(item=inner) if f.name == name else f for f in outer.fields))


def _decides_now(lane: Lane) -> bool:
    if lane.is_sleeve:
        bars = lane.state.sleeves[lane.position].bars
        return bool(bars.active and (lane.instrument == ANY or bars.fresh[lane.instrument]))
    policy = lane.state.allocator.policies[lane.position]
    if policy.schedule == EACH_BAR and not is_book_bar(lane.state):
        return False
    return period_of(lane.state.clock, policy.schedule) != policy.period


def _pause_for_agent(lane: Lane) -> None:
    control = lane.state.control
    each_bar = lane.is_sleeve or lane.state.allocator.policies[lane.position].schedule == EACH_BAR
    control.last_step, control.pause_each_bar, control.pause_each_day = NEVER, each_bar, True


def _peek(lane: Lane) -> None:
    revalue_group(lane.state.book, lane.state.market)
    lane.peeking[0] = True
    call(lane.state.clock, lane.agent)
    lane.peeking[0] = False


def _advance(lane: Lane) -> bool:
    """Go on to the next decision. Returns false after a fault, and at the end of the data."""
    clock = lane.state.clock
    while True:
        run_stage(lane.loop, lane.state, lane.rows)
        if clock.fault or not clock.deciding:
            return False
        if _decides_now(lane):
            _peek(lane)
            return clock.fault == 0


def _growth(lane: Lane, k: int, level: float) -> float:
    before, lane.levels[k] = lane.levels[k], level
    return level / before - 1.0 if before > 0.0 else 0.0


def _market_return(lane: Lane, instrument: int) -> float:
    """Since the last call: of a sleeve's instrument, or of the sleeves' records at the config's allocations."""
    state, total = lane.state, 0.0
    if lane.is_sleeve:
        return _growth(lane, instrument, state.sleeves[lane.position].bars.close[instrument])
    for k in range(len(lane.levels)):
        level = revalue(state.sleeves[k].record_account, state.market) / state.carry.cash_index
        total += state.allocator.base[k] * _growth(lane, k, level)
    return total


def survey(lane: Lane, found: Survey) -> None:
    clock, picked = lane.state.clock, len(found.picks) // found.width
    _pause_for_agent(lane)
    while found.count < found.stop and _advance(lane):
        d = found.count
        found.time[d], found.step[d], found.step_time[d] = clock.now, clock.steps, clock.last_step
        for i in range(found.width):
            if lane.is_sleeve and not lane.state.sleeves[lane.position].bars.fresh[i]:
                continue
            ready = (
                found.counts[i] > 0.0 if lane.is_sleeve else clock.sleeves_ran
            )  # or trading could not start
            for k in range(i * picked, (i + 1) * picked):
                ready &= math.isfinite(found.signals[found.picks[k]])
            found.ready[d * found.width + i] = ready
            found.market_return[d * found.width + i] = _market_return(lane, i)
        found.count += 1


def begin(lane: Lane, found: Survey) -> None:
    """From an earlier state of the survey, start trading as a backtest would, and go to the decision."""
    state, at = lane.state, found.at
    lane.first_observed[0] = lane.instrument
    clock, control, payoff = state.clock, state.control, lane.payoff
    if clock.steps < found.step[at]:
        control.last_step, control.pause_each_bar, control.pause_each_day = found.step[at] - 1, False, False
        run_stage(lane.loop, state, lane.rows)
        control.last_step, control.pause_each_bar = NEVER, True
        run_stage(lane.loop, state, lane.rows)
    clock.start = clock.now
    _pause_for_agent(lane)
    if clock.now < found.time[at]:  # the day ends after its last bar
        _advance(lane)
    else:
        _peek(lane)
    _market_return(lane, lane.instrument)
    lane.equity = state.book.equity if clock.trading else state.book.stats.initial
    lane.turnover = state.book.stats.turnover if clock.trading else 0.0
    lane.cash_index = state.carry.cash_index
    lane.changes = lane.moved[0]
    lane.terminated = lane.truncated = False
    if payoff.kind != LOG_RETURN:
        # A ratio of a few returns would swamp the rest, so the market's fill the window at first.
        d = at
        for age in range(payoff.window):
            while d >= 0 and math.isnan(found.market_return[d * found.width + lane.instrument]):
                d -= 1
            earlier = found.market_return[d * found.width + lane.instrument] if d >= 0 else 0.0
            lane.recent.ring[payoff.window - 1 - age] = earlier
            d -= 1
        lane.recent.position, lane.recent.sharpe = 0, rolling_sharpe(payoff, lane.recent)


def _step(lane: Lane) -> None:
    state, outcome = lane.state, lane.outcome
    clock, book = state.clock, state.book
    more = _advance(lane)
    if clock.fault > RUINED:
        return
    outcome[rewards.MARKET_RETURN] = _market_return(lane, lane.instrument)
    outcome[rewards.CHANGE], lane.changes = lane.moved[0] - lane.changes, lane.moved[0]
    outcome[rewards.DRIFT] = 0.0
    for k in range(len(state.sleeves)):
        outcome[rewards.DRIFT] += abs(state.allocator.allocation[k] - 1 / len(state.sleeves))
    lane.terminated = clock.fault == RUINED or book.equity <= 0.0 or state.risk.halted_by >= 0
    lane.truncated = not lane.terminated and (clock.now >= lane.end or not more)
    if lane.truncated and more:  # a backtest that ended here would still settle this instant
        state.control.last_step = clock.steps
        run_stage(lane.loop, state, lane.rows)
    equity, cash_index = revalue_group(book, state.market), state.carry.cash_index
    outcome[rewards.EQUITY] = equity
    outcome[rewards.PORTFOLIO_RETURN] = equity / lane.equity - cash_index / lane.cash_index
    outcome[rewards.DRAWDOWN] = max(1.0 - equity / book.stats.peak, 0.0)
    outcome[rewards.TURNOVER] = book.stats.turnover - lane.turnover
    outcome[rewards.REWARD] = pay(lane.payoff, lane.recent, outcome)
    lane.equity, lane.cash_index, lane.turnover = equity, cash_index, book.stats.turnover


def _actions_are_valid(fleet: Fleet) -> bool:
    valid, count = True, len(fleet.menu) // len(fleet.lanes[0].wish)
    for j in range(len(fleet.choices)):
        valid &= (fleet.choices[j] >= 0) & (fleet.choices[j] < count)
    for k in range(len(fleet.wishes)):
        valid &= not math.isnan(fleet.wishes[k])
    return valid


def step_all(fleet: Fleet, unused: Fleet) -> None:
    fleet.status = GOING_ON if _actions_are_valid(fleet) else BAD_ACTION
    for j in range(0 if fleet.status else len(fleet.lanes)):
        lane = fleet.lanes[j]
        width = len(lane.wish)
        for d in range(width):
            if len(fleet.menu):
                lane.wish[d] = fleet.menu[fleet.choices[j] * width + d]
            else:
                lane.wish[d] = min(max(fleet.wishes[j * width + d], -1.0), 1.0)
        _step(lane)
        if lane.state.clock.fault > RUINED:
            fleet.status, fleet.culprit = FAULT, j
            return
        for k in range(len(lane.outcome)):
            fleet.outcomes[k * len(fleet.lanes) + j] = lane.outcome[k]
        fleet.terminated[j], fleet.truncated[j] = lane.terminated, lane.truncated
        fleet.times[j] = lane.state.clock.now
        if lane.terminated | lane.truncated:
            fleet.status = SOME_ENDED


class EpisodeOutcomes(Struct):
    """The outcomes of an episode, a row a step."""

    count: int = 0
    outcomes: F64


def play(lane: Lane, record: EpisodeOutcomes) -> None:
    """To the episode's end, with an agent that picks its own actions."""
    record.count = 0
    while record.count * len(lane.outcome) < len(record.outcomes):
        if lane.terminated or lane.truncated or lane.state.clock.fault:
            return
        _step(lane)
        for k in range(len(lane.outcome)):
            record.outcomes[record.count * len(lane.outcome) + k] = lane.outcome[k]
        record.count += 1
