"""The plugins that a config names. For a run, each takes on the methods of its action space."""

from functools import cache
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, cast

from pydantic import Field, ValidationError

from fxsim.engine.api import ConfigError, Policy, Sleeve
from fxsim.engine.plugins.base import attributes, parameters
from fxsim.engine.plugins.kinds import Amount, Symbols
from fxsim.engine.plugins.scope import Scope
from fxsim.strategies.allocation import Volatility
from fxsim.strategies.learning.agents.acting import ENVIRONMENT, Acting, Predicting
from fxsim.strategies.learning.agents.design import Design
from fxsim.strategies.learning.agents.spaces import POLICY_SPACES, ExposureSpace, PassiveExposureSpace
from fxsim.strategies.learning.settings import DqnSettings, LearnerSettings, PpoSettings
from fxsim.strategies.selector import RULES, Rule

# The keys that only some actions read, and those actions.
_READERS = {
    **dict.fromkeys(("low", "high", "levels"), ("target_vol", "overlay", "exposure")),
    **dict.fromkeys(("rules", "hold_period", "target"), ("selector",)),
    "sleeve": ("overlay",),
    "cash": ("weights", "delta_weights"),
    "max_offset": ("delta_weights",),
}


class BaseAgent(Design):
    _settings: ClassVar[type[LearnerSettings]]
    _driven = False  # by an environment

    def _space(self) -> type[Acting]:
        raise NotImplementedError

    def _refuse_unread_keys(self) -> None:
        """Refuse a key that the action ignores, unless a subclass declares it again for its own use."""
        cls = type(self)
        for key, readers in _READERS.items():
            if self.action in readers:
                continue
            owner = next((base for base in cls.__mro__ if key in vars(base)), None)
            if owner in (Design, Agent) and getattr(self, key) != getattr(cls, key):
                raise ConfigError(
                    f"{cls.__name__}: {key} = {getattr(self, key)!r} has no effect on the action "
                    f"'{self.action}'. Remove it, or use the action {' or '.join(map(repr, readers))}."
                )

    def _for_run(self, scope: Scope) -> Self:
        self._refuse_unread_keys()
        twin = super()._for_run(scope)
        predicts = hasattr(self, "predict") and not self._driven
        twin.__class__ = _running(cast(type, type(self)), cast(type, self._space()), predicts)
        for name in attributes(type(twin)).keys() - vars(twin).keys():
            setattr(twin, name, getattr(twin, name))  # the action space's own state
        if self._driven:
            cast(Acting, twin)._source = ENVIRONMENT
        return twin

    def learner_settings(self) -> Any:
        given = {name: getattr(self, name) for name in self._settings.model_fields}
        try:
            return self._settings(**{name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            where = f"{first['loc'][0]} = {first['input']!r}: " if first["loc"] else ""
            reason = first["msg"].removeprefix("Value error, ")
            raise ConfigError(f"{type(self).__name__}: {where}{reason}.") from None


@cache
def _running(design: type[BaseAgent], space: type[Acting], predicts: bool) -> Any:
    built_in: Any = next(base for base in design.__mro__ if base.__module__ == __name__)
    own = {name for base in design.__mro__[: design.__mro__.index(built_in)] for name in vars(base)}
    taken = {*dir(space), *dir(Acting), *Acting.__annotations__} - set(dir(built_in)) | {built_in._entry}
    if clashes := sorted(own & taken):
        raise ConfigError(
            f"{design.__name__} defines '{clashes[0]}', which belongs to the action space. Rename it; to pick "
            "the actions, write `predict(self, observation)`."
        )
    members = {
        "_design": design,
        "_compiled": not predicts,
        "_reserved": tuple(parameters(built_in)),
        "selects": getattr(space, "selects", False),
        "__module__": design.__module__,
    }
    return type(design.__name__, (*([Predicting] if predicts else []), space, design), members)


class Agent(BaseAgent, Policy):
    """A policy that acts on observations. Write `predict(observation)` to pick the actions yourself.

    `action` is "target_vol" (the default), "overlay", "selector", "weights" or "delta_weights". `observation` lists
    the inputs, and `actions` is a list to take in turn instead of predicting.
    docs/reference/learning.md has every parameter.

    >>> class Lowest(fxsim.Agent):
    ...     def predict(self, observation):
    ...         return 0
    """

    action: Literal["target_vol", "overlay", "selector", "weights", "delta_weights"] = "target_vol"
    sleeve: Symbols | None = None
    rules: Annotated[list[Rule], Field(min_length=2)] = list(RULES)  # noqa: RUF012 (each plugin gets a copy)
    hold_period: Annotated[int, Field(ge=1)] = 5
    target: Volatility = 0.10
    cash: bool = False
    max_offset: Annotated[float, Field(gt=0, le=1)] = 0.2

    @property
    def selects(self) -> bool:  # type: ignore[override]
        return self.action == "selector"

    def _space(self) -> type[Acting]:
        return POLICY_SPACES[self.action]


class AgentSleeve(BaseAgent, Sleeve):
    """A sleeve that sets each instrument's exposure from that instrument's observation, as `Agent` does allocations.

    The instruments have equal shares of its capital. With `only`, it gives all to that one and trades no other.

    >>> sleeve = fxsim.AgentSleeve(symbols=["EURUSD"], actions=[0, 1, 2], limit_orders=True, limit_bps=2)
    """

    action: Literal["exposure"] = "exposure"
    limit_orders: bool = False
    limit_bps: Annotated[Amount, Field(lt=5_000)] = 0.0
    only: str | None = None

    def _space(self) -> type[Acting]:
        return PassiveExposureSpace if self.limit_orders else ExposureSpace

    def _refuse_unread_keys(self) -> None:
        if self.limit_bps and not self.limit_orders:
            raise ConfigError(
                f"{type(self).__name__}: limit_bps = {self.limit_bps:g} has no effect without "
                "limit_orders = true. Set that, or remove it."
            )


Learner = TypeVar("Learner", bound=type[BaseAgent])


def _takes_settings(cls: Learner) -> Learner:
    """Make each of the learner's settings a parameter. None leaves it to the learner's default."""
    names = tuple(cls._settings.model_fields)
    cls.__annotations__ = dict.fromkeys(names, Any)
    for name in names:
        setattr(cls, name, None)
    # `fxsim list` leaves reserved parameters out, and these are too many to read there.
    rare = [name for name in attributes(Design) if name not in ("action", "model", "observation", "reward")]
    cls._reserved = (*cls._reserved, *rare, *names)
    return cls


@_takes_settings
class Dqn(Agent):
    """Allocates by a deep Q-network. `fxsim train` makes its `model`, and `fxsim validate` one for each fold.

    >>> policy = fxsim.Dqn(action="target_vol", steps=20_000)  # takes the parameters of `Agent` and `DqnSettings`
    """

    _algorithm = "dqn"
    _settings = DqnSettings


@_takes_settings
class Ppo(Agent):
    """Allocates by a policy trained with PPO, whose actions may be continuous.

    >>> policy = fxsim.Ppo(action="weights", steps=20_000)  # takes the parameters of `Agent` and `PpoSettings`
    """

    _algorithm = "ppo"
    _settings = PpoSettings


@_takes_settings
class DqnSleeve(AgentSleeve):
    """Goes long or short each instrument by one deep Q-network, with market or passive limit orders.

    >>> sleeve = fxsim.DqnSleeve(symbols=["EURUSD"], limit_orders=True)  # trained as `Dqn` is
    """

    _algorithm = "dqn"
    _settings = DqnSettings


@_takes_settings
class PpoSleeve(AgentSleeve):
    """Goes long or short each instrument by one policy trained with PPO.

    >>> sleeve = fxsim.PpoSleeve(symbols=["EURUSD"], continuous=True)  # trained as `Ppo` is
    """

    _algorithm = "ppo"
    _settings = PpoSettings
