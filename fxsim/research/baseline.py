"""The book that a strategy has to beat."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fxsim.config.config import Config
from fxsim.config.keys import position
from fxsim.config.plugin_loader import BUILT_IN, installed, split_file_use
from fxsim.engine.base.errors import ConfigError, suggestion
from fxsim.engine.base.words import listed
from fxsim.engine.plugins.kinds import Sleeve, Stage
from fxsim.engine.setup.assembly import allocations_of, name_of, sleeve_names
from fxsim.engine.setup.blueprint import Blueprint
from fxsim.parallel.run_cache import Changes, RunCache, parameters_among
from fxsim.planning.universe import keeps_to_universe
from fxsim.research.grid import Grid
from fxsim.strategies.holding import BuyHold, Cash, EqualHolding, EqualMembers
from fxsim.training.learners import learner_keys, positions


class Baseline(NamedTuple):
    changes: Changes
    description: str
    is_policy: bool = False  # it is the config's sleeves under policies that the user named
    is_buy_hold: bool = False  # the user named only such sleeves

    @property
    def has_lots(self) -> bool:
        """A small account's share of each instrument would round to nothing, and leave a baseline of cash."""
        tables = self.changes.get("sleeves", ())
        return not self.is_buy_hold and not any(isinstance(each["use"], EqualHolding) for each in tables)


def without_learners(run_cache: RunCache, learners: Sequence[str]) -> dict[str, Any]:
    """Changes that leave the sleeves alone, with each learned one holding its instruments instead."""
    changes: dict[str, Any] = {"policies": []}
    for k in positions(learners, "sleeves"):
        blueprint = run_cache.plan({}).blueprint
        holding = _holding(blueprint, k) | {
            "name": sleeve_names(blueprint.sleeves)[k],
            "allocation": blueprint.sleeves[k].allocation,
        }
        changes.setdefault("sleeves", run_cache.config.tables()["sleeves"])[k] = holding
    return changes


def baseline_of(run_cache: RunCache, learners: Sequence[str], grid: Grid, blueprint: Blueprint) -> Baseline:
    config, given = run_cache.config, run_cache.config.validate.baseline
    fitted, sleeves = _fitted(config, learners, grid), blueprint.sleeves
    if given == "equal_weight":
        return _equal_weight(config, fitted, blueprint)
    if given == "cash":
        symbols = sorted({symbol for each in sleeves for symbol in each.symbols or ()})
        wide = any(each.symbols is None for each in sleeves)
        return Baseline(
            {"sleeves": [{"use": Cash(symbols=None if wide else symbols)}], "policies": []}, "cash"
        )
    if isinstance(given, Mapping) and "without" in given:
        return _without(config, given, fitted, sleeves)
    tables: dict[str, list[Any]] = {"sleeves": [], "policies": []}
    for entry in given if isinstance(given, list | tuple) else [given]:
        table = dict(entry) if isinstance(entry, Mapping) else {"use": entry}
        tables[_kind(run_cache, table.get("use"))].append(table)
    changes = without_learners(run_cache, learners) | {kind: each for kind, each in tables.items() if each}
    if learner_keys(run_cache.configured(changes)):
        raise ConfigError("validate.baseline is a learner without a `model`. A baseline is fixed in advance.")
    description = _describe(tables, bool(positions(learners, "sleeves")))
    holds = [each["use"] == "buy_hold" or isinstance(each["use"], BuyHold) for each in tables["sleeves"]]
    return Baseline(changes, description, bool(tables["policies"] and not holds), bool(holds) and all(holds))


def _fitted(config: Config, learners: Sequence[str], grid: Grid) -> dict[str, set[str]]:
    """The plugins that are fitted, by keys such as "sleeves.0", each with the parameters that are."""
    fitted, tables = {key: {"model"} for key in learners}, config.tables()
    for key, (kind, entry, name) in parameters_among(grid.axes).items():
        fitted.setdefault(f"{kind}.{position(tables[kind], entry, key)}", set()).add(name)
    return fitted


