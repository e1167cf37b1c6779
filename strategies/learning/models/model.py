"""Trained networks and their file. Using one needs no torch, and nothing is unpickled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import AwareDatetime, Field, JsonValue, PositiveInt

from fxsim.engine.base.arrays import F64, I64
from fxsim.engine.base.errors import ConfigError, DataError
from fxsim.engine.base.settings import Settings
from fxsim.engine.native.jit import jit
from fxsim.strategies.learning.models import forward
from fxsim.strategies.learning.models.forward import F32
from fxsim.strategies.learning.models.model_file import checksum, read_file, write_file
from fxsim.strategies.learning.models.scaler import Scaler

FORMAT_VERSION = 1


class Architecture(Settings):
    widths: tuple[PositiveInt, ...] = Field(min_length=2)  # inputs, hidden layers, outputs
    members: PositiveInt = 1
    priors: bool = False  # whether the members' networks are followed by one fixed network each
    activation: Literal["relu", "tanh"] = "relu"
    continuous: bool = False

    @property
    def networks(self) -> int:
        return self.members * (2 if self.priors else 1)


class Buffers(NamedTuple):
    """The arguments of `forward.evaluate`, other than the observation. All are one-dimensional."""

    layout: I64
    weights: F32
    scaling: F64
    work: F32
    values: F64


@dataclass(frozen=True, eq=False)
class Actor:
    """One seed's networks with their scaler: all that it takes to decide."""

    seed: int
    architecture: Architecture
    scaler: Scaler
    weights: F32

    def __post_init__(self) -> None:
        # Compiled code trusts these sizes.
        shape = self.architecture
        expected = forward.weight_count(shape.widths, shape.networks)
        if self.weights.shape != (expected,) or self.weights.dtype != np.float32:
            raise DataError(
                f"Seed {self.seed} needs {expected} float32 weights, not "
                f"{self.weights.size} {self.weights.dtype}."
            )
        if len(self.scaler.centre) != shape.widths[0]:
            raise DataError(
                f"Seed {self.seed} has {shape.widths[0]} inputs but a scaler for {len(self.scaler.centre)}."
            )
        if not np.isfinite(self.weights).all():
            raise DataError(
                f"The weights of seed {self.seed} are not finite: training diverged. Lower learning_rate, or "
                "scale the rewards down."
            )

    def buffers(self) -> Buffers:
        """Fresh arrays for one caller."""
        shape = self.architecture
        return Buffers(
            forward.make_layout(shape.widths, shape.members, shape.networks, shape.activation == "tanh"),
            self.weights,
            self.scaler.packed(),
            np.zeros(sum(shape.widths), np.float32),
            np.zeros((shape.members + 1) * shape.widths[-1]),
        )

    def values(self, observations: ArrayLike) -> F64:
        """The members' mean outputs for (rows, inputs); NaN where an input is not finite."""
        return self._run(observations)[1]

    def predict(self, observations: ArrayLike) -> NDArray[Any]:
        """The best action a row. Where an input is not finite: NO_ACTION, or NaN if continuous."""
        choices, outputs = self._run(observations)
        return np.clip(outputs, -1, 1) if self.architecture.continuous else choices

    def _run(self, observations: ArrayLike) -> tuple[I64, F64]:
        rows, widths = np.ascontiguousarray(observations, np.float64), self.architecture.widths
        if rows.ndim != 2 or rows.shape[1] != widths[0]:
            raise DataError(
                f"The model takes observations of the shape (rows, {widths[0]}), not {rows.shape}."
            )
        choices, outputs = np.zeros(len(rows), np.int64), np.zeros((len(rows), widths[-1]))
        _choose_all(*self.buffers(), rows, choices, outputs)
        return choices, outputs


def _choose_rows(
    layout: I64, weights: F32, scaling: F64, work: F32, values: F64, rows: F64, choices: I64, outputs: F64
) -> None:
    for i in range(len(rows)):
        finite = forward.evaluate(layout, weights, scaling, rows[i], work, values)
        choices[i] = forward.best_action(values, 0, outputs.shape[1]) if finite else forward.NO_ACTION
        for a in range(outputs.shape[1]):
            outputs[i, a] = values[a]


_choose_all = jit(_choose_rows)


@dataclass(frozen=True, slots=True)
class TrainingRow:
    """One learner's means over the steps since its previous row. None where a figure does not apply."""

    learner: int
    seed: int
    step: int
    reward: float
    win_rate: float  # the share of steps with a positive reward
    loss: float | None = None  # the mean squared error of the values
    epsilon: float | None = None
    regime: str | None = None  # at the last step
    variance: float | None = None
    disagreement: float | None = None
    entropy: float | None = None  # of the members' votes, in bits
    uncertainty: float | None = None  # the score
    coverage: float | None = None  # the share of the state grid's cells visited since training began
    validation: float | None = None  # the score, if one was taken since the previous row


