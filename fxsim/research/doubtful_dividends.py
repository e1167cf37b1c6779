"""Whether a PASS rests on dividends that the prices do not fall by. Placebos leave dividends out."""

from functools import partial

import numpy as np

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.durations import YEAR
from fxsim.engine.base.words import listed
from fxsim.engine.loop import codes
from fxsim.feeds.base.rows import previous_values, take
from fxsim.parallel.run_cache import Setup
from fxsim.planning.plan import Plan
from fxsim.research.contest import NEARLY_ALL, Found, Survives
from fxsim.research.doubtful_carry import with_payments
from fxsim.research.untradable import LIKE_A_SPLIT

HIGHEST_STEADY_YIELD = 0.25  # a year, of a fund that pays in most bars and keeps its price
LEAST_DROP = 1 / 3  # of a dividend; taxes keep real prices from falling by all of it
MOST_DROP = 10  # times a dividend, which is a hundredth as large in pounds as in pence
SURE = 3  # standard errors
SURE_OF_ONE = 4  # the same, of one stock among hundreds


def check_dividends(plan: Plan, setup: Setup, survives: Survives) -> Found:
    """Prices that already include their dividends look like raw ones, except that they do not fall by them."""
    symbols = setup.blueprint.symbols
    paying = [i for i in plan.traded if plan.settings[symbols[i]].dividends]
    unsaid = [i for i in paying if plan.inputs.specs[plan.inputs.source_of[symbols[i]]].adjusted is None]
    if unsaid and not survives(partial(with_payments, codes.DIVIDEND, unsaid, 0.0), NEARLY_ALL):
        yield (
            "adjusted",
            f"Without the dividends of {listed([symbols[i] for i in unsaid])}, the book would not pass. If "
            "the prices include them, they are counted twice. Give the data `adjusted = true` or `false`.",
        )
    # Running without misdated dividends would show nothing: the baseline loses most by that.
    elif paying and (free := _with_free_dividends(setup, paying)):
        yield (
            "dividends",
            f"The prices of {listed([symbols[i] for i in free])} do not fall by their dividends, so one side of "
            "each is a sure gain. List each once, on its ex-date and in the prices' unit. If the prices "
            "include them, give the data `adjusted = true`.",
        )


def _with_free_dividends(setup: Setup, paying: list[int]) -> list[int]:
    """All of them if their dividends are free together, or else those whose own are."""
    instants, payers, moves, yields = _ex_date_moves(setup, paying)
    # Stocks move together, so one instant counts once.
    _, group, sizes = np.unique(instants, return_inverse=True, return_counts=True)
    if _are_free(np.bincount(group, moves) / sizes, np.bincount(group, yields) / sizes, SURE):
        return paying
    return [i for i in paying if _are_free(moves[payers == i], yields[payers == i], SURE_OF_ONE)]


def _ex_date_moves(setup: Setup, chosen: list[int]) -> tuple[F64, I64, F64, F64]:
    """For each close that follows a dividend: its instant, instrument, return above the usual, and yield."""
    count, start = len(setup.blueprint.instruments), setup.blueprint.start
    last, (sums, counts) = np.full(count, np.nan), np.zeros((2, count))
    waiting: list[tuple[int, int, float]] = []  # instruments, times and amounts
    found = []
    for batch in setup.history():
        closes, events = batch.closes, batch.market_events
        instrument, times = closes["instrument"], closes["time"]
        before = previous_values(instrument, closes["close"], last)
        before[before <= 0.0] = np.nan
        moves = closes["close"] / before - 1
        is_ordinary = (np.abs(moves) < LIKE_A_SPLIT) & (times > start)
        is_paid = (events["kind"] == codes.DIVIDEND) & np.isin(events["slot"], chosen)
        paid = take(events, is_paid & (events["time"] > start))
        due, waiting = [*waiting, *zip(paid["slot"], paid["time"], paid["value"], strict=True)], []
        rows = {i: np.flatnonzero(instrument == i) for i in {each[0] for each in due}}
        for i, time, amount in due:
            later = rows[i][rows[i].searchsorted(times.searchsorted(time, "right")) :]
            if not len(later):
                waiting.append((i, time, amount))
            elif is_ordinary[row := later[0]]:
                is_ordinary[row] = False
                found.append((times[row], i, moves[row], amount / before[row]))
        sums += np.bincount(instrument[is_ordinary], moves[is_ordinary], count)
        counts += np.bincount(instrument[is_ordinary], minlength=count)
    instants, payers, moves, yields = np.reshape(found, (-1, 4)).T
    payers, usual = payers.astype(np.int64), sums / np.where(counts, counts, np.nan)
    # A stock that pays in most bars has too few others to show a usual return. It is left out as a money or bond
    # fund, unless it pays as much as dividends do that were filled forward.
    for i in np.flatnonzero(np.bincount(payers, minlength=count) > counts):
        years = np.ptp(instants[payers == i]) / YEAR
        usual[i] = 0.0 if yields[payers == i].sum() > HIGHEST_STEADY_YIELD * years else np.nan
    kept = ~np.isnan(excess := moves - usual[payers])
    return instants[kept], payers[kept], excess[kept], yields[kept]


def _are_free(moves: F64, yields: F64, errors: float) -> bool:
    """Whether prices fall by far less than their dividends, or far more, so that an ex-date is clearly a gain."""
    gains = moves + yields
    if len(gains) < 2 or abs(gains.mean()) <= errors * gains.std(ddof=1) / len(gains) ** 0.5:
        return False
    return not LEAST_DROP * yields.sum() <= -moves.sum() <= MOST_DROP * yields.sum()
