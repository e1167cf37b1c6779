"""What can be set for each learner. Reading a config needs no torch."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from fxsim.engine.base.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]
Widths = Annotated[tuple[Annotated[int, Field(ge=1, le=1_024)], ...], Field(min_length=1, max_length=8)]
Remembered = Annotated[int, Field(ge=1, le=10_000_000)]  # steps that are each kept in memory
Scaling = Literal["standard", "max_abs", "none"]

PROFILES: dict[str, dict[str, Any]] = {
    "conservative": {"bonus": False, "members": 3, "betas": (0.4, 0.4, 0.2)},
    "aggressive": {"bonus": True, "members": 5, "betas": (0.5, 0.3, 0.2)},
}

ADAPTING = {
    *("mode", "volatility_of", "volatility_window", "level_window", "entropy_weight"),
    *("cold_volatility", "low_volatility", "high_volatility", "low_multiplier", "high_multiplier"),
    *("min_epsilon", "max_epsilon"),
}


class ExplorationSettings(Settings):
    epsilon: Share = 0.3  # the base rate of random actions
    adapt: Literal["blend", "volatility", "none"] = "none"
    mode: Literal["relative", "absolute"] = "relative"
    volatility_of: Literal["market", "portfolio"] = "market"
    volatility_window: Annotated[Remembered, Field(ge=2)] = 20
    level_window: PositiveInt = 252  # the memory, in steps, of the level that relative mode divides by
    cold_volatility: NonNegativeFloat = 0.02
    low_volatility: NonNegativeFloat = 0.01
    high_volatility: PositiveFloat = 0.05
    low_multiplier: Share = 0.5
    high_multiplier: Annotated[float, Field(gt=1)] = 2.0
    min_epsilon: Share = 0.05
    max_epsilon: Share = 0.95
    entropy_weight: Share = 0.5
    warmup_steps: NonNegativeInt = 1_000

    # The profile supplies whichever of the next three are not given.
    profile: Literal["conservative", "aggressive"] = "conservative"
    bonus: bool = False
    members: Annotated[int, Field(ge=1, le=100)] = 3
    betas: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = (0.4, 0.4, 0.2)

    @model_validator(mode="before")
    @classmethod
    def _apply_profile(cls, given: Any) -> Any:
        return PROFILES.get(str(given.get("profile")), {}) | given if isinstance(given, dict) else given

    @model_validator(mode="before")
    @classmethod
    def _adapt_if_tuned(cls, given: Any) -> Any:
        """A fixed epsilon would ignore these keys."""
        return {"adapt": "blend"} | given if isinstance(given, dict) and given.keys() & ADAPTING else given

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.low_volatility >= self.high_volatility:
            raise ValueError(
                f"low_volatility ({self.low_volatility}) must be below "
                f"high_volatility ({self.high_volatility})"
            )
        if self.min_epsilon > self.max_epsilon:
            raise ValueError(
                f"min_epsilon ({self.min_epsilon}) must not be above max_epsilon ({self.max_epsilon})"
            )
        return self


class LearnerSettings(Settings):
    """What DQN and PPO have in common."""

    hidden: Widths = (64, 64)
    scaling: Scaling = "standard"
    scaler_steps: Remembered = 5_000  # random steps that a scaler is fitted on, unless one is given
    device: Annotated[str, Field(pattern=r"^(cpu|cuda(:\d+)?)$")] = "cpu"
    threads: Annotated[int, Field(ge=1, le=1_024)] = 1


class DqnSettings(ExplorationSettings, LearnerSettings):
    """Every count of steps is per learner."""

    hidden: Widths = (32, 32)
    steps: Annotated[int, Field(ge=1, le=10**9)] = 60_000
    gamma: Share = 0.5
    learning_rate: PositiveFloat = 3e-4
    batch_size: Annotated[int, Field(ge=1, le=65_536)] = 64
    train_every: PositiveInt = 8
    target_every: PositiveInt = 1_000
    replay_size: Annotated[Remembered, Field(ge=8)] = 100_000
    n_step: PositiveInt = 1
    double_q: bool = True
    dueling: bool = False
    huber_delta: PositiveFloat | None = None  # None is squared loss; Huber's underweights crashes
    ensemble: Literal["heads", "dropout"] = "heads"
    prior_scale: NonNegativeFloat = 1.0
    dropout: Annotated[float, Field(gt=0, lt=1)] = 0.1
    validation: Annotated[float, Field(ge=0, le=0.9)] = 0.2  # the share of a window kept for early stopping
    validate_every: PositiveInt = 5_000
    patience: PositiveInt = 4
    log_every: Remembered = 1_000
    checkpoint_every: PositiveInt = 10_000

    @model_validator(mode="after")
    def _check_training_happens(self) -> Self:
        if self.steps < self.warmup_steps + self.train_every:
            raise ValueError(
                f"steps ({self.steps}) must be at least warmup_steps ({self.warmup_steps}) plus train_every "
                f"({self.train_every}), or nothing is learned"
            )
        return self

    @property
    def heads(self) -> int:
        """Trained networks a learner."""
        return self.members if self.ensemble == "heads" else 1

    @property
    def has_priors(self) -> bool:
        """A prior is there to keep heads apart, so a lone network has none."""
        return self.heads > 1 and self.prior_scale > 0


class PpoSettings(LearnerSettings):
    """Stable-Baselines3's defaults, under the names that DQN uses. Steps are summed over the lanes."""

    steps: Annotated[int, Field(ge=1, le=10**9)] = 30_000
    gamma: Share = 0.99
    learning_rate: PositiveFloat = 3e-4
    batch_size: Annotated[int, Field(ge=2, le=65_536)] = 64
    rollout_steps: Annotated[Remembered, Field(ge=2)] = 2_048
    epochs: PositiveInt = 10
    gae_lambda: Share = 0.95
    clip_range: PositiveFloat = 0.2
    entropy_bonus: NonNegativeFloat = 0.0
