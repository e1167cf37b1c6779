"""A search's table of trials, and how much of its best result luck would explain."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fxsim.engine.base.arrays import F64, I64, Flags
from fxsim.engine.base.errors import DataError
from fxsim.research.grid import Grid
from fxsim.research.trials import FIGURES, Outcomes
from fxsim.results.folder import finite, to_json
from fxsim.verdict.overfitting import overfitting_probability
from fxsim.verdict.selection import Moments, deflated_sharpe, luckiest_sharpe

LOWER_IS_BETTER = ("volatility", "max_drawdown", "turnover", "fills", "switches", "costs", "max_leverage")
_WHOLE = {"ruined": np.bool_} | dict.fromkeys(("fills", "switches", "periods", "trades.count"), np.int64)


def is_lower_better(figure: str) -> bool:
    return figure.startswith("costs.") or figure.rpartition(".")[2] in LOWER_IS_BETTER


def ranked(outcomes: Outcomes, merit: F64, eligible: Flags | None = None) -> I64:
    """The trials' numbers, highest merit first. Ruined ones follow, then those without any, then the ineligible."""
    if len(outcomes.errors) == len(outcomes.done):
        raise DataError(f"All {len(outcomes.done):,} trials failed. The first: {outcomes.errors[0]}")
    failed = np.isnan(outcomes.figure("ruined"))
    left_out = failed if eligible is None else ~eligible
    return np.lexsort((-merit, outcomes.figure("ruined") == 1, np.isnan(merit), left_out, failed))


def trial_table(
    grid: Grid, outcomes: Outcomes, order: I64, more: Mapping[str, F64] | None = None
) -> pa.Table:
    columns: dict[str, Any] = {"rank": np.arange(1, len(order) + 1), "trial": order}
    for key, places in grid.places().items():
        columns[key] = value_column(grid.axes[key]).take(places[order])
    for name, figure in ({name: outcomes.figure(name) for name in FIGURES} | dict(more or {})).items():
        is_null = np.isnan(figure[order])
        values = np.where(is_null, 0.0, figure[order]).astype(_WHOLE.get(name, float))
        columns[name] = pa.array(values, mask=is_null)
    columns["error"] = pa.array([outcomes.errors.get(trial) for trial in order.tolist()], pa.string())
    return pa.table(columns)


def value_column(values: Sequence[Any]) -> pa.Array:
    """Numbers, flags or text as they are, and any mixture as JSON."""
    kinds = set(map(type, values))
    if kinds <= {int, float} or kinds == {bool}:
        with suppress(OverflowError, pa.ArrowInvalid):
            return pa.array(values)
    plain = str | Path | date
    return pa.array(
        [str(each) if isinstance(each, plain) else " ".join(to_json(finite(each)).split()) for each in values]
    )


def search_figures(outcomes: Outcomes, best_excess: F64, periods_per_year: float) -> Mapping[str, Any]:
    """How much of the best result luck would explain. Failed trials count as tries too."""
    trials, sharpes = len(outcomes.done), outcomes.figure("sharpe")
    sharpes = sharpes[~np.isnan(sharpes)]
    variance = float(sharpes.var(ddof=1)) / periods_per_year if len(sharpes) > 1 else 0.0
    moments = Moments.of(best_excess)
    return {
        "trials": trials,
        "failed": len(outcomes.errors),
        "luckiest_sharpe": luckiest_sharpe(trials, variance) * periods_per_year**0.5,
        "deflated_sharpe": deflated_sharpe(moments, trials, variance) if moments else None,
        "overfitting_probability": _overfitting(outcomes),
    }


def _overfitting(outcomes: Outcomes) -> float | None:
    """The probability of overfitting, or None unless differing trials ran to the end over the same days."""
    whole = ~np.isnan(outcomes.blocks[:, 0, 0])
    blocks = outcomes.blocks if whole.all() else outcomes.blocks[whole]
    if len(blocks) < 2 or np.ptp(outcomes.figure("periods")[whole]) or not np.ptp(blocks, axis=0).any():
        return None
    return overfitting_probability(blocks)
