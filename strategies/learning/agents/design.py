"""The parameters of a plugin that acts on observations: what it sees, what it sets and what it is paid."""

import inspect
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, InstanceOf, NonNegativeInt, PositiveFloat, PositiveInt

from fxsim.engine.api import Feature
from fxsim.engine.plugins.feature import by_name
from fxsim.engine.plugins.kinds import Amount, Policy, Stage
from fxsim.strategies.allocation import Days
from fxsim.strategies.learning.models.model import Model

REWARDS = ("log_return", "sharpe_change", "sharpe_level")
Reward = Literal["log_return", "sharpe_change", "sharpe_level"] | Callable[..., Any]


def _each_output(entries: Any) -> Any:
    """An indicator with several outputs, such as `macd`, is an entry for each."""
    if not isinstance(entries, list):
        return entries
    return [each for entry in entries for each in by_name({"": entry}).values()]


Observation = Annotated[list[str | Feature], BeforeValidator(_each_output)]


class Design(Stage):
    _algorithm: ClassVar[Literal["dqn", "ppo"] | None] = None
    _paths = ("model",)

    action: str
    model: InstanceOf[Model] | Path | None = None
    seed: NonNegativeInt | None = None  # to train with, or to pick from a model of several
    actions: list[Any] | None = None  # taken in turn from the run's start, instead of a model's

    continuous: bool | None = None
    low: Annotated[float, Field(allow_inf_nan=False)] | None = None  # the range of a one-number action...
    high: Annotated[float, Field(allow_inf_nan=False)] | None = None
    levels: Annotated[int, Field(ge=2, le=1000)] | None = None  # ...and its discrete steps

    observation: Observation | None = None
    half_lives: Annotated[list[PositiveFloat], Field(min_length=1)] = [2, 4, 8, 16, 32]  # noqa: RUF012 (copied)
    window: Days = 60
    vix: str = "vix"  # these name the series and symbols behind the overlays' signals
    carry: str = "funding"
    perpetual: str | None = None
    spot: str | None = None
    depth: str = "depth"

    reward: Reward = "log_return"
    reward_scale: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    reward_window: Annotated[int, Field(ge=2, le=100_000)] = 60
    drawdown_penalty: Amount = 0.0
    drawdown_limit: Amount = 0.15
    change_penalty: Amount = 0.0
    turnover_penalty: Amount = 0.0
    drift_penalty: Amount = 0.0

    episode: Annotated[PositiveInt, Field(le=10**12)] | Literal["whole"] = 252  # decisions
    training_costs: list[Any] | None = None  # instead of the config's [[costs]]

    def own_reward(self) -> Callable[..., Any] | None:
        """The user's reward: a function given as `reward`, or a subclass's method of that name."""
        if isinstance(self.reward, str):
            return None
        method = inspect.getattr_static(type(self), "reward")
        return (
            method.__get__(self)
            if isinstance(method, FunctionType) and method is self.reward
            else self.reward
        )


def decides_every(design: Design) -> str:
    """A policy's period. A sleeve decides at each "bar": its `every` sets their length, which is `scope.bar`."""
    return design.every if isinstance(design, Policy) else "bar"
