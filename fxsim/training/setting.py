"""From a config to the timeline of its agent, under the training costs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fxsim.backtesting.backtest import as_config
from fxsim.config.config import Config
from fxsim.engine.base.durations import to_datetime
from fxsim.engine.base.errors import ConfigError
from fxsim.engine.io.batch import Batch, Columns
from fxsim.engine.plugins.base import engine_value
from fxsim.engine.running.simulation import Simulation
from fxsim.engine.setup.assembly import choose_instruments
from fxsim.planning.plan import Plan
from fxsim.strategies.learning.agents.agents import Agent, BaseAgent
from fxsim.strategies.learning.envs.episodes import Timeline, driven
from fxsim.training.learners import agents, can_act


def agent_key(config: Config) -> str | None:
    """The config's one agent or, of several, the one that has nothing to act by."""
    found = {key: can_act(plugin, values) for key, plugin, values in agents(config)}
    keys = list(found) if len(found) == 1 else [key for key, acts in found.items() if not acts]
    if found and len(keys) != 1:
        raise ConfigError(f"{' and '.join(found)} are agents. Give all but one of them a `model`.")
    return keys[0] if keys else None


def setting_for(
    source: str | Path | Config, changes: Mapping[str, Any] | None, values: Mapping[str, Any]
) -> "Setting":
    """Set `values` on the config's agent. A config without one gains an `Agent` as its last policy."""
    config = as_config(source, changes)
    if (key := agent_key(config)) is None:
        if values.get("action") == "exposure":
            raise ConfigError(
                "The action 'exposure' is a sleeve's. List fxsim.AgentSleeve among the sleeves."
            )
        key = f"policies.{len(config.policies)}"
        config = config.with_values({"policies": [*config.tables().get("policies", ()), {"use": Agent()}]})
    config = config.with_values({f"{key}.{name}": value for name, value in values.items()})
    return Setting(Plan(config), agent_key(config) or "")


class Setting:
    """The book in which the agent at `key` trains. Its `plan` reads no data after the instant `until`."""

    def __init__(self, plan: Plan, key: str, until: int | None = None) -> None:
        self.key = key
        self._kind, self._position = key.partition(".")[0], int(key.partition(".")[2])
        self.plan = self._traded = plan
        self.period = plan.blueprint.start, plan.end()[0]
        changes = self._without_policies() if self._kind == "sleeves" and plan.config.policies else {}
        if self._kind == "sleeves":
            changes |= self._for_one_instrument()
        if self.agent.training_costs is not None:
            changes["costs"] = [
                each if isinstance(each, Mapping) else {"use": each} for each in self.agent.training_costs
            ]
        if until is not None and until < self.period[1]:
            changes |= {"run.start": None, "run.end": to_datetime(until)}
        if changes:
            self.plan = Plan(plan.config.with_values(changes), plan.inputs, plan.catalog)

    def _without_policies(self) -> dict[str, Any]:
        """Changes that remove the policies, which would size a learning sleeve by its still empty record."""
        sleeves = self.plan.blueprint.sleeves
        unfunded = sleeves[self._position].allocation == 0
        return {"policies": [], **{f"sleeves.{k}.allocation": None for k in range(len(sleeves)) if unfunded}}

    def _for_one_instrument(self) -> dict[str, Any]:
        """An episode gives one instrument all the sleeve's capital, so less cash keeps its trades' true size."""
        sleeve: Any = self.agent
        count = 1 if sleeve.only else len(choose_instruments(self.plan.blueprint, sleeve, self.key))
        if count == 1:
            return {}
        changes = {"account.cash": self.plan.blueprint.cash / count}
        if buffer := engine_value(sleeve, "buffer"):
            if buffer * count >= 1:
                raise ConfigError(
                    f"{self.key}: buffer = {buffer:g} is a weight, and each of its {count} instruments has only "
                    f"{1 / count:.3g} of the capital. Lower it."
                )
            changes[f"{self.key}.buffer"] = buffer * count
        return changes

    def check(self) -> None:
        """Set up the learner, the book that it will trade and the book that it trains in."""
        self.agent.learner_settings()
        for plan in dict.fromkeys([self._traded, self.plan]):
            Simulation(driven(plan.blueprint, self._kind, self._position))

    @property
    def agent(self) -> BaseAgent:
        agent: BaseAgent = getattr(self.plan.blueprint, self._kind)[self._position]
        return agent

    def timeline(self) -> Timeline:
        batches = list(self.plan.batches())
        if not any(map(len, batches)):
            raise ConfigError("The data begins after the end of the period.")
        whole = Batch(*(_joined([getattr(each, part) for each in batches]) for part in _PARTS))
        return Timeline(self.plan.blueprint, whole, self._kind, self._position)

    def replay(self, start: int, end: int, actions: list[Any], symbol: str | None) -> Config:
        period = {"run.start": to_datetime(start), "run.end": to_datetime(end)}
        only = {f"{self.key}.only": symbol} if symbol else {}
        return self.plan.config.with_values({**period, **only, f"{self.key}.actions": actions})


_PARTS = "closes", "opens", "market_events"


def _joined(parts: list[Columns]) -> Columns:
    parts = [each for each in parts if len(each["time"])] or parts
    return {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}
