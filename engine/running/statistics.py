"""The summary of a run, read from the loop's running totals."""

import math
from typing import Any

import numpy as np

from fxsim.engine.base.arrays import F64
from fxsim.engine.base.durations import DAY, YEAR, to_datetime
from fxsim.engine.kernels.formulas import FLAT_DEVIATION
from fxsim.engine.loop import codes
from fxsim.engine.loop.benchmark import is_out_of_step, mark_benchmark
from fxsim.engine.loop.days import day_has_return, gross_pnl
from fxsim.engine.loop.quantities import RESIDUE
from fxsim.engine.loop.running_stats import excess_return, mark_day
from fxsim.engine.loop.state import AccountState, RunningStats, State
from fxsim.engine.running.assumptions import assumptions, stale_prices
from fxsim.engine.setup.assembly import Assembly

SHORTEST_YEAR = 30 * DAY  # a shorter run's growth says nothing about a year's
SPARSE = 0.88  # of the calendar's periods; exchanges' holidays alone leave more
ENOUGH_MARKS = 12  # to count a year's from


def summarise(assembly: Assembly) -> dict[str, Any]:
    state, blueprint = assembly.state, assembly.blueprint
    clock, risk = state.clock, state.risk
    costs = dict.fromkeys(assembly.cost_names, 0.0)
    for cost in state.costs:
        costs[assembly.cost_names[cost.name]] += cost.paid
    positions = book_positions(state)
    stale, periods = stale_prices(assembly, positions != 0), periods_per_year(assembly)
    return {
        "start": _iso(clock.first_step) if clock.trading else None,
        "end": _iso(clock.last_step) if clock.trading else None,
        "currency": blueprint.currency,
        "initial_cash": blueprint.cash,
        "final_equity": state.step_equity,
        **_book_ratios(state, periods),
        "periods_per_year": periods,
        "fill": "same_close" if blueprint.same_close else "next_open",
        "fills": state.fills,
        "gross_pnl": math.fsum(map(gross_pnl, live_accounts(state))),
        "carry": {
            name: total for name, total in zip(codes.FLOWS, state.carry.totals.tolist(), strict=True) if total
        },
        "costs": costs,
        "net_pnl": state.step_equity - blueprint.cash,
        "sleeves": {name: _sleeve(assembly, k) for k, name in enumerate(assembly.sleeve_names)},
        "positions": {
            blueprint.instruments[i].symbol: float(positions[i]) for i in np.flatnonzero(positions).tolist()
        },
        "switches": state.allocator.switches,
        "refusals": {
            name: count for name, count in zip(codes.REFUSALS, risk.refusals.tolist(), strict=True) if count
        },
        "ambiguous_bars": risk.ambiguous_bars,
        "ambiguous_pnl": risk.ambiguous_pnl,
        "dead": risk.dead,
        "close_outs": risk.close_outs,
        "stale": {symbol: _iso(time) for symbol, time in stale.items()},
        "halted": codes.LIMITS[risk.halted_by] if risk.halted_by >= 0 else None,
        "ruined": clock.fault == codes.RUINED,
        "assumptions": assumptions(assembly, stale, periods),
    }


