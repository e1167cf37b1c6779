"""From a config to the timeline of its agent, under the training costs."""

from collections.abc import Collection, Mapping, Sequence
from functools import reduce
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
from fxsim.engine.setup.assembly import allocations_of, choose_instruments
from fxsim.planning.plan import Plan
from fxsim.strategies.learning.agents.agents import Agent, BaseAgent
from fxsim.strategies.learning.envs.episodes import Timeline, driven
from fxsim.training.learners import agents, can_act, positions, split_key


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


def check_learners(plan: Plan, keys: Sequence[str]) -> None:
    """Set up each learner, the book that they will trade and the books that they train in."""
    books = {plan: list(keys)}
    for place, key in enumerate(keys):
        setting = Setting(plan, key, keys)
        setting.agent.learner_settings()
        books[setting.plan] = [setting.key] if key.startswith("sleeves.") else list(keys[: place + 1])
    for book, untrained in books.items():
        Simulation(
            reduce(lambda blueprint, key: driven(blueprint, *split_key(key)), untrained, book.blueprint)
        )


class Setting:
    """The book in which the agent at `key` trains. Its `plan` reads no data after the instant `until`.

    `learners` are the keys of all the plugins that are being trained. A sleeve's book has none of the others, and a
    policy's has those before it.
    """

    def __init__(self, plan: Plan, key: str, learners: Sequence[str] = (), until: int | None = None) -> None:
        self._kind, self._position = split_key(key)
        self.plan, self._label = plan, key
        self.period = plan.blueprint.start, plan.end()[0]
        training_costs, others = (
            self.agent.training_costs,
            set(positions(learners, self._kind)) - {self._position},
        )
        changes = self._sleeves_book(others) if self._kind == "sleeves" else self._policys_book(others)
        if training_costs is not None:
            changes["costs"] = [
                each if isinstance(each, Mapping) else {"use": each} for each in training_costs
            ]
        if until is not None and until < self.period[1]:
            changes |= {"run.start": None, "run.end": to_datetime(until)}
        if changes:
            self.plan = Plan(plan.config.with_values(changes), plan.inputs, plan.catalog)

    def _policys_book(self, others: Collection[int]) -> dict[str, Any]:
        tables = self.plan.config.tables()["policies"]
        kept = [table for k, table in enumerate(tables) if k < self._position or k not in others]
        return {"policies": kept} if len(kept) < len(tables) else {}

    def _sleeves_book(self, others: Collection[int]) -> dict[str, Any]:
        """Leave out the `others`, and the policies, which would size a learner by its still empty record.

        An episode gives one instrument all the sleeve's capital. The cash shrinks to keep its trades' true size.
        """
        blueprint, tables = self.plan.blueprint, self.plan.config.tables()["sleeves"]
        sleeve: Any = self.agent
        count = 1 if sleeve.only else len(choose_instruments(blueprint, sleeve, self._label))
        shares, changes = allocations_of(blueprint.sleeves), dict[str, Any]()
        is_funded, kept = shares[self._position] > 0, [k for k in range(len(tables)) if k not in others]
        shares = shares if is_funded else [1 / len(shares)] * len(shares)
        part = sum(shares[k] for k in kept) / sum(shares)
        if others or not is_funded:
            changes["sleeves"] = [tables[k] | {"allocation": shares[k] / part} for k in kept]
            changes["account.currency"], self._position = blueprint.currency, kept.index(self._position)
        if blueprint.policies:
            changes["policies"] = []
        if part / count != 1:
            changes["account.cash"] = blueprint.cash * part / count
        if count > 1 and (buffer := engine_value(sleeve, "buffer")):
            if buffer * count >= 1:
                raise ConfigError(
                    f"{self._label}: buffer = {buffer:g} is a weight, and each of its {count} instruments has only "
                    f"{1 / count:.3g} of the capital. Lower it."
                )
            changes[f"{self.key}.buffer"] = buffer * count
        return changes

    @property
    def key(self) -> str:
        """The agent's, in `plan`."""
        return f"{self._kind}.{self._position}"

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
