"""Running one backtest, from a config or from Python objects."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from fxsim.backtesting.driving import Progress, drive
from fxsim.backtesting.short_runs import simulation_of
from fxsim.config.config import Account, Config, Limits, RunSpec
from fxsim.config.plugin_loader import BASES
from fxsim.engine.base.arrays import F64
from fxsim.engine.base.errors import ConfigError, FxsimError, suggestion
from fxsim.engine.loop.events import Event
from fxsim.engine.native.interrupts import second_ctrl_c_exits
from fxsim.engine.plugins.base import parameters
from fxsim.engine.plugins.kinds import Stage
from fxsim.engine.plugins.scope import Table
from fxsim.engine.running.book_view import BookView
from fxsim.engine.running.feature_samples import FeatureReplay, FeatureSamples
from fxsim.engine.running.simulation import Simulation
from fxsim.engine.setup.assembly import name_of
from fxsim.feeds.config.specs import DataSpec
from fxsim.feeds.prices.complete_spec import complete_series_spec, complete_spec
from fxsim.identity.plugin_hashes import plugin_hashes
from fxsim.planning.plan import Plan
from fxsim.results import folder as folders
from fxsim.results.market_digest import MarketDigest
from fxsim.results.replacing import claimed, earlier_results, replacing
from fxsim.results.result import Recording, Result

Subscribers = Mapping[type[Event], Callable[[Any], object]]
Given = str | Path | Config | Mapping[str, Any]  # a config's path, the config, or its tables
Listed = Stage | type[Stage] | str | Mapping[str, Any]

_COST_EXAMPLE = "Costs are given as in costs=[fxsim.Fee(bps=1), fxsim.Spread(bps=2)]."
_TABLE_OF_KEY = {
    key: table
    for table, model in (("data", DataSpec), ("account", Account), ("run", RunSpec), ("limits", Limits))
    for key in model.model_fields
    if key != "path"
}


def backtest(
    data: Any,
    sleeves: Listed | Sequence[Listed],
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    subscribe: Subscribers | None = None,
    **settings: Any,
) -> Result:
    """Run sleeves on prices, and return a `Result`.

    Args:
        data: A path, a pandas, polars or Arrow table, a dict of those by symbol, or a list of `[[data]]` dicts.
        sleeves: A sleeve or a list of them: objects, classes, built-ins' names or `[[sleeves]]` dicts.
        out, overwrite, subscribe: As for `run`.
        settings: As for `configure`: `policies`, `costs`, `series`, `instruments`, and keys such as `market`,
            `start`, `end`, `currency` ("USD"), `cash` (1,000,000) and `fill` ("next_open").

    >>> result = fxsim.backtest("prices.csv", fxsim.SmaCross(fast=10), costs=[fxsim.Fee(bps=1)], market="ecb")
    >>> sharpe = result.summary["sharpe"]
    """
    return run(configure(data, sleeves, **settings), out=out, overwrite=overwrite, subscribe=subscribe)


def configure(
    data: Any,
    sleeves: Listed | Sequence[Listed],
    *,
    policies: Listed | Sequence[Listed] = (),
    costs: Listed | Sequence[Listed] | None = None,
    series: Mapping[str, Any] | None = None,
    instruments: Mapping[str, Mapping[str, Any]] | None = None,
    **settings: Any,
) -> Config:
    """Make a `Config` from Python objects, for `run`, `sweep`, `validate` and the rest.

    Args:
        data, sleeves: As for `backtest`. `policies` and `costs` are given as sleeves are.
        series: Each series' name, with its path, table or `[[series]]` dict.
        instruments: Each symbol or pattern, with its `[instruments]` keys.
        settings: Any key of `[[data]]`, `[account]`, `[run]` or `[limits]`.

    >>> config = fxsim.configure("prices.csv", "tsmom", instruments={"*": {"lot": 1000}}, market="ecb", cash=1e5)
    """
    tables: dict[str, Any] = {"data": {}, "account": {}, "run": {}, "limits": {}}
    for key, value in settings.items():
        if key not in _TABLE_OF_KEY:
            known = [*_TABLE_OF_KEY, "policies", "costs", "series", "instruments"]
            is_cost = key.startswith(("fee", "commission", "spread", "slippage", "cost_"))
            raise ConfigError(
                f"'{key}' is not a setting. {_COST_EXAMPLE if is_cost else suggestion(key, known)}"
            )
        tables[_TABLE_OF_KEY[key]][key] = value
    if isinstance(data, Mapping) and data.keys().isdisjoint(("path", "feed")):
        data = [{"symbol": _symbol(key), **_source(each)} for key, each in data.items()]
    tables["data"] = [tables["data"] | _source(each) for each in _as_list(data)]
    if series is not None and not isinstance(series, Mapping):
        raise ConfigError("`series` is a dict from each name to its path or table.")
    tables["series"] = [{"name": name, **_source(each)} for name, each in (series or {}).items()]
    tables["instruments"] = instruments or {}
    for kind, given in (("sleeves", sleeves), ("policies", policies), ("costs", costs)):
        if given is not None or kind == "sleeves":  # a verdict tells `costs=[]` from costs that were left out
            tables[kind] = [_plugin_table(each) for each in _as_list(given)]
    return Config.from_tables(tables, Path.cwd())


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [] if given is None else [given]


def _symbol(key: Any) -> Any:
    """polars' `partition_by` and pandas' `groupby` give their keys as tuples."""
    return key[0] if isinstance(key, tuple) and len(key) == 1 else key


def _source(given: Any) -> dict[str, Any]:
    return dict(given) if isinstance(given, Mapping) else {"path": given}


def _plugin_table(given: Any) -> Any:
    if isinstance(given, Mapping):
        return given
    if not isinstance(given, str | Stage) and not (isinstance(given, type) and issubclass(given, Stage)):
        hint = (
            "A function of the closes is given as fxsim.Weights(function)."
            if callable(given)
            else _COST_EXAMPLE
        )
        raise ConfigError(f"A {type(given).__name__} is not a sleeve, policy or cost. {hint}")
    return {"use": given() if isinstance(given, type) else given}


def as_config(config: Given, changes: Mapping[str, Any] | None = None) -> Config:
    if isinstance(config, Mapping):
        config = Config.from_tables(dict(config), Path.cwd())
    if isinstance(config, Config):
        return config.with_values(changes) if changes else config
    return Config.load(config, changes)


@second_ctrl_c_exits()
def run(
    config: Given,
    changes: Mapping[str, Any] | None = None,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    subscribe: Subscribers | None = None,
    progress: Progress | None = None,
) -> Result:
    """Backtest a config, and return a `Result`.

    Args:
        config: A TOML file's path, a `Config`, or a dict of its tables.
        changes: Other values by dotted key. A list's entry is picked by its name, or its position from 0.
        out: A folder to stream the results to, instead of memory. Earlier results need `overwrite`.
        subscribe: Types from `fxsim.events`, each with a function to call for every such event.
        progress: Called with the work done and the total, which is None while it is unknown.

    >>> result = fxsim.run("book.toml", {"sleeves.trend.fast": 10, "run.start": "2020-01-01"})
    """
    if out is None:
        plan, recording = Plan(as_config(config, changes)), Recording()
        with nullcontext(_subscribed(plan, subscribe)) if subscribe else simulation_of(plan) as simulation:
            summary = drive(plan, recording.listen(simulation), progress)
            return in_memory(plan, simulation, summary, recording)
    out = Path(out).expanduser()
    with claimed(out):
        earlier_results(out, overwrite)
        plan = Plan(as_config(config, changes))
        simulation = _subscribed(plan, subscribe)
        digest = MarketDigest(plan, FeatureSamples(simulation))
        with replacing(out) as stage:
            with folders.event_writers(stage) as listen:
                summary = drive(plan, listen(simulation), progress, watch=digest.watching)
            describe_run(stage, plan, simulation, summary, digest)
        return folders.load(out)


def in_memory(plan: Plan, simulation: Simulation, summary: dict[str, Any], recording: Recording) -> Result:
    result = Result(summary, recording.table, next_orders=BookView(simulation).next_orders())
    result.look_back = partial(_look_back, plan.config, simulation.last_step, simulation.last_closes())
    return result


def describe_run(
    folder: Path, plan: Plan, simulation: Simulation, summary: dict[str, Any], digest: MarketDigest
) -> None:
    """Write all of a run folder but its events."""
    digest.write(folder, simulation.last_step)
    folders.write_json(folder / folders.SUMMARY, summary)
    folders.write_json(folder / folders.NEXT_ORDERS, BookView(simulation).next_orders())
    folders.write_json(folder / "config.json", resolved_config(plan))
    folders.write_manifest(folder, "backtest", **provenance(plan))


def _subscribed(plan: Plan, subscribe: Subscribers | None) -> Simulation:
    simulation = plan.simulation()
    for kind, handler in (subscribe or {}).items():
        simulation.bus.subscribe(kind, handler)
    return simulation


def _look_back(config: Config, until: int, last_closes: F64) -> Any:
    """Reading the data again spares every run that is never plotted both the time and the memory."""
    try:
        plan = Plan(config)
        features = FeatureReplay(plan.blueprint)
        digest = MarketDigest(plan, features)
        digest.read(features.watching(plan.batches()), until)
    except (FxsimError, OSError):
        return None
    if not digest.ends_at(last_closes):
        return None
    return provenance(plan), folders.as_read_back(resolved_config(plan)), digest.tables(until)


def resolved_config(plan: Plan) -> dict[str, Any]:
    """The config with absolute paths, what was inferred about the data, and every default."""
    config = plan.config
    tables = config.tables()
    complete = {source: complete_spec(source) for source in plan.inputs.sources}
    for entry, source in zip(tables["data"], plan.inputs.sources_by_table, strict=True):
        entry |= complete[source]
    for entry in tables.get("series", ()):
        inferred = complete_series_spec(plan.series[entry["name"]])
        if entry["name"] not in plan.series_for_plugins:  # dividends and splits each take their own column
            inferred.pop("column", None)
        entry |= inferred
    for entry in (*tables["data"], *tables.get("series", ())):
        if entry.get("feed"):
            entry["store"] = config.locate(entry.get("store", DataSpec.model_fields["store"].default))
        else:
            entry["path"] = config.locate(entry["path"])
    tables["account"] = config.account.model_dump(exclude_none=True) | {"currency": plan.blueprint.currency}
    tables["run"] = config.run.model_dump(exclude_none=True)
    for kind in BASES:
        tables[kind] = []
        for spec, plugin in zip(getattr(config, kind), getattr(plan.blueprint, kind), strict=True):
            values = {name: getattr(plugin, name) for name in parameters(type(plugin))}
            values = {
                name: spec.values.get(name, each) if isinstance(each, Table) else each
                for name, each in values.items()
            }
            use = spec.use if isinstance(spec.use, str) else type(plugin).__qualname__
            tables[kind].append(
                {
                    "use": use,
                    **{name: folders.finite(each) for name, each in values.items() if each is not None},
                }
            )
            tables[kind][-1].setdefault("name", name_of(plugin))
    return tables


def command_line() -> list[str] | None:
    return ["fxsim", *sys.argv[1:]] if Path(sys.argv[0]).stem == "fxsim" else None


def provenance(plan: Plan) -> dict[str, Any]:
    """What a reader needs to repeat the run, for the manifest."""
    return {
        "command": command_line(),
        "data_hashes": plan.fingerprints(),
        "plugin_hashes": plugin_hashes(plan.catalog.files),
    }