class ModelCard(Settings):
    """What a model was trained to do, and on which period."""

    algorithm: Literal["dqn", "ppo"]
    observation: tuple[str, ...]  # a name an input
    action: str  # the action space's name
    outputs: tuple[str, ...]  # a name a discrete action, or a dimension of a continuous one
    terms: dict[str, JsonValue] = Field(default_factory=dict)  # what else gives those their meaning
    train_start: AwareDatetime
    train_end: AwareDatetime
    details: dict[str, JsonValue] = Field(default_factory=dict)  # settings and the like, for the record


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """The trained networks that `train` returns, to give to a learned plugin as its `model`.

    `card` says what they were trained to do and on which period, and `log` how the training went.

    >>> from fxsim.data_samples import SAMPLES
    >>> fxsim.Model.load(SAMPLES / "dqn.safetensors").card.action
    'target_vol'
    """

    card: ModelCard
    actors: Sequence[Actor]  # one a seed

    def __post_init__(self) -> None:
        if not self.actors:
            raise DataError("A model needs at least one seed's networks.")
        named = len(self.card.observation), len(self.card.outputs)
        for actor in self.actors:
            inputs, *_, outputs = actor.architecture.widths
            if (inputs, outputs) != named:
                raise DataError(
                    f"Seed {actor.seed} has {inputs} inputs and {outputs} outputs, but the model names "
                    f"{named[0]} and {named[1]}."
                )

    def __repr__(self) -> str:
        card, seeds = self.card, [actor.seed for actor in self.actors]
        return f"<{card.algorithm} model of {card.action}, seeds {seeds}, trained up to {card.train_end}>"

    @property
    def log(self) -> list[TrainingRow]:
        """The training log of a model that `fxsim.train` made."""
        return [TrainingRow(**row) for row in cast(list[Any], self.card.details.get("log", []))]

    @property
    def kept(self) -> list[dict[str, Any]]:
        """For each `seed`, the `step` whose weights were kept and their `validation` score."""
        return cast(list[Any], self.card.details.get("seeds", []))

    def actor(self, seed: int | None = None) -> Actor:
        """By default the first."""
        for actor in self.actors:
            if seed in (None, actor.seed):
                return actor
        raise ConfigError(f"The model has the seeds {[each.seed for each in self.actors]}, not {seed}.")

    def require(
        self,
        *,
        observation: Sequence[str],
        action: str,
        outputs: Sequence[str],
        terms: Mapping[str, Any] | None = None,
    ) -> None:
        """Refuse a config that would give the networks' inputs or outputs another meaning.

        Terms that the card lacks are newer than the model, and are not compared.
        """
        known = {name: value for name, value in (terms or {}).items() if name in self.card.terms}
        for what, trained, wanted in (
            ("the action space", self.card.action, action),
            ("the actions", list(self.card.outputs), list(outputs)),
            ("the observation", list(self.card.observation), list(observation)),
            *((f"{name} =", self.card.terms[name], value) for name, value in known.items()),
        ):
            if trained != wanted:
                raise ConfigError(
                    f"The model was trained with {what} {trained!r}, but the config has {wanted!r}. "
                    "Use the config that it was trained with, or train again."
                )

    def digest(self) -> str:
        """A hash of all that decides how it acts. It is the same in any process, and after saving."""
        header, arrays = self._contents()
        del header["card"]["details"]
        return checksum(header, arrays)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        write_file(Path(path).expanduser(), "model", FORMAT_VERSION, *self._contents(), overwrite=overwrite)

    def _contents(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        actors = [
            {
                "seed": int(actor.seed),
                "architecture": actor.architecture.model_dump(mode="json"),
                "scaler": actor.scaler.model_dump(mode="json"),
            }
            for actor in self.actors
        ]
        header = {"card": self.card.model_dump(mode="json"), "actors": actors}
        return header, {f"actor.{i}": actor.weights for i, actor in enumerate(self.actors)}

    @classmethod
    def load(cls, path: str | Path) -> Self:
        header, arrays = read_file(Path(path).expanduser(), "model", FORMAT_VERSION)
        try:
            actors = [
                Actor(
                    entry["seed"],
                    Architecture(**entry["architecture"]),
                    Scaler(**entry["scaler"]),
                    arrays[f"actor.{i}"],
                )
                for i, entry in enumerate(header["actors"])
            ]
            return cls(ModelCard(**header["card"]), actors)
        except (KeyError, TypeError, ValueError) as error:
            raise DataError(f"{path} is not a usable model: {error}") from error
