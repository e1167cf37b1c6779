"""The book that a strategy has to beat."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fxsim.config.plugin_loader import BUILT_IN, installed, split_file_use
from fxsim.engine.base.errors import ConfigError, suggestion
from fxsim.engine.plugins.kinds import Sleeve, Stage
from fxsim.engine.setup.assembly import name_of
from fxsim.parallel.run_cache import Changes, RunCache
from fxsim.strategies.holding import EqualHolding
from fxsim.training.learners import learner_key


class Baseline(NamedTuple):
    changes: Changes
    description: str


def without_learner(run_cache: RunCache, learner: str | None) -> dict[str, Any]:
    """Changes that leave the sleeves alone, with a learned one holding its instruments instead."""
    changes: dict[str, Any] = {"policies": []}
    if learner and learner.startswith("sleeves."):
        k = int(learner.removeprefix("sleeves."))
        sleeve = run_cache.plan({}).blueprint.sleeves[k]
        changes["sleeves"] = run_cache.config.tables()["sleeves"]
        changes["sleeves"][k] = _holding(sleeve) | {"allocation": sleeve.allocation}
    return changes


def baseline_of(run_cache: RunCache, learner: str | None, sleeves: Sequence[Sleeve]) -> Baseline:
    config, given = run_cache.config, run_cache.config.validate.baseline
    is_learned_sleeve = bool(learner and learner.startswith("sleeves."))
    if given == "equal_weight" and len(config.sleeves) == 1 and (not config.policies or is_learned_sleeve):
        # Equal weight across one sleeve would be the strategy itself.
        sleeve = sleeves[0]
        changes = {"sleeves": [_holding(sleeve)], "policies": []}
        return Baseline(changes, f"equal weights across the instruments of '{name_of(sleeve)}', set monthly")
    tables: dict[str, list[Any]] = {"sleeves": [], "policies": []}
    for entry in given if isinstance(given, list | tuple) else [given]:
        table = dict(entry) if isinstance(entry, Mapping) else {"use": entry}
        tables[_kind(run_cache, table.get("use"))].append(table)
    changes = without_learner(run_cache, learner) | {kind: each for kind, each in tables.items() if each}
    if learner_key(run_cache.configured(changes)):
        raise ConfigError("validate.baseline is a learner without a `model`. A baseline is fixed in advance.")
    return Baseline(changes, _describe(tables, is_learned_sleeve))


def _holding(sleeve: Sleeve) -> dict[str, Any]:
    return {"use": EqualHolding(), "name": name_of(sleeve), "symbols": sleeve.symbols}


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
    kinds = {name: kind for kind in ("sleeves", "policies") for name in BUILT_IN[kind]}
    if use not in kinds:
        kinds |= {name: kind for kind in ("sleeves", "policies") for name in installed(kind)}
    if use not in kinds:
        raise ConfigError(f"validate.baseline: '{use}' is no policy or sleeve. {suggestion(use, kinds)}")
    return kinds[use]


def _describe(tables: Mapping[str, list[Any]], is_learned_sleeve: bool) -> str:
    sleeves, policies = ([_shown(table) for table in tables[kind]] for kind in ("sleeves", "policies"))
    same = "the config's sleeves" + (", holding in place of the learned one" if is_learned_sleeve else "")
    held = " and ".join(sleeves) or same
    return f"{' then '.join(policies)} across {held}" if policies else f"{held}, with no policy"


def _shown(table: Mapping[str, Any]) -> str:
    values = ", ".join(
        f"{key}={value if isinstance(value, int | float | str | list) else type(value).__name__}"
        for key, value in table.items()
        if key != "use"
    )
    return f"{table['use']}({values})" if values else str(table["use"])
