"""Ways in which a baseline may be weaker than its user meant. Any drift then beats it, and placebos have none."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

import numpy as np

from fxsim.engine.base.words import listed
from fxsim.engine.plugins.kinds import Sleeve
from fxsim.engine.setup.assembly import allocations_of, choose_instruments, name_of, sleeve_names
from fxsim.engine.setup.blueprint import Blueprint
from fxsim.parallel.run_cache import Setup
from fxsim.research.contest import Variation, without_lots
from fxsim.research.stitching import Stretch, fills_of
from fxsim.strategies.holding import BuyHold, EqualHolding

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
    shares = allocations_of(blueprint.sleeves)
    if is_default and not np.allclose(shares, shares[0]):
        yield (
            without_policies,
            "The book beats equal weights by the allocations that you gave it, and the worse a small sleeve is, the "
            'more it does. To ask whether a sleeve helps, set `baseline = { without = "name" }` under [validate]. To '
            'judge a policy, set it to `[]`, and to judge the allocations, to "equal_weight".',
        )
    fixed = [each for each in blueprint.sleeves if not isinstance(each, EqualHolding)]
    if is_default and len(shares) > max(len(fixed), 1):
        for rivals in [fixed] if fixed else [[each] for each in blueprint.sleeves]:
            yield (
                partial(Setup.but, sleeves=rivals),
                "In place of a fitted sleeve the baseline holds its instruments, and against "
                f"{listed(sleeve_names(rivals))} alone the book would not pass. Under [validate], name the "
                '`baseline` that you would hold instead. It may be "equal_weight".',
            )
    if unused := _never_traded(runs):
        yield (
            partial(_without, unused),
            f"The book never trades {listed(sorted(unused))}, and would not pass if its baseline did not either. Give "
            "the sleeve and any baseline that you name their `symbols`, and data that is only a signal "
            "`tradable = false`.",
        )


def without_policies(setup: Setup) -> Setup:
    return setup.but(policies=())


def _holds_all_it_has(sleeve: Sleeve) -> bool:
    is_bare = isinstance(sleeve, BuyHold) and sleeve.symbols is None and sleeve.weights is None
    return is_bare or isinstance(sleeve, EqualHolding)


def _never_traded(runs: Sequence[Sequence[Stretch]]) -> set[str]:
    """What the baseline's equal weights hold and no book does, such as an index that is there as a signal."""
    blueprint = runs[-1][0].setup.blueprint
    holdings = filter(_holds_all_it_has, blueprint.sleeves)
    held = {symbol for each in holdings for symbol in _symbols_of(blueprint, each)}
    return held.difference(*(fills_of(run)[0] for run in runs[:-1] if held))


def _without(unused: Collection[str], setup: Setup) -> Setup:
    def narrowed(sleeve: Sleeve) -> Sleeve:
        kept = [each for each in _symbols_of(setup.blueprint, sleeve) if each not in unused]
        return sleeve._with({"symbols": kept}) if kept and _holds_all_it_has(sleeve) else sleeve

    return setup.but(sleeves=list(map(narrowed, setup.blueprint.sleeves)))


def _symbols_of(blueprint: Blueprint, sleeve: Sleeve) -> list[str]:
    return [blueprint.instruments[i].symbol for i in choose_instruments(blueprint, sleeve, name_of(sleeve))]