def periods_per_year(assembly: Assembly) -> float:
    """The calendar's, unless the data is so much sparser that it would inflate every ratio."""
    clock, assumed = assembly.state.clock, assembly.blueprint.periods_per_year
    span = clock.last_step - clock.first_step if clock.trading else 0
    marks = assembly.state.book.stats.count + day_has_return(clock)
    if not (assembly.blueprint.counts_periods and span >= YEAR // 2 and marks >= ENOUGH_MARKS):
        return assumed
    counted = marks * YEAR / span
    return round(counted, 1) if counted < SPARSE * assumed else assumed


def live_accounts(state: State) -> list[AccountState]:
    """The book's accounts, or none during the warm-up, in which a lone sleeve's account serves as its record."""
    return state.book.accounts if state.clock.trading else []


def money_of(state: State, k: int) -> dict[str, float]:
    """What a sleeve has in the book, and how it came by it."""
    if not state.clock.trading:
        return dict.fromkeys(("capital", "pnl", "carry", "costs", "net_pnl"), 0.0)
    account = state.book.accounts[k]
    pnl = gross_pnl(account)
    net = pnl + account.carry - account.costs
    return {
        "capital": account.equity,
        "pnl": pnl,
        "carry": account.carry,
        "costs": account.costs,
        "net_pnl": net,
    }


def book_positions(state: State) -> F64:
    """Net units of each instrument. Sleeves that offset each other leave exactly 0."""
    net, gross = np.zeros((2, len(state.market.mark)))
    for account in live_accounts(state):
        net[account.instrument] += account.position
        gross[account.instrument] += np.abs(account.position)
    return np.where(np.abs(net) > RESIDUE * gross, net, 0.0)


def book_figures(assembly: Assembly) -> dict[str, Any]:
    """The summary's figures for the book, with `costs` as a total."""
    state = assembly.state
    return _book_ratios(state, periods_per_year(assembly)) | {
        "final_equity": state.step_equity,
        "fills": state.fills,
        "switches": state.allocator.switches,
        "costs": sum(cost.paid for cost in state.costs),
        "ruined": state.clock.fault == codes.RUINED,
    }


def _book_ratios(state: State, periods: float) -> dict[str, Any]:
    figures = _figures(state, state.book.stats, state.step_equity, periods)
    cagr, drawdown, tally = figures["cagr"], figures["max_drawdown"], state.tally
    figures["calmar"] = cagr / drawdown if cagr is not None and drawdown >= FLAT_DEVIATION else None
    figures["max_leverage"] = max(state.risk.max_leverage, _leverage_of_open_day(state))
    figures["trades"] = {
        "count": tally.count,
        "win_rate": tally.wins / tally.count if tally.count else None,
        "profit_factor": tally.gains / tally.losses if tally.losses > RESIDUE * tally.gains else None,
        "expectancy": (tally.gains - tally.losses) / tally.count if tally.count else None,
    }
    return figures | _regression(state, periods) if state.benchmark.instrument >= 0 else figures


def _leverage_of_open_day(state: State) -> float:
    if not day_has_return(state.clock) or state.step_equity <= 0.0:
        return 0.0
    return float(np.abs(book_positions(state) * state.market.unit_value).sum()) / state.step_equity


def _regression(state: State, periods: float) -> dict[str, float | None]:
    benchmark, stats, cash_index = state.benchmark._twin(), state.book.stats, state.carry.cash_index
    if day_has_return(state.clock):  # the day that is still open
        excess = excess_return(stats, state.step_equity, cash_index)
        mark_benchmark(benchmark, state.market, state.clock.now, excess, cash_index / stats.marked_cash - 1.0)
    is_flat = benchmark.squares < FLAT_DEVIATION**2 * benchmark.count
    if benchmark.count < 2 or is_flat or is_out_of_step(benchmark):
        return {"alpha": None, "beta": None}
    beta = benchmark.products / benchmark.squares
    return {"alpha": (benchmark.book_mean - beta * benchmark.mean) * periods, "beta": beta}


def _iso(instant: int) -> str:
    return to_datetime(instant).isoformat()


def _figures(state: State, kept: RunningStats, equity: float, periods: float) -> dict[str, Any]:
    stats = kept._twin()
    if day_has_return(state.clock):  # the day that is still open
        mark_day(stats, equity, state.carry.cash_index)
    span = state.clock.last_step - state.clock.first_step if state.clock.trading else 0
    growth = equity / stats.initial if stats.initial > 0 else 1.0
    enough, annualiser = stats.count >= 2, math.sqrt(periods)
    deviation = math.sqrt(max(stats.squares, 0.0) / (stats.count - 1)) if enough else 0.0
    downside = math.sqrt(stats.downside / stats.count) if enough else 0.0
    return {
        "total_return": growth - 1,
        "cagr": max(growth, 0.0) ** (YEAR / span) - 1 if span >= SHORTEST_YEAR else None,
        "volatility": deviation * annualiser if enough else None,
        "sharpe": stats.mean / deviation * annualiser if deviation >= FLAT_DEVIATION else None,
        "sortino": stats.mean / downside * annualiser if min(deviation, downside) >= FLAT_DEVIATION else None,
        "max_drawdown": min(stats.max_drawdown, 1.0),
        "turnover": stats.turnover * YEAR / span if span else None,
        "periods": stats.count,
    }


def _sleeve(assembly: Assembly, k: int) -> dict[str, Any]:
    """Money is the sleeve's part of the book, and ratios are its record's."""
    state, sleeve = assembly.state, assembly.state.sleeves[k]
    return {
        "allocation": float(state.allocator.allocation[k]),
        **money_of(state, k),
        **_figures(state, sleeve.stats, sleeve.record_account.equity, periods_per_year(assembly)),
    }