def _equal_weight(config: Config, fitted: Mapping[str, set[str]], blueprint: Blueprint) -> Baseline:
    """A sleeve whose rule is fitted holds its instruments: nobody would hold it with its untuned parameters."""
    sleeves = blueprint.sleeves
    names, tables = sleeve_names(sleeves), config.tables()["sleeves"]
    searched = [fitted.get(f"sleeves.{k}", set()) for k in range(len(sleeves))]
    shares = allocations_of(sleeves)
    funded = [k for k, share in enumerate(shares) if share or "allocation" in searched[k] or not any(shares)]
    holds = [k for k in funded if searched[k] - {"allocation"}]
    if len(funded) == 1 and (holds or not config.policies):  # equal weight would be the strategy itself
        changes = {"sleeves": [_holding(blueprint, funded[0])], "policies": []}
        return Baseline(changes, f"equal weights across the instruments of '{names[funded[0]]}', set monthly")
    for k in holds:
        share = None if "allocation" in searched[k] else sleeves[k].allocation
        tables[k] = _holding(blueprint, k) | {"allocation": share}
    kept = [tables[k] | {"name": names[k]} for k in funded]
    described = [f"the instruments of {names[k]}" if k in holds else names[k] for k in funded]
    changes = {"sleeves": kept, "policies": [{"use": "equal_weight", "every": "month"}]}
    return Baseline(changes, f"equal weights in {listed(described)}, set monthly")


def _without(
    config: Config, given: Mapping[str, Any], fitted: Mapping[str, set[str]], sleeves: Sequence[Sleeve]
) -> Baseline:
    names, name = sleeve_names(sleeves), given["without"]
    if len(given) > 1 or not isinstance(name, str):
        raise ConfigError('validate.baseline leaves out one sleeve, as in { without = "trend" }.')
    if name not in names:
        raise ConfigError(f"validate.baseline: no sleeve is called '{name}'. {suggestion(name, names)}")
    if len(names) == 1:
        raise ConfigError(f"validate.baseline: '{name}' is the only sleeve. Use baseline = \"cash\".")
    if also := sorted(fitted.keys() - {f"sleeves.{names.index(name)}"}):
        raise ConfigError(
            f"validate.baseline: {also[0]} is fitted and a baseline is not, so the books would differ by more "
            f"than '{name}'. Fit only that sleeve."
        )
    others = [k for k, each in enumerate(names) if each != name]
    kept = [config.tables()["sleeves"][k] | {"name": names[k]} for k in others]
    if any(sleeves[k].allocation is not None for k in others):  # the rest alone would share what is freed
        shares = allocations_of(sleeves)
        kept = [table | {"allocation": shares[k]} for k, table in zip(others, kept, strict=True)]
    return Baseline({"sleeves": kept}, f"the same book without '{name}'")


def _holding(blueprint: Blueprint, k: int) -> dict[str, Any]:
    """Equal weights in what a sleeve chooses from. Against any other set, choosing at random could win."""
    sleeve = blueprint.sleeves[k]
    holding = EqualMembers() if keeps_to_universe(blueprint, sleeve) else EqualHolding()
    return {"use": holding, "name": name_of(sleeve), "symbols": sleeve.symbols}


def _kind(run_cache: RunCache, use: Any) -> str:
    if isinstance(use, Stage):
        return "sleeves" if isinstance(use, Sleeve) else "policies"
    if not isinstance(use, str):
        raise ConfigError(
            "validate.baseline is the name of a policy or a sleeve, or tables that each have a `use`."
        )
    if split_file_use(use):
        try:
            run_cache.catalog.find("sleeves", use, run_cache.config.folder)
        except ConfigError:
            return "policies"
        return "sleeves"
    # Of a name such as "risk_parity", which is both, the policy would leave a lone sleeve as it is.
    is_lone = len(run_cache.config.sleeves) == 1 and not run_cache.config.policies
    if is_lone and use in BUILT_IN["sleeves"]:
        return "sleeves"
    kinds = {name: kind for kind in ("sleeves", "policies") for name in BUILT_IN[kind]}
    if use not in kinds:
        kinds |= {name: kind for kind in ("sleeves", "policies") for name in installed(kind)}
    if use not in kinds:
        raise ConfigError(f"validate.baseline: '{use}' is no policy or sleeve. {suggestion(use, kinds)}")
    return kinds[use]


def _describe(tables: Mapping[str, list[Any]], is_learned_sleeve: bool) -> str:
    sleeves, policies = ([_shown(table) for table in tables[kind]] for kind in ("sleeves", "policies"))
    same = "the config's sleeves" + (", holding in place of each learned one" if is_learned_sleeve else "")
    held = " and ".join(sleeves) or same
    return f"{' then '.join(policies)} across {held}" if policies else f"{held}, with no policy"


def _shown(table: Mapping[str, Any]) -> str:
    values = ", ".join(
        f"{key}={value if isinstance(value, int | float | str | list) else type(value).__name__}"
        for key, value in table.items()
        if key != "use"
    )
    return f"{table['use']}({values})" if values else str(table["use"])
