"""Features' values at every bar, as a table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from fxsim.backtesting.backtest import as_config, configure
from fxsim.backtesting.driving import drive
from fxsim.config.config import Config
from fxsim.engine.base.arrays import U32
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.base.forks import refuse_forked_polars
from fxsim.engine.io.batch import Batch, arrow_array
from fxsim.engine.native.interrupts import second_ctrl_c_exits
from fxsim.engine.plugins.feature import Feature, by_name, made_by
from fxsim.engine.running.recording import Recorder, Watcher
from fxsim.planning.plan import BATCH_ROWS, Plan

KEYS = ("time", "symbol")
PART_ROWS = 1 << 22


@second_ctrl_c_exits()
def features(data: Any, named: Mapping[str, Any], **settings: Any) -> pl.DataFrame:
    """What a sleeve would see of some features: a polars frame with `time`, `symbol` and a column for each name.

    There is a row for each bar of each tradable instrument. `time` is when the bar closes and its values are known.

    Args:
        data: Prices, as for `backtest`. Or a `Config` or a TOML file's path, whose data and series are used.
        named: Each column's name, with its feature or a function that returns one.
        settings: As for `configure`, such as `market`, `series` and `instruments`. Bars before `start` only warm up.

    >>> table = fxsim.features("prices.csv", {"trend": fxsim.ema(12) - fxsim.ema(26)}, market="ecb")
    >>> table.columns
    ['time', 'symbol', 'trend']
    """
    refuse_forked_polars()
    return feature_table(Plan(watching(data, named, settings)))


def is_config(data: Any) -> bool:
    return isinstance(data, Config) or (isinstance(data, str | Path) and str(data).endswith(".toml"))


def watching(data: Any, named: Mapping[str, Any], settings: Mapping[str, Any], symbols: Any = None) -> Config:
    """A config whose one sleeve asks for these features, of `symbols` or else of all that is tradable."""
    if not isinstance(named, Mapping) or not all(isinstance(name, str) for name in named):
        raise ConfigError('Give a dict of names and features, as in {"mean": fxsim.sma(20)}.')
    for name in set(KEYS) & named.keys():
        raise ConfigError(f"'{name}' is a column of the table already. Give the feature another name.")
    asked = {name: made_by(each, {}) if callable(each) else each for name, each in by_name(named).items()}
    for name in (name for name, each in asked.items() if not isinstance(each, Feature)):
        raise ConfigError(f"'{name}' must be a feature, such as fxsim.sma(20) or fxsim.latest(of='volume').")
    sleeve = {"use": Watcher({}), "asked": asked} | ({"symbols": symbols} if symbols else {})
    if not is_config(data):
        return configure(data, sleeve, **settings)
    for key in settings:
        raise ConfigError(f"A config has its own settings, so '{key}' cannot be given with it.")
    config = as_config(data)
    tables = config.tables() | {"sleeves": [sleeve], "policies": [], "costs": []}
    return Config.from_tables(tables, config.folder)


def record(
    plan: Plan, watch: Callable[[Iterable[Batch]], Iterable[Batch]] = iter
) -> tuple[Recorder, dict[str, Any]]:
    """Run the plan of a config from `watching`. Returns its features' values and its summary."""
    simulation = plan.simulation()
    expected = min(sum(source.rows or BATCH_ROWS for source in plan.inputs.sources), PART_ROWS)
    recorder = Recorder(simulation, expected)
    return recorder, drive(plan, simulation, watch=watch, before=recorder.make_room)


def feature_table(plan: Plan) -> pl.DataFrame:
    recorder, parts = record(plan)[0], []
    for time, place, columns in recorder.parts():
        keys = {
            "time": arrow_array(time, pa.timestamp("ns", "UTC")),
            "symbol": _texts(recorder.symbols, place),
        }
        parts.append(pl.DataFrame(keys | dict(columns))[int(time.searchsorted(plan.blueprint.start)) :])
    return pl.concat(parts, rechunk=False)


def _texts(names: Sequence[str], places: U32) -> pa.Array:
    """Each place's name, as polars holds text. NumPy gets fresh memory several times quicker than its `gather`."""
    _, views, *letters = pa.array(names, pa.string_view()).buffers()
    known, taken = np.frombuffer(views, "V16", len(names)), np.empty(len(places), "V16")
    for first in range(
        0, len(places), BATCH_ROWS
    ):  # `take` copies the places that it is given, to widen them
        rows = slice(first, first + BATCH_ROWS)
        known.take(places[rows], out=taken[rows], mode="clip")
    return pa.Array.from_buffers(pa.string_view(), len(places), [None, pa.py_buffer(taken), *letters])
