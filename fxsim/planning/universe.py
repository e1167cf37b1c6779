"""Checking the series that says which instruments count."""

from dataclasses import replace

import numpy as np

from fxsim.engine.base.errors import ConfigError
from fxsim.engine.features.across import UNIVERSE, in_universe
from fxsim.engine.plugins.kinds import Sleeve
from fxsim.engine.setup.blueprint import Blueprint
from fxsim.planning.columns import asks_for
from fxsim.planning.inputs import Inputs


def check_universe(inputs: Inputs, blueprint: Blueprint) -> None:
    """Refuse lists of members. A row holds until the next, so a symbol that is only left out would never leave."""
    series = inputs.series.get(UNIVERSE)
    if series is None or len(series.keys) < 2 or (series.value <= 0.0).any():
        return
    stamps = np.unique(series.stamp)
    keys, firsts, counts = np.unique(series.key, return_index=True, return_counts=True)
    left_out = keys[counts < len(stamps) - stamps.searchsorted(series.stamp[firsts])]
    if counts.max() > 1 and len(left_out) and _reads_universe(blueprint):
        raise ConfigError(
            f"The series '{UNIVERSE}' leaves {series.keys[left_out[0]]} out at some of its dates, and has no 0. A "
            "row holds until the symbol's next, so give a symbol 0 when it leaves, as with `fillna(0)` on a wide table."
        )


def keeps_to_universe(blueprint: Blueprint, sleeve: Sleeve) -> bool:
    return UNIVERSE in blueprint.series and _reads_universe(replace(blueprint, sleeves=[sleeve], costs=()))


def _reads_universe(blueprint: Blueprint) -> bool:
    return asks_for(blueprint, lambda each: isinstance(each, in_universe))
