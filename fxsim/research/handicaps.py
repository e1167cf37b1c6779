"""Ways in which a baseline may be weaker than its user meant. Any drift then beats it, and placebos have none."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from statistics import fmean

from fxsim.engine.base.words import listed
from fxsim.engine.plugins.kinds import Sleeve
from fxsim.engine.setup.assembly import choose_instruments, name_of, sleeve_names
from fxsim.engine.setup.blueprint import Blueprint
from fxsim.parallel.run_cache import Setup
from fxsim.research.contest import Variation, without_lots
from fxsim.research.stitching import Stretch, fills_of, holdings_of
from fxsim.strategies.holding import BuyHold, EqualHolding

LITTLE = 0.25  # of the book's mean holding
ANOTHER = 'name another `baseline` under [validate], such as "buy_hold" or "cash".'


def handicaps(runs: Sequence[Sequence[Stretch]], is_default: bool) -> Iterator[tuple[Variation, str]]:
    """For each one that the last run has: a change that lifts it, and what to say if the book then fails."""
    blueprint = runs[-1][0].setup.blueprint
    if any(each.lot for each in blueprint.instruments):
        yield (
            without_lots,
            "The baseline's positions are too small for whole lots, and against their fractions the book would "
            f"not pass. Give the account more `cash`, or {ANOTHER}",
        )
    if any(each.leverage for each in blueprint.instruments) or blueprint.volume_share < math.inf:
        yield (
            _without_caps,
            "Margin or `volume_share` holds the baseline's trades back, and if they were filled the book would not "
            f"pass. Raise `leverage` or leave it out, lower `cash`, or {ANOTHER}",
        )
    held = _held_equally(blueprint)
    if held and (unused := held.difference(*(fills_of(run)[0] for run in runs[:-1]))):
        yield (
            partial(_without, unused),
            f"The book never trades {listed(sorted(unused))}, and would not pass if its baseline did not either. Give "
            "the sleeve and any baseline that you name their `symbols`, and data that is only a signal "
            "`tradable = false`.",
        )
    if is_default:
        yield from _of_the_default(runs, held)


def _of_the_default(runs: Sequence[Sequence[Stretch]], held: set[str]) -> Iterator[tuple[Variation, str]]:
    """Equal weights are easy to beat by holding less of whatever is poor, which is seldom what the user asks."""
    sleeves = runs[-1][0].setup.blueprint.sleeves
    name_it = 'Under [validate], name the `baseline` that you would hold instead. It may be "equal_weight".'
    fixed = [each for each in sleeves if not isinstance(each, EqualHolding)]
    if len(sleeves) > max(len(fixed), 1):
        for rivals in [fixed] if fixed else [[each] for each in sleeves]:
            yield (
                partial(Setup.but, sleeves=rivals),
                "In place of a fitted sleeve the baseline holds its instruments, and against "
                f"{listed(sleeve_names(rivals))} alone the book would not pass. {name_it}",
            )
    if len(sleeves) > 1:
        yield (
            without_policies,
            "Equal weights keep topping up a poor sleeve, and against the same sleeves left at their own allocations "
            'the book would not pass. Under [validate], set `baseline` to `{ without = "name" }` to judge a sleeve, '
            'to `[]` to judge a policy, or to "equal_weight" if that is what you would hold instead.',
        )
    if len(held) > 1:
        totals = sum(map(holdings_of, runs[:-1]), Counter[str]())
        least = LITTLE * fmean(totals[each] for each in held)
        if slight := {each for each in held if totals[each] < least}:
            yield (
                partial(_without, slight),
                f"The book hardly holds {listed(sorted(slight))}, and would not pass if its baseline did not "
                'either. If you would otherwise hold them, set `baseline = "equal_weight"` under [validate]. If '
                "they are only a hedge, name what you would hold.",
            )


def _without_caps(setup: Setup) -> Setup:
    instruments = [each._replace(leverage=None) for each in setup.blueprint.instruments]
    return setup.but(instruments=instruments, volume_share=math.inf)


def without_policies(setup: Setup) -> Setup:
    return setup.but(policies=())


def _holds_all_it_has(sleeve: Sleeve) -> bool:
    is_bare = isinstance(sleeve, BuyHold) and sleeve.symbols is None and sleeve.weights is None
    return is_bare or isinstance(sleeve, EqualHolding)


def _held_equally(blueprint: Blueprint) -> set[str]:
    """What a baseline holds only because it is in the data, as an index may be that is there as a signal."""
    holdings = filter(_holds_all_it_has, blueprint.sleeves)
    return {symbol for each in holdings for symbol in _symbols_of(blueprint, each)}


def _without(unused: Collection[str], setup: Setup) -> Setup:
    def narrowed(sleeve: Sleeve) -> Sleeve:
        kept = [each for each in _symbols_of(setup.blueprint, sleeve) if each not in unused]
        return sleeve._with({"symbols": kept}) if kept and _holds_all_it_has(sleeve) else sleeve

    return setup.but(sleeves=list(map(narrowed, setup.blueprint.sleeves)))


def _symbols_of(blueprint: Blueprint, sleeve: Sleeve) -> list[str]:
    return [blueprint.instruments[i].symbol for i in choose_instruments(blueprint, sleeve, name_of(sleeve))]
