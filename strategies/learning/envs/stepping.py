"""The compiled side of an environment: running simulations from one of an agent's decisions to the next."""

import math
from functools import cache

from fxsim.engine.base.arrays import F64, I64, Flags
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


class Lane(Struct):
    """One simulation, paused where its agent is about to decide."""

    state: State
    rows: Rows
    loop: int
    agent: Call
    is_sleeve: bool
    position: int  # of the agent, among the sleeves or the policies
    inputs: F64  # these four are the agent's own arrays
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
    levels: F64  # the sleeves' records, or the instrument's close


class Survey(Struct):
    """Every decision of a run that never starts trading."""

    count: int = 0
    stop: int = 0  # return to Python at this count
    time: I64
    step: I64  # the latest step's number...
    step_time: I64  # ...and instant
    warm: Flags
    market_return: F64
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
        return lane.state.sleeves[lane.position].bars.active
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


def _market_return(lane: Lane) -> float:
    """Since the last call: of the sleeves' records at the config's allocations, or of the instrument."""
    state, total = lane.state, 0.0
    for k in range(len(lane.levels)):
        if lane.is_sleeve:
            level, weight = state.sleeves[lane.position].bars.close[0], 1.0
        else:
            level = revalue(state.sleeves[k].record_account, state.market) / state.carry.cash_index
            weight = state.allocator.base[k]
        if lane.levels[k] > 0.0:
            total += weight * (level / lane.levels[k] - 1.0)
        lane.levels[k] = level
    return total


def survey(lane: Lane, found: Survey) -> None:
    clock = lane.state.clock
    _pause_for_agent(lane)
    while found.count < found.stop and _advance(lane):
        d, warm = found.count, clock.sleeves_ran or lane.is_sleeve  # or trading could not start
        for k in range(len(lane.inputs)):
            warm &= math.isfinite(lane.inputs[k])
        found.time[d], found.step[d], found.step_time[d] = clock.now, clock.steps, clock.last_step
        found.warm[d], found.market_return[d] = warm, _market_return(lane)
        found.count += 1


def begin(lane: Lane, found: Survey) -> None:
    """From an earlier state of the survey, start trading as a backtest would, and go to the decision."""
    state, at = lane.state, found.at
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
    _market_return(lane)
    lane.equity = state.book.equity if clock.trading else state.book.stats.initial
    lane.turnover = state.book.stats.turnover if clock.trading else 0.0
    lane.cash_index = state.carry.cash_index
    lane.changes = lane.moved[0]
    lane.terminated = lane.truncated = False
    if payoff.kind != LOG_RETURN:
        # A ratio of a few returns would swamp the rest, so the market's fill the window at first.
        for k in range(payoff.window):
            d = at + 1 - payoff.window + k
            lane.recent.ring[k] = found.market_return[d] if d >= 0 else 0.0
        lane.recent.position, lane.recent.sharpe = 0, rolling_sharpe(payoff, lane.recent)


def _step(lane: Lane) -> None:
    state, outcome = lane.state, lane.outcome
    clock, book = state.clock, state.book
    more = _advance(lane)
    if clock.fault > RUINED:
        return
    outcome[rewards.MARKET_RETURN] = _market_return(lane)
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
        if lane.terminated or lane.state.clock.fault:
            return
        _step(lane)
        for k in range(len(lane.outcome)):
            record.outcomes[record.count * len(lane.outcome) + k] = lane.outcome[k]
        record.count += 1
